#include "lowering/transforms/outline.h"

#include <string>
#include <unordered_map>

#include <llvm/ADT/TypeSwitch.h>

#include "mlir_dialect/annotations.h"

namespace tarry::lowering {
namespace {

using mlir::Value;

/// Moves a fusion's body into a kernel, and makes an argument of each number that a pattern leaves
/// open. It meets the numbers in the order of the signature.
class KernelMaker {
 public:
  KernelMaker(ir::FusionOp fusion, const Pattern& pattern)
      : fusion_(fusion), builder_(fusion.getContext()), next_(pattern.begin()) {}

  /// The kernel is in no module yet.
  ir::KernelOp make(llvm::StringRef name) {
    llvm::SmallVector<int64_t> extents(fusion_.getExtents());
    for (int64_t& extent : extents) {
      if (extent != 1 && take(builder_.getI64Type())) extent = mlir::ShapedType::kDynamic;
    }
    for (mlir::Operation& op : llvm::make_early_inc_range(*fusion_.getBody())) {
      llvm::TypeSwitch<mlir::Operation*>(&op)
          .Case<ir::LoadOp, ir::StoreOp, ir::PositionOp>([&](auto access) { loosen(access); })
          .Case([&](ir::ConstantOp constant) { loosen(constant); });
    }
    auto kernel =
        ir::KernelOp::create(builder_, fusion_.getLoc(), name, extents, fusion_.getSequential());
    kernel.getRegion().takeBody(fusion_.getRegion());
    return kernel;
  }

 private:
  /// The argument for the next number, or null if it stays a constant.
  Value take(mlir::Type type) {
    if (*next_++ != kArgument) return nullptr;
    return fusion_.getBody()->insertArgument(arguments_++, type, fusion_.getLoc());
  }

  template <typename AddressOp>
  void loosen(AddressOp op) {
    if (has_offset_as_number(op)) {
      op.getShiftsMutable().append(take(builder_.getI64Type()));
      op.setOffset(0);
    }
    llvm::SmallVector<int64_t> strides(op.getStaticStrides());
    for (int64_t& stride : strides) {
      const Value argument = is_number(stride) ? take(builder_.getI64Type()) : nullptr;
      if (!argument) continue;
      op.getStridesMutable().append(argument);
      stride = mlir::ShapedType::kDynamic;
    }
    op.setStaticStrides(strides);
  }

  void loosen(ir::ConstantOp constant) {
    const Value argument = is_number(constant) ? take(constant.getType()) : nullptr;
    if (!argument) return;
    constant.replaceAllUsesWith(argument);
    constant.erase();
  }

  ir::FusionOp fusion_;
  mlir::OpBuilder builder_;
  Pattern::const_iterator next_;
  unsigned arguments_ = 0;
};

/// The tiling of a general kernel. It suits other extents than the fusion's own, and keeps every
/// sum in the same order.
ir::TilingAttr tiling_for(ir::FusionOp fusion, const KernelKey& key) {
  auto tiling = fusion->getAttrOfType<ir::TilingAttr>(ir::kTiling);
  if (!tiling || !key.general) return tiling;
  const llvm::ArrayRef<int64_t> sequential = fusion.getSequential();
  int64_t lanes = tiling.getLanes();
  int64_t rounds = tiling.getRounds();
  int64_t staged = tiling.getStaged();
  // A strip's sums stay in registers, so its rows are unrolled whatever their length.
  const bool has_strip = llvm::any_of(fusion.getOps<ir::AccumulateOp>(),
                                      [](ir::AccumulateOp total) { return total.getAcross(); });
  auto number = key.pattern.begin();
  for (auto [axis, extent] : llvm::enumerate(fusion.getExtents())) {
    if (extent == 1 || *number++ != kArgument) continue;
    if (sequential.empty()) {
      if (std::cmp_equal(axis, tiling.getAxis())) lanes = 1;
    } else if (std::cmp_less_equal(sequential[0], axis) && std::cmp_less(axis, sequential[1])) {
      staged = 0;
      if (!has_strip) rounds = 0;
    }
  }
  return ir::TilingAttr::get(fusion.getContext(), tiling.getAxis(), lanes, tiling.getGroup(),
                             rounds, tiling.getAcross(), tiling.getIndexBits(), tiling.getThreads(),
                             staged);
}

graph::Hash hash_of(const KernelKey& key, ir::TilingAttr tiling) {
  llvm::SmallVector<uint64_t, 64> words = {key.family.high, key.family.low};
  llvm::append_range(words, key.pattern);
  if (tiling) {
    llvm::append_values(words, tiling.getAxis(), tiling.getLanes(), tiling.getGroup(),
                        tiling.getRounds(), tiling.getAcross(), tiling.getIndexBits(),
                        tiling.getThreads(), tiling.getStaged());
  }
  return graph::Hash::of(std::as_bytes(std::span(words)));
}

void replace_by_launch(ir::FusionOp fusion, ir::KernelOp kernel, const Signature& signature,
                       const Pattern& pattern) {
  llvm::SmallVector<int64_t, 16> constants;
  for (const auto [number, wanted] : llvm::zip_equal(signature.numbers, pattern)) {
    if (wanted == kArgument) constants.push_back(number);
  }
  mlir::OpBuilder builder(fusion);
  auto launch =
      ir::LaunchOp::create(builder, fusion.getLoc(), fusion.getResultTypes(), kernel.getSymName(),
                           constants, fusion.getInputs(), fusion.getBases());
  fusion->removeDiscardableAttr(ir::kTiling);
  launch->setDiscardableAttrs(fusion->getDiscardableAttrDictionary());
  fusion->replaceAllUsesWith(launch);
  fusion.erase();
}

}  // namespace

std::vector<KernelKey> outline_kernels(mlir::ModuleOp module,
                                       llvm::function_ref<Pattern(const Signature&)> choose) {
  std::vector<KernelKey> keys;
  std::unordered_map<graph::Hash, ir::KernelOp> kernels;
  for (auto function : module.getOps<mlir::func::FuncOp>()) {
    for (auto fusion : llvm::make_early_inc_range(function.getOps<ir::FusionOp>())) {
      const Signature signature(fusion);
      KernelKey key{.family = signature.family, .pattern = choose(signature)};
      key.general = key.pattern != signature.exact;
      const ir::TilingAttr tiling = tiling_for(fusion, key);
      key.hash = hash_of(key, tiling);

      ir::KernelOp& kernel = kernels[key.hash];
      if (!kernel) {
        kernel = KernelMaker(fusion, key.pattern).make("kernel_" + std::to_string(keys.size()));
        if (tiling) kernel->setAttr(ir::kTiling, tiling);
        module.push_back(kernel);
        keys.push_back(key);
      }
      replace_by_launch(fusion, kernel, signature, key.pattern);
    }
  }
  return keys;
}

}  // namespace tarry::lowering
