// What the system knows about a thread.
#pragma once

#include <span>

namespace ssd {

// Keeps the calling thread on these logical CPUs, where the system allows that.
void pin_this_thread(std::span<const int> cpus);

// The calling thread's processor time, which stands still while other programs have its core.
double thread_seconds();

} // namespace ssd
