#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "graph/graph.h"
#include "lowering/options.h"
#include "lowering/size_history.h"
#include "runtime/cache/disk_cache.h"
#include "runtime/counts.h"
#include "runtime/lru_cache.h"
#include "runtime/target.h"

// The seam: a Graph goes in and an Executable comes out. Nothing of MLIR shows here.

namespace tarry::lowering {

class Backend;
class Generators;

/// It leaves `epilogues` out: an executable without them only ever replaces one that was refused.
proto::Recipe recipe_of(const runtime::Target& target, const Options& options);
Options options_of(const proto::Recipe& recipe);

/// Compiles for one target, and remembers kernels from one graph to the next. A kernel that comes
/// again with other sizes is compiled once more, as a *general* one that takes them as arguments.
class Compiler {
 public:
  /// With a `disk`, it keeps its kernels there too.
  explicit Compiler(runtime::Target target,
                    std::shared_ptr<runtime::cache::DiskCache> disk = nullptr);
  ~Compiler();

  /// Forgets which sizes it has seen. It keeps the kernels.
  void reset(std::shared_ptr<runtime::cache::DiskCache> disk);

  /// It adds to `counts` where each kernel came from.
  proto::Executable compile(const graph::Graph& graph, const Options& options,
                            runtime::Counts* counts = nullptr);
  /// The same with no general kernel. Its results are the same to the bit.
  proto::Executable specialize(const graph::Graph& graph, const Options& options,
                               runtime::Counts* counts = nullptr);

  /// Takes over the kernels of an executable that was compiled elsewhere.
  void learn(const proto::Executable& executable);

  /// The MLIR after "import" or after a stage, or every kernel as "emit", "llvm", "asm" or "ptx".
  std::string print(const graph::Graph& graph, const Options& options, std::string_view stage);

 private:
  class Contexts;

  proto::Executable lower(const graph::Graph& graph, const Options& options, SizeHistory* history,
                          runtime::Counts* counts);
  /// From the memory or the disk. It counts a kernel that neither has as compiled.
  std::optional<std::string> known_code(const std::string& kernel, runtime::Counts& counts);

  runtime::Target target_;
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Generators> generators_;
  std::unique_ptr<Contexts> contexts_;
  /// By their hashes, as text.
  runtime::LruCache<std::string, std::string> kernels_;
  SizeHistory history_;
  /// The outlines of the graphs whose every stage has been verified.
  runtime::LruCache<graph::Hash, bool> verified_;
  std::shared_ptr<runtime::cache::DiskCache> disk_;
};

}  // namespace tarry::lowering
