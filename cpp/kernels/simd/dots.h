// The exact dot products of one run of a block, for all of a tile's rows and columns.
//
// Include an instruction set first. It supplies Dot<F>: first() and add() each take in four
// weights of every row, and finish() gives their dot product with the activations, less the
// weights' offset, and times a factor from prepare() if it is given one.
#pragma once

#include "kernels/simd/panels.h"

namespace ssd::kernels {
namespace {

// Each vector of weights is unpacked once and meets all the columns, whose sums stay in registers.
template <class F, int Columns> struct PartDots {
  Ints sums[kPanelVectors][Columns];

  template <class Weights>
  PartDots(const Weights& block, const F::Input* const (&inputs)[Columns], int part) {
    constexpr int kVectors = 8 / F::kParts;
    unrolled<kVectors>([&](int i) {
      Ints weights[kPanelVectors];
      unrolled<kPanelVectors>([&](int v) { weights[v] = block.weights(v, part * kVectors + i); });
      unrolled<Columns * kPanelVectors>([&](int at) {
        const int v = at % kPanelVectors;
        const int c = at / kPanelVectors;
        const std::int8_t* values = inputs[c]->values + 4 * kVectors * part;
        sums[v][c] = i == 0 ? Dot<F>::first(inputs[c]->biases[part], weights[v], values)
                            : Dot<F>::add(sums[v][c], weights[v], values, i);
      });
    });
  }
};

} // namespace
} // namespace ssd::kernels
