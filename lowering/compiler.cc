#include "lowering/compiler.h"

#include <utility>

#include <llvm/ADT/ScopeExit.h>
#include <mlir/IR/Diagnostics.h>
#include <mlir/IR/Verifier.h>

#include "graph/fail.h"
#include "lowering/export.h"
#include "lowering/fused_ops.h"
#include "lowering/generators.h"
#include "lowering/import.h"
#include "lowering/pipeline.h"
#include "runtime/executable.h"

namespace tarry::lowering {
namespace {

constexpr int64_t kKernelCacheBytes = int64_t{64} << 20;
constexpr int64_t kMaxOutlines = 1024;

/// A module of `kernel` alone, under the name that loaders look for.
mlir::OwningOpRef<mlir::ModuleOp> isolate(ir::KernelOp kernel) {
  mlir::OwningOpRef module = mlir::ModuleOp::create(kernel.getLoc());
  ir::KernelOp copy = kernel.clone();
  copy.setSymName(runtime::kKernelSymbol);
  module->push_back(copy);
  return module;
}

std::string hash_of(const KernelKey& kernel, const runtime::Target& target) {
  const std::string text = kernel.hash.hex() + target.name() + target.features;
  return graph::Hash::of(std::as_bytes(std::span(text))).hex();
}

/// One graph on its way through the stages.
class Lowering {
 public:
  Lowering(const graph::Graph& graph, Job job, mlir::MLIRContext& context)
      : job_(std::move(job)),
        handler_(&context,
                 [this](mlir::Diagnostic& diagnostic) { diagnostics_ += ": " + diagnostic.str(); }),
        module_(import_graph(graph, job_.options.donate, context)) {}

  mlir::ModuleOp module() { return *module_; }
  auto kernels() { return llvm::zip_equal(module_->getOps<ir::KernelOp>(), job_.kernels); }

  void run(std::span<const Stage> stages, bool verify = true) {
    for (const Stage& stage : stages) {
      if (mlir::failed(stage.run(*module_, job_)) ||
          (verify && mlir::failed(mlir::verify(*module_)))) {
        fail("compile: internal error in {}{}", stage.name, diagnostics_);
      }
    }
  }

  /// What `translate` makes of a module that holds this kernel alone.
  template <typename Translate>
  auto translated(ir::KernelOp kernel, Translate translate) {
    const mlir::OwningOpRef alone = isolate(kernel);
    auto result = mlir::succeeded(mlir::verify(*alone)) ? translate(*alone) : std::nullopt;
    if (!result) fail("compile: internal error in a kernel{}", diagnostics_);
    return std::move(*result);
  }

 private:
  Job job_;
  std::string diagnostics_;
  mlir::ScopedDiagnosticHandler handler_;
  mlir::OwningOpRef<mlir::ModuleOp> module_;
};

}  // namespace

proto::Recipe recipe_of(const runtime::Target& target, const Options& options) {
  proto::Recipe recipe;
  recipe.set_build(runtime::cache::kBuildId);
  recipe.set_triple(target.triple);
  recipe.set_processor(target.processor);
  recipe.set_features(target.features);
  recipe.set_donate(options.donate);
  recipe.set_dynamic_extents(options.dynamic_extents);
  return recipe;
}

Options options_of(const proto::Recipe& recipe) {
  return {.donate = recipe.donate(), .dynamic_extents = recipe.dynamic_extents()};
}

/// A context is slow to make, and never frees its types and attributes. So each serves for a while.
class Compiler::Contexts {
 public:
  mlir::MLIRContext& next(const graph::Graph& graph) {
    constexpr int64_t kNodesEach = 50'000;
    constexpr int64_t kLeastNodes = 100;
    if (nodes_left_ <= 0) {
      context_.emplace(mlir::MLIRContext::Threading::DISABLED).printOpOnDiagnostic(false);
      nodes_left_ = kNodesEach;
    }
    nodes_left_ -= std::max<int64_t>(graph.size(), kLeastNodes);
    return *context_;
  }

