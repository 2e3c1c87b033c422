// How each weight type is packed, and how one group of a panel is added to a tile's sums. A run's
// sum is an exact integer, and every row and column adds its runs in the same order, so no result
// depends on the batch. Include an instruction set first.
#pragma once

#include <type_traits>

#include "kernels/simd/dots.h"
#include "kernels/simd/groups.h"
#include "kernels/simd/inputs.h"

namespace ssd::kernels {
namespace {

inline constexpr int kTileColumns = kRegisters / 2 / kPanelVectors;

template <int Columns> using Sums = Floats[kPanelVectors][Columns];

template <int Columns, class Body> void for_each_sum(Body body) {
  unrolled<kPanelVectors * Columns>([&](int at) { body(at % kPanelVectors, at / kPanelVectors); });
}

template <class F> struct Tiling {
  static constexpr int kPlanes = F::kBits;
  static constexpr int kPlaneBytes = kPanelBytes;
  static constexpr int kScaleBytes = F::kScaleBytes;
  static constexpr int kBlocks = F::kBlocks;
  static constexpr int kSourceBytes = F::kSourceBytes;

  static void pack(const std::byte* group, const Panel& panel, int row) {
    F::pack_scales(group, panel.scales, row);
    for (int block = 0; block < kBlocks; ++block) {
      block_of<F>(panel, block).set(row, [&](int i) { return F::codes(group, block, i); });
    }
  }

  template <int Columns>
  static void add(const Panel& panel, const F::Input* const (&inputs)[Columns],
                  Sums<Columns>& sums) {
    add_group(PackedGroup<F>(panel), inputs, sums);
  }

  template <int Columns, class Group>
  static void add_group(const Group& group, const F::Input* const (&inputs)[Columns],
                        Sums<Columns>& sums) {
    if constexpr (kBlocks == 1) {
      const PartDots<F, Columns> dots(group.block(0), inputs, 0);
      for_each_sum<Columns>([&](int v, int c) {
        const Floats scale = group.unit(v) * inputs[c]->scale;
        sums[v][c] = multiply_add(Dot<F>::finish(dots.sums[v][c]), scale, sums[v][c]);
      });
    } else {
      add_with_factors(group, inputs, sums);
    }
    if constexpr (F::kShifts > 0) {
      unrolled<kBlocks * F::kShifts>([&](int run) {
        Floats shifts[kPanelVectors];
        unrolled<kPanelVectors>([&](int v) { shifts[v] = group.shift(v, run); });
        for_each_sum<Columns>([&](int v, int c) {
          const float sum = inputs[c][run / F::kShifts].sums[run % F::kShifts];
          sums[v][c] = multiply_add(shifts[v], all(sum), sums[v][c]);
        });
      });
    }
  }

private:
  template <int Columns, class Group>
  static void add_with_factors(const Group& group, const F::Input* const (&inputs)[Columns],
                               Sums<Columns>& sums) {
    Sums<Columns> in_units;
    for_each_sum<Columns>([&](int v, int c) { in_units[v][c] = Floats{}; });
#pragma GCC unroll 1
    for (int block = 0; block < kBlocks; ++block) {
      const auto& weights = group.block(block);
      const typename F::Input* own[Columns];
      unrolled<Columns>([&](int c) { own[c] = inputs[c] + block; });
      unrolled<F::kParts>([&](int part) {
        const PartDots<F, Columns> dots(weights, own, part);
        const auto& factors = group.factors.of[block * F::kParts + part];
        for_each_sum<Columns>([&](int v, int c) {
          const Floats dot = Dot<F>::finish(dots.sums[v][c], factors[v]);
          in_units[v][c] = multiply_add(dot, all(own[c]->scale), in_units[v][c]);
        });
      });
    }
    for_each_sum<Columns>([&](int v, int c) {
      sums[v][c] = multiply_add(in_units[v][c], group.unit(v), sums[v][c]);
    });
  }
};

// Each plane holds a quarter of every block.
template <class F>
  requires std::is_same_v<typename F::Input, FloatInput>
struct Tiling<F> {
  static constexpr int kValueBytes = sizeof(typename F::Value);
  static constexpr int kPlanes = 4;
  static constexpr int kPlaneValues = kBlockValues / kPlanes;
  static constexpr int kPlaneBytes = kPlaneValues * kPanelRows * kValueBytes;
  static constexpr int kScaleBytes = 0;
  static constexpr int kBlocks = 1;
  static constexpr int kSourceBytes = kBlockValues * kValueBytes;

  static void pack(const std::byte* group, const Panel& panel, int row) {
    unrolled<kBlockValues>([&](int i) {
      std::memcpy(value_at(panel, i % kPlanes, i / kPlanes, row), group + i * kValueBytes,
                  kValueBytes);
    });
  }

  // A block is summed on its own, so that the next need not wait for it.
  template <int Columns>
  static void add(const Panel& panel, const FloatInput* const (&inputs)[Columns],
                  Sums<Columns>& sums) {
    Sums<Columns> dots;
    for_each_sum<Columns>([&](int v, int c) { dots[v][c] = Floats{}; });
#pragma GCC unroll 1
    for (int i = 0; i < kPlaneValues; ++i) {
      unrolled<kPlanes>([&](int plane) {
        prefetch_beyond<kPanelRows * kValueBytes>(value_at(panel, plane, i, 0));
        for_each_sum<Columns>([&](int v, int c) {
          dots[v][c] = multiply_add(F::widen(value_at(panel, plane, i, v * kLanes)),
                                    all(inputs[c]->values[i * kPlanes + plane]), dots[v][c]);
        });
      });
    }
    for_each_sum<Columns>([&](int v, int c) { sums[v][c] += dots[v][c]; });
  }

private:
  static std::byte* value_at(const Panel& panel, int plane, int i, int row) {
    return panel.planes + plane * panel.plane_stride + (i * kPanelRows + row) * kValueBytes;
  }
};

template <class F> void skip_groups(Panel& panel, std::ptrdiff_t count) {
  panel.planes += count * Tiling<F>::kBlocks * Tiling<F>::kPlaneBytes;
  panel.scales += count * Tiling<F>::kScaleBytes;
}

} // namespace
} // namespace ssd::kernels
