#include "tests/kernels/captured_step.h"

#include "tests/closeness.h"
#include "tests/session.h"

namespace tarry::test {
namespace {

oracle::Value download(runtime::Device& device, const runtime::Buffer& buffer, Dtype dtype) {
  const graph::DtypeInfo& info = graph::info(dtype);
  std::vector<std::byte> bytes(buffer.bytes());
  device.writer_of(buffer).download(buffer, 0, bytes);
  oracle::Value value;
  for (size_t at = 0; at < bytes.size(); at += info.bytes) value.push_back(info.load(&bytes[at]));
  return value;
}

runtime::BufferRef upload(runtime::Stream& stream, const oracle::Value& value, Dtype dtype) {
  const graph::DtypeInfo& info = graph::info(dtype);
  std::vector<std::byte> bytes(value.size() * info.bytes);
  for (size_t i = 0; i < value.size(); ++i) info.store(&bytes[i * info.bytes], value[i]);
  return stream.upload(bytes);
}

std::vector<double> as_doubles(const oracle::Value& value) {
  std::vector<double> doubles(value.size());
  std::ranges::transform(value, doubles.begin(), std::bit_cast<double, graph::Word>);
  return doubles;
}

}  // namespace

CapturedStep CapturedStep::of(const std::function<std::vector<Tensor>()>& record) {
  const std::vector<Tensor> alive = record();
  lazy::Flattened step;
  session().lock()->recording().flatten(step);
  std::vector<runtime::BufferRef> inputs;
  session().lock()->recording().lend_inputs(
      [&](auto lent) { inputs.assign(lent.begin(), lent.end()); });
  session().lock()->recording().abandon(
      lazy::Failure::reported(std::make_exception_ptr(Error("the step was only captured"))));

  CapturedStep captured{.graph = step.graph, .scalars = step.scalars};
  for (size_t i = 0; i < inputs.size(); ++i) {
    captured.inputs.push_back(download(session().device(), *inputs[i],
                                       step.graph.node(step.graph.inputs()[i].node).dtype));
  }
  return captured;
}

std::vector<oracle::Value> CapturedStep::run(runtime::Device& device,
                                             proto::Executable executable) const {
  std::vector<runtime::BufferRef> buffers;
  buffers.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    buffers.push_back(upload(device.stream(), inputs[i], graph.node(graph.inputs()[i].node).dtype));
  }
  buffers = device.stream().run(device.load(std::move(executable)), buffers, scalars);

  std::vector<oracle::Value> outputs;
  outputs.reserve(buffers.size());
  for (size_t i = 0; i < buffers.size(); ++i) {
    outputs.push_back(download(device, *buffers[i], graph.node(graph.outputs()[i].node).dtype));
  }
  return outputs;
}

testing::AssertionResult CapturedStep::agrees_with_interpreter(
    const std::vector<oracle::Value>& outputs) const {
  const std::vector<oracle::Value> expected = oracle::interpret(graph, inputs, scalars);
  if (expected.empty() || outputs.size() != expected.size()) {
    return testing::AssertionFailure() << outputs.size() << " outputs, of " << expected.size();
  }
  for (size_t i = 0; i < expected.size(); ++i) {
    auto agrees = graph::is_float(graph.node(graph.outputs()[i].node).dtype)
                      ? all_close(as_doubles(outputs[i]), as_doubles(expected[i]))
                      : testing::AssertionResult(outputs[i] == expected[i]);
    if (!agrees) return agrees << " in output " << i;
  }
  return testing::AssertionSuccess();
}

}  // namespace tarry::test
