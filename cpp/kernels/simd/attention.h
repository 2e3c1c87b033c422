// Attention over a list of KV cells. A masked cell adds exactly nothing, the softmax's total is a
// sum of integers, and values are added in the list's order: a row's bits depend on the cells
// that it sees and on nothing else. Include an instruction set's vectors first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels/kernel_set.h"
#include "kernels/simd/cells.h"
#include "kernels/simd/exponentials.h"

namespace ssd::kernels {
namespace {

// Rows are served in tiles whose sums, rows times this width, fit in registers.
inline constexpr int kTileRows = kRegisters == 32 ? 4 : 3;
template <int Rows> constexpr int kTileWidth = Rows == 1 && kLanes <= 8 ? 8 : 4;

template <int Rows, class Cells>
void score_block(const Cells& keys, const AttentionRow* rows, float* scores, int stride) {
  constexpr int kCells = Rows == 1 && kLanes >= 8 ? 8 : 4;
  for (int first = 0; first < kCellBlock; first += kLanes) {
    Floats dots[Rows][kLanes];
    unrolled<kLanes / kCells>([&](int part) {
      Floats sums[Rows][kCells];
      unrolled<Rows * kCells>([&](int i) { sums[i / kCells][i % kCells] = Floats{}; });
      for (int at = 0; at < keys.size; at += kLanes) {
        Floats queries[Rows];
        unrolled<Rows>([&](int row) { queries[row] = load<Floats>(rows[row].query + at); });
        unrolled<kCells>([&](int cell) {
          const Floats key = keys.vector(first + part * kCells + cell, at);
          unrolled<Rows>(
              [&](int row) { sums[row][cell] = multiply_add(queries[row], key, sums[row][cell]); });
        });
      }
      unrolled<Rows * kCells>([&](int i) {
        dots[i / kCells][part * kCells + i % kCells] = sums[i / kCells][i % kCells];
      });
    });
    unrolled<Rows>([&](int row) { store(scores + row * stride + first, sum_each(dots[row])); });
  }
}

// Turns a row's dot products into weights that add up to one, less the sink's.
inline void softmax(float* scores, const AttentionRow& row, const AttentionTask& task) {
  const int count = task.cell_count;
  const bool capped = task.soft_cap != 0;
  const Floats scale = all((capped ? task.soft_cap : task.scale) * kLog2E);
  const Floats sink = all(row.sink * kLog2E);
  Floats top = max(all(-3e38F), sink); // finite, so that a row that sees nothing gives zeros
  for (int at = 0; at < count; at += kLanes) {
    const auto dots = load<Floats>(scores + at);
    const Floats score = multiply_add(capped ? tanh(dots * (task.scale / task.soft_cap)) : dots,
                                      scale, load<Floats>(row.mask + at));
    store(scores + at, score);
    top = max(top, score);
  }
  top = all(max_lane(top));

  constexpr float kUnit = 0x1p26F; // a block of weights, each at most 1, fits in 31 bits
  std::int64_t total = to_nearest(power_of_two(sink - top) * kUnit)[0];
  for (int block = 0; block < count; block += kCellBlock) {
    Words sum{};
    for (int at = block; at < block + kCellBlock; at += kLanes) {
      const Floats weight = power_of_two(load<Floats>(scores + at) - top);
      store(scores + at, weight);
      sum += as<Words>(to_nearest(weight * kUnit));
    }
    total += sum_lanes(as<Ints>(sum));
  }

  const float inverse = total > 0 ? kUnit / static_cast<float>(total) : 0;
  for (int at = 0; at < count; at += kLanes) {
    store(scores + at, load<Floats>(scores + at) * inverse);
  }
}

template <int Rows, int Vectors, class Cells>
void add_values(const Cells& values, int at, const AttentionRow* rows, const float* weights,
                int stride) {
  Floats sums[Rows][Vectors];
  const auto out = [&](int i) { return rows[i / Vectors].out + at + kLanes * (i % Vectors); };
  unrolled<Rows * Vectors>([&](int i) { sums[i / Vectors][i % Vectors] = load<Floats>(out(i)); });
#pragma GCC unroll 2
  for (int cell = 0; cell < kCellBlock; ++cell) {
    Floats weight[Rows];
    unrolled<Rows>([&](int row) { weight[row] = all(weights[row * stride + cell]); });
    unrolled<Vectors>([&](int i) {
      const Floats value = values.vector(cell, at + kLanes * i);
      unrolled<Rows>(
          [&](int row) { sums[row][i] = multiply_add(weight[row], value, sums[row][i]); });
    });
  }
  unrolled<Rows * Vectors>([&](int i) { store(out(i), sums[i / Vectors][i % Vectors]); });
}

template <int Rows, class Cells>
void add_block(const Cells& values, const AttentionRow* rows, const float* weights, int stride) {
  constexpr int kVectors = kTileWidth<Rows>;
  int at = 0;
  for (; at + kLanes * kVectors <= values.size; at += kLanes * kVectors) {
    add_values<Rows, kVectors>(values, at, rows, weights, stride);
  }
  for (; at < values.size; at += kLanes) {
    add_values<Rows, 1>(values, at, rows, weights, stride);
  }
}

enum class Side : std::uint8_t { Keys, Values };

template <Side S, int Rows = kTileRows, class Cells>
void serve_tile(int count, const Cells& block, const AttentionRow* rows, float* scores,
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
template <Side S, class Cells>
[[gnu::flatten, gnu::noinline]] void sweep(const AttentionTask& task) {
  const std::byte* cache = S == Side::Keys ? task.keys : task.values;
  Cells block;
  block.size = S == Side::Keys ? task.key_size : task.value_size;
  const int bytes = block.cell_bytes();
  const auto cell_at = [&](int index) {
    return cache + static_cast<std::size_t>(task.cells[index]) * bytes;
  };
  for (int first = 0; first < task.cell_count; first += kCellBlock) {
    for (int cell = 0; cell < kCellBlock; ++cell) {
      block.take(cell, cell_at(first + cell));
      for (int line = 0; line < bytes; line += 64) {
        __builtin_prefetch(cell_at(first + cell + kCellsAhead) + line, 0, 2);
      }
    }
    for (int row = 0; row < task.row_count;) {
      const int left = task.row_count - row;
      const int most = left == kTileRows + 1 ? left / 2 : kTileRows; // a row alone would be slow
      const int count = left < most ? left : most;
      serve_tile<S>(count, block, task.rows + row,
                    task.scores + static_cast<std::size_t>(row) * task.cell_count + first,
                    task.cell_count);
      row += count;
    }
  }
}

template <class Cells> void attend_to(const AttentionTask& task) {
  sweep<Side::Keys, Cells>(task);
  for (int row = 0; row < task.row_count; ++row) {
    softmax(task.scores + static_cast<std::size_t>(row) * task.cell_count, task.rows[row], task);
    std::memset(task.rows[row].out, 0, task.value_size * sizeof(float));
  }
  sweep<Side::Values, Cells>(task);
}

inline void attend(const AttentionTask& task) {
  task.quantized ? attend_to<QuantizedCells>(task) : attend_to<HalfCells>(task);
}

} // namespace
} // namespace ssd::kernels
