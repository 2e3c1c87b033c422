// A prompt store in a folder, which several processes may share with no lock.
//
// Ids are random, and a text is found by comparing its tokens with each block's. So no text can be
// made to pass for another, and two processes that store the same one only store it twice.
#pragma once

#include <map>
#include <random>
#include <unordered_map>

#include "runtime/storage/entry_writer.h"

namespace ssd::storage {

class DiskStore final : public PromptStore {
public:
  // See EntryWriter. The folder's name must change with all that changes the saved bytes.
  DiskStore(std::filesystem::path folder, std::uintmax_t most_bytes);

  void refresh() override;
  Trail find(Tokens text, int block) override;
  std::shared_ptr<const Bytes> load(Id entry) override;
  void keep(std::vector<Id> entries) override;
  [[nodiscard]] bool has_room_for(std::size_t text_bytes) override;
  Id add(Kind kind, std::span<const Id> before, Tokens tokens, Bytes bytes) override;
  std::vector<Id> examples() override;
  Id add_examples(Bytes bytes, std::span<const Id> replaced) override;

  // Returns once all that was added is written. Any thread may call it.
  void flush() { writer().flush(); }

private:
  struct Entry {
    EntryName name;
    std::optional<std::vector<Token>> tokens; // They are read when they are first needed.
  };
  struct Child {
    EntryName name;
    Tokens tokens;
  };

  EntryWriter& writer();
  EntryWriter::Job job_for(Kind kind, std::span<const Id> before, Tokens tokens, Bytes bytes);
  Id submit(EntryWriter::Job job);
  std::vector<Child> children_of(Id parent, Kind kind);
  [[nodiscard]] std::vector<EntryName> names_of(std::span<const Id> entries) const;
  void forget(EntryName name);
  void discard(EntryName name);

  std::filesystem::path folder_;
  std::uintmax_t most_bytes_;
  std::shared_ptr<EntryWriter> writer_;
  int writers_process_;
  std::random_device random_;
  std::unordered_map<Id, Entry> entries_;
  std::multimap<Id, Id> children_;
};

} // namespace ssd::storage
