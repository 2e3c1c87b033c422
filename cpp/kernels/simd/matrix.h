// The matrix product, for every weight type and instruction set. A run's sum is an exact integer,
// and every row and column adds its runs in the same order, so no result depends on the batch.
// Include an instruction set first.
#pragma once

#include <type_traits>

#include "kernels/kernel_set.h"
#include "kernels/simd/dots.h"
#include "kernels/simd/grid_formats.h"

namespace ssd::kernels {
namespace {

inline constexpr int kTileColumns = kRegisters / 2 / kPanelVectors;
inline constexpr int kCacheLine = 64;
inline constexpr int kBytesAhead = 4096;

// Into L2. On Zen 4, fetching into L1 makes a pass over one token a fifth slower.
template <int Bytes> void prefetch_beyond(const std::byte* from) {
  unrolled<(Bytes + kCacheLine - 1) / kCacheLine>([&](int line) {
    __builtin_prefetch(from + kBytesAhead + line * kCacheLine, 0, 2);
    asm volatile(""); // or GCC drops the call, as one with no effect
  });
}

template <int Columns> using Sums = Floats[kPanelVectors][Columns];

template <int Columns, class Body> void for_each_sum(Body body) {
  unrolled<kPanelVectors * Columns>([&](int at) { body(at % kPanelVectors, at / kPanelVectors); });
}

// How a type is packed, and how one group of a panel is added to the sums.
template <class F> struct Tiling {
  static constexpr int kPlanes = F::kBits;
  static constexpr int kPlaneBytes = kPanelBytes;
  static constexpr int kScaleBytes = F::kScaleBytes;
  static constexpr int kBlocks = F::kBlocks;
  static constexpr int kSourceBytes = F::kSourceBytes;

  static void pack(const std::byte* group, const Panel& panel, int row) {
    F::pack_scales(group, panel.scales, row);
    for (int block = 0; block < kBlocks; ++block) {
      block_of(panel, block).set(row, [&](int i) { return F::codes(group, block, i); });
    }
  }

  template <int Columns>
  static void add(const Panel& panel, const F::Input* const (&inputs)[Columns],
                  Sums<Columns>& sums) {
    if constexpr (kBlocks == 1) {
      prefetch_block(panel, 0);
      const PartDots<F, Columns> dots(block_of(panel, 0), inputs, 0);
      for_each_sum<Columns>([&](int v, int c) {
        const Floats scale = F::unit(panel.scales, v) * inputs[c]->scale;
        sums[v][c] = multiply_add(Dot<F>::finish(dots.sums[v][c]), scale, sums[v][c]);
      });
    } else {
      add_with_factors(panel, inputs, sums);
    }
    if constexpr (F::kShifts > 0) {
      unrolled<kBlocks * F::kShifts>([&](int run) {
        Floats shifts[kPanelVectors];
        unrolled<kPanelVectors>([&](int v) { shifts[v] = F::shift(panel.scales, v, run); });
        for_each_sum<Columns>([&](int v, int c) {
          const float sum = inputs[c][run / F::kShifts].sums[run % F::kShifts];
          sums[v][c] = multiply_add(shifts[v], all(sum), sums[v][c]);
        });
      });
    }
  }

private:
  static Block<F> block_of(const Panel& panel, int block) {
    return {.planes = panel.planes + block * kPlaneBytes, .plane_stride = panel.plane_stride};
  }

  static void prefetch_block(const Panel& panel, int block) {
    unrolled<kPlanes>([&](int plane) {
      prefetch_beyond<kPlaneBytes>(block_of(panel, block).planes + plane * panel.plane_stride);
    });
    prefetch_beyond<kScaleBytes / kBlocks>(panel.scales + kScaleBytes / kBlocks * block);
  }

  template <int Columns>
  static void add_with_factors(const Panel& panel, const F::Input* const (&inputs)[Columns],
                               Sums<Columns>& sums) {
    decltype(Dot<F>::prepare(F::factor(nullptr, 0, 0))) factors[kBlocks * F::kParts][kPanelVectors];
    unrolled<kBlocks * F::kParts * kPanelVectors>([&](int at) {
      const int run = at / kPanelVectors;
      const int v = at % kPanelVectors;
      factors[run][v] = Dot<F>::prepare(F::factor(panel.scales, v, run));
    });

    Sums<Columns> in_units;
    for_each_sum<Columns>([&](int v, int c) { in_units[v][c] = Floats{}; });
#pragma GCC unroll 1
    for (int block = 0; block < kBlocks; ++block) {
      prefetch_block(panel, block);
      const typename F::Input* own[Columns];
      unrolled<Columns>([&](int c) { own[c] = inputs[c] + block; });
      unrolled<F::kParts>([&](int part) {
        const PartDots<F, Columns> dots(block_of(panel, block), own, part);
        for_each_sum<Columns>([&](int v, int c) {
          const Floats dot = Dot<F>::finish(dots.sums[v][c], factors[block * F::kParts + part][v]);
          in_units[v][c] = multiply_add(dot, all(own[c]->scale), in_units[v][c]);
        });
      });
    }
    for_each_sum<Columns>([&](int v, int c) {
      sums[v][c] = multiply_add(in_units[v][c], F::unit(panel.scales, v), sums[v][c]);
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

template <class F> void next_group(Panel& panel) {
  panel.planes += Tiling<F>::kBlocks * Tiling<F>::kPlaneBytes;
  panel.scales += Tiling<F>::kScaleBytes;
}

template <class F>
[[gnu::flatten]] void pack(const std::byte* source, int blocks, Panel panel, int row) {
  for (int block = 0; block < blocks; block += Tiling<F>::kBlocks) {
    Tiling<F>::pack(source, panel, row);
    source += Tiling<F>::kSourceBytes;
    next_group<F>(panel);
  }
}

template <class F, int Columns>
[[gnu::flatten, gnu::noinline]] void multiply_tile(const Tile& tile) {
  using Input = F::Input;
  Panel panel = tile.first_panel;
  for (int row = 0; row < tile.rows; row += kPanelRows) {
    Sums<Columns> sums;
    for_each_sum<Columns>([&](int v, int c) { sums[v][c] = Floats{}; });
    for (int block = 0; block < tile.blocks; block += Tiling<F>::kBlocks) {
      const Input* inputs[Columns];
      unrolled<Columns>(
          [&](int c) { inputs[c] = reinterpret_cast<const Input*>(tile.columns[c].in) + block; });
      Tiling<F>::add(panel, inputs, sums);
      next_group<F>(panel);
    }

    float results[Columns][kPanelRows];
    for_each_sum<Columns>([&](int v, int c) { store(results[c] + v * kLanes, sums[v][c]); });
#pragma GCC unroll 1
    for (int c = 0; c < Columns; ++c) {
      float* out = tile.columns[c].out + tile.first_row + row;
      if (row + kPanelRows <= tile.rows) {
        std::memcpy(out, results[c], sizeof results[c]);
      } else {
        std::memcpy(out, results[c], (tile.rows - row) * sizeof(float));
      }
    }
  }
}

template <class F, int Columns = kTileColumns> void multiply(const Tile& tile) {
  if (tile.column_count == Columns) {
    multiply_tile<F, Columns>(tile);
  } else if constexpr (Columns > 1) {
    multiply<F, Columns - 1>(tile);
  }
}

template <class F>
constexpr MatrixKernels kMatrixKernels{.panel_rows = kPanelRows,
                                       .tile_columns = kTileColumns,
                                       .planes = Tiling<F>::kPlanes,
                                       .plane_bytes = Tiling<F>::kPlaneBytes,
                                       .scale_bytes = Tiling<F>::kScaleBytes,
                                       .input = &kInputKernels<typename F::Input>,
                                       .pack = pack<F>,
                                       .multiply = multiply<F>};

inline const MatrixKernels* matrix_kernels(ggml_type type) {
  constexpr struct {
    ggml_type type;
    const MatrixKernels* kernels;
  } kCovered[] = {
      {GGML_TYPE_F32, &kMatrixKernels<F32>},       {GGML_TYPE_F16, &kMatrixKernels<F16>},
      {GGML_TYPE_BF16, &kMatrixKernels<BF16>},     {GGML_TYPE_Q4_0, &kMatrixKernels<Q4_0>},
      {GGML_TYPE_Q4_1, &kMatrixKernels<Q4_1>},     {GGML_TYPE_Q5_0, &kMatrixKernels<Q5_0>},
      {GGML_TYPE_Q5_1, &kMatrixKernels<Q5_1>},     {GGML_TYPE_Q8_0, &kMatrixKernels<Q8_0>},
      {GGML_TYPE_Q2_K, &kMatrixKernels<Q2_K>},     {GGML_TYPE_Q3_K, &kMatrixKernels<Q3_K>},
      {GGML_TYPE_Q4_K, &kMatrixKernels<Q4_K>},     {GGML_TYPE_Q5_K, &kMatrixKernels<Q5_K>},
      {GGML_TYPE_Q6_K, &kMatrixKernels<Q6_K>},     {GGML_TYPE_IQ4_NL, &kMatrixKernels<IQ4_NL>},
      {GGML_TYPE_IQ4_XS, &kMatrixKernels<IQ4_XS>}, {GGML_TYPE_MXFP4, &kMatrixKernels<MXFP4>},
      {GGML_TYPE_NVFP4, &kMatrixKernels<NVFP4>},   {GGML_TYPE_IQ3_XXS, &kMatrixKernels<IQ3_XXS>},
      {GGML_TYPE_IQ3_S, &kMatrixKernels<IQ3_S>},   {GGML_TYPE_IQ2_XXS, &kMatrixKernels<IQ2_XXS>},
      {GGML_TYPE_IQ2_XS, &kMatrixKernels<IQ2_XS>}, {GGML_TYPE_IQ2_S, &kMatrixKernels<IQ2_S>},
  };
  for (const auto& covered : kCovered) {
    if (covered.type == type) {
      return covered.kernels;
    }
  }
  return nullptr;
}

} // namespace
} // namespace ssd::kernels
