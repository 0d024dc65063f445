#pragma once

#include <cstdint>
#include <string>

#include <nccl.h>

#include "tests/simulator/memory/address_space.h"
#include "tests/simulator/memory/footprint.h"
#include "tests/simulator/nccl/exchange.h"

namespace simulator::nccl {

/// One rank's call, with the meaning that NCCL's manual gives to its arguments.
struct Collective {
  enum Kind : uint8_t { kAllReduce, kAllGather, kReduceScatter, kBroadcast };

  Kind kind;
  uint64_t send;
  uint64_t receive;
  uint64_t count;
  ncclDataType_t type;
  ncclRedOp_t reduction = ncclSum;
  int root = 0;

  /// Equal on all ranks whose calls match.
  std::string name() const;
  /// What can be refused at the call.
  void check(const Exchange& ranks) const;
  Footprint run(Exchange& ranks, AddressSpace& memory, int device) const;
};

/// A send or a receive, of bytes.
struct Message {
  bool is_sent;
  uint64_t address;
  uint64_t bytes;
  int peer;
};
Footprint pass(const std::vector<Message>& messages, Exchange& ranks, AddressSpace& memory,
               int device);

}  // namespace simulator::nccl
