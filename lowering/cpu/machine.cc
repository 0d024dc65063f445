#include "lowering/cpu/machine.h"

#include <mutex>

#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include "lowering/emit/target_machine.h"

namespace tarry::lowering::cpu {
namespace {

/// LLVM holds AVX-512 back to 256 bits by default, for the sake of code that is mostly scalar.
void allow_widest_vectors(llvm::Function& function) {
  function.addFnAttr("prefer-vector-width", "512");
  function.addFnAttr("min-legal-vector-width", "512");
}

}  // namespace

Machine::Machine(const runtime::Target& target) {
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
  vector_bits_ = machine_->getTargetTransformInfo(*probe)
                     .getRegisterBitWidth(llvm::TargetTransformInfo::RGK_FixedWidthVector)
                     .getFixedValue();
}

Machine::~Machine() = default;

std::string Machine::generate(llvm::Module& module, bool as_text) {
  module.setTargetTriple(machine_->getTargetTriple());
  module.setDataLayout(machine_->createDataLayout());
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    allow_widest_vectors(function);
    function.setDoesNotThrow();
  }
  return generate_file(
      *machine_, module,
      as_text ? llvm::CodeGenFileType::AssemblyFile : llvm::CodeGenFileType::ObjectFile);
}

}  // namespace tarry::lowering::cpu
