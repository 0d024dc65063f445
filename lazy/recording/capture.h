#pragma once

#include <mutex>
#include <span>
#include <vector>

#include "lazy/recording/fragment.h"
#include "lazy/recording/session.h"

namespace tarry::lazy {

/// While it lives, this thread's ops go onto a tape of their own, from which fragments are taken.
/// That tape never runs, so a read of what it computes throws. There is one capture at a time.
class Capture {
 public:
  /// How many random states a fragment may draw from.
  static constexpr uint32_t kRandomStates = 2;
  /// What the captured ops are to draw from, in place of the replay's state of that number. Its
  /// words are marks, by which the scalars that came from them are found.
  static RandomState marked_state(uint32_t number);

  explicit Capture(Session& session);
  ~Capture();
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;

  /// A tensor that stands for an argument.
  Tensor placeholder(const graph::Type& type);
  /// Makes a placeholder stand for what its argument holds when the backward pass runs, and returns
  /// its new node. A copy that was taken of it before then keeps the earlier value.
  graph::NodeId renew(const Tensor& placeholder);
  /// Of all of the tensor's storage.
  graph::NodeId node_of(const Tensor& tensor);
  /// The number of the next node.
  graph::NodeId position();

  /// The computed values and placeholders before `boundary` that are read by the later nodes which
  /// `results` need.
  std::vector<graph::NodeId> read_across(graph::NodeId boundary,
                                         std::span<const graph::NodeId> results);
  /// What computes `results` from `parameters`, with the checks from `begin` up to `end`.
  Fragment fragment(std::span<const graph::NodeId> parameters,
                    std::span<const graph::NodeId> results, graph::NodeId begin, graph::NodeId end);

 private:
  Recording& recording() { return session_.recording(kCaptureStream); }

  Session& session_;
  std::unique_lock<std::mutex> turn_;
  ModeScope scope_;
  Transaction* interrupted_;
  /// A recording with nothing pending would empty its tape.
  Tensor anchor_;
};

}  // namespace tarry::lazy
