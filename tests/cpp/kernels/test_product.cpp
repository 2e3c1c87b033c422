#include <ggml-cpp.h>

#include <bit>
#include <cmath>

#include "kernels/product.h"
#include "kernels/self_check.h"
#include "kernels/support.h"

namespace ssd::kernels {
extern const KernelSet kEmulatedVnniKernels;
} // namespace ssd::kernels

namespace ssd::test {
namespace {

using namespace kernels;

constexpr std::array kTypes{
    GGML_TYPE_F32,    GGML_TYPE_F16,   GGML_TYPE_BF16,    GGML_TYPE_Q4_0,  GGML_TYPE_Q4_1,
    GGML_TYPE_Q5_0,   GGML_TYPE_Q5_1,  GGML_TYPE_Q8_0,    GGML_TYPE_Q2_K,  GGML_TYPE_Q3_K,
    GGML_TYPE_Q4_K,   GGML_TYPE_Q5_K,  GGML_TYPE_Q6_K,    GGML_TYPE_MXFP4, GGML_TYPE_IQ4_NL,
    GGML_TYPE_IQ4_XS, GGML_TYPE_NVFP4, GGML_TYPE_IQ3_XXS, GGML_TYPE_IQ3_S, GGML_TYPE_IQ2_XXS,
    GGML_TYPE_IQ2_XS, GGML_TYPE_IQ2_S};

bool is_iq2(ggml_type type) {
  return type == GGML_TYPE_IQ2_XXS || type == GGML_TYPE_IQ2_XS || type == GGML_TYPE_IQ2_S;
}

struct Shape {
  ggml_type type;
  int depth;
  int rows;
  int experts = 1;

  [[nodiscard]] std::size_t size() const {
    return static_cast<std::size_t>(depth) * rows * experts;
  }
};

// Quantized by ggml, whose dequantization is the reference.
struct Weights {
  Weights(const Shape& of, const std::vector<float>& values)
      : shape(of), blocks(ggml_row_size(of.type, std::ssize(values))), exact(values) {
    if (is_iq2(shape.type) || shape.type == GGML_TYPE_IQ3_XXS || shape.type == GGML_TYPE_IQ3_S) {
      draw_grid_blocks(values);
    } else {
      ggml_quantize_chunk(shape.type, values.data(), blocks.data(), 0,
                          std::int64_t{shape.rows} * shape.experts, shape.depth, nullptr);
    }
    if (shape.type != GGML_TYPE_F32) {
      ggml_get_type_traits(shape.type)->to_float(blocks.data(), exact.data(), std::ssize(exact));
    }
  }

  // Searching a grid is slow, but any bytes after the unit make a valid block. So the values only
  // seed them, except that equal values set every bit, which gives the largest weights.
  void draw_grid_blocks(std::span<const float> values) {
    const std::size_t size = ggml_type_size(shape.type);
    const ggml_fp16_t unit = ggml_fp32_to_fp16(0x1p-8F);
    for (std::size_t at = 0; at < blocks.size(); at += size) {
      const auto own =
          values.subspan(at / size * ggml_blck_size(shape.type), ggml_blck_size(shape.type));
      std::mt19937 random(std::bit_cast<std::uint32_t>(own.back()));
      std::ranges::generate(std::span(blocks).subspan(at, size), [&] {
        return static_cast<std::byte>(own[1] == own[2] ? 0xFF : random());
      });
      std::memcpy(&blocks[at], &unit, sizeof unit);
    }
  }

  Shape shape;
  std::vector<std::byte> blocks;
  std::vector<float> exact;
};

class Matrix {
public:
  Matrix(const KernelSet& kernels, const Weights& weights)
      : weights_(weights), packed_(*kernels.matrix(weights.shape.type), weights.shape.type,
                                   weights.shape.depth, weights.shape.rows, weights.shape.experts),
        pages_(allocate_pages(packed_.size())) {
    packed_.place_at(pages_.get());
    packed_.pack(weights.blocks.data(), 0, weights.shape.size() / weights.shape.depth);
  }

  [[nodiscard]] const PackedMatrix& packed() const { return packed_; }

  [[nodiscard]] std::vector<float> times(std::span<const float> in, int threads,
                                         const Routing& routing = {}) const {
    const int depth = packed_.depth();
    const int columns = static_cast<int>(in.size()) / depth;
    constexpr float kGuard = 12345;
    const std::size_t results = std::max(columns, routing.tokens * routing.per_token);
    std::vector<float> out(results * packed_.rows() + 1, kGuard);

    Scratch scratch;
    Product::Workspace workspace;
    auto quantization = std::make_unique<Quantization>(
        FloatColumns{in.data(), depth, columns, static_cast<std::size_t>(depth)}, scratch);
    auto product = std::make_unique<Product>(*quantization, workspace);
    product->add(packed_, out.data(), routing);
    Stages stages;
    stages.push_back(std::move(quantization));
    stages.push_back(std::move(product));
    run_on(threads, stages);

    REQUIRE(out.back() == kGuard);
    out.pop_back();
    return out;
  }

