#include "lazy/recording/capture.h"

#include <algorithm>

#include "lazy/recording/recorder.h"

namespace tarry::lazy {
namespace {

using graph::kNone;
using graph::NodeId;
using graph::Op;

/// Arbitrary, and so as unlikely as any to be a number of the user's.
constexpr uint64_t kMarkedSeed = 0x3b9d'71c4'e85a'26f1;
constexpr uint64_t kFirstMarkedCounter = 0x5e27'a9d3'4c00'0000;
constexpr uint64_t kDrawsInState = uint64_t{1} << 24;

std::unique_lock<std::mutex> take_turn() {
  static std::mutex mutex;
  std::unique_lock turn(mutex, std::defer_lock);
  if (is_capturing() || !turn.try_lock()) fail("another capture is under way");
  return turn;
}

std::optional<Fragment::Draw> draw_at(const graph::Graph& graph, NodeId node) {
  if (graph.node(node).op != Op::Scalar || graph.node(node).dtype != kInt64) return std::nullopt;
  const auto word = static_cast<uint64_t>(graph.packed_attributes(node).back());
  if (const uint64_t state = word - kMarkedSeed; state < Capture::kRandomStates)
    return {{.node = node, .state = static_cast<uint32_t>(state), .is_seed = true, .step = 0}};
  const uint64_t distance = word - kFirstMarkedCounter;
  if (distance >= Capture::kRandomStates * kDrawsInState) return std::nullopt;
  return {{.node = node,
           .state = static_cast<uint32_t>(distance / kDrawsInState),
           .is_seed = false,
           .step = distance % kDrawsInState}};
}

std::vector<Check> checks_between(const Recording& recording, NodeId begin, NodeId end) {
  std::vector<Check> checks;
  std::ranges::copy_if(recording.checks(), std::back_inserter(checks), [&](const Check& check) {
    return begin <= check.guarded && check.guarded < end;
  });
  return checks;
}

/// What the results and the checks are computed from, as far back as the nodes that are `given`.
std::vector<bool> needed_for(const graph::Graph& tape, std::span<const NodeId> results,
                             std::span<const Check> checks, const auto& is_given) {
  std::vector<bool> needed(tape.size());
  for (const NodeId result : results) needed[result] = true;
  for (const Check& check : checks)
    needed[check.least] = needed[check.greatest] = needed[check.guarded] = true;
  for (NodeId id = tape.size(); id-- > 0;) {
    if (!needed[id] || is_given(id)) continue;
    for (const NodeId operand : tape.operands(id)) needed[operand] = true;
  }
  return needed;
}

}  // namespace

RandomState Capture::marked_state(uint32_t number) {
  return {.seed = kMarkedSeed + number, .counter = kFirstMarkedCounter + number * kDrawsInState};
}

Capture::Capture(Session& session)
    : session_(session),
      turn_(take_turn()),
      scope_(changed_modes([](Modes& modes) { modes.is_capturing = true; })),
      interrupted_(std::exchange(Transaction::current(), nullptr)),
      anchor_(placeholder({.dtype = kBool})) {}

Capture::~Capture() {
  const Session::Locked lock(session_);
  recording().abandon(Failure::reported(std::make_exception_ptr(
      Error("the tensor has no value: it was made while a graph was captured for replay"))));
  Transaction::current() = interrupted_;
}

Tensor Capture::placeholder(const graph::Type& type) {
  Tensor tensor = TensorImpl::blank(session_, type);
  renew(tensor);
  return tensor;
}

NodeId Capture::renew(const Tensor& placeholder) {
  Storage& storage = *impl(placeholder).storage;
  Recorder r("a capture", session_, Op::Input, storage.numel);
  const NodeId node = r.tape().add(Op::Input, storage.type.dtype, storage.type.sizes);
  r.assign(storage, node);
  return node;
}

NodeId Capture::node_of(const Tensor& tensor) {
  return Recorder("a capture", session_, Op::Identity, 0).value_of(*impl(tensor).storage);
}

NodeId Capture::position() { return session_.lock()->recording(kCaptureStream).tape().size(); }

std::vector<NodeId> Capture::read_across(NodeId boundary, std::span<const NodeId> results) {
  const Session::Locked lock(session_);
  const graph::Graph& tape = recording().tape();
  // Sources and views cost nothing to record again, and may be far larger than what they read.
  const auto is_kept = [&](NodeId id) {
    const Op op = tape.node(id).op;
    if (op == Op::Input) return id < boundary && !recording().buffer_of(id);
    return id < boundary && op != Op::View && graph::info(op).kind != graph::Kind::Source;
  };
  const std::vector<bool> needed =
      needed_for(tape, results, checks_between(recording(), boundary, tape.size()), is_kept);
  std::vector<NodeId> read;
  for (NodeId id = 0; id < boundary; ++id) {
    if (needed[id] && is_kept(id)) read.push_back(id);
  }
  return read;
}

Fragment Capture::fragment(std::span<const NodeId> parameters, std::span<const NodeId> results,
                           NodeId begin, NodeId end) {
  // It has storages, so it must outlive the lock.
  Fragment fragment;
  const Session::Locked lock(session_);
  const graph::Graph& tape = recording().tape();
  if (recording().has_collectives()) fail("a collective cannot be replayed");
  fragment.checks = checks_between(recording(), begin, end);
  std::vector<bool> is_parameter(tape.size());
  for (const NodeId parameter : parameters) is_parameter[parameter] = true;
  const std::vector<bool> needed =
      needed_for(tape, results, fragment.checks, [&](NodeId id) { return is_parameter[id]; });

  graph::Graph& graph = fragment.graph;
  std::vector<NodeId> renumbered(tape.size(), kNone);
  const auto add_input = [&](NodeId id) {
    renumbered[id] = graph.add(Op::Input, tape.node(id).dtype, tape.sizes(id));
  };
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!needed[parameters[i]] || renumbered[parameters[i]] != kNone) continue;
    add_input(parameters[i]);
    fragment.parameters.push_back(i);
  }
  for (NodeId id = 0; id < tape.size(); ++id) {
    if (!needed[id] || is_parameter[id] || tape.node(id).op != Op::Input) continue;
    const runtime::BufferRef buffer = recording().buffer_of(id);
    if (!buffer) fail("a captured op reads a tensor that a replay will not have");
    add_input(id);
    Storage& constant =
        *impl(fragment.constants.emplace_back(TensorImpl::blank(session_, tape.type(id)))).storage;
    constant.buffer = buffer;
    constant.known = recording().known().summary(tape, id, /*is_update=*/false);
  }
  for (NodeId id = 0; id < tape.size(); ++id) {
    if (!needed[id] || renumbered[id] != kNone) continue;
    for (const NodeId result : tape.results(id)) {
      const NodeId copy = renumbered[result] = graph.add_copy(tape, result, renumbered, 0);
      if (const auto draw = draw_at(graph, copy)) fragment.draws.push_back(*draw);
      if (const auto bounds = recording().known().assumed_bounds(result))
        fragment.guarantees.emplace_back(copy, *bounds);
    }
  }

  for (const NodeId result : results) fragment.results.push_back(renumbered[result]);
  for (Check& check : fragment.checks) {
    if (renumbered[check.source] == kNone) check.source = check.tested;
    for (NodeId* node : check.nodes()) *node = renumbered[*node];
  }
  return fragment;
}

}  // namespace tarry::lazy
