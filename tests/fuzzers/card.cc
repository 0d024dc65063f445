// The input is the file that `dry:FILE` names.

#include "executable/card.h"

#include <cmath>
#include <string>
#include <utility>

#include <sys/mman.h>
#include <unistd.h>

#include "tarry/error.h"
#include "tests/fuzzers/target.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using tarry::test::require;
  static const int file = memfd_create("input", 0);
  require(ftruncate(file, 0) == 0 && std::cmp_equal(pwrite(file, data, size, 0), size),
          "the input is written");
  try {
    const tarry::Card card = tarry::Card::named("/proc/self/fd/" + std::to_string(file));
    require(card.memory_bytes > 0 && card.launch_seconds >= 0, "its sizes are possible");
    for (const auto& [dtype, rate] : card.flops_per_second)
      require(std::isfinite(rate) && rate > 0, "its rates give times");
  } catch (const tarry::Error&) {
    return 0;
  }
  return 0;
}
