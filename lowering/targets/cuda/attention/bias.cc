// cuDNN is never given an infinite bias. Its backward pass makes NaNs of a row that is wholly
// hidden.

#include "lowering/targets/cuda/attention/bias.h"

#include <limits>

#include <mlir/IR/Matchers.h>

namespace tarry::lowering::cuda {
namespace {

using graph::Layout;
using graph::Op;
using mlir::Value;

/// The search for a mask's own shape visits this many ops at most.
constexpr int kMaxOps = 64;

/// The layout with size one along each axis that it does not move along.
Layout without_repeats(Layout layout) {
  for (size_t axis = 0; axis < layout.rank(); ++axis) {
    if (layout.strides[axis] == 0) layout.sizes[axis] = 1;
  }
  return layout;
}

/// Computes `value`, as it is read through `read`, once for each element that can differ. An op on
/// broadcast operands is written again before they are broadcast.
Value unbroadcast(TensorBuilder& b, Value value, const Layout& read, int& ops_left) {
  Layout distinct = without_repeats(read);
  if (--ops_left < 0) return b.view(value, distinct);
  if (mlir::isa_and_present<ir::ConstantOp, ir::SplatOp>(value.getDefiningOp())) {
    for (int64_t& size : distinct.sizes) size = 1;
  } else if (auto view = value.getDefiningOp<ir::ViewOp>()) {
    if (const std::optional<Layout> inner = compose(view.getLayout().getValue(), distinct)) {
      if (!view.getOffset()) return unbroadcast(b, view.getBase(), *inner, ops_left);
      distinct.sizes = without_repeats(*inner).sizes;
    }
  } else if (auto map = value.getDefiningOp<ir::MapOp>()) {
    llvm::SmallVector<Value, 3> inputs;
    Dims joint;
    for (const Value input : map.getInputs()) {
      inputs.push_back(unbroadcast(b, input, distinct, ops_left));
      joint = graph::broadcast_sizes("attention", joint, TensorBuilder::sizes(inputs.back()));
    }
    if (graph::numel(joint) < distinct.numel()) {
      return map.getPrimitive() == Op::Convert ? b.convert(inputs[0], ir::type_of(value).dtype)
                                               : b.map(map.getPrimitive(), inputs);
    }
  }
  return b.view(value, distinct);
}

bool is_widened_from(Value mask, Dtype dtype) {
  while (auto view = mask.getDefiningOp<ir::ViewOp>()) mask = view.getBase();
  auto map = mask.getDefiningOp<ir::MapOp>();
  return map && map.getPrimitive() == Op::Convert && ir::type_of(map.getInputs()[0]).dtype == dtype;
}

}  // namespace

Value bias_for(TensorBuilder& b, Value mask, Dtype dtype) {
  const graph::Type type = ir::type_of(mask);
  int ops_left = kMaxOps;
  Value least = unbroadcast(b, mask, Layout::dense(type.sizes), ops_left);
  if (type.dtype == kBool ? mlir::matchPattern(least, mlir::m_NonZero())
                          : mlir::matchPattern(least, mlir::m_AnyZeroFloat()))
    return nullptr;
  Dims sizes = TensorBuilder::sizes(least);
  sizes.back() = type.sizes.back();
  least = b.broadcast(least, sizes);
  if (type.dtype == kBool)
    return b.map(Op::Where, {least, b.constant(dtype, 0), b.constant(dtype, kHidden)});

  const auto number = [&](double value) { return b.constant(type.dtype, value); };
  const Value hides = b.map(Op::Eq, {least, number(-std::numeric_limits<double>::infinity())});
  const Value bias =
      b.map(Op::Where, {hides, number(kHidden), b.map(Op::Maximum, {least, number(kLeastBias)})});
  return is_widened_from(mask, dtype) ? b.convert(bias, dtype) : bias;
}

}  // namespace tarry::lowering::cuda
