#include "runtime/collectives/steps.h"

#include "graph/fail.h"

namespace tarry::runtime {

StartStep::StartStep(const proto::Executable& executable,
                     const proto::Executable::Collective& stored)
    : buffer(Binding::of(executable, stored.buffer())), tag(Binding::of(executable, stored.tag())) {
  const std::optional<graph::Op> op = graph::op_named(stored.op());
  const std::optional<Dtype> dtype = graph::dtype_named(stored.dtype());
  if (!op || !dtype) fail("executable: there is no {} of {}", stored.op(), stored.dtype());
  call = {.form = {.op = *op, .parameter = stored.parameter()},
          .dtype = *dtype,
          .count = stored.count(),
          .received_count = stored.received_count()};
  call.form.check(
      {.dtype = *dtype, .sizes = call.count},
      {.dtype = *dtype, .sizes = call.form.is_in_place() ? call.count : call.received_count});
  if (stored.has_received()) received = Binding::of(executable, stored.received());
}

Group::Pending StartStep::start(std::span<const graph::Word> frame, void* stream) const {
  Call placed = call;
  placed.data = buffer.pointer_in<std::byte>(frame);
  placed.received = received.pointer_in<std::byte>(frame);
  return Group::of(tag.in(frame)).start(std::move(placed), tag.in(frame), stream);
}

std::exception_ptr wait_for_all(const Started& started) {
  std::exception_ptr first;
  for (const Group::Pending& each : started) {
    if (const std::exception_ptr failure = each->wait(); !first) first = failure;
  }
  return first;
}

}  // namespace tarry::runtime
