#include "llama/sequence_bytes.h"

#include <cstring>
#include <stdexcept>

#include "llama/cpu_buffers.h"
#include "llama/log.h"

namespace ssd::llama {
namespace {

// The saved bytes are this size, then that many bytes of llama.cpp's, and then our notes.
using Size = std::uint64_t;

std::vector<ggml_backend_buffer_t> buffers_of(const kernels::Caches& caches) {
  std::vector<ggml_backend_buffer_t> buffers;
  for (const auto& [tensor, cache] : caches) {
    buffers.push_back(tensor->buffer);
  }
  return buffers;
}

// llama.cpp copies runs of rows, and restores them in the order in which it saved them. Here they
// come from our layout or go to it, and each one's note follows in the same order.
class RowCopies final : public DivertedCopies {
public:
  RowCopies(const kernels::Caches& caches, std::span<const std::byte> saved_notes)
      : DivertedCopies(buffers_of(caches)), caches_(caches), unread_(saved_notes) {}

  void get(const ggml_tensor& tensor, std::size_t offset,
           std::span<std::byte> to) noexcept override {
    for_each_row(tensor, offset, to, [&](const kernels::Cache& cache, int cell, std::byte* row) {
      notes.resize(notes.size() + cache.note_bytes());
      cache.save(cell, row, &notes[notes.size() - cache.note_bytes()]);
    });
  }

  void set(const ggml_tensor& tensor, std::size_t offset,
           std::span<const std::byte> from) noexcept override {
    for_each_row(tensor, offset, from, [&](kernels::Cache& cache, int cell, const std::byte* row) {
      if (unread_.size() < cache.note_bytes()) {
        throw std::runtime_error("a row has no note");
      }
      cache.restore(cell, row, unread_.data());
      unread_ = unread_.subspan(cache.note_bytes());
    });
  }

  [[nodiscard]] bool succeeded() const { return !has_failed_ && unread_.empty(); }

  Bytes notes;

private:
  template <class Byte, class Copy>
  void for_each_row(const ggml_tensor& tensor, std::size_t offset, std::span<Byte> rows,
                    Copy copy) noexcept {
    try {
      const auto& cache = caches_.at(kernels::base_of(&tensor));
      for (std::size_t at = 0; at < rows.size(); at += cache->row_bytes()) {
        copy(*cache, static_cast<int>((offset + at) / cache->row_bytes()), &rows[at]);
      }
    } catch (const std::exception&) {
      has_failed_ = true;
    }
  }

  const kernels::Caches& caches_;
  std::span<const std::byte> unread_;
  bool has_failed_ = false;
};

} // namespace

Bytes save_sequence(Context& context, int id, llama_state_seq_flags flags) {
  const std::unique_lock lock = context.begin_pass();
  const LogCapture log;
  RowCopies copies(context.own_caches(), {});
  const Size size = llama_state_seq_get_size_ext(&context.handle(), id, flags);
  Bytes saved;
  saved.reserve(sizeof size + size + size / 16); // The notes usually fit in what is left.
  saved.resize(sizeof size + size);
  std::memcpy(saved.data(), &size, sizeof size);
  auto* theirs = reinterpret_cast<std::uint8_t*>(saved.data() + sizeof size);
  const std::size_t written =
      llama_state_seq_get_data_ext(&context.handle(), theirs, size, id, flags);
  context.weights()->check_workers();
  if (written == 0 || written != size || !copies.succeeded()) {
    throw std::runtime_error("a sequence could not be saved: " + log.first_error());
  }
  saved.insert(saved.end(), copies.notes.begin(), copies.notes.end());
  return saved;
}

bool restore_sequence(Context& context, int id, llama_state_seq_flags flags,
                      std::span<const std::byte> saved) {
  Size size = 0;
  if (saved.size() < sizeof size) {
    return false;
  }
  std::memcpy(&size, saved.data(), sizeof size);
  saved = saved.subspan(sizeof size);
  if (size == 0 || size > saved.size()) {
    return false;
  }
  const std::unique_lock lock = context.begin_pass();
  const LogCapture log;
  // NOLINTNEXTLINE(misc-const-correctness): llama.cpp's copies change it
  RowCopies copies(context.own_caches(), saved.subspan(size));
  const auto* theirs = reinterpret_cast<const std::uint8_t*>(saved.data());
  return llama_state_seq_set_data_ext(&context.handle(), theirs, size, id, flags) == size &&
         copies.succeeded();
}

} // namespace ssd::llama
