#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "executable/microkernels.h"
#include "runtime/cpu/gemm/contraction.h"
#include "runtime/cpu/workspace.h"

namespace tarry::runtime::cpu {

/// Some runs of memory. For an operand that is not regular it is only a guess.
struct Region {
  const std::byte* first = nullptr;
  int64_t step = 0;
  int64_t runs = 0;
  int64_t bytes = 0;

  static Region of(const Matrices& x, const std::byte* matrix, graph::Span lines,
                   graph::Span depth) {
    if (!x.along_depth) std::swap(lines, depth);
    if (x.windows) {
      constexpr int64_t kRun = 4 * microkernels::Tile::kHintBytes;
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
    const auto run_at = [&](int64_t at) { return (at - whole.begin) * runs / length_of(whole); };
    const int64_t begin = run_at(part.begin);
    return {first + begin * step, step, run_at(part.end) - begin, bytes};
  }

  /// Starts to bring all of it into the cache, for code that has no tile to give it to.
  void fetch() const {
    for (int64_t run = 0; run < runs; ++run) {
      for (int64_t byte = 0; byte < bytes; byte += kLineBytes)
        __builtin_prefetch(first + run * step + byte, /*rw=*/0, /*locality=*/2);
    }
  }
};

/// What tiles fetch while they multiply.
class Hints {
  using Tile = microkernels::Tile;

 public:
  /// It takes as many as there is time for. `idle` is fetched when they run out.
  Hints(int64_t most, const std::byte* idle) : most_(std::min(most, kMost)), idle_(idle) {}

  void add(const Region& region) {
    const int64_t each = count_of(region.bytes, Tile::kHintBytes);
    int64_t count = count_;
    for (int64_t run = 0; run < region.runs && count + each <= most_; ++run, count += each) {
      // Whole batches are a few vector stores, and the next run overwrites what they have too many.
      const auto first = reinterpret_cast<uintptr_t>(region.first + run * region.step);
#pragma clang loop unroll(disable)
      for (int64_t i = 0; i < each; i += kBatch) {
        const Batch batch = first + i * Tile::kHintBytes + Batch{0, 1, 2, 3} * Tile::kHintBytes;
        std::memcpy(static_cast<void*>(&addresses_[count + i]), &batch, sizeof(batch));
      }
    }
    count_ = count;
  }

  /// The tile has time for so many, and the next one goes on from there.
  void give_to(Tile::Arguments& arguments, int64_t time) {
    addresses_[count_] = idle_;
    arguments.hints = &addresses_[std::exchange(given_, std::min(given_ + time, count_))];
    arguments.last_hint = &addresses_[count_];
  }

 private:
  static constexpr int64_t kMost = 1023;
  static constexpr int64_t kBatch = 4;
  using Batch = uintptr_t __attribute__((ext_vector_type(kBatch)));

  int64_t most_;
  const std::byte* idle_;
  int64_t count_ = 0;
  int64_t given_ = 0;
  std::array<const std::byte*, kMost + kBatch> addresses_;
};

}  // namespace tarry::runtime::cpu
