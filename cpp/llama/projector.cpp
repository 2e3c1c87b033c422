#include "llama/projector.h"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <future>
#include <stdexcept>
#include <utility>

#include "llama/aborts.h"
#include "llama/context_plan.h"
#include "llama/log.h"
#include "platform/threads.h"

namespace ssd::llama {
namespace {

constexpr int kUsualRows = -1; // The projector's file then says how many a picture may have.
constexpr int kLargeSide = 4096;

using Chunks = std::vector<const mtmd_input_chunk*>;

bool is_a_tile(const mtmd_input_chunk* chunk) {
  return mtmd_input_chunk_get_type(chunk) == MTMD_INPUT_CHUNK_TYPE_IMAGE;
}

int tokens_in(const mtmd_input_chunk* chunk) {
  return static_cast<int>(mtmd_input_chunk_get_n_tokens(chunk));
}

Tokens text_of(const mtmd_input_chunk* chunk) {
  std::size_t count = 0;
  const Token* first = mtmd_input_chunk_get_tokens_text(chunk, &count);
  return {first, count};
}

Chunks listed(const mtmd::input_chunks_ptr& chunks) {
  Chunks all(mtmd_input_chunks_size(chunks.get()));
  for (std::size_t index = 0; index < all.size(); ++index) {
    all[index] = mtmd_input_chunks_get(chunks.get(), index);
  }
  return all;
}

Chunks tiles_of(const mtmd::input_chunks_ptr& chunks) {
  Chunks tiles = listed(chunks);
  std::erase_if(tiles, std::not_fn(is_a_tile));
  return tiles;
}

// The library plans the same tokens for a bitmap with no pixels, and takes no time over it.
mtmd::bitmap_ptr blank(std::uint32_t width, std::uint32_t height) {
  return mtmd::bitmap_ptr(mtmd_bitmap_init(width, height, nullptr));
}

// Each row has other bits of the digest, so two pictures that share a token part at the next.
Token token_for_row(std::uint64_t digest, int index) {
  constexpr int kUnusedBits = 33;
  return ~static_cast<Token>(hash_of(std::array{index}, std::rotl(digest, index)) >> kUnusedBits);
}

} // namespace

Bitmap::Bitmap(int width, int height, std::span<const unsigned char> rgb, std::uint64_t digest)
    : digest_(digest) {
  if (std::min(width, height) < 1 || std::cmp_not_equal(rgb.size(), 3LL * width * height)) {
    throw std::invalid_argument("a bitmap needs three bytes for each pixel");
  }
  bitmap_.reset(mtmd_bitmap_init(width, height, rgb.data()));
}

Projector::Projector(ProjectorSettings settings, std::shared_ptr<Weights> target)
    : settings_(std::move(settings)), target_(std::move(target)) {
  load(kUsualRows);
  const int longest = longest_tile();
  if (mtmd_decode_use_non_causal(context_.get(), nullptr)) {
    if (target_->has_recurrent_layers()) {
      throw std::runtime_error("its rows must see each other, which recurrent layers rule out");
    }
    if (longest > kLongestWholeTile) {
      load(kLongestWholeTile);
    }
  }
}

void Projector::load(int most_rows) {
  mtmd_context_params params = mtmd_context_params_default();
  params.use_gpu = settings_.device.has_value();
  params.device = settings_.device ? settings_.device->handle : nullptr;
  params.n_threads = settings_.threads;
  params.print_timings = false;
  params.image_max_tokens = most_rows;
  if (!settings_.device) { // A tile may take a CPU many seconds, so it pauses at each product.
    params.cb_eval_user_data = this;
    params.cb_eval = [](ggml_tensor* node, bool ask, void* projector) {
      const Interrupt* interrupt = static_cast<Projector*>(projector)->interrupt_;
      return ask ? node->op == GGML_OP_MUL_MAT : interrupt == nullptr || !(*interrupt)();
    };
  }
  const LogCapture log;
  const AssertionsThrow assertions;
  context_.reset();
  context_.reset(mtmd_init_from_file(settings_.path.c_str(), target_->handle(), params));
  if (!context_) {
    throw std::runtime_error(log.first_error());
  }
  if (!mtmd_support_vision(context_.get())) {
    throw std::runtime_error("it encodes no pictures");
  }
}

mtmd::input_chunks_ptr Projector::chunks_of(const mtmd_bitmap& bitmap, int copies) const {
  const mtmd_input_part part{.text = nullptr, .bitmap = &bitmap};
  const std::vector parts(copies, &part);
  mtmd::input_chunks_ptr chunks(mtmd_input_chunks_init());
  const LogCapture log;
  const AssertionsThrow assertions;
  if (copies > 0 &&
      mtmd_tokenize_from_parts(context_.get(), chunks.get(), parts.data(), copies, false) != 0) {
    throw std::runtime_error(log.first_error());
  }
  for (const mtmd_input_chunk* chunk : listed(chunks)) {
    if (std::ranges::count(text_of(chunk), LLAMA_TOKEN_NULL) > 0) {
      throw std::runtime_error("the model's vocabulary lacks the marks around a picture");
    }
  }
  return chunks;
}

int Projector::longest_tile() const {
  const mtmd::input_chunks_ptr chunks = chunks_of(*blank(kLargeSide, kLargeSide), 1);
  int rows = 0;
  for (const mtmd_input_chunk* tile : tiles_of(chunks)) {
    rows = std::max(rows, tokens_in(tile));
  }
  return rows;
}

// Some models number their pictures. So the library is shown `index` copies before this one, and
// what it makes of those is left out.
std::shared_ptr<Picture> Projector::lay_out(const std::shared_ptr<const Bitmap>& bitmap,
                                            int index) {
  const mtmd::bitmap_ptr shape =
      blank(mtmd_bitmap_get_nx(&bitmap->handle()), mtmd_bitmap_get_ny(&bitmap->handle()));
  const mtmd::input_chunks_ptr before = chunks_of(*shape, index);
  const mtmd::input_chunks_ptr all = chunks_of(*shape, index + 1);
  int skipped = 0;
  for (const mtmd_input_chunk* chunk : listed(before)) {
    skipped += tokens_in(chunk);
  }

  auto picture = std::make_shared<Picture>();
  auto& [tokens, tiles] = *picture;
  for (const mtmd_input_chunk* chunk : listed(all)) {
    const int first = std::min(skipped, tokens_in(chunk));
    skipped -= first;
    if (!is_a_tile(chunk)) {
      tokens = joined(tokens, text_of(chunk).subspan(first));
    } else if (first == 0) {
      const int number = length_of(tiles);
      Tile& tile = tiles.emplace_back(tile_for(*chunk, length_of(tokens)));
      tile.encode = [self = shared_from_this(), bitmap, number](const Interrupt& interrupt) {
        // It gets its own thread, so that OpenMP's team ends with it (see reply_thread.h).
        const auto work = [&] { return self->encode(bitmap, number, interrupt); };
        return std::async(std::launch::async, work).get();
      };
      while (length_of(tokens) < tile.begin + tile.rows) {
        tokens.push_back(token_for_row(bitmap->digest(), length_of(tokens)));
      }
    }
  }
  return picture;
}

Tile Projector::tile_for(const mtmd_input_chunk& chunk, int begin) const {
  Tile tile{.begin = begin,
            .rows = tokens_in(&chunk),
            .is_causal = !mtmd_decode_use_non_causal(context_.get(), &chunk),
            .positions = tokens_in(&chunk),
            .rotary = nullptr,
            .encode = nullptr};
  if (tile.rows == 0 || (!tile.is_causal && tile.rows > kLongestWholeTile)) {
    throw std::runtime_error("the projector makes " + std::to_string(tile.rows) + " rows of it");
  }
  if (mtmd_decode_use_mrope(context_.get())) {
    const std::shared_ptr<mtmd_input_chunk> kept(mtmd_input_chunk_copy(&chunk),
                                                 mtmd_input_chunk_free);
    const bool has_time_last =
        target_->setting(target_->architecture() + ".rope.section_order") == "zyxt";
    tile.positions = mtmd_input_chunk_get_n_pos(&chunk);
    tile.rotary = [kept, has_time_last](int row, int first) {
      const auto [t, x, y, z] = std::bit_cast<Rotary>(mtmd_image_tokens_get_decoder_pos(
          mtmd_input_chunk_get_tokens_image(kept.get()), first, row));
      return has_time_last ? Rotary{z, y, x, t} : Rotary{t, y, x, z};
    };
  }
  return tile;
}

std::vector<SharedState> Projector::encode(const std::shared_ptr<const Bitmap>& bitmap, int tile,
                                           const Interrupt& interrupt) {
  const std::scoped_lock lock(encoding_mutex_);
  pin_this_thread(cpus_for({}, false, settings_.cores));
  if (!resized_chunks_ || resized_.lock() != bitmap) {
    resized_chunks_ = chunks_of(bitmap->handle(), 1);
    resized_ = bitmap;
  }
  const Chunks tiles = tiles_of(resized_chunks_);
  const LogCapture log;
  const AssertionsThrow assertions;
  interrupt_ = &interrupt;
  const int status = mtmd_encode_chunk(context_.get(), tiles.at(tile));
  interrupt_ = nullptr;
  const int count = tokens_in(tiles[tile]);
  if (tile + 1 == length_of(tiles)) {
    resized_chunks_.reset();
  }
  if (interrupt()) {
    return {};
  }
  if (status != 0) {
    throw std::runtime_error("a picture could not be encoded: " + log.first_error());
  }

  const int width = llama_model_n_embd_inp(target_->handle());
  const float* values = mtmd_get_output_embd(context_.get());
  std::vector<SharedState> rows(count);
  for (SharedState& row : rows) {
    row = std::make_shared<HiddenState>(HiddenState{.values = {values, values + width}});
    values += width;
  }
  return rows;
}

bool Projector::free_unless_encoding() {
  const std::unique_lock lock(encoding_mutex_, std::try_to_lock);
  if (lock) {
    context_.reset();
  }
  return lock.owns_lock();
}

} // namespace ssd::llama
