#pragma once

#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <llvm/Support/ThreadPool.h>

#include "lowering/backend.h"
#include "lowering/codegen/kernel_compiler.h"

namespace tarry::lowering {

/// Turns kernels into machine code on other threads, while the caller emits the next.
class Generators {
 public:
  explicit Generators(const Backend& backend) : backend_(backend) {}

  std::shared_future<std::string> add(Translated kernel);
  /// Waits for them all, and ends the threads.
  void finish() { threads_.reset(); }

 private:
  std::unique_ptr<KernelCompiler> borrow();

  const Backend& backend_;
  std::mutex mutex_;
  /// Each serves one thread at a time.
  std::vector<std::unique_ptr<KernelCompiler>> idle_;
  std::unique_ptr<llvm::DefaultThreadPool> threads_;
};

}  // namespace tarry::lowering
