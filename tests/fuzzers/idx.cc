// The input is an IDX file, gzipped or not.

#include <functional>
#include <numeric>
#include <string>
#include <utility>

#include <sys/mman.h>
#include <unistd.h>

#include "examples/fashion_mnist/idx_file.h"
#include "tests/fuzzers/target.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using tarry::test::require;
  static const int file = memfd_create("input", 0);
  require(ftruncate(file, 0) == 0 && std::cmp_equal(pwrite(file, data, size, 0), size),
          "the input is written");
  for (const int rank : {1, 3}) {
    try {
      const fashion_mnist::IdxFile read("/proc/self/fd/" + std::to_string(file), rank);
      require(std::ssize(read.sizes) == rank && !read.bytes.empty(), "it has that rank, and data");
      require(std::reduce(read.sizes.begin(), read.sizes.end(), int64_t{1}, std::multiplies()) ==
                  std::ssize(read.bytes),
              "its data fill its sizes");
    } catch (const std::runtime_error&) {
      continue;
    }
  }
  return 0;
}
