#include <ggml.h>

#include <cmath>

#include "kernels/matmul.h"
#include "kernels/pages.h"
#include "kernels/support.h"
#include "kernels/weights.h"

namespace ssd::kernels {
extern const KernelSet kAvx2Kernels;
extern const KernelSet kEmulatedVnniKernels;
} // namespace ssd::kernels

namespace ssd::test {
namespace {

using namespace kernels;

// Quantized by ggml, whose dequantization is the reference.
class Matrix {
public:
  Matrix(ggml_type type, int rows, int depth, const std::vector<float>& values,
         const KernelSet& kernels = kernels_or_skip())
      : packed_{.kernels = kernels.matrix(weight_type(type).value_or(WeightType{})),
                .rows = rows,
                .depth = depth,
                .row_bytes = ggml_row_size(type, depth)},
        pages_(allocate_pages(packed_.size())), exact_(values.size()) {
    std::vector<std::byte> blocks(packed_.row_bytes * rows);
    ggml_quantize_chunk(type, values.data(), blocks.data(), 0, rows, depth, nullptr);
    ggml_get_type_traits(type)->to_float(blocks.data(), exact_.data(), std::ssize(exact_));
    packed_.panels = pages_.get();
    pack_panels(packed_, blocks.data(), 0, packed_.panel_count());
  }

  [[nodiscard]] std::vector<float> times(std::span<const float> in, int threads) const {
    const int columns = static_cast<int>(in.size()) / packed_.depth;
    const Pages scratch = allocate_pages(packed_.scratch_bytes(columns));
    constexpr float kGuard = 12345;
    std::vector<float> out(static_cast<std::size_t>(columns) * packed_.rows + 1, kGuard);
    on_team(threads, [&](int /*thread*/, Worker& worker) {
      multiply(packed_, in.data(), columns, out.data(), scratch.get(), worker);
    });
    CHECK(out.back() == kGuard);
    out.pop_back();
    return out;
  }

  // `rounding` is how far an activation may move, as a share of the largest in its block.
  void check_product(std::span<const float> in, double rounding) const {
    const std::vector<float> out = times(in, 2);
    const std::size_t depth = packed_.depth;
    for (std::size_t index = 0; index < out.size(); ++index) {
      const float* column = &in[index / packed_.rows * depth];
      const float* row = &exact_[index % packed_.rows * depth];
      double sum = 0;
      double allowed = 1e-30;
      for (std::size_t block = 0; block < depth; block += kBlockValues) {
        double largest = 0;
        double weight = 0;
        for (std::size_t i = block; i < block + kBlockValues; ++i) {
          sum += static_cast<double>(row[i]) * column[i];
          largest = std::max<double>(largest, std::abs(column[i]));
          weight += std::abs(row[i]);
        }
        allowed += (rounding + 1e-6) * largest * weight;
      }
      CHECK(std::abs(out[index] - sum) <= allowed);
    }
  }

private:
  PackedMatrix packed_;
  Pages pages_;
  std::vector<float> exact_;
};

template <class Test> void for_each_shape(Test test) {
  int tested = 0;
  for (int id = 0; id < GGML_TYPE_COUNT; ++id) {
    const auto type = static_cast<ggml_type>(id);
    for (const int depth : {32, 224, 256, 576, 1280}) {
      for (const int rows : {1, 8, 13, 203}) {
        if (weight_type(type) && depth % ggml_blck_size(type) == 0) {
          test(type, rows, depth, static_cast<std::size_t>(rows) * depth);
          ++tested;
        }
      }
    }
  }
  CHECK(tested > 0);
}

TEST(products_match_ggmls_weights) {
  for_each_shape([](ggml_type type, int rows, int depth, std::size_t size) {
    const Matrix matrix(type, rows, depth, random_floats(size, 1));
    std::vector<float> in = random_floats(std::size_t{5} * depth, 2);
    matrix.check_product(in, 0.5 / 127);

    // Whole numbers up to 127 survive quantization, so one wrong weight would show.
    for (std::size_t i = 0; i < in.size(); ++i) {
      in[i] = i % kBlockValues == i / kBlockValues % kBlockValues
                  ? -127
                  : std::clamp(std::round(50 * in[i]), -127.0F, 127.0F);
    }
    matrix.check_product(in, 0);
  });
}

TEST(products_have_the_same_bits_in_any_batch_on_any_threads) {
  for_each_shape([](ggml_type type, int rows, int depth, std::size_t size) {
    const Matrix matrix(type, rows, depth, random_floats(size, 3));
    const std::vector<float> in = random_floats(std::size_t{40} * depth, 4);
    const std::vector<float> all = matrix.times(in, 1);
    for (std::size_t columns = 1; columns <= 17; ++columns) {
      const std::size_t first = columns % 7;
      CHECK(same_bits(matrix.times(std::span(in).subspan(first * depth, columns * depth),
                                   1 + static_cast<int>(columns % 4)),
                      std::span(all).subspan(first * rows, columns * rows)));
    }
  });
}

TEST(every_x86_instruction_set_gives_the_same_bits) {
#ifdef SSD_HAS_AVX2
  for_each_shape([](ggml_type type, int rows, int depth, std::size_t size) {
    const std::vector<float> weights = random_floats(size, 7);
    const std::vector<float> in = random_floats(std::size_t{11} * depth, 8);
    const std::vector<float> native = Matrix(type, rows, depth, weights).times(in, 1);
    for (const KernelSet* kernels : {&kAvx2Kernels, &kEmulatedVnniKernels}) {
      CHECK(same_bits(Matrix(type, rows, depth, weights, *kernels).times(in, 1), native));
    }
  });
#else
  throw Skip{"this is not an x86 processor"};
#endif
}

TEST(products_survive_zero_and_extreme_values) {
  for_each_shape([](ggml_type type, int rows, int depth, std::size_t size) {
    // Equal values fill the 16-bit sums to their limit; one of the other sign reaches the far end.
    for (const float odd_one : {0.0F, 1.0F, -1.0F, -1.01F}) {
      std::vector<float> weights(size, std::abs(odd_one) > 0 ? 1 : 0);
      for (std::size_t i = 0; i < size; i += 16) {
        weights[i] = odd_one;
      }
      const Matrix matrix(type, rows, depth, weights);
      for (const float value : {0.0F, 1e-42F, 1e-20F, 1.0F, -1.0F, -1e30F}) {
        matrix.check_product(std::vector<float>(depth, value), 0);
      }
    }
  });
}

TEST(a_value_that_is_not_finite_spoils_its_own_column_only) {
  for_each_shape([](ggml_type type, int rows, int depth, std::size_t size) {
    const Matrix matrix(type, rows, depth, random_floats(size, 5));
    std::vector<float> in = random_floats(std::size_t{3} * depth, 6);
    in[5] = NAN;
    in.back() = INFINITY;
    const std::vector<float> out = matrix.times(in, 1);
    for (int index = 0; index < 3 * rows; ++index) {
      CHECK(std::isfinite(out[index]) == (index / rows == 1));
    }
  });
}

} // namespace
} // namespace ssd::test
