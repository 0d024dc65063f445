// A *tap* is one position in the window. What it meets, over all places of the window, is a strided
// slice of the padded image, and the *patches* are all of those slices. In each group, then:
//
//   output [filters, samples x places] = weight [filters, channels x taps] patches
//
// The weight is the same matmul taken the other way. The image gets each tap's share added into
// its slice.

#include "lowering/transforms/legalize/expansions.h"
#include "lowering/transforms/legalize/tensor_builder.h"

namespace tarry::lowering {
namespace {

using graph::Convolution;
using graph::Layout;
using mlir::Value;

Layout with_axis(const Layout& layout, size_t position, int64_t size, int64_t stride) {
  return {.sizes = graph::with_inserted(layout.sizes, position, size),
          .strides = graph::with_inserted(layout.strides, position, stride),
          .offset = layout.offset};
}

class PatchMatmuls : TensorBuilder {
 public:
  explicit PatchMatmuls(ir::ConvolutionOp op)
      : TensorBuilder(op),
        form_(op.getConvolution()),
        dtype_(ir::type_of(op.getType()).dtype),
        padded_(form_.sizes[Convolution::kImage]) {
    for (auto [part, operand] : llvm::zip(form_.operands(), op.getOperands()))
      known_[part] = operand;
    for (size_t axis = 0; axis < form_.rank(); ++axis) padded_[axis + 2] += 2 * form_.padding[axis];
  }

  Value run() {
    const Dims& result = form_.sizes[form_.computed];
    switch (form_.computed) {
      case Convolution::kOutput:
        return view(multiply(weight(), patches(), dtype_),
                    Layout::dense(Layout::dense(result).transposed(0, 1).sizes).transposed(0, 1));
      case Convolution::kWeight:
        return reshape(multiply(output(), transposed(patches()), dtype_), result);
      case Convolution::kImage:
        return overlaid(multiply(transposed(weight()), output(), form_.precision.accumulator));
    }
    llvm_unreachable("a convolution has three parts");
  }

 private:
  Value multiply(Value a, Value b, Dtype result) {
    return matmul(a, b, result, form_.precision.tf32);
  }

  /// `x`, whose first axis holds every group's rows, as one matrix for each group.
  Value matrices(Value x, int64_t rows) {
    return reshape(x, {form_.groups, rows, graph::numel(sizes(x)) / form_.groups / rows});
  }
  int64_t filters() const { return form_.sizes[Convolution::kWeight][0] / form_.groups; }
  int64_t taps() const {
    return graph::product(form_.sizes[Convolution::kWeight], 2, padded_.size());
  }

  Value weight() { return matrices(known_[Convolution::kWeight], filters()); }
  Value output() {
    return matrices(view(known_[Convolution::kOutput],
                         Layout::dense(form_.sizes[Convolution::kOutput]).transposed(0, 1)),
                    filters());
  }

  /// Where the image lies in the padded one.
  Layout interior() const {
    Layout layout = Layout::dense(padded_);
    layout.sizes = form_.sizes[Convolution::kImage];
    for (size_t axis = 0; axis < form_.rank(); ++axis)
      layout.offset += form_.padding[axis] * layout.strides[axis + 2];
    return layout;
  }

  /// The first tap's slice: [samples, channels, places ...].
  Layout places() const {
    Layout layout = Layout::dense(padded_);
    for (size_t axis = 0; axis < form_.rank(); ++axis) {
      layout.sizes[axis + 2] = form_.sizes[Convolution::kOutput][axis + 2];
      layout.strides[axis + 2] *= form_.stride[axis];
    }
    return layout;
  }

  /// Where each tap's slice starts.
  Layout starts() const {
    Layout layout;
    for (size_t axis = 0; axis < form_.rank(); ++axis) {
      layout.sizes.push_back(form_.sizes[Convolution::kWeight][axis + 2]);
      layout.strides.push_back(graph::product(padded_, axis + 3, padded_.size()) *
                               form_.dilation[axis]);
    }
    return layout;
  }

  Value patches() {
    const Value image = known_[Convolution::kImage];
    const Value padded = update(constant(ir::type_of(image).dtype, 0, padded_), interior(), image);
    Layout layout = places().transposed(0, 1);
    const Layout window = starts();
    for (size_t axis = 0; axis < window.rank(); ++axis)
      layout = with_axis(layout, axis + 1, window.sizes[axis], window.strides[axis]);
    return matrices(view(padded, layout), padded_[1] / form_.groups * taps());
  }

  Value overlaid(Value shares) {
    Layout share = Layout::dense(places().transposed(0, 1).sizes).transposed(0, 1);
    share.strides[1] *= taps();
    const Value zeros = constant(form_.precision.accumulator, 0, padded_);
    return convert(view(add_shares(zeros, places(), shares, share, 0), interior()), dtype_);
  }

  /// For each tap along the axes from `axis` on. Taps whose slices never meet are added at once,
  /// so the layouts grow to [samples, channels, places, taps, places, taps ...].
  Value add_shares(Value sum, const Layout& slice, Value shares, const Layout& share, size_t axis) {
    if (axis == form_.rank()) return add_into(sum, slice, view(shares, share));
    const Layout window = starts();
    const int64_t together = taps_that_lie_apart(form_)[axis];
    const int64_t between_shares =
        Layout::dense(window.sizes).strides[axis] * (places().numel() / padded_[1]);
    for (int64_t first = 0; first < window.sizes[axis]; first += together) {
      const auto of_taps = [&](const Layout& layout, int64_t stride) {
        const int64_t count = std::min(together, window.sizes[axis] - first);
        Layout taps = with_axis(layout, 2 * axis + 3, count, stride);
        taps.offset += first * stride;
        return taps;
      };
      sum = add_shares(sum, of_taps(slice, window.strides[axis]), shares,
                       of_taps(share, between_shares), axis + 1);
    }
    return sum;
  }

  Convolution form_;
  /// The result's.
  Dtype dtype_;
  Dims padded_;
  std::array<Value, 3> known_;
};

}  // namespace

Dims taps_that_lie_apart(const Convolution& form) {
  Dims counts;
  for (size_t axis = 0; axis < form.rank(); ++axis) {
    const int64_t taps = form.sizes[Convolution::kWeight][axis + 2];
    const int64_t in_stride = std::clamp<int64_t>(form.stride[axis] / form.dilation[axis], 1, taps);
    counts.push_back(form.sizes[Convolution::kOutput][axis + 2] == 1 ? taps : in_stride);
  }
  return counts;
}

Value expand_convolution(ir::ConvolutionOp op) { return PatchMatmuls(op).run(); }

}  // namespace tarry::lowering
