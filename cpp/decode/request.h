// What goes into the decoder and what comes out.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "decode/model.h"

namespace ssd {

enum class Mode : std::uint8_t { Plain, Serial, Async };

struct Threads {
  int prompt = 1; // the target's, while it reads the prompt
  int target = 1;
  int draft = 1;
  bool draft_reads_early = false; // it has cores of its own for the prompt
};

struct Request {
  std::vector<Token> prompt;
  int max_tokens = 1;
  std::vector<std::string> stop;
  Mode mode = Mode::Plain;
  int lookahead = 1;
  int branches = 1;
  Threads threads;
};

// New tokens, and the bytes of the reply that they settle.
struct Chunk {
  std::vector<Token> tokens;
  std::string text;
};
using ChunkSink = std::function<void(const Chunk&)>;

enum class Finish : std::uint8_t { Stop, Length, Cancelled };

struct Summary {
  Finish finish = Finish::Cancelled;
  int cached_prompt_tokens = 0;
  double first_token_seconds = 0; // from the start of the reply, like the next
  double last_token_seconds = 0;
  std::int64_t rounds = 0;
  std::int64_t drafted_tokens = 0;
  std::int64_t accepted_tokens = 0;
  std::int64_t cache_hits = 0;
  std::int64_t cache_misses = 0;
  std::int64_t target_evaluations = 0;
  std::int64_t draft_evaluations = 0;
  std::string draft_failure;
  bool reproducible = false; // the logits did not depend on how tokens were batched
};

} // namespace ssd
