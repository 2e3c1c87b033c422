// Saguaro sampling. After a rejection the target draws from max(p - q, 0), so lowering the draft's
// q on its likeliest tokens makes that draw land on them more often. They are the outcomes in the
// speculation cache, so the hit rate rises, at some cost in acceptance.
#pragma once

#include "decode/sampling/sampler.h"

namespace ssd {

// `draft`, which is sorted, with its likeliest tokens scaled by `c` and then normalized. No more
// are scaled than there are `branches` to prepare them.
Distribution saguaro_distribution(const Distribution& draft, int branches, double c);

} // namespace ssd
