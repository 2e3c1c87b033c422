// IQ2 and IQ3 store an index into a fixed grid for every few weights, which gives their magnitudes.
#pragma once

#include <ggml.h>

#include <cstdint>

namespace ssd::kernels {

// Returns the type's grid as words of four bytes: one word an entry for IQ3, and two for IQ2. Each
// byte is the rank of a magnitude among those that the type has. The result lasts for ever.
const std::uint32_t* grid_of(ggml_type type);

} // namespace ssd::kernels
