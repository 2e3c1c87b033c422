#include "decode/speculation/speculation.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace ssd {
namespace {

constexpr auto kUnranked = std::numeric_limits<std::ptrdiff_t>::max();

SteppedDrafter* stepped_among(std::span<const std::unique_ptr<Drafter>> drafters) {
  for (const auto& drafter : drafters) {
    if (auto* stepped = dynamic_cast<SteppedDrafter*>(drafter.get())) {
      return stepped;
    }
  }
  return nullptr;
}

std::vector<InstantDrafter*> instant_among(std::span<const std::unique_ptr<Drafter>> drafters) {
  std::vector<InstantDrafter*> found;
  for (const auto& drafter : drafters) {
    if (auto* instant = dynamic_cast<InstantDrafter*>(drafter.get())) {
      found.push_back(instant);
    }
  }
  return found;
}

// Under rejection sampling, a position's noise is used only if no step is taken there. If the noise
// could sway that choice, the draw would be biased.
SharedNoise noise_to_plan_with(const Request& request, const SharedNoise& noise) {
  return request.speculation.acceptance == Acceptance::Rejection ? SharedNoise() : noise;
}

} // namespace

Speculation::Speculation(const Request& request, int end, const Vocabulary& vocabulary,
                         std::vector<std::unique_ptr<Drafter>> all_drafters,
                         DraftStatistics& statistics, const SharedNoise& noise,
                         const Interrupt& is_cancelled)
    : request(request), end(end), cancelled(is_cancelled), drafters(std::move(all_drafters)),
      stepped(stepped_among(drafters)),
      tree(request.prompt, statistics.calibration, instant_among(drafters),
           noise_to_plan_with(request, noise)),
      cache(tree, request.speculation, statistics),
      candidates(tree, request.speculation, vocabulary,
                 {.reply = end,
                  .draft = stepped != nullptr ? stepped->context() : 0,
                  .depth = block() > 0 ? 0 : kMaxDepth}) {}

bool Speculation::can_draft() const {
  return stepped != nullptr && failure.empty() && length_of(tree.text()) < stepped->context();
}

Origin Speculation::origin_of(Tokens path, Token token) {
  const Node& parent = *tree.find(path);
  const Evidence& evidence = parent.evidence;
  const auto rank_in = [&](const Guess& guess) {
    const auto found = std::ranges::find(guess.ranked, token, &Candidate::token);
    return found != guess.ranked.end() ? found - guess.ranked.begin() : kUnranked;
  };
  // The draft that ranked it highest, and of equals the stepped one.
  const auto best = std::ranges::min_element(evidence.instant, {}, rank_in);
  if (best != evidence.instant.end() &&
      (!evidence.stepped || rank_in(*best) < rank_in(*evidence.stepped))) {
    return best->kind->origin;
  }
  return parent.drafted_ahead ? Origin::Branch : Origin::Draft;
}

void Speculation::report(Summary& summary) const {
  summary.cache_hits = cache.hits();
  summary.cache_misses = cache.misses();
  summary.draft_failure = failure;
  summary.draft_evaluations = stepped != nullptr ? stepped->evaluations() : 0;
}

} // namespace ssd
