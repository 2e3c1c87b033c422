// One entry of a prompt store, as a file.
//
// Its name is the id of the block before it, its own id and its kind. It holds a header, the tokens
// since that block, and the saved bytes. Checksums show any damage, so nothing is ever synced.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "decode/cache/prompt_store.h"

namespace ssd::storage {

inline constexpr PromptStore::Id kNoParent = 0;

struct EntryName {
  PromptStore::Id parent = kNoParent;
  PromptStore::Id id = 0;
  PromptStore::Kind kind = PromptStore::Kind::Cells;

  [[nodiscard]] std::string file_name() const;
  // Returns nothing for any other file, and for an entry that is still being written.
  static std::optional<EntryName> of(const std::filesystem::path& file);
};

// Returns whether it is an entry, or one that a writer has not finished.
bool belongs_to_a_store(const std::filesystem::path& file);

std::size_t entry_size(Tokens tokens, const Bytes& bytes);
// Only its owner can read the file, which appears whole or not at all. Throws if that fails.
void write_entry(const std::filesystem::path& folder, const EntryName& name, Tokens tokens,
                 const Bytes& bytes);
// These two return nothing if the file is missing or damaged.
std::optional<std::vector<Token>> read_tokens(const std::filesystem::path& folder,
                                              const EntryName& name);
std::optional<Bytes> read_bytes(const std::filesystem::path& folder, const EntryName& name);

} // namespace ssd::storage
