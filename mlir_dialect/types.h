#pragma once

#include <optional>

#include <mlir/IR/BuiltinAttributes.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/Value.h>

#include "graph/shape_rules.h"

// Between MLIR's types and attributes and graph/'s.

namespace tarry::ir {

std::optional<Dtype> dtype_of(mlir::Type element);
bool is_tensor(mlir::Type type);
bool is_array(mlir::Type type);

/// A scalar counts as a tensor of rank zero.
graph::Type type_of(mlir::Type type);
inline graph::Type type_of(mlir::Value value) { return type_of(value.getType()); }

/// Of a scalar, or of each element of a tensor, an array or a vector.
int element_bytes(mlir::Type type);

mlir::Type element_type(mlir::MLIRContext* context, Dtype dtype);
mlir::RankedTensorType tensor_type(mlir::MLIRContext* context, const graph::Type& type);
/// How a kernel sees a value: a tensor as a flat array, a scalar as itself.
mlir::Type kernel_type(mlir::Type type);

/// `word` as a literal of `type`, which may be a scalar, a vector or a tensor.
mlir::TypedAttr literal(mlir::Type type, graph::Word word);
/// The reverse, for a scalar. An i1 is signed, so true is -1.
graph::Word word_of(mlir::TypedAttr literal);

/// The name must be one that a verifier has accepted.
graph::Op primitive_named(llvm::StringRef name);

inline Dims to_dims(llvm::ArrayRef<int64_t> values) { return std::span(values); }
inline llvm::ArrayRef<int64_t> to_array(const Dims& dims) { return {dims.begin(), dims.end()}; }

}  // namespace tarry::ir
