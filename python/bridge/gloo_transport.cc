#include "python/bridge/gloo_transport.h"

#include <ATen/ops/from_blob.h>

#include "graph/fail.h"
#include "python/bridge/storage.h"

namespace tarry::python {
namespace {

using graph::Op;

/// By graph::Collective::Reduction.
constexpr std::array kReductions = {c10d::ReduceOp::SUM, c10d::ReduceOp::PRODUCT,
                                    c10d::ReduceOp::MIN, c10d::ReduceOp::MAX};

class Gloo final : public runtime::Transport {
 public:
  Gloo(c10d::Backend& gloo, std::chrono::milliseconds timeout)
      : Transport(gloo.getRank(), gloo.getSize(), timeout), gloo_(gloo) {}

  void run(const runtime::Call& call) override try {
    std::vector<at::Tensor> whole = {
        call.form.reduces() ? at::from_blob(call.data, {call.count}, scalar_type_of(call.dtype))
                            : at::from_blob(call.data, {call.bytes()}, at::kByte)};
    if (call.form.op == Op::Broadcast) {
      gloo_.broadcast(whole, {.rootRank = call.form.parameter})->wait();
    } else if (call.form.op == Op::AllGather) {
      std::vector<std::vector<at::Tensor>> pieces = {whole[0].chunk(size)};
      std::vector<at::Tensor> own = {pieces[0][rank].clone()};
      gloo_.allgather(pieces, own)->wait();
    } else {
      gloo_.allreduce(whole, {.reduceOp = kReductions.at(call.form.parameter)})->wait();
    }
    if (const int64_t piece = call.bytes() / size; call.form.op == Op::ReduceScatter && rank > 0)
      std::copy_n(call.data + rank * piece, piece, call.data);
  } catch (const c10::Error& error) {
    fail("{}", error.what_without_backtrace());
  }

 private:
  c10d::Backend& gloo_;
};

}  // namespace

std::unique_ptr<runtime::Transport> transport_by(c10d::Backend& gloo,
                                                 std::chrono::milliseconds timeout) {
  return std::make_unique<Gloo>(gloo, timeout);
}

}  // namespace tarry::python
