// The matrix product, for every weight type and instruction set. A block's sum is an exact
// integer, and every column adds its blocks in the same order, so no result depends on the batch.
// Include an instruction set first.
#pragma once

#include <cstring>

#include "kernels/kernel_set.h"
#include "kernels/simd/formats.h"
#include "kernels/simd/steps.h"

namespace ssd::kernels {
namespace {

inline constexpr int kStepValues = kLanes * kBlockValues;

template <int Count, class Body> void unrolled(Body body) {
#pragma GCC unroll 16
  for (int i = 0; i < Count; ++i) {
    body(i);
  }
}

template <class F> void pack(const std::byte* rows, int depth, std::byte* panel) {
  const auto bytes_of = [](int values) { return std::size_t{F::kBytes} * (values / F::kValues); };
  int at = 0;
  for (; at + kStepValues <= depth; at += kStepValues) {
    for (int row = 0; row < kPanelRows; ++row, panel += WeightStep<F>::kBytes) {
      WeightStep<F>::pack(rows + bytes_of(row * depth + at), bytes_of(kBlockValues), panel);
    }
  }
  for (; at < depth; at += kBlockValues, panel += WeightStep<F>::kBytes) {
    WeightStep<F>::pack(rows + bytes_of(at), bytes_of(depth), panel);
  }
}

template <class F>
void quantize(const float* values, int depth, std::byte* tile, int column, int columns) {
  auto* step = reinterpret_cast<ActivationStep<F>*>(tile) + column;
  int at = 0;
  for (; at + kStepValues <= depth; at += kStepValues, step += columns) {
    step->set(values + at, kBlockValues);
  }
  for (; at < depth; at += kBlockValues, step += columns) {
    step->set(values + at, 0);
  }
}

// Each vector of weights is unpacked once and meets all the columns, whose sums stay in registers.
template <class F, int Columns>
void add_products(const std::byte* weights, const ActivationStep<F>* columns, Floats* sums) {
  using Part = typename ActivationStep<F>::Part;
  constexpr int kVectors = ActivationStep<F>::kVectors;
  constexpr int kAtOnce = 8 * sizeof(Ints) / sizeof(typename Part::Sum);
  if constexpr (Columns > kAtOnce) {
    add_products<F, Columns / 2>(weights, columns, sums);
    add_products<F, Columns - Columns / 2>(weights, columns + Columns / 2, sums + Columns / 2);
  } else {
    unrolled<F::kParts>([&](int part) {
      typename Part::Sum dots[Columns];
      unrolled<Columns>([&](int c) { dots[c] = columns[c].parts[part].start(); });
      unrolled<kVectors>([&](int i) {
        const Ints values = WeightStep<F>::values(weights, part * kVectors + i);
        unrolled<Columns>([&](int c) { columns[c].parts[part].add(dots[c], values, i); });
      });
      const Floats scale = F::scale(WeightStep<F>::scales(weights), part);
      unrolled<Columns>([&](int c) {
        sums[c] = multiply_add(to_floats(Part::finish(dots[c])) * scale, columns[c].scale, sums[c]);
      });
    });
  }
}

template <class F, int Columns>
void add_step(const std::byte* weights, const ActivationStep<F>* columns, Floats* sums) {
  for (int line = 0; line < WeightStep<F>::kBytes; line += 64) {
    __builtin_prefetch(weights + kPrefetchBytes + line);
  }
  asm("" : "+r"(columns)); // or the compiler copies them to the stack, outside the caller's loop
  add_products<F, Columns>(weights, columns, sums);
}

template <class F, int Columns>
[[gnu::flatten, gnu::noinline]] void multiply_tile(const PanelProduct& product) {
  Floats row_sums[kPanelRows][Columns]; // a lane for each block of a step
  Floats leftover_sums[Columns];        // a lane for each row
  for (int column = 0; column < Columns; ++column) {
    for (auto& sums : row_sums) {
      sums[column] = Floats::all(0);
    }
    leftover_sums[column] = Floats::all(0);
  }

  const std::byte* weights = product.panel;
  const auto* activations = reinterpret_cast<const ActivationStep<F>*>(product.tile);
  int left = product.depth;
  for (; left >= kStepValues; left -= kStepValues, activations += Columns) {
#pragma GCC unroll 1
    for (int row = 0; row < kPanelRows; ++row, weights += WeightStep<F>::kBytes) {
      add_step<F, Columns>(weights, activations, row_sums[row]);
    }
  }
  for (; left > 0; left -= kBlockValues, activations += Columns, weights += WeightStep<F>::kBytes) {
    add_step<F, Columns>(weights, activations, leftover_sums);
  }

  for (int column = 0; column < Columns; ++column) {
    Floats rows[kPanelRows];
    for (int row = 0; row < kPanelRows; ++row) {
      rows[row] = row_sums[row][column];
    }
    const Floats result = sum_each(rows) + leftover_sums[column];
    float* out = product.out + column * product.out_stride;
    if (product.rows == kPanelRows) {
      result.store(out);
    } else {
      std::memcpy(out, &result, product.rows * sizeof(float));
    }
  }
}

template <class F, int Columns = kTileColumns> void multiply(const PanelProduct& product) {
  if (product.columns == Columns) {
    multiply_tile<F, Columns>(product);
  } else if constexpr (Columns > 1) {
    multiply<F, Columns - 1>(product);
  }
}

template <class F>
constexpr MatrixKernels kMatrixKernels{.weight_step_bytes = WeightStep<F>::kBytes,
                                       .activation_step_bytes = sizeof(ActivationStep<F>),
                                       .pack = pack<F>,
                                       .quantize = quantize<F>,
                                       .multiply = multiply<F>};

inline MatrixKernels matrix_kernels(WeightType type) {
  switch (type) {
  case WeightType::Q4_0:
    return kMatrixKernels<Q4_0>;
  case WeightType::Q6_K:
    return kMatrixKernels<Q6_K>;
  case WeightType::Q8_0:
    return kMatrixKernels<Q8_0>;
  }
  __builtin_unreachable();
}

} // namespace
} // namespace ssd::kernels
