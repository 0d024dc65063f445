// The arguments of a custom kernel's launch are:
//
//   its pieces | its numbers, by name | each tensor's offset, sizes and strides
//              | its operands | their run-time offsets | its results
//
// Among the kernel's own options, a unit stands in the place of each number.

#include "lowering/transforms/outline.h"

#include <unordered_map>

#include <llvm/Support/ScopedPrinter.h>

#include "lowering/targets/cuda/custom/kernels.h"
#include "lowering/targets/cuda/passes.h"
#include "mlir_dialect/annotations.h"

namespace tarry::lowering::cuda {
namespace {

class Outliner {
 public:
  Outliner(mlir::ModuleOp module, std::vector<KernelKey>& keys)
      : module_(module), b_(module.getContext()), keys_(keys) {}

  void outline(ir::CustomCallOp call) {
    mlir::NamedAttrList options(call.getOptionsAttr());
    llvm::SmallVector<int64_t, 32> constants = {
        mlir::cast<mlir::IntegerAttr>(options.erase(kPiecesOption)).getInt()};
    for (mlir::NamedAttribute& option : options) {
      auto number = mlir::dyn_cast<mlir::IntegerAttr>(option.getValue());
      if (!number || mlir::isa<mlir::BoolAttr>(number)) continue;
      constants.push_back(number.getInt());
      option.setValue(b_.getUnitAttr());
    }
    options.set(kMovingOption, call.getMovingAttr());

    const auto add = [&](const graph::Layout& layout) {
      constants.push_back(layout.offset);
      llvm::append_range(constants, layout.sizes);
      llvm::append_range(constants, layout.strides);
    };
    for (const ir::Access& input : call.getInputAccesses()) add(input.layout);
    for (unsigned result = 0; result < call.getNumResults(); ++result)
      add(call.getResultLayout(result));

    llvm::SmallVector<mlir::Value> inputs(call.getInputs());
    llvm::append_range(inputs, call.getOffsets());
    llvm::SmallVector<mlir::Type, 32> types(constants.size(), b_.getI64Type());
    for (const mlir::Value input : inputs) types.push_back(ir::kernel_type(input.getType()));
    llvm::append_range(types, llvm::map_range(call.getResultTypes(), ir::kernel_type));

    ir::KernelOp kernel = kernel_for(call, options.getDictionary(b_.getContext()), types);
    b_.setInsertionPoint(call);
    auto launch = ir::LaunchOp::create(b_, call.getLoc(), call.getResultTypes(),
                                       kernel.getSymName(), constants, inputs, call.getBases());
    launch->setDiscardableAttrs(call->getDiscardableAttrDictionary());
    call->replaceAllUsesWith(launch);
    call.erase();
  }

 private:
  ir::KernelOp kernel_for(ir::CustomCallOp call, mlir::DictionaryAttr options,
                          mlir::TypeRange types) {
    const std::string text = call.getCallee().str() + llvm::to_string(options) +
                             llvm::to_string(b_.getFunctionType(types, {}));
    const graph::Hash hash = graph::Hash::of(std::as_bytes(std::span(text)));
    ir::KernelOp& kernel = kernels_[hash];
    if (kernel) return kernel;

    b_.setInsertionPointToEnd(module_.getBody());
    const std::string name = call.getCallee().str() + "_" + std::to_string(kernels_.size() - 1);
    kernel =
        ir::KernelOp::create(b_, call.getLoc(), name, llvm::ArrayRef(mlir::ShapedType::kDynamic),
                             llvm::ArrayRef<int64_t>());
    mlir::Block& body = kernel.getRegion().emplaceBlock();
    for (const mlir::Type type : types) body.addArgument(type, call.getLoc());
    kernel->setAttr(ir::kCallee, call.getCalleeAttr());
    kernel->setAttr(ir::kOptions, options);
    // The whole block works on each index of the one extent.
    kernel->setAttr(ir::kTiling,
                    ir::TilingAttr::get(b_.getContext(), /*axis=*/0, /*lanes=*/1,
                                        /*group=*/kCustomThreads, /*rounds=*/0, /*across=*/-1,
                                        /*index_bits=*/64, kCustomThreads));
    keys_.push_back({.hash = hash, .family = hash});
    return kernel;
  }

  mlir::ModuleOp module_;
  mlir::OpBuilder b_;
  std::vector<KernelKey>& keys_;
  std::unordered_map<graph::Hash, ir::KernelOp> kernels_;
};

}  // namespace

void outline_custom_kernels(mlir::ModuleOp module, std::vector<KernelKey>& keys) {
  Outliner outliner(module, keys);
  for (auto function : module.getOps<mlir::func::FuncOp>()) {
    for (auto call : llvm::make_early_inc_range(function.getOps<ir::CustomCallOp>())) {
      if (is_custom_kernel(call.getCallee())) outliner.outline(call);
    }
  }
}

}  // namespace tarry::lowering::cuda
