#include "lowering/codegen/target_machine.h"

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Target/TargetMachine.h>

#include "graph/fail.h"

namespace tarry::lowering {

std::unique_ptr<llvm::TargetMachine> make_target_machine(const Target& target,
                                                         std::optional<llvm::Reloc::Model> model) {
  const llvm::Triple triple(target.triple);
  std::string error;
  const llvm::Target* found = llvm::TargetRegistry::lookupTarget(triple, error);
  if (found == nullptr) fail("compile: no code generator for {}: {}", target.name(), error);

  // A product and a sum are never contracted. So an elementwise value has the same bits in
  // whichever kernel or pass computes it.
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(
      found->createTargetMachine(triple, target.processor, target.features, options, model));
}

std::string generate_file(llvm::TargetMachine& machine, llvm::Module& module,
                          llvm::CodeGenFileType type) {
  llvm::SmallString<0> file;
  llvm::raw_svector_ostream out(file);
  llvm::legacy::PassManager passes;
  if (machine.addPassesToEmitFile(passes, out, nullptr, type)) {
    fail("compile: LLVM cannot write code for {}", machine.getTargetTriple().str());
  }
  passes.run(module);
  return std::string(file);
}

}  // namespace tarry::lowering
