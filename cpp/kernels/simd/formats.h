// The weight types: how to read llama.cpp's blocks, and what their codes and scales mean.
// Include an instruction set first.
//
// A group is one of llama.cpp's blocks: kBlocks of ours. Each of ours falls into kParts runs. A
// weight is  unit * factor * (decode(code) - kOffset) + shift,  where the unit is the group's, the
// factor is the run's (only if kBlocks > 1), and the shift is one of kShifts in a block.
#pragma once

#include "kernels/simd/inputs.h"
#include "kernels/simd/panels.h"

namespace ssd::kernels {
namespace {

inline int byte_at(const std::byte* from) { return static_cast<int>(*from); }
inline std::uint32_t word_at(const std::byte* from, int i) {
  return load<std::uint32_t>(from + 4 * i);
}

// 16 bytes that hold the first half of a block in their low nibbles and the rest in their high.
inline std::uint32_t nibbles(const std::byte* from, int i) {
  return bit_field(word_at(from, i % 4), i / 4 * 4, 4);
}

// Moves bit n of the low four to bit `to` of byte n.
inline std::uint32_t bits_as_bytes(std::uint32_t bits, int to) {
  return bit_field((bits & 15) * 0x00204081U, 0, 1, to);
}

// A word with a fifth bit for each weight, then the nibbles.
inline std::uint32_t five_bits(const std::byte* from, int i) {
  return nibbles(from + 4, i) | bits_as_bytes(word_at(from, 0) >> 4 * i, 4);
}

// 64 bytes in which four blocks at a time share 32, with two bits each.
inline std::uint32_t bit_pairs(const std::byte* from, int block, int i) {
  return bit_field(word_at(from + block / 4 * 32, i), block % 4 * 2, 2);
}

template <int Bits, int Offset, int Bytes, class Layout> struct Format {
  static constexpr int kBits = Bits;
  static constexpr int kOffset = Offset;
  static constexpr int kSourceBytes = Bytes;
  static constexpr int kScaleBytes = Layout::kBytes;
  static constexpr int kBlocks = Layout::kFieldBytes > 0 ? 8 : 1;
  static constexpr int kParts = 1;
  static constexpr int kShifts = 0;
  static constexpr bool kBoundsInput = false;
  using Input = RoundedInput<Offset, 1>;
  using S = Layout;

  static Ints decode(Ints codes) { return codes; }
  static Floats unit(const std::byte* scales, int vector) { return S::half(scales, vector, 0); }
  static Ints factor(const std::byte* scales, int vector, int run) {
    return S::template field<Ints>(scales, vector, run);
  }
  static void pack_scales(const std::byte* group, std::byte* scales, int row) {
    S::set_halves(scales, row, group);
  }
};

struct Q4_0 : Format<4, 8, 18, Scales<1>> {
  static std::uint32_t codes(const std::byte* group, int /*block*/, int i) {
    return nibbles(group + 2, i);
  }
};

struct Q5_0 : Format<5, 16, 22, Scales<1>> {
  static std::uint32_t codes(const std::byte* group, int /*block*/, int i) {
    return five_bits(group + 2, i);
  }
};

struct Q8_0 : Format<8, 128, 34, Scales<1>> {
  static std::uint32_t codes(const std::byte* group, int /*block*/, int i) {
    return word_at(group + 2, i) ^ 0x80808080U;
  }
};

struct Q4_1 : Format<4, 0, 20, Scales<2>> {
  static constexpr int kShifts = 1;

  static std::uint32_t codes(const std::byte* group, int /*block*/, int i) {
    return nibbles(group + 4, i);
  }
  static Floats shift(const std::byte* scales, int vector, int /*run*/) {
    return S::half(scales, vector, 1);
  }
};

// Centred, although the format is not, so that a block's sums fit in 16 bits. Q5_K likewise.
struct Q5_1 : Format<5, 16, 24, Scales<2>> {
  static constexpr int kShifts = 1;

