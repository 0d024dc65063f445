// The ops that the graph has. Each function here checks shapes, makes a tensor for its result, and
// appends a node to the tape through a Recorder, which holds the session's lock. None of them
// computes anything or knows of gradients.

#include "lazy/recording/primitives.h"

#include <algorithm>
#include <array>

#include "graph/shape_rules.h"
#include "lazy/recording/attention_mask.h"
#include "lazy/recording/observing.h"
#include "lazy/recording/recorder.h"
#include "tarry/devices.h"

namespace tarry::lazy {
namespace {

using graph::NodeId;
using graph::Op;
using graph::widened;
using graph::Word;

/// A new tensor whose value is the node that `add` records. A graph holds no empty value, so an
/// empty result records nothing.
template <typename AddNode>
Tensor make(std::string_view caller, Session& session, Op op, const graph::Type& type,
            std::initializer_list<Operand> inputs, AddNode add) {
  Tensor result = TensorImpl::blank(session, type);
  Storage& storage = *impl(result).storage;
  if (storage.numel > 0) {
    Recorder recorder(caller, session, op, storage.numel);
    recorder.assign(storage, add(recorder));
  }
  if (is_observed()) report_primitive(caller, graph::info(op).name, inputs, {&result, 1});
  return result;
}

/// The same for an op with several results, none of them empty. `add` records the first.
template <typename AddNode>
std::vector<Tensor> make_several(std::string_view caller, Op op, std::span<const graph::Type> types,
                                 const std::vector<Tensor>& inputs, AddNode add) {
  Session& session = impl(inputs[0]).session();
  std::vector<Tensor> results;
  results.reserve(types.size());
  for (const graph::Type& type : types) results.push_back(TensorImpl::blank(session, type));
  {
    Recorder r(caller, session, op, types[0].numel());
    const NodeId first = add(r);
    for (const graph::Type& type : types.subspan(1)) r.tape().add_result(type.dtype, type.sizes);
    for (const NodeId result : r.tape().results(first))
      r.assign(*impl(results[result - first]).storage, result);
  }
  if (is_observed())
    report_primitive(caller, graph::info(op).name,
                     std::vector<Operand>(inputs.begin(), inputs.end()), results);
  return results;
}

graph::Precision precision_of(Session& session, Dtype dtype) {
  const bool is_allowed = modes() != nullptr && modes()->precision
                              ? modes()->precision == MatmulPrecision::High
                              : cuda::allow_tf32();
  return graph::Precision::of(dtype, is_allowed && session.device().capabilities().tf32);
}

}  // namespace

Word word_of(Scalar value, Dtype dtype) {
  if (dtype == kFloat32 && value.dtype() == kFloat32)
    return std::bit_cast<Word>(value.to<double>());
  const Word word =
      graph::is_float(value.dtype()) ? std::bit_cast<Word>(value.to<double>()) : value.to<Word>();
  const Word converted =
      convert(word, graph::info(value.dtype()).category, graph::info(dtype).category);
  // A kernel holds the narrow dtypes in wider registers, and trusts them to be in range.
  return graph::info(dtype).bytes < 4 || dtype == kInt32 ? graph::rounded(converted, dtype)
                                                         : converted;
}

// Tensors with axes decide first, then those without, then numbers. A later kind has a say only if
// it is of a higher category.
Dtype promoted_dtype(std::string_view caller, std::initializer_list<Operand> operands) {
  Dtype with_axes = kBool;
  Dtype without_axes = kBool;
  Dtype of_numbers = kBool;
  for (const Operand& operand : operands) {
    if (operand.tensor == nullptr) {
      of_numbers = graph::promote(of_numbers, operand.value.dtype());
    } else if (const TensorImpl& tensor = impl(*operand.tensor, caller); tensor.layout.rank() > 0) {
      with_axes = graph::promote(with_axes, tensor.dtype());
    } else {
      without_axes = graph::promote(without_axes, tensor.dtype());
    }
  }
  const auto deciding = [](Dtype earlier, Dtype later) {
    return graph::info(later).category > graph::info(earlier).category ? later : earlier;
  };
  return deciding(deciding(with_axes, without_axes), of_numbers);
}

namespace record {

Tensor fill(std::string_view caller, Session& session, const Operand& number,
            const graph::Type& type) {
  graph::check_sizes(caller, type.sizes);
  return make(caller, session, Op::Identity, type, {number},
              [&](Recorder& r) { return r.read(number, type); });
}

Tensor copy(std::string_view caller, const Tensor& source, const graph::Type& type) {
  check_broadcasts(caller, impl(source, caller).layout.sizes, type.sizes);
  return fill(caller, impl(source).session(), source, type);
}

Tensor iota(Session& session, const Dims& sizes) {
  return make("iota", session, Op::Iota, {.dtype = kInt64, .sizes = sizes}, {},
              [&](Recorder& r) { return r.tape().add(Op::Iota, kInt64, sizes); });
}

Tensor map(std::string_view caller, Op op, Dtype dtype, std::initializer_list<Operand> operands) {
  graph::check_domain(caller, op, dtype);
  graph::Type type{.dtype = graph::elementwise_dtype(op, dtype)};
  Session* session = nullptr;
  for (const Operand& operand : operands) {
    if (operand.tensor == nullptr) continue;
    const TensorImpl& tensor = impl(*operand.tensor, caller);
    if (session == nullptr) {
      session = &tensor.session();
      type.sizes = tensor.layout.sizes;
    } else if (tensor.layout.sizes != type.sizes) {
      type.sizes = graph::broadcast_sizes(caller, type.sizes, tensor.layout.sizes);
    }
  }
  if (session == nullptr) fail("{}: no operand is a tensor", caller);
  return make(caller, *session, op, type, operands, [&](Recorder& r) {
    // Arithmetic on 16-bit floats is in float32, so a number beside them keeps its range and
    // digits.
    if (graph::info(op).kind == graph::Kind::Arithmetic) dtype = widened(dtype);
    std::array<NodeId, 3> nodes{};
    graph::Type operand_type = type;
    for (size_t i = 0; i < operands.size(); ++i) {
      operand_type.dtype = op == Op::Where && i == 0 ? kBool : dtype;
      nodes[i] = r.read(operands.begin()[i], operand_type);
    }
    return r.converted(r.tape().add(op, graph::elementwise_dtype(op, dtype), type.sizes,
                                    {nodes.data(), operands.size()}),
                       type);
  });
}

Tensor reduce(std::string_view caller, Op op, const Tensor& x, size_t first, size_t last,
              const Dims& sizes) {
  const graph::ReductionAttributes axes{static_cast<int64_t>(first), static_cast<int64_t>(last)};
  const graph::Type type = graph::reduce_type(caller, op, impl(x).type(), axes.first, axes.last);
  return make(caller, impl(x).session(), op, {.dtype = type.dtype, .sizes = sizes}, {x},
              [&](Recorder& r) {
                return r.tape().add(op, type.dtype, type.sizes, {r.read(impl(x))}, axes);
              });
}

Tensor matmul(std::string_view caller, const Tensor& a, const Tensor& b, Dtype result) {
  graph::Type type = graph::matmul_type(caller, impl(a).type(), impl(b).type());
  Session& session = impl(a).session();
  const graph::Precision precision = precision_of(session, std::exchange(type.dtype, result));
  if (impl(a).layout.sizes.back() == 0) return fill(caller, session, Literal(0), type);
  return make(caller, session, Op::Matmul, type, {a, b}, [&](Recorder& r) {
    return r.tape().add(Op::Matmul, result, type.sizes, {r.read(impl(a)), r.read(impl(b))},
                        precision);
  });
}

Tensor gather(std::string_view caller, const Tensor& source, const Tensor& index, size_t axis) {
  const auto along = static_cast<Word>(axis);
  const graph::Type type =
      graph::gather_type(caller, impl(source).type(), impl(index).type(), along);
  return make(caller, impl(source).session(), Op::Gather, type, {source, index}, [&](Recorder& r) {
    return r.tape().add(Op::Gather, type.dtype, type.sizes,
                        {r.read(impl(source)), r.read(impl(index))},
                        graph::IndexedAttributes{along});
  });
}

Tensor scatter(std::string_view caller, Op op, const Tensor& base, const Tensor& index,
               const Tensor& values, size_t axis) {
  const auto along = static_cast<Word>(axis);
  const graph::Type type =
      graph::scatter_type(caller, op, impl(base).type(), impl(index, caller).type(),
                          impl(values, caller).type(), along);
  if (index.numel() == 0) return copy(caller, base, type);
  return make(caller, impl(base).session(), op, type, {base, index, values}, [&](Recorder& r) {
    const auto read = [&](const Tensor& x) {
      return op == Op::ScatterAdd ? r.read_widened(x) : r.read(impl(x));
    };
    return r.converted(r.tape().add(op, op == Op::ScatterAdd ? widened(type.dtype) : type.dtype,
                                    type.sizes, {read(base), r.read(impl(index)), read(values)},
                                    graph::IndexedAttributes{along}),
                       type);
  });
}

Tensor sort(std::string_view caller, graph::Sort form, const Tensor& keys, int64_t count) {
  const graph::Type type = form.result_type(caller, impl(keys).type(), count);
  return make(caller, impl(keys).session(), Op::Sort, type, {keys}, [&](Recorder& r) {
    return r.tape().add(Op::Sort, type.dtype, type.sizes, {r.read(impl(keys))}, form);
  });
}

Tensor scan(std::string_view caller, graph::Scan form, const Tensor& terms, const Tensor& starts) {
  std::vector types = {impl(terms).type()};
  if (starts.defined()) types.push_back(impl(starts).type());
  const graph::Type type = form.result_type(caller, types);
  return make(caller, impl(terms).session(), Op::Scan, type, {terms}, [&](Recorder& r) {
    std::vector nodes = {r.read(impl(terms))};
    if (starts.defined()) nodes.push_back(r.read(impl(starts)));
    return r.tape().add(Op::Scan, type.dtype, type.sizes, nodes, form);
  });
}

Tensor convolve(std::string_view caller, graph::Convolution form, const Tensor& first,
                const Tensor& second, Dtype result) {
  Session& session = impl(first).session();
  const graph::Type type{.dtype = result, .sizes = form.sizes[form.computed]};
  if (first.numel() == 0 || second.numel() == 0) return fill(caller, session, Literal(0), type);
  form.precision = precision_of(session, first.dtype());
  return make(caller, session, Op::Convolve, type, {first, second}, [&](Recorder& r) {
    return r.tape().add(Op::Convolve, result, type.sizes,
                        {r.read(impl(first)), r.read(impl(second))}, form);
  });
}

std::vector<Tensor> attention(std::string_view caller, graph::Attention form,
                              const std::vector<Tensor>& tensors, double scale, double rate) {
  using graph::Attention;
  Session& session = impl(tensors[0]).session();
  form.precision = precision_of(session, tensors[0].dtype());
  std::vector<graph::Type> types;
  types.reserve(tensors.size() + 2);
  for (const Tensor& tensor : tensors) types.push_back(impl(tensor).type());
  types.insert(types.begin() + Attention::kScale,
               {{.dtype = form.precision.accumulator}, {.dtype = kFloat32}});

  const std::vector<graph::Type> result_types = form.result_types(caller, types);
  if (std::ranges::any_of(types, [](const graph::Type& type) { return type.numel() == 0; }))
    return {};
  const bool is_planned =
      graph::is_half(types[0].dtype) && session.device().capabilities().plans_attention;
  return make_several(caller, Op::Attention, result_types, tensors, [&](Recorder& r) {
    const auto number = [&](double value, Attention::Operand operand) {
      return r.number(is_planned ? Operand(Literal(value)) : Operand(Scalar(value)),
                      types[operand]);
    };
    std::vector<NodeId> nodes;
    nodes.reserve(types.size());
    for (const Tensor& tensor : tensors) nodes.push_back(r.read(impl(tensor)));
    nodes.insert(nodes.begin() + Attention::kScale,
                 {number(scale, Attention::kScale), number(rate, Attention::kRate)});
    if (is_planned && nodes.size() > form.mask_operand()) {
      const AttentionMask mask =
          simplified(r.tape(), {.causal = form.causal, .node = nodes.back()});
      form.causal = mask.causal;
      nodes.back() = mask.node;
    }
    return r.tape().add(Op::Attention, result_types[0].dtype, result_types[0].sizes, nodes, form);
  });
}

std::vector<Tensor> routine(Op op, const graph::Routine& form,
                            const std::vector<Tensor>& operands) {
  std::vector<graph::Type> types(operands.size());
  std::ranges::transform(operands, types.begin(), [](const Tensor& x) { return impl(x).type(); });
  const std::vector<graph::Type> results = form.result_types(op, types);
  const std::string_view name = graph::info(op).name;
  if (std::ranges::any_of(operands, [](const Tensor& x) { return x.numel() == 0; }))
    fail("{}: an operand is empty", name);
  return make_several(name, op, results, operands, [&](Recorder& r) {
    std::vector<NodeId> nodes(operands.size());
    std::ranges::transform(operands, nodes.begin(),
                           [&](const Tensor& x) { return r.read(impl(x)); });
    return r.tape().add(op, results[0].dtype, results[0].sizes, nodes, form);
  });
}

Tensor collective(const graph::Collective& form, const Tensor& buffer, const Dims& sizes,
                  const std::function<Word()>& tag) {
  const graph::Type type{.dtype = buffer.dtype(), .sizes = sizes};
  if (type.numel() > 0) form.check(impl(buffer).type(), type);
  return make(
      graph::info(form.op).name, impl(buffer).session(), form.op, type, {buffer}, [&](Recorder& r) {
        const NodeId base = r.read(impl(buffer));
        const NodeId place = r.read(Scalar(tag()), {.dtype = kInt64});
        const NodeId node = r.tape().add(form.op, type.dtype, type.sizes, {base, place}, form);
        r.add_collective(node);
        return node;
      });
}

void write(std::string_view caller, const Tensor& target, const Operand& source) {
  TensorImpl& view = impl(target, caller);
  Storage& storage = *view.storage;
  check_write(caller, view.layout,
              source.tensor != nullptr ? impl(*source.tensor, caller).layout.sizes : Dims());
  if (view.layout.numel() == 0) return;

  {
    Recorder r(caller, storage.session, Op::Update, view.layout.numel());
    r.claim(storage);
    r.write(view, r.read(source, view.type()));
  }
  if (is_observed())
    report_primitive(caller, graph::info(Op::Update).name, {&source, 1}, {&target, 1});
}

}  // namespace record
}  // namespace tarry::lazy
