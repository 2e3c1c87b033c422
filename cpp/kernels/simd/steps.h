// The packed forms of a step's weights and activations. In both, vector i holds values 4i to
// 4i + 3 of every lane's block, so a block's dot product never leaves its lane.
//
// Include an instruction set first. Beside its vectors it supplies Dot<Offset, Vectors>: set()
// keeps that many vectors of activations; start(), add() for each vector and finish() then give
// each lane's exact dot product with unsigned weights, less their offset.
#pragma once

#include <cstddef>
#include <type_traits>

#include "kernels/kernel_set.h"
#include "kernels/simd/formats.h"

namespace ssd::kernels {
namespace {

// Four vectors of low nibbles, one more for each further bit, then the scales.
template <class F> class WeightStep {
public:
  static constexpr int kBytes = 32 * F::kBits + F::kScaleBytes;

  static Ints values(const std::byte* packed, int i) {
    if constexpr (F::kBits == 8) {
      return Ints::load(packed + 32 * i);
    } else {
      const Ints low = bit_field(Ints::load(packed + 32 * (i / 2)), 4 * (i % 2), 4);
      if constexpr (kHighBits == 0) {
        return low;
      } else {
        const Ints high = Ints::load(packed + 32 * (4 + i * kHighBits / 8));
        return low | bit_field(high, i * kHighBits % 8, kHighBits, 4);
      }
    }
  }

  static const std::byte* scales(const std::byte* packed) { return packed + 32 * F::kBits; }

  // `stride` is the distance between the lanes' blocks in llama.cpp's layout.
  static void pack(const std::byte* blocks, std::size_t stride, std::byte* packed) {
    Ints values[8];
    for (int lane = 0; lane < kLanes; ++lane) {
      values[lane] = F::weights(blocks + lane * stride, lane);
      F::pack_scales(blocks + lane * stride, lane, packed + 32 * F::kBits);
    }
    transpose(values);
    Ints planes[F::kBits] = {};
    for (int i = 0; i < 8; ++i) {
      if constexpr (F::kBits == 8) {
        planes[i] = values[i];
      } else {
        planes[i / 2] = planes[i / 2] | bit_field(values[i], 0, 4, 4 * (i % 2));
        if constexpr (kHighBits > 0) {
          Ints& high = planes[4 + i * kHighBits / 8];
          high = high | bit_field(values[i], 4, kHighBits, i * kHighBits % 8);
        }
      }
    }
    for (int i = 0; i < F::kBits; ++i) {
      planes[i].store(packed + 32 * i);
    }
  }

private:
  static constexpr int kHighBits = F::kBits - 4;
};

struct QuantizedBlock {
  Ints bytes;
  float scale;
  float sum; // of the bytes
};

inline QuantizedBlock quantize_block(const float* from) {
  Floats values[4];
  Floats magnitude = Floats::all(0);
  Floats poison = Floats::all(0); // NaN after any value that is not finite; max() would lose it
  for (int i = 0; i < 4; ++i) {
    values[i] = Floats::load(from + 8 * i);
    magnitude = max(magnitude, abs(values[i]));
    poison = multiply_add(values[i], Floats::all(0), poison);
  }
  const float largest = max_lane(magnitude);
  constexpr float kSmallestInvertible = 1e-36F;
  const Floats inverse = Floats::all(largest > kSmallestInvertible ? 127 / largest : 0);
  Ints rounded[4];
  for (int i = 0; i < 4; ++i) {
    rounded[i] = to_nearest(values[i] * inverse);
  }
  return {.bytes = to_bytes(rounded),
          .scale = any_nan(poison) ? __builtin_nanf("") : largest / 127,
          .sum = static_cast<float>(sum_lanes(rounded[0] + rounded[1] + rounded[2] + rounded[3]))};
}

template <class F> struct ActivationStep {
  static constexpr int kVectors = 8 / F::kParts;
  using Part = Dot<F::kOffset, kVectors>;

  Part parts[F::kParts];
  Floats scale;
  [[no_unique_address]] std::conditional_t<F::kShifted, Floats, std::false_type> sum;

  // `stride` is the distance between the lanes' blocks: zero when they all meet the same one.
  void set(const float* blocks, int stride) {
    Ints values[8];
    float scales[kLanes];
    float sums[kLanes];
    QuantizedBlock block{};
    for (int lane = 0; lane < kLanes; ++lane) {
      if (lane == 0 || stride != 0) {
        block = quantize_block(blocks + lane * stride);
      }
      values[lane] = block.bytes;
      scales[lane] = block.scale;
      sums[lane] = block.sum;
    }
    transpose(values);
    for (int part = 0; part < F::kParts; ++part) {
      parts[part].set(values + kVectors * part);
    }
    scale = Floats::load(scales);
    if constexpr (F::kShifted) {
      sum = Floats::load(sums);
    }
  }
};

} // namespace
} // namespace ssd::kernels