  // `rounding` is how far an activation may move, as a share of the largest in its block.
  void check_product(std::span<const float> in, double rounding) const {
    const std::vector<float> out = times(in, 1);
    const std::size_t depth = packed_.depth();
    for (std::size_t index = 0; index < out.size(); ++index) {
      const float* column = &in[index / packed_.rows() * depth];
      const float* row = &weights_.exact[index % packed_.rows() * depth];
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
      REQUIRE(std::abs(out[index] - sum) <= allowed);
    }
  }

private:
  const Weights& weights_;
  PackedMatrix packed_;
  Pages pages_;
};

std::vector<const KernelSet*> all_sets() {
  std::vector<const KernelSet*> sets = native_sets();
#ifdef SSD_HAS_AVX2
  sets.push_back(&kEmulatedVnniKernels);
#endif
  return sets;
}

template <class Test> void for_each_shape(Test test) {
  for (const ggml_type type : kTypes) {
    for (const auto& [depth, rows] :
         {std::pair{32, 1}, {224, 13}, {256, 1}, {256, 32}, {576, 8}, {768, 75}, {1280, 80}}) {
      if (depth % ggml_blck_size(type) == 0) {
        test(Shape{.type = type, .depth = depth, .rows = rows});
      }
    }
  }
}

// On random weights, with each instruction set.
template <class Test> void for_each_matrix(Test test) {
  for_each_shape([&](const Shape& shape) {
    const Weights weights(shape, random_floats(shape.size(), 1));
    for (const KernelSet* kernels : all_sets()) {
      test(Matrix(*kernels, weights), shape);
    }
  });
}

// In a block whose values are all as large, IQ4_XS rounds four times as coarsely, IQ3_XXS twice,
// and IQ2 4/3.
double rounding_of(const Shape& shape) {
  const double bounded = shape.type == GGML_TYPE_IQ3_XXS ? 1 : 0.5;
  const double steps = is_iq2(shape.type) ? 0.7 : bounded;
  return ggml_is_quantized(shape.type) ? (shape.type == GGML_TYPE_IQ4_XS ? 2 : steps) / 127 : 0;
}

TEST_CASE("products match ggml's weights" * needs_kernels()) {
  for_each_matrix([](const Matrix& matrix, const Shape& shape) {
    std::vector<float> in = random_floats(std::size_t{5} * shape.depth, 2);
    matrix.check_product(in, rounding_of(shape));

    // Whole numbers survive quantization, so one wrong weight would show.
    const float wide = shape.type == GGML_TYPE_IQ3_XXS ? 60 : 127;
    const float unbounded = is_iq2(shape.type) ? 90 : wide;
    const float most = shape.type == GGML_TYPE_IQ4_XS ? 18 : unbounded;
    for (std::size_t i = 0; i < in.size(); ++i) {
      const std::size_t largest = i / kBlockValues % kBlockValues;
      const float other = std::clamp(std::round(most * in[i] / 2), -most, most);
      in[i] = (i % kBlockValues ^ largest) == 1 ? std::abs(other) : other;
      in[i] = i % kBlockValues == largest ? -127 : in[i];
    }
    matrix.check_product(in, 0);
  });
}

TEST_CASE("products have the same bits in any batch on any threads" * needs_kernels()) {
  for_each_matrix([](const Matrix& matrix, const Shape& shape) {
    const std::vector<float> in = random_floats(std::size_t{30} * shape.depth, 4);
    const std::vector<float> all = matrix.times(in, 1);
    for (const std::size_t columns : {1, 2, 3, 4, 5, 6, 7, 8, 17}) {
      const std::size_t first = columns % 3;
      REQUIRE(
          same_bits(matrix.times(std::span(in).subspan(first * shape.depth, columns * shape.depth),
                                 columns % 8 == 1 ? 3 : 1),
                    std::span(all).subspan(first * shape.rows, columns * shape.rows)));
    }
  });
}

TEST_CASE("every instruction set gives the same bits" * needs_kernels()) {
  for_each_shape([](const Shape& shape) {
    if (shape.type != GGML_TYPE_IQ4_XS) { // whose activations some sets round differently
      const Weights weights(shape, random_floats(shape.size(), 7));
      const std::vector<float> in = random_floats(std::size_t{11} * shape.depth, 8);
      const std::vector<float> best = Matrix(*kernels::native_kernels(), weights).times(in, 1);
      for (const KernelSet* kernels : all_sets()) {
        REQUIRE(same_bits(Matrix(*kernels, weights).times(in, 1), best));
      }
    }
  });
}

std::vector<float> extreme_columns(int depth) {
  std::vector<float> in;
  for (const float value : {0.0F, 1e-42F, 1e-20F, 1.0F, -1.0F, -1e30F}) {
    in.insert(in.end(), depth, value);
  }
  for (int i = 0; i < depth; ++i) {
    in.push_back(i % kBlockValues / 2 == 1 ? 1 : 0); // a pair of products at its limit
  }
  return in;
}

TEST_CASE("products survive zero and extreme values" * needs_kernels()) {
  for_each_shape([](const Shape& shape) {
    const bool is_bounded =
        shape.type == GGML_TYPE_IQ4_XS || shape.type == GGML_TYPE_IQ3_XXS || is_iq2(shape.type);
    // Equal values fill the 16-bit sums to their limit; one of the other sign reaches the far end.
    for (const float odd_one : {0.0F, 1.0F, -1.0F, -1.01F}) {
      std::vector<float> values(shape.size(), std::abs(odd_one) > 0 ? 1 : 0);
      for (std::size_t i = 0; i < values.size(); i += 16) {
        values[i] = odd_one;
      }
      const Weights weights(shape, values);
      for (const KernelSet* kernels : all_sets()) {
        Matrix(*kernels, weights)
            .check_product(extreme_columns(shape.depth), is_bounded ? rounding_of(shape) : 0);
      }
    }
  });
}

TEST_CASE("a value that is not finite spoils its own column only" * needs_kernels()) {
  for_each_matrix([](const Matrix& matrix, const Shape& shape) {
    std::vector<float> in = random_floats(std::size_t{3} * shape.depth, 6);
    in[5] = NAN;
    in.back() = INFINITY;
    const std::vector<float> out = matrix.times(in, 1);
    for (int index = 0; index < 3 * shape.rows; ++index) {
      REQUIRE(std::isfinite(out[index]) == (index / shape.rows == 1));
    }
  });
}

TEST_CASE("an expert gives the very bits that it would as a plain matrix" * needs_kernels()) {
  constexpr int kTokens = 21;
  constexpr int kPerToken = 2;
  constexpr int kStride = 3;
  const Shape all{.type = GGML_TYPE_Q4_K, .depth = 256, .rows = 45, .experts = 5};
  const Shape one{.type = all.type, .depth = all.depth, .rows = all.rows};
  const std::vector<float> values = random_floats(all.size(), 1);
  const Weights weights(all, values);
  const Matrix experts(*kernels::native_kernels(), weights);
  std::vector<std::int32_t> chosen(std::size_t{kTokens} * kStride);
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    chosen[i] = std::array{4, 0, 4, 1, 4, 3, 4}[i % 7]; // one is popular, and one is never used
  }
  const Routing routing{chosen.data(), kStride, kTokens, kPerToken};

