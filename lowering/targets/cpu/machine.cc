#include "lowering/targets/cpu/machine.h"

#include <mutex>

#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include "lowering/codegen/target_machine.h"
#include "lowering/targets/cpu/masked_accesses.h"

namespace tarry::lowering::cpu {
namespace {

/// LLVM holds AVX-512 back to 256 bits by default, for the sake of code that is mostly scalar.
void allow_widest_vectors(llvm::Function& function) {
  function.addFnAttr("prefer-vector-width", "512");
  function.addFnAttr("min-legal-vector-width", "512");
}

/// LLVM 22 may move a blend with zeros from a vector's quotient to its operands, and so put 0 / 0
/// in those lanes.
bool is_quotient(const llvm::Instruction& value) {
  return value.getOpcode() == llvm::Instruction::FDiv;
}

/// With AVX-512, LLVM would fold the select's condition into the load as a mask. AMD's prefetcher
/// does not follow masked loads.
bool is_selected_load(const llvm::Instruction& value) {
  return llvm::isa<llvm::LoadInst>(value) &&
         llvm::any_of(value.users(), [](const llvm::User* user) {
           return llvm::isa<llvm::SelectInst>(user) ||
                  (user->hasOneUser() && llvm::isa<llvm::SelectInst>(user->user_back()));
         });
}

/// A fence has no code, and hides a vector of floats from those rewrites.
void add_fences(llvm::Function& function, const microkernels::VectorUnit& unit) {
  for (llvm::Instruction& value : llvm::make_early_inc_range(llvm::instructions(function))) {
    if (!value.getType()->isVectorTy() || !value.getType()->isFPOrFPVectorTy()) continue;
    if (!is_quotient(value) && !(unit.has_avx512() && is_selected_load(value))) continue;
    llvm::CallInst* fence =
        llvm::IRBuilder<>(value.getNextNode()).CreateArithmeticFence(&value, value.getType());
    value.replaceUsesWithIf(fence, [&](llvm::Use& use) { return use.getUser() != fence; });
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
    tune_masked_accesses(function, unit_);
    add_fences(function, unit_);
    function.setDoesNotThrow();
  }
  return generate_file(
      *machine_, module,
      as_text ? llvm::CodeGenFileType::AssemblyFile : llvm::CodeGenFileType::ObjectFile);
}

}  // namespace tarry::lowering::cpu