  static std::uint32_t codes(const std::byte* group, int /*block*/, int i) {
    return five_bits(group + 4, i);
  }
  static Floats shift(const std::byte* scales, int vector, int /*run*/) {
    return multiply_add(unit(scales, vector), all(kOffset), S::half(scales, vector, 1));
  }
};

// The values of IQ4's codes, plus 128.
inline constexpr std::uint8_t kIq4Values[16] = {1,   24,  45,  63,  79,  93,  106, 118,
                                                129, 141, 153, 166, 181, 197, 217, 241};

struct IQ4_NL : Format<4, 128, 18, Scales<1>> {
  static constexpr auto codes = Q4_0::codes;
  static Ints decode(Ints codes) { return look_up(kIq4Values, codes); }
};

// The unit is a power of two, given by a byte.
struct MXFP4 : Format<4, 16, 17, Scales<0>> {
  static constexpr int kScaleBytes = kPanelRows;
  static constexpr std::uint8_t kValues[16] = {16, 17, 18, 19, 20, 22, 24, 28,
                                               16, 15, 14, 13, 12, 10, 8,  4};

  static std::uint32_t codes(const std::byte* group, int /*block*/, int i) {
    return nibbles(group + 1, i);
  }
  static Ints decode(Ints codes) { return look_up(kValues, codes); }
  static void pack_scales(const std::byte* group, std::byte* scales, int row) {
    scales[row] = static_cast<std::byte>(byte_at(group) > 0 ? byte_at(group) - 1 : 0);
  }
  static Floats unit(const std::byte* scales, int vector) {
    return as<Floats>(load_bytes(scales + vector * kLanes) << 23);
  }
};

// A group is four factors, each a float of eight bits for 16 weights, and then MXFP4's codes.
struct NVFP4 : Format<4, 16, 36, Scales<0, 4, 8>> {
  static constexpr int kBlocks = 2;
  static constexpr int kParts = 2;
  using Input = RoundedInput<kOffset, kParts>;

  static std::uint32_t codes(const std::byte* group, int block, int i) {
    return bit_field(word_at(group + 4 + 16 * block + i / 4 * 8, i % 2), i / 2 % 2 * 4, 4);
  }
  static constexpr auto decode = MXFP4::decode;
  // llama.cpp reads 0x7F, which is NaN, as zero. It ignores the top bit of any other byte.
  static void pack_scales(const std::byte* group, std::byte* scales, int row) {
    S::set_fields(scales, row, [&](int i) {
      return byte_at(group + i) == 0x7F ? 0 : byte_at(group + i) & 0x7F;
    });
  }
  static Floats unit(const std::byte* /*scales*/, int /*vector*/) { return all(0.5F); }
  static Floats factor(const std::byte* scales, int vector, int run) {
    const Ints bits = S::field<Words>(scales, vector, run);
    return bits < 8 ? to_floats(bits) * 0x1p-9F : as<Floats>((bits << 20) + (120 << 23));
  }
};

// The unit, the high two bits of eight factors, their low four, and the nibbles.
struct IQ4_XS : Format<4, 128, 136, Scales<1, 8, 6>> {
  // That halves the work, for a scale a little coarser than the block's own. It is still finer
  // than llama.cpp's on real activations, because there one scale serves 256 of them.
  static constexpr bool kBoundsInput = kSumsInShorts;
  static constexpr int kParts = kBoundsInput ? 2 : 1;
  using Input = RoundedInput<kOffset, kParts, 1, kBoundsInput ? 127 : 0>;

  static std::uint32_t codes(const std::byte* group, int block, int i) {
    return nibbles(group + 8 + 16 * block, i);
  }
  static constexpr auto decode = IQ4_NL::decode;
  static void pack_scales(const std::byte* group, std::byte* scales, int row) {
    S::set_halves(scales, row, group);
    S::set_fields(scales, row, [&](int i) {
      const int high = load<std::uint16_t>(group + 2) >> 2 * i & 3;
      return (high << 4 | (byte_at(group + 4 + i / 2) >> i % 2 * 4 & 15)) - 32;
    });
  }
  static Ints factor(const std::byte* scales, int vector, int run) {
    return S::field<Ints>(scales, vector, run / kParts);
  }
};

// 128 bytes of low nibbles, 64 of high bit pairs, 16 signed factors, and the unit.
struct Q6_K : Format<6, 32, 210, Scales<1, 16, 8>> {
  static constexpr int kParts = 2;
  using Input = RoundedInput<kOffset, kParts>;

