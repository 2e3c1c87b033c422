#include "runtime/storage/entry_writer.h"

#include <algorithm>
#include <set>
#include <stdexcept>
#include <thread>

namespace ssd::storage {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostWaitingBytes = std::size_t{256} << 20;
constexpr std::uintmax_t kLeftForOthers = std::uintmax_t{256} << 20; // of the disk's free space
constexpr std::chrono::seconds kRestAfterAFailure{30};

struct StoredFile {
  fs::path path;
  std::uintmax_t bytes;
  fs::file_time_type used;
};

// Another process may remove any of them meanwhile.
std::vector<StoredFile> files_by_age(const fs::path& root) {
  std::vector<StoredFile> files;
  std::error_code gone;
  for (const fs::directory_entry& folder : fs::directory_iterator(root)) {
    for (const fs::directory_entry& file : fs::directory_iterator(folder, gone)) {
      const std::uintmax_t bytes = file.file_size(gone);
      if (!gone && belongs_to_a_store(file.path())) {
        files.push_back({.path = file.path(), .bytes = bytes, .used = file.last_write_time(gone)});
      }
    }
  }
  std::ranges::sort(files, {}, &StoredFile::used);
  return files;
}

} // namespace

bool EntryWriter::is_busy() const {
  const std::scoped_lock lock(mutex_);
  std::size_t bytes = 0;
  for (const Job& job : jobs_) {
    bytes += job.bytes ? job.bytes->size() : 0;
  }
  return bytes >= kMostWaitingBytes || std::chrono::steady_clock::now() < resting_until_;
}

void EntryWriter::submit(Job job) {
  const std::scoped_lock lock(mutex_);
  jobs_.push_back(std::move(job));
  try {
    if (jobs_.size() == 1) {
      std::thread(&EntryWriter::work, shared_from_this()).detach();
    }
  } catch (const std::exception&) { // With no thread to spare, the entry is not written.
    jobs_.clear();
  }
}

std::map<PromptStore::Id, std::shared_ptr<const Bytes>> EntryWriter::waiting() const {
  const std::scoped_lock lock(mutex_);
  std::map<PromptStore::Id, std::shared_ptr<const Bytes>> found;
  for (const Job& job : jobs_) {
    if (job.bytes) {
      found[job.name.id] = job.bytes;
    }
  }
  return found;
}

void EntryWriter::flush() {
  std::unique_lock lock(mutex_);
  emptied_.wait(lock, [&] { return jobs_.empty(); });
}

void EntryWriter::work() {
  std::unique_lock lock(mutex_);
  while (!jobs_.empty()) {
    const Job& job = jobs_.front();
    lock.unlock();
    try {
      carry_out(job);
      lock.lock();
      jobs_.pop_front();
    } catch (const std::exception&) { // The disk is full, perhaps. Later jobs build on this one.
      lock.lock();
      jobs_.clear();
      resting_until_ = std::chrono::steady_clock::now() + kRestAfterAFailure;
    }
  }
  emptied_.notify_all();
}

void EntryWriter::carry_out(const Job& job) const {
  std::error_code gone;
  if (job.bytes) {
    fs::create_directories(folder_);
    for (const fs::path& each : {folder_.parent_path(), folder_}) {
      fs::permissions(each, fs::perms::owner_all);
    }
    if (make_room(job)) {
      write_entry(folder_, job.name, job.tokens, *job.bytes);
      for (const EntryName& name : job.replaced) {
        fs::remove(folder_ / name.file_name(), gone);
      }
    }
  }
  // A block is of no use without those before it, so each seems to have been used after the next.
  fs::file_time_type used = fs::file_time_type::clock::now();
  for (const EntryName& name : job.kept) {
    fs::last_write_time(folder_ / name.file_name(), used, gone);
    used -= std::chrono::microseconds(1);
  }
}

// Returns false if the entry does not fit beside those that it keeps.
bool EntryWriter::make_room(const Job& job) const {
  std::set<fs::path> kept;
  for (const EntryName& name : job.kept) {
    kept.insert(folder_ / name.file_name());
  }
  const std::vector<StoredFile> files = files_by_age(folder_.parent_path());
  const std::uintmax_t own = entry_size(job.tokens, *job.bytes);
  std::uintmax_t needed = own;
  std::uintmax_t total = own;
  for (const StoredFile& file : files) {
    needed += kept.contains(file.path) ? file.bytes : 0;
    total += file.bytes;
  }
  const std::uintmax_t usable = fs::space(folder_).available + total - own;
  const std::uintmax_t most = std::min(most_bytes_, usable - std::min(usable, kLeftForOthers));
  if (needed > most_bytes_) {
    return false;
  }
  if (needed > most) {
    throw std::runtime_error("the disk is full");
  }
  std::error_code in_use;
  for (const StoredFile& file : files) {
    if (total > most && !kept.contains(file.path)) {
      fs::remove(file.path, in_use);
      total -= in_use ? 0 : file.bytes;
      if (file.path.parent_path() != folder_) {
        fs::remove(file.path.parent_path(), in_use); // This removes only an empty folder.
      }
    }
  }
  return total <= most;
}

} // namespace ssd::storage
