#include "lowering/generators.h"

#include <utility>

#include "lowering/cpu/cpu_backend.h"
#include "lowering/cuda/cuda_backend.h"

namespace tarry::lowering {
namespace {

/// One thread emits, and cannot keep more of them busy.
constexpr unsigned kMaxThreads = 8;

}  // namespace

std::unique_ptr<Backend> backend_for(const runtime::Target& target) {
  return target.platform() == runtime::Platform::Cuda ? cuda::make_backend(target)
                                                      : cpu::make_backend(target);
}

std::unique_ptr<Backend> Generators::borrow() {
  const std::scoped_lock lock(mutex_);
  if (idle_.empty()) return backend_for(target_);
  std::unique_ptr<Backend> backend = std::move(idle_.back());
  idle_.pop_back();
  return backend;
}

std::shared_future<std::string> Generators::add(Translated kernel) {
  if (!threads_)
    threads_ = std::make_unique<llvm::DefaultThreadPool>(llvm::optimal_concurrency(kMaxThreads));
  return threads_->async([this, kernel = std::move(kernel)] {
    std::unique_ptr<Backend> backend = borrow();
    std::string code = backend->generate(*kernel.module, Form::Code);
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(backend));
    return code;
  });
}

}  // namespace tarry::lowering
