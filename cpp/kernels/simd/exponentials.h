// The exponential, and the activations that are made from it. Include an instruction set's vectors
// first.
#pragma once

#include <cstdint>
#include <numbers>

namespace ssd::kernels {
namespace {

// 2^x for x <= 0, within 2e-7; exactly zero far below, where products would turn subnormal.
inline Floats power_of_two(Floats x) {
  constexpr float kTaylor[] = {1.5403530e-4F,
                               1.3333558e-3F,
                               9.6181291e-3F,
                               5.5504109e-2F,
                               2.4022651e-1F,
                               std::numbers::ln2_v<float>,
                               1};
  constexpr int kLowest = -63;
  const Floats clamped = max(all(kLowest), x);
  const Ints whole = to_nearest(clamped);
  const Floats fraction = clamped - to_floats(whole);
  Floats series{};
  for (const float coefficient : kTaylor) {
    series = multiply_add(series, fraction, all(coefficient));
  }
  return series * as<Floats>((whole + 127) << 23 & (whole > kLowest));
}

inline constexpr float kLog2E = std::numbers::log2e_v<float>;

inline Floats tanh(Floats x) {
  const Floats small = power_of_two(abs(x) * (-2 * kLog2E));
  return as<Floats>(as<Ints>((1.0F - small) / (1.0F + small)) | (as<Ints>(x) & INT32_MIN));
}

inline void tanh_row(const float* in, int size, float* out) {
  for (int at = 0; at < size; at += kLanes) {
    store(out + at, tanh(load<Floats>(in + at)));
  }
}

inline void gelu_row(const float* in, const float* factors, int size, float* out) {
  constexpr float kRootOfTwoOverPi =
      std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  for (int at = 0; at < size; at += kLanes) {
    const auto x = load<Floats>(in + at);
    const Floats inner =
        x * multiply_add(x * x, all(0.044715F * kRootOfTwoOverPi), all(kRootOfTwoOverPi));
    const Floats gelu = x * 0.5F * (tanh(inner) + 1.0F);
    store(out + at, factors != nullptr ? gelu * load<Floats>(factors + at) : gelu);
  }
}

} // namespace
} // namespace ssd::kernels
