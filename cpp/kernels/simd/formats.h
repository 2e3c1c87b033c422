// The weight types: how to read llama.cpp's blocks, and how a step's scales are kept.
// Include an instruction set's vectors first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels/kernel_set.h"

namespace ssd::kernels {
namespace {

// `count` bits of every byte, moved from bit `from` to bit `to`.
inline Ints bit_field(Ints bytes, int from, int count, int to = 0) {
  const Ints moved = from >= to ? bytes >> (from - to) : bytes << (to - from);
  const auto mask = static_cast<std::uint32_t>(((1 << count) - 1) << to) * 0x01010101U;
  return moved & Ints::all(static_cast<std::int32_t>(mask));
}

// 16 bytes that hold the first half of a block in their low nibbles and the rest in their high.
inline Ints spread_nibbles(const std::byte* from) {
  const Ints both = Ints::load_twice(from);
  return bit_field(lower_and_upper(both, both >> 4), 0, 4);
}

inline Floats half_at(const std::byte* from) {
  std::int16_t bits = 0;
  std::memcpy(&bits, from, sizeof bits);
  return Floats::all_half(bits);
}

// In every format, weights() gives a lane's 32 weights as unsigned numbers q of kBits bits. They
// fall into kParts runs that each have a scale, and stand for scale * (q - kOffset), plus a shift
// if the format has one.

// Each lane has a block of its own, which begins with its scale.
struct SmallBlocks {
  static constexpr int kValues = kBlockValues;
  static constexpr int kScaleBytes = 2 * kLanes;
  static constexpr int kParts = 1;
  static constexpr bool kShifted = false;

  static void pack_scales(const std::byte* block, int lane, std::byte* to) {
    std::memcpy(to + 2 * lane, block, 2);
  }
  static Floats scale(const std::byte* scales, int /*part*/) { return Floats::load_halves(scales); }
};

struct Q4_0 : SmallBlocks {
  static constexpr int kBits = 4;
  static constexpr int kOffset = 8;
  static constexpr int kBytes = 18;

  static Ints weights(const std::byte* block, int /*lane*/) { return spread_nibbles(block + 2); }
};

// The scale, a fifth bit for each weight, and the nibbles.
struct Q5_0 : SmallBlocks {
  static constexpr int kBits = 5;
  static constexpr int kOffset = 16;
  static constexpr int kBytes = 22;

  static Ints weights(const std::byte* block, int /*lane*/) {
    std::uint32_t fifth_bits[8];
    for (int i = 0; i < 8; ++i) {
      const auto four = static_cast<std::uint32_t>(block[2 + i / 2] >> (4 * (i % 2))) & 15;
      fifth_bits[i] = four * 0x00204081; // puts bit n at the bottom of byte n
    }
    return spread_nibbles(block + 6) | bit_field(Ints::load(fifth_bits), 0, 1, 4);
  }
};

struct Q8_0 : SmallBlocks {
  static constexpr int kBits = 8;
  static constexpr int kOffset = 128;
  static constexpr int kBytes = 34;

  static Ints weights(const std::byte* block, int /*lane*/) {
    return Ints::load(block + 2) ^ bit_field(Ints::all(-1), 7, 1, 7);
  }
};

// A block begins with the units of its scales and of its minimums, then has eight of each in six
// bits. We keep those a byte each, and the units after them.
template <int Offset> struct WithMinimums {
  static constexpr int kOffset = Offset;
  static constexpr int kValues = 256;
  static constexpr int kScaleBytes = 20;
  static constexpr int kParts = 1;
  static constexpr bool kShifted = true;

  static void pack_scales(const std::byte* block, int lane, std::byte* to) {
    for (int which = 0; which < 2; ++which) {
      const std::byte own = block[4 + 4 * which + lane % 4];
      const std::byte shared = block[12 + lane % 4] >> (4 * which);
      to[kLanes * which + lane] =
          lane < 4 ? own & std::byte{63} : (shared & std::byte{15}) | (own >> 6 << 4);
    }
    std::memcpy(to + 16, block, 4);
  }
  static Floats scale(const std::byte* scales, int /*part*/) {
    return half_at(scales + 16) * to_floats(Ints::load_signed_bytes(scales));
  }
  static Floats shift(const std::byte* scales, Floats scale) {
    const Floats minimum =
        half_at(scales + 18) * to_floats(Ints::load_signed_bytes(scales + kLanes));
    return (Offset == 0 ? Floats::all(0) : scale * Floats::all(Offset)) - minimum;
  }

  static Ints nibbles(const std::byte* from, int lane) {
    return bit_field(Ints::load(from + 32 * (lane / 2)), 4 * (lane % 2), 4);
  }
};

struct Q4_K : WithMinimums<0> {
  static constexpr int kBits = 4;
  static constexpr int kBytes = 144;

  static Ints weights(const std::byte* block, int lane) { return nibbles(block + 16, lane); }
};

// Centred, although the format is not, so that a block's sum fits in 16 bits.
struct Q5_K : WithMinimums<16> {
  static constexpr int kBits = 5;
  static constexpr int kBytes = 176;

  static Ints weights(const std::byte* block, int lane) {
    return nibbles(block + 48, lane) | bit_field(Ints::load(block + 16), lane, 1, 4);
  }
};

// 128 bytes of low nibbles, 64 of high bit pairs, 16 signed scales, and the unit of those.
struct Q6_K {
  static constexpr int kBits = 6;
  static constexpr int kOffset = 32;
  static constexpr int kBytes = 210;
  static constexpr int kValues = 256;
  static constexpr int kScaleBytes = 18;
  static constexpr int kParts = 2;
  static constexpr bool kShifted = false;

  static Ints weights(const std::byte* block, int lane) {
    const int half = lane / 4;
    const int quarter = lane % 4;
    const Ints low = Ints::load(block + 64 * half + 32 * (quarter % 2));
    const Ints high = Ints::load(block + 128 + 32 * half);
    return bit_field(low, 4 * (quarter / 2), 4) | bit_field(high, 2 * quarter, 2, 4);
  }
  static void pack_scales(const std::byte* block, int lane, std::byte* to) {
    to[lane] = block[192 + 2 * lane];
    to[kLanes + lane] = block[193 + 2 * lane];
    std::memcpy(to + 16, block + 208, 2);
  }
  static Floats scale(const std::byte* scales, int part) {
    return half_at(scales + 16) * to_floats(Ints::load_signed_bytes(scales + kLanes * part));
  }
};

} // namespace
} // namespace ssd::kernels
