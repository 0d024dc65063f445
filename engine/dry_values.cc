#include "engine/dry_values.h"

#include <algorithm>
#include <map>
#include <utility>

#include <llvm/ADT/STLExtras.h>

#include "engine/backends.h"
#include "graph/attention.h"
#include "runtime/cpu/cpu_device.h"
#include "support/process.h"

namespace tarry::engine {
namespace {

using graph::Graph;
using graph::NodeId;
using graph::Op;
using runtime::dry::HostValue;

/// A mask is often spread over every pair of positions before it is looked at.
constexpr int64_t kMaxWholeNumbers = int64_t{1} << 26;
/// A value that every step updates, such as a count, would otherwise remember every step.
constexpr int kMaxWaitingRuns = 128;

bool is_computable(const Graph& graph, NodeId id) {
  const Op op = graph.node(id).op;
  if (op == Op::Philox || graph::info(op).kind == graph::Kind::Collective) return false;
  if (op == Op::Attention && graph.attributes<graph::Attention>(id).drops) return false;
  const graph::Type type = graph.type(id);
  return graph::is_float(type.dtype) ? type.bytes() <= HostValue::kMaxUploadBytes
                                     : type.numel() <= kMaxWholeNumbers;
}

std::vector<bool> known_nodes(const Invocation& invocation) {
  const Graph& graph = invocation.graph;
  std::vector<bool> known(graph.size());
  for (size_t i = 0; i < invocation.inputs.size(); ++i)
    known[graph.inputs()[i].node] = invocation.inputs[i]->host_value != nullptr;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph.node(id).op == Op::Input) continue;
    known[id] = is_computable(graph, id) &&
                std::ranges::all_of(graph.operands(id), [&](NodeId each) { return known[each]; });
  }
  return known;
}

/// The nodes that `roots` are computed from, with themselves and the other results of their ops.
std::vector<bool> needed_by(const Graph& graph, const std::vector<NodeId>& roots) {
  std::vector<bool> needed(graph.size());
  for (const NodeId root : roots) needed[root] = true;
  for (NodeId id = graph.size(); id-- > 0;) {
    if (!needed[id]) continue;
    for (const NodeId result : graph.results(id)) needed[result] = true;
    for (const NodeId operand : graph.operands(id)) needed[operand] = true;
  }
  return needed;
}

}  // namespace

struct DryValues::Run {
  uint64_t number = 0;
  /// How many runs, one after another, a read of its outputs may have to compute.
  int depth = 1;
  std::shared_ptr<const Graph> graph;
  /// Null where no known output needs the input.
  std::vector<ValueRef> inputs;
  std::vector<graph::Word> scalars;
};

class DryValues::Output final : public HostValue, public std::enable_shared_from_this<Output> {
 public:
  Output(std::shared_ptr<DryValues> owner, std::shared_ptr<const Run> run, NodeId node)
      : run(std::move(run)), node(node), owner_(std::move(owner)) {}

  std::span<const std::byte> bytes() override {
    const std::scoped_lock lock(owner_->mutex_);
    owner_->compute({shared_from_this()});
    return contents;
  }

  /// Null once it has its contents.
  std::shared_ptr<const Run> run;
  NodeId node;
  std::vector<std::byte> contents;

 private:
  std::shared_ptr<DryValues> owner_;
};

/// As much of a run as some of its outputs need.
struct DryValues::Part {
  Graph graph;
  std::vector<ValueRef> inputs;
  std::vector<graph::Word> scalars;
  std::vector<std::shared_ptr<Output>> outputs;

  /// Copies the nodes, once `outputs` has all that are wanted.
  void extract() {
    const Run& run = *outputs.front()->run;
    const Graph& whole = *run.graph;
    std::vector<NodeId> roots;
    roots.reserve(outputs.size());
    for (const auto& output : outputs) roots.push_back(output->node);
    const std::vector<bool> needed = needed_by(whole, roots);

    std::vector<NodeId> renumbered(whole.size(), graph::kNone);
    size_t scalar = 0;
    for (NodeId id = 0; id < whole.size(); ++id) {
      const bool is_scalar = graph::is_run_time_argument(whole.node(id).op);
      if (needed[id]) renumbered[id] = graph.add_copy(whole, id, renumbered, /*dropped=*/0);
      if (needed[id] && is_scalar) scalars.push_back(run.scalars[scalar]);
      if (is_scalar) ++scalar;
    }
    for (size_t i = 0; i < run.inputs.size(); ++i) {
      if (!needed[whole.inputs()[i].node]) continue;
      graph.add_input(renumbered[whole.inputs()[i].node], /*donor=*/false);
      inputs.push_back(run.inputs[i]);
    }
    for (const NodeId root : roots) graph.add_output(renumbered[root], graph::kNone);
  }
};

