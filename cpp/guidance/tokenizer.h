// A vocabulary as llguidance sees it.
#pragma once

#include <memory>

#include "decode/drafts/piece_index.h"
#include "guidance/library.h"

namespace ssd::guidance {

// Safe for any thread.
class Tokenizer {
public:
  // `vocabulary` must outlive every use of it.
  Tokenizer(const Library& library, const Vocabulary& vocabulary);
  Tokenizer(const Tokenizer&) = delete;
  Tokenizer& operator=(const Tokenizer&) = delete;

  [[nodiscard]] const Library& library() const { return library_; }
  [[nodiscard]] const PieceIndex& pieces() const { return pieces_; }
  [[nodiscard]] const LlgTokenizer* handle() const { return handle_.get(); }

private:
  Library library_;
  PieceIndex pieces_;
  std::unique_ptr<LlgTokenizer, void (*)(LlgTokenizer*)> handle_;
};

} // namespace ssd::guidance
