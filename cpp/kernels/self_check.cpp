#include "kernels/self_check.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include "kernels/attention.h"

namespace ssd::kernels {
namespace {

// These are far above what single precision loses, and far below what a wrong kernel does.
constexpr double kProductTolerance = 1e-3; // of a typical result
constexpr double kAttentionTolerance = 2e-3;
constexpr double kQuantizedAttentionTolerance = 3e-2;
constexpr double kScanTolerance = 1e-6;

// The same on every load, so that a verdict never depends on luck.
std::minstd_rand fixed_random() {
  return {}; // NOLINT(bugprone-random-generator-seed)
}

// Whole numbers that set every form's scale to one: each block has a 127 with a zero beside it, and
// the rest are small.
std::vector<float> whole_numbers(std::size_t count) {
  std::minstd_rand random = fixed_random();
  std::vector<float> values(count);
  for (std::size_t block = 0; block < count; block += kBlockValues) {
    for (std::size_t i = block; i < block + kBlockValues; ++i) {
      values[i] = static_cast<float>(random() % 41) - 20;
    }
    const std::size_t largest = block + random() % kBlockValues;
    values[largest] = random() % 2 == 0 ? 127 : -127;
    values[largest ^ 1] = 0;
  }
  return values;
}

// Rounding has to take these back to where they were.
void move_off_whole_numbers(std::vector<float>& values) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i] != 0 && std::abs(values[i]) < 127) {
      values[i] += i % 3 == 0 ? 0.375F : -0.375F;
    }
  }
}

std::vector<float> row_of(const ggml_tensor& source, int expert, int row) {
  std::vector<float> values(source.ne[0]);
  const std::byte* data =
      static_cast<const std::byte*>(source.data) + source.nb[2] * expert + source.nb[1] * row;
  if (source.type == GGML_TYPE_F32) {
    std::memcpy(values.data(), data, source.nb[1]);
  } else {
    ggml_get_type_traits(source.type)->to_float(data, values.data(), source.ne[0]);
  }
  return values;
}

// A row that overflows or holds NaN is the file's fault, and says nothing of the kernel.
bool is_dot_product(float result, const std::vector<float>& weights, const float* values) {
  double sum = 0;
  double squares = 0;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const double term = static_cast<double>(weights[i]) * values[i];
    sum += term;
    squares += term * term;
  }
  const double size = std::sqrt(squares) + std::abs(sum);
  return !(size < 1e30) || std::abs(result - sum) <= kProductTolerance * size + 1e-30;
}

} // namespace

bool multiplies_rightly(const PackedMatrix& matrix, const ggml_tensor& source, int most_columns) {
  const MatrixKernels& kernels = matrix.kernels();
  const std::size_t depth = matrix.depth();
  const int blocks = matrix.depth() / kBlockValues;
  const std::vector<float> exact = whole_numbers(depth * most_columns);
  std::vector<float> given = exact;
  if (ggml_is_quantized(source.type)) {
    move_off_whole_numbers(given);
  }
  const std::size_t column_bytes = kernels.input->block_bytes * blocks;
  std::vector<std::byte> inputs(column_bytes * most_columns);
  kernels.input->quantize(given.data(), blocks * most_columns, inputs.data());

  const auto panel_is_right = [&](int expert, int panel, int count, void (*multiply)(const Tile&)) {
    const int first_row = panel * kernels.panel_rows;
    const int rows = std::min(kernels.panel_rows, matrix.rows() - first_row);
    std::vector<float> results(static_cast<std::size_t>(rows) * count, NAN);
    std::vector<Column> columns(count);
    for (std::size_t c = 0; c < columns.size(); ++c) {
      columns[c] = {.in = &inputs[column_bytes * c], .out = &results[rows * c]};
    }
    multiply({.first_panel = matrix.panel(expert, panel),
              .first_row = 0,
              .rows = rows,
              .blocks = blocks,
              .columns = columns.data(),
              .column_count = count});
    bool right = true;
    for (int row = 0; row < rows; ++row) {
      const std::vector<float> weights = row_of(source, expert, first_row + row);
      for (std::size_t c = 0; c < columns.size(); ++c) {
        right = right && is_dot_product(columns[c].out[row], weights, &exact[depth * c]);
      }
    }
    return right;
  };

  bool right = panel_is_right(matrix.experts() - 1, matrix.panel_count() - 1, 1, kernels.multiply);
  for (int count = 2; count <= most_columns; ++count) {
    right = right && panel_is_right(0, 0, count, kernels.multiply);
  }
  if (kernels.multiply_many != nullptr && most_columns >= kernels.tile_columns &&
      matrix.rows() >= kernels.panel_rows) {
    right = right && panel_is_right(0, 0, kernels.tile_columns, kernels.multiply_many);
  }
  return right;
}

