#pragma once

#include "decode/logits.h"

namespace ssd {

// Returns the `count` highest finite logits with their tokens, the highest first. Of a reduced
// row it returns no more than the device sent.
std::vector<Candidate> likeliest_tokens(Logits logits, int count);

} // namespace ssd
