#include "decode/output/output.h"

#include <algorithm>
#include <utility>

namespace ssd {

int Output::append(std::vector<OutputToken> tokens, Tally tally) {
  const double now = stopwatch_.seconds();
  first_token_seconds_ = first_token_seconds_.value_or(now);
  Chunk chunk;
  for (OutputToken& each : tokens) {
    take(std::move(each), chunk);
  }
  const int taken = length_of(chunk.tokens);
  if (taken > 0) {
    last_token_seconds_ = now;
    tally.seconds = now - first_token_seconds_.value_or(now);
    tally.accepted_tokens += std::min(taken, length_of(tokens) - 1);
    chunk.tally = tally;
    sink_(std::move(chunk));
  }
  return taken;
}

bool Output::would_end_with(std::span<const OutputToken> tokens) const {
  Output trial = *this;
  Chunk unsent;
  for (const OutputToken& each : tokens) {
    trial.take(each, unsent);
  }
  return trial.finished();
}

void Output::take(OutputToken each, Chunk& chunk) {
  if (finished()) {
    return;
  }
  if (each.is_withheld || vocabulary_.ends_turn(each.token)) {
    finish_ = Finish::Stop;
    end_of_turn_ = each.is_withheld ? std::nullopt : std::optional(each.token);
    return;
  }
  text_.push_back(each.token);
  chunk.text += settle(each.piece);
  chunk.tokens.push_back(std::move(each));
  if (stops_.matched() || std::ssize(text_) >= end_) {
    finish_ = stops_.matched() ? Finish::Stop : Finish::Length;
  }
}

// Returns the bytes that are now sure to be part of the reply. Only the answer's meet the stop
// strings.
std::string Output::settle(std::string_view piece) {
  std::string settled;
  std::string answer;
  for (const char byte : piece) {
    undecided_ += byte;
    const SectionTracker::Verdict verdict = sections_.add(byte);
    if (verdict == SectionTracker::Verdict::Answer) {
      answer += std::exchange(undecided_, {});
    } else if (verdict == SectionTracker::Verdict::Other) {
      settled += stops_.add(std::exchange(answer, {}));
      if (stops_.matched()) {
        return settled;
      }
      settled += stops_.release() + std::exchange(undecided_, {});
    }
  }
  return settled + stops_.add(answer);
}

void Output::report_prompt(int tokens_read) const {
  sink_({.tokens = {}, .text = {}, .prompt_tokens_read = tokens_read});
}

void Output::close(Summary& summary) {
  std::string rest = stops_.matched() ? "" : stops_.add(undecided_);
  rest += stops_.release();
  if (!rest.empty()) {
    sink_({.tokens = {}, .text = std::move(rest), .prompt_tokens_read = {}});
  }
  summary.finish = stops_.matched() ? Finish::Stop : finish_.value_or(Finish::Cancelled);
  summary.stop_string = stops_.matched();
  summary.end_of_turn = end_of_turn_;
  summary.first_token_seconds = first_token_seconds_.value_or(0);
  summary.last_token_seconds = last_token_seconds_;
}

} // namespace ssd
