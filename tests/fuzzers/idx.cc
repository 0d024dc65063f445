// The input is an IDX file, gzipped or not.

#include <functional>
#include <numeric>
#include <string>

#include "examples/fashion_mnist/idx_file.h"
#include "tests/fuzzers/target.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using tarry::test::require;
  const std::string path = tarry::test::as_file(data, size);
  for (const int rank : {1, 3}) {
    try {
      const fashion_mnist::IdxFile read(path, rank);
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
