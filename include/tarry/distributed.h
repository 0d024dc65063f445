#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <source_location>
#include <utility>
#include <vector>

#include "tarry/nn.h"
#include "tarry/tensor.h"

namespace tarry::lazy {
class Membership;
}

namespace tarry::distributed {

enum class ReduceOp : uint8_t { Sum, Average, Product, Min, Max };

struct ProcessGroupOptions {
  /// How long a collective waits for the other ranks.
  std::chrono::milliseconds timeout = std::chrono::minutes(10);
};

/// The processes that `mpirun` started, or without it this one alone, each on its current device.
/// It is a handle, and the last one closes the group.
///
/// Every rank must record the same collectives in the same order. They are ops like any other, but
/// have no gradients, and the next cut runs them whether or not their results are used.
class TARRY_API ProcessGroup {
 public:
  explicit ProcessGroup(const ProcessGroupOptions& options = {});

  int rank() const;
  int size() const;

  /// These two work in place.
  void all_reduce(const Tensor& x, ReduceOp op = ReduceOp::Sum) const;
  void broadcast(const Tensor& x, int root = 0) const;
  /// Every rank's `x`, along a new first axis.
  Tensor all_gather(const Tensor& x) const;
  /// The reduction of every rank's `x[rank()]`. Its first axis has one piece for each rank.
  Tensor reduce_scatter(const Tensor& x, ReduceOp op = ReduceOp::Sum) const;

  /// Cuts, and waits for this rank's collectives and then for the other ranks.
  void barrier(std::source_location where = std::source_location::current()) const;
  /// Cuts, and waits for this rank's collectives. Unlike the destructor, it throws if they failed.
  void close(std::source_location where = std::source_location::current()) const;

 private:
  friend class lazy::Membership;

  explicit ProcessGroup(std::shared_ptr<lazy::Membership> membership)
      : membership_(std::move(membership)) {}

  std::shared_ptr<lazy::Membership> membership_;
};

struct DataParallelOptions {
  /// Gradients travel in buckets of about this size, the last parameters' first.
  int64_t bucket_bytes = 4 << 20;
};

/// Keeps a module's parameters the same on every rank.
class TARRY_API DataParallel {
 public:
  /// Gives every rank the parameters and buffers of rank 0.
  DataParallel(const nn::Module& module, ProcessGroup group,
               const DataParallelOptions& options = {});

  /// Replaces each gradient by its mean over the ranks. An absent one counts as zeros. Call it
  /// after a step's last backward() and before the cut, and the two overlap.
  void average_gradients() const;

 private:
  ProcessGroup group_;
  std::vector<Tensor> parameters_;
  int64_t bucket_bytes_;
};

}  // namespace tarry::distributed
