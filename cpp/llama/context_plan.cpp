#include "llama/context_plan.h"

#include <algorithm>
#include <utility>

#include "decode/cache/savable_cache.h"
#include "kernels/graph_nodes.h"
#include "llama/probe.h"

namespace ssd::llama {
namespace {

constexpr int kBatch = 512;
// On the CPU a longer pass makes prefill no faster, and makes a cancellation wait longer.
constexpr int kCpuBatch = 128;
// In a mixture of many experts a longer one does, until each expert gets about this many tokens.
constexpr int kTokensPerExpert = 16;
// From 32 tokens on, llama.cpp hands the CPU's products to BLAS, or to a GPU, which must then be
// sent the weights.
constexpr int kLongestKeptOnCpu = 31;
constexpr int kPipelinedBatches = 4; // Several GPUs overlap only on the batches of one pass.
// A recurrent target keeps this many of llama.cpp's rollback snapshots. Each is as large as the
// state, and allows a proposal one more token.
constexpr int kSnapshots = 7;
// Short windows are cheap, so their layers get about this many cells, and more checkpoints.
constexpr int kAmpleWindowCells = 4096;
constexpr int kCellUnit = 256; // llama.cpp rounds the size of a cache up to a multiple of this.

int longest_pass(const ContextParts& parts, Head head) {
  const Weights& weights = *parts.weights;
  if (!weights.is_offloaded()) {
    const bool avoids_blas = parts.kernels != nullptr && kernels::accelerator() != nullptr;
    const auto for_experts = static_cast<int>(kTokensPerExpert / weights.experts_used());
    const int usual = head == Head::None ? std::clamp(for_experts, kCpuBatch, kBatch) : kCpuBatch;
    return avoids_blas ? kLongestKeptOnCpu : usual;
  }
  if (head != Head::None) {
    return kCpuBatch;
  }
  const bool has_own_rotations =
      parts.settings.reads_pictures && rotates_in_sections(*weights.handle());
  const bool pipelines = weights.settings().offloads.size() > 1 && !weights.uses_cpu() &&
                         !weights.has_recurrent_layers() && !has_own_rotations;
  return kBatch * (pipelines ? kPipelinedBatches : 1);
}

ModelLimits limits_for(const ContextParts& parts, Head head) {
  const auto& [weights, settings, kernels, plans_passes] = parts;
  // A hybrid model's head has only attention.
  const bool recurrent = head == Head::None && !plans_passes && weights->has_recurrent_layers();
  const int states = settings.is_draft ? 1 + kWidestStep : 1;
  const int batch = longest_pass(parts, head);
  const int widest = weights->is_offloaded() && weights->uses_cpu() ? kLongestKeptOnCpu : batch;
  ModelLimits limits{.vocabulary = weights->vocabulary().size(),
                     .context = settings.tokens_for(*weights),
                     .batch = batch,
                     .sequences = recurrent ? states : kMaxSequences,
                     .proposal = std::min(kMaxLookahead, widest - 1),
                     .parameters = static_cast<double>(llama_model_n_params(weights->handle())),
                     .prefix_cache = settings.prefix_cache,
                     .experts_used = weights->experts_used(),
                     .recurrent = recurrent,
                     .head = head,
                     .replies = recurrent ? 1 : std::clamp(settings.replies, 1, kMaxReplies)};
  limits.prefix_cache = limits.prefix_cache_sequences() > 0 ? limits.prefix_cache : 0;
  return limits;
}

Padding padding_for(const ContextParts& parts, const ModelLimits& limits) {
  if (!parts.settings.steady_shapes || parts.plans_passes) {
    return Padding::None;
  }
  if (parts.settings.is_draft) {
    return limits.recurrent ? Padding::None : Padding::DraftSteps;
  }
  return limits.recurrent ? Padding::Chains : Padding::Proposals;
}

// llama.cpp gives sliding-window layers one window for each of n_seq_max, and one batch.
void shorten_windows(ContextPlan& plan, const Weights& weights, int longest_pass) {
  const auto& [limits, style, params, window_cells] = plan;
  const int window = llama_model_n_swa(weights.handle());
  const int batch = static_cast<int>(params.n_ubatch);
  // Padding takes these, and a head that shares the cache.
  const int spare = kLargestPadded + style.ballast.cells;
  const int needed = limits.replies * (window + kWindowMargin + kMaxSequences) + longest_pass;
  const int most_windows = static_cast<int>(params.n_seq_max);
  const int windows = std::max((needed + spare - batch + window - 1) / window,
                               std::min(most_windows, kAmpleWindowCells / window));
  const int cells = GGML_PAD(windows * window + batch, kCellUnit);
  if (windows <= most_windows && std::cmp_less(cells, params.n_ctx) &&
      kind_of_cache(*weights.handle()) == CacheKind::Windowed) {
    plan.params.n_seq_max = windows;
    plan.params.swa_full = false;
    plan.window_cells = cells - spare;
    plan.style.ballast.window_cells = cells;
  }
}

} // namespace

ContextPlan plan_context(const ContextParts& parts, Head head) {
  const ModelLimits limits = limits_for(parts, head);
  const bool is_draft = parts.settings.is_draft;
  const bool slides = !limits.recurrent && llama_model_n_swa(parts.weights->handle()) > 0;
  BatchStyle style{.sequences = limits.sequences,
                   .ids_per_sequence = slides ? 2 : 1,
                   .padding = padding_for(parts, limits),
                   .prefix_cache_sequences = limits.prefix_cache_sequences(),
                   .has_spare = !limits.recurrent && head == Head::None};

  // A target's tree is one proposal, and a draft's has a long path in every sequence.
  const int tree_cells = is_draft ? kMaxSequences * kMaxDepth : limits.sequences - 1;
  const bool is_padded = style.padding != Padding::None;
  const int padding_cells = is_padded ? kLargestPadded : 0;
  llama_context_params params = llama_context_default_params();
  // A block that is being restored needs cells too, but never at the same time as padding.
  const int passing_cells = std::max(padding_cells, style.has_spare ? kSavedBlock : 0);
  params.n_ctx =
      std::max(kBatch, limits.context + tree_cells + limits.prefix_cache + passing_cells);
  const bool takes_whole_tiles =
      parts.settings.reads_pictures && !parts.weights->has_recurrent_layers();
  const int longest = std::max(limits.batch, takes_whole_tiles ? kLongestWholeTile : 0);
  params.n_ubatch = std::clamp(longest, kCpuBatch, kBatch);
  params.n_batch = std::max<int>(static_cast<int>(params.n_ubatch), limits.batch);
  params.n_seq_max = style.ids();
  params.n_rs_seq = limits.sequences == 1 ? kSnapshots : 0;
  params.n_outputs_max = std::max(1 + kMaxLookahead, style.ids());
  params.kv_unified = true; // Sequences can then share cells.
  params.swa_full = true;
  if (parts.plans_passes) { // llama.cpp then sees only one sequence.
    params.n_seq_max = 1;
    const BatchStyle one{.sequences = 1, .ids_per_sequence = 1, .padding = Padding::None};
    return {.limits = limits, .style = one, .params = params};
  }
  // The ballast's ids are beyond n_seq_max, which only the usual kinds of cache allow.
  if (is_padded && head == Head::None && (slides || limits.prefix_cache_sequences() > 0) &&
      kind_of_cache(*parts.weights->handle()) != CacheKind::Other) {
    style.ballast = Ballast::for_model(limits, slides, static_cast<int>(params.n_ctx));
    params.n_ctx += style.ballast.cells;
  }
  ContextPlan plan{.limits = limits, .style = style, .params = params};
  if (slides && !is_draft) { // A draft could not go back to any point, and its cells are small.
    shorten_windows(plan, *parts.weights, longest);
  }
  return plan;
}

} // namespace ssd::llama
