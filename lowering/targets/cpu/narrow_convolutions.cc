// One operand *slides* under the taps: the image, or for the image's gradient the output. It is
// padded, and then a single view of it has an axis for the taps and one for the places. The product
// of that view with the other operand is summed in the kernel that computes it.
//
// With a stride, an element of the image meets only some of the taps. The elements that meet the
// same ones are a *phase*, and each phase of the image's gradient is such a sum.

#include "lowering/targets/cpu/narrow_convolutions.h"

#include <array>
#include <numeric>

#include <mlir/IR/PatternMatch.h>

#include "lowering/targets/cpu/tiling.h"
#include "lowering/transforms/legalize/tensor_builder.h"
#include "lowering/transforms/passes.h"

namespace tarry::lowering::cpu {
namespace {

using graph::Convolution;
using graph::Layout;
using graph::Op;
using mlir::Value;

/// Evenly spaced indices along one axis of a tensor.
struct Steps {
  int64_t count;
  int64_t first = 0;
  int64_t step = 1;
};

/// Along one axis: the places and the taps of a phase, and where they meet the sliding operand.
struct Phase {
  Steps places;
  Steps taps;
  int64_t start;
  int64_t per_place;
  int64_t per_tap;

  graph::Span span() const {
    return Layout{
        .sizes = {places.count, taps.count}, .strides = {per_place, per_tap}, .offset = start}
        .span();
  }
};

llvm::SmallVector<Phase> phases_along(const Convolution& form, size_t axis) {
  const int64_t stride = form.stride[axis];
  const int64_t padding = form.padding[axis];
  const int64_t dilation = form.dilation[axis];
  const auto length_of = [&](Convolution::Part part) { return form.sizes[part][axis + 2]; };
  const int64_t taps = length_of(Convolution::kWeight);
  if (form.computed != Convolution::kImage) {
    return {{.places = {.count = length_of(Convolution::kOutput)},
             .taps = {.count = taps},
             .start = -padding,
             .per_place = stride,
             .per_tap = dilation}};
  }

  llvm::SmallVector<Phase> phases;
  const int64_t period = stride / std::gcd(stride, dilation);
  for (int64_t tap = 0; tap < std::min(taps, period); ++tap) {
    const int64_t met = tap * dilation - padding;
    const int64_t first = llvm::mod(met, stride);
    const int64_t count = llvm::divideCeilSigned(length_of(Convolution::kImage) - first, stride);
    if (count == 0) continue;
    phases.push_back({.places = {.count = count, .first = first, .step = stride},
                      .taps = {.count = llvm::divideCeilSigned(taps - tap, period),
                               .first = tap,
                               .step = period},
                      .start = (first - met) / stride,
                      .per_place = 1,
                      .per_tap = -period * dilation / stride});
  }
  return phases;
}

/// An axis of the products, and its stride in each of their factors.
struct Axis {
  int64_t size;
  int64_t sliding = 0;
  int64_t fixed = 0;
  bool is_spatial = false;
};
using Axes = llvm::SmallVector<Axis>;

class SlidingSums : TensorBuilder {
 public:
  explicit SlidingSums(ir::ConvolutionOp op)
      : TensorBuilder(op),
        form_(op.getConvolution()),
        dtype_(ir::type_of(op.getType()).dtype),
        wide_(graph::widened(dtype_)),
        filters_(form_.sizes[Convolution::kWeight][0] / form_.groups),
        channels_(form_.sizes[Convolution::kWeight][1]) {
    const bool is_image = form_.computed == Convolution::kImage;
    for (size_t axis = 0; axis < form_.rank(); ++axis) phases_.push_back(phases_along(form_, axis));
    pad(convert(op.getOperand(is_image ? 1 : 0), wide_));
    fixed_ = convert(op.getOperand(is_image ? 0 : 1), wide_);
  }

  Value run() {
    const Dims& result = form_.sizes[form_.computed];
    Value sums = constant(dtype_, 0, result);
    Dims counts;
    for (const auto& along : phases_) counts.push_back(std::ssize(along));
    const Layout numbers = Layout::dense(counts);
    for (int64_t number = 0; number < numbers.numel(); ++number) {
      llvm::SmallVector<Phase> phase;
      for (auto [along, count, step] : llvm::zip(phases_, counts, numbers.strides))
        phase.push_back(along[number / step % count]);
      if (form_.computed == Convolution::kWeight) return convert(sum_over_places(phase), dtype_);

      Layout places = Layout::dense(result);
      for (auto [axis, along] : llvm::enumerate(phase)) {
        places.sizes[axis + 2] = along.places.count;
        places.offset += along.places.first * places.strides[axis + 2];
        places.strides[axis + 2] *= along.places.step;
      }
      sums = update(sums, places, convert(sum_over_taps(phase), dtype_));
    }
    return sums;
  }