// One head, with tokens that each see those before them.
bool attends_rightly(const KernelSet& kernels, const AttentionShape& shape) {
  constexpr int kCells = 40;
  constexpr float kSink = 1.5F;
  std::minstd_rand random = fixed_random();
  const auto eighths = [&](int size) {
    std::vector<float> values(static_cast<std::size_t>(size) * kCells);
    std::ranges::generate(values, [&] { return static_cast<float>(random() % 15) / 8 - 0.875F; });
    return values;
  };
  const std::vector<float> queries = eighths(shape.key_size);
  const std::vector<float> keys = eighths(shape.key_size);
  const std::vector<float> values = eighths(shape.value_size);
  const float scale = 4 / std::sqrt(static_cast<float>(shape.key_size));
  const float soft_cap = shape.has_soft_cap ? 2 : 0;

  std::vector<std::uint16_t> mask(std::size_t{kCells} * kCells);
  for (std::size_t i = 0; i < mask.size(); ++i) {
    mask[i] = ggml_fp32_to_fp16(i % kCells <= i / kCells ? 0 : -INFINITY);
  }
  std::vector<std::int64_t> cells(kCells);
  std::iota(cells.begin(), cells.end(), 0); // NOLINT(modernize-use-ranges): C++23
  std::vector<std::byte> key_memory(ggml_row_size(shape.type, shape.key_size) * kCells);
  std::vector<std::byte> value_memory(ggml_row_size(shape.type, shape.value_size) * kCells);
  const std::vector<std::int32_t> positions(cells.begin(), cells.end());
  const bool quantized = shape.type == GGML_TYPE_Q8_0;
  Cache key_cache({key_memory.data(), 1, kCells, {shape.key_size, quantized, true}});
  Cache value_cache({value_memory.data(), 1, kCells, {shape.value_size, quantized, false}});

  const double tolerance = quantized ? kQuantizedAttentionTolerance : kAttentionTolerance;
  const auto is_right = [&](std::size_t token, const float* result) {
    std::vector<double> sums(shape.value_size);
    double total = shape.has_sinks ? std::exp(kSink) : 0;
    const float* query = &queries[token * shape.key_size];
    for (std::size_t cell = 0; cell <= token; ++cell) {
      const double score = scale * std::inner_product(query, query + shape.key_size,
                                                      &keys[cell * shape.key_size], 0.0);
      const double weight = std::exp(soft_cap > 0 ? soft_cap * std::tanh(score / soft_cap) : score);
      total += weight;
      for (std::size_t i = 0; i < sums.size(); ++i) {
        sums[i] += weight * values[cell * sums.size() + i];
      }
    }
    return std::ranges::all_of(
        sums, [&](double sum) { return std::abs(*result++ - sum / total) <= tolerance; });
  };

  bool right = true;
  for (const int tokens : {1, 2, 3, kCells}) {
    const std::size_t first = kCells - tokens;
    std::vector<float> results(values.size(), NAN);
    const AttentionInputs inputs{.queries = &queries[first * shape.key_size],
                                 .query_token_stride = static_cast<std::size_t>(shape.key_size),
                                 .query_head_stride = 0,
                                 .heads = 1,
                                 .keys = &key_cache,
                                 .values = &value_cache,
                                 .mask = {&mask[first * kCells], nullptr, kCells, tokens, 1},
                                 .scale = scale,
                                 .soft_cap = soft_cap,
                                 .sinks = shape.has_sinks ? &kSink : nullptr,
                                 .out = &results[first * shape.value_size]};
    AttentionWorkspace workspace;
    Stages stages;
    stages.push_back(std::make_unique<CacheWrite>(kernels, key_cache, cells, positions.data(),
                                                  keys.data(), shape.key_size));
    stages.push_back(std::make_unique<CacheWrite>(kernels, value_cache, cells, positions.data(),
                                                  values.data(), shape.value_size));
    stages.push_back(std::make_unique<Attention>(kernels, inputs, workspace));
    run_alone(stages);
    for (std::size_t token = first; token < kCells; ++token) {
      right = right && is_right(token, &results[token * shape.value_size]);
    }
  }
  return right;
}

