// The recurrent states of a forest of cells. A state is far larger than a token's inputs to it, so
// few cells have one. Those just after such a cell keep a record of their inputs instead, and a
// later pass replays the records of whichever branch it continues.
#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "kernels/recurrence.h"
#include "llama/cells.h"

namespace ssd::llama {

class States {
public:
  // Beside each reply's own state, at most `checkpoints` are kept. `cells` must outlive this.
  States(const Cells& cells, kernels::RecurrentFloats floats, int replies, int checkpoints);

  // Returns whether a token can follow this cell, with nothing before it evaluated again.
  [[nodiscard]] bool can_resume(int cell) const { return anchor_of(cell).has_value(); }
  void forget(int cell);
  // The result is empty unless the cell has a state of its own.
  [[nodiscard]] std::span<const float> values_at(int cell) const;
  // Gives a cell a state that was saved. Returns false if that has the wrong size.
  bool adopt(int cell, int slot, std::span<const std::byte> values);

  // `cells` are the inputs' own. Every input must follow another, or a cell that can be resumed.
  std::vector<kernels::Walk> begin_pass(std::span<const Input> inputs, std::span<const int> cells);
  enum class Ending : std::uint8_t {
    Finished,
    Interrupted, // The walks that overwrite their source have still been committed.
    Failed,
  };
  void end_pass(Ending ending);

private:
  // It lends buffers of one size, which go back to it when they are dropped.
  class Pool {
  public:
    struct GiveBack {
      Pool* pool;
      void operator()(float* buffer) const { pool->free_.push_back(buffer); }
    };
    using Buffer = std::unique_ptr<float, GiveBack>;

    explicit Pool(std::size_t floats) : floats_(floats) {}
    Buffer take();
    [[nodiscard]] std::size_t floats() const { return floats_; }

  private:
    std::size_t floats_;
    std::vector<Pages> all_;
    std::vector<float*> free_;
  };

  struct State {
    Pool::Buffer values;
    int slot = 0;
    bool is_checkpoint = false; // Otherwise its slot's next round may overwrite it.
  };

  struct Slot {
    int latest = kNoCell;        // It last used this cell's state, which is never evicted.
    int prefill_began = kNoCell; // An edit of its last turn goes back to this one's.
    bool prefills = false;
  };

  // One slot's tokens in a pass, with the recorded ones that join them to the state of `anchor`.
  struct Tree {
    int anchor;
    int slot;
    int settled;
    bool prefills = false;
    bool overwrites = false;
    std::map<int, std::vector<int>> children;
    int committed_to = kNoCell;
    Pool::Buffer destination; // It is null if the anchor's state is overwritten, or stays as it is.
  };

  [[nodiscard]] std::optional<int> anchor_of(int cell) const;
  void gather(std::span<const Input> inputs, std::span<const int> cells);
  kernels::Walk commit(Tree& tree);
  void speculate(Tree& tree, kernels::Walk& walk);
  [[nodiscard]] bool may_overwrite(const Tree& tree) const;
  void keep_commit(Tree& tree);
  [[nodiscard]] double worth_of(int cell) const;
  void thin_out();

  const Cells& cells_;
  std::size_t capacity_;
  Pool state_pool_;
  Pool record_pool_;
  Pool::Buffer zero_state_ = state_pool_.take();
  std::unordered_map<int, State> states_;
  std::unordered_map<int, Pool::Buffer> records_;
  std::vector<Slot> slots_;

  // These belong to the pass in progress.
  std::unordered_map<int, int> input_of_;
  std::vector<Tree> trees_;
};

} // namespace ssd::llama
