// A graph is imported into MLIR, goes through the stages that its back end lists, and is exported
// as steps. Then each kernel that no cache has goes to LLVM, on other threads.
//
// A known graph at new sizes goes through the stages again, because fusion and the schedule depend
// on sizes. They are quick enough once the verifier is left out, except for a step of a decoder.
// That is cut into sections, of which only the new ones go through the stages.

#include "lowering/compiler.h"

#include <utility>

#include <llvm/ADT/ScopeExit.h>
#include <mlir/IR/Diagnostics.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Pass/PassManager.h>

#include "executable/custom_call.h"
#include "executable/upgrade.h"
#include "graph/fail.h"
#include "lowering/codegen/fused_ops.h"
#include "lowering/codegen/generators.h"
#include "lowering/export.h"
#include "lowering/import.h"
#include "lowering/sections/decoding.h"
#include "lowering/sections/join.h"
#include "lowering/transforms/stage.h"
#include "mlir_dialect/annotations.h"

namespace tarry::lowering {
namespace {

constexpr int64_t kMaxStructures = 1024;
constexpr int64_t kMaxSections = 128;
/// A larger graph is verified only after its last stage, since verifying takes longer than most do.
constexpr graph::NodeId kMaxVerifiedNodes = 5000;

/// A module of `kernel` alone, under that name.
mlir::OwningOpRef<mlir::ModuleOp> isolate(ir::KernelOp kernel, const std::string& name) {
  mlir::OwningOpRef module = mlir::ModuleOp::create(kernel.getLoc());
  ir::KernelOp copy = kernel.clone();
  copy.setSymName(name);
  module->push_back(copy);
  return module;
}

/// All but its code.
proto::Executable::Kernel describe(ir::KernelOp kernel, const KernelKey& key,
                                   const Backend& backend) {
  const std::string text = key.hash.hex() + backend.kernel_key();
  proto::Executable::Kernel entry;
  entry.set_hash(graph::Hash::of(std::as_bytes(std::span(text))).hex());
  entry.set_name(kernel_name(kernel, entry.hash()));
  entry.set_ops(fused_ops(kernel));
  entry.set_family_high(key.family.high);
  entry.set_family_low(key.family.low);
  entry.mutable_pattern()->Add(key.pattern.begin(), key.pattern.end());
  entry.set_general(key.general);
  if (auto tiling = kernel->getAttrOfType<ir::TilingAttr>(ir::kTiling)) {
    entry.set_block_threads(static_cast<int32_t>(tiling.getThreads()));
    entry.set_shared_bytes(static_cast<int32_t>(tiling.getStaged()));
  }
  return entry;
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
    mlir::PassManager passes(module_->getContext());
    passes.enableVerifier(verify);
    for (const Stage& stage : stages) passes.addPass(stage.make_pass(job_));
    if (mlir::failed(passes.run(*module_)))
      fail("compile: internal error in {}{}", job_.stage, diagnostics_);
  }

