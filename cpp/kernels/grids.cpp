#include "kernels/grids.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <set>
#include <vector>

namespace ssd::kernels {
namespace {

constexpr int kGroupValues = 256;

struct GridLayout {
  ggml_type type;
  int entries;
  int entry_values;
  int high_bits_at; // A group's first index has its low eight bits in byte 2, and the rest here.
};

constexpr std::array<GridLayout, 5> kGridLayouts{{{GGML_TYPE_IQ2_XXS, 256, 8, 3},
                                                  {GGML_TYPE_IQ2_XS, 512, 8, 3},
                                                  {GGML_TYPE_IQ2_S, 1024, 8, 66},
                                                  {GGML_TYPE_IQ3_XXS, 256, 4, 3},
                                                  {GGML_TYPE_IQ3_S, 512, 4, 66}}};

// llama.cpp does not export its grids, so it is made to dequantize each entry in turn.
std::vector<std::uint32_t> read_grid(const GridLayout& layout) {
  std::vector<std::uint8_t> group(ggml_type_size(layout.type));
  const ggml_fp16_t one = ggml_fp32_to_fp16(1);
  std::memcpy(group.data(), &one, sizeof one);
  std::vector<float> magnitudes;
  for (int entry = 0; entry < layout.entries; ++entry) {
    group[2] = static_cast<std::uint8_t>(entry);
    group[layout.high_bits_at] = static_cast<std::uint8_t>(entry >> 8);
    std::array<float, kGroupValues> values{};
    ggml_get_type_traits(layout.type)->to_float(group.data(), values.data(), kGroupValues);
    magnitudes.insert(magnitudes.end(), values.begin(), values.begin() + layout.entry_values);
  }
  const std::set distinct(magnitudes.begin(), magnitudes.end());
  std::vector<std::uint32_t> words(magnitudes.size() / 4);
  for (std::size_t i = 0; i < magnitudes.size(); ++i) {
    const auto rank = std::distance(distinct.begin(), distinct.find(magnitudes[i]));
    words[i / 4] |= static_cast<std::uint32_t>(rank) << (i % 4 * 8);
  }
  return words;
}

} // namespace

const std::uint32_t* grid_of(ggml_type type) {
  static const auto* const grids = [] {
    auto* all = new std::map<ggml_type, std::vector<std::uint32_t>>;
    for (const GridLayout& layout : kGridLayouts) {
      (*all)[layout.type] = read_grid(layout);
    }
    return all;
  }();
  return grids->at(type).data();
}

} // namespace ssd::kernels
