#include <ggml.h>

#include <cmath>
#include <numeric>

#include "kernels/attention.h"
#include "kernels/self_check.h"
#include "kernels/support.h"

namespace ssd::test {
namespace {

using namespace kernels;

struct HeadShape {
  std::size_t heads;
  std::size_t kv_heads;
  std::size_t key_size;
  std::size_t value_size;
  float soft_cap = 0;
  bool has_sinks = false;
  ggml_type type = GGML_TYPE_F16;
};
constexpr std::array kShapes{HeadShape{4, 4, 64, 64},
                             HeadShape{9, 3, 64, 64},
                             HeadShape{2, 1, 80, 136},
                             HeadShape{40, 1, 8, 8},
                             HeadShape{34, 34, 16, 16},
                             HeadShape{4, 2, 128, 128},        // Qwen 3
                             HeadShape{2, 1, 256, 256, 5},     // Gemma 2
                             HeadShape{8, 1, 64, 64, 0, true}, // gpt-oss
                             HeadShape{2, 2, 24, 24, 3, true},
                             HeadShape{2, 2, 64, 64, 0, false, GGML_TYPE_Q8_0},
                             HeadShape{7, 1, 32, 96, 3, true, GGML_TYPE_Q8_0},
                             HeadShape{2, 1, 576, 512, 0, false, GGML_TYPE_Q8_0}};

// A trunk, then branches that take turns to grow, all seen through a sliding window.
class Scene {
public:
  static constexpr int kTokens = 90;
  static constexpr int kTrunk = 70;
  static constexpr int kCells = 128;

  Scene(const KernelSet& kernels, const HeadShape& shape, float sharpness)
      : kernels_(kernels), shape_(shape),
        scale_(sharpness / std::sqrt(static_cast<float>(shape.key_size))),
        queries_(random_floats(kTokens * shape.heads * shape.key_size, 1)),
        keys_(random_floats(kTokens * shape.kv_heads * shape.key_size, 2)),
        values_(random_floats(kTokens * shape.kv_heads * shape.value_size, 3)),
        sinks_(random_floats(shape.heads, 4)) {
    sinks_.back() = 200; // which leaves nothing for the cells
  }

  // The trunk's tokens lie in pairs far apart, so that they fall into many blocks and spans.
  static int position_of(int token) {
    return token < kTrunk ? token / 2 * 100 + token % 2 : 50 * kTrunk + 16 + (token - kTrunk) / 3;
  }

  static bool sees(int token, int other) {
    constexpr int kWindow = 60;
    return other <= token && other > token - kWindow && (other < kTrunk || other % 3 == token % 3);
  }

  // The tokens' cells are shuffled by `seed`, and unused cells hold NaN.
  [[nodiscard]] std::vector<float> run(int first, int count, int threads, unsigned seed,
                                       bool with_lists) const {
    std::vector<std::int64_t> cell_of(kCells);
    std::iota(cell_of.begin(), cell_of.end(), 0);
    std::ranges::shuffle(cell_of, std::mt19937(seed));
    std::vector<std::uint16_t> mask(static_cast<std::size_t>(count) * kCells, 0xFC00);
    std::vector<std::int32_t> lists(mask.size(), -1);
    for (int other = 0; other < kTokens; ++other) {
      const auto cell = static_cast<int>(cell_of[other]);
      for (int i = 0; i < count; ++i) {
        if (sees(first + i, other)) {
          const int entry = i * kCells + (with_lists ? (other + 5 * i) % kCells : cell);
          mask[entry] = 0;
          lists[entry] = cell;
        }
      }
    }

    const auto [heads, kv_heads, key_size, value_size, soft_cap, has_sinks, type] = shape_;
    std::vector<std::byte> key_memory;
    std::vector<std::byte> value_memory;
    const Cache keys = store(keys_, true, cell_of, threads, key_memory);
    const Cache values = store(values_, false, cell_of, threads, value_memory);
    std::vector<float> out(count * heads * value_size, NAN);
    const AttentionInputs inputs{.queries = &queries_[first * heads * key_size],
                                 .query_token_stride = heads * key_size,
                                 .query_head_stride = key_size,
                                 .heads = static_cast<int>(heads),
                                 .keys = &keys,
                                 .values = &values,
                                 .mask = {mask.data(), with_lists ? lists.data() : nullptr, kCells,
                                          count, with_lists ? count : 1},
                                 .scale = scale_,
                                 .soft_cap = soft_cap,
                                 .sinks = has_sinks ? sinks_.data() : nullptr,
                                 .out = out.data()};
    AttentionWorkspace workspace;
    Stages stages;
    stages.push_back(std::make_unique<Attention>(kernels_, inputs, workspace));
    run_on(threads, stages);
    return out;
  }

