#pragma once

#include <algorithm>
#include <cstdlib>
#include <string_view>
#include <vector>

#include "executable/custom_call.h"
#include "tests/inspection.h"

namespace tarry::test {

inline bool has_cudnn() { return session().device().target().has_feature("cudnn"); }
inline bool is_simulated() { return std::getenv("SIMULATED_GPU_PTX_DIR") != nullptr; }

inline std::vector<graph::Call> calls_of(const proto::Executable& plan, std::string_view name) {
  std::vector<graph::Call> calls;
  for (const proto::Executable::Step& step : plan.steps()) {
    if (step.has_call() && step.call().name() == name) calls.push_back(call_of(step.call()));
  }
  return calls;
}

/// The norm of the difference, over that of `expected`. NaN if `actual` has one.
inline double relative_error(const Tensor& actual, const Tensor& expected) {
  const NoGradGuard untracked;
  const Tensor wide = expected.to(kFloat32);
  return std::sqrt((actual.to(kFloat32) - wide).square().sum().item<double>() /
                   wide.square().sum().item<double>());
}

inline int64_t differences(const Tensor& a, const Tensor& b) {
  return (a != b).sum().item<int64_t>();
}

}  // namespace tarry::test
