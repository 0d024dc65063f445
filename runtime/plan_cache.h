#pragma once

#include <memory>

#include "graph/hash.h"
#include "runtime/lru_cache.h"

namespace tarry::runtime {

/// A device's plans for calls of a library, which its executables share.
template <typename Plan>
class PlanCache {
 public:
  /// Makes a plan that it lacks from `arguments`. `shape` must tell all of those apart.
  template <typename... Arguments>
  std::shared_ptr<const Plan> find(const graph::Hash& shape, const Arguments&... arguments) {
    if (const auto* known = plans_.find(shape)) return *known;
    return plans_.insert(shape, std::make_shared<const Plan>(arguments...), 1);
  }

 private:
  static constexpr int64_t kMaxPlans = 1024;

  LruCache<graph::Hash, std::shared_ptr<const Plan>> plans_{kMaxPlans};
};

}  // namespace tarry::runtime
