// One group of a panel, in the two forms from which a tile can multiply it. Both give the same
// weights, factors, shifts and units; see formats.h. Include an instruction set first.
#pragma once

#include "kernels/simd/panels.h"

namespace ssd::kernels {
namespace {

inline constexpr int kCacheLine = 64;
inline constexpr int kBytesAhead = 4096;

// Into L2. On Zen 4, fetching into L1 makes a pass over one token a fifth slower.
template <int Bytes> void prefetch_beyond(const std::byte* from) {
  unrolled<(Bytes + kCacheLine - 1) / kCacheLine>([&](int line) {
    __builtin_prefetch(from + kBytesAhead + line * kCacheLine, 0, 2);
    asm volatile(""); // or GCC drops the call, as one with no effect
  });
}

template <class F> struct Factors {
  static constexpr int kRuns = F::kBlocks * F::kParts;

  decltype(Dot<F>::prepare(F::factor(nullptr, 0, 0))) of[kRuns][kPanelVectors];

  void prepare(const std::byte* scales) {
    unrolled<kRuns * kPanelVectors>([&](int at) {
      const int run = at / kPanelVectors;
      const int v = at % kPanelVectors;
      of[run][v] = Dot<F>::prepare(F::factor(scales, v, run));
    });
  }
};

// A group of one block has no factors.
template <class F>
  requires(F::kBlocks == 1)
struct Factors<F> {
  void prepare(const std::byte* /*scales*/) {}
};

// This one is unpacked as it is read.
template <class F> struct PackedGroup {
  explicit PackedGroup(const Panel& at) : panel(at) { factors.prepare(panel.scales); }

  // It also starts to fetch what lies further on.
  [[nodiscard]] Block<F> block(int index) const {
    const Block<F> own = block_of<F>(panel, index);
    unrolled<F::kBits>(
        [&](int plane) { prefetch_beyond<kPanelBytes>(own.planes + plane * own.plane_stride); });
    constexpr int kScaleBytes = F::kScaleBytes / F::kBlocks;
    prefetch_beyond<kScaleBytes>(panel.scales + kScaleBytes * index);
    return own;
  }
  [[nodiscard]] Floats shift(int vector, int run) const {
    return F::shift(panel.scales, vector, run);
  }
  [[nodiscard]] Floats unit(int vector) const { return F::unit(panel.scales, vector); }

  const Panel& panel;
  Factors<F> factors;
};

// This one has a byte for each weight. Making it pays only if many tiles then read it.
template <class F> struct ExpandedGroup {
  struct Bytes {
    Ints words[8][kPanelVectors];
    [[nodiscard]] Ints weights(int vector, int i) const { return words[i][vector]; }
  };

  void expand(const PackedGroup<F>& packed) {
#pragma GCC unroll 1
    for (int index = 0; index < F::kBlocks; ++index) {
      const Block<F> from = packed.block(index);
      unrolled<8 * kPanelVectors>([&](int at) {
        const int v = at % kPanelVectors;
        blocks[index].words[at / kPanelVectors][v] = from.weights(v, at / kPanelVectors);
      });
    }
    factors = packed.factors;
    unrolled<kPanelVectors>([&](int v) {
      units[v] = packed.unit(v);
      if constexpr (F::kShifts > 0) {
        unrolled<F::kBlocks * F::kShifts>([&](int run) { shifts[run][v] = packed.shift(v, run); });
      }
    });
  }

  [[nodiscard]] const Bytes& block(int index) const { return blocks[index]; }
  [[nodiscard]] Floats shift(int vector, int run) const { return shifts[run][vector]; }
  [[nodiscard]] Floats unit(int vector) const { return units[vector]; }

  Bytes blocks[F::kBlocks];
  Factors<F> factors;
  Floats units[kPanelVectors];
  Floats shifts[F::kShifts > 0 ? F::kBlocks * F::kShifts : 1][kPanelVectors];
};

} // namespace
} // namespace ssd::kernels
