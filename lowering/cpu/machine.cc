#include "lowering/cpu/machine.h"

#include <mutex>

#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include "graph/fail.h"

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
  const llvm::Triple triple(target.triple);
  std::string error;
  const llvm::Target* found = llvm::TargetRegistry::lookupTarget(triple, error);
  if (found == nullptr) fail("compile: no code generator for {}: {}", target.name(), error);

  // A product and a sum are never contracted. So a value has the same bits in whichever kernel or
  // pass computes it, and fusion changes no result.
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  machine_.reset(found->createTargetMachine(triple, target.processor, target.features, options,
                                            llvm::Reloc::PIC_));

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

  llvm::SmallString<0> object;
  llvm::raw_svector_ostream out(object);
  llvm::legacy::PassManager passes;
  if (machine_->addPassesToEmitFile(
          passes, out, nullptr,
          as_text ? llvm::CodeGenFileType::AssemblyFile : llvm::CodeGenFileType::ObjectFile)) {
    fail("compile: LLVM cannot write object code for {}", machine_->getTargetTriple().str());
  }
  passes.run(module);
  return std::string(object);
}

}  // namespace tarry::lowering::cpu
