#include "runtime/storage/disk_store.h"

#include <algorithm>
#include <utility>

#include "platform/process.h"

namespace ssd::storage {

DiskStore::DiskStore(std::filesystem::path folder, std::uintmax_t most_bytes)
    : folder_(std::move(folder)), most_bytes_(most_bytes),
      writer_(std::make_shared<EntryWriter>(folder_, most_bytes)), writers_process_(process_id()) {}

// A child of fork() lacks the parent's thread, which goes on holding the old writer.
EntryWriter& DiskStore::writer() {
  if (writers_process_ != process_id()) {
    writer_ = std::make_shared<EntryWriter>(folder_, most_bytes_);
    writers_process_ = process_id();
  }
  return *writer_;
}

void DiskStore::refresh() {
  std::unordered_map<Id, Entry> present;
  const auto carry_over = [&](Id id) {
    if (const auto known = entries_.find(id); known != entries_.end()) {
      present.insert(*known);
    }
  };
  // An entry that is not waiting now is written before the folder is listed.
  for (const auto& [id, bytes] : writer().waiting()) {
    carry_over(id);
  }
  std::error_code error;
  for (std::filesystem::directory_iterator file(folder_, error), end; file != end;
       file.increment(error)) {
    if (const std::optional<EntryName> name = EntryName::of(file->path())) {
      carry_over(name->id);
      present.try_emplace(name->id, Entry{.name = *name, .tokens = std::nullopt});
    }
  }
  std::multimap<Id, Id> children;
  for (const auto& [id, entry] : present) {
    children.emplace(entry.name.parent, id);
  }
  entries_ = std::move(present);
  children_ = std::move(children);
}

std::vector<DiskStore::Child> DiskStore::children_of(Id parent, Kind kind) {
  std::vector<Child> found;
  for (auto [next, end] = children_.equal_range(parent); next != end;) {
    Entry& entry = entries_.at(next++->second);
    if (entry.name.kind != kind) {
      continue;
    }
    if (!entry.tokens) {
      entry.tokens = read_tokens(folder_, entry.name);
    }
    if (entry.tokens) {
      found.push_back({.name = entry.name, .tokens = *entry.tokens});
    } else {
      discard(entry.name);
    }
  }
  return found;
}

PromptStore::Trail DiskStore::find(Tokens text, int block) {
  Trail trail;
  Id last = kNoParent;
  std::vector<Id> parents{kNoParent};
  for (int begin = 0; !parents.empty() && begin < length_of(text); begin += block) {
    for (const Id parent : std::exchange(parents, {})) {
      for (const auto& [name, tokens] : children_of(parent, Kind::Cells)) {
        const int matched = common_prefix(tokens, text.subspan(begin));
        if (matched == block) {
          parents.push_back(name.id);
        }
        if (matched > 0 && matched <= block && begin + matched > trail.length) {
          trail.length = begin + matched;
          last = name.id;
        }
      }
    }
  }
  for (; last != kNoParent; last = entries_.at(last).name.parent) {
    trail.blocks.push_back(last);
  }
  std::ranges::reverse(trail.blocks);

  Tokens rest = text.first(trail.length);
  for (const Id own : trail.blocks) {
    for (const auto& [name, tokens] : children_of(entries_.at(own).name.parent, Kind::State)) {
      if (common_prefix(tokens, rest) == length_of(tokens)) {
        trail.states.push_back(
            {.id = name.id, .length = trail.length - length_of(rest) + length_of(tokens)});
      }
    }
    rest = rest.subspan(std::min(block, length_of(rest)));
  }
  std::ranges::sort(trail.states, {}, &State::length);
  return trail;
}

std::shared_ptr<const Bytes> DiskStore::load(Id entry) {
  if (auto waiting = writer().waiting(); waiting.contains(entry)) {
    return waiting[entry];
  }
  const EntryName name = entries_.at(entry).name;
  if (std::optional<Bytes> bytes = read_bytes(folder_, name)) {
    return std::make_shared<const Bytes>(std::move(*bytes));
  }
  discard(name);
  return nullptr;
}

void DiskStore::keep(std::vector<Id> entries) {
  if (!entries.empty()) {
    writer().submit(
        {.kept = names_of(entries), .name = {}, .tokens = {}, .bytes = nullptr, .replaced = {}});
  }
}

bool DiskStore::has_room_for(std::size_t text_bytes) {
  return text_bytes <= most_bytes_ && !writer().is_busy();
}

EntryWriter::Job DiskStore::job_for(Kind kind, std::span<const Id> before, Tokens tokens,
                                    Bytes bytes) {
  const EntryName name{.parent = before.empty() ? kNoParent : before.back(),
                       .id = std::uniform_int_distribution<Id>(kNoParent + 1)(random_),
                       .kind = kind};
  EntryWriter::Job job{.kept = names_of(before),
                       .name = name,
                       .tokens = {tokens.begin(), tokens.end()},
                       .bytes = std::make_shared<const Bytes>(std::move(bytes)),
                       .replaced = {}};
  job.kept.push_back(name);
  return job;
}

PromptStore::Id DiskStore::add(Kind kind, std::span<const Id> before, Tokens tokens, Bytes bytes) {
  EntryWriter::Job job = job_for(kind, before, tokens, std::move(bytes));
  for (const Child& other : children_of(job.name.parent, Kind::Cells)) {
    const int shared = common_prefix(other.tokens, tokens);
    if (kind == Kind::State && shared == length_of(tokens)) { // The state needs these cells too.
      job.kept.insert(job.kept.end() - 1, other.name);
    } else if (kind == Kind::Cells && shared == length_of(other.tokens)) {
      job.replaced.push_back(other.name);
    }
  }
  return submit(std::move(job));
}

std::vector<PromptStore::Id> DiskStore::examples() {
  std::vector<Id> ids;
  for (const Child& child : children_of(kNoParent, Kind::Examples)) {
    ids.push_back(child.name.id);
  }
  return ids;
}

PromptStore::Id DiskStore::add_examples(Bytes bytes, std::span<const Id> replaced) {
  EntryWriter::Job job = job_for(Kind::Examples, {}, {}, std::move(bytes));
  job.replaced = names_of(replaced);
  return submit(std::move(job));
}

PromptStore::Id DiskStore::submit(EntryWriter::Job job) {
  for (const EntryName& replaced : job.replaced) {
    forget(replaced);
  }
  const EntryName name = job.name;
  entries_[name.id] = {.name = name, .tokens = job.tokens};
  children_.emplace(name.parent, name.id);
  writer().submit(std::move(job));
  return name.id;
}

std::vector<EntryName> DiskStore::names_of(std::span<const Id> entries) const {
  std::vector<EntryName> names;
  for (const Id id : entries) {
    if (const auto found = entries_.find(id); found != entries_.end()) {
      names.push_back(found->second.name);
    }
  }
  return names;
}

void DiskStore::forget(EntryName name) {
  const auto [first, last] = children_.equal_range(name.parent);
  children_.erase(
      std::find_if(first, last, [&](const auto& link) { return link.second == name.id; }));
  entries_.erase(name.id);
}

void DiskStore::discard(EntryName name) {
  std::error_code gone;
  std::filesystem::remove(folder_ / name.file_name(), gone);
  forget(name);
}

} // namespace ssd::storage
