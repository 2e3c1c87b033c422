#include "decode/drafts/shortlist.h"

#include <numeric>
#include <utility>

namespace ssd {
namespace {

constexpr int kFrequent = 8192;
constexpr int kRecent = kLongestShortlist - kFrequent;
// About a third of the tokens that the list misses would have been guessed. Beyond this share, they
// are worth more than the time that it saves.
constexpr double kMostMisses = 0.15;

} // namespace

Shortlist::Shortlist(Model& draft)
    : draft_(draft), vocabulary_(draft.limits().vocabulary), is_listed_(vocabulary_) {
  if (vocabulary_ >= 2 * kLongestShortlist) { // A smaller one would save too little.
    tokens_.resize(kFrequent);
    std::iota(tokens_.begin(), tokens_.end(), 0); // NOLINT(modernize-use-ranges): C++23
  }
}

void Shortlist::add_prompt(Tokens prompt) {
  const std::scoped_lock lock(mutex_);
  for (const Token token : prompt.last(std::min(length_of(prompt), kLongestDraftText))) {
    add(token);
  }
}

void Shortlist::observe(const TargetOutput& output) {
  const std::scoped_lock lock(mutex_);
  if (!output.is_rejected && !output.likeliest.empty()) {
    has_observed_ = true;
    miss_rate_.add(lacks(output.likeliest.front().token) ? 1 : 0);
  }
  for (const Candidate& candidate : output.likeliest) {
    add(candidate.token);
  }
}

void Shortlist::apply() {
  const std::scoped_lock lock(mutex_);
  const bool pays = has_observed_ && miss_rate_.value() < kMostMisses;
  draft_.set_shortlist(pays ? Tokens(tokens_) : Tokens());
}

// A target may have a few tokens more than its draft.
bool Shortlist::lacks(Token token) const {
  return !tokens_.empty() && token >= kFrequent && token < vocabulary_ && !is_listed_[token];
}

void Shortlist::add(Token token) {
  if (!lacks(token)) {
    return;
  }
  if (length_of(tokens_) < kLongestShortlist) {
    tokens_.push_back(token);
  } else {
    is_listed_[std::exchange(tokens_[kFrequent + oldest_], token)] = false;
    oldest_ = (oldest_ + 1) % kRecent;
  }
  is_listed_[token] = true;
}

} // namespace ssd
