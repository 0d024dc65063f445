#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "graph/graph.h"
#include "lowering/backend.h"
#include "lowering/kernel_cache.h"
#include "lowering/options.h"
#include "lowering/transforms/size_history.h"
#include "support/lru_cache.h"

// The seam: a Graph goes in and an Executable comes out. Nothing of MLIR shows here.

namespace tarry::lowering {

class Generators;

/// Compiles for one target, and remembers kernels from one graph to the next. A kernel that comes
/// again with other sizes is compiled once more, as a *general* one that takes them as arguments.
class Compiler {
 public:
  /// It looks for kernels in `memory` and then on the `disk`, if there is one, and keeps them in
  /// both.
  explicit Compiler(std::shared_ptr<const Backend> backend,
                    std::shared_ptr<KernelStore> disk = nullptr,
                    std::shared_ptr<KernelCache> memory = std::make_shared<KernelCache>());
  ~Compiler();

  /// It adds to `counts` where each kernel came from.
  proto::Executable compile(const graph::Graph& graph, const Options& options,
                            KernelCounts* counts = nullptr);
  /// The same with no general kernel. Its results are the same to the bit.
  proto::Executable specialize(const graph::Graph& graph, const Options& options,
                               KernelCounts* counts = nullptr);

  /// Takes over the kernels of an executable that was compiled elsewhere.
  void learn(const proto::Executable& executable);

  /// The MLIR after "import" or after a stage, or every kernel as "emit", "llvm", "asm" or "ptx".
  std::string print(const graph::Graph& graph, const Options& options, std::string_view stage);

 private:
  class Contexts;

  struct LoweredSection;

  // Without a `history`, these make no general kernel.
  proto::Executable lower(const graph::Graph& graph, const Options& options, SizeHistory* history,
                          KernelCounts& counts);
  proto::Executable lower_whole(const graph::Graph& graph, const Options& options,
                                SizeHistory* history, KernelCounts& counts);
  std::shared_ptr<const proto::Executable> lower_section(const graph::Graph& graph, bool donate,
                                                         SizeHistory* history,
                                                         KernelCounts& counts);
  std::string print_whole(const graph::Graph& graph, const Options& options,
                          std::string_view stage);
  /// From the memory or the disk. It counts a kernel that neither has as compiled.
  std::optional<std::string> known_code(const std::string& kernel, KernelCounts& counts);

  std::shared_ptr<const Backend> backend_;
  std::unique_ptr<KernelCompiler> kernel_compiler_;
  std::unique_ptr<Generators> generators_;
  std::unique_ptr<Contexts> contexts_;
  std::shared_ptr<KernelCache> memory_;
  std::shared_ptr<KernelStore> disk_;
  SizeHistory history_;
  /// The structure hashes of the graphs that have been verified.
  LruCache<graph::Hash, bool> verified_;
  /// By the hashes of their graphs.
  LruCache<graph::Hash, std::shared_ptr<const LoweredSection>> sections_;
};

}  // namespace tarry::lowering
