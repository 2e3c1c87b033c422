#include "rpc/sent_graphs.h"

#include <algorithm>

#include "rpc/protocol.h"

namespace ssd::rpc {
namespace {

// Both bodies begin with a device and an id. A new graph's goes on with a count, and its nodes.
constexpr std::size_t kId = kHeader + sizeof(std::uint32_t);
constexpr std::size_t kFirstNode = kId + kWord + sizeof(std::uint32_t);
constexpr std::uint64_t kNotKept = 0;
constexpr std::size_t kMostKept = 1023; // With one more, a worker would forget them all.

} // namespace

std::span<const std::byte> SentGraphs::translate(std::span<std::byte> request) {
  const bool is_new = request.front() == std::byte{kCompute};
  if (request.size() < (is_new ? kFirstNode : kId) + kWord) {
    return request;
  }
  const std::uint64_t id = word_at(request.subspan(kId));
  if (id == kNotKept) {
    return request;
  }
  if (is_new) {
    const std::uint64_t key = word_at(request.subspan(kFirstNode));
    graphs_[key] = {.clients_id = id, .request = {request.begin(), request.end()}};
  }
  const auto found =
      std::ranges::find_if(graphs_, [&](const auto& each) { return each.second.clients_id == id; });
  if (found == graphs_.end()) {
    return request;
  }
  auto& [key, graph] = *found;
  if (graph.is_on_worker) {
    put_word(request.subspan(kId), key);
    return request;
  }
  graph.is_on_worker = graphs_.size() <= kMostKept;
  put_word(std::span(graph.request).subspan(kId), graph.is_on_worker ? key : kNotKept);
  return graph.request;
}

void SentGraphs::note_free() {
  for (auto& [key, graph] : graphs_) {
    graph.is_on_worker = false;
  }
}

} // namespace ssd::rpc
