#include "lazy/recording/fragment.h"

#include "lazy/recording/recorder.h"

namespace tarry::lazy {
namespace {

using graph::NodeId;
using graph::Op;

/// Decides a check on the host, or leaves it to the cut. Returns what its op is then to read.
NodeId guard(Recorder& r, const Check& original, std::span<const NodeId> on_tape) {
  const NodeId tested = on_tape[original.tested];
  const NodeId guarded = on_tape[original.guarded];
  if (original.rule.allowed.contains(r.known().bounds(r.tape(), tested)) ||
      original.rule.is_known_to_hold(original.caller, r.known().elements(r.tape(), tested)))
    return r.tape().operands(guarded)[0];

  Check check = original;
  for (NodeId* node : check.nodes()) *node = on_tape[*node];
  check.thread = std::this_thread::get_id();
  r.add_check(std::move(check));
  return guarded;
}

}  // namespace

std::vector<Tensor> Fragment::replay(Session& session, std::span<const Tensor> arguments,
                                     std::span<const RandomState> states) const {
  std::vector<Tensor> tensors;
  tensors.reserve(results.size());
  for (const NodeId result : results)
    tensors.push_back(TensorImpl::blank(session, graph.type(result)));
  std::vector<NodeId> on_tape(graph.size());

  Recorder r("a replay", session, Op::Identity, graph.size());
  graph::Graph& tape = r.tape();
  NodeId id = 0;
  for (const std::span<const Tensor> inputs : {arguments, std::span(constants)}) {
    for (const Tensor& input : inputs) {
      NodeId node = r.read(impl(input));
      if (const Dims sizes = graph.sizes(id); !tape.has_sizes(node, sizes))
        node =
            tape.add_strided(Op::View, input.dtype(), sizes, {node}, graph::Layout::dense(sizes));
      on_tape[id++] = node;
    }
  }

  auto draw = draws.begin();
  auto check = checks.begin();
  auto guarantee = guarantees.begin();
  for (; id < graph.size(); ++id) {
    if (draw != draws.end() && draw->node == id) {
      const RandomState& state = states[draw->state];
      on_tape[id] =
          r.number(Scalar(draw->is_seed ? state.seed : state.counter + draw->step), graph.type(id));
      ++draw;
    } else {
      on_tape[id] = tape.add_copy(graph, id, on_tape, /*dropped=*/0);
    }
    if (check != checks.end() && check->guarded == id) on_tape[id] = guard(r, *check++, on_tape);
    if (guarantee != guarantees.end() && guarantee->first == id)
      r.known().assume(on_tape[id], {.bounds = (guarantee++)->second});
  }
  for (size_t i = 0; i < results.size(); ++i)
    r.assign(*impl(tensors[i]).storage, on_tape[results[i]]);
  return tensors;
}

}  // namespace tarry::lazy
