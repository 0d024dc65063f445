#include "lowering/codegen/generators.h"

#include <utility>

namespace tarry::lowering {
namespace {

/// One thread emits, and cannot keep more of them busy.
constexpr unsigned kMaxThreads = 8;

}  // namespace

std::unique_ptr<KernelCompiler> Generators::borrow() {
  const std::scoped_lock lock(mutex_);
  if (idle_.empty()) return make_();
  std::unique_ptr<KernelCompiler> compiler = std::move(idle_.back());
  idle_.pop_back();
  return compiler;
}

std::shared_future<std::string> Generators::add(Translated kernel) {
  if (!threads_)
    threads_ = std::make_unique<llvm::DefaultThreadPool>(llvm::optimal_concurrency(kMaxThreads));
  return threads_->async([this, kernel = std::move(kernel)] {
    std::unique_ptr<KernelCompiler> compiler = borrow();
    std::string code = compiler->generate(*kernel.module, Form::Code);
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(compiler));
    return code;
  });
}

}  // namespace tarry::lowering
