#include "mlir_dialect/types.h"

#include <bit>

#include <llvm/ADT/StringMap.h>
#include <llvm/Support/ErrorHandling.h>
#include <mlir/IR/TypeUtilities.h>

namespace tarry::ir {

mlir::Type element_type(mlir::MLIRContext* context, Dtype dtype) {
  switch (dtype) {
    case Dtype::Bool:
      return mlir::IntegerType::get(context, 1);
    case Dtype::UInt8:
      return mlir::IntegerType::get(context, 8, mlir::IntegerType::Unsigned);
    case Dtype::Int8:
    case Dtype::Int16:
    case Dtype::Int32:
    case Dtype::Int64:
      return mlir::IntegerType::get(context, 8 * graph::info(dtype).bytes);
    case Dtype::Float16:
      return mlir::Float16Type::get(context);
    case Dtype::BFloat16:
      return mlir::BFloat16Type::get(context);
    case Dtype::Float32:
      return mlir::Float32Type::get(context);
    case Dtype::Float64:
      return mlir::Float64Type::get(context);
  }
  llvm_unreachable("a dtype has no MLIR type");
}

std::optional<Dtype> dtype_of(mlir::Type element) {
  // The search is slow, since it must look up the unsigned type.
  if (element.isF32()) return kFloat32;
  if (element.isBF16()) return kBFloat16;
  if (element.isF16()) return kFloat16;
  for (const graph::DtypeInfo& row : graph::kDtypes) {
    if (element == element_type(element.getContext(), row.dtype)) return row.dtype;
  }
  return std::nullopt;
}

bool is_tensor(mlir::Type type) {
  auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
  return tensor && tensor.hasStaticShape() && tensor.getShape().size() <= Dims::kMaxRank &&
         tensor.getNumElements() > 0 && dtype_of(tensor.getElementType());
}

bool is_array(mlir::Type type) {
  auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
  return tensor && tensor.getRank() == 1 && tensor.isDynamicDim(0) &&
         dtype_of(tensor.getElementType());
}

graph::Type type_of(mlir::Type type) {
  // This is asked of every value in every pass, and ShapedType's methods are slow to look up.
  auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
  const std::optional<Dtype> dtype =
      dtype_of(tensor ? tensor.getElementType() : mlir::getElementTypeOrSelf(type));
  if (!dtype) llvm::report_fatal_error("a verified value has no dtype");
  return {.dtype = *dtype, .sizes = tensor ? to_dims(tensor.getShape()) : Dims()};
}

int element_bytes(mlir::Type type) {
  return graph::info(type_of(mlir::getElementTypeOrSelf(type)).dtype).bytes;
}

mlir::RankedTensorType tensor_type(mlir::MLIRContext* context, const graph::Type& type) {
  return mlir::RankedTensorType::get(to_array(type.sizes), element_type(context, type.dtype));
}

mlir::Type kernel_type(mlir::Type type) {
  auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
  return tensor ? tensor.clone({mlir::ShapedType::kDynamic}) : type;
}

mlir::TypedAttr literal(mlir::Type type, graph::Word word) {
  if (auto shaped = mlir::dyn_cast<mlir::ShapedType>(type)) {
    return mlir::DenseElementsAttr::get(shaped, literal(shaped.getElementType(), word));
  }
  if (mlir::isa<mlir::FloatType>(type)) {
    return mlir::FloatAttr::get(type, std::bit_cast<double>(word));
  }
  return mlir::IntegerAttr::get(type, word);
}

graph::Word word_of(mlir::TypedAttr literal) {
  if (auto real = mlir::dyn_cast<mlir::FloatAttr>(literal)) {
    return std::bit_cast<graph::Word>(real.getValueAsDouble());
  }
  const llvm::APInt whole = mlir::cast<mlir::IntegerAttr>(literal).getValue();
  return literal.getType().isUnsignedInteger() ? static_cast<int64_t>(whole.getZExtValue())
                                               : whole.getSExtValue();
}

graph::Op primitive_named(llvm::StringRef name) {
  static const auto& by_name = *[] {
    auto* ops = new llvm::StringMap<graph::Op>;
    for (const graph::OpInfo& row : graph::kOps) ops->try_emplace(row.name, row.op);
    return ops;
  }();
  const auto found = by_name.find(name);
  if (found == by_name.end()) llvm::report_fatal_error("a verified op names no primitive");
  return found->second;
}

}  // namespace tarry::ir
