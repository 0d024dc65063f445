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

enum class ReduceOp : uint8_t { Sum, Average, Product, Min, Max, BitAnd, BitOr, BitXor };

struct ProcessGroupOptions {
  /// How long a collective waits for the other ranks.
  std::chrono::milliseconds timeout = std::chrono::minutes(10);
  /// On a dry device, this process plans the steps of the first of so many ranks, and has no peers.
  int dry_ranks = 1;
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

  /// Every rank's `x[rank()]`, along the first axis, which has one piece for each rank.
  Tensor all_to_all(const Tensor& x) const;
  /// The same for pieces that differ: so many of its rows go to each rank, and come from each.
  Tensor all_to_all(const Tensor& x, const std::vector<int64_t>& sent,
                    const std::vector<int64_t>& received) const;
  /// The root's `x[rank()]`. On the other ranks, `x` only gives the shape and the dtype.
  Tensor scatter(const Tensor& x, int root = 0) const;

  /// Between two ranks, in order. Those that one cut has between its collectives run at once.
  void send(const Tensor& x, int to) const;
  void recv(const Tensor& x, int from) const;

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
  /// Each rank updates only its share of each parameter, and so holds that share of an optimizer's
  /// state. The optimizer must be made for DataParallel::parameters(), and be elementwise.
  bool shards_optimizer = false;
};

/// Keeps a module's parameters the same on every rank.
class TARRY_API DataParallel {
 public:
  /// Gives every rank the parameters and buffers of rank 0.
  DataParallel(const nn::Module& module, ProcessGroup group,
               const DataParallelOptions& options = {});

  /// Replaces each gradient by its mean over the ranks. An absent one counts as zeros. Call it
  /// after a step's last backward() and before the cut, and the two overlap.
  /// If the optimizer is sharded, the means go to the shares, and the module's become absent.
  void average_gradients() const;

  /// What the optimizer is to update: the module's parameters, or this rank's shares of those that
  /// need gradients. A share is flat, and padded with zeros.
  const std::vector<Tensor>& parameters() const { return shares_.empty() ? parameters_ : shares_; }
  /// Call it after the optimizer's step, to copy every rank's shares into the module.
  void gather_parameters() const;
  /// Call it after any other change to the module's parameters, such as loading them.
  void share_parameters() const;

 private:
  void scatter_gradients() const;

  ProcessGroup group_;
  std::vector<Tensor> parameters_;
  std::vector<Tensor> shares_;
  int64_t bucket_bytes_;
};

}  // namespace tarry::distributed