  for (const std::size_t uses_per_input : {1, kPerToken}) {
    const std::vector<float> in =
        random_floats(std::size_t{kTokens} * kPerToken / uses_per_input * all.depth, 2);
    const std::vector<float> out = experts.times(in, 3, routing);
    for (std::size_t use = 0; use < std::size_t{kTokens} * kPerToken; ++use) {
      const auto own = std::span(values).subspan(
          chosen[use / kPerToken * kStride + use % kPerToken] * one.size(), one.size());
      const Weights alone(one, {own.begin(), own.end()});
      const auto column = std::span(in).subspan(use / uses_per_input * all.depth, all.depth);
      REQUIRE(same_bits(Matrix(*kernels::native_kernels(), alone).times(column, 1),
                        std::span(out).subspan(use * all.rows, all.rows)));
    }
  }

  chosen[1] = all.experts;
  REQUIRE_THROWS_AS(
      std::ignore = experts.times(random_floats(std::size_t{kTokens} * all.depth, 2), 2, routing),
      std::runtime_error);
}

TEST_CASE("the self check passes right products and notices one wrong block" * needs_kernels()) {
  const ggml_context_ptr context(ggml_init({1 << 20, nullptr, true}));
  for_each_shape([&](const Shape& shape) {
    // Weights of very different sizes, as in a real file.
    std::vector<float> values = random_floats(shape.size(), 1);
    for (std::size_t i = 0; i < values.size(); i += 301) {
      values[i] *= 8;
    }
    Weights weights(shape, values);
    ggml_tensor& source = *ggml_new_tensor_2d(context.get(), shape.type, shape.depth, shape.rows);
    for (float& value : std::span(values).last(kBlockValues)) {
      value = -value;
    }
    Weights other(shape, values);
    for (const KernelSet* kernels : all_sets()) {
      const Matrix matrix(*kernels, weights);
      const int columns = matrix.packed().kernels().widest_tile;
      CAPTURE(shape.type);
      source.data = weights.blocks.data();
      REQUIRE(multiplies_rightly(matrix.packed(), source, columns));
      source.data = other.blocks.data();
      REQUIRE(!multiplies_rightly(matrix.packed(), source, columns));
    }
  });
}

} // namespace
} // namespace ssd::test
