// Attention over a list of KV cells. A masked cell adds exactly nothing, the softmax's total is a
// sum of integers, and values are added in the list's order: a row's bits depend on the cells
// that it sees and on nothing else. Include an instruction set's vectors first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numbers>

#include "kernels/kernel_set.h"
#include "kernels/simd/unrolled.h"

namespace ssd::kernels {
namespace {

struct CellBlock {
  const std::uint16_t* cells[kCellBlock];
  int size;

  [[nodiscard]] Floats load(int cell, int at) const {
    return Floats::load_halves(cells[cell] + at);
  }
};

// Rows are served in tiles whose sums, rows times this width, fit in registers.
inline constexpr int kTileRows = 3;
template <int Rows> constexpr int kTileWidth = Rows == 1 ? 8 : 4;

template <int Rows>
void score_block(const CellBlock& keys, const AttentionRow* rows, float* scores, int stride) {
  constexpr int kCells = kTileWidth<Rows>;
  for (int eight = 0; eight < kCellBlock; eight += 8) {
    Floats dots[Rows][8];
    unrolled<8 / kCells>([&](int part) {
      Floats sums[Rows][kCells];
      unrolled<Rows * kCells>([&](int i) { sums[i / kCells][i % kCells] = Floats::all(0); });
      for (int at = 0; at < keys.size; at += 8) {
        Floats queries[Rows];
        unrolled<Rows>([&](int row) { queries[row] = Floats::load(rows[row].query + at); });
        unrolled<kCells>([&](int cell) {
          const Floats key = keys.load(eight + part * kCells + cell, at);
          unrolled<Rows>(
              [&](int row) { sums[row][cell] = multiply_add(queries[row], key, sums[row][cell]); });
        });
      }
      unrolled<Rows * kCells>([&](int i) {
        dots[i / kCells][part * kCells + i % kCells] = sums[i / kCells][i % kCells];
      });
    });
    unrolled<Rows>([&](int row) { sum_each(dots[row]).store(scores + row * stride + eight); });
  }
}

// 2^x for x <= 0, within 2e-7; exactly zero far below, where products would turn subnormal.
inline Floats power_of_two(Floats x) {
  constexpr float kTaylor[] = {1.5403530e-4F,
                               1.3333558e-3F,
                               9.6181291e-3F,
                               5.5504109e-2F,
                               2.4022651e-1F,
                               std::numbers::ln2_v<float>,
                               1};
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
  constexpr float kLog2E = std::numbers::log2e_v<float>;
  Floats top = Floats::all(-3e38F); // finite, so that a row that sees nothing gives zeros
  for (int at = 0; at < count; at += 8) {
    const Floats score = multiply_add(Floats::load(scores + at), Floats::all(scale * kLog2E),
                                      Floats::load(mask + at));
    score.store(scores + at);
    top = max(top, score);
  }
  top = Floats::all(max_lane(top));

  constexpr float kUnit = 0x1p26F; // a block of weights, each at most 1, fits in 31 bits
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

template <int Rows, int Vectors>
void add_values(const CellBlock& values, int at, const AttentionRow* rows, const float* weights,
                int stride) {
  Floats sums[Rows][Vectors];
  const auto out = [&](int i) { return rows[i / Vectors].out + at + 8 * (i % Vectors); };
  unrolled<Rows * Vectors>([&](int i) { sums[i / Vectors][i % Vectors] = Floats::load(out(i)); });
#pragma GCC unroll 2
  for (int cell = 0; cell < kCellBlock; ++cell) {
    Floats weight[Rows];
    unrolled<Rows>([&](int row) { weight[row] = Floats::all(weights[row * stride + cell]); });
    unrolled<Vectors>([&](int i) {
      const Floats value = values.load(cell, at + 8 * i);
      unrolled<Rows>(
          [&](int row) { sums[row][i] = multiply_add(weight[row], value, sums[row][i]); });
    });
  }
  unrolled<Rows * Vectors>([&](int i) { sums[i / Vectors][i % Vectors].store(out(i)); });
}

template <int Rows>
void add_block(const CellBlock& values, const AttentionRow* rows, const float* weights,
               int stride) {
  constexpr int kVectors = kTileWidth<Rows>;
  int at = 0;
  for (; at + 8 * kVectors <= values.size; at += 8 * kVectors) {
    add_values<Rows, kVectors>(values, at, rows, weights, stride);
  }
  for (; at < values.size; at += 8) {
    add_values<Rows, 1>(values, at, rows, weights, stride);
  }
}

enum class Side : std::uint8_t { Keys, Values };

template <Side S, int Rows = kTileRows>
void serve_tile(int count, const CellBlock& block, const AttentionRow* rows, float* scores,
                int stride) {
  if (count == Rows) {
    if constexpr (S == Side::Keys) {
      score_block<Rows>(block, rows, scores, stride);
    } else {
      add_block<Rows>(block, rows, scores, stride);
    }
  } else if constexpr (Rows > 1) {
    serve_tile<S, Rows - 1>(count, block, rows, scores, stride);
  }
}

// Reads the keys or the values once, for all the rows.
template <Side S> [[gnu::flatten, gnu::noinline]] void sweep(const AttentionTask& task) {
  const std::uint16_t* cache = S == Side::Keys ? task.keys : task.values;
  CellBlock block{.cells = {}, .size = S == Side::Keys ? task.key_size : task.value_size};
  const auto cell_at = [&](int index) {
    return cache + static_cast<std::size_t>(task.cells[index]) * block.size;
  };
  for (int first = 0; first < task.cell_count; first += kCellBlock) {
    for (int cell = 0; cell < kCellBlock; ++cell) {
      block.cells[cell] = cell_at(first + cell);
      for (int line = 0; line < block.size; line += 32) {
        __builtin_prefetch(cell_at(first + cell + kCellsAhead) + line);
      }
    }
    for (int row = 0; row < task.row_count;) {
      const int left = task.row_count - row;
      const int most = left == kTileRows + 1 ? 2 : kTileRows; // a row alone would be slow
      const int count = left < most ? left : most;
      serve_tile<S>(count, block, task.rows + row,
                    task.scores + static_cast<std::size_t>(row) * task.cell_count + first,
                    task.cell_count);
      row += count;
    }
  }
}

inline void attend(const AttentionTask& task) {
  sweep<Side::Keys>(task);
  for (int row = 0; row < task.row_count; ++row) {
    softmax(task.scores + static_cast<std::size_t>(row) * task.cell_count, task.rows[row].mask,
            task.cell_count, task.scale);
    std::memset(task.rows[row].out, 0, task.value_size * sizeof(float));
  }
  sweep<Side::Values>(task);
}

inline void to_halves(const float* from, int count, std::uint16_t* to) {
  for (int at = 0; at < count; at += kLanes) {
    Floats::load(from + at).store_halves(to + at);
  }
}

} // namespace
} // namespace ssd::kernels
