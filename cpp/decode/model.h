// What the algorithm needs from a language model.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <bitset>
#include <compare>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "decode/logits.h"

namespace ssd {

inline constexpr int kMaxLookahead = 32; // A proposal has at most this many tokens.
inline constexpr int kMaxBranches = 32;  // A round prepares at most this many outcomes.
inline constexpr int kMaxSequences = 1 + kMaxLookahead;
inline constexpr int kWidestStep = 16;          // A draft's pass makes at most this many guesses.
inline constexpr int kMaxReplies = 16;          // A draft's pass can still guess for each reply.
inline constexpr int kPrefixCacheSequences = 9; // Eight hold earlier texts, and one is spare.
inline constexpr int kLongestShortlist = 12288;

// A prefill stores its state this many tokens before the end of its text. The next prompt may then
// differ in those, as it does when a template drops the opening of a reply's thinking.
inline constexpr int kPrefillLag = 8;

// A pass polls this from one of its threads at a time, and is abandoned once it returns true.
using Interrupt = std::function<bool()>;

// A head is a draft that reads each token with the target's hidden state at the position before.
// The first token has no such state, so a head either reads it with zeros or leaves it out.
enum class Head : std::uint8_t { None, FromFirstToken, FromSecondToken };

// This is the target's hidden state at one position, or a head's prediction of it.
struct HiddenState {
  std::vector<float> values;
  bool predicted = false;
  int sequence = 0; // This sequence of the target holds the text that it follows from.
};
using SharedState = std::shared_ptr<const HiddenState>;

// Some models rotate each section of a head by a position of its own: a time, a row and a column.
using Rotary = std::array<int, 4>;
inline Rotary rotary_of(int text_position) {
  return {text_position, text_position, text_position, 0};
}

class TargetText;

struct Input {
  Token token;
  int position;
  std::bitset<kMaxSequences> sequences; // It continues these, and they share its cell.
  bool wants_logits;
  // A head reads the previous position's state, or zeros if null. A picture's row is here too.
  SharedState state = nullptr;
  int slot = 0;    // This reply's text is the one that the input belongs to.
  int settled = 0; // That text has this length. Later positions are guesses, which may be dropped.
  TargetText* pictures = nullptr; // If the text has any, this supplies a row and the next two.
  std::optional<Rotary> rotary = std::nullopt; // Without it, the input is rotated by `position`.
  bool is_causal = true;
};

inline int first_sequence(const Input& input) {
  return std::countr_zero(input.sequences.to_ullong());
}

struct ModelLimits {
  int vocabulary;
  int context;   // A sequence has at most this many positions.
  int batch;     // A pass has at most this many inputs, unless it is a tile that is not causal.
  int sequences; // A recurrent target has only one.
  int proposal;  // It can roll back at most this many tokens after a pass.
  double parameters;
  int prefix_cache = 0;    // This many cells hold earlier texts, beside the context's.
  double experts_used = 1; // A token uses this share of a layer's experts.
  // llama.cpp holds its recurrent state, so it can share only the whole of a sequence.
  bool recurrent = false;
  Head head = Head::None;
  int replies = 1; // The texts of this many replies share its cells.
  // A head with a block guesses this many positions in one pass, and only at the end of the text.
  int block = 0;
  bool drafts_ahead = true; // It can guess while its target verifies.

  // These hold earlier texts, and follow the other sequences.
  [[nodiscard]] int prefix_cache_sequences() const {
    const bool keeps_texts = (prefix_cache > 0 || replies > 1) && !recurrent && head == Head::None;
    return keeps_texts ? kPrefixCacheSequences : 0;
  }
  [[nodiscard]] bool knows(Tokens text) const {
    return std::ranges::all_of(text, [&](Token token) { return token >= 0 && token < vocabulary; });
  }
};

struct PassThreads {
  int count = 1;
  int other_model = 0; // The other model runs this many threads at the same time.

  auto operator<=>(const PassThreads&) const = default;
};

class SavableCache;

// The sequences of a model's KV cache can share cells. Only one thread at a time may call it.
class Model {
public:
  virtual ~Model() = default;

  [[nodiscard]] virtual ModelLimits limits() const = 0;
  virtual void set_threads(PassThreads threads) = 0;
  // Lets later passes trade accuracy for speed, by looking only at the start of the text and about
  // this many of the latest tokens. Zero is the whole text.
  virtual void set_window(int tokens) = 0;
  // Lets a draft's later passes give minus infinity for all other tokens, unless there are none.
  virtual void set_shortlist(Tokens /*tokens*/) {}

  // If short passes are padded (see padding.h), returns the last one's padded size, or zero.
  [[nodiscard]] virtual std::optional<int> held_size() const { return std::nullopt; }

  // Each input continues its sequences. Returns when every device has finished. After an interrupt
  // (false) or an exception, the caller must truncate the sequences that took part.
  virtual bool evaluate(std::span<const Input> batch, const Interrupt& interrupt) = 0;
  // Returns the logits of the input that had this index in the last pass.
  [[nodiscard]] virtual Logits logits(int index) const = 0;
  // A head with a block also has those after each path from there. They are empty if it has no
  // guess, and last until the next call.
  [[nodiscard]] virtual Logits logits_after(int /*index*/, Tokens /*path*/) const { return {}; }
  // A head has a state for each input that wanted logits, and its target for every input.
  [[nodiscard]] virtual SharedState state(int /*index*/) const { return nullptr; }

  // Returns the length that is left, which is less if the model cannot go back to that point.
  virtual int truncate(int sequence, int length) = 0;
  // Appends positions [begin, end) of one sequence to another, without copying their cells. A
  // recurrent model can fork only the whole of a sequence, into an empty one.
  virtual void fork(int from, int to, int begin, int end) = 0;
  // Returns the longest prefix, of at most `length`, that a pass can continue at its usual cost. To
  // continue a longer one, a model with recurrent layers first evaluates the rest again, and one
  // with sliding windows throws. Each slot can always go on from near the end of its last pass.
  [[nodiscard]] virtual int resumable(int /*sequence*/, int length) const { return length; }

  // Returns null if its cache cannot be saved now.
  virtual SavableCache* savable() { return nullptr; }
};

// Any thread may call it.
class Vocabulary {
public:
  virtual ~Vocabulary() = default;

  [[nodiscard]] virtual int size() const = 0;
  [[nodiscard]] virtual bool ends_turn(Token token) const = 0;
  // Returns bytes, which need not be whole characters.
  [[nodiscard]] virtual std::string piece(Token token) const = 0;
  // This makes no control token. It may normalize the text, or put a space before it.
  [[nodiscard]] virtual std::vector<Token> tokenize(std::string_view text) const = 0;
};

inline bool continues_a_character(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0) == 0x80;
}

} // namespace ssd