 private:
  std::optional<mlir::MLIRContext> context_;
  int64_t nodes_left_ = 0;
};

Compiler::Compiler(runtime::Target target, std::shared_ptr<runtime::cache::DiskCache> disk)
    : target_(std::move(target)),
      backend_(backend_for(target_)),
      generators_(std::make_unique<Generators>(target_)),
      contexts_(std::make_unique<Contexts>()),
      kernels_(kKernelCacheBytes),
      verified_(kMaxOutlines),
      disk_(std::move(disk)) {}

Compiler::~Compiler() = default;

void Compiler::reset(std::shared_ptr<runtime::cache::DiskCache> disk) {
  disk_ = std::move(disk);
  history_ = {};
}

proto::Executable Compiler::compile(const graph::Graph& graph, const Options& options,
                                    runtime::Counts* counts) {
  proto::Executable executable = lower(graph, options, &history_, counts);
  if (!options.dynamic_extents) learn(executable);
  return executable;
}

proto::Executable Compiler::specialize(const graph::Graph& graph, const Options& options,
                                       runtime::Counts* counts) {
  return lower(graph, options, /*history=*/nullptr, counts);
}

void Compiler::learn(const proto::Executable& executable) {
  for (const proto::Executable::Kernel& kernel : executable.kernels()) {
    if (kernels_.find(kernel.hash()) == nullptr)
      kernels_.insert(kernel.hash(), kernel.code(), std::ssize(kernel.code()));
    history_.add({.high = kernel.family_high(), .low = kernel.family_low()},
                 {kernel.pattern().begin(), kernel.pattern().end()});
  }
}

proto::Executable Compiler::lower(const graph::Graph& graph, const Options& options,
                                  SizeHistory* history, runtime::Counts* counts) {
  Lowering lowering(graph, {.options = options, .history = history}, contexts_->next(graph));
  // The plan's checker is a stage, and runs either way.
  const graph::Hash outline = graph.outline();
  lowering.run(graph_stages(target_.platform()), /*verify=*/verified_.find(outline) == nullptr);
  verified_.insert(outline, true, 1);

  proto::Executable executable;
  executable.set_format_version(runtime::kExecutableFormatVersion);
  executable.set_target(target_.name());
  export_steps(*lowering.module().getOps<mlir::func::FuncOp>().begin(), *backend_, executable);

  runtime::Counts uncounted;
  const llvm::scope_exit finish([&] { generators_->finish(); });
  std::vector<std::pair<proto::Executable::Kernel*, std::shared_future<std::string>>> coming;
  for (auto [kernel, key] : lowering.kernels()) {
    proto::Executable::Kernel& entry = *executable.add_kernels();
    entry.set_hash(hash_of(key, target_));
    entry.set_ops(fused_ops(kernel));
    entry.set_family_high(key.family.high);
    entry.set_family_low(key.family.low);
    entry.mutable_pattern()->Add(key.pattern.begin(), key.pattern.end());
    entry.set_general(key.general);
    if (auto code = known_code(entry.hash(), counts != nullptr ? *counts : uncounted)) {
      entry.set_code(std::move(*code));
      continue;
    }
    const auto translate = [&](mlir::ModuleOp alone) { return backend_->translate(alone); };
    coming.emplace_back(&entry, generators_->add(lowering.translated(kernel, translate)));
  }
  for (const auto& [entry, code] : coming) {
    entry->set_code(kernels_.insert(entry->hash(), code.get(), std::ssize(code.get())));
    if (disk_) disk_->store_kernel(entry->hash(), entry->code());
  }
  return executable;
}

std::optional<std::string> Compiler::known_code(const std::string& kernel,
                                                runtime::Counts& counts) {
  if (const std::string* known = kernels_.find(kernel)) {
    ++counts.kernel_memory_hits;
    return *known;
  }
  std::optional<std::string> code = disk_ ? disk_->find_kernel(kernel) : std::nullopt;
  ++(code ? counts.kernel_disk_hits : counts.kernel_compiles);
  if (code) kernels_.insert(kernel, *code, std::ssize(*code));
  return code;
}

std::string Compiler::print(const graph::Graph& graph, const Options& options,
                            std::string_view stage) {
  constexpr std::string_view kPrefix = "tarry-";
  const std::span<const Stage> stages = graph_stages(target_.platform());
  std::vector<std::string_view> names = {"import"};
  for (const Stage& each : stages) names.push_back(each.name.substr(kPrefix.size()));
  std::vector<std::pair<std::string_view, Form>> forms = {
      {"emit", Form::Mlir}, {"llvm", Form::LlvmIr}, {"asm", Form::Assembly}};
  if (target_.platform() == runtime::Platform::Cuda) forms.emplace_back("ptx", Form::Assembly);
  for (const auto& [name, form] : forms) names.push_back(name);

  if (stage.starts_with(kPrefix)) stage.remove_prefix(kPrefix.size());
  const size_t position = std::ranges::find(names, stage) - names.begin();
  if (position == names.size()) {
    fail("a graph for {} has no stage '{}'. It has {}", target_.processor, stage,
         fmt::join(names, ", "));
  }
  Lowering lowering(graph, {.options = options}, contexts_->next(graph));
  lowering.run(stages.first(std::min(position, stages.size())));
  std::string text;
  llvm::raw_string_ostream out(text);
  if (position <= stages.size()) {
    lowering.module().print(out);
    return text;
  }
  const auto compile = [&](mlir::ModuleOp alone) {
    return backend_->compile(alone, forms[position - stages.size() - 1].second);
  };
  for (auto [kernel, key] : lowering.kernels()) {
    out << "// kernel " << hash_of(key, target_) << ": " << fused_ops(kernel) << "\n";
    out << lowering.translated(kernel, compile) << "\n";
  }
  return text;
}

}  // namespace tarry::lowering
