#pragma once

#include <array>
#include <type_traits>

#include "graph/lines.h"
#include "lowering/codegen/control_flow.h"
#include "lowering/codegen/memory_access.h"
#include "lowering/targets/cuda/custom/expr.h"
#include "lowering/targets/cuda/custom/kernels.h"
#include "lowering/targets/cuda/thread_block.h"
#include "mlir_dialect/ops.h"

namespace tarry::lowering::cuda {

/// Elements in global or shared memory.
struct Array {
  mlir::Value pointer;
  mlir::Type type;

  /// With `lanes`, a vector of that many, from a position that is a multiple of it.
  Elements at(Expr position, int lanes = 0) const {
    return {.pointer = pointer,
            .type = type,
            .position = position,
            .consecutive = lanes,
            .aligned = true};
  }
};

/// One of a call's tensors.
struct Lines : Array {
  Expr offset;
  std::array<Expr, 3> sizes;
  std::array<Expr, 3> strides;

  Expr length() const { return sizes[graph::kAlong]; }
  Expr position(Expr outer, Expr along, Expr inner) const {
    return offset + outer * strides[graph::kOuter] + along * strides[graph::kAlong] +
           inner * strides[graph::kInner];
  }
};

/// What a custom kernel's piece is built with, its arguments among that. outline.cc gives their
/// order.
class CustomKernelBuilder {
 public:
  CustomKernelBuilder(LaneBuilder& builder, ThreadBlock& block, ir::KernelOp kernel, Expr piece);

  LaneBuilder& b;

  /// The call's operands, and then its results.
  llvm::ArrayRef<Lines> tensors() const { return tensors_; }
  template <template <typename> typename Options>
  Options<Expr> options() const;

  Expr thread() const { return expr(block_.thread()).narrow(); }
  Expr expr(mlir::Value value) const { return {b, value}; }
  Expr load(const Elements& from) const { return expr(emit_load(b, from)); }
  void store(mlir::Value value, const Elements& to) const { emit_store(b, value, to); }
  /// Of a value or a vector in registers, to the form that `type` has there.
  Expr convert(Expr value, mlir::Type type) const;

  Array allocate_shared(mlir::Type type, int64_t count);
  void favor_occupancy() { block_.favor_occupancy(); }
  void synchronize() { block_.synchronize(kCustomThreads); }

  /// The first of `[begin, end)` of which `holds` is false, or `end`. It is false from there on.
  Expr partition_point(Expr begin, Expr end, llvm::function_ref<Expr(Expr)> holds) const;

 private:
  ThreadBlock& block_;
  mlir::DictionaryAttr options_;
  llvm::StringMap<Expr> numbers_;
  llvm::SmallVector<Lines> tensors_;
};

template <template <typename> typename Options>
Options<Expr> CustomKernelBuilder::options() const {
  Options<Expr> options;
  Options<Expr>::fields(options, [&]<typename T>(std::string_view name, T& field) {
    if constexpr (std::is_same_v<T, Expr>) {
      field = numbers_.at(name);
    } else if constexpr (std::is_enum_v<T>) {
      const auto names = graph::enumerator_names(field);
      const std::string_view text = options_.getAs<mlir::StringAttr>(name).getValue();
      field = static_cast<T>(std::ranges::find(names, text) - names.begin());
    } else {
      field = options_.getAs<mlir::BoolAttr>(name).getValue();
    }
  });
  return options;
}

}  // namespace tarry::lowering::cuda
