#include "lowering/targets/cuda/ptx_machine.h"

#include <mutex>

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include "graph/fail.h"
#include "lowering/codegen/target_machine.h"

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
  machine_ = make_target_machine({.triple = triple, .processor = "sm_80", .features = "+ptx80"},
                                 std::nullopt);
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
  return generate_file(*machine_, module, llvm::CodeGenFileType::AssemblyFile);
}

}  // namespace tarry::lowering::cuda
