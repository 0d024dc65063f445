#include "runtime/collectives/transport.h"

#include <algorithm>

namespace tarry::runtime {

void Call::add_messages(Messages& messages, int ranks) const {
  if (form.is_between_two()) {
    (form.op == graph::Op::Send ? messages.sent : messages.received)
        .push_back({static_cast<int>(form.parameter), std::span(data, bytes())});
    return;
  }
  const int64_t width = graph::info(dtype).bytes;
  const bool is_even = splits.sent.empty();
  const bool gathers = form.op == graph::Op::AllGather;
  std::byte* from = data;
  std::byte* to = received;
  for (int peer = 0; peer < ranks; ++peer) {
    const int64_t coming = is_even ? received_bytes() / ranks : splits.received[peer] * width;
    const int64_t going = is_even ? coming : splits.sent[peer] * width;
    if (going > 0) messages.sent.push_back({peer, std::span(from, going)});
    if (coming > 0) messages.received.push_back({peer, std::span(to, coming)});
    from += gathers ? 0 : going;
    to += coming;
  }
}

void Transport::deliver(Messages messages, Channel channel) {
  const auto is_own = [this](const Message& each) { return each.peer == rank; };
  const auto from = std::ranges::find_if(messages.sent, is_own);
  const auto to = std::ranges::find_if(messages.received, is_own);
  if (from != messages.sent.end() && to != messages.received.end())
    std::ranges::copy(from->bytes, to->bytes.begin());
  std::erase_if(messages.sent, is_own);
  std::erase_if(messages.received, is_own);
  pass(messages, channel);
}

}  // namespace tarry::runtime
