#include "engine/forecaster.h"

#include <algorithm>
#include <utility>

#include "graph/checked_graph.h"
#include "support/background.h"

namespace tarry::engine {
namespace {

/// Sizes, or attributes as they are packed.
struct Words {
  std::vector<graph::Word> words;

  void extrapolate(std::span<const graph::Word> earlier, std::span<const graph::Word> last) {
    words.resize(last.size());
    std::ranges::transform(earlier, last, words.begin(), [](uint64_t before, uint64_t now) {
      return static_cast<graph::Word>(2 * now - before);
    });
  }
  static void fields(auto& self, auto visit) {
    for (auto& word : self.words) visit("", word);
  }
};

/// The graph whose sizes, layouts and literals are as far beyond those of `last` as those are
/// beyond `earlier`'s. The two have one structure. It need not be valid.
graph::Graph extrapolated(const graph::Graph& earlier, const graph::Graph& last) {
  graph::Graph next;
  Words sizes;
  Words attributes;
  for (graph::NodeId id = 0; id < last.size(); ++id) {
    const graph::Node& node = last.node(id);
    sizes.extrapolate(earlier.sizes(id), last.sizes(id));
    attributes.extrapolate(earlier.packed_attributes(id), last.packed_attributes(id));
    const std::span<const graph::NodeId> operands = last.operands(id);
    node.result > 0 ? next.add_result(node.dtype, sizes.words)
                    : next.add(node.op, node.dtype, sizes.words, {operands.data(), operands.size()},
                               attributes);
  }
  for (const graph::Input& input : last.inputs())
    next.add_input(input.node, input.donor != 0, input.superseded != 0);
  for (const graph::Output& output : last.outputs()) next.add_output(output.node, output.previous);
  return next;
}

}  // namespace

struct Forecaster::Workshop {
  std::shared_ptr<const lowering::Backend> backend;
  lowering::Options options;
  std::shared_ptr<KernelStore> disk;
  std::shared_ptr<lowering::KernelCache> kernels;
  std::optional<lowering::Compiler> compiler;

  std::optional<Compiled> compile(const graph::Graph& guess, const proto::Executable& last) try {
    if (!compiler) compiler.emplace(backend, disk, kernels);
    compiler->learn(last);
    Compiled compiled;
    compiled.executable =
        compiler->compile(graph::CheckedGraph::copy_of(guess), options, &compiled.counts);
    return compiled;
  } catch (const std::exception&) {
    return std::nullopt;
  }
};

Forecaster::Forecaster(std::shared_ptr<const lowering::Backend> backend, lowering::Options options,
                       std::shared_ptr<KernelStore> disk,
                       std::shared_ptr<lowering::KernelCache> kernels)
    : workshop_(new Workshop{std::move(backend), options, std::move(disk), std::move(kernels)}) {}

std::optional<Forecaster::Compiled> Forecaster::take(const graph::Graph& graph) {
  const std::shared_ptr<Series>* series = series_.find(graph.structure_hash());
  const std::shared_ptr<Job> job =
      series != nullptr ? std::exchange((*series)->job, nullptr) : nullptr;
  if (!job || !job->is_claimed.test_and_set() || (*series)->next != graph) return std::nullopt;
  return job->result.get_future().get();
}

void Forecaster::observe(const graph::Graph& graph,
                         std::shared_ptr<const proto::Executable> executable) {
  const graph::Hash structure = graph.structure_hash();
  const std::shared_ptr<Series>* known = series_.find(structure);
  if (known == nullptr) {
    series_.insert(structure, std::make_shared<Series>(graph), 1);
    return;
  }
  Series& series = **known;
  const bool was_foreseen = series.next == graph;
  series.next = extrapolated(std::exchange(series.last, graph), graph);
  if (!was_foreseen) return;
  series.job = std::make_shared<Job>();
  Background::for_compiles().post(
      [job = series.job, workshop = workshop_, guess = *series.next, last = std::move(executable)] {
        if (!job->is_claimed.test_and_set()) job->result.set_value(workshop->compile(guess, *last));
      });
}

}  // namespace tarry::engine
