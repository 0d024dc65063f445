// In version 1 every kernel was named "kernel", and the library calls were two kinds of step, both
// in float32. Up to version 2, a launch ended in a status word for each index that it tested.
// Versions 4 to 6 only added fields. Their defaults hold for the earlier ones, which lack a
// launch's bytes.

#include "executable/upgrade.h"

#include "executable/custom_call.h"
#include "graph/fail.h"
#include "graph/graph_proto.h"
#include "graph/graph_upgrade.h"

namespace tarry {
namespace {

using graph::as_span;
using Message = proto::Executable;

Message::Tensor dense(const Message::Argument& buffer, const Dims& sizes) {
  graph::check_sizes("executable", sizes);
  Message::Tensor tensor = stored_tensor(kFloat32, graph::Layout::dense(sizes));
  *tensor.mutable_buffer() = buffer;
  return tensor;
}

Message::CustomCall call_for(const Message::Gemm& gemm) {
  Message::CustomCall call;
  call.set_name("matmul");
  graph::store(graph::to_named(graph::Precision{.tf32 = gemm.tf32()}), *call.mutable_attributes());
  for (const Message::Tensor* operand : {&gemm.lhs(), &gemm.rhs()}) {
    if (operand->sizes_size() < 2) fail("its executable has a matmul of no matrix");
    (*call.add_operands() = *operand).set_dtype("float32");
  }
  Dims sizes = as_span(gemm.lhs().sizes());
  sizes.back() = as_span(gemm.rhs().sizes()).back();
  if (gemm.has_bias()) *call.add_operands() = dense(gemm.bias(), sizes.back());
  (*call.add_results() = dense(gemm.result(), sizes)).set_tied(gemm.accumulate());
  return call;
}

Message::CustomCall call_for(const Message::Convolution& convolution) {
  Message::CustomCall call;
  call.set_name("convolution");
  const auto form = graph::convolution_of_version_1(as_span(convolution.form()), kFloat32);
  graph::store(graph::to_named(form), *call.mutable_attributes());
  *call.add_operands() = dense(convolution.first(), as_span(convolution.first_sizes()));
  *call.add_operands() = dense(convolution.second(), as_span(convolution.second_sizes()));
  *call.add_results() = dense(convolution.result(), as_span(convolution.result_sizes()));
  return call;
}

void upgrade_from_version_1(Message& executable) {
  for (Message::Kernel& kernel : *executable.mutable_kernels()) kernel.set_name("kernel");
  for (Message::Step& step : *executable.mutable_steps()) {
    if (!step.has_gemm() && !step.has_convolution()) continue;
    Message::CustomCall call =
        step.has_gemm() ? call_for(step.gemm()) : call_for(step.convolution());
    *step.mutable_call() = std::move(call);
  }
  executable.set_format_version(2);
}

void upgrade_from_version_2(Message& executable) {
  for (Message::Step& step : *executable.mutable_steps()) {
    while (step.launch().arguments_size() > 0 && step.launch().arguments().rbegin()->has_check())
      step.mutable_launch()->mutable_arguments()->RemoveLast();
  }
  executable.clear_checks();
  executable.set_format_version(3);
}

}  // namespace

void upgrade(Message& executable) {
  if (executable.format_version() == 1) upgrade_from_version_1(executable);
  if (executable.format_version() == 2) upgrade_from_version_2(executable);
  if (executable.format_version() >= 3 && executable.format_version() <= 5)
    executable.set_format_version(6);
}

}  // namespace tarry