bool scans_rightly(const KernelSet& kernels, int key_size, int value_size, bool is_delta_net) {
  constexpr std::size_t kTokens = 4;
  constexpr float kDecay = 0.875F;
  constexpr float kStrength = 0.5F;
  std::minstd_rand random = fixed_random();
  const auto rows = [&](std::size_t size) {
    const float unit = 1 / std::sqrt(static_cast<float>(size));
    std::vector<float> values(size * kTokens);
    std::ranges::generate(values,
                          [&] { return (static_cast<float>(random() % 15) / 7 - 1) * unit; });
    return values;
  };
  const std::vector<float> queries = rows(key_size);
  const std::vector<float> keys = rows(key_size);
  const std::vector<float> values = rows(value_size);
  std::vector<float> results(values.size(), NAN);
  std::vector<float> updates(values.size(), NAN);
  const auto step = [&](std::size_t token, bool is_replayed, int from, int to) {
    return ScanStep{.query = is_replayed ? nullptr : &queries[token * key_size],
                    .key = &keys[token * key_size],
                    .value = &values[token * value_size],
                    .decay = kDecay,
                    .strength = kStrength,
                    .out = &results[token * value_size],
                    .update = &updates[token * value_size],
                    .from = from,
                    .to = to};
  };
  std::vector<float> state(static_cast<std::size_t>(key_size) * value_size);
  std::vector<float> scratch(static_cast<std::size_t>(key_size) * kWidestStrip);
  for (const std::array<ScanStep, 3>& steps :
       {std::array{step(0, false, kSourceSlot, kDestinationSlot),
                   step(1, false, kDestinationSlot, kFirstScratchSlot),
                   step(2, false, kFirstScratchSlot, kNoSlot)},
        std::array{step(1, true, kSourceSlot, kDestinationSlot),
                   step(2, true, kDestinationSlot, kDestinationSlot),
                   step(3, false, kDestinationSlot, kNoSlot)}}) {
    kernels.scan({.source = state.data(),
                  .destination = state.data(),
                  .scratch = scratch.data(),
                  .steps = steps.data(),
                  .step_count = static_cast<int>(steps.size()),
                  .key_size = key_size,
                  .value_size = value_size,
                  .corrects = is_delta_net,
                  .scale = 2});
  }

  bool right = true;
  std::vector<double> exact(key_size);
  for (int column = 0; column < value_size; ++column) {
    std::ranges::fill(exact, 0);
    for (std::size_t token = 0; token < kTokens; ++token) {
      const float* key = &keys[token * key_size];
      const std::size_t at = token * value_size + column;
      const double remembered = kDecay * std::inner_product(exact.begin(), exact.end(), key, 0.0);
      const double update = kStrength * (values[at] - (is_delta_net ? remembered : 0));
      for (int i = 0; i < key_size; ++i) {
        exact[i] = kDecay * exact[i] + key[i] * update;
      }
      const double out =
          std::inner_product(exact.begin(), exact.end(), &queries[token * key_size], 0.0);
      right = right && std::abs(results[at] - 2 * out) <= kScanTolerance;
    }
  }
  return right;
}

} // namespace ssd::kernels
