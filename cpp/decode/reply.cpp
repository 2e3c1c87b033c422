#include "decode/reply.h"

namespace ssd {

int Reply::append(Tokens tokens) {
  const double now = stopwatch_.seconds();
  first_token_seconds_ = first_token_seconds_.value_or(now);
  Chunk chunk;
  for (const Token token : tokens) {
    if (vocabulary_.ends_turn(token)) {
      finish_ = Finish::Stop;
      end_of_turn_ = token;
      break;
    }
    text_.push_back(token);
    chunk.tokens.push_back(token);
    chunk.text += stops_.add(vocabulary_.piece(token));
    if (stops_.matched() || std::ssize(text_) >= end_) {
      finish_ = stops_.matched() ? Finish::Stop : Finish::Length;
      break;
    }
  }
  if (!chunk.tokens.empty()) {
    last_token_seconds_ = now;
    sink_(chunk);
  }
  return static_cast<int>(chunk.tokens.size());
}

void Reply::close(Summary& summary) {
  if (const Chunk rest{.tokens = {}, .text = stops_.release()}; !rest.text.empty()) {
    sink_(rest);
  }
  summary.finish = finish_.value_or(Finish::Cancelled);
  summary.end_of_turn = end_of_turn_;
  summary.first_token_seconds = first_token_seconds_.value_or(0);
  summary.last_token_seconds = last_token_seconds_;
}

} // namespace ssd
