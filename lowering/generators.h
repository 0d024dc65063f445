#pragma once

#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <llvm/Support/ThreadPool.h>

#include "lowering/backend.h"
#include "runtime/target.h"

namespace tarry::lowering {

std::unique_ptr<Backend> backend_for(const runtime::Target& target);

/// Turns kernels into machine code on other threads, while the caller emits the next.
class Generators {
 public:
  explicit Generators(runtime::Target target) : target_(std::move(target)) {}

  std::shared_future<std::string> add(Translated kernel);
  /// Waits for them all, and ends the threads.
  void finish() { threads_.reset(); }

 private:
  std::unique_ptr<Backend> borrow();

  runtime::Target target_;
  std::mutex mutex_;
  /// Each serves one thread at a time.
  std::vector<std::unique_ptr<Backend>> idle_;
  std::unique_ptr<llvm::DefaultThreadPool> threads_;
};

}  // namespace tarry::lowering
