#include "inspection/graph_text.h"

#include <bit>
#include <unordered_map>
#include <vector>

#include "graph/attention.h"
#include "graph/collective.h"
#include "graph/convolution.h"
#include "graph/fail.h"
#include "graph/routine.h"
#include "graph/scan.h"
#include "graph/sort.h"
#include "inspection/words.h"

namespace tarry::inspection {
namespace {

using graph::NodeId;
using graph::Op;

std::string number_text(graph::Word word, Dtype dtype) {
  return graph::is_float(dtype) ? fmt::format("{:g}", std::bit_cast<double>(word))
                                : std::to_string(word);
}

std::string convolution_text(const graph::Convolution& form) {
  return fmt::format("for the {}, stride [{}], padding [{}], dilation [{}], groups {}{}",
                     graph::Convolution::kPartNames[form.computed], fmt::join(form.stride, ","),
                     fmt::join(form.padding, ","), fmt::join(form.dilation, ","), form.groups,
                     form.precision.tf32 ? ", in TF32" : "");
}

std::unordered_map<NodeId, std::string> input_texts(const cache::Request& request) {
  std::unordered_map<NodeId, std::string> texts;
  for (size_t i = 0; i < request.graph.inputs().size(); ++i) {
    texts[request.graph.inputs()[i].node] = input_text(request.origin, i);
  }
  return texts;
}

std::string dot_string(std::string_view label) {
  std::string text = "\"";
  for (const char c : label) {
    if (c == '"' || c == '\\') text += '\\';
    text += c == '\n' ? std::string("\\n") : std::string(1, c);
  }
  return text + '"';
}

}  // namespace

std::string attributes_text(const graph::Graph& graph, NodeId id) {
  const graph::Node& node = graph.node(id);

  if (node.result > 0) return fmt::format("result {} of %{}", node.result, graph.first_result(id));
  switch (graph::info(node.op).kind) {
    case graph::Kind::Strided:
      return fmt::format("with strides [{}] at {}", fmt::join(graph.layout(id).strides, ","),
                         graph.layout(id).offset);
    case graph::Kind::Indexed:
      return fmt::format("along axis {}", graph.attributes<graph::IndexedAttributes>(id).axis);
    case graph::Kind::Reduction: {
      const auto [first, last] = graph.attributes<graph::ReductionAttributes>(id);
      if (last == first + 1) return fmt::format("over axis {}", first);
      return fmt::format("over axes {} to {}", first, last - 1);
    }
    case graph::Kind::Matmul:
      return graph.attributes<graph::Precision>(id).tf32 ? "in TF32" : "";
    case graph::Kind::Convolution:
      return convolution_text(graph.convolution(id));
    case graph::Kind::Attention: {
      const auto form = graph.attributes<graph::Attention>(id);
      return fmt::format("{}{}{}{}", form.backward ? "backward" : "forward",
                         form.causal ? ", causal" : "", form.drops ? ", with dropout" : "",
                         form.precision.tf32 ? ", in TF32" : "");
    }
    case graph::Kind::Sort: {
      const auto [axis, descending] = graph.attributes<graph::Sort>(id);
      return fmt::format("{} along axis {}", descending ? "descending" : "ascending", axis);
    }
    case graph::Kind::Scan: {
      const auto [combiner, axis] = graph.attributes<graph::Scan>(id);
      return fmt::format("by {} along axis {}", enumerator_names(combiner)[combiner], axis);
    }
    case graph::Kind::Routine: {
      const auto form = graph.attributes<graph::Routine>(id);
      if (node.op == Op::Fft) return std::string(enumerator_names(form.transform)[form.transform]);
      return form.is_complex ? "of complex numbers" : "";
    }
    case graph::Kind::Collective:
      return graph.collective(id).parameter_text();
    default:
      if (node.op == Op::Offset)
        return fmt::format("in multiples of {}",
                           graph.attributes<graph::OffsetAttributes>(id).multiple);
      // A scalar has its value only while it is pending.
      if (graph.packed_attributes(id).empty()) return "";
      return number_text(graph.attributes<graph::ConstantAttributes>(id).value, node.dtype);
  }
}

std::string graph_text(const graph::Graph& graph, std::span<const NodeId> roots,
                       const std::function<std::string(NodeId)>& name_of) {
  std::vector<bool> needed(graph.size());
  for (const NodeId root : roots) needed[root] = true;
  for (NodeId id = graph.size(); id-- > 0;) {
    if (!needed[id]) continue;
    needed[graph.first_result(id)] = true;
    for (const NodeId operand : graph.operands(id)) needed[operand] = true;
  }

  std::string text;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!needed[id]) continue;
    const graph::Node& node = graph.node(id);
    text +=
        fmt::format("%{}: {} = {}", id, type_text(graph.type(id)),
                    node.op == Op::Input ? name_of(id) : std::string(graph::info(node.op).name));
    for (const NodeId operand : graph.operands(id)) text += fmt::format(" %{}", operand);
    const std::string attributes = attributes_text(graph, id);
    text += attributes.empty() ? "\n" : " " + attributes + "\n";
  }
  return text;
}

std::string graph_text(const cache::Request& request) {
  std::vector<NodeId> roots;
  std::string outputs;
  for (const graph::Output& output : request.graph.outputs()) {
    outputs += fmt::format("output {} = %{}\n", roots.size(), output.node);
    roots.push_back(output.node);
  }
  for (const graph::Input& input : request.graph.inputs()) roots.push_back(input.node);
  auto inputs = input_texts(request);
  return graph_text(request.graph, roots, [&](NodeId id) { return inputs[id]; }) + outputs;
}

std::string dot_text(const cache::Entry& entry) {
  const graph::Graph& graph = entry.request.graph;
  auto inputs = input_texts(entry.request);
  std::string text =
      "digraph step {\n  node [shape=box, fontname=sans];\n  edge [fontname=sans];\n";
  for (NodeId id = 0; id < graph.size(); ++id) {
    const graph::Node& node = graph.node(id);
    const bool is_input = node.op == Op::Input;
    const std::string title =
        is_input ? inputs[id]
                 : fmt::format("{} {}", graph::info(node.op).name, attributes_text(graph, id));
    text += fmt::format("  n{} [label={}{}];\n", id,
                        dot_string(title + "\n" + type_text(graph.type(id))),
                        is_input ? ", style=filled, fillcolor=lightblue" : "");
    for (const NodeId operand : graph.operands(id))
      text += fmt::format("  n{} -> n{};\n", operand, id);
  }
  for (int i = 0; i < entry.executable.outputs_size(); ++i) {
    text += fmt::format(
        "  o{0} [label=\"output {0}\", style=filled, fillcolor=palegreen];\n  n{1} -> o{0};\n", i,
        graph.outputs()[i].node);
    const proto::Executable::Output& output = entry.executable.outputs(i);
    if (!output.has_donor()) continue;
    text += fmt::format(
        "  o{} -> n{} [label=\"alias, {}\", style=dashed, color=red, fontcolor=red, "
        "constraint=false];\n",
        i, graph.inputs()[output.donor()].node, bytes_text(output.bytes()));
  }
  return text + "}\n";
}

}  // namespace tarry::inspection
