#include "lowering/transforms/signature.h"

#include <llvm/ADT/TypeSwitch.h>

namespace tarry::lowering {
namespace {

enum Tag : uint8_t { kLoad, kStore, kPosition, kMap, kAccumulate, kCheck, kConstant };

class Reader {
 public:
  explicit Reader(Signature& signature) : out_(signature) {}

  void read(ir::FusionOp fusion) {
    const bool flat = fusion.getExtents().size() == 1 && fusion.getSequential().empty();
    add(fusion.getExtents().size(), fusion.getSequential().size());
    for (const int64_t axis : fusion.getSequential()) add(axis);
    for (const int64_t extent : fusion.getExtents()) {
      add(extent == 1);
      if (extent != 1) add_number(extent, /*is_argument=*/flat);
    }
    add(fusion.getBody()->getNumArguments());
    for (const mlir::Value argument : fusion.getBody()->getArguments()) define(argument);
    for (mlir::Operation& op : *fusion.getBody()) read(op);
    out_.family = graph::Hash::of(std::as_bytes(std::span(form_)));
  }

 private:
  void add(auto... words) { (form_.push_back(static_cast<int64_t>(words)), ...); }

  void add_number(int64_t number, bool is_argument = false) {
    out_.numbers.push_back(number);
    out_.exact.push_back(is_argument ? kArgument : number);
  }

  void define(mlir::Value value) {
    add(ir::type_of(mlir::getElementTypeOrSelf(value)).dtype,
        mlir::isa<mlir::TensorType>(value.getType()));
    values_.try_emplace(value, values_.size());
  }

  template <typename AddressOp>
  void read_address(AddressOp op) {
    add(op.getShifts().size(), has_offset_as_number(op) ? -1 : op.getOffset());
    if (has_offset_as_number(op)) add_number(op.getOffset(), /*is_argument=*/true);
    for (const int64_t stride : op.getStaticStrides()) {
      add(is_number(stride) ? 2 : stride);
      if (is_number(stride)) add_number(stride);
    }
  }

  void read(mlir::Operation& op) {
    llvm::TypeSwitch<mlir::Operation*>(&op)
        .Case([&](ir::MapOp map) { add(kMap, map.getPrimitive()); })
        .Case([&](ir::LoadOp load) {
          add(kLoad);
          read_address(load);
        })
        .Case([&](ir::StoreOp store) {
          add(kStore, store.getAdd());
          read_address(store);
        })
        .Case([&](ir::PositionOp position) {
          add(kPosition);
          read_address(position);
        })
        .Case([&](ir::AccumulateOp total) {
          add(kAccumulate, total.getPrimitive(), total.getAcross());
        })
        .Case([&](ir::CheckOp) { add(kCheck); })
        .Case([&](ir::ConstantOp constant) {
          add(kConstant, is_number(constant));
          const graph::Word word = ir::word_of(constant.getValue());
          is_number(constant) ? add_number(word) : add(word);
        })
        .DefaultUnreachable("an op of a fusion's body has no signature");
    add(op.getNumOperands());
    for (const mlir::Value operand : op.getOperands()) add(values_.at(operand));
    for (const mlir::Value result : op.getResults()) define(result);
  }

  Signature& out_;
  llvm::SmallVector<int64_t, 256> form_;
  llvm::SmallDenseMap<mlir::Value, size_t, 64> values_;
};

}  // namespace

Signature::Signature(ir::FusionOp fusion) { Reader(*this).read(fusion); }

bool is_number(ir::ConstantOp constant) {
  return constant.getType().isInteger() ||
         llvm::all_of(constant->getUsers(), [](mlir::Operation* user) {
           auto map = mlir::dyn_cast<ir::MapOp>(user);
           return map &&
                  (map.getPrimitive() == graph::Op::Mul || map.getPrimitive() == graph::Op::Div);
         });
}

}  // namespace tarry::lowering
