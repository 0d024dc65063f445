#include "lazy/recording/data_checks.h"

#include <algorithm>

#include "lazy/recording/recorder.h"

namespace tarry::lazy {
namespace {

using graph::NodeId;
using graph::Op;

constinit thread_local int trusting_scopes = 0;

/// The same elements, without the repeats of an expanded axis.
TensorImpl distinct_elements(const Tensor& tensor) {
  View view = static_cast<const View&>(impl(tensor));
  for (size_t axis = 0; axis < view.layout.rank(); ++axis) {
    if (view.layout.strides[axis] == 0) view.layout.sizes[axis] = 1;
  }
  return TensorImpl(std::move(view));
}

/// Whether the host knows that `values` keep the rule. It throws if it knows that they do not.
bool is_proven(std::string_view caller, TensorImpl& values, const Rule& rule) {
  Recorder r(caller, values.session(), Op::Identity, values.layout.numel());
  if (rule.allowed.contains(r.known().bounds(r.tape(), r.value_of(*values.storage)))) return true;
  return rule.is_known_to_hold(caller, r.known().elements(r.tape(), r.read(values)));
}

NodeId source_of(const graph::Graph& tape, NodeId node) {
  while (tape.node(node).op == Op::View || tape.node(node).op == Op::Convert)
    node = tape.operands(node)[0];
  return node;
}

/// Leaves the check to the cut, and returns the tensor that depends on it.
Tensor deferred(const Caller& caller, const Tensor& x, TensorImpl& values, const Rule& rule) {
  if (before_deferring_check != nullptr) before_deferring_check();
  Check check{
      .rule = rule, .caller = std::string(caller.name), .site = CutSite::of_op(caller.where)};
  TensorImpl& operand = impl(x);
  Tensor result = TensorImpl::blank(operand.session(), operand.type());
  Recorder r(caller.name, operand.session(), Op::Min, values.layout.numel());
  graph::Graph& tape = r.tape();
  const auto reshaped = [&](NodeId node, const Dims& sizes) {
    return tape.add_strided(Op::View, tape.node(node).dtype, sizes, {node},
                            graph::Layout::dense(sizes));
  };
  const graph::Type list{.dtype = kInt64, .sizes = values.layout.numel()};
  check.tested = r.read(values);
  NodeId all = r.converted(reshaped(check.tested, list.sizes), list);

  check.source = source_of(tape, all);
  if (rule.ignored) {
    const NodeId is_ignored =
        tape.add(Op::Eq, kBool, list.sizes, {all, r.number(Scalar(*rule.ignored), list)});
    all = tape.add(Op::Where, kInt64, list.sizes, {is_ignored, r.number(Literal(0), list), all});
  }
  const graph::ReductionAttributes axes{0, 1};
  check.least = tape.add(Op::Min, kInt64, Dims(1), {all}, axes);
  check.greatest = tape.add(Op::Max, kInt64, Dims(1), {all}, axes);
  check.guarded = reshaped(r.read(operand), operand.layout.sizes);

  r.assign(*impl(result).storage, check.guarded);
  r.add_check(std::move(check));
  return result;
}

Tensor under(const Rule& rule, const Caller& caller, const Tensor& x, const Tensor& tested) {
  if (x.numel() == 0 || tested.numel() == 0) return x;
  TensorImpl values = distinct_elements(tested);
  return is_proven(caller.name, values, rule) ? x : deferred(caller, x, values, rule);
}

}  // namespace

Tensor checked_indices(const Caller& caller, const Tensor& index, int64_t size,
                       const IndexOptions& options) {
  if (impl(index, caller.name).dtype() != kInt64 || trusting_scopes > 0) return index;
  return under({.allowed = {options.wraps ? -size : 0, size - 1},
                .ignored = options.ignored,
                .raises_index_error = options.raises_index_error},
               caller, index, index);
}

Tensor checked(const Caller& caller, const Tensor& x, const Tensor& holds,
               std::string_view complaint) {
  return under({.allowed = {1, 1}, .complaint = std::string(complaint)}, caller,
               TensorImpl::wrap(impl(x)), holds);
}

Tensor with_bounds(Tensor result, Bounds bounds) {
  Storage& storage = *impl(result).storage;
  const Session::Locked session = storage.session.lock();
  if (storage.is_pending() && impl(result).layout.is_reshape_of(storage.numel))
    session->recording(storage.stream).known().assume(storage.node, {.bounds = bounds});
  return result;
}

void depend_on(const Tensor& tensor) {
  TensorImpl& self = impl(tensor);
  if (self.layout.numel() == 0) return;
  Recorder r("backward", self.session(), Op::Identity, self.layout.numel());
  r.tape().add(Op::Identity, self.dtype(), self.layout.sizes, {r.read(self)});
}

TrustedIndices::TrustedIndices() { ++trusting_scopes; }
TrustedIndices::~TrustedIndices() { --trusting_scopes; }

}  // namespace tarry::lazy
