#pragma once

#include <atomic>
#include <memory>
#include <string_view>

#include "lazy/recording/session.h"
#include "runtime/collectives/transport.h"
#include "tarry/distributed.h"

namespace tarry::lazy {

/// One rank's place in a group, on one device.
class Membership {
 public:
  /// On the current device. With no transport, this process is the only rank.
  static distributed::ProcessGroup join(std::unique_ptr<runtime::Transport> transport);

  explicit Membership(std::unique_ptr<runtime::Transport> transport);
  ~Membership();

  /// Throws unless the group is open and `x` is on its device.
  void check(std::string_view caller, const Tensor& x) const;
  /// And unless it can be written, which must be known before the collective is recorded.
  void check_target(std::string_view caller, const Tensor& x) const;
  /// Throws unless that is a rank.
  void check_rank(std::string_view caller, int other) const;
  /// The collective's result, of those sizes. It has no history.
  Tensor record(graph::Collective form, const Tensor& operand, const Dims& sizes,
                runtime::Splits splits = {});

  void barrier(const CutSite& call);
  void close(const CutSite& call);
  /// Cuts the collectives that have been recorded, and waits for them.
  void finish(const CutSite& call);

  Device device() const { return session_.place(); }

  const int rank;
  const int size;

 private:
  void check_open(std::string_view caller) const;

  Session& session_;
  std::atomic<bool> closed_ = false;
  /// Null for a rank on its own.
  runtime::Group* group_ = nullptr;
};

}  // namespace tarry::lazy
