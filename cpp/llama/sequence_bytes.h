// Saves and restores one of llama.cpp's sequences, whichever layout its cache has.
#pragma once

#include "decode/cache/savable_cache.h"
#include "llama/context.h"

namespace ssd::llama {

// Throws std::runtime_error. The flags are llama.cpp's.
Bytes save_sequence(Context& context, int id, llama_state_seq_flags flags);
// Replaces what the sequence holds. Returns false if there is no room for it.
bool restore_sequence(Context& context, int id, llama_state_seq_flags flags,
                      std::span<const std::byte> saved);

} // namespace ssd::llama
