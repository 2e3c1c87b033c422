#include "decode/drafts/head_inputs.h"

#include <algorithm>
#include <tuple>

namespace ssd {

int HeadInputs::unbroken(int most) const {
  int count = 0;
  while (count < std::min(most, length_of(text_)) &&
         positions_[text_.size() - 1 - count] == end() - 1 - count) {
    ++count;
  }
  return count;
}

void HeadInputs::follow(Tokens text, int start) {
  states_.extend(text);
  predicted_.clear();
  for (int position = std::max(start, end()); position < length_of(text); ++position) {
    if (states_.at(position - 1) || (position == 0 && limits_.head == Head::FromFirstToken)) {
      text_.push_back(text[position]);
      positions_.push_back(position);
    }
  }
}

void HeadInputs::cut(int length) {
  positions_.erase(std::ranges::lower_bound(positions_, length), positions_.end());
  text_.resize(positions_.size());
}

Token HeadInputs::with_predicted_state(Token token, SharedState state) {
  predicted_.emplace_back(token, std::move(state));
  return limits_.vocabulary + length_of(predicted_) - 1;
}

void HeadInputs::complete(Input& input) const {
  if (input.token < limits_.vocabulary) {
    input.state = states_.at(positions_.at(input.position) - 1);
  } else {
    std::tie(input.token, input.state) = predicted_.at(input.token - limits_.vocabulary);
  }
}

} // namespace ssd
