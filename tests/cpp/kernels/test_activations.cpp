#include <cmath>
#include <numbers>

#include "kernels/support.h"

namespace ssd::test {
namespace {

TEST_CASE("activations follow their definitions" * needs_kernels()) {
  constexpr int kSize = 256;
  const std::vector<float> factors = random_floats(kSize, 2);
  for (const float spread : {0.0F, 1e-3F, 1.0F, 30.0F, 1e15F}) {
    std::vector<float> in = random_floats(kSize, 1);
    std::ranges::transform(in, in.begin(), [&](float value) { return value * spread; });
    for (const kernels::KernelSet* set : native_sets()) {
      std::vector<float> tanh(kSize);
      std::vector<float> gelu(kSize);
      std::vector<float> gated(kSize);
      set->tanh(in.data(), kSize, tanh.data());
      set->gelu(in.data(), nullptr, kSize, gelu.data());
      set->gelu(in.data(), factors.data(), kSize, gated.data());
      for (int i = 0; i < kSize; ++i) {
        const double x = in[i];
        const double inner = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
        REQUIRE(std::abs(tanh[i] - std::tanh(x)) <= 1e-6);
        REQUIRE(std::abs(gelu[i] - x * (1 + std::tanh(inner)) / 2) <= 1e-6 * std::abs(x));
        REQUIRE(gated[i] == gelu[i] * factors[i]);
      }
    }
  }
}

} // namespace
} // namespace ssd::test
