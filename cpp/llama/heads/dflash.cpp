// DFlash guesses a block of positions in one pass, from the text's last token and a row of masks.
// Its cache holds only what it makes of the target's states. DSpark adds a bias from each guess to
// the next. DFlash 2 and LiliCorr give no logits, but a lattice: each position's few candidates,
// and a score for each of them after each candidate of the position before.
#include <algorithm>
#include <cstdlib>
#include <limits>
#include <map>
#include <stdexcept>

#include "llama/heads/head.h"

namespace ssd::llama {
namespace {

constexpr int kUsualBlock = 16;
constexpr int kLongestBlock = 64;

struct BlockShape {
  int tokens;
  int first_guess; // This row of a block guesses the token after the text.
  int candidates;  // A lattice has this many at each position. It is zero for logits.
  bool reads_last_state;

  static BlockShape of(const Weights& head) {
    const auto number = [&](const char* key) {
      return static_cast<int>(std::strtol(head.setting(key).c_str(), nullptr, 10));
    };
    const llama_dflash_variant variant = llama_model_dflash_variant(head.handle());
    const bool is_lilicorr = variant == LLAMA_DFLASH_VARIANT_LILICORR;
    const bool guesses_in_place = variant != LLAMA_DFLASH_VARIANT_DSPARK ||
                                  head.setting("dflash.sample_from_anchor") == "false";
    const int trained = number("dflash.block_size");
    const int selected = variant == LLAMA_DFLASH_VARIANT_DFLASH2
                             ? llama_model_dflash_selector_top_k(head.handle())
                             : 0;
    return {.tokens = trained > 0 ? std::clamp(trained, 2, kLongestBlock) : kUsualBlock,
            .first_guess = guesses_in_place ? 1 : 0,
            .candidates = is_lilicorr ? number("lilicorr.candidate_topk") : selected,
            .reads_last_state = is_lilicorr};
  }
};

class DFlash final : public HeadModel {
public:
  DFlash(const ContextParts& parts, const ContextPlan& plan, const LlamaModel& target,
         const BlockShape& shape)
      : HeadModel(parts, plan, target), shape_(shape),
        mask_(llama_vocab_mask(llama_model_get_vocab(weights().handle()))),
        blocks_(context()->handle(),
                {.sequences = plan.style.sequences,
                 .ids_per_sequence = 1,
                 .padding = Padding::None,
                 .set_state = shape.reads_last_state ? llama_batch_ext_set_embd_state : nullptr}) {
    if (mask_ == LLAMA_TOKEN_NULL && weights().have_values()) {
      throw std::runtime_error("it names no mask token");
    }
    llama_set_embeddings_nextn(&context()->handle(), true, shape.candidates == 0);
    llama_set_causal_attn(&context()->handle(),
                          weights().setting("dflash.attention.causal") == "true");
  }

  [[nodiscard]] SharedState state(int /*index*/) const override { return nullptr; }
  [[nodiscard]] Logits logits(int index) const override { return logits_after(index, {}); }
  [[nodiscard]] Logits logits_after(int index, Tokens path) const override {
    const int row = first_rows_.at(index) + shape_.first_guess + length_of(path);
    return shape_.candidates == 0 ? LlamaModel::logits(row) : scores_at(row, path);
  }

protected:
  bool process(std::span<const Input> batch, const Interrupt& interrupt) override {
    std::vector<Input> states(batch.begin(), batch.end());
    std::map<int, int> last_of_slot;
    for (int index = 0; Input& input : states) {
      input.wants_logits = false;
      last_of_slot[input.slot] = index++;
    }
    if (!LlamaModel::process(states, interrupt)) {
      return false;
    }

    std::vector<Input> blocks;
    first_rows_.clear();
    for (const auto& [slot, index] : last_of_slot) {
      if (batch[index].wants_logits) {
        first_rows_[index] = length_of(blocks);
        add_block(batch[index], shape_.reads_last_state ? HeadModel::state(index) : nullptr,
                  blocks);
      }
    }
    const bool finished =
        blocks.empty() ||
        context()->run(blocks, [&] { return blocks_.process(blocks); }, interrupt);
    for (const auto& [index, row] : first_rows_) {
      truncate(first_sequence(blocks[row]), blocks[row].position);
    }
    return finished;
  }

private:
  // An input's cell holds the state before its token, so the token itself begins the block.
  void add_block(const Input& last, const SharedState& state, std::vector<Input>& blocks) const {
    for (int row = 0; row < shape_.tokens; ++row) {
      blocks.push_back({.token = row == 0 ? last.token : mask_,
                        .position = last.position + 1 + row,
                        .sequences = std::uint64_t{1} << first_sequence(last),
                        .wants_logits = shape_.candidates == 0,
                        .state = state});
    }
  }

  // Spreads the candidates' scores over the vocabulary.
  [[nodiscard]] std::span<const float> scores_at(int row, Tokens path) const {
    const auto count = static_cast<std::size_t>(shape_.candidates);
    const auto lattice = [&](int at) { return final_state(context()->handle(), at); };
    std::size_t before = 0;
    if (!path.empty()) {
      const std::span<const float> earlier = lattice(row - 1).first(count);
      before = std::ranges::find(earlier, static_cast<float>(path.back())) - earlier.begin();
    }
    if (before == count) {
      return {};
    }
    const std::span<const float> own = lattice(row);
    scores_.assign(limits().vocabulary, -std::numeric_limits<float>::infinity());
    for (std::size_t candidate = 0; candidate < count; ++candidate) {
      scores_.at(static_cast<std::size_t>(own[candidate])) = own[(1 + before) * count + candidate];
    }
    return scores_;
  }

  BlockShape shape_;
  Token mask_;
  Batch blocks_;
  std::map<int, int> first_rows_; // The keys are the inputs that began a block in the last pass.
  mutable std::vector<float> scores_;
};

std::unique_ptr<LlamaModel> make_dflash(const ContextParts& given, const LlamaModel& target) {
  ContextParts parts = given;
  parts.settings.steady_shapes = false; // Its blocks have one shape anyway.
  const BlockShape shape = BlockShape::of(*parts.weights);
  ContextPlan plan = plan_context(parts, Head::FromSecondToken);
  plan.limits.block = shape.tokens - shape.first_guess;
  plan.limits.drafts_ahead = false;
  // Its graph finds the blocks by counting sequences, and needs all of them in one batch.
  plan.style.ids_per_sequence = 1;
  plan.style.states_replace_tokens = true;
  plan.style.state_width =
      static_cast<int>(llama_model_target_layer_ids_n(parts.weights->handle())) *
      llama_model_n_embd(target.weights().handle());
  const auto rows = static_cast<std::uint32_t>(shape.tokens * plan.limits.replies);
  plan.params.n_seq_max = plan.style.ids();
  plan.params.n_outputs_max = std::max(plan.params.n_outputs_max, rows);
  plan.params.n_batch = plan.params.n_ubatch = std::max(plan.params.n_ubatch, rows);
  return std::make_unique<DFlash>(parts, plan, target, shape);
}

} // namespace

HeadKind dflash_head() {
  return {.name = "DFlash",
          .architectures = {"dflash"},
          .extends_its_target = false,
          .target_width_key = "embedding_length",
          .make = make_dflash};
}

} // namespace ssd::llama
