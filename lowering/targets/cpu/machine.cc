#include "lowering/targets/cpu/machine.h"

#include <mutex>

#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include "lowering/codegen/target_machine.h"

namespace tarry::lowering::cpu {
namespace {

/// LLVM holds AVX-512 back to 256 bits by default, for the sake of code that is mostly scalar.
void allow_widest_vectors(llvm::Function& function) {
  function.addFnAttr("prefer-vector-width", "512");
  function.addFnAttr("min-legal-vector-width", "512");
}

/// With AVX-512, LLVM 22 gets a masked store wrong if it is of just one lane and narrows its value:
/// it stores the wide value, over the next elements too (llvm-project#179489).
void store_lone_lanes_as_scalars(llvm::Function& function) {
  for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
    auto* store = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
    if (store == nullptr || store->getIntrinsicID() != llvm::Intrinsic::masked_store) continue;
    const llvm::APInt lanes = llvm::possiblyDemandedEltsInMask(store->getArgOperand(2));
    if (lanes.popcount() != 1 || !llvm::isa<llvm::Constant>(store->getArgOperand(2))) continue;
    const uint64_t lane = lanes.countr_zero();
    llvm::IRBuilder<> b(store);
    llvm::Value* element = b.CreateExtractElement(store->getArgOperand(0), lane);
    b.CreateStore(element, b.CreateConstGEP1_64(element->getType(), store->getArgOperand(1), lane));
    store->eraseFromParent();
  }
}

}  // namespace

Machine::Machine(const Target& target) {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
  });
  machine_ = make_target_machine(target, llvm::Reloc::PIC_);

  llvm::LLVMContext context;
  llvm::Module module("probe", context);
  llvm::Function* probe = llvm::Function::Create(
      llvm::FunctionType::get(llvm::Type::getVoidTy(context), /*isVarArg=*/false),
      llvm::Function::ExternalLinkage, "probe", module);
  allow_widest_vectors(*probe);
  const llvm::TargetTransformInfo costs = machine_->getTargetTransformInfo(*probe);
  const bool is_x86 = machine_->getTargetTriple().isX86();
  const auto has = [&](const char* feature) {
    return machine_->getMCSubtargetInfo()->checkFeatures(feature);
  };
  unit_ = {.bytes = static_cast<int64_t>(
               costs.getRegisterBitWidth(llvm::TargetTransformInfo::RGK_FixedWidthVector)
                   .getFixedValue() /
               8),
           .registers = static_cast<int>(
               costs.getNumberOfRegisters(costs.getRegisterClassForType(/*Vector=*/true))),
           .fuses_multiply_add = !is_x86 || has("+fma,+avx2"),
           .converts_float16 = !is_x86 || has("+f16c"),
           // Only AMD has SSE4a. Intel's instruction for pairs is no faster than two of float32.
           .multiplies_pairs = is_x86 && has("+avx512bf16,+sse4a"),
           .has_amx = is_x86 && has("+amx-bf16,+avx512bf16")};
}

Machine::~Machine() = default;

std::string Machine::generate(llvm::Module& module, bool as_text) {
  module.setTargetTriple(machine_->getTargetTriple());
  module.setDataLayout(machine_->createDataLayout());
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    allow_widest_vectors(function);
    store_lone_lanes_as_scalars(function);
    function.setDoesNotThrow();
  }
  return generate_file(
      *machine_, module,
      as_text ? llvm::CodeGenFileType::AssemblyFile : llvm::CodeGenFileType::ObjectFile);
}

}  // namespace tarry::lowering::cpu
