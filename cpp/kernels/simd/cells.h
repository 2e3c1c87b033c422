// How KV cells are written, and how a block of them is unpacked for multiplying. Include an
// instruction set's vectors first.
//
// A cell is a vector of 16-bit integers, with one scale. A quantized cell holds a byte for each of
// those, after a 16-bit multiplier for each 32 bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels/kernel_set.h"

namespace ssd::kernels {
namespace {

// These limits keep every sum within 32 bits, with room for the rounding of a quantized cell. A
// score is at most the product of two lengths, and a block adds up kBlockPositions values.
inline constexpr float kLongestKey = 45000;
inline constexpr float kLargestKey = 32500;
inline constexpr float kLargestValue = 4095 - 127;
inline constexpr float kLargestWeight = 8191;
static_assert(kBlockPositions * std::int64_t{4095} * 8191 <= INT32_MAX);

inline constexpr float kNegligible = 1e-30F; // The inverse of anything larger is finite.

using Shorts [[gnu::vector_size(kVectorBytes / 2)]] = std::int16_t;

// Returns the scale. A query is rounded as a key is.
inline float round_to_shorts(const float* from, int size, bool is_key, std::int16_t* to) {
  Floats largest{};
  Floats squares{};
  for (int at = 0; at < size; at += kLanes) {
    const auto values = load<Floats>(from + at);
    largest = max(largest, abs(values));
    squares = multiply_add(values, values, squares);
  }
  float scale = max_lane(largest) / (is_key ? kLargestKey : kLargestValue);
  if (is_key) {
    float sum = 0;
    unrolled<kLanes>([&](int lane) { sum += squares[lane]; });
    const float by_length = __builtin_sqrtf(sum) / kLongestKey;
    scale = scale > by_length ? scale : by_length;
  }
  const float inverse = scale > kNegligible ? 1 / scale : 0;
  for (int at = 0; at < size; at += kLanes) {
    store(to + at, __builtin_convertvector(to_nearest(load<Floats>(from + at) * inverse), Shorts));
  }
  return scale;
}

inline float write_cell(const float* from, CellFormat format, std::byte* to) {
  if (!format.quantized) {
    return round_to_shorts(from, format.size, format.holds_keys,
                           reinterpret_cast<std::int16_t*>(to));
  }
  std::int16_t shorts[kLargestHead];
  const float scale = round_to_shorts(from, format.size, format.holds_keys, shorts);
  std::byte* bytes = to + sizeof(std::int16_t) * (format.size / kBlockValues);
  for (int first = 0; first < format.size; first += kBlockValues, to += sizeof(std::int16_t)) {
    const auto part = [&](int at) {
      return to_floats(__builtin_convertvector(load<Shorts>(shorts + first + at), Ints));
    };
    Floats largest = all(1);
    for (int at = 0; at < kBlockValues; at += kLanes) {
      largest = max(largest, abs(part(at)));
    }
    const int multiplier = (static_cast<int>(max_lane(largest)) + 126) / 127;
    store(to, static_cast<std::int16_t>(multiplier));
    for (int at = 0; at < kBlockValues; at += kLanes) {
      store_bytes(bytes + first + at, to_nearest(part(at) / static_cast<float>(multiplier)));
    }
  }
  return scale;
}

// A group of cells as 16-bit integers. Quantized cells are widened into `staging`.
struct CellGroup {
  const std::byte* cells[kCellGroup];

  CellGroup(const HeadCache& head, const std::int32_t* indices, float* scales,
            std::int16_t* staging) {
    for (int cell = 0; cell < kCellGroup; ++cell) {
      scales[cell] = head.scales[indices[cell]];
      cells[cell] = head.cells + indices[cell] * head.cell_bytes;
    }
    const int size = head.format.size;
    for (int cell = 0; head.format.quantized && cell < kCellGroup; ++cell, staging += size) {
      const std::byte* bytes = cells[cell] + sizeof(std::int16_t) * (size / kBlockValues);
      for (int first = 0; first < size; first += kBlockValues) {
        const auto multiplier =
            load<std::int16_t>(cells[cell] + sizeof(std::int16_t) * (first / kBlockValues));
        unrolled<kBlockValues / (2 * kLanes)>([&](int i) {
          const int at = first + 2 * kLanes * i;
          store(staging + at, widen_and_multiply(bytes + at, multiplier));
        });
      }
      cells[cell] = reinterpret_cast<const std::byte*>(staging);
    }
  }
};

// Asks for the next block's memory little by little, so that it arrives while this one is in use.
// A block's cells mostly lie together, and any others are left to the processor.
struct Lookahead {
  const std::byte* keys;
  const std::byte* values;
  unsigned shift; // Quantized cells take about half as many bytes.
  std::size_t done = 0;

