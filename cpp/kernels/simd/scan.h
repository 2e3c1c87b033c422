// The recurrence of a gated delta net or of Mamba-2, for one head. A lane holds one column of the
// state and no sum leaves its lane, so a token's bits depend neither on the batch nor on the width
// of the vectors. Include an instruction set's vectors first.
#pragma once

#include "kernels/kernel_set.h"

namespace ssd::kernels {
namespace {

// A strip is a few columns of the state, stored row by row. It stays in the first-level cache while
// all the steps pass over it.
template <int Vectors> struct Strip {
  static constexpr int kWidth = Vectors * kLanes;
  static_assert(kWidth <= kWidestStrip);

  const ScanTask& task;
  int first_column;

  [[nodiscard]] float* writable(int slot) const {
    return slot == kDestinationSlot
               ? task.destination + first_column * task.key_size
               : task.scratch + (slot - kFirstScratchSlot) * kWidth * task.key_size;
  }
  [[nodiscard]] const float* readable(int slot) const {
    return slot == kSourceSlot ? task.source + first_column * task.key_size : writable(slot);
  }

  // The output follows from the state before the step, so a token with no successor changes none.
  void read(const ScanStep& step, Floats (&update)[Vectors]) const {
    Floats by_key[Vectors] = {};
    Floats by_query[Vectors] = {};
    Floats key_by_query{};
    const float* row = readable(step.from);
    for (int i = 0; i < task.key_size; ++i, row += kWidth) {
      const Floats key = all(step.key[i]);
      const Floats query = all(step.query[i]);
      key_by_query = multiply_add(key, query, key_by_query);
      unrolled<Vectors>([&](int v) {
        const auto state = load<Floats>(row + v * kLanes);
        by_key[v] = multiply_add(state, key, by_key[v]);
        by_query[v] = multiply_add(state, query, by_query[v]);
      });
    }
    unrolled<Vectors>([&](int v) {
      const int column = first_column + v * kLanes;
      const Floats remembered = task.corrects ? by_key[v] * step.decay : Floats{};
      update[v] = (load<Floats>(step.value + column) - remembered) * step.strength;
      store(step.out + column,
            multiply_add(update[v], key_by_query, by_query[v] * step.decay) * task.scale);
    });
  }

  void write(const ScanStep& step, const Floats (&update)[Vectors]) const {
    const float* from = readable(step.from);
    float* to = writable(step.to);
    const float* keys = step.key;
    const Floats decay = all(step.decay);
    for (int i = 0, rows = task.key_size; i < rows; ++i, from += kWidth, to += kWidth) {
      const Floats key = all(keys[i]);
      unrolled<Vectors>([&](int v) {
        store(to + v * kLanes,
              multiply_add(key, update[v], load<Floats>(from + v * kLanes) * decay));
      });
    }
  }

  void take(const ScanStep& step) const {
    Floats update[Vectors];
    const auto recorded = [&](int v) { return step.update + first_column + v * kLanes; };
    if (step.query == nullptr) {
      unrolled<Vectors>([&](int v) { update[v] = load<Floats>(recorded(v)); });
    } else {
      read(step, update);
    }
    if (step.query != nullptr && step.update != nullptr) {
      unrolled<Vectors>([&](int v) { store(recorded(v), update[v]); });
    }
    if (step.to != kNoSlot) {
      write(step, update);
    }
  }
};

template <int Vectors> [[gnu::flatten]] void scan_strips(const ScanTask& task) {
  for (int column = 0; column < task.value_size; column += Strip<Vectors>::kWidth) {
    for (int step = 0; step < task.step_count; ++step) {
      Strip<Vectors>{.task = task, .first_column = column}.take(task.steps[step]);
    }
  }
}

inline void scan(const ScanTask& task) {
  task.value_size % Strip<4>::kWidth == 0 ? scan_strips<4>(task) : scan_strips<1>(task);
}

} // namespace
} // namespace ssd::kernels
