#pragma once

#include "runtime/collectives/transport.h"

namespace tarry::runtime::dry {

/// For a dry device, which plans one rank's steps and has no peers to wait for.
class NoPeers final : public Transport {
 public:
  NoPeers(int rank, int size) : Transport(rank, size, {}) {}

  void run(const Call&) override {}
  void pass(const Messages&, Channel) override {}
  void raise_alarm(int64_t) override {}
  int64_t last_alarm() override { return -1; }
};

}  // namespace tarry::runtime::dry
