// How KV cells are written, and how a block of them is read. Include an instruction set's vectors
// first.
#pragma once

#include "kernels/kernel_set.h"
#include "kernels/simd/inputs.h"

namespace ssd::kernels {
namespace {

inline constexpr int kHalfBytes = 2;

struct HalfCells {
  const std::byte* cells[kCellBlock];
  int size;

  [[nodiscard]] int cell_bytes() const { return kHalfBytes * size; }
  void take(int cell, const std::byte* data) { cells[cell] = data; }
  [[nodiscard]] Floats vector(int cell, int at) const {
    return load_halves(cells[cell] + kHalfBytes * at);
  }

  static void write(const float* from, int size, std::byte* to) {
    for (int at = 0; at < size; at += kLanes) {
      store_halves(to + kHalfBytes * at, load<Floats>(from + at));
    }
  }
};

// The values are those of llama.cpp's Q8_0. The scales come first, so that one load widens them all
// and stays within the cell.
struct QuantizedCells {
  float scales[kLargestHead / kBlockValues / kLanes][kCellBlock][kLanes];
  const std::byte* cells[kCellBlock];
  int size;

  [[nodiscard]] int cell_bytes() const { return size + kHalfBytes * (size / kBlockValues); }
  void take(int cell, const std::byte* data) {
    const int blocks = size / kBlockValues;
    for (int block = 0; block < blocks; block += kLanes) {
      store(scales[block / kLanes][cell], load_halves(data + kHalfBytes * block));
    }
    cells[cell] = data + kHalfBytes * blocks;
  }
  [[nodiscard]] Floats vector(int cell, int at) const {
    const unsigned block = static_cast<unsigned>(at) / kBlockValues;
    return to_floats(load_signed_bytes(cells[cell] + at)) *
           scales[block / kLanes][cell][block % kLanes];
  }

  static void write(const float* from, int size, std::byte* to) {
    std::byte* bytes = to + kHalfBytes * (size / kBlockValues);
    for (int first = 0; first < size; first += kBlockValues, to += kHalfBytes) {
      const float scale = largest_magnitude(from + first) / 127;
      const float inverse = scale > 0 ? 1 / scale : 0;
      std::uint16_t halves[kLanes];
      store_halves(halves, all(scale));
      store(to, halves[0]);
      for (int at = first; at < first + kBlockValues; at += kLanes) {
        store_bytes(bytes + at, to_nearest(load<Floats>(from + at) * inverse));
      }
    }
  }
};

inline void write_cell(const float* from, int size, bool quantized, std::byte* to) {
  quantized ? QuantizedCells::write(from, size, to) : HalfCells::write(from, size, to);
}

} // namespace
} // namespace ssd::kernels
