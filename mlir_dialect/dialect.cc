#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>
#include <mlir/Interfaces/ViewLikeInterface.h>

#include "mlir_dialect/ops.h"

namespace tarry::ir {
namespace {

mlir::ParseResult parsePrimitive(mlir::OpAsmParser& parser, mlir::StringAttr& function) {
  llvm::StringRef name;
  if (parser.parseKeyword(&name)) return mlir::failure();
  function = parser.getBuilder().getStringAttr(name);
  return mlir::success();
}

void printPrimitive(mlir::OpAsmPrinter& printer, mlir::Operation*, mlir::StringAttr function) {
  printer << function.getValue();
}

using Unresolved = llvm::SmallVectorImpl<mlir::OpAsmParser::UnresolvedOperand>;

/// `%a <layout> plus %offset, %b <layout>`
mlir::ParseResult parseStridedInputs(mlir::OpAsmParser& parser, Unresolved& inputs,
                                     mlir::ArrayAttr& layouts, Unresolved& offsets,
                                     mlir::DenseI64ArrayAttr& moving) {
  llvm::SmallVector<mlir::Attribute> each_layout;
  llvm::SmallVector<int64_t> moved;
  const auto parse_one = [&]() -> mlir::ParseResult {
    LayoutAttr layout;
    if (parser.parseOperand(inputs.emplace_back()) ||
        parser.parseCustomAttributeWithFallback(layout))
      return mlir::failure();
    each_layout.push_back(layout);
    if (parser.parseOptionalKeyword("plus")) return mlir::success();
    moved.push_back(std::ssize(inputs) - 1);
    return parser.parseOperand(offsets.emplace_back());
  };
  if (parser.parseCommaSeparatedList(parse_one)) return mlir::failure();
  layouts = parser.getBuilder().getArrayAttr(each_layout);
  moving = parser.getBuilder().getDenseI64ArrayAttr(moved);
  return mlir::success();
}

void printStridedInputs(mlir::OpAsmPrinter& printer, CustomCallOp op, mlir::OperandRange,
                        mlir::ArrayAttr, mlir::OperandRange, mlir::DenseI64ArrayAttr) {
  llvm::interleaveComma(op.getInputAccesses(), printer, [&](const Access& input) {
    printer << input.tensor << " ";
    printer.printStrippedAttrOrType(LayoutAttr::get(op.getContext(), input.layout));
    if (input.offset) printer << " plus " << input.offset;
  });
}

}  // namespace
}  // namespace tarry::ir

#include "mlir_dialect/dialect.cc.inc"
#include "mlir_dialect/enums.cc.inc"
#define GET_ATTRDEF_CLASSES
#include "mlir_dialect/attributes.cc.inc"
#include "mlir_dialect/interfaces.cc.inc"
#define GET_OP_CLASSES
#include "mlir_dialect/ops.cc.inc"

namespace tarry::ir {

void TarryDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "mlir_dialect/attributes.cc.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "mlir_dialect/ops.cc.inc"
      >();
}

mlir::Operation* TarryDialect::materializeConstant(mlir::OpBuilder& builder, mlir::Attribute value,
                                                   mlir::Type, mlir::Location loc) {
  return ConstantOp::create(builder, loc, mlir::cast<mlir::TypedAttr>(value));
}

LayoutAttr LayoutAttr::get(mlir::MLIRContext* context, const graph::Layout& layout) {
  return get(context, mlir::DenseI64ArrayAttr::get(context, to_array(layout.sizes)),
             mlir::DenseI64ArrayAttr::get(context, to_array(layout.strides)), layout.offset);
}

mlir::LogicalResult LayoutAttr::verify(llvm::function_ref<mlir::InFlightDiagnostic()> error,
                                       mlir::DenseI64ArrayAttr sizes,
                                       mlir::DenseI64ArrayAttr strides, int64_t) {
  if (sizes.size() != strides.size()) return error() << "a layout has one stride for each size";
  if (std::cmp_greater(sizes.size(), Dims::kMaxRank)) {
    return error() << "a layout has at most " << Dims::kMaxRank << " axes";
  }
  if (llvm::any_of(sizes.asArrayRef(), [](int64_t size) { return size < 1; })) {
    return error() << "a layout has positive sizes";
  }
  return mlir::success();
}

graph::Layout LayoutAttr::getValue() const {
  return {.sizes = to_dims(getSizes()), .strides = to_dims(getStrides()), .offset = getOffset()};
}

}  // namespace tarry::ir
