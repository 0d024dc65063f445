#pragma once

// Between the dialect's ops and graph::Call, in which thunks are asked what they can do.

#include "graph/call.h"
#include "mlir_dialect/ops.h"

namespace tarry::ir {

mlir::DictionaryAttr to_dictionary(mlir::MLIRContext* context,
                                   const graph::NamedAttributes& attributes);
/// A null dictionary is empty. It throws for a value that no primitive's attribute could have.
graph::NamedAttributes from_dictionary(mlir::DictionaryAttr dictionary);

/// The operands that are inputs of its call: all but the tied ones.
llvm::SmallVector<mlir::OpOperand*, 3> call_inputs(LibraryOpInterface op);
/// Its call, with each operand and result dense.
graph::Call call_of(LibraryOpInterface op);
graph::Call::Buffer buffer_of(const Access& access);

}  // namespace tarry::ir
