// Older GCCs drop most of the tile configuration that llama.cpp loads for Intel's AMX. Its first
// product of two columns then kills the process with an illegal instruction.
#pragma once

namespace ssd::llama {

// If it was compiled so, llama.cpp is no longer offered its AMX buffers, and repacks instead.
// It must be called before any model loads.
void withdraw_miscompiled_amx();

} // namespace ssd::llama