  /// What `translate` makes of a module that holds this kernel alone.
  template <typename Translate>
  auto translated(ir::KernelOp kernel, const std::string& name, Translate translate) {
    const mlir::OwningOpRef alone = isolate(kernel, name);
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

struct Compiler::LoweredSection {
  graph::Graph graph;
  bool donate;
  const SizeHistory* history;
  proto::Executable executable;
  /// A library may decline one of these later.
  std::vector<graph::Call> calls;
};

Compiler::Compiler(std::shared_ptr<const Backend> backend, std::shared_ptr<KernelStore> disk,
                   std::shared_ptr<KernelCache> memory)
    : backend_(std::move(backend)),
      kernel_compiler_(backend_->make_kernel_compiler()),
      generators_(std::make_unique<Generators>(
          [backend = backend_] { return backend->make_kernel_compiler(); })),
      contexts_(std::make_unique<Contexts>()),
      memory_(std::move(memory)),
      disk_(std::move(disk)),
      verified_(kMaxStructures),
      sections_(kMaxSections) {}

Compiler::~Compiler() = default;

proto::Executable Compiler::compile(const graph::Graph& graph, const Options& options,
                                    KernelCounts* counts) {
  KernelCounts uncounted;
  proto::Executable executable =
      lower(graph, options, &history_, counts != nullptr ? *counts : uncounted);
  learn(executable);
  return executable;
}

proto::Executable Compiler::specialize(const graph::Graph& graph, const Options& options,
                                       KernelCounts* counts) {
  KernelCounts uncounted;
  return lower(graph, options, /*history=*/nullptr, counts != nullptr ? *counts : uncounted);
}

void Compiler::learn(const proto::Executable& executable) {
  for (const proto::Executable::Kernel& kernel : executable.kernels()) {
    memory_->store_kernel(kernel.hash(), kernel.code());
    history_.add({.high = kernel.family_high(), .low = kernel.family_low()},
                 {kernel.pattern().begin(), kernel.pattern().end()});
  }
}

proto::Executable Compiler::lower(const graph::Graph& graph, const Options& options,
                                  SizeHistory* history, KernelCounts& counts) {
  const std::vector<Section> sections = sections_of_decoding(graph);
  if (sections.empty()) return lower_whole(graph, options, history, counts);

  const auto executables = llvm::map_to_vector(sections, [&](const Section& section) {
    return lower_section(section.graph, options.donate, history, counts);
  });
  proto::Executable joined = join(graph, sections, executables);
  if (footprint_of(joined) <= options.room) return joined;
  // Even if it then fits as it is, the limit has changed the plan.
  proto::Executable whole = lower_whole(graph, options, history, counts);
  whole.set_unlimited_bytes(footprint_of(joined));
  return whole;
}

std::shared_ptr<const proto::Executable> Compiler::lower_section(const graph::Graph& graph,
                                                                 bool donate, SizeHistory* history,
                                                                 KernelCounts& counts) {
  const auto serves = [&](const LoweredSection& known) {
    return known.graph == graph && known.donate == donate && known.history == history &&
           llvm::all_of(known.calls, [&](const auto& call) { return backend_->accepts(call); });
  };
  const graph::Hash hash = graph.hash();
  const std::shared_ptr<const LoweredSection>* known = sections_.find(hash);
  if (known == nullptr || !serves(**known)) {
    auto section = std::make_shared<LoweredSection>(
        graph, donate, history, lower_whole(graph, {.donate = donate}, history, counts));
    for (const proto::Executable::Step& step : section->executable.steps()) {
      if (step.has_call()) section->calls.push_back(call_of(step.call()));
    }
    known = &sections_.insert(hash, std::move(section), 1);
  }
  return {*known, &(*known)->executable};
}

proto::Executable Compiler::lower_whole(const graph::Graph& graph, const Options& options,
                                        SizeHistory* history, KernelCounts& counts) {
  Job job{.backend = *backend_, .options = options};
  if (history != nullptr) {
    job.pattern_for = [history](const Signature& kernel) {
      return history->pattern_for(kernel.family, kernel.exact);
    };
  }
  Lowering lowering(graph, std::move(job), contexts_->next(graph));
  // The plan's checker is a stage, and runs either way.
  const graph::Hash structure = graph.structure_hash();
  const bool is_new = verified_.find(structure) == nullptr;
  const std::span<const Stage> stages = backend_->stages();
  const size_t unverified = graph.size() > kMaxVerifiedNodes ? stages.size() - 1 : 0;
  lowering.run(stages.first(unverified), /*verify=*/false);
  lowering.run(stages.subspan(unverified), /*verify=*/is_new);
  verified_.insert(structure, true, 1);

  proto::Executable executable;
  executable.set_format_version(kExecutableFormatVersion);
  executable.set_target(backend_->target().name());
  export_steps(*lowering.module().getOps<mlir::func::FuncOp>().begin(), *kernel_compiler_,
               executable);

  const llvm::scope_exit finish([&] { generators_->finish(); });
  std::vector<std::pair<proto::Executable::Kernel*, std::shared_future<std::string>>> coming;
  for (auto [kernel, key] : lowering.kernels()) {
    proto::Executable::Kernel& entry = *executable.add_kernels() = describe(kernel, key, *backend_);
    if (auto code = known_code(entry.hash(), counts)) {
      entry.set_code(std::move(*code));
      continue;
    }
    const auto translate = [&](mlir::ModuleOp alone) { return kernel_compiler_->translate(alone); };
    coming.emplace_back(&entry,
                        generators_->add(lowering.translated(kernel, entry.name(), translate)));
  }
  for (const auto& [entry, code] : coming) {
    entry->set_code(code.get());
    memory_->store_kernel(entry->hash(), entry->code());
    if (disk_) disk_->store_kernel(entry->hash(), entry->code());
  }
  return executable;
}

std::optional<std::string> Compiler::known_code(const std::string& kernel, KernelCounts& counts) {
  if (std::optional<std::string> known = memory_->find_kernel(kernel)) {
    ++counts.kernel_memory_hits;
    return known;
  }
  std::optional<std::string> code = disk_ ? disk_->find_kernel(kernel) : std::nullopt;
  ++(code ? counts.kernel_disk_hits : counts.kernel_compiles);
  if (code) memory_->store_kernel(kernel, *code);
  return code;
}

std::string Compiler::print(const graph::Graph& graph, const Options& options,
                            std::string_view stage) {
  const std::vector<Section> sections = sections_of_decoding(graph);
  if (sections.empty() || options.room != kBoundlessRoom) return print_whole(graph, options, stage);
  return llvm::join(llvm::map_range(sections,
                                    [&](const Section& section) {
                                      return print_whole(section.graph, options, stage);
                                    }),
                    "// -----\n");
}

std::string Compiler::print_whole(const graph::Graph& graph, const Options& options,
                                  std::string_view stage) {
  constexpr std::string_view kPrefix = "tarry-";
  const std::span<const Stage> stages = backend_->stages();
  std::vector<std::string_view> names = {"import"};
  for (const Stage& each : stages) names.push_back(each.name.substr(kPrefix.size()));
  std::vector<std::pair<std::string_view, Form>> forms = {
      {"emit", Form::Mlir}, {"llvm", Form::LlvmIr}, {"asm", Form::Assembly}};
  if (backend_->assembly_name() != forms.back().first)
    forms.emplace_back(backend_->assembly_name(), Form::Assembly);
  for (const auto& [name, form] : forms) names.push_back(name);

  if (stage.starts_with(kPrefix)) stage.remove_prefix(kPrefix.size());
  const size_t position = std::ranges::find(names, stage) - names.begin();
  if (position == names.size()) {
    fail("a graph for {} has no stage '{}'. It has {}", backend_->target().processor, stage,
         fmt::join(names, ", "));
  }
  Lowering lowering(graph, {.backend = *backend_, .options = options}, contexts_->next(graph));
  lowering.run(stages.first(std::min(position, stages.size())));
  std::string text;
  llvm::raw_string_ostream out(text);
  if (position <= stages.size()) {
    lowering.module().print(out);
    return text;
  }
  const auto compile = [&](mlir::ModuleOp alone) {
    return kernel_compiler_->compile(alone, forms[position - stages.size() - 1].second);
  };
  for (auto [kernel, key] : lowering.kernels()) {
    const proto::Executable::Kernel entry = describe(kernel, key, *backend_);
    out << "// kernel " << entry.hash() << ": " << entry.ops() << "\n";
    out << lowering.translated(kernel, entry.name(), compile) << "\n";
  }
  return text;
}

}  // namespace tarry::lowering
