// Dot products with Arm's matrix instruction, which takes eight values of two rows and two columns.
// Include neon.h first.
#pragma once

#include "kernels/simd/dots.h"

namespace ssd::kernels {
namespace {

// Half a vector of activations from each of two columns meets half a panel's vector of weights.
template <class F, int Columns>
  requires(Columns > 1)
struct PartDots<F, Columns> {
  static constexpr int kPairs = (Columns + 1) / 2;

  Ints sums[kPanelVectors][2 * kPairs];

  template <class Weights>
  PartDots(const Weights& block, const F::Input* const (&inputs)[Columns], int part) {
    constexpr int kVectors = 8 / F::kParts;
    const auto input = [&](int column) { return inputs[column < Columns ? column : Columns - 1]; };
    int32x4_t squares[kPanelVectors][2][kPairs] = {};
    unrolled<kVectors / 2>([&](int step) {
      const int i = part * kVectors + 2 * step;
      unrolled<kPanelVectors>([&](int v) {
        const Ints first = Dot<F>::operand(block.weights(v, i));
        const Ints second = Dot<F>::operand(block.weights(v, i + 1));
        const int32x4_t rows[2] = {vzip1q_s32(first, second), vzip2q_s32(first, second)};
        unrolled<2 * kPairs>([&](int at) {
          const int8x16_t values = vcombine_s8(vld1_s8(input(at / 2 * 2)->values + 4 * i),
                                               vld1_s8(input(at / 2 * 2 + 1)->values + 4 * i));
          int32x4_t& square = squares[v][at % 2][at / 2];
          square = vmmlaq_s32(square, values, as<int8x16_t>(rows[at % 2]));
        });
      });
    });
    unrolled<kPanelVectors * Columns>([&](int at) {
      const int v = at / Columns;
      const int c = at % Columns;
      const auto low = as<int64x2_t>(squares[v][0][c / 2]);
      const auto high = as<int64x2_t>(squares[v][1][c / 2]);
      sums[v][c] = as<Ints>(c % 2 == 0 ? vzip1q_s64(low, high) : vzip2q_s64(low, high)) +
                   Dot<F>::start(inputs[c]->biases[part]);
    });
  }
};

} // namespace
} // namespace ssd::kernels
