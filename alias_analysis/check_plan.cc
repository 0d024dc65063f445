// The checker trusts only the slots and each step's own account of its accesses. It knows nothing
// of liveness, chains or preferences: it tracks which value each byte holds as the steps run.

#include <map>
#include <utility>

#include "alias_analysis/passes.h"
#include "mlir_dialect/annotations.h"

namespace tarry::alias {
namespace {

/// A range of bytes in one buffer.
struct Place {
  std::pair<ir::Pool, int64_t> buffer;
  int64_t begin = 0;
  int64_t end = 0;

  bool overlaps(const Place& other) const {
    return buffer == other.buffer && begin < other.end && other.begin < end;
  }
  friend auto operator<=>(const Place&, const Place&) = default;
};

Place place_of(mlir::Value value) {
  const ir::SlotAttr slot = ir::slot_of(value);
  return {.buffer = slot.getBuffer(),
          .begin = slot.getStart(),
          .end = slot.getStart() + ir::type_of(value).bytes()};
}

int64_t width_of(mlir::Value tensor) { return ir::element_bytes(tensor.getType()); }

/// Whether a write to memory that the same step reads can never come before the read.
bool is_harmless(const ir::Access& read, const ir::Access& write) {
  if (!read.exact || !write.exact || read.offset != write.offset ||
      width_of(read.tensor) != width_of(write.tensor) ||
      place_of(read.tensor).begin != place_of(write.tensor).begin) {
    return false;
  }
  return read.layout.coalesced() == write.layout.coalesced() ||
         graph::disjoint(read.layout, write.layout);
}

class Replay {
 public:
  explicit Replay(mlir::func::FuncOp function) : function_(function) {
    for (const mlir::Value input : ir::inputs_of(function)) contents_[place_of(input)] = input;
  }

  mlir::LogicalResult run(ir::StepOpInterface step) {
    for (mlir::OpOperand& operand : step->getOpOperands()) {
      if (mlir::isa<mlir::TensorType>(operand.get().getType()) && !is_intact(operand.get())) {
        return step.emitOpError("reads operand ")
               << operand.getOperandNumber() << " after it was overwritten";
      }
    }
    const auto reads = step.getReads();
    for (const mlir::OpResult result : step->getResults()) {
      if (const char* fault = fault_in_writing(step, result, reads)) {
        return step.emitOpError("result ") << result.getResultNumber() << " " << fault;
      }
      write(result);
    }
    for (const mlir::OpResult result : step->getResults()) {
      if (!is_intact(result)) return step.emitOpError("has two results in one place");
    }
    return mlir::success();
  }

  mlir::LogicalResult finish() {
    for (mlir::OpOperand& output : ir::outputs_of(function_)) {
      const unsigned number = output.getOperandNumber();
      const auto [pool, index] = place_of(output.get()).buffer;
      if (!is_intact(output.get())) {
        return output.getOwner()->emitError("output ") << number << " was overwritten";
      }
      const bool owns_buffer = pool == ir::Pool::Input
                                   ? capacity(pool, index) == ir::type_of(output.get()).bytes()
                                   : pool == ir::Pool::Output && index == number;
      if (!owns_buffer) {
        return output.getOwner()->emitError("output ")
               << number << " is not in a buffer of its own";
      }
    }
    return mlir::success();
  }

 private:
  bool is_intact(mlir::Value value) const {
    const auto found = contents_.find(place_of(value));
    return found != contents_.end() && found->second == value;
  }

  /// Zero for a buffer that does not exist when the steps run.
  int64_t capacity(ir::Pool pool, int64_t index) {
    if (pool == ir::Pool::Arena) {
      auto bytes = function_->getAttrOfType<mlir::IntegerAttr>(ir::kArenaBytes);
      return bytes ? bytes.getInt() : 0;
    }
    if (index < 0) return 0;
    if (pool == ir::Pool::Input) {
      if (index >= function_.getNumArguments()) return 0;
      return ir::type_of(function_.getArgument(index)).bytes();
    }
    if (index >= function_.getNumResults()) return 0;
    const mlir::Value output = ir::outputs_of(function_)[index].get();
    const ir::SlotAttr slot = ir::slot_of(output);
    return slot && slot.getPool() == pool ? ir::type_of(output).bytes() : 0;
  }

  const char* fault_in_writing(ir::StepOpInterface step, mlir::OpResult result,
                               llvm::ArrayRef<ir::Access> reads) {
    if (!ir::slot_of(result)) return "has no slot";
    const Place place = place_of(result);
    const auto [pool, index] = place.buffer;
    if (place.begin < 0 || place.end > capacity(pool, index)) return "does not fit its buffer";
    if (place.begin % width_of(result) != 0) return "is not aligned to its elements";
    if (pool == ir::Pool::Input && !ir::is_donor(function_.getArgument(index))) {
      return "overwrites an input that is not a donor";
    }
    const mlir::OpOperand* base = step.getTiedOperand(result.getResultNumber());
    if (base != nullptr && place_of(base->get()) != place) return "is not where its base is";

    for (const ir::Access& read : reads) {
      if (!place_of(read.tensor).overlaps(place)) continue;
      for (const ir::Access& write : step.getWrites(result.getResultNumber())) {
        if (!is_harmless(read, write)) return "may overwrite an element before it is read";
      }
    }
    return nullptr;
  }

  void write(mlir::Value value) {
    const Place place = place_of(value);
    auto old = contents_.lower_bound({.buffer = place.buffer, .begin = place.begin});
    if (old != contents_.begin() && std::prev(old)->first.overlaps(place)) --old;
    while (old != contents_.end() && old->first.overlaps(place)) old = contents_.erase(old);
    contents_[place] = value;
  }

  mlir::func::FuncOp function_;
  /// No two of these overlap.
  std::map<Place, mlir::Value> contents_;
};

}  // namespace

mlir::LogicalResult check_plan(mlir::func::FuncOp function) {
  if (mlir::failed(ir::verify_steps(function))) return mlir::failure();
  Replay replay(function);
  for (auto step : function.getOps<ir::StepOpInterface>()) {
    if (mlir::failed(replay.run(step))) return mlir::failure();
  }
  return replay.finish();
}

}  // namespace tarry::alias
