#include "benchmarks/peak.h"

#include <array>

#include "graph/fail.h"
#include "support/clock.h"

namespace tarry::benchmarks {
namespace {

constexpr int64_t kTrips = 1 << 16;
constexpr int kSums = 14;
constexpr int kSquaresOfSums = 6;
constexpr int kSquareRows = 16;

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are text
#define TARRY_LOOP(instruction, bank)                                                             \
  asm volatile("vzeroall");                                                                       \
  for (int64_t trip = 0; trip < kTrips; ++trip) {                                                 \
    asm volatile(".irp sum, 0,1,2,3,4,5,6,7,8,9,10,11,12,13\n" instruction " %" bank "14, %" bank \
                 "15, %" bank "\\sum\n.endr");                                                    \
  }
// NOLINTEND(bugprone-macro-parentheses)

// Every vector register is the caller's to save, so a function of its own may overwrite them.
[[gnu::noinline]] void multiply_add_256() { TARRY_LOOP("vfmadd231ps", "ymm") }
[[gnu::noinline]] void multiply_add_512() { TARRY_LOOP("vfmadd231ps", "zmm") }
[[gnu::noinline]] void multiply_pairs() { TARRY_LOOP("vdpbf16ps", "zmm") }

/// Six registers of sums take turns, so that none waits for its own last product.
[[gnu::noinline]] void multiply_squares() {
  alignas(64) std::array<uint8_t, 64> shapes = {1};
  for (int square = 0; square < 8; ++square) {
    shapes[16 + 2 * square] = 64;
    shapes[48 + square] = kSquareRows;
  }
  asm volatile("ldtilecfg %0" : : "m"(shapes));
  for (int64_t trip = 0; trip < kTrips / kSquareRows; ++trip)
    asm volatile(".irp sum, 0,1,2,3,4,5\ntdpbf16ps %tmm6, %tmm7, %tmm\\sum\n.endr");
  asm volatile("tilerelease");
}

}  // namespace

double peak_flops(const microkernels::VectorUnit& unit, Dtype dtype, runtime::cpu::ThreadPool& pool,
                  int threads) {
  constexpr int64_t kLoopsEach = 16;
  if (!unit.fuses_multiply_add) fail("peak: the processor must have AVX2");
  const Dtype packed = unit.packed(dtype);
  const auto loop = unit.uses_amx(packed) ? multiply_squares
                    : packed == kBFloat16 ? multiply_pairs
                    : unit.has_avx512()   ? multiply_add_512
                                          : multiply_add_256;
  const double start = now();
  pool.share(kLoopsEach * threads, threads, [&](int64_t begin, int64_t end, int) {
    for (int64_t i = begin; i < end; ++i) loop();
  });
  const int64_t elements = unit.bytes / graph::info(packed).bytes;
  const int64_t vectors = unit.uses_amx(packed) ? kSquaresOfSums * kSquareRows : kSums;
  return static_cast<double>(2 * elements * vectors * kTrips * kLoopsEach * threads) /
         (now() - start);
}

}  // namespace tarry::benchmarks
