#include "runtime/storage/entry_file.h"

#include <array>
#include <bit>
#include <charconv>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <numeric>

namespace ssd::storage {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kVersion = 1;
constexpr int kIdDigits = 16;
constexpr std::array kExtensions{"cells", "state", "examples"}; // These are in the order of Kind.
constexpr const char* kUnfinished = ".partial";

// Each step can be undone, so a change to any one word always changes the result.
std::uint64_t checksum(std::span<const std::byte> bytes, std::uint64_t seed) {
  const auto mix = [](std::uint64_t sum, std::uint64_t word) {
    return std::rotl((sum ^ word) * 0x9E3779B97F4A7C15, 29);
  };
  using Words = std::array<std::uint64_t, 8>;
  Words sums{};
  const auto add = [&](const std::byte* from, std::size_t count) {
    Words words{};
    std::memcpy(words.data(), from, count);
    std::ranges::transform(sums, words, sums.begin(), mix);
  };
  std::size_t at = 0;
  for (; at + sizeof(Words) <= bytes.size(); at += sizeof(Words)) {
    add(&bytes[at], sizeof(Words));
  }
  if (at < bytes.size()) {
    add(&bytes[at], bytes.size() - at);
  }
  return mix(std::accumulate(sums.begin(), sums.end(), seed, mix), bytes.size());
}

struct Header {
  std::uint64_t version = 0;
  std::uint64_t tokens = 0;
  std::uint64_t bytes = 0;
  std::uint64_t bytes_checksum = 0;
  std::uint64_t own_checksum = 0; // It covers the fields above, the tokens and the file's name.

  [[nodiscard]] std::uint64_t checksum_with(const EntryName& name, Tokens text) const {
    const std::array fields{version,
                            tokens,
                            bytes,
                            bytes_checksum,
                            name.parent,
                            name.id,
                            static_cast<std::uint64_t>(name.kind)};
    return checksum(std::as_bytes(text), checksum(std::as_bytes(std::span(fields)), 0));
  }
};

template <class T> bool read_into(std::ifstream& file, std::span<T> to) {
  return static_cast<bool>(
      file.read(reinterpret_cast<char*>(to.data()), static_cast<std::streamsize>(to.size_bytes())));
}

// The file is then at the saved bytes.
std::optional<std::vector<Token>> read_opening(std::ifstream& file, const EntryName& name,
                                               Header& header) {
  if (!read_into(file, std::span(&header, 1)) || header.version != kVersion ||
      header.tokens > kSavedBlock) {
    return std::nullopt;
  }
  std::vector<Token> tokens(header.tokens);
  const bool is_whole = read_into(file, std::span(tokens)) &&
                        header.checksum_with(name, tokens) == header.own_checksum;
  return is_whole ? std::optional(std::move(tokens)) : std::nullopt;
}

} // namespace

std::string EntryName::file_name() const {
  std::array<char, 2 * kIdDigits + 16> text{};
  const int length = std::snprintf(text.data(), text.size(), "%016" PRIx64 "-%016" PRIx64 ".%s",
                                   parent, id, kExtensions.at(static_cast<int>(kind)));
  return {text.data(), static_cast<std::size_t>(length)};
}

std::optional<EntryName> EntryName::of(const fs::path& file) {
  const std::u8string wide = file.filename().u8string();
  const std::string text(wide.begin(), wide.end());
  EntryName name;
  for (int kind = 0; kind < length_of(kExtensions); ++kind) {
    name.kind = text.ends_with(kExtensions.at(kind)) ? PromptStore::Kind(kind) : name.kind;
  }
  if (text.size() > 2 * kIdDigits + 1) {
    std::from_chars(text.data(), &text[kIdDigits], name.parent, 16);
    std::from_chars(&text[kIdDigits + 1], &text[2 * kIdDigits + 1], name.id, 16);
  }
  return name.id != kNoParent && name.file_name() == text ? std::optional(name) : std::nullopt;
}

bool belongs_to_a_store(const fs::path& file) {
  return EntryName::of(file.extension() == kUnfinished ? file.stem() : file).has_value();
}

std::size_t entry_size(Tokens tokens, const Bytes& bytes) {
  return sizeof(Header) + tokens.size_bytes() + bytes.size();
}

void write_entry(const fs::path& folder, const EntryName& name, Tokens tokens, const Bytes& bytes) {
  Header header{.version = kVersion,
                .tokens = tokens.size(),
                .bytes = bytes.size(),
                .bytes_checksum = checksum(bytes, 0)};
  header.own_checksum = header.checksum_with(name, tokens);
  const fs::path unfinished = folder / (name.file_name() + kUnfinished);
  try {
    std::ofstream file;
    file.exceptions(std::ios::failbit | std::ios::badbit);
    file.open(unfinished, std::ios::binary);
    fs::permissions(unfinished, fs::perms::owner_read | fs::perms::owner_write);
    for (const std::span<const std::byte> part :
         {std::as_bytes(std::span(&header, 1)), std::as_bytes(tokens), std::span(bytes)}) {
      file.write(reinterpret_cast<const char*>(part.data()), std::ssize(part));
    }
    file.close();
    fs::rename(unfinished, folder / name.file_name());
  } catch (...) {
    std::error_code ignored;
    fs::remove(unfinished, ignored);
    throw;
  }
}

std::optional<std::vector<Token>> read_tokens(const fs::path& folder, const EntryName& name) {
  std::ifstream file(folder / name.file_name(), std::ios::binary);
  Header header;
  return read_opening(file, name, header);
}

std::optional<Bytes> read_bytes(const fs::path& folder, const EntryName& name) {
  std::ifstream file(folder / name.file_name(), std::ios::binary);
  Header header;
  if (!read_opening(file, name, header)) {
    return std::nullopt;
  }
  Bytes bytes(header.bytes);
  const bool is_whole =
      read_into(file, std::span(bytes)) && checksum(bytes, 0) == header.bytes_checksum;
  return is_whole ? std::optional(std::move(bytes)) : std::nullopt;
}

} // namespace ssd::storage
