// What the system knows about a thread.
#pragma once

#include <span>
#include <vector>

namespace ssd {

// Keeps the calling thread on these logical CPUs; none leaves it where it is. macOS cannot pin a
// thread, and is asked for a performance core instead.
void pin_this_thread(std::span<const int> cpus);
// None where threads cannot be pinned.
std::vector<int> cpus_of_this_thread();

// The calling thread's processor time, which stands still while other programs have its core.
// Windows counts that too coarsely, so there it is the time of day.
double thread_seconds();

// Lets another thread have this core, where that does not also lower the caller's priority.
void offer_core();

} // namespace ssd
