#include "decode/output/output.h"

namespace ssd {

int Output::append(std::vector<OutputToken> tokens) {
  const double now = stopwatch_.seconds();
  first_token_seconds_ = first_token_seconds_.value_or(now);
  Chunk chunk;
  for (OutputToken& each : tokens) {
    const Token token = each.token;
    if (vocabulary_.ends_turn(token)) {
      finish_ = Finish::Stop;
      end_of_turn_ = token;
      break;
    }
    text_.push_back(token);
    chunk.text += stops_.add(each.piece);
    chunk.tokens.push_back(std::move(each));
    if (stops_.matched() || std::ssize(text_) >= end_) {
      finish_ = stops_.matched() ? Finish::Stop : Finish::Length;
      break;
    }
  }
  const int taken = length_of(chunk.tokens);
  if (taken > 0) {
    last_token_seconds_ = now;
    sink_(std::move(chunk));
  }
  return taken;
}

void Output::report_prompt(int tokens_read) const {
  sink_({.tokens = {}, .text = {}, .prompt_tokens_read = tokens_read});
}

void Output::close(Summary& summary) {
  if (std::string rest = stops_.release(); !rest.empty()) {
    sink_({.tokens = {}, .text = std::move(rest), .prompt_tokens_read = {}});
  }
  summary.finish = finish_.value_or(Finish::Cancelled);
  summary.stop_string = stops_.matched();
  summary.end_of_turn = end_of_turn_;
  summary.first_token_seconds = first_token_seconds_.value_or(0);
  summary.last_token_seconds = last_token_seconds_;
}

} // namespace ssd
