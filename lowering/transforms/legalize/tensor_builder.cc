#include "lowering/transforms/legalize/tensor_builder.h"

#include <mlir/IR/Matchers.h>

namespace tarry::lowering {

using graph::Layout;
using graph::Op;
using mlir::Value;

mlir::RankedTensorType TensorBuilder::type(Dtype dtype, const Dims& sizes) {
  return ir::tensor_type(b_.getContext(), {.dtype = dtype, .sizes = sizes});
}

Layout TensorBuilder::window(const Dims& sizes, size_t axis, int64_t start, int64_t length) {
  Layout layout = Layout::dense(sizes);
  layout.sizes[axis] = length;
  layout.offset = start * layout.strides[axis];
  return layout;
}

Value TensorBuilder::constant(Dtype dtype, double value, const Dims& sizes) {
  const graph::Word word = graph::convert(std::bit_cast<graph::Word>(value), graph::Category::Float,
                                          graph::info(dtype).category);
  return ir::ConstantOp::create(b_, ir::literal(type(dtype, sizes), word));
}

Value TensorBuilder::iota(const Dims& sizes) { return ir::IotaOp::create(b_, type(kInt64, sizes)); }

Value TensorBuilder::view(Value x, const Layout& layout) {
  return b_.createOrFold<ir::ViewOp>(x, layout);
}

Value TensorBuilder::broadcast(Value x, const Dims& to) {
  return view(x, Layout::dense(sizes(x)).broadcast(to));
}

Value TensorBuilder::transposed(Value x) {
  const Layout dense = Layout::dense(sizes(x));
  return view(x, dense.transposed(dense.rank() - 2, dense.rank() - 1));
}

Value TensorBuilder::update(Value base, const Layout& layout, Value values) {
  return ir::UpdateOp::create(b_, base, reshape(values, layout.sizes),
                              b_.getAttr<ir::LayoutAttr>(layout), Value());
}

Value TensorBuilder::add_into(Value base, const Layout& layout, Value values) {
  if (mlir::matchPattern(base, mlir::m_AnyZeroFloat())) return update(base, layout, values);
  return update(base, layout, map(Op::Add, {view(base, layout), reshape(values, layout.sizes)}));
}

Value TensorBuilder::map(Op op, llvm::ArrayRef<Value> operands) {
  Dims joint;
  for (const Value operand : operands)
    joint = graph::broadcast_sizes("expand", joint, sizes(operand));
  const auto inputs =
      llvm::map_to_vector<3>(operands, [&](Value x) { return broadcast(x, joint); });
  const Dtype dtype = graph::elementwise_dtype(op, ir::type_of(operands.back()).dtype);
  return ir::MapOp::create(b_, type(dtype, joint), op, inputs);
}

Value TensorBuilder::convert(Value x, Dtype dtype) {
  return b_.createOrFold<ir::MapOp>(type(dtype, sizes(x)), Op::Convert, x);
}

Value TensorBuilder::reduce(Op op, Value x, size_t axis) {
  Dims result = sizes(x);
  result[axis] = 1;
  return ir::ReduceOp::create(b_, type(ir::type_of(x).dtype, result), graph::info(op).name, x, axis,
                              axis + 1);
}

Value TensorBuilder::matmul(Value a, Value b, Dtype result, bool tf32) {
  const Dims sizes = graph::matmul_type("expand", ir::type_of(a), ir::type_of(b)).sizes;
  return ir::MatmulOp::create(b_, type(result, sizes), a, b, Value(), tf32);
}

}  // namespace tarry::lowering
