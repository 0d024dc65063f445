#pragma once

// A *thunk* runs one kind of library call. Each back end has a table of them, a file each.

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include "executable/target.h"
#include "graph/call.h"
#include "graph/fail.h"
#include "support/lru_cache.h"

namespace tarry::runtime {

/// The first element of each of a call's operands, and then of each of its results.
using Addresses = std::span<std::byte* const>;

/// A row of a table. `Thunk` is the back end's base class, and `Context` is what its thunks may
/// use.
template <typename Thunk, typename Context>
struct ThunkKind {
  /// The name of the calls that it is offered, or empty for all.
  std::string_view call;
  /// The compiler asks this too, perhaps with no device, so it may not call the library.
  bool (*accepts)(const Target& target, const graph::Call& call);
  /// Does all that can be done, or can fail, before the addresses are known.
  std::unique_ptr<Thunk> (*prepare)(const graph::Call& call, Context& context);
  /// The workspace that a dry device sets aside, since it has no library to ask. Null for none.
  int64_t (*expected_workspace)(const graph::Call& call) = nullptr;
};

/// The first row that accepts the call, or null.
template <typename Kind>
const Kind* find_thunk(std::span<const Kind* const> table, const Target& target,
                       const graph::Call& call) {
  for (const Kind* kind : table) {
    if ((kind->call.empty() || kind->call == call.name) && kind->accepts(target, call)) return kind;
  }
  return nullptr;
}

/// The prepared thunks of one device. Equal calls share one, in any executable.
template <typename Thunk, typename Context>
class ThunkCache {
 public:
  using Table = std::span<const ThunkKind<Thunk, Context>* const>;

  ThunkCache(Table table, Target target, Context context)
      : table_(table), target_(std::move(target)), context_(std::move(context)) {}

  std::shared_ptr<Thunk> prepare(const graph::Call& call) {
    const graph::Hash hash = call.hash();
    if (const auto* known = thunks_.find(hash)) return *known;
    const auto* kind = find_thunk(table_, target_, call);
    if (kind == nullptr)
      fail("executable: {} has no thunk for its call of {}", target_.processor, call.name);
    return thunks_.insert(hash, kind->prepare(call, context_), 1);
  }

 private:
  static constexpr int64_t kMaxThunks = 1024;

  Table table_;
  Target target_;
  Context context_;
  LruCache<graph::Hash, std::shared_ptr<Thunk>> thunks_{kMaxThunks};
};

}  // namespace tarry::runtime
