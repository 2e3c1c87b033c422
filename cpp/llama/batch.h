// Turns our inputs and sequences into llama.cpp's.
#pragma once

#include <llama-cpp.h>

#include <span>
#include <vector>

#include "decode/model.h"
#include "decode/padding.h"
#include "llama/ballast.h"
#include "llama/rotations.h"

namespace ssd::llama {

// This says which passes are padded; see decode/padding.h. A recurrent target's proposal is a
// chain, whose fillers continue its one sequence and are left for the caller to take back.
enum class Padding : std::uint8_t { None, Proposals, Chains, DraftSteps };

struct BatchStyle {
  int sequences;
  // A sliding window's cache overwrites old cells that have one owner, which leaves holes in other
  // sequences that fork from it later. So there, each of our sequences is two of llama.cpp's, and
  // only a WindowedModel frees such cells.
  int ids_per_sequence;
  Padding padding;
  int prefix_cache_sequences = 0; // They come after the others, and before the fillers.
  bool has_spare = false; // Its id comes first. Cells pass through it to be saved or restored.
  // A head gives llama.cpp each input's hidden state through this function.
  bool (*set_state)(llama_batch_ext*, std::int32_t, llama_embd) = nullptr;
  bool states_replace_tokens = false;
  int state_width = 0;  // Zero stands for the width of the model's own final state.
  Ballast ballast = {}; // NOLINT(readability-redundant-member-init): GCC would warn

  static constexpr int kSpare = 0;

  [[nodiscard]] int id(int sequence, int copy) const {
    return (has_spare ? 1 : 0) + sequence * ids_per_sequence + copy;
  }
  [[nodiscard]] int fillers_for(int missing) const { return missing * ids_per_sequence + 2; }
  [[nodiscard]] int first_filler() const { return id(sequences + prefix_cache_sequences, 0); }
  [[nodiscard]] int filler_ids() const {
    return padding == Padding::None || padding == Padding::Chains
               ? 0
               : fillers_for(sequences) + ballast.sequences;
  }
  [[nodiscard]] int ids() const { return first_filler() + filler_ids(); }
};

// `zeros` stands in for a null state.
llama_embd row_of(const SharedState& state, std::span<const float> zeros);

// Each input has the same index in llama.cpp's batch as in ours.
class Batch {
public:
  // `rotations` may be null if no input will have its own.
  Batch(llama_context& context, const BatchStyle& style, Rotations* rotations = nullptr);

  // Returns llama_process's status, once every device has finished. Throws std::runtime_error.
  int process(std::span<const Input> inputs);
  // See Model::held_size.
  [[nodiscard]] std::optional<int> held_size() const {
    return style_.padding != Padding::None ? std::optional(held_.size()) : std::nullopt;
  }

private:
  void add(const Input& input, std::span<const int> ids);
  void add_fillers(Token token, int position, int count, std::span<const int> ids);
  int ballast_sequences(std::span<const Input> inputs);
  int lay_ballast(Token token);
  int run(std::span<const Input> inputs = {});
  int choose_size(std::span<const Input> inputs);

  llama_context& context_;
  BatchStyle style_;
  Rotations* rotations_;
  llama_batch_ext_ptr batch_;
  std::vector<float> zeros_;
  HeldSize held_;
  BallastGauge gauge_;
};

} // namespace ssd::llama
