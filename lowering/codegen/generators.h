#pragma once

#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include <llvm/Support/ThreadPool.h>

#include "lowering/codegen/kernel_compiler.h"

namespace tarry::lowering {

/// Turns kernels into machine code on other threads, while the caller emits the next.
class Generators {
 public:
  using Maker = std::function<std::unique_ptr<KernelCompiler>()>;

  explicit Generators(Maker make) : make_(std::move(make)) {}

  std::shared_future<std::string> add(Translated kernel);
  /// Waits for them all, and ends the threads.
  void finish() { threads_.reset(); }

 private:
  std::unique_ptr<KernelCompiler> borrow();

  Maker make_;
  std::mutex mutex_;
  /// Each serves one thread at a time.
  std::vector<std::unique_ptr<KernelCompiler>> idle_;
  std::unique_ptr<llvm::DefaultThreadPool> threads_;
};

}  // namespace tarry::lowering
