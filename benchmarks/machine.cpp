#include "machine.h"

#ifdef __x86_64__
#include <immintrin.h>
#else
#include <arm_neon.h>
#endif

#include <algorithm>
#include <thread>
#include <vector>

#include "decode/clock.h"

namespace ssd::benchmarks {
namespace {

#ifdef __AVX512BW__
using Vector = __m512i;
#elif defined(__AVX2__)
using Vector = __m256i;
#else
using Vector = int32x4_t;
#endif

Vector add_products(Vector sum, Vector a) {
#ifdef __AVX512VNNI__
  return _mm512_dpbusd_epi32(sum, a, a);
#elif defined(__AVX512BW__)
  return _mm512_add_epi16(sum, _mm512_maddubs_epi16(a, a));
#elif defined(__AVXVNNI__)
  return _mm256_dpbusd_avx_epi32(sum, a, a);
#elif defined(__AVX2__)
  return _mm256_add_epi16(sum, _mm256_maddubs_epi16(a, a));
#else
  return vdotq_s32(sum, vreinterpretq_s8_s32(a), vreinterpretq_s8_s32(a));
#endif
}

// The compiler can then neither drop the work that made `value` nor reuse it.
void hide(Vector& value) { // NOLINT(misc-const-correctness): the assembly writes it
#ifdef __x86_64__
  asm volatile("" : "+v"(value));
#else
  asm volatile("" : "+w"(value));
#endif
}

template <class Work> double seconds_on(int threads, Work work) {
  const Stopwatch stopwatch;
  std::vector<std::thread> helpers;
  for (int thread = 1; thread < threads; ++thread) {
    helpers.emplace_back(work, thread);
  }
  work(0);
  std::ranges::for_each(helpers, &std::thread::join);
  return stopwatch.seconds();
}

template <int Streams> double read_seconds(std::span<const std::byte> memory, int threads) {
  constexpr std::size_t kAhead = 2048 / sizeof(Vector);
  const std::size_t length = memory.size() / sizeof(Vector) / threads / Streams - kAhead;
  return seconds_on(threads, [&](int thread) {
    const Vector* from = reinterpret_cast<const Vector*>(memory.data()) + thread * Streams * length;
    Vector sum{};
    for (std::size_t i = 0; i < length; ++i) {
      for (int stream = 0; stream < Streams; ++stream) {
        sum ^= from[stream * length + i];
      }
      if constexpr (Streams == 1) {
        __builtin_prefetch(from + i + kAhead);
      }
    }
    hide(sum);
  });
}

} // namespace

double bytes_per_second(std::span<const std::byte> memory, int threads) {
  return static_cast<double>(memory.size()) /
         std::min({read_seconds<1>(memory, threads), read_seconds<4>(memory, threads),
                   read_seconds<8>(memory, threads)});
}

double multiply_adds_per_second(int threads) {
  constexpr int kSums = 12;
  constexpr int kRounds = 8'000'000;
  const double seconds = seconds_on(threads, [](int /*thread*/) {
    Vector sums[kSums] = {};
    Vector bytes = ~Vector{};
    for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
      for (Vector& sum : sums) {
        hide(bytes);
        sum = add_products(sum, bytes);
        hide(sum);
      }
    }
  });
  return 1.0 * threads * kRounds * kSums * sizeof(Vector) / seconds;
}

} // namespace ssd::benchmarks
