#include <ggml-cpp.h>

#include "kernels/program.h"
#include "kernels/support.h"

namespace ssd::test {
namespace {

using namespace kernels;

// The stages for a product, a light node that reads its result, and a second product of the same
// input. Each result lies in the slot of memory that is named for it.
std::size_t stages_with(std::size_t first_slot, std::size_t light_slot, std::size_t second_slot) {
  constexpr int kSize = 64;
  const ggml_context_ptr owner(ggml_init({1 << 16, nullptr, true}));
  ggml_context* context = owner.get();
  std::vector<float> memory(std::size_t{kSize} * (kSize + 4));
  const auto in_slot = [&](std::size_t slot, ggml_tensor* tensor) {
    tensor->data = &memory[slot * kSize];
    return tensor;
  };
  ggml_tensor* weights = in_slot(4, ggml_new_tensor_2d(context, GGML_TYPE_F32, kSize, kSize));
  ggml_tensor* in = in_slot(3, ggml_new_tensor_1d(context, GGML_TYPE_F32, kSize));
  ggml_tensor* first = in_slot(first_slot, ggml_mul_mat(context, weights, in));
  const PackedMatrix matrix(*kernels::native_kernels()->matrix(GGML_TYPE_F32), GGML_TYPE_F32, kSize,
                            kSize, 1);

  Workspace workspace;
  Program program(workspace);
  program.add_product(*first, matrix);
  REQUIRE(program.add_light(*in_slot(light_slot, ggml_scale(context, first, 2))));
  program.add_product(*in_slot(second_slot, ggml_mul_mat(context, weights, in)), matrix);
  return program.stages().size();
}

TEST_CASE("products of one input make one stage unless memory is reused in between" *
          needs_kernels()) {
  REQUIRE(stages_with(0, 1, 2) == 3);
  REQUIRE(stages_with(0, 0, 2) == 3);
  REQUIRE(stages_with(0, 1, 0) == 4); // and still one quantization
  REQUIRE(stages_with(0, 1, 1) == 4);
}

} // namespace
} // namespace ssd::test