  [[nodiscard]] std::vector<double> exact(int token, std::size_t head) const {
    const auto [heads, kv_heads, key_size, value_size, soft_cap, has_sinks, type] = shape_;
    const auto row = [&](int other) {
      return other * shape_.kv_heads + head / (shape_.heads / shape_.kv_heads);
    };
    std::vector<double> out(value_size);
    double total = has_sinks ? std::exp(static_cast<double>(sinks_[head])) : 0;
    for (int other = 0; other < kTokens; ++other) {
      double score = 0;
      for (std::size_t i = 0; i < key_size; ++i) {
        score += static_cast<double>(queries_[(token * heads + head) * key_size + i]) *
                 keys_[row(other) * key_size + i];
      }
      score = soft_cap > 0 ? soft_cap * std::tanh(score * scale_ / soft_cap) : score * scale_;
      const double weight = sees(token, other) ? std::exp(score) : 0;
      total += weight;
      for (std::size_t i = 0; i < value_size; ++i) {
        out[i] += weight * values_[row(other) * value_size + i];
      }
    }
    for (double& value : out) {
      value /= total;
    }
    return out;
  }

private:
  Cache store(const std::vector<float>& rows, bool holds_keys,
              std::span<const std::int64_t> cell_of, int threads,
              std::vector<std::byte>& memory) const {
    const std::size_t width = rows.size() / kTokens;
    memory.assign(ggml_row_size(shape_.type, static_cast<int>(width)) * kCells, std::byte{0xFF});
    Cache cache({.data = memory.data(),
                 .heads = static_cast<int>(shape_.kv_heads),
                 .cells = kCells,
                 .format = {.size = static_cast<int>(width / shape_.kv_heads),
                            .quantized = shape_.type == GGML_TYPE_Q8_0,
                            .holds_keys = holds_keys}});
    std::fill_n(cache.scales(0), shape_.kv_heads * kCells, NAN);
    std::vector<std::int32_t> positions(kTokens);
    for (int token = 0; token < kTokens; ++token) {
      positions[token] = position_of(token);
    }
    Stages stages;
    stages.push_back(std::make_unique<CacheWrite>(kernels_, cache, cell_of.first(kTokens),
                                                  positions.data(), rows.data(), width));
    run_on(threads, stages);
    return cache;
  }