std::vector<DryValues::ValueRef> DryValues::of_outputs(const Invocation& invocation,
                                                       const graph::Hash& hash) {
  const Graph& graph = invocation.graph;
  const std::vector<bool> known = known_nodes(invocation);
  std::vector<NodeId> roots;
  for (const graph::Output& output : graph.outputs()) {
    if (known[output.node]) roots.push_back(output.node);
  }
  if (roots.empty()) return std::vector<ValueRef>(graph.outputs().size());

  const auto* kept = graphs_.find(hash);
  const auto run = std::make_shared<Run>(Run{
      .number = ++runs_,
      .graph = kept != nullptr ? *kept : graphs_.insert(hash, std::make_shared<Graph>(graph), 1),
      .scalars = {invocation.scalars.begin(), invocation.scalars.end()}});
  const std::vector<bool> needed = needed_by(graph, roots);
  const std::scoped_lock lock(mutex_);
  for (size_t i = 0; i < invocation.inputs.size(); ++i) {
    run->inputs.push_back(needed[graph.inputs()[i].node] ? invocation.inputs[i]->host_value
                                                         : nullptr);
    const auto* earlier = dynamic_cast<const Output*>(run->inputs.back().get());
    if (earlier != nullptr && earlier->run)
      run->depth = std::max(run->depth, earlier->run->depth + 1);
  }

  std::vector<std::shared_ptr<Output>> outputs;
  for (const graph::Output& output : graph.outputs()) {
    outputs.push_back(known[output.node]
                          ? std::make_shared<Output>(shared_from_this(), run, output.node)
                          : nullptr);
  }
  if (run->depth > kMaxWaitingRuns) compute(outputs);
  return {outputs.begin(), outputs.end()};
}

void DryValues::compute(const std::vector<std::shared_ptr<Output>>& wanted) {
  std::map<uint64_t, Part, std::greater<>> parts;
  const auto want = [&](const std::shared_ptr<Output>& output) {
    if (!output || !output->run) return;
    auto& outputs = parts[output->run->number].outputs;
    if (std::ranges::find(outputs, output) == outputs.end()) outputs.push_back(output);
  };
  std::ranges::for_each(wanted, want);
  // An input comes from an earlier run, which therefore comes later in this very loop.
  for (auto& [number, part] : parts) {
    part.extract();
    for (const ValueRef& input : part.inputs) want(std::dynamic_pointer_cast<Output>(input));
  }
  for (const auto& [number, part] : llvm::reverse(parts)) run_on_cpu(part);
}

void DryValues::run_on_cpu(const Part& part) {
  // Looking for a signal would take Python's lock while this thread holds others.
  const Interruptible uninterrupted(nullptr);
  if (!cpu_) {
    cpu_ = open_cpu(/*threads=*/1, runtime::cpu::host_target());
    compiler_ = std::make_unique<lowering::Compiler>(backend_for(cpu_->target()));
  }
  const graph::Hash hash = part.graph.hash();
  const auto* executable = executables_.find(hash);
  if (executable == nullptr)
    executable = &executables_.insert(hash, cpu_->load(compiler_->compile(part.graph, {})), 1);

  runtime::Stream& stream = cpu_->stream();
  std::vector<runtime::BufferRef> inputs;
  for (const ValueRef& input : part.inputs) {
    const auto* computed = dynamic_cast<const Output*>(input.get());
    inputs.push_back(
        stream.upload(computed != nullptr ? std::span(computed->contents) : input->bytes()));
  }
  const std::vector<runtime::BufferRef> results = stream.run(*executable, inputs, part.scalars);
  for (size_t i = 0; i < results.size(); ++i) {
    Output& output = *part.outputs[i];
    output.contents.resize(results[i]->bytes());
    stream.download(*results[i], 0, output.contents);
    output.run = nullptr;
  }
}

}  // namespace tarry::engine
