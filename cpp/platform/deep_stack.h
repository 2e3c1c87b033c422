#pragma once

#include <cstddef>
#include <functional>

namespace ssd {

// Runs `work` on a stack of that size, of which only the part that is used takes memory. Throws
// what the work throws, or std::bad_alloc.
void run_on_deep_stack(std::size_t bytes, std::function<void()> work);

} // namespace ssd
