#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "executable/executable.pb.h"
#include "graph/dtype_table.h"
#include "tarry/metrics.h"

namespace tarry {
struct Card;
}  // namespace tarry

namespace tarry::runtime {

/// A compiled graph, loaded on a device. Each device derives its own, which holds the steps.
///
/// What a run needs is copied out of the message, so running never touches protobuf.
class Executable {
 public:
  struct Output {
    int64_t bytes = 0;
    std::optional<uint32_t> donor;
  };

  struct Buffers {
    int64_t count = 0;
    int64_t bytes = 0;
  };

  explicit Executable(proto::Executable message);
  virtual ~Executable() = default;

  const proto::Executable& message() const { return *message_; }
  /// For another thread, which must not be the one to free what the device holds.
  const std::shared_ptr<const proto::Executable>& shared_message() const { return message_; }
  bool has_general_kernels() const;
  bool reads_input(size_t input) const { return reads_input_[input]; }
  /// Whether an output or a temporary may lie in its buffer.
  bool overwrites_input(size_t input) const { return overwrites_input_[input]; }
  std::span<const Output> outputs() const { return outputs_; }
  /// The planned arena, and whatever workspace the device's libraries need after it.
  int64_t scratch_bytes() const { return scratch_bytes_; }
  /// Whether its new outputs and its scratch memory fit in that many bytes.
  bool fits_in(int64_t room) const { return footprint_ + workspace_bytes() <= room; }
  int64_t workspace_bytes() const { return scratch_bytes_ - message_->arena_bytes(); }
  Buffers aliases() const { return aliases_; }
  Buffers copies() const { return copies_; }
  int64_t collective_count() const { return collective_count_; }
  /// Of one run on its device's card. It is worked out on first use, so callers must take turns.
  const metrics::Estimate& estimate(const Card& card) const;

 protected:
  void add_workspace(int64_t bytes) { scratch_bytes_ += bytes; }

 private:
  std::shared_ptr<const proto::Executable> message_;
  std::vector<bool> reads_input_;
  std::vector<bool> overwrites_input_;
  std::vector<Output> outputs_;
  int64_t scratch_bytes_;
  int64_t footprint_;
  Buffers aliases_;
  Buffers copies_;
  int64_t collective_count_ = 0;
  mutable std::optional<metrics::Estimate> estimate_;
};

}  // namespace tarry::runtime
