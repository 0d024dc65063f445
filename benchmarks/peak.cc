#include "benchmarks/peak.h"

#include "graph/fail.h"
#include "support/clock.h"

namespace tarry::benchmarks {
namespace {

constexpr int64_t kTrips = 1 << 16;
constexpr int kSums = 14;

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

}  // namespace

double peak_flops(const microkernels::VectorUnit& unit, Dtype dtype, runtime::cpu::ThreadPool& pool,
                  int threads) {
  constexpr int64_t kLoopsEach = 16;
  if (!unit.fuses_multiply_add) fail("peak: the processor must have AVX2");
  const Dtype packed = unit.packed(dtype);
  const auto loop = packed == kBFloat16 ? multiply_pairs
                    : unit.bytes == 64  ? multiply_add_512
                                        : multiply_add_256;
  const double start = now();
  pool.share(kLoopsEach * threads, threads, [&](int64_t begin, int64_t end, int) {
    for (int64_t i = begin; i < end; ++i) loop();
  });
  const int64_t elements = unit.bytes / graph::info(packed).bytes;
  return static_cast<double>(2 * elements * kSums * kTrips * kLoopsEach * threads) /
         (now() - start);
}

}  // namespace tarry::benchmarks
