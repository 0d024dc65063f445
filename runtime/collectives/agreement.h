#pragma once

#include <mutex>

#include "runtime/collectives/history.h"
#include "runtime/collectives/transport.h"

namespace tarry::runtime {

/// Makes sure that all ranks are at the same collective. No transport notices if they are not: they
/// hang, or mix up their buffers.
///
/// Until the collectives repeat, the ranks compare descriptions before each one. From then on a
/// rank that issues the expected one says nothing. A rank that issues another raises an alarm, and
/// starts a comparison. If all do that, they agree and go on. Otherwise the rest are stuck in the
/// expected one, find the alarm, and join the comparison, which fails on every rank.
///
/// Nothing here depends on where a rank cuts.
class Agreement {
 public:
  explicit Agreement(Transport& transport) : transport_(transport) {}

  /// Throws if the ranks differ. With `meets`, it returns only once all of them have come.
  void reach(const History::Entry& own, bool meets);
  /// For a rank that is stuck: a collective that it has started, and that another rank has refused.
  std::optional<History::Entry> disputed();
  void compare(const History::Entry& own);

 private:
  Transport& transport_;
  std::mutex turn_;
  History history_;
  int64_t next_place_ = 0;
  /// By the history's count.
  int64_t last_compared_ = -1;
};

}  // namespace tarry::runtime