 private:
  void pad(Value operand) {
    Dims padded = sizes(operand);
    for (auto [axis, along] : llvm::enumerate(phases_)) {
      graph::Span all{.end = padded[axis + 2]};
      for (const Phase& phase : along)
        all = {std::min(all.begin, phase.span().begin), std::max(all.end, phase.span().end)};
      padded[axis + 2] = all.end - all.begin;
      margins_.push_back(-all.begin);
    }
    sliding_ = operand;
    if (padded == sizes(operand)) return;

    const auto with_margins = [&](Value middle, const Dims& whole) {
      Layout interior = Layout::dense(whole);
      interior.sizes = sizes(middle);
      for (auto [axis, margin] : llvm::enumerate(margins_))
        interior.offset += margin * interior.strides[axis + 2];
      return update(constant(wide_, 0, whole), interior, middle);
    };
    sliding_ = with_margins(operand, padded);
    Dims plane = sizes(operand);
    plane[0] = plane[1] = padded[0] = padded[1] = 1;
    inside_ = with_margins(constant(wide_, 1, plane), padded);
  }

  Value sum_over_taps(llvm::ArrayRef<Phase> phase) {
    const Dims x = Layout::dense(sizes(sliding_)).strides;
    const Dims w = Layout::dense(sizes(fixed_)).strides;
    Axis made{.size = filters_, .fixed = w[0]};
    Axis summed{.size = channels_, .fixed = w[1]};
    if (form_.computed == Convolution::kImage) std::swap(made, summed);
    summed.sliding = x[1];

    Axes axes = {{.size = sizes(sliding_)[0], .sliding = x[0]},
                 {.size = form_.groups, .sliding = summed.size * x[1], .fixed = filters_ * w[0]},
                 made,
                 summed};
    const size_t first = axes.size() - 1;
    int64_t first_tap = 0;
    for (auto [axis, along] : llvm::enumerate(phase)) {
      axes.push_back({along.taps.count, along.per_tap * x[axis + 2], along.taps.step * w[axis + 2],
                      /*is_spatial=*/true});
      first_tap += along.taps.first * w[axis + 2];
    }
    const size_t last = axes.size();
    for (auto [axis, along] : llvm::enumerate(phase))
      axes.push_back({along.places.count, along.per_place * x[axis + 2], 0, /*is_spatial=*/true});
    return sum_of_products(phase, axes, first_tap, first, last);
  }

  /// Each row is summed for every tap while it is in the cache, and then the rows' sums are added.
  Value sum_over_places(llvm::ArrayRef<Phase> phase) {
    const Dims x = Layout::dense(sizes(sliding_)).strides;
    const Dims y = Layout::dense(sizes(fixed_)).strides;
    Axes axes = {{.size = sizes(sliding_)[0], .sliding = x[0], .fixed = y[0]}};
    for (auto [axis, along] : llvm::enumerate(phase)) {
      axes.push_back(
          {along.places.count, along.per_place * x[axis + 2], y[axis + 2], /*is_spatial=*/true});
    }
    const Axis row = axes.pop_back_val();
    axes.append({{.size = form_.groups, .sliding = channels_ * x[1], .fixed = filters_ * y[1]},
                 {.size = filters_, .fixed = y[1]},
                 {.size = channels_, .sliding = x[1]}});
    for (auto [axis, along] : llvm::enumerate(phase))
      axes.push_back({along.taps.count, along.per_tap * x[axis + 2], 0, /*is_spatial=*/true});
    axes.push_back(row);

    const Value rows = sum_of_products(phase, axes, 0, axes.size() - 1, axes.size());
    const Dims& weight = form_.sizes[Convolution::kWeight];
    const int64_t count = graph::numel(weight);
    return reshape(reduce(Op::Sum, reshape(rows, {graph::numel(sizes(rows)) / count, count}), 0),
                   weight);
  }