  Lookahead(const AttentionTask& task, int cell)
      : keys(task.keys.cells + cell * task.keys.cell_bytes),
        values(task.values.cells + cell * task.values.cell_bytes),
        shift(task.keys.format.quantized ? 1 : 0) {
    for (int at = 0; at < kBlockPositions; at += 16) {
      __builtin_prefetch(task.keys.scales + cell + at);
      __builtin_prefetch(task.values.scales + cell + at);
    }
  }
  void advance(unsigned bytes) {
    __builtin_prefetch(keys + done);
    __builtin_prefetch(values + done);
    done += bytes >> shift;
  }
};

// An unpacked block is a matrix of pairs of 16-bit integers, in strips that are two vectors wide.
// Returns where one of a strip's columns of vectors begins.
inline constexpr int kStripVectors = 2;
inline Ints* column_at(Ints* matrix, int vector, int depth) {
  return matrix + vector / kStripVectors * kStripVectors * depth + vector % kStripVectors;
}

// A lane gets a cell, and a pair is two neighbouring entries of its key.
inline void unpack_keys(const CellGroup& group, int size, int first_cell, Ints* matrix,
                        Lookahead& ahead) {
  for (int cell = 0; cell < kCellGroup; cell += kLanes) {
    Ints* to = column_at(matrix, (first_cell + cell) / kLanes, size / 2);
    for (int at = 0; at < 2 * size; at += 16, to += 4 * kStripVectors) {
      Ints rows[4];
      unrolled<4>([&](int i) { rows[i] = load_quads(group.cells + cell + i, at); });
      const Ints early[] = {zip_low(rows[0], rows[2]), zip_low(rows[1], rows[3])};
      const Ints late[] = {zip_high(rows[0], rows[2]), zip_high(rows[1], rows[3])};
      to[0] = zip_low(early[0], early[1]);
      to[kStripVectors] = zip_high(early[0], early[1]);
      to[2 * kStripVectors] = zip_low(late[0], late[1]);
      to[3 * kStripVectors] = zip_high(late[0], late[1]);
      ahead.advance(kVectorBytes);
    }
  }
}

inline Ints paired(Ints low, Ints high) { return low | as<Ints>(as<Words>(high) << 16); }

// A lane gets one entry of the values, and a pair is of two cells that lie a vector apart. The two
// vectors of a whole strip take its entries in turns of four, until put_in_order() is called.
inline void unpack_values(const CellGroup& group, int size, int first_cell, int cells, Ints* matrix,
                          Lookahead& ahead) {
  for (int pair = 0; pair < kCellGroup / 2; ++pair) {
    const int cell = pair / kLanes * 2 * kLanes + pair % kLanes;
    const std::byte* low = group.cells[cell];
    const std::byte* high = group.cells[cell + kLanes];
    Ints* to = matrix + (first_cell / 2 + pair) * kStripVectors;
    int at = 0;
#pragma GCC unroll 2
    for (; at + kVectorBytes <= 2 * size; at += kVectorBytes, to += cells) {
      const auto first = load<Ints>(low + at);
      const auto second = load<Ints>(high + at);
      to[0] = zip_low_shorts(first, second);
      to[1] = zip_high_shorts(first, second);
      ahead.advance(kVectorBytes / 2);
    }
    if (at < 2 * size) {
      *to = paired(load_shorts(low + at), load_shorts(high + at));
    }
  }
}

inline void put_in_order(float* sums, int size) {
  for (int at = 0; at + 2 * kLanes <= size; at += 2 * kLanes) {
    float strip[2][kLanes];
    std::memcpy(strip, sums + at, sizeof strip);
    unrolled<kLanes / 2>(
        [&](int quad) { std::memcpy(sums + at + 4 * quad, &strip[quad % 2][quad / 2 * 4], 16); });
  }
}

} // namespace
} // namespace ssd::kernels
