#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "executable/microkernels.h"
#include "lowering/codegen/control_flow.h"

namespace tarry::lowering::cpu {

/// Builds the body of a microkernel. A vector of units has the type of a vector of their sums.
class MicrokernelBuilder : public LaneBuilder {
 public:
  MicrokernelBuilder(mlir::Block& entry, mlir::Location location,
                     const microkernels::VectorUnit& unit)
      : LaneBuilder(location, &entry, entry.end()), unit(unit), arguments_(entry.getArgument(0)) {
    cpu = &unit;
  }

  template <typename Struct, typename Field>
  mlir::Value address_of(mlir::Value object, Field Struct::* field) {
    static constexpr Struct kSample{};
    return at(object, reinterpret_cast<const std::byte*>(&(kSample.*field)) -
                          reinterpret_cast<const std::byte*>(&kSample));
  }
  template <typename Struct, typename Field>
  mlir::Value field_of(mlir::Value object, Field Struct::* field) {
    return load(std::is_pointer_v<Field> ? object.getType() : getI64Type(),
                address_of(object, field));
  }
  template <typename Arguments, typename Field>
  mlir::Value argument(Field Arguments::* field) {
    return field_of(arguments_, field);
  }

  mlir::Value times(mlir::Value number, int64_t factor) {
    return apply(graph::Op::Mul, {number, integer(factor)});
  }
  /// An address that is so many bytes on, or so many steps.
  mlir::Value at(mlir::Value address, mlir::Value bytes);
  mlir::Value at(mlir::Value address, int64_t bytes) { return at(address, integer(bytes)); }
  mlir::Value at(mlir::Value address, mlir::Value steps, mlir::Value step) {
    return at(address, apply(graph::Op::Mul, {steps, step}));
  }

  mlir::Value load(mlir::Type type, mlir::Value address);
  void store(mlir::Value value, mlir::Value address);
  /// An entry of an array of addresses.
  mlir::Value look_up(mlir::Value table, mlir::Value index);
  /// Into the nearest cache, or only into the next.
  void prefetch(mlir::Value address, bool is_near);
  /// Fetches the next few bytes of a tile's hints, if any are left.
  void follow_hint(mlir::Value hints);

  mlir::Type element_of(Dtype dtype);
  mlir::Type vector_of(Dtype packed) {
    return with_lanes(element_of(graph::widened(packed)), lanes(packed));
  }
  int lanes(Dtype packed) const { return static_cast<int>(unit.lanes(packed)); }

  /// Consecutive elements, from that one on, in the packed dtype. Those outside `mask` are zero.
  mlir::Value load_elements(const microkernels::Conversion& conversion, mlir::Value run,
                            mlir::Value first, int count, mlir::Value mask);
  mlir::Value as_units(mlir::Value elements, Dtype packed);
  mlir::Value multiply_add(Dtype packed, mlir::Value a, mlir::Value b, mlir::Value sum);
  /// Each of `sums`, plus what is at its address unless `adds` is zero.
  Carried with_stored(mlir::Value adds, llvm::ArrayRef<mlir::Value> sums,
                      llvm::ArrayRef<mlir::Value> addresses);
  void store_all(llvm::ArrayRef<mlir::Value> values, llvm::ArrayRef<mlir::Value> addresses);
  /// Both of those.
  void store_or_add(mlir::Value adds, llvm::ArrayRef<mlir::Value> sums,
                    llvm::ArrayRef<mlir::Value> addresses) {
    store_all(with_stored(adds, sums, addresses), addresses);
  }
  /// Writes finished sums to a row of a result, from its column `first` on.
  void finish(const microkernels::Epilogue& epilogue, mlir::Value sums, mlir::Value bias,
              mlir::Value row, mlir::Value first, mlir::Value mask);

  void for_each(mlir::Value count, llvm::function_ref<void(mlir::Value)> body);
  /// Goes over `length` elements, `count` at a time. The mask is null but for a last, partial step.
  Carried sweep(mlir::Value length, int count, const Carried& carried,
                llvm::function_ref<Carried(mlir::Value first, mlir::Value mask, Carried)> body);

  const microkernels::VectorUnit& unit;

 private:
  mlir::Value arguments_;
};

void emit(MicrokernelBuilder& b, const microkernels::Tile& tile);
void emit_with_amx(MicrokernelBuilder& b, const microkernels::Tile& tile);
void emit(MicrokernelBuilder& b, const microkernels::Dots& dots);
void emit(MicrokernelBuilder& b, const microkernels::Depthwise& depthwise);
void emit(MicrokernelBuilder& b, const microkernels::Stage& stage);
void emit(MicrokernelBuilder& b, const microkernels::Unstage& unstage);
void emit(MicrokernelBuilder& b, const microkernels::Softmax& softmax);
void emit(MicrokernelBuilder& b, const microkernels::Pack& pack);
void emit(MicrokernelBuilder& b, const microkernels::Transpose& transpose);
void emit(MicrokernelBuilder& b, const microkernels::Epilogue& epilogue);
void emit(MicrokernelBuilder& b, const microkernels::Winograd& transform);

}  // namespace tarry::lowering::cpu