  /// Over the axes from `first` up to `last`.
  Value sum_of_products(llvm::ArrayRef<Phase> phase, const Axes& axes, int64_t fixed_offset,
                        size_t first, size_t last) {
    Layout sliding;
    for (auto [axis, along] : llvm::enumerate(phase))
      sliding.offset = sliding.offset * sizes(sliding_)[axis + 2] + margins_[axis] + along.start;
    Layout plane = sliding;
    Layout fixed{.offset = fixed_offset};
    // The elements in the axes before those, in those, and after them.
    Dims space = {1, 1, 1};
    for (auto [number, axis] : llvm::enumerate(axes)) {
      if (axis.size == 1) continue;
      space[number < first ? 0 : number < last ? 1 : 2] *= axis.size;
      for (Layout* layout : {&sliding, &plane, &fixed}) layout->sizes.push_back(axis.size);
      sliding.strides.push_back(axis.sliding);
      plane.strides.push_back(axis.is_spatial ? axis.sliding : 0);
      fixed.strides.push_back(axis.fixed);
    }
    Value products = map(Op::Mul, {view(sliding_, sliding), view(fixed_, fixed)});
    if (inside_) {
      // The padding has no terms, so that its zeros make no NaN of an infinity.
      const Value zero = constant(wide_, 0);
      products = map(Op::Where, {map(Op::Eq, {view(inside_, plane), zero}), zero, products});
    }
    return reduce(Op::Sum, reshape(products, space), 1);
  }

  Convolution form_;
  /// The result's, and that of the sums.
  Dtype dtype_;
  Dtype wide_;
  /// In a group.
  int64_t filters_;
  int64_t channels_;
  /// By axis.
  llvm::SmallVector<llvm::SmallVector<Phase>, 3> phases_;
  Dims margins_;
  Value sliding_;
  Value fixed_;
  /// One channel of `sliding_`, with ones for its elements. It is null if there is no padding.
  Value inside_;
};

/// Whether the thunk would leave most of its lanes idle. It fills them with a group's channels, or
/// over up to two axes with whole groups, if those have one channel and filter or two of each. A
/// *pair* is a filter and a channel that it reads.
bool idles_lanes(const Convolution& form) {
  constexpr int64_t kFewGroups = 8;
  constexpr int64_t kFewChannels = 12;
  constexpr int64_t kFewPairs = 16;
  constexpr int64_t kFewPairsInGroup = 4;
  const auto& [image, weight, output] = form.sizes;
  const int64_t pairs = weight[0] * weight[1];
  if (image[1] == output[1] && weight[1] <= 2 && form.rank() < 3) return image[1] <= kFewGroups;
  return pairs <= kFewPairsInGroup * form.groups ||
         (pairs <= kFewPairs && std::max(image[1], output[1]) <= kFewChannels);
}

/// Whether the rows fill vectors, and the kernels and their temporaries stay few and small.
bool suits_sums(const Convolution& form) {
  constexpr int64_t kShortestRow = 24;
  constexpr int64_t kLongestStride = 4;
  constexpr int64_t kMostPhases = 16;
  constexpr int64_t kMostTerms = 2048;
  const auto& [image, weight, output] = form.sizes;
  if (output.back() < kShortestRow || form.stride.back() > kLongestStride ||
      graph::numel(form.stride) > kMostPhases || graph::numel(weight) / form.groups > kMostTerms)
    return false;
  const int64_t sums_for_row = graph::numel(weight) / weight[0];
  if (form.computed == Convolution::kWeight && sums_for_row > 2 * output.back()) return false;

  const auto is_axis = [](int64_t size) { return size > 1; };
  size_t axes = llvm::count_if(
      std::array{output[0], form.groups, weight[0] / form.groups, weight[1]}, is_axis);
  for (size_t axis = 0; axis < form.rank(); ++axis) {
    if (std::max(form.reach(axis), form.padding[axis]) > image[axis + 2]) return false;
    const int64_t places = (form.computed == Convolution::kImage ? image : output)[axis + 2];
    axes += llvm::count_if(std::array{weight[axis + 2], places}, is_axis);
  }
  return axes <= Dims::kMaxRank;
}

}  // namespace

bool is_narrow(const Convolution& form) { return idles_lanes(form) && suits_sums(form); }

mlir::LogicalResult expand_narrow_convolutions(mlir::func::FuncOp function) {
  bool changed = false;
  for (auto op : llvm::to_vector(function.getOps<ir::ConvolutionOp>())) {
    if (!is_narrow(op.getConvolution())) continue;
    mlir::IRRewriter(op).replaceOp(op, SlidingSums(op).run());
    changed = true;
  }
  return changed ? simplify(function, longest_run, /*sorts_scatter=*/nullptr) : mlir::success();
}

}  // namespace tarry::lowering::cpu