  const KernelSet& kernels_;
  HeadShape shape_;
  float scale_;
  std::vector<float> queries_;
  std::vector<float> keys_;
  std::vector<float> values_;
  std::vector<float> sinks_;
};

template <class Test> void for_each_head_shape(Test test) {
  for (const KernelSet* kernels : native_sets()) {
    for (const HeadShape& shape : kShapes) {
      test(*kernels, shape);
    }
  }
}

TEST_CASE("attention matches its definition" * needs_kernels()) {
  for_each_head_shape([](const KernelSet& kernels, const HeadShape& shape) {
    const bool quantized = shape.type == GGML_TYPE_Q8_0;
    const double rounding = quantized ? 2e-2 : 1e-3;
    for (const float sharpness : {0.0F, 1.0F, quantized ? 4.0F : 40.0F}) {
      const Scene scene(kernels, shape, sharpness);
      const std::vector<float> out = scene.run(0, Scene::kTokens, 2, 1, false);
      auto ours = out.begin();
      for (int token = 0; token < Scene::kTokens; ++token) {
        for (std::size_t head = 0; head < shape.heads; ++head) {
          for (const double exact : scene.exact(token, head)) {
            REQUIRE(std::abs(*ours++ - exact) < rounding * (1 + sharpness));
          }
        }
      }
    }
  });
}

TEST_CASE("attention has the same bits in any batch wherever the cells lie" * needs_kernels()) {
  for_each_head_shape([](const KernelSet& kernels, const HeadShape& shape) {
    const Scene scene(kernels, shape, 2);
    const std::vector<float> all = scene.run(0, Scene::kTokens, 1, 0, false);
    const std::size_t width = shape.heads * shape.value_size;
    for (const int count : {1, 2, 3, 4, 5, 8, 13, 17}) {
      for (const int first : {0, 41, Scene::kTokens - count}) {
        REQUIRE(same_bits(scene.run(first, count, 1 + count % 4, count, count % 2 == 0),
                          std::span(all).subspan(first * width, count * width)));
      }
    }
  });
}

TEST_CASE("attention passes the check at load" * needs_kernels()) {
  for_each_head_shape([](const KernelSet& kernels, const HeadShape& shape) {
    REQUIRE(attends_rightly(kernels, {.key_size = static_cast<int>(shape.key_size),
                                      .value_size = static_cast<int>(shape.value_size),
                                      .type = shape.type,
                                      .has_soft_cap = shape.soft_cap != 0,
                                      .has_sinks = shape.has_sinks}));
  });
}

TEST_CASE("tokens share a plan only with those that see much the same") {
  constexpr int kCells = 900;
  const std::array<Range, 6> seen{
      {{0, 300}, {0, 301}, {300, 600}, {310, 620}, {600, 610}, {0, 900}}};
  std::vector<std::uint16_t> mask(seen.size() * kCells, 0xFC00);
  for (auto row = mask.begin(); const auto [begin, end] : seen) {
    std::fill(row + begin, row + end, 0);
    row += kCells;
  }
  std::vector<int> ends;
  for (const Range run : similar_tokens({mask.data(), nullptr, kCells, 6, 1})) {
    ends.push_back(run.end);
  }
  REQUIRE(ends == std::vector{2, 4, 5, 6});
}

// Every product then has its largest value, and the same sign.
TEST_CASE("attention's sums do not overflow when all cells are alike" * needs_kernels()) {
  constexpr int kCells = 3 * kBlockPositions;
  for_each_head_shape([&](const KernelSet& kernels, const HeadShape& shape) {
    const auto size = static_cast<int>(shape.key_size);
    const bool quantized = shape.type == GGML_TYPE_Q8_0;
    const std::vector<float> ones(size, 1);
    std::vector<std::int64_t> cells(kCells);
    std::iota(cells.begin(), cells.end(), 0);
    const std::vector<std::int32_t> positions(cells.begin(), cells.end());
    std::vector<std::byte> memory(std::size_t{4} * kCells * size);
    Cache keys({memory.data(), 1, kCells, {size, quantized, true}});
    Cache values({&memory[memory.size() / 2], 1, kCells, {size, quantized, false}});
    const std::vector<std::uint16_t> open(kCells, 0);
    // The sink takes half, but only if every score is right.
    const float sink = 1 + std::log(static_cast<float>(kCells));
    std::vector<float> out(size);
    AttentionWorkspace workspace;
    Stages stages;
    for (Cache* cache : {&keys, &values}) {
      stages.push_back(
          std::make_unique<CacheWrite>(kernels, *cache, cells, positions.data(), ones.data(), 0));
    }
    stages.push_back(
        std::make_unique<Attention>(kernels,
                                    AttentionInputs{ones.data(),
                                                    0,
                                                    0,
                                                    1,
                                                    &keys,
                                                    &values,
                                                    {open.data(), nullptr, kCells, 1, 1},
                                                    1.0F / static_cast<float>(size),
                                                    0,
                                                    &sink,
                                                    out.data()},
                                    workspace));
    run_alone(stages);
    for (const float value : out) {
      REQUIRE(std::abs(value - 0.5F) < 5e-3);
    }
  });
}

TEST_CASE("a window leaves the first cells and the latest" * needs_kernels()) {
  constexpr int kCells = 100;
  std::vector<std::int32_t> positions(kCells);
  std::iota(positions.rbegin(), positions.rend(), 0);
  const std::vector<std::uint16_t> open(std::size_t{2} * kCells, 0);
  AttentionPlan plan;
  plan.update({open.data(), nullptr, kCells, 2, 1}, {.begin = 0, .end = 2}, positions.data(), 5);

  std::vector<int> seen;
  for (const CellBlock& block : plan.spans().front()) {
    for (int place = 0; place < block.count; ++place) {
      if (block.mask == nullptr || block.mask[block.count + place] == 0) {
        seen.push_back(positions[block.cells[place]]);
      }
    }
  }
  std::ranges::sort(seen);
  std::vector<int> expected(AttentionPlan::kAlwaysSeen);
  std::iota(expected.begin(), expected.end(), 0);
  expected.insert(expected.end(), {93, 94, 95, 96, 97, 98, 99});
  REQUIRE(seen == expected);
}

} // namespace
} // namespace ssd::test
