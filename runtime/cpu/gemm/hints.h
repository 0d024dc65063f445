#pragma once

#include <array>
#include <utility>

#include "executable/microkernels.h"
#include "runtime/cpu/gemm/contraction.h"
#include "runtime/cpu/workspace.h"

namespace tarry::runtime::cpu {

/// Some runs of memory. For an operand that is not regular it is only a guess.
struct Region : microkernels::Runs {
  static Region of(const Matrices& x, const std::byte* matrix, graph::Span lines,
                   graph::Span depth) {
    if (!x.along_depth) std::swap(lines, depth);
    if (x.windows) {
      constexpr int64_t kRun = 4 * microkernels::Hints::kBytes;
      const graph::Span met = x.windows->newly_met(lines);
      return {matrix + met.begin * x.element_bytes(), kRun,
              count_of(length_of(met) * x.element_bytes(), kRun), kRun};
    }
    if (!x.is_regular()) return {};
    return {matrix + lines.begin * x.step() + depth.begin * x.element_bytes(), x.step(),
            length_of(lines), length_of(depth) * x.element_bytes()};
  }

  /// The share of it that goes with `part` of `whole`.
  Region share(graph::Span part, graph::Span whole) const {
    const auto run_at = [&](int64_t at) { return (at - whole.begin) * count / length_of(whole); };
    const int64_t begin = run_at(part.begin);
    return {first + begin * step, step, run_at(part.end) - begin, bytes};
  }
};

/// What tiles fetch while they multiply, in order, for as long as they have time.
class Hints : public microkernels::Hints {
 public:
  Hints() { runs = regions_.data(); }
  Hints(const Hints&) = delete;

  void add(const Region& region) {
    if (region.count == 0 || size_ == kMost) return;
    regions_[size_++] = region;
  }

 private:
  static constexpr size_t kMost = 7;

  std::array<microkernels::Runs, kMost + 1> regions_;
  size_t size_ = 0;
};

}  // namespace tarry::runtime::cpu
