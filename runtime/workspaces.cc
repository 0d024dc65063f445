// A workspace is asked of the thunk at load, and is no operand of its call. Its size depends on the
// library's version, and a cached executable must not.

#include "runtime/workspaces.h"

#include <algorithm>
#include <utility>
#include <vector>

#include <llvm/Support/MathExtras.h>

namespace tarry::runtime {
namespace {

constexpr int64_t kAlignment = 256;
/// For less, it is not worth going through the temporaries.
constexpr int64_t kLeastBytesInArena = int64_t{32} << 20;

int64_t aligned(int64_t bytes) { return static_cast<int64_t>(llvm::alignTo(bytes, kAlignment)); }

}  // namespace

int64_t Workspaces::place(int step, int64_t bytes) {
  if (bytes <= std::max(kLeastBytesInArena, extra_bytes_)) {
    extra_bytes_ = std::max(extra_bytes_, aligned(bytes));
    return executable_.arena_bytes();
  }
  std::vector<std::pair<int64_t, int64_t>> in_use;
  for (const proto::Executable::Temporary& value : executable_.temporaries()) {
    if (std::cmp_less_equal(value.first_step(), step) &&
        std::cmp_less_equal(step, value.last_step()))
      in_use.emplace_back(value.offset(), aligned(value.offset() + value.bytes()));
  }
  std::ranges::sort(in_use);
  int64_t offset = 0;
  for (const auto& [begin, end] : in_use) {
    if (begin >= offset + bytes) break;
    offset = std::max(offset, end);
  }
  extra_bytes_ = std::max(extra_bytes_, aligned(offset + bytes) - executable_.arena_bytes());
  return offset;
}

}  // namespace tarry::runtime
