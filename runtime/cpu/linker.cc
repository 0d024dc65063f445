#include "runtime/cpu/linker.h"

#include <dlfcn.h>
#include <sleef.h>

#include <llvm/ExecutionEngine/Orc/ExecutionUtils.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/Support/TargetSelect.h>

#include "graph/fail.h"

namespace tarry::runtime::cpu {
namespace {

void check(llvm::Error error) {
  if (error) fail("cannot load a kernel: {}", llvm::toString(std::move(error)));
}

template <typename T>
T checked(llvm::Expected<T> result) {
  check(result.takeError());
  return std::forward<T>(*result);
}

}  // namespace

Linker::Linker() {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  // Kernels have no static initialisers, so they need no platform; they do call into libm and
  // SLEEF.
  jit_ = checked(
      llvm::orc::LLJITBuilder().setPlatformSetUp(llvm::orc::setUpInactivePlatform).create());
  // Python loads SLEEF for its extension alone, where a search of the process would not find it.
  Dl_info sleef{};
  dladdr(reinterpret_cast<void*>(&Sleef_sinf_u10), &sleef);
  jit_->getProcessSymbolsJITDylib()->addGenerator(
      checked(llvm::orc::DynamicLibrarySearchGenerator::Load(
          sleef.dli_fname, jit_->getDataLayout().getGlobalPrefix())));
  jit_->getExecutionSession().setErrorReporter(
      [this](llvm::Error error) { cause_ = llvm::toString(std::move(error)); });
}

Linker::~Linker() = default;

std::shared_ptr<const KernelFunction> Linker::link(const proto::Executable::Kernel& kernel) {
  const std::scoped_lock lock(mutex_);
  if (auto shared = linked_[kernel.hash()].lock()) return shared;

  // A library of its own lets each kernel be removed alone.
  auto& library = checked(jit_->createJITDylib(std::to_string(libraries_++)));
  const std::shared_ptr<KernelFunction> function(
      new KernelFunction(), [this, &library, hash = kernel.hash()](const KernelFunction* dead) {
        const std::scoped_lock unlinking(mutex_);
        llvm::consumeError(jit_->getExecutionSession().removeJITDylib(library));
        if (linked_[hash].expired()) linked_.erase(hash);
        delete dead;
      });
  check(jit_->addObjectFile(library, llvm::MemoryBuffer::getMemBufferCopy(kernel.code())));
  cause_.clear();
  auto address = jit_->lookup(library, kernel.name());
  if (!address && !cause_.empty()) {
    llvm::consumeError(address.takeError());
    fail("cannot load a kernel: {}", cause_);
  }
  *function = checked(std::move(address)).toPtr<KernelFunction>();
  linked_[kernel.hash()] = function;
  return function;
}

}  // namespace tarry::runtime::cpu
