// Runs any of the compiler's stages on a .mlir file, or imports a Graph written as protobuf text.

#include <functional>
#include <map>
#include <memory>
#include <string>

#include <google/protobuf/text_format.h>

#include <llvm/Support/CommandLine.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/WithColor.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/BuiltinDialect.h>
#include <mlir/Pass/Pass.h>
#include <mlir/Tools/mlir-opt/MlirOptMain.h>
#include <mlir/Transforms/Passes.h>

#include "engine/backends.h"
#include "graph/fail.h"
#include "graph/graph_proto.h"
#include "lowering/codegen/to_llvm.h"
#include "lowering/import.h"
#include "lowering/targets/cpu/loop_emitter.h"
#include "lowering/targets/cpu/vector_math.h"
#include "lowering/targets/cuda/passes.h"
#include "lowering/targets/cuda/thread_block.h"
#include "lowering/transforms/stage.h"
#include "mlir_dialect/ops.h"

namespace tarry {
namespace {

namespace cl = llvm::cl;
using PassFunction = std::function<mlir::LogicalResult(mlir::ModuleOp)>;

void register_dialects(mlir::DialectRegistry& registry) {
  registry.insert<ir::TarryDialect>();
  // No dialect can be loaded while a pass runs, so all are loaded at the start.
  registry.addExtension(+[](mlir::MLIRContext* context, mlir::BuiltinDialect*) {
    context->loadAllAvailableDialects();
  });
  lowering::register_emit_dialects(registry);
  lowering::cuda::register_nvvm(registry);
}

void add_pass(std::string_view name, std::string_view summary, const PassFunction& run) {
  mlir::registerPass([=] { return lowering::make_pass(name, summary, run); });
}

mlir::ModuleOp without_graphs(mlir::ModuleOp module) {
  for (auto graph : llvm::make_early_inc_range(module.getOps<mlir::func::FuncOp>())) graph.erase();
  return module;
}

void print_graph(const std::string& path) {
  const auto text = llvm::MemoryBuffer::getFileOrSTDIN(path);
  if (!text) fail("cannot read {}: {}", path, text.getError().message());
  proto::Graph stored;
  if (!google::protobuf::TextFormat::ParseFromString((*text)->getBuffer().str(), &stored)) {
    fail("{} is not a Graph in protobuf's text format", path);
  }
  mlir::MLIRContext context;
  lowering::import_graph(graph::from_proto(stored), /*donate=*/true, context)->print(llvm::outs());
}

int run(int argc, char** argv) {
  const cl::opt<bool> import_graph("import-graph",
                                   cl::desc("Read a Graph as protobuf text, and print its MLIR"));
  const cl::opt<bool> dynamic_extents("dynamic-extents",
                                      cl::desc("Outline kernels with every extent as an argument"));
  const cl::opt<unsigned> vector_bits("vector-bits", cl::init(256),
                                      cl::desc("The width of a vector register"));
  const cl::opt<std::string> target("target", cl::init("cpu"),
                                    cl::desc("Whose stages to run: cpu or cuda"));
  const cl::opt<std::string> features("features", cl::desc("The target's, such as +cudnn"));
  const cl::opt<int64_t> room("room", cl::init(kBoundlessRoom),
                              cl::desc("The bytes for new outputs and the arena"));
  const auto backend_for = [&](std::string_view name) {
    if (name != "cpu" && name != "cuda") fail("a target is cpu or cuda, got '{}'", name);
    Target chosen = name == "cuda" ? Target::cuda("sm_80") : Target();
    chosen.features = features;
    return engine::backend_for(chosen);
  };

  std::map<std::string_view, std::string_view> stages;
  for (const char* kind : {"cpu", "cuda"}) {
    for (const lowering::Stage& each : backend_for(kind)->stages())
      stages.insert({each.name, each.summary});
  }
  for (const auto& [name, summary] : stages) {
    add_pass(name, summary, [&, name](mlir::ModuleOp module) -> mlir::LogicalResult {
      const auto backend = backend_for(target);
      const auto stage = std::ranges::find(backend->stages(), name, &lowering::Stage::name);
      if (stage == backend->stages().end())
        return module.emitError(name) << " needs --target=" << (target == "cpu" ? "cuda" : "cpu");
      lowering::Job job{.backend = *backend, .options = {.room = room}};
      if (dynamic_extents) {
        job.pattern_for = [](const lowering::Signature& kernel) {
          return lowering::Pattern(kernel.exact.size(), lowering::kArgument);
        };
      }
      return stage->run(module, job);
    });
  }
  mlir::PassPipelineRegistration<>("tarry-all-stages", "Run the target's stages, in order",
                                   [&](mlir::OpPassManager& passes) {
                                     const auto backend = backend_for(target);
                                     for (const lowering::Stage& each : backend->stages()) {
                                       if (mlir::failed(mlir::parsePassPipeline(each.name, passes)))
                                         fail("{} is not registered", each.name);
                                     }
                                   });
  const auto unit = [&] {
    return microkernels::VectorUnit{.bytes = llvm::bit_floor(vector_bits.getValue()) / 8,
                                    .fuses_multiply_add = true};
  };
  add_pass("tarry-emit-cpu", "Keep only the kernels, as vector loops", [&](mlir::ModuleOp module) {
    return lowering::cpu::emit_loops(without_graphs(module), unit());
  });
  add_pass(
      "tarry-emit-cuda", "Keep only the kernels, as functions of one thread",
      [](mlir::ModuleOp module) { return lowering::cuda::emit_kernels(without_graphs(module)); });
  add_pass("tarry-call-libdevice", "Replace functions by calls into libdevice",
           lowering::cuda::call_libdevice);
  add_pass("tarry-expand-math", "Expand functions into polynomials, or calls on vectors",
           [&](mlir::ModuleOp module) { return lowering::cpu::expand_math(module, unit()); });
  add_pass("tarry-to-llvm", "Convert emitted code to the LLVM dialect", lowering::convert_to_llvm);
  mlir::registerCanonicalizerPass();
  mlir::registerCSEPass();

  mlir::DialectRegistry registry;
  register_dialects(registry);
  const auto [input, output] =
      mlir::registerAndParseCLIOptions(argc, argv, "Tarry's passes on .mlir files", registry);
  if (!import_graph) {
    return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, input, output, registry));
  }
  print_graph(input);
  return 0;
}

}  // namespace
}  // namespace tarry

int main(int argc, char** argv) {
  try {
    return tarry::run(argc, argv);
  } catch (const std::exception& error) {
    llvm::WithColor::error() << error.what() << "\n";
    return 1;
  }
}
