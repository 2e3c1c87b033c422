// Attention over blocks of KV cells. Include an instruction set's vectors first.
//
// Within a block every sum is of integers, so the order of its cells does not matter and a masked
// cell adds exactly nothing. Blocks are added in order. So a row's bits depend on the cells that it
// sees and on their positions, and on nothing else.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels/kernel_set.h"
#include "kernels/simd/cells.h"
#include "kernels/simd/exponentials.h"

namespace ssd::kernels {
namespace {

inline constexpr int kTileRows = 6; // Their sums for one strip fit in registers.

// Divides a task's scratch memory. Every part is a whole number of cache lines.
struct AttentionScratch {
  std::size_t bytes = 0;
  Ints* keys;
  Ints* values;
  std::int16_t* staging;
  float* key_scales;
  float* value_scales;
  float* scores;         // [row of the tile][cell]
  std::int32_t* weights; // [row of the tile][pair of cells]
  std::int16_t* queries; // [row][entry]
  float* query_scales;

  AttentionScratch(std::byte* memory, int rows, int cells, int key_size, int value_size) {
    const auto take = [&]<class T>(T*& part, int part_bytes) {
      part = memory != nullptr ? reinterpret_cast<T*>(memory + bytes) : nullptr;
      bytes += (part_bytes + 63) / 64 * 64;
    };
    take(keys, 2 * cells * key_size);
    take(values, 2 * cells * (value_size + kLanes));
    take(staging, 2 * kCellGroup * (key_size > value_size ? key_size : value_size));
    take(key_scales, 4 * cells);
    take(value_scales, 4 * cells);
    take(scores, 4 * kTileRows * cells);
    take(weights, 2 * kTileRows * cells);
    take(queries, 2 * rows * key_size);
    take(query_scales, 4 * rows);
  }
};

inline std::size_t attention_scratch(int rows, int cells, int key_size, int value_size) {
  return AttentionScratch(nullptr, rows, cells, key_size, value_size).bytes;
}

// Multiplies rows of pairs by a strip, and hands `finish` each row's vectors of sums.
template <int Rows, int Vectors, class Tick, class Finish>
void multiply_strip(const void* rows, const Ints* strip, int depth, Tick tick, Finish finish) {
  const auto* pairs = static_cast<const std::byte*>(rows);
  const std::size_t stride = sizeof(std::int32_t) * depth;
  PairSums sums[Rows][Vectors];
  unrolled<Rows * Vectors>([&](int i) { sums[i / Vectors][i % Vectors] = PairSums{}; });
  for (const Ints* end = strip + depth * kStripVectors; strip < end; strip += 4 * kStripVectors) {
    unrolled<4>([&](int step) {
      unrolled<Rows>([&](int row) {
        const Ints pair = Ints{} + load<std::int32_t>(pairs + row * stride);
        unrolled<Vectors>([&](int i) {
          sums[row][i] = add_pairs(sums[row][i], pair, strip[step * kStripVectors + i]);
        });
      });
      pairs += sizeof(std::int32_t);
    });
    tick();
  }
  unrolled<Rows * Vectors>([&](int i) {
    finish(i / Vectors, i % Vectors, to_floats(total_of(sums[i / Vectors][i % Vectors])));
  });
}

// Turns a row's dot products into scores in bits, and returns the highest of each lane.
inline Floats finish_scores(const AttentionTask& task, const CellBlock& block, int token,
                            float* scores) {
  if (task.soft_cap != 0) {
    for (int at = 0; at < block.count; at += kLanes) {
      store(scores + at, tanh(load<Floats>(scores + at)) * (task.soft_cap * kLog2E));
    }
  }
  if (block.mask != nullptr) {
    const float* mask = block.mask + static_cast<std::size_t>(token) * block.count;
    for (int at = 0; at < block.count; at += kLanes) {
      store(scores + at, load<Floats>(scores + at) + load<Floats>(mask + at));
    }
  }
  Floats top = all(kEmptySoftmax.top);
  for (int at = 0; at < block.count; at += 2 * kLanes) {
    top = max(top, max(load<Floats>(scores + at), load<Floats>(scores + at + kLanes)));
  }
  return top;
}

inline void raise_top(const AttentionTask& task, int row, float top) {
  Softmax& softmax = task.softmax[row];
  if (softmax.total > 0) {
    const Floats factor = power_of_two(all(softmax.top - top));
    softmax.total *= factor[0];
    float* sums = task.sums + row * task.values.format.size;
    for (int at = 0; at < task.values.format.size; at += kLanes) {
      store(sums + at, load<Floats>(sums + at) * factor);
    }
  }
  softmax.top = top;
}

// Rounds each row's weights, with the values' scales in them, and gives the scales of the results.
// Each loop goes over all the rows, so that their long chains of steps overlap.
[[gnu::noinline]] inline void weigh(const AttentionTask& task, const AttentionScratch& scratch,
                                    const CellBlock& block, int first, int rows, float* scales) {
  const int count = block.count;
  for (int row = 0; row < rows; ++row) {
    float* scores = scratch.scores + row * count;
    const float top = max_lane(finish_scores(task, block, task.rows[first + row].token, scores));
    if (top > task.softmax[first + row].top) {
      raise_top(task, first + row, top);
    }
  }
  for (int row = 0; row < rows; ++row) {
    constexpr float kUnit = 0x1p24F; // A block's weights, each at most 1, then fit in 31 bits.
    float* scores = scratch.scores + row * count;
    const Floats top = all(task.softmax[first + row].top);
    Words total{};
    Floats largest = all(kNegligible);
#pragma GCC unroll 2
    for (int at = 0; at < count; at += kLanes) {
      const Floats weight = power_of_two(load<Floats>(scores + at) - top);
      const Floats scaled = weight * load<Floats>(scratch.value_scales + at);
      total += as<Words>(to_nearest(weight * kUnit));
      largest = max(largest, scaled);
      store(scores + at, scaled);
    }
    task.softmax[first + row].total += static_cast<float>(sum_lanes(as<Ints>(total))) / kUnit;
    scales[row] = max_lane(largest) * (1 / kLargestWeight);
  }
  for (int row = 0; row < rows; ++row) {
    const float* scores = scratch.scores + row * count;
    const float inverse = 1 / scales[row];
    const auto rounded = [&](int at) { return to_nearest(load<Floats>(scores + at) * inverse); };
    for (int at = 0; at < count; at += 2 * kLanes) {
      store(scratch.weights + (row * count + at) / 2, paired(rounded(at), rounded(at + kLanes)));
    }
  }
}

template <int Rows>
[[gnu::flatten, gnu::noinline]] void
attend_tile(const AttentionTask& task, const AttentionScratch& scratch, const CellBlock& block,
            int first, Lookahead ahead, unsigned step) {
  const auto tick = [&] { ahead.advance(step); };
  const int count = block.count;
  const int key_size = task.keys.format.size;
  const float* query_scales = scratch.query_scales + first;
  for (int cell = 0; cell < count; cell += kStripVectors * kLanes) {
    const float* key_scales = scratch.key_scales + cell;
    float* scores = scratch.scores + cell;
    multiply_strip<Rows, kStripVectors>(
        scratch.queries + first * key_size, column_at(scratch.keys, cell / kLanes, key_size / 2),
        key_size / 2, tick, [&](int row, int vector, Floats dots) {
          store(scores + row * count + vector * kLanes,
                dots * load<Floats>(key_scales + vector * kLanes) * query_scales[row]);
        });
  }

  float scales[Rows];
  weigh(task, scratch, block, first, Rows, scales);

  const int value_size = task.values.format.size;
  for (int at = 0; at < value_size; at += kStripVectors * kLanes) {
    float* sums = task.sums + first * value_size + at;
    const auto add = [&](int row, int vector, Floats more) {
      float* sum = sums + row * value_size + vector * kLanes;
      store(sum, multiply_add(more, all(scales[row]), load<Floats>(sum)));
    };
    const Ints* strip = column_at(scratch.values, at / kLanes, count / 2);
    if (at + kLanes < value_size) {
      multiply_strip<Rows, kStripVectors>(scratch.weights, strip, count / 2, tick, add);
    } else {
      multiply_strip<Rows, 1>(scratch.weights, strip, count / 2, tick, add);
    }
  }
}

template <int Rows = kTileRows>
void attend_rows(int rows, const AttentionTask& task, const AttentionScratch& scratch,
                 const CellBlock& block, int first, Lookahead ahead, unsigned step) {
  if (rows == Rows) {
    attend_tile<Rows>(task, scratch, block, first, ahead, step);
  } else if constexpr (Rows > 1) {
    attend_rows<Rows - 1>(rows, task, scratch, block, first, ahead, step);
  }
}

[[gnu::flatten, gnu::noinline]] inline void unpack_block(const AttentionTask& task,
                                                         const AttentionScratch& scratch,
                                                         const CellBlock& block, Lookahead ahead) {
  for (int cell = 0; cell < block.count; cell += kCellGroup) {
    const std::int32_t* cells = block.cells + cell;
    unpack_keys(CellGroup(task.keys, cells, scratch.key_scales + cell, scratch.staging),
                task.keys.format.size, cell, scratch.keys, ahead);
    unpack_values(CellGroup(task.values, cells, scratch.value_scales + cell, scratch.staging),
                  task.values.format.size, cell, block.count, scratch.values, ahead);
  }
}

inline void attend(const AttentionTask& task) {
  const int key_size = task.keys.format.size;
  const int value_size = task.values.format.size;
  const AttentionScratch scratch(task.scratch, task.row_count, task.widest_block, key_size,
                                 value_size);
  const float scale = task.soft_cap != 0 ? task.scale / task.soft_cap : task.scale * kLog2E;
  for (int row = 0; row < task.row_count; ++row) {
    scratch.query_scales[row] = scale * round_to_shorts(task.rows[row].query, key_size, true,
                                                        scratch.queries + row * key_size);
    task.softmax[row] = kEmptySoftmax;
  }
  std::memset(task.sums, 0, sizeof(float) * task.row_count * value_size);

  for (int index = 0; index < task.block_count; ++index) {
    const CellBlock& block = task.blocks[index];
    int first = 0;
    int end = task.row_count;
    while (first < end && task.rows[first].token < block.first_token) {
      ++first;
    }
    while (first < end && task.rows[end - 1].token >= block.end_token) {
      --end;
    }
    if (first == end) {
      continue;
    }
    // The first half of the next block is fetched while unpacking, and the tiles share the rest.
    const int next = index + 1 < task.block_count ? task.blocks[index + 1].cells[0]
                                                  : block.cells[0] + kBlockPositions;
    Lookahead ahead(task, next);
    unpack_block(task, scratch, block, ahead);
    const int tiles = (end - first + kTileRows - 1) / kTileRows;
    const std::size_t half = kBlockPositions / 2 * task.keys.cell_bytes;
    for (int tile = 0; tile < tiles; ++tile) {
      const int rows = (end - first + tiles - tile - 1) / (tiles - tile);
      ahead.done = half + half * tile / tiles;
      attend_rows(rows, task, scratch, block, first, ahead, 2 * kVectorBytes / tiles);
      first += rows;
    }
  }
  for (int row = 0; row < task.row_count; ++row) {
    put_in_order(task.sums + row * value_size, value_size);
  }
}

} // namespace
} // namespace ssd::kernels
