// One thread takes each segment, so no place is written twice and no atomics are needed. The sort
// is stable, so that thread adds the values in the order of the axis, as the CPU does.
//
// A long segment would leave it too much to do. So wherever 64 aligned entries lie in one segment,
// an earlier launch has summed their values, and likewise wherever 64 such sums do:
//
//   level 1              |    x    |    x    |
//   values     . . x x x | . . . . | . . . . | x . . .       a segment adds the items marked x

#include "lowering/targets/cuda/custom/emitters.h"
#include "lowering/targets/cuda/custom/entries.h"

namespace tarry::lowering::cuda {
namespace {

using graph::kInner;
using graph::kOuter;
using mlir::Value;

/// So many of a thread's loads are in flight at once.
constexpr int kBatch = 8;

/// A thread's line of the entries, the values and the partial sums.
class SegmentWalker {
 public:
  /// A line has `steps` threads.
  SegmentWalker(const CustomKernelBuilder& kernel, const Segments<Expr>& options, Expr piece,
                Expr steps)
      : kernel_(kernel),
        entries_(kernel, options.is_wide),
        sorted_(kernel.tensors().front()),
        levels_(kernel.tensors().drop_front().drop_back()),
        result_(kernel.tensors().back()),
        lanes_(options.has_lanes ? kScatterLanes : 0),
        bound_(options.bound) {
    const int lines_each = std::max(lanes_, 1);
    const Expr across = result_.sizes[kInner] / lines_each;
    const Expr number = piece * kCustomThreads + kernel.thread().wide();
    inner_ = number % across * lines_each;
    step_ = number / across % steps;
    outer_ = number / across / steps;
  }

  void emit_sum() const {
    const size_t level = levels_.size() - 1;
    emit_if(kernel_.b, outer_ < result_.sizes[kOuter], [&] {
      const int64_t entries_each = int64_t{1} << (kSumBits * (level + 1));
      const Expr place = key(step_ * entries_each);
      emit_if(kernel_.b, (place == key((step_ + 1) * entries_each - 1)) & (place < bound_), [&] {
        const Expr first = step_ << kSumBits;
        const Expr sum = add_items(item(level, first), level, first + 1, (step_ + 1) << kSumBits);
        kernel_.store(sum, elements(result_, step_));
      });
    });
  }

  void emit_scatter(bool adds, bool apart) const {
    emit_if(kernel_.b, outer_ < result_.sizes[kOuter], [&] {
      const Expr place = key(step_);
      const Expr is_taken = ~is_in_segment(adds ? step_ - 1 : step_ + 1, place) & (place < bound_);
      emit_if(kernel_.b, is_taken, [&] {
        const Elements target = elements(result_, place);
        if (!adds) return kernel_.store(item(0, step_), target);
        const Expr base = kernel_.load(target);
        const Expr sum = add_range(apart ? base.like(0) : base, 0, step_, segment_end(place));
        kernel_.store(apart ? base + sum : sum, target);
      });
    });
  }

 private:
  Elements elements(const Lines& tensor, Expr step) const {
    return tensor.at(tensor.position(outer_, step, inner_), lanes_);
  }

  Expr entry(Expr step) const {
    return kernel_.load(
        entries_.at(sorted_, sorted_.position(outer_, step * entries_.words(), inner_)));
  }
  Expr key(Expr step) const { return entries_.key(entry(step)); }

  /// The step may lie outside the line.
  Expr is_in_segment(Expr step, Expr place) const {
    const Expr inside = step.max(0).min(entries_.count(sorted_) - 1);
    return (inside == step) & (key(inside) == place);
  }

  /// Most segments are short, so the search first doubles its reach until it has left this one.
  Expr segment_end(Expr place) const {
    const auto holds = [&](Expr step) { return is_in_segment(step, place); };
    const Expr reach = kernel_.expr(emit_while(
        kernel_.b, {step_.like(1)}, [&](const Carried& so_far) { return holds(step_ + so_far[0]); },
        [&](const Carried& so_far) { return Carried{kernel_.expr(so_far[0]) * 2}; })[0]);
    return kernel_.partition_point(step_ + reach / 2 + 1, step_ + reach, holds);
  }

  Expr item(size_t level, Expr step) const {
    if (level > 0) return kernel_.load(elements(levels_[level], step));
    return kernel_.convert(kernel_.load(elements(levels_[0], entries_.position(entry(step)))),
                           result_.type);
  }

  Expr add_items(Expr sum, size_t level, Expr begin, Expr end) const {
    const Expr rest = end - (end - begin) % kBatch;
    const auto add = [&](Expr from, Expr to, int batch) {
      return emit_loop(kernel_.b, from, to, batch, {sum}, [&](Value first, const Carried& so_far) {
        Expr total = kernel_.expr(so_far[0]);
        for (int k = 0; k < batch; ++k) total = total + item(level, kernel_.expr(first) + k);
        return Carried{total};
      })[0];
    };
    sum = kernel_.expr(add(begin, rest, kBatch));
    return kernel_.expr(add(rest, end, 1));
  }

  /// The same, but it takes from the level above whatever that has summed.
  Expr add_range(Expr sum, size_t level, Expr begin, Expr end) const {
    if (level + 1 == levels_.size()) return add_items(sum, level, begin, end);
    const Expr first_above = begin.ceil_div(1 << kSumBits);
    const Expr end_above = end >> kSumBits;
    const Expr left_end = (first_above << kSumBits).min(end);
    sum = add_items(sum, level, begin, left_end);
    return kernel_.expr(emit_if(kernel_.b, left_end < end, {sum}, [&] {
      const Expr more = add_range(sum, level + 1, first_above, end_above);
      return Carried{add_items(more, level, end_above << kSumBits, end)};
    })[0]);
  }

  const CustomKernelBuilder& kernel_;
  Entries entries_;
  const Lines& sorted_;
  /// The values are level zero.
  llvm::ArrayRef<Lines> levels_;
  const Lines& result_;
  /// Zero for scalars.
  int lanes_;
  Expr bound_;
  Expr outer_;
  Expr step_;
  Expr inner_;
};

}  // namespace

void emit_sum_segments(CustomKernelBuilder& kernel, Expr piece) {
  kernel.favor_occupancy();
  SegmentWalker(kernel, kernel.options<SumSegments>(), piece, kernel.tensors().back().length())
      .emit_sum();
}

void emit_scatter_segments(CustomKernelBuilder& kernel, Expr piece) {
  kernel.favor_occupancy();
  const auto [segments, adds, apart] = kernel.options<ScatterSegments>();
  SegmentWalker(kernel, segments, piece, kernel.tensors()[1].length()).emit_scatter(adds, apart);
}

}  // namespace tarry::lowering::cuda
