// Lets the caller see, and change, the target's logits before each token of a reply is drawn.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "decode/model.h"

namespace ssd {

class LogitsCallback {
public:
  virtual ~LogitsCallback() = default;
  // Returns as many logits as it was given, or nothing to end the reply before this token. It is
  // called once for each position of the reply, in order, and never for a rejected one.
  virtual std::optional<std::vector<float>> call(Tokens history, std::span<const float> logits,
                                                 const Interrupt& cancelled) = 0;
};

} // namespace ssd
