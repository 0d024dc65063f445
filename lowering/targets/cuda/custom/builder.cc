#include "lowering/targets/cuda/custom/builder.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

#include "lowering/codegen/representation.h"
#include "mlir_dialect/annotations.h"

namespace tarry::lowering::cuda {

CustomKernelBuilder::CustomKernelBuilder(LaneBuilder& builder, ThreadBlock& block,
                                         ir::KernelOp kernel, Expr piece)
    : b(builder),
      block_(block),
      options_(kernel->getAttrOfType<mlir::DictionaryAttr>(ir::kOptions)) {
  // What follows from the arguments would fill the registers if it were kept from one piece to the
  // next. So they are read through an offset that only the piece shows to be zero.
  const mlir::Value words = mlir::LLVM::GEPOp::create(
      b, block.words().getType(), b.getI64Type(), block.words(), mlir::Value((piece >> 63) * 2));
  llvm::SmallVector<Expr> integers;
  for (const mlir::BlockArgument argument : kernel.getBody()->getArguments().drop_front()) {
    const mlir::Value word =
        emit_word_load(b, words, argument.getArgNumber(), argument.getType(), /*aligned=*/true);
    if (ir::is_array(argument.getType())) {
      tensors_.push_back({{.pointer = word, .type = mlir::getElementTypeOrSelf(argument)}});
    } else {
      integers.push_back(expr(word));
    }
  }
  const Expr* next = integers.begin();
  for (const mlir::NamedAttribute option : options_) {
    if (mlir::isa<mlir::UnitAttr>(option.getValue())) numbers_[option.getName()] = *next++;
  }
  for (Lines& tensor : tensors_) {
    tensor.offset = *next++;
    for (Expr& size : tensor.sizes) size = *next++;
    for (Expr& stride : tensor.strides) stride = *next++;
  }
  for (const int64_t moved : options_.getAs<mlir::DenseI64ArrayAttr>(kMovingOption).asArrayRef())
    tensors_[moved].offset = tensors_[moved].offset + *next++;
}

Expr CustomKernelBuilder::convert(Expr value, mlir::Type type) const {
  if (mlir::getElementTypeOrSelf(value.type()) == held_type(type)) return value;
  return expr(b.apply(graph::Op::Convert, held_type(type), {value}));
}

Array CustomKernelBuilder::allocate_shared(mlir::Type type, int64_t count) {
  return {.pointer = block_.allocate_shared(count * ir::element_bytes(type)), .type = type};
}

Expr CustomKernelBuilder::partition_point(Expr begin, Expr end,
                                          llvm::function_ref<Expr(Expr)> holds) const {
  const auto is_open = [&](const Carried& range) { return expr(range[0]) < range[1]; };
  return expr(emit_while(b, {begin, end}, is_open, [&](const Carried& range) {
    const Expr middle = (expr(range[0]) + range[1]) >> 1;
    const Expr is_before = holds(middle);
    return Carried{is_before.select(middle + 1, range[0]),
                   is_before.select(expr(range[1]), middle)};
  })[0]);
}

}  // namespace tarry::lowering::cuda