  static std::uint32_t codes(const std::byte* group, int block, int i) {
    const std::uint32_t low = word_at(group + block / 4 * 64 + block % 2 * 32, i);
    return bit_field(low, block % 4 / 2 * 4, 4) | bit_pairs(group + 128, block, i) << 4;
  }
  static void pack_scales(const std::byte* group, std::byte* scales, int row) {
    S::set_halves(scales, row, group + 208);
    S::set_fields(scales, row, [&](int i) { return byte_at(group + 192 + i); });
  }
};

// 32 bytes of third bits, 64 of low bit pairs, 16 factors of six bits, and the unit.
struct Q3_K : Format<3, 4, 110, Scales<1, 16, 6>> {
  static constexpr int kParts = 2;
  using Input = RoundedInput<kOffset, kParts>;

  static std::uint32_t codes(const std::byte* group, int block, int i) {
    return bit_pairs(group + 32, block, i) | bit_field(word_at(group, i), block, 1, 2);
  }
  static void pack_scales(const std::byte* group, std::byte* scales, int row) {
    S::set_halves(scales, row, group + 108);
    S::set_fields(scales, row, [&](int i) {
      const int high = byte_at(group + 104 + i % 4) >> i / 4 * 2 & 3;
      return (high << 4 | (byte_at(group + 96 + i % 8) >> i / 8 * 4 & 15)) - 32;
    });
  }
};

// Unsigned factors, then as many minimums, which have a unit of their own.
template <int Bits, int Offset, int Bytes, int Runs, int FieldBits>
struct WithMinimums : Format<Bits, Offset, Bytes, Scales<2, 2 * Runs, FieldBits>> {
  using S = Scales<2, 2 * Runs, FieldBits>;
  static constexpr int kParts = Runs / 8;
  static constexpr int kShifts = kParts;

  static Ints factor(const std::byte* scales, int vector, int run) {
    return S::template field<Words>(scales, vector, run);
  }
  static Floats shift(const std::byte* scales, int vector, int run) {
    const Floats shift =
        -S::half(scales, vector, 1) * to_floats(factor(scales, vector, Runs + run));
    return Offset == 0 ? shift
                       : multiply_add(S::half(scales, vector, 0) * float{Offset},
                                      to_floats(factor(scales, vector, run)), shift);
  }
};

// A factor and a minimum in each of 16 bytes, 64 bytes of bit pairs, and the two units.
struct Q2_K : WithMinimums<2, 0, 84, 16, 4> {
  using Input = RoundedInput<0, kParts, kShifts>;

  static std::uint32_t codes(const std::byte* group, int block, int i) {
    return bit_pairs(group + 16, block, i);
  }
  static void pack_scales(const std::byte* group, std::byte* scales, int row) {
    S::set_halves(scales, row, group + 80);
    S::set_fields(scales, row, [&](int i) { return byte_at(group + i % 16) >> i / 16 * 4; });
  }
};

// The two units, eight factors and eight minimums in 12 bytes, and the nibbles.
struct Q4_K : WithMinimums<4, 0, 144, 8, 6> {
  using Input = Q6_K::Input; // it needs no bias, and the two come together in most files

  static std::uint32_t codes(const std::byte* group, int block, int i) {
    return bit_field(word_at(group + 16 + block / 2 * 32, i), block % 2 * 4, 4);
  }
  static void pack_scales(const std::byte* group, std::byte* scales, int row) {
    S::set_halves(scales, row, group);
    S::set_fields(scales, row, [&](int i) {
      const int own = byte_at(group + 4 + i / 8 * 4 + i % 4);
      const int shared = byte_at(group + 12 + i % 4) >> i / 8 * 4;
      return i % 8 < 4 ? own : (shared & 15) | own >> 6 << 4;
    });
  }
};

// The same, with 32 bytes of fifth bits before the nibbles.
struct Q5_K : WithMinimums<5, 16, 176, 8, 6> {
  static std::uint32_t codes(const std::byte* group, int block, int i) {
    return Q4_K::codes(group + 32, block, i) | bit_field(word_at(group + 16, i), block, 1, 4);
  }
  static constexpr auto pack_scales = Q4_K::pack_scales;
};

// Types with no scales. widen() loads a value from each of a vector's rows.

template <class Stored> struct Unquantized {
  using Value = Stored;
  using Input = FloatInput;
};

struct F32 : Unquantized<float> {
  static constexpr auto widen = load<Floats>;
};

struct F16 : Unquantized<std::uint16_t> {
  static constexpr auto widen = load_halves;
};

struct BF16 : Unquantized<std::uint16_t> {
  static Floats widen(const void* from) { return as<Floats>(load_shorts(from) << 16); }
};

} // namespace
} // namespace ssd::kernels
