// Activations in the forms that the matrix kernels read. Include an instruction set first.
#pragma once

#include "kernels/kernel_set.h"

namespace ssd::kernels {
namespace {

inline constexpr int kBlockVectors = kBlockValues / kLanes;

// Of a block. As integers, magnitudes keep their order, and NaN is above them all.
inline float largest_magnitude(const float* values, float at_least = 0) {
  Ints magnitude = as<Ints>(all(at_least));
  unrolled<kBlockVectors>([&](int i) {
    const auto next = as<Ints>(abs(load<Floats>(values + i * kLanes)));
    magnitude = next > magnitude ? next : magnitude;
  });
  return as<float>(max_lane(magnitude));
}

// Where 16 values are multiplied by weights of up to `Weight` and added in two 16-bit sums, each
// sum's eight magnitudes must stay within 32767 / Weight once they are rounded. With full bytes a
// pair of products could overflow too, unless the pair adds up to 128 at most. This returns what
// may then be rounded to 127.
template <int Weight> float largest_for_short_sums(const float* values) {
  constexpr int kMostBeforeRounding = 32767 / Weight - 4;
  float largest = 0;
  for (int sum = 0; sum < 4; ++sum) {
    float magnitudes = 0;
    for (int i = 0; i < 4; ++i) {
      const float* pair = values + sum / 2 * 16 + sum % 2 * 2 + 4 * i;
      const float both = Weight > 64 ? __builtin_fabsf(pair[0] + pair[1]) : 0;
      largest = both > largest ? both : largest;
      magnitudes += __builtin_fabsf(pair[0]) + __builtin_fabsf(pair[1]);
    }
    const float share = magnitudes * (127.0F / kMostBeforeRounding);
    largest = share > largest ? share : largest;
  }
  return largest;
}

// This does the same where all 32 values are added in two sums, and no pair can overflow.
template <int Weight> float largest_for_long_sums(const float* values) {
  constexpr int kMostBeforeRounding = 32767 / Weight - 8;
  float magnitudes[4] = {};
  unrolled<kBlockValues>([&](int i) { magnitudes[i % 4] += __builtin_fabsf(values[i]); });
  const float low = magnitudes[0] + magnitudes[1];
  const float high = magnitudes[2] + magnitudes[3];
  return (low > high ? low : high) * (127.0F / kMostBeforeRounding);
}

// A block rounded to bytes, for weights that exceed their value by `Offset` in each of `Parts`
// runs, and are shifted in each of `Shifts` runs. With a `Weight`, it keeps 16-bit sums in range.
template <int Offset, int Parts, int Shifts = 1, int Weight = 0> struct RoundedInput {
  std::int8_t values[kBlockValues];
  float scale;
  float sums[Shifts]; // scaled
  std::int32_t biases[Parts];

  // Sets the scale, and returns its inverse.
  float measure(const float* from) {
    const float largest = largest_magnitude(from, bound(from));
    constexpr float kSmallestInvertible = 1e-36F;
    scale = largest < __builtin_inff() ? largest * (1.0F / 127) : __builtin_nanf("");
    return largest > kSmallestInvertible ? 127 / largest : 0;
  }

  void round(const float* from, float inverse) {
    // Values 4i and 4i + 1 are summed in the low half of a word, and the others in the high half.
    Words halves[2] = {};
    unrolled<kBlockVectors>([&](int i) {
      const Ints rounded = to_nearest(load<Floats>(from + i * kLanes) * inverse);
      store_bytes(values + i * kLanes, rounded);
      halves[i * kLanes / 16] += as<Words>(rounded) << load<Words>(kHalfShifts);
    });
    int total = 0;
    unrolled<Parts>([&](int part) {
      const auto [low, high] = sums_of(Parts == 1 ? halves[0] + halves[1] : halves[part]);
      biases[part] = bias_for(Offset, low, high);
      total = low + high + (Shifts == 1 ? total : 0);
      sums[part % Shifts] = scale * static_cast<float>(total);
    });
  }

private:
  static float bound(const float* from) {
    if constexpr (Weight == 0) {
      return 0;
    } else {
      return Parts == 1 ? largest_for_long_sums<Weight>(from)
                        : largest_for_short_sums<Weight>(from);
    }
  }

  static constexpr std::uint32_t kHalfShifts[16] = {0, 0, 16, 16, 0, 0, 16, 16,
                                                    0, 0, 16, 16, 0, 0, 16, 16};
  struct HalfSums {
    int low;
    int high;
  };
  static HalfSums sums_of(Words halves) {
    const std::int32_t both = sum_lanes(as<Ints>(halves));
    const auto low = static_cast<std::int16_t>(both);
    return {.low = low, .high = static_cast<std::int16_t>((both >> 16) - (low >> 15))};
  }
};

struct FloatInput {
  float values[kBlockValues];
};

// Several blocks are measured before any is rounded, so that their divisions overlap.
template <class Input>
[[gnu::flatten]] void quantize(const float* values, int blocks, std::byte* to) {
  constexpr int kAtOnce = 16;
  auto* inputs = reinterpret_cast<Input*>(to);
  for (int first = 0; first < blocks; first += kAtOnce) {
    const int end = first + kAtOnce < blocks ? first + kAtOnce : blocks;
    float inverses[kAtOnce];
    for (int block = first; block < end; ++block) {
      inverses[block - first] = inputs[block].measure(values + block * kBlockValues);
    }
    for (int block = first; block < end; ++block) {
      inputs[block].round(values + block * kBlockValues, inverses[block - first]);
    }
  }
}

template <> inline void quantize<FloatInput>(const float* values, int blocks, std::byte* to) {
  std::memcpy(to, values, sizeof(FloatInput) * blocks);
}

template <class Input>
constexpr InputKernels kInputKernels{.block_bytes = sizeof(Input), .quantize = quantize<Input>};

} // namespace
} // namespace ssd::kernels
