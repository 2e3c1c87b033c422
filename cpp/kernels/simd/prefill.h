// The matrix product for many columns. A slab of weights is unpacked once and then meets every
// column, with each sum in the same order as in a single tile. Include an instruction set first.
#pragma once

#include "kernels/simd/tiling.h"

namespace ssd::kernels {
namespace {

// A slab of this size stays in L2, and the part of a tile's columns that meets it stays in L1.
inline constexpr int kSlabPanels = 4;
inline constexpr int kSlabBlocks = 32;

// Between slabs, the sums wait in the outputs.
template <class F>
[[gnu::flatten, gnu::noinline]] void add_expanded(const ExpandedGroup<F>* groups, int first_block,
                                                  int end_block, const Column* columns, int row) {
  using Input = F::Input;
  const auto out = [&](int v, int c) { return columns[c].out + row + v * kLanes; };
  Sums<kTileColumns> sums;
  for_each_sum<kTileColumns>(
      [&](int v, int c) { sums[v][c] = first_block == 0 ? Floats{} : load<Floats>(out(v, c)); });
  for (int block = first_block; block < end_block; block += F::kBlocks) {
    const Input* inputs[kTileColumns];
    unrolled<kTileColumns>(
        [&](int c) { inputs[c] = reinterpret_cast<const Input*>(columns[c].in) + block; });
    Tiling<F>::add_group(*groups++, inputs, sums);
  }
  for_each_sum<kTileColumns>([&](int v, int c) { store(out(v, c), sums[v][c]); });
}

template <class F> [[gnu::flatten]] void multiply_many(const Tile& tile) {
  ExpandedGroup<F> slab[kSlabPanels][kSlabBlocks / F::kBlocks];
  const int panels = tile.rows / kPanelRows;
  for (int first = 0; first < panels; first += kSlabPanels) {
    const int count = panels - first < kSlabPanels ? panels - first : kSlabPanels;
    for (int begin = 0; begin < tile.blocks; begin += kSlabBlocks) {
      const int end = begin + kSlabBlocks < tile.blocks ? begin + kSlabBlocks : tile.blocks;
      for (int index = 0; index < count; ++index) {
        Panel panel = tile.first_panel;
        skip_groups<F>(panel, ((first + index) * tile.blocks + begin) / F::kBlocks);
        for (int group = 0; group < (end - begin) / F::kBlocks; ++group) {
          slab[index][group].expand(PackedGroup<F>(panel));
          skip_groups<F>(panel, 1);
        }
      }
      for (int column = 0; column < tile.column_count; column += kTileColumns) {
        for (int index = 0; index < count; ++index) {
          add_expanded<F>(slab[index], begin, end, tile.columns + column,
                          tile.first_row + (first + index) * kPanelRows);
        }
      }
    }
  }
}

} // namespace
} // namespace ssd::kernels
