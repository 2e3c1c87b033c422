// Attention over a list of KV cells. A masked cell adds exactly nothing, the softmax's total is a
// sum of integers, and values are added in the list's order: a row's bits depend on the cells
// that it sees and on nothing else. Include an instruction set's vectors first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels/kernel_set.h"

namespace ssd::kernels {
namespace {

// Converts one head of a block of cells to float, and starts fetching that of the next block.
inline void widen_block(const CacheView& cache, int head, const std::int32_t* cells, float* to) {
  const std::byte* base = cache.data + head * cache.head_stride;
  const int size = cache.size;
  for (int cell = 0; cell < kCellBlock; ++cell, to += size) {
    const std::byte* from = base + cells[cell] * cache.cell_stride;
    const std::byte* next = base + cells[cell + kCellBlock] * cache.cell_stride;
    for (int line = 0; line < 2 * size; line += 64) {
      __builtin_prefetch(next + line, 0, 2);
    }
    for (int at = 0; at < size; at += 8) {
      Floats::load_halves(from + 2 * at).store(to + at);
    }
  }
}

inline Floats score_eight(const float* query, const float* keys, int size) {
  Floats sums[8];
  for (Floats& sum : sums) {
    sum = Floats::all(0);
  }
  for (int at = 0; at < size; at += 8) {
    const Floats part = Floats::load(query + at);
    for (int cell = 0; cell < 8; ++cell) {
      sums[cell] = multiply_add(part, Floats::load(keys + cell * size + at), sums[cell]);
    }
  }
  return sum_each(sums);
}

// 2^x for x <= 0, within 2e-7; exactly zero far below, where products would turn subnormal.
inline Floats power_of_two(Floats x) {
  constexpr float kTaylor[] = {
      1.5403530e-4F, 1.3333558e-3F, 9.6181291e-3F, 5.5504109e-2F, 2.4022651e-1F, 6.9314718e-1F, 1};
  constexpr int kLowest = -63;
  const Floats clamped = max(Floats::all(kLowest), x);
  const Ints whole = to_nearest(clamped);
  const Floats fraction = clamped - to_floats(whole);
  Floats series = Floats::all(0);
  for (const float coefficient : kTaylor) {
    series = multiply_add(series, fraction, Floats::all(coefficient));
  }
  const Ints above_lowest = shift_right_signed(Ints::all(kLowest) - whole, 31);
  return series * from_bits(((whole + Ints::all(127)) << 23) & above_lowest);
}

// Turns scores into weights that add up to one.
inline void softmax(float* scores, const float* mask, int count, float scale) {
  constexpr float kLog2E = 1.44269504F;
  Floats top = Floats::all(-3e38F); // finite, so that a row that sees nothing gives zeros
  for (int at = 0; at < count; at += 8) {
    const Floats score = multiply_add(Floats::load(scores + at), Floats::all(scale * kLog2E),
                                      Floats::load(mask + at));
    score.store(scores + at);
    top = max(top, score);
  }
  top = Floats::all(max_lane(top));

  constexpr float kUnit = 1 << 26; // a block of weights, each at most 1, fits in 31 bits
  std::int64_t total = 0;
  for (int block = 0; block < count; block += kCellBlock) {
    Ints sum = Ints::all(0);
    for (int at = block; at < block + kCellBlock; at += 8) {
      const Floats weight = power_of_two(Floats::load(scores + at) - top);
      weight.store(scores + at);
      sum = sum + to_nearest(weight * Floats::all(kUnit));
    }
    total += sum_lanes(sum);
  }

  const Floats inverse = Floats::all(total > 0 ? kUnit / static_cast<float>(total) : 0);
  for (int at = 0; at < count; at += 8) {
    (Floats::load(scores + at) * inverse).store(scores + at);
  }
}

template <int Vectors>
void add_values(const float* weights, const float* values, int size, float* out) {
  Floats sums[Vectors];
  for (int i = 0; i < Vectors; ++i) {
    sums[i] = Floats::load(out + 8 * i);
  }
  for (int cell = 0; cell < kCellBlock; ++cell, values += size) {
    const Floats weight = Floats::all(weights[cell]);
    for (int i = 0; i < Vectors; ++i) {
      sums[i] = multiply_add(weight, Floats::load(values + 8 * i), sums[i]);
    }
  }
  for (int i = 0; i < Vectors; ++i) {
    sums[i].store(out + 8 * i);
  }
}

// Reads the cache once, in the order in which it lies in memory, for all the rows.
template <class Visit>
void for_each_block(const AttentionTask& task, const CacheView& cache, Visit visit) {
  for (int block = 0; block < task.cell_count; block += kCellBlock) {
    for (int head = 0; head < task.heads; ++head) {
      widen_block(cache, head, task.cells + block, task.widened);
      for (int row = head * task.rows_per_head; row < (head + 1) * task.rows_per_head; ++row) {
        visit(task.rows[row],
              task.scores + static_cast<std::size_t>(row) * task.cell_count + block);
      }
    }
  }
}

inline void attend(const AttentionTask& task) {
  const float* widened = task.widened;
  const int key_size = task.keys.size;
  for_each_block(task, task.keys, [=](const AttentionRow& row, float* scores) {
    for (int cell = 0; cell < kCellBlock; cell += 8) {
      score_eight(row.query, widened + cell * key_size, key_size).store(scores + cell);
    }
  });

  const int value_size = task.values.size;
  for (int row = 0; row < task.heads * task.rows_per_head; ++row) {
    softmax(task.scores + static_cast<std::size_t>(row) * task.cell_count, task.rows[row].mask,
            task.cell_count, task.scale);
    std::memset(task.rows[row].out, 0, value_size * sizeof(float));
  }

  for_each_block(task, task.values, [=](const AttentionRow& row, const float* weights) {
    int at = 0;
    for (; at + 64 <= value_size; at += 64) {
      add_values<8>(weights, widened + at, value_size, row.out + at);
    }
    for (; at < value_size; at += 8) {
      add_values<1>(weights, widened + at, value_size, row.out + at);
    }
  });
}

} // namespace
} // namespace ssd::kernels
