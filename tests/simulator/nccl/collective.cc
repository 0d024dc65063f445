#include "tests/simulator/nccl/collective.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "graph/half_floats.h"
#include "tests/simulator/memory/poison.h"
#include "tests/simulator/violation_error.h"

namespace simulator::nccl {
namespace {

/// Calls `use` with an element of the type.
template <typename Use>
auto with_element(ncclDataType_t type, Use use) {
  if (type == ncclInt8) return use(int8_t());
  if (type == ncclUint8) return use(uint8_t());
  if (type == ncclInt32) return use(int32_t());
  if (type == ncclInt64) return use(int64_t());
  if (type == ncclFloat16) return use(tarry::graph::Float16(0));
  if (type == ncclBfloat16) return use(tarry::graph::BFloat16(0));
  if (type == ncclFloat32) return use(float());
  if (type != ncclFloat64) violate(Fault::kMisuse, "the data type {} is not simulated", int{type});
  return use(double());
}

template <typename T>
void reduce_into(std::string& total, const std::string& more, ncclRedOp_t reduction) {
  using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
  for (size_t at = 0; at < total.size(); at += sizeof(T)) {
    std::array pair = {T(0), T(0)};
    std::memcpy(pair.data(), &total[at], sizeof(T));
    std::memcpy(&pair[1], &more[at], sizeof(T));
    const auto [a, b] = std::array{static_cast<Wide>(pair[0]), static_cast<Wide>(pair[1])};
    const auto result = static_cast<T>(reduction == ncclSum    ? a + b
                                       : reduction == ncclProd ? a * b
                                       : reduction == ncclMax  ? std::max(a, b)
                                                               : std::min(a, b));
    std::memcpy(&total[at], &result, sizeof(T));
  }
}

struct Extents {
  Extents(const Collective& call, int ranks)
      : piece(call.count * with_element(call.type, [](auto element) { return sizeof element; })),
        sent(call.kind == Collective::kReduceScatter ? ranks * piece : piece),
        received(call.kind == Collective::kAllGather ? ranks * piece : piece) {}

  uint64_t piece;
  uint64_t sent;
  uint64_t received;
};

}  // namespace

std::string Collective::name() const {
  constexpr std::array kNames = {"ncclAllReduce", "ncclAllGather", "ncclReduceScatter",
                                 "ncclBroadcast"};
  return fmt::format("{} of {} of type {}, reduction {}, root {}", kNames[kind], count, int{type},
                     int{reduction}, root);
}

void Collective::check(const Exchange& ranks) const {
  if (reduction > ncclMin) violate(Fault::kMisuse, "the reduction is not simulated");
  if (root < 0 || root >= ranks.size) violate(Fault::kMisuse, "there is no rank {}", root);
  const Extents bytes(*this, ranks.size);
  const uint64_t own = ranks.rank * bytes.piece;
  const bool is_in_place =
      send + (kind == kReduceScatter ? own : 0) == receive + (kind == kAllGather ? own : 0);
  if (!is_in_place && AddressSet(send, bytes.sent).overlap(AddressSet(receive, bytes.received)))
    violate(Fault::kMisuse, "the buffers overlap, but not as a collective in place does");
}

Footprint pass(const std::vector<Message>& messages, Exchange& ranks, AddressSpace& memory,
               int device) {
  Footprint touched;
  std::vector<std::pair<int, std::string>> sent;
  std::vector<int> sources;
  std::vector<std::span<std::byte>> targets;
  for (const auto& [is_sent, address, count, peer] : messages) {
    const std::span<std::byte> bytes = memory.bytes(address, count, device);
    (is_sent ? touched.reads : touched.writes).add({address, count});
    if (is_sent) {
      sent.emplace_back(peer, std::string(reinterpret_cast<const char*>(bytes.data()), count));
    } else {
      sources.push_back(peer);
      poison(targets.emplace_back(bytes));
    }
  }
  const auto received = ranks.pass(sent, sources);
  for (size_t i = 0; received && i < targets.size(); ++i) {
    const std::string& text = (*received)[i];
    if (text.size() != targets[i].size())
      violate(Fault::kMisuse, "rank {} sent {} bytes, and not {}", sources[i], text.size(),
              targets[i].size());
    std::memcpy(targets[i].data(), text.data(), text.size());
  }
  return touched;
}

Footprint Collective::run(Exchange& ranks, AddressSpace& memory, int device) const {
  const Extents bytes(*this, ranks.size);
  const std::span<std::byte> from = memory.bytes(send, bytes.sent, device);
  const std::span<std::byte> to = memory.bytes(receive, bytes.received, device);
  Footprint touched{.reads = {send, bytes.sent}, .writes = {receive, bytes.received}};

  const std::string heading = name() + "\n";
  auto messages =
      ranks.swap(heading + std::string(reinterpret_cast<const char*>(from.data()), from.size()));
  if (!messages) {
    poison(to);
    return touched;
  }
  std::string result;
  for (int rank = 0; std::string& message : *messages) {
    if (!message.starts_with(heading))
      violate(Fault::kMisuse, "rank {} called {}", rank, message.substr(0, message.find('\n')));
    message.erase(0, heading.size());
    if (kind == kAllGather || rank == root) {
      result += message;
    } else if (kind != kBroadcast) {
      with_element(type, [&]<typename T>(T) { reduce_into<T>(result, message, reduction); });
    }
    ++rank;
  }
  std::memcpy(to.data(), &result[kind == kReduceScatter ? ranks.rank * bytes.piece : 0], to.size());
  return touched;
}

}  // namespace simulator::nccl
