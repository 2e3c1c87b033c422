// What goes into the decoder and what comes out.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "decode/model.h"
#include "decode/output/sections.h"
#include "decode/picture.h"
#include "decode/sampling/grammar.h"
#include "decode/sampling/logits_callback.h"

namespace ssd {

enum class Mode : std::uint8_t { Ar, Sd, Ssd, Auto };
enum class FanOut : std::uint8_t { Likelihood, Geometric, Uniform };
enum class Fallback : std::uint8_t { Auto, Draft, Lookup, None };
enum class Acceptance : std::uint8_t { Coupled, Rejection, TopK };

// The counts are upper limits. The numbers for each round are chosen from measured costs.
struct SpeculationOptions {
  Mode mode = Mode::Auto;
  int lookahead = kMaxLookahead;  // tokens in a proposal
  int tree_width = kMaxLookahead; // children of any one node of it
  int branches = kMaxBranches;
  bool lookup = true;
  FanOut fan_out = FanOut::Likelihood;
  Fallback fallback = Fallback::Auto;
  Acceptance acceptance = Acceptance::Coupled;
  double saguaro_c = 1;
  int accept_top_k = 1;
};

// One way for the two models to share the cores.
struct Layout {
  int target_threads = 1;
  int draft_threads = 1;
  bool overlapped = false; // the draft works while the target does

  [[nodiscard]] PassThreads target() const {
    return {target_threads, overlapped ? draft_threads : 0};
  }
  [[nodiscard]] PassThreads draft() const {
    return {draft_threads, overlapped ? target_threads : 0};
  }
  auto operator<=>(const Layout&) const = default;
};

struct ThreadLayouts {
  // `Auto` chooses among them; other modes take the first.
  std::vector<Layout> layouts = std::vector<Layout>(1);
  int target_alone = 1;           // its threads for the prompt, or if the draft drops out
  bool draft_reads_early = false; // the draft has cores to read the prompt at the same time
};

// The prompt for a draft with another vocabulary, in its own chat template.
struct DraftPrompt {
  std::vector<Token> tokens;
  int stands_for = 0; // this many of the target's; the bytes of the rest are tokenized after it
};

struct Request {
  std::vector<Token> prompt;
  int max_tokens = 1; // With zero, the models only read the prompt.
  std::vector<std::string> stop;
  SpeculationOptions speculation;
  ThreadLayouts threads;
  bool wants_timeline = false;
  std::optional<int> logprobs; // how many of the likeliest tokens to report with each token
  bool wants_logits = false;
  DraftPrompt draft_prompt;
  std::shared_ptr<const Grammar> grammar;   // or null; the samplers must be bound to it too
  std::map<Token, std::string> spellings;   // of the control tokens that the reply's text shows
  Markup markup;                            // stop strings bind only the answer
  std::shared_ptr<LogitsCallback> callback; // It may be null.
  std::vector<PlacedPicture> pictures;      // They are in order, and a token follows the last.
};

// Throws std::invalid_argument for a request that cannot be run.
void check_request(const Request& request, const ModelLimits& target, bool has_stepped_draft);

// Which draft proposed a token that the target then accepted.
enum class Origin : std::uint8_t {
  Target, // none did
  Lookup,
  Draft, // while the target waited
  Branch // the draft, while the target was verifying
};

struct Logprob {
  Token token;
  std::string piece;
  double logprob;
};

struct OutputToken {
  Token token = 0;
  std::string piece;
  Origin origin = Origin::Target;
  // These two are empty unless the request asks for them.
  std::vector<Logprob> logprobs; // see log_probabilities()
  std::vector<float> logits;
  bool is_withheld = false; // A callback has ended the reply before it.
};

// These are a reply's totals so far; see Summary.
struct Tally {
  double seconds = 0; // The first token came this long ago.
  std::int64_t drafted_tokens = 0;
  std::int64_t accepted_tokens = 0;
  std::int64_t cache_hits = 0;
  std::int64_t cache_misses = 0;
};

// Either new tokens, with the text that no stop string can now take back, or progress in the
// prompt.
struct Chunk {
  std::vector<OutputToken> tokens;
  std::string text;
  std::optional<int> prompt_tokens_read;
  std::optional<Tally> tally = std::nullopt; // It comes with tokens.
};
using ChunkSink = std::function<void(Chunk)>;

// One pass of either model, in seconds of the decoder's clock.
struct Pass {
  enum class Kind : std::uint8_t {
    Verifying, // the target's; the rest are the draft's
    Drafting,  // while the target waits
    Branching, // while the target verifies
    Reading,
    Abandoned
  };
  Kind kind;
  double begin;
  double end;
  int tokens;   // evaluated
  int kept = 0; // for the reply
};

enum class Finish : std::uint8_t { Stop, Length, Cancelled };

struct Summary {
  Finish finish = Finish::Cancelled;
  std::optional<Token> end_of_turn;       // the token that ended the reply, if one did
  std::optional<std::string> stop_string; // likewise
  Mode mode = Mode::Ar; // never `Auto`, which reports the one that made most tokens
  int cached_prompt_tokens = 0;
  double first_token_seconds = 0; // both from the start of the reply
  double last_token_seconds = 0;
  std::int64_t rounds = 0;
  std::int64_t drafted_tokens = 0;
  std::int64_t accepted_tokens = 0;
  std::int64_t cache_hits = 0;
  std::int64_t cache_misses = 0;
  std::int64_t target_evaluations = 0;
  std::int64_t draft_evaluations = 0;
  std::string draft_failure;
  bool reproducible = false; // the tokens did not depend on batches or timing
  std::vector<Pass> timeline;
};

} // namespace ssd
