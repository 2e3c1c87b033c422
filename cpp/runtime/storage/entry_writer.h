// Writes a prompt store's files on a thread of its own, and evicts old ones to make room.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>

#include "runtime/storage/entry_file.h"

namespace ssd::storage {

// Any thread may call it. Its own thread runs only while there is work, and keeps it alive.
class EntryWriter : public std::enable_shared_from_this<EntryWriter> {
public:
  struct Job {
    std::vector<EntryName> kept; // They become the last to be evicted; see PromptStore::keep.
    EntryName name;              // It is written, if there are `bytes`.
    std::vector<Token> tokens;
    std::shared_ptr<const Bytes> bytes;
    std::vector<EntryName> replaced; // They are removed once it is.
  };

  // The entries in `folder` and in the folders beside it may take `most_bytes` together.
  EntryWriter(std::filesystem::path folder, std::uintmax_t most_bytes)
      : folder_(std::move(folder)), most_bytes_(most_bytes) {}

  // It is busy while too much is waiting, and for a while after a failure.
  [[nodiscard]] bool is_busy() const;
  void submit(Job job);
  // Returns the bytes of the entries that are not yet written.
  [[nodiscard]] std::map<PromptStore::Id, std::shared_ptr<const Bytes>> waiting() const;
  void flush();

private:
  void work();
  void carry_out(const Job& job) const;
  [[nodiscard]] bool make_room(const Job& job) const;

  std::filesystem::path folder_;
  std::uintmax_t most_bytes_;
  mutable std::mutex mutex_;
  std::condition_variable emptied_;
  std::deque<Job> jobs_; // The first is in progress.
  std::chrono::steady_clock::time_point resting_until_;
};

} // namespace ssd::storage
