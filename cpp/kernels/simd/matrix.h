// The matrix product, for every weight type and instruction set. Include an instruction set first.
#pragma once

#include "kernels/kernel_set.h"
#include "kernels/simd/grid_formats.h"
#include "kernels/simd/prefill.h"

namespace ssd::kernels {
namespace {

template <class F>
[[gnu::flatten]] void pack(const std::byte* source, int blocks, Panel panel, int row) {
  for (int block = 0; block < blocks; block += Tiling<F>::kBlocks) {
    Tiling<F>::pack(source, panel, row);
    source += Tiling<F>::kSourceBytes;
    skip_groups<F>(panel, 1);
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
      skip_groups<F>(panel, 1);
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

// A second tile unpacks the weights again, and reads no new ones meanwhile. On AVX2 without VNNI it
// was measured to cost more than spilling the sums of a fifth column, but not of a sixth.
template <class F>
inline constexpr int kWidestTile =
    kSumsInShorts && kLanes == 8 && Tiling<F>::kScaleBytes > 0 ? 5 : kTileColumns;

template <class F, int Columns = kWidestTile<F>> void multiply(const Tile& tile) {
  if (tile.column_count == Columns) {
    multiply_tile<F, Columns>(tile);
  } else if constexpr (Columns > 1) {
    multiply<F, Columns - 1>(tile);
  }
}

// Unpacking ahead is used where it was measured to pay, which is for types with factors, on AVX2
// without VNNI.
template <class F> constexpr auto many_columns_kernel() -> void (*)(const Tile&) {
  if constexpr (kSumsInShorts && kLanes == 8 && Tiling<F>::kBlocks > 1) {
    return multiply_many<F>;
  }
  return nullptr;
}

template <class F>
constexpr MatrixKernels kMatrixKernels{.panel_rows = kPanelRows,
                                       .tile_columns = kTileColumns,
                                       .widest_tile = kWidestTile<F>,
                                       .planes = Tiling<F>::kPlanes,
                                       .plane_bytes = Tiling<F>::kPlaneBytes,
                                       .scale_bytes = Tiling<F>::kScaleBytes,
                                       .input = &kInputKernels<typename F::Input>,
                                       .pack = pack<F>,
                                       .multiply = multiply<F>,
                                       .multiply_many = many_columns_kernel<F>()};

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
