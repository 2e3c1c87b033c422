#include "decode/drafts/target_states.h"

namespace ssd {

void TargetStates::add(Tokens history, SharedState state) {
  extend(history);
  const std::scoped_lock lock(mutex_);
  states_.insert_or_assign(length_of(history) - 1, std::move(state));
  if (length_of(states_) > kCapacity) {
    states_.erase(states_.begin());
  }
}

void TargetStates::extend(Tokens text) {
  const std::scoped_lock lock(mutex_);
  const Tokens added = text.subspan(std::min(text.size(), text_.size()));
  text_.insert(text_.end(), added.begin(), added.end());
}

int TargetStates::keep(Tokens text) {
  const std::scoped_lock lock(mutex_);
  text_.resize(common_prefix(text_, text));
  states_.erase(states_.lower_bound(length_of(text_)), states_.end());
  return length_of(text_);
}

SharedState TargetStates::at(int position) const {
  const std::scoped_lock lock(mutex_);
  const auto found = states_.find(position);
  return found != states_.end() ? found->second : nullptr;
}

} // namespace ssd
