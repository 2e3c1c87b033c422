// IQ2 and IQ3, in the terms of formats.h. Looking up a grid is slow, so it is done once, when the
// weights are packed. A code is then the rank of a weight's magnitude, with its sign above that.
// Include an instruction set first.
#pragma once

#include "kernels/grids.h"
#include "kernels/simd/formats.h"

namespace ssd::kernels {
namespace {

// A stored scale s stands for the factor 2s + 1. There are `Runs` of them in a group.
template <ggml_type Type, int Bits, int Offset, int Bytes, int Runs, int Parts>
struct Grid : Format<Bits, Offset, Bytes, Scales<1, Runs, 4>> {
  using S = Scales<1, Runs, 4>;
  static constexpr int kParts = Parts;
  using Input = RoundedInput<Offset, Parts>;

  // The low four bits of `signs` belong to the grid's word.
  static std::uint32_t signed_word(int word, std::uint32_t signs) {
    static const std::uint32_t* const grid = grid_of(Type);
    return grid[word] | bits_as_bytes(signs, Bits - 1);
  }
  static Ints factor(const std::byte* scales, int vector, int run) {
    return 2 * S::template field<Words>(scales, vector, run * Runs / (8 * Parts)) + 1;
  }
  // The unit comes first in a group. `scales_at` is where the scales lie, two to a byte.
  static void pack_nibble_scales(const std::byte* group, std::byte* scales, int row,
                                 int scales_at) {
    S::set_halves(scales, row, group);
    S::set_fields(scales, row,
                  [&](int i) { return byte_at(group + scales_at + i / 2) >> i % 2 * 4; });
  }
};

// Eight weights store seven signs, and the eighth makes the number of negative ones even.
inline std::uint32_t with_parity(std::uint32_t signs) {
  return (signs & 127) | static_cast<std::uint32_t>(__builtin_parity(signs & 127)) << 7;
}

// Such a word holds the seven signs of each eight weights in a block, and then the block's scale.
inline std::uint32_t signs_in(std::uint32_t word, int i) {
  return with_parity(word >> i / 2 * 7) >> i % 2 * 4;
}

// A group is the unit, 64 indices, and a word of signs for each block.
struct IQ3_XXS : Grid<GGML_TYPE_IQ3_XXS, 4, 32, 98, 8, 1> {
  // Sixteen activations times 31 must fit a 16-bit sum, and real ones seldom come near that bound.
  using Input = RoundedInput<kOffset, 1, 1, 31>;
  static constexpr std::uint8_t kValues[16] = {34, 38, 42, 46, 50, 54, 58, 63,
                                               30, 26, 22, 18, 14, 10, 6,  1};

  static std::uint32_t codes(const std::byte* group, int block, int i) {
    return signed_word(byte_at(group + 2 + 8 * block + i), signs_in(word_at(group + 66, block), i));
  }
  static Ints decode(Ints codes) { return look_up(kValues, codes); }
  static Floats unit(const std::byte* scales, int vector) { return S::half(scales, vector, 0) / 2; }
  static void pack_scales(const std::byte* group, std::byte* scales, int row) {
    S::set_halves(scales, row, group);
    S::set_fields(scales, row, [&](int i) { return word_at(group + 66, i) >> 28; });
  }
};

// A group is the unit, 64 indices, their ninth bits, a sign for each weight, and the scales.
struct IQ3_S : Grid<GGML_TYPE_IQ3_S, 4, 16, 110, 8, 1> {
  static constexpr std::uint8_t kValues[16] = {17, 19, 21, 23, 25, 27, 29, 31,
                                               15, 13, 11, 9,  7,  5,  3,  1};

  static std::uint32_t codes(const std::byte* group, int block, int i) {
    const int ninth = byte_at(group + 66 + block) >> i & 1;
    return signed_word(byte_at(group + 2 + 8 * block + i) | ninth << 8,
                       word_at(group + 74, block) >> 4 * i);
  }
  static Ints decode(Ints codes) { return look_up(kValues, codes); }
  static void pack_scales(const std::byte* group, std::byte* scales, int row) {
    pack_nibble_scales(group, scales, row, 106);
  }
};

// All three have the magnitudes 8, 25 and 43. Eight activations times 43 must fit a 16-bit sum, and
// real ones seldom come near that bound.
template <ggml_type Type, int Bytes, int Runs> struct IQ2 : Grid<Type, 3, 64, Bytes, Runs, 2> {
  using Input = RoundedInput<64, 2, 1, 43>;
  static constexpr std::uint8_t kValues[16] = {72, 89, 107, 64, 56, 39, 21, 64};

  static Ints decode(Ints codes) { return look_up(kValues, codes); }
  static Floats unit(const std::byte* scales, int vector) {
    return Scales<1, Runs, 4>::half(scales, vector, 0) / 8;
  }
};

// A group is the unit, and for each block four indices and a word of signs.
struct IQ2_XXS : IQ2<GGML_TYPE_IQ2_XXS, 66, 8> {
  static std::uint32_t codes(const std::byte* group, int block, int i) {
    return signed_word(2 * byte_at(group + 2 + 8 * block + i / 2) + i % 2,
                       signs_in(word_at(group + 6, 2 * block), i));
  }
  static void pack_scales(const std::byte* group, std::byte* scales, int row) {
    S::set_halves(scales, row, group);
    S::set_fields(scales, row, [&](int i) { return word_at(group + 6, 2 * i) >> 28; });
  }
};

// A group is the unit, 32 indices of nine bits with seven signs above each, and the scales.
struct IQ2_XS : IQ2<GGML_TYPE_IQ2_XS, 74, 16> {
  static std::uint32_t codes(const std::byte* group, int block, int i) {
    const int entry = load<std::uint16_t>(group + 2 + 8 * block + i / 2 * 2);
    return signed_word(2 * (entry & 511) + i % 2, with_parity(entry >> 9) >> i % 2 * 4);
  }
  static void pack_scales(const std::byte* group, std::byte* scales, int row) {
    pack_nibble_scales(group, scales, row, 66);
  }
};

// A group is the unit, 32 indices, a sign for each weight, the indices' top two bits, and scales.
struct IQ2_S : IQ2<GGML_TYPE_IQ2_S, 82, 16> {
  static std::uint32_t codes(const std::byte* group, int block, int i) {
    const int high = byte_at(group + 66 + block) >> i / 2 * 2 & 3;
    return signed_word(2 * (byte_at(group + 2 + 4 * block + i / 2) | high << 8) + i % 2,
                       word_at(group + 34, block) >> 4 * i);
  }
  static void pack_scales(const std::byte* group, std::byte* scales, int row) {
    pack_nibble_scales(group, scales, row, 74);
  }
};

} // namespace
} // namespace ssd::kernels
