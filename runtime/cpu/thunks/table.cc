#include <array>

#include "runtime/cpu/cpu_device.h"
#include "runtime/cpu/thunk.h"

namespace tarry::runtime::cpu {

// A row names the ThunkKind that a file of this folder defines. The first to accept a call runs it.
#define TARRY_THUNKS(ROW) \
  ROW(kMatmul)            \
  ROW(kGroupedMatmul)     \
  ROW(kConvolution)       \
  ROW(kAttention)         \
  ROW(kRoutine)           \
  ROW(kScan)              \
  ROW(kSort)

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

}  // namespace tarry::runtime::cpu
