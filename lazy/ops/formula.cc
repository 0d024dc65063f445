#include "lazy/ops/formula.h"

#include "lazy/autograd/node.h"
#include "lazy/recording/axes.h"
#include "lazy/recording/recorder.h"

namespace tarry::lazy {

using graph::NodeId;
using graph::Op;

namespace {

/// Most operands need no view, and inline code for one would slow those down.
[[gnu::noinline]] NodeId spread(graph::Graph& tape, NodeId node, const graph::Type& type,
                                const Dims& sizes) {
  return tape.add_strided(Op::View, type.dtype, sizes, {node},
                          graph::Layout::dense(type.sizes).broadcast(sizes));
}

}  // namespace

bool record_on_terms(std::string_view caller, std::initializer_list<const Tensor*> inputs,
                     const std::function<void(Recorder&)>& record) {
  const TensorImpl& first = impl(**inputs.begin(), caller);
  if (is_observed() || (first.dtype() != kFloat32 && first.dtype() != kFloat64)) return false;
  for (const Tensor* input : inputs) {
    const TensorImpl& each = impl(*input, caller);
    if (each.dtype() != first.dtype() || &each.session() != &first.session() ||
        each.layout.numel() == 0 || tracks(*input))
      return false;
  }
  Recorder recorder(caller, first.session(), Op::Identity, first.layout.numel());
  record(recorder);
  return true;
}

[[gnu::always_inline]] NodeId Term::broadcast_to(const Dims& sizes) const {
  if (input_ != nullptr) return recorder_->read(*input_, sizes);
  return type_.sizes == sizes ? node_ : spread(recorder_->tape(), node_, type_, sizes);
}

[[gnu::flatten]] Term Term::map(Op op, const Argument& a, const Argument& b) {
  const Term& first = a.term != nullptr ? *a.term : *b.term;
  Recorder& recorder = *first.recorder_;
  Term result(recorder, first.type_);
  graph::Type& type = result.type_;
  if (b.term != nullptr && b.term->type_.sizes != type.sizes)
    type.sizes = graph::broadcast_sizes(recorder.caller(), type.sizes, b.term->type_.sizes);
  const auto read = [&](const Argument& x) {
    return x.term != nullptr ? x.term->broadcast_to(type.sizes) : recorder.number(x.number, type);
  };
  result.node_ = recorder.tape().add(op, type.dtype, type.sizes, {read(a), read(b)});
  return result;
}

[[gnu::flatten]] Term Term::map(Op op) const {
  Term result(*recorder_, type_);
  result.node_ = recorder_->tape().add(op, type_.dtype, type_.sizes, {broadcast_to(type_.sizes)});
  return result;
}

[[gnu::flatten]] Term Term::to(Dtype dtype) const {
  Term result(*recorder_, {.dtype = dtype, .sizes = type_.sizes});
  result.node_ = recorder_->converted(broadcast_to(type_.sizes), result.type_);
  return result;
}

Term Term::mean(const Dims& dims) const {
  Term sum(*recorder_, type_);
  sum.node_ = broadcast_to(type_.sizes);
  Dims& sizes = sum.type_.sizes;
  const AxisSet axes = reduced_axes(recorder_->caller(), dims, sizes.size());
  for_each_run(axes, sizes.size(), [&](size_t first, size_t last) {
    std::fill(sizes.begin() + first, sizes.begin() + last, 1);
    const graph::ReductionAttributes run{static_cast<int64_t>(first), static_cast<int64_t>(last)};
    sum.node_ = recorder_->tape().add(Op::Sum, type_.dtype, sizes, {sum.node_}, run);
  });
  return sum / Literal(type_.numel() / sum.type_.numel());
}

const Term& Term::copy_(const Term& source) const {
  const std::string_view caller = recorder_->caller();
  if (input_ == nullptr) fail("{}: a formula writes to what is not its input", caller);
  check_write(caller, input_->layout, source.type_.sizes);
  recorder_->write(*input_, source.broadcast_to(type_.sizes));
  return *this;
}

void Term::keep_in(Tensor& result) const {
  result = TensorImpl::blank(recorder_->session(), type_);
  recorder_->assign(*impl(result).storage, broadcast_to(type_.sizes));
}

}  // namespace tarry::lazy
