#include "lowering/targets/cuda/custom/calls.h"

namespace tarry::lowering::cuda {
namespace {

using graph::Layout;
using mlir::Value;

/// The same read, of what a conversion was made from, if that changes no value and has no other
/// use.
std::optional<ir::Access> unwidened(const ir::Access& read) {
  auto map = read.tensor.getDefiningOp<ir::MapOp>();
  if (!map || map.getPrimitive() != graph::Op::Convert || !map->hasOneUse() || read.offset)
    return std::nullopt;
  ir::Access source = ir::access_to(map.getInputs()[0]);
  const Dtype from = ir::type_of(source.tensor).dtype;
  const Dtype to = ir::type_of(read.tensor).dtype;
  const bool is_exact = from == kBool || (graph::is_float(from) == graph::is_float(to) &&
                                          graph::promote(from, to) == to);
  const std::optional<Layout> layout = graph::compose(source.layout, read.layout);
  if (!is_exact || !layout) return std::nullopt;
  source.layout = *layout;
  return source;
}

}  // namespace

Value CallBuilder::computed(Value value) {
  return ir::MapOp::create(b_, value.getType(), graph::Op::Identity, value);
}

ir::Access CallBuilder::read(Value value, size_t axis) {
  const Dims sizes = graph::line_sizes(ir::type_of(value).sizes, axis);
  ir::Access access = ir::access_to(value);
  if (mlir::isa_and_present<ir::ConstantOp, ir::SplatOp>(access.tensor.getDefiningOp())) {
    const Layout one = Layout::dense({});
    return {.tensor = computed(ir::ViewOp::create(b_, access.tensor, one)),
            .layout = one.broadcast(sizes)};
  }
  if (const std::optional<ir::Access> narrow = unwidened(access);
      narrow && narrow->layout.reshaped(sizes)) {
    access = *narrow;
  }
  const std::optional<Layout> lines = access.layout.reshaped(sizes);
  const bool has_memory =
      !ir::is_generated(access.tensor) && !access.tensor.getDefiningOp<ir::ViewOp>();
  if (!lines) return {.tensor = computed(value), .layout = Layout::dense(sizes)};
  return {.tensor = has_memory ? access.tensor : computed(access.tensor),
          .layout = *lines,
          .offset = access.offset};
}

Value CallBuilder::buffer(Value value) {
  const Value whole = ir::access_to(value).tensor;
  return ir::is_buffer(value) && !whole.getDefiningOp<ir::ViewOp>() ? whole : computed(value);
}

CallBuilder::Accesses CallBuilder::add_call(graph::Call call, llvm::ArrayRef<ir::Access> inputs,
                                            llvm::ArrayRef<Result> results,
                                            mlir::ValueRange bases) {
  llvm::SmallVector<mlir::Type> types;
  for (const Result& result : results) {
    types.push_back(ir::tensor_type(b_.getContext(), result.type));
    call.results.push_back({.dtype = result.type.dtype, .layout = result.lines});
  }
  auto op = ir::CustomCallOp::create(b_, types, call, inputs, bases);
  Accesses made;
  for (auto [tensor, result] : llvm::zip(op.getResults(), results))
    made.push_back({.tensor = tensor, .layout = result.lines});
  return made;
}

}  // namespace tarry::lowering::cuda
