#include "python/bridge/gloo_transport.h"

#include <ATen/ATen.h>
#include <ATen/ops/from_blob.h>

#include "graph/fail.h"
#include "python/bridge/storage.h"

namespace tarry::python {
namespace {

using graph::Op;

/// By graph::Collective::Reduction.
constexpr std::array kReductions = {c10d::ReduceOp::SUM, c10d::ReduceOp::PRODUCT,
                                    c10d::ReduceOp::MIN, c10d::ReduceOp::MAX};

at::Tensor as_bytes(std::span<std::byte> bytes) {
  return at::from_blob(bytes.data(), {std::ssize(bytes)}, at::kByte);
}

/// Gloo's own all-gather copies through a buffer, and it has no reduce-scatter. So those are
/// messages.
class Gloo final : public runtime::Transport {
 public:
  Gloo(c10d::Backend& gloo, c10::intrusive_ptr<c10d::Store> store,
       std::chrono::milliseconds timeout)
      : Transport(gloo.getRank(), gloo.getSize(), timeout), gloo_(gloo), store_(std::move(store)) {}

  void run(const runtime::Call& call) override try {
    if (call.form.op == Op::ReduceScatter) return reduce_scatter(call);
    if (call.form.op == Op::AllGather) {
      runtime::Messages messages;
      call.add_messages(messages, size);
      return deliver(std::move(messages), kPieces);
    }
    if (call.form.op == Op::Broadcast) {
      std::vector whole = {as_bytes(std::span(call.data, call.bytes()))};
      gloo_.broadcast(whole, {.rootRank = call.form.parameter})->wait();
    } else {
      std::vector whole = {at::from_blob(call.data, {call.count}, scalar_type_of(call.dtype))};
      gloo_.allreduce(whole, {.reduceOp = kReductions.at(call.form.parameter)})->wait();
    }
  } catch (const c10::Error& error) {
    fail("{}", error.what_without_backtrace());
  }

  void pass(const runtime::Messages& messages, Channel channel) override try {
    std::vector<c10::intrusive_ptr<c10d::Work>> works;
    for (const auto& [peer, bytes] : messages.received) {
      std::vector tensors = {as_bytes(bytes)};
      works.push_back(gloo_.recv(tensors, peer, channel));
    }
    for (const auto& [peer, bytes] : messages.sent) {
      std::vector tensors = {as_bytes(bytes)};
      works.push_back(gloo_.send(tensors, peer, channel));
    }
    for (const auto& work : works) work->wait(timeout);
  } catch (const c10::Error& error) {
    fail("{}", error.what_without_backtrace());
  }

  void raise_alarm(int64_t number) override { store_->set(kAlarm, std::to_string(number)); }
  int64_t last_alarm() override {
    return store_->check({kAlarm}) ? std::stoll(store_->get_to_str(kAlarm)) : -1;
  }

 private:
  static constexpr const char* kAlarm = "tarry alarm";

  /// In each round a rank sends one piece and receives one term.
  void reduce_scatter(const runtime::Call& call) {
    const auto piece = static_cast<size_t>(call.received_bytes());
    const auto numbers = [&](std::byte* first) {
      return at::from_blob(first, {call.received_count}, scalar_type_of(call.dtype));
    };
    const auto add = [&](std::byte* term) {
      at::Tensor total = numbers(call.received);
      if (call.form.parameter == graph::Collective::kSum) total.add_(numbers(term));
      if (call.form.parameter == graph::Collective::kProduct) total.mul_(numbers(term));
      if (call.form.parameter == graph::Collective::kMin)
        at::minimum_out(total, total, numbers(term));
      if (call.form.parameter == graph::Collective::kMax)
        at::maximum_out(total, total, numbers(term));
    };
    // This rank's own piece of the operand is free once it has been added.
    std::byte* const own = call.data + rank * piece;
    for (int distance = 1; distance < size; ++distance) {
      const int to = (rank + distance) % size;
      pass({.sent = {{to, {call.data + to * piece, piece}}},
            .received = {{(rank + size - distance) % size,
                          {distance == 1 ? call.received : own, piece}}}},
           kPieces);
      add(own);
    }
  }

  c10d::Backend& gloo_;
  c10::intrusive_ptr<c10d::Store> store_;
};

}  // namespace

std::unique_ptr<runtime::Transport> transport_by(c10d::Backend& gloo,
                                                 c10::intrusive_ptr<c10d::Store> store,
                                                 std::chrono::milliseconds timeout) {
  return std::make_unique<Gloo>(gloo, std::move(store), timeout);
}

}  // namespace tarry::python
