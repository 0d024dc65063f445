#pragma once

#include <memory>

#include "graph/hash.h"
#include "runtime/lru_cache.h"

namespace tarry::runtime {

/// A device's plans for calls of a library, which its executables share.
template <typename Plan>
class PlanCache {
 public:
  /// `shape` must tell apart all plans that `make` could return.
  template <typename Make>
  std::shared_ptr<const Plan> find_or(const graph::Hash& shape, Make make) {
    if (const auto* known = plans_.find(shape)) return *known;
    return plans_.insert(shape, make(), 1);
  }

  /// Makes a plan that it lacks from `arguments`.
  template <typename... Arguments>
  std::shared_ptr<const Plan> find(const graph::Hash& shape, const Arguments&... arguments) {
    return find_or(shape, [&] { return std::make_shared<const Plan>(arguments...); });
  }

 private:
  static constexpr int64_t kMaxPlans = 1024;

  LruCache<graph::Hash, std::shared_ptr<const Plan>> plans_{kMaxPlans};
};

}  // namespace tarry::runtime
