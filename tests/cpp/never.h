#pragma once

#include "decode/model.h"

namespace ssd::test {

inline const Interrupt kNever = [] { return false; };

} // namespace ssd::test
