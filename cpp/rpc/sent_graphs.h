// The graphs that a client may ask a worker to compute again.
//
// A worker forgets them all when any buffer is freed, but the client goes on naming them, and the
// worker then hangs up. So they are kept here, and sent again when that has happened.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

namespace ssd::rpc {

class SentGraphs {
public:
  // Takes a whole request to compute or to recompute, and returns the one to send in its place.
  std::span<const std::byte> translate(std::span<std::byte> request);
  void note_free();

private:
  struct Graph {
    std::uint64_t clients_id = 0;
    std::vector<std::byte> request;
    bool is_on_worker = false;
  };

  // The key is the address of a graph's first node, and is also its id on the worker. So a graph
  // replaces the one whose memory it has taken, at both ends, and few are kept.
  std::map<std::uint64_t, Graph> graphs_;
};

} // namespace ssd::rpc
