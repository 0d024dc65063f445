#include <array>

#include "runtime/cuda/cuda_device.h"
#include "runtime/cuda/thunk.h"

namespace tarry::runtime::cuda {

// A row names the ThunkKind that a file of this folder defines. The first to accept a call runs it.
#define TARRY_THUNKS(ROW)  \
  ROW(kMatmul)             \
  ROW(kConvolution)        \
  ROW(kFlashAttention)     \
  ROW(kFft)                \
  ROW(kCholesky)           \
  ROW(kLu)                 \
  ROW(kTriangularSolve)    \
  ROW(kQr)                 \
  ROW(kHouseholderProduct) \
  ROW(kEigh)               \
  ROW(kSvd)

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name
#define TARRY_DECLARE(kind) extern const ThunkKind kind;
#define TARRY_ADDRESS(kind) &kind,
// NOLINTEND(bugprone-macro-parentheses)

TARRY_THUNKS(TARRY_DECLARE)

std::span<const ThunkKind* const> thunk_table() {
  static constexpr std::array kTable = {TARRY_THUNKS(TARRY_ADDRESS)};
  return kTable;
}

bool has_thunk(const Target& target, const graph::Call& call) {
  return find_thunk(thunk_table(), target, call) != nullptr;
}

int64_t expected_workspace(const Target& target, const graph::Call& call) {
  const ThunkKind* kind = find_thunk(thunk_table(), target, call);
  return kind != nullptr && kind->expected_workspace != nullptr ? kind->expected_workspace(call)
                                                                : 0;
}

}  // namespace tarry::runtime::cuda
