#include "tests/programs/twin_ranks.h"

#include <algorithm>

#include "lazy/distributed/membership.h"
#include "tarry/devices.h"
#include "tests/oracle/arithmetic.h"

namespace tarry::test {
namespace {

class Twin final : public runtime::Transport {
 public:
  Twin() : Transport(/*rank=*/0, /*size=*/2, std::chrono::minutes(1)) {}

  void run(const runtime::Call& call) override {
    if (call.form.op == graph::Op::AllGather)
      std::copy_n(call.data, call.bytes(), std::copy_n(call.data, call.bytes(), call.received));
    if (!call.form.reduces()) return;
    const graph::DtypeInfo& info = graph::info(call.dtype);
    const graph::Op combiner = oracle::combiner_of(call.form);
    const std::span result = call.form.is_in_place()
                                 ? std::span(call.data, call.bytes())
                                 : std::span(call.received, call.received_bytes());
    for (size_t at = 0; at < result.size(); at += info.bytes) {
      const graph::Word x = info.load(call.data + at);
      info.store(&result[at], oracle::compute(combiner, call.dtype, call.dtype, {x, x, 0}));
    }
    // Nothing may read an operand that has been sent.
    if (!call.form.is_in_place()) std::fill_n(call.data, call.bytes(), std::byte{0x55});
  }

  /// The twin sends back what it is sent.
  void pass(const runtime::Messages& messages, Channel) override {
    for (size_t i = 0; i < messages.received.size(); ++i)
      std::ranges::copy(messages.sent.at(i).bytes, messages.received[i].bytes.begin());
  }
  void raise_alarm(int64_t) override {}
  int64_t last_alarm() override { return -1; }
};

}  // namespace

distributed::ProcessGroup twin_ranks() {
  return lazy::Membership::join(current_device().is_cuda() ? nullptr : std::make_unique<Twin>());
}

}  // namespace tarry::test
