#include "lowering/fused_ops.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/TypeSwitch.h>

namespace tarry::lowering {
namespace {

bool is_shift(mlir::OpOperand& use) {
  return llvm::TypeSwitch<mlir::Operation*, bool>(use.getOwner())
      .Case<ir::LoadOp, ir::StoreOp, ir::PositionOp>(
          [&](auto access) { return llvm::is_contained(access.getShifts(), use.get()); })
      .Default(false);
}

/// Empty for what is not the user's: a plain access, or arithmetic that only places one.
llvm::StringRef name_of(mlir::Operation& op) {
  return llvm::TypeSwitch<mlir::Operation*, llvm::StringRef>(&op)
      .Case([](ir::MapOp map) {
        return llvm::all_of(map->getUses(), is_shift) ? "" : map.getFunction();
      })
      .Case([](ir::AccumulateOp accumulate) { return accumulate.getFunction(); })
      .Case([](ir::PositionOp) { return "iota"; })
      .Case([](ir::LoadOp load) { return load.getGuard() ? "gather" : ""; })
      .Case([](ir::StoreOp store) {
        if (store.getAdd()) return "scatter_add";
        return store.getGuard() ? "scatter" : "";
      })
      .Default(llvm::StringRef());
}

}  // namespace

std::string fused_ops(ir::KernelOp kernel) {
  llvm::MapVector<llvm::StringRef, int> counts;
  for (mlir::Operation& op : *kernel.getBody()) {
    if (const llvm::StringRef name = name_of(op); !name.empty()) ++counts[name];
  }
  if (counts.empty()) return kernel.getOps<ir::LoadOp>().empty() ? "fill" : "copy";
  llvm::SmallVector<std::string> parts;
  for (const auto& [name, count] : counts) {
    parts.push_back(name.str() + (count > 1 ? " x" + std::to_string(count) : ""));
  }
  return llvm::join(parts, ", ");
}

}  // namespace tarry::lowering
