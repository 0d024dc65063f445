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
    if (!call.form.reduces()) return;
    const graph::DtypeInfo& info = graph::info(call.dtype);
    const graph::Op combiner = oracle::combiner_of(call.form);
    for (int64_t at = 0; at < call.bytes(); at += info.bytes) {
      const graph::Word x = info.load(call.data + at);
      info.store(call.data + at, oracle::compute(combiner, call.dtype, call.dtype, {x, x, 0}));
    }
    // Nothing may read the other rank's piece.
    if (call.form.op == graph::Op::ReduceScatter)
      std::fill(call.data + call.bytes() / 2, call.data + call.bytes(), std::byte{0x55});
  }
};

}  // namespace

distributed::ProcessGroup twin_ranks() {
  return lazy::Membership::join(current_device().is_cuda() ? nullptr : std::make_unique<Twin>());
}

}  // namespace tarry::test
