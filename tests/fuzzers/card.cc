// The input is the file that `dry:FILE` names.

#include "executable/card.h"

#include <cmath>
#include <string>

#include "tarry/error.h"
#include "tests/fuzzers/target.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using tarry::test::require;
  const std::string path = tarry::test::as_file(data, size);
  try {
    const tarry::Card card = tarry::Card::named(path);
    require(card.memory_bytes > 0 && card.launch_seconds >= 0, "its sizes are possible");
    for (const auto& [dtype, rate] : card.flops_per_second)
      require(std::isfinite(rate) && rate > 0, "its rates give times");
  } catch (const tarry::Error&) {
    return 0;
  }
  return 0;
}
