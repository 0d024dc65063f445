#include "lowering/cuda/ptx_machine.h"

#include <mutex>

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/Linker/Linker.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include "graph/fail.h"

// Embedded, so that compiling needs nothing of the toolkit but nvJitLink.
asm(".pushsection .rodata.libdevice, \"a\"\n"
    ".balign 16\n"
    "tarry_libdevice_begin: .incbin \"" TARRY_LIBDEVICE
    "\"\n"
    "tarry_libdevice_end:\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const char tarry_libdevice_begin[], tarry_libdevice_end[];

namespace tarry::lowering::cuda {
namespace {

/// ptxas unrolls and schedules. What it cannot do is see through libdevice's tests of the target.
constexpr llvm::StringLiteral kPasses =
    "nvvm-reflect,always-inline,globaldce,function(sroa,simplifycfg,early-cse,instcombine<no-"
    "verify-fixpoint>,simplifycfg)";

void link_libdevice(llvm::Module& module) {
  if (llvm::none_of(module, [](llvm::Function& f) { return f.getName().starts_with("__nv_"); }))
    return;
  const llvm::StringRef bitcode(tarry_libdevice_begin, tarry_libdevice_end - tarry_libdevice_begin);
  auto library = llvm::getLazyBitcodeModule({bitcode, "libdevice"}, module.getContext());
  if (!library) fail("compile: cannot read libdevice: {}", llvm::toString(library.takeError()));
  (*library)->setTargetTriple(module.getTargetTriple());
  (*library)->setDataLayout(module.getDataLayout());
  const auto hide = [](llvm::Module& linked, const llvm::StringSet<>& names) {
    for (const auto& name : names) {
      linked.getNamedValue(name.getKey())->setLinkage(llvm::GlobalValue::InternalLinkage);
    }
  };
  if (llvm::Linker::linkModules(module, std::move(*library), llvm::Linker::LinkOnlyNeeded, hide)) {
    fail("compile: cannot link libdevice");
  }
}

}  // namespace

PtxMachine::PtxMachine(const std::string& triple) {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
  std::string error;
  const llvm::Target* found = llvm::TargetRegistry::lookupTarget(llvm::Triple(triple), error);
  if (found == nullptr) fail("compile: no code generator for {}: {}", triple, error);

  // As on the CPU, a product and a sum are never contracted, so fusion changes no result.
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  machine_.reset(
      found->createTargetMachine(llvm::Triple(triple), "sm_80", "+ptx80", options, std::nullopt));
}

PtxMachine::~PtxMachine() = default;

void PtxMachine::tidy(llvm::Module& module) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graphs;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(machine_.get());
  builder.registerLoopAnalyses(loops);
  builder.registerFunctionAnalyses(functions);
  builder.registerCGSCCAnalyses(call_graphs);
  builder.registerModuleAnalyses(modules);
  builder.crossRegisterProxies(loops, functions, call_graphs, modules);
  llvm::ModulePassManager passes;
  if (llvm::Error error = builder.parsePassPipeline(passes, kPasses)) {
    fail("compile: {}", llvm::toString(std::move(error)));
  }
  passes.run(module, modules);
}

std::string PtxMachine::ptx(llvm::Module& module) {
  module.setTargetTriple(machine_->getTargetTriple());
  module.setDataLayout(machine_->createDataLayout());
  link_libdevice(module);
  tidy(module);

  llvm::SmallString<0> text;
  llvm::raw_svector_ostream out(text);
  llvm::legacy::PassManager passes;
  if (machine_->addPassesToEmitFile(passes, out, nullptr, llvm::CodeGenFileType::AssemblyFile)) {
    fail("compile: LLVM cannot write PTX");
  }
  passes.run(module);
  return std::string(text);
}

}  // namespace tarry::lowering::cuda
