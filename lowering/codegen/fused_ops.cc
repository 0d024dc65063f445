#include "lowering/codegen/fused_ops.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/TypeSwitch.h>

#include "mlir_dialect/annotations.h"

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

/// In the order in which they first appear.
llvm::MapVector<llvm::StringRef, int> count_ops(ir::KernelOp kernel) {
  llvm::MapVector<llvm::StringRef, int> counts;
  if (auto callee = kernel->getAttrOfType<mlir::StringAttr>(ir::kCallee)) counts[callee] = 1;
  for (mlir::Operation& op : *kernel.getBody()) {
    if (const llvm::StringRef name = name_of(op); !name.empty()) ++counts[name];
  }
  if (counts.empty()) counts[kernel.getOps<ir::LoadOp>().empty() ? "fill" : "copy"] = 1;
  return counts;
}

}  // namespace

std::string fused_ops(ir::KernelOp kernel) {
  llvm::SmallVector<std::string> parts;
  for (const auto& [name, count] : count_ops(kernel)) {
    parts.push_back(name.str() + (count > 1 ? " x" + std::to_string(count) : ""));
  }
  return llvm::join(parts, ", ");
}

std::string kernel_name(ir::KernelOp kernel, llvm::StringRef hash) {
  constexpr size_t kMostOps = 8;
  constexpr size_t kHashDigits = 8;
  auto parts = llvm::to_vector(llvm::make_first_range(count_ops(kernel)));
  parts.truncate(std::min(parts.size(), kMostOps));
  parts.push_back(hash.take_front(kHashDigits));
  return llvm::join(parts, "_");
}

}  // namespace tarry::lowering
