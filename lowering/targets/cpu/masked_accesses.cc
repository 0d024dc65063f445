#include "lowering/targets/cpu/masked_accesses.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>

namespace tarry::lowering::cpu {
namespace {

/// Its mask is true of the first `count` lanes, and the others give zeros.
void load_first(llvm::IntrinsicInst& load, unsigned count) {
  llvm::IRBuilder<> b(&load);
  const auto* type = llvm::cast<llvm::FixedVectorType>(load.getType());
  llvm::Value* run = b.CreateAlignedLoad(llvm::FixedVectorType::get(type->getElementType(), count),
                                         load.getArgOperand(0), load.getParamAlign(0).valueOrOne());
  llvm::SmallVector<int, 16> picks = llvm::createSequentialMask(0, count, 0);
  picks.resize(type->getNumElements(), static_cast<int>(count));
  load.replaceAllUsesWith(
      b.CreateShuffleVector(run, llvm::Constant::getNullValue(run->getType()), picks));
  load.eraseFromParent();
}

/// Its mask is true of `count` lanes from `first` on.
void store_run(llvm::IntrinsicInst& store, unsigned first, unsigned count) {
  llvm::IRBuilder<> b(&store);
  llvm::Value* run =
      b.CreateShuffleVector(store.getArgOperand(0), llvm::createSequentialMask(first, count, 0));
  llvm::Value* address =
      b.CreateConstGEP1_64(run->getType()->getScalarType(), store.getArgOperand(1), first);
  b.CreateAlignedStore(run, address, llvm::Align(1));
  store.eraseFromParent();
}

/// Whether a vector is made of splats and constants alone, by sums and products.
bool is_strided(llvm::Value* positions) {
  if (llvm::isa<llvm::Constant>(positions) || llvm::getSplatValue(positions) != nullptr)
    return true;
  auto* op = llvm::dyn_cast<llvm::BinaryOperator>(positions);
  return op != nullptr &&
         llvm::is_contained({llvm::Instruction::Add, llvm::Instruction::Mul}, op->getOpcode()) &&
         llvm::all_of(op->operands(), is_strided);
}

llvm::Value* lane_of(llvm::IRBuilder<>& b, llvm::Value* strided, unsigned lane) {
  if (llvm::Value* splat = llvm::getSplatValue(strided)) return splat;
  auto* op = llvm::dyn_cast<llvm::BinaryOperator>(strided);
  if (op == nullptr) return llvm::cast<llvm::Constant>(strided)->getAggregateElement(lane);
  return b.CreateBinOp(op->getOpcode(), lane_of(b, op->getOperand(0), lane),
                       lane_of(b, op->getOperand(1), lane));
}

/// A gather or a scatter takes several times as long on AMD as an access for each lane. Without
/// those instructions, LLVM would compute a vector of addresses and then take it apart.
void access_by_lane(llvm::IntrinsicInst& access) {
  const bool loads = access.getIntrinsicID() == llvm::Intrinsic::masked_gather;
  auto* addresses = llvm::dyn_cast<llvm::GetElementPtrInst>(access.getArgOperand(loads ? 0 : 1));
  auto* mask = llvm::dyn_cast<llvm::Constant>(access.getArgOperand(loads ? 1 : 2));
  if (mask == nullptr || addresses == nullptr || !is_strided(addresses->getOperand(1))) return;
  llvm::IRBuilder<> b(&access);
  llvm::Type* const element = addresses->getSourceElementType();
  llvm::Value* vector = access.getArgOperand(loads ? 2 : 0);
  const unsigned lanes = llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements();
  for (unsigned lane = 0; lane < lanes; ++lane) {
    if (mask->getAggregateElement(lane)->isNullValue()) continue;
    llvm::Value* const address = b.CreateGEP(element, addresses->getPointerOperand(),
                                             lane_of(b, addresses->getOperand(1), lane));
    if (loads) {
      vector = b.CreateInsertElement(vector, b.CreateLoad(element, address), lane);
    } else {
      b.CreateStore(b.CreateExtractElement(vector, lane), address);
    }
  }
  if (loads) access.replaceAllUsesWith(vector);
  access.eraseFromParent();
}

/// AMD's prefetcher does not follow masked accesses, and a tensor of short rows has no others.
void fetch_beyond(llvm::IntrinsicInst& access, bool loads) {
  constexpr int64_t kBytesAhead = 1024;
  llvm::IRBuilder<> b(&access);
  llvm::Value* const ahead =
      b.CreateConstGEP1_64(b.getInt8Ty(), access.getArgOperand(loads ? 0 : 1), kBytesAhead);
  b.CreateIntrinsic(llvm::Intrinsic::prefetch, {ahead->getType()},
                    {ahead, /*rw=*/b.getInt32(loads ? 0 : 1), /*locality=*/b.getInt32(3),
                     /*is_data=*/b.getInt32(1)});
}

}  // namespace

void tune_masked_accesses(llvm::Function& function, const microkernels::VectorUnit& unit) {
  // Before AVX-512, LLVM masks elements of 8 or 16 bits one at a time, and a masked store of wider
  // ones is slow on AMD.
  const bool has_quick_masks = unit.has_avx512();
  for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
    auto* access = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
    if (access == nullptr) continue;
    if (llvm::is_contained({llvm::Intrinsic::masked_gather, llvm::Intrinsic::masked_scatter},
                           access->getIntrinsicID())) {
      access_by_lane(*access);
      continue;
    }
    const bool loads = access->getIntrinsicID() == llvm::Intrinsic::masked_load;
    if (!loads && access->getIntrinsicID() != llvm::Intrinsic::masked_store) continue;
    if (unit.has_avx512()) fetch_beyond(*access, loads);
    // A mask of all zeros is another kind of constant, which LLVM would say demands every lane.
    auto* mask = llvm::dyn_cast<llvm::ConstantVector>(access->getArgOperand(loads ? 1 : 2));
    if (mask == nullptr) continue;
    const llvm::APInt lanes = llvm::possiblyDemandedEltsInMask(mask);

    // With AVX-512, LLVM 22 gets a masked store wrong if it is of just one lane and narrows its
    // value: it stores the wide value, over the next elements too (llvm-project#179489).
    const bool is_lone_store = !loads && lanes.isPowerOf2();
    if (!is_lone_store && (has_quick_masks || !lanes.isMask())) continue;
    if (loads) {
      load_first(*access, lanes.popcount());
    } else {
      store_run(*access, lanes.countr_zero(), lanes.popcount());
    }
  }
}

}  // namespace tarry::lowering::cpu
