// A child of fork() has a copy of every object, but only the thread that called fork(). It must not
// wait for the others, nor for a lock that one of them held.
#pragma once

namespace ssd {

int process_id();

// From now on, every child runs `action` before fork() returns in it.
void run_after_fork(void (*action)());

// Returns the address of a symbol in the library that holds the function `neighbour`. It is null if
// there is no such symbol, and always on Windows.
void* find_symbol(const void* neighbour, const char* name);

} // namespace ssd
