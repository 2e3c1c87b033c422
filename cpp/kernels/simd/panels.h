// How a panel's weights and scales are stored. Every vector holds one row in each lane, so a row's
// sum never leaves its lane. Include an instruction set first.
#pragma once

#include "kernels/kernel_set.h"

namespace ssd::kernels {
namespace {

inline constexpr int kPanelVectors = 2;
inline constexpr int kPanelRows = kPanelVectors * kLanes;
inline constexpr int kPanelBytes = kPanelVectors * kVectorBytes; // a word of each row

// `count` bits of every byte in a word or a vector of words, moved from bit `from` to bit `to`.
template <class T> T bit_field(T bytes, int from, int count, int to = 0) {
  const T moved = from >= to ? bytes >> (from - to) : bytes << (to - from);
  return moved & (static_cast<std::uint32_t>(((1 << count) - 1) << to) * 0x01010101U);
}

// One block of a panel, as a plane for each bit of a code. Word i of a row is its codes 4i to
// 4i + 3. The first planes hold their low two, four or eight bits, and the others the rest.
template <class F> struct Block {
  static constexpr int kLowBits = F::kBits == 8 ? 8 : 2 + F::kBits / 4 * 2;
  static constexpr int kHighBits = F::kBits - kLowBits;

  std::byte* planes;
  std::size_t plane_stride;

  [[nodiscard]] Ints weights(int vector, int i) const {
    const auto field = [&](int first_plane, int bits, int to) {
      const std::byte* plane = planes + (first_plane + i * bits / 8) * plane_stride;
      return bit_field(load<Words>(plane + vector * kVectorBytes), i * bits % 8, bits, to);
    };
    if constexpr (kHighBits > 0) {
      return F::decode(as<Ints>(field(0, kLowBits, 0) | field(kLowBits, kHighBits, kLowBits)));
    } else {
      return F::decode(as<Ints>(field(0, kLowBits, 0)));
    }
  }

  // `code_word(i)` gives word i.
  template <class Source> void set(int row, Source code_word) const {
    std::uint32_t words[F::kBits] = {};
    unrolled<8>([&](int i) {
      const std::uint32_t codes = code_word(i);
      words[i * kLowBits / 8] |= bit_field(codes, 0, kLowBits, i * kLowBits % 8);
      if constexpr (kHighBits > 0) {
        words[kLowBits + i * kHighBits / 8] |=
            bit_field(codes, kLowBits, kHighBits, i * kHighBits % 8);
      }
    });
    unrolled<F::kBits>([&](int i) { store(planes + i * plane_stride + 4 * row, words[i]); });
  }
};

// Six bits unpack in half the instructions another way. Three planes hold four words: three in the
// low bits of their bytes, and the fourth as the exclusive or of the three planes, each shifted.
template <class F>
  requires(F::kBits == 6)
struct Block<F> {
  std::byte* planes;
  std::size_t plane_stride;

  [[nodiscard]] Ints weights(int vector, int i) const {
    const auto plane = [&](int index) {
      return load<Words>(planes + (i / 4 * 3 + index) * plane_stride + vector * kVectorBytes);
    };
    const Words word = i % 4 < 3 ? plane(i % 4) : mixed(plane(0), plane(1), plane(2));
    return F::decode(as<Ints>(bit_field(word, 0, 6)));
  }

  template <class Source> void set(int row, Source code_word) const {
    unrolled<2>([&](int half) {
      const std::uint32_t words[] = {code_word(4 * half), code_word(4 * half + 1),
                                     code_word(4 * half + 2)};
      // Each plane's top two bits make up what the others leave wrong in two bits of the fourth.
      const std::uint32_t rest = code_word(4 * half + 3) ^ mixed(words[0], words[1], words[2]);
      unrolled<3>([&](int i) {
        store(planes + (3 * half + i) * plane_stride + 4 * row,
              words[i] | bit_field(rest, 4 - 2 * i, 2, 6));
      });
    });
  }

private:
  template <class T> static T mixed(T a, T b, T c) { return a >> 2 ^ b >> 4 ^ c >> 6; }
};

template <class F> Block<F> block_of(const Panel& panel, int index) {
  return {.planes = panel.planes + index * kPanelBytes, .plane_stride = panel.plane_stride};
}

// The scales of one of llama.cpp's blocks, in as few bytes as it takes: for each row `Count`
// integers of `Bits` bits, laid end to end in words, and then `Halves` half-precision numbers.
template <int Halves, int Count = 0, int Bits = 0> struct Scales {
  static constexpr int kFieldBytes = Count * Bits / 8;
  static constexpr int kBytes = (kFieldBytes + 2 * Halves) * kPanelRows;

  static Floats half(const std::byte* scales, int vector, int index) {
    return load_halves(scales + half_at(vector * kLanes, index));
  }
  static void set_halves(std::byte* scales, int row, const std::byte* from) {
    unrolled<Halves>([&](int i) { std::memcpy(scales + half_at(row, i), from + 2 * i, 2); });
  }

  // `Lanes` is Ints for a signed field, and Words for an unsigned one.
  template <class Lanes> static Ints field(const std::byte* scales, int vector, int index) {
    const int start = index * Bits % 32;
    const Words first = word(scales, vector, index * Bits / 32);
    const Words at_top = start + Bits <= 32 ? first << (32 - Bits - start)
                                            : first >> (start + Bits - 32) |
                                                  word(scales, vector, index * Bits / 32 + 1)
                                                      << (64 - Bits - start);
    return as<Ints>(as<Lanes>(at_top) >> (32 - Bits));
  }
  // `value_of(i)` gives field i.
  template <class Source> static void set_fields(std::byte* scales, int row, Source value_of) {
    std::uint32_t words[kFieldBytes / 4 + 2] = {};
    unrolled<Count>([&](int i) {
      const auto bits = static_cast<std::uint64_t>(value_of(i) & ((1 << Bits) - 1))
                        << (i * Bits % 32);
      words[i * Bits / 32] |= static_cast<std::uint32_t>(bits);
      words[i * Bits / 32 + 1] |= static_cast<std::uint32_t>(bits >> 32);
    });
    unrolled<(kFieldBytes + 3) / 4>([&](int i) {
      std::memcpy(scales + i * kPanelBytes + row * word_bytes(i), words + i, word_bytes(i));
    });
  }

private:
  static int half_at(int row, int index) {
    return (kFieldBytes + 2 * index) * kPanelRows + 2 * row;
  }
  static int word_bytes(int index) { return 4 * index + 4 <= kFieldBytes ? 4 : 2; }
  static Words word(const std::byte* scales, int vector, int index) {
    const std::byte* at = scales + index * kPanelBytes + vector * kLanes * word_bytes(index);
    return word_bytes(index) == 4 ? load<Words>(at) : as<Words>(load_shorts(at));
  }
};

} // namespace
} // namespace ssd::kernels
