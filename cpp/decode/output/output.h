// A reply's tokens and text as they grow, and the rules that end it.
#pragma once

#include <optional>
#include <vector>

#include "decode/clock.h"
#include "decode/output/stop_strings.h"
#include "decode/request.h"

namespace ssd {

class Output {
public:
  // `end` is the length that prompt and reply may reach together.
  Output(const Request& request, int end, const Vocabulary& vocabulary, const ChunkSink& sink,
         const Clock& clock)
      : vocabulary_(vocabulary), sink_(sink), stops_(request.stop), sections_(request.markup),
        text_(request.prompt), end_(end), stopwatch_(clock) {}

  // The prompt, then the reply.
  [[nodiscard]] Tokens text() const { return text_; }
  [[nodiscard]] bool finished() const { return finish_.has_value(); }

  // Takes tokens until the reply ends, sends them to the sink, and returns how many it took. All
  // but the last were proposed, and `tally` does not count them as accepted yet.
  int append(std::vector<OutputToken> tokens, Tally tally = {});
  [[nodiscard]] bool would_end_with(std::span<const OutputToken> tokens) const;
  void end_with_no_token() {
    first_token_seconds_ = last_token_seconds_ = stopwatch_.seconds();
    finish_ = Finish::Length;
  }
  void report_prompt(int tokens_read) const;
  // Sends any text that was held back, and fills in how and when the reply ended.
  void close(Summary& summary);

private:
  void take(OutputToken each, Chunk& chunk);
  std::string settle(std::string_view piece);

  const Vocabulary& vocabulary_;
  const ChunkSink& sink_;
  StopStrings stops_;
  SectionTracker sections_;
  std::string undecided_; // bytes that may be markup, or else part of the answer
  std::vector<Token> text_;
  int end_;
  std::optional<Finish> finish_;
  std::optional<Token> end_of_turn_;
  Stopwatch stopwatch_;
  std::optional<double> first_token_seconds_;
  double last_token_seconds_ = 0;
};

} // namespace ssd
