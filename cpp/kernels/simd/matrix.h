// The matrix product, for every weight type and instruction set. A block's sum is an exact
// integer, and every column adds its blocks in the same order, so no result depends on the batch.
// Include an instruction set first.
#pragma once

#include <cstring>

#include "kernels/kernel_set.h"
#include "kernels/simd/formats.h"
#include "kernels/simd/steps.h"
#include "kernels/simd/unrolled.h"

namespace ssd::kernels {
namespace {

inline constexpr int kStepValues = kLanes * kBlockValues;

// Where a row's step lies, for the panel's first 256 values. `advance` moves on to the next 256.
template <class F> std::byte* step_of(const Panel& panel, int row) {
  return panel.steps + row % kStreams * panel.stream_stride +
         row / kStreams * WeightStep<F>::kBytes;
}
template <class F> void advance(Panel& panel) {
  panel.steps += kPanelRows / kStreams * WeightStep<F>::kBytes;
}

template <class F> void pack(const std::byte* rows, int depth, Panel panel) {
  const auto bytes_of = [](int values) { return std::size_t{F::kBytes} * (values / F::kValues); };
  int at = 0;
  for (; at + kStepValues <= depth; at += kStepValues, advance<F>(panel)) {
    for (int row = 0; row < kPanelRows; ++row) {
      WeightStep<F>::pack(rows + bytes_of(row * depth + at), bytes_of(kBlockValues),
                          step_of<F>(panel, row));
    }
  }
  for (; at < depth; at += kBlockValues, panel.leftover_steps += WeightStep<F>::kBytes) {
    WeightStep<F>::pack(rows + bytes_of(at), bytes_of(depth), panel.leftover_steps);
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
void add_step(const std::byte* weights, const ActivationStep<F>* columns, Floats* sums) {
  asm("" : "+r"(columns)); // or the compiler copies them to the stack, outside the caller's loop
  using Part = ActivationStep<F>::Part;
  constexpr int kVectors = ActivationStep<F>::kVectors;
  unrolled<F::kParts>([&](int part) {
    typename Part::Sum dots[Columns];
    unrolled<Columns>([&](int c) { dots[c] = columns[c].parts[part].start(); });
    unrolled<kVectors>([&](int i) {
      const Ints values = WeightStep<F>::values(weights, part * kVectors + i);
      unrolled<Columns>([&](int c) { columns[c].parts[part].add(dots[c], values, i); });
    });
    const Floats scale = F::scale(WeightStep<F>::scales(weights), part);
    if constexpr (F::kShifted) {
      const Floats shift = F::shift(WeightStep<F>::scales(weights), scale);
      unrolled<Columns>([&](int c) {
        const Floats product = to_floats(Part::finish(dots[c])) * scale;
        sums[c] =
            multiply_add(multiply_add(shift, columns[c].sum, product), columns[c].scale, sums[c]);
      });
    } else {
      unrolled<Columns>([&](int c) {
        sums[c] = multiply_add(to_floats(Part::finish(dots[c])) * scale, columns[c].scale, sums[c]);
      });
    }
  });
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

  Panel panel = product.panel;
  const auto* activations = reinterpret_cast<const ActivationStep<F>*>(product.tile);
  int left = product.depth;
  for (; left >= kStepValues; left -= kStepValues, activations += Columns, advance<F>(panel)) {
#pragma GCC unroll 1
    for (int first = 0; first < kPanelRows; first += kStreams) {
      const std::byte* weights = step_of<F>(panel, first);
#pragma GCC unroll 1
      for (int row = first; row < first + kStreams; ++row, weights += panel.stream_stride) {
        add_step<F, Columns>(weights, activations, row_sums[row]);
      }
    }
  }
  for (; left > 0; left -= kBlockValues, activations += Columns) {
    add_step<F, Columns>(panel.leftover_steps, activations, leftover_sums);
    panel.leftover_steps += WeightStep<F>::kBytes;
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
  case WeightType::Q5_0:
    return kMatrixKernels<Q5_0>;
  case WeightType::Q4_K:
    return kMatrixKernels<Q4_K>;
  case WeightType::Q5_K:
    return kMatrixKernels<Q5_K>;
  case WeightType::Q6_K:
    return kMatrixKernels<Q6_K>;
  case WeightType::Q8_0:
    return kMatrixKernels<Q8_0>;
  }
  __builtin_unreachable();
}

} // namespace
} // namespace ssd::kernels
