// A collective's group and its place in the order are a run-time scalar. So ranks share their
// graphs, and one that has lost a step notices at its next collective.

#include <numeric>

#include "lazy/distributed/membership.h"
#include "lazy/ops/whole_numbers.h"
#include "lazy/recording/axes.h"
#include "lazy/recording/primitives.h"
#include "lazy/recording/sessions.h"
#include "runtime/collectives/mpi.h"
#include "runtime/dry/dry_transport.h"
#include "tarry/creation.h"
#include "tarry/devices.h"
#include "tarry/distributed.h"
#include "tarry/operators.h"

namespace tarry::distributed {
namespace {

using graph::Collective;
using graph::Op;
using lazy::Membership;

ProcessGroup joined(const ProcessGroupOptions& options) {
  if (options.timeout.count() <= 0)
    fail("ProcessGroup: the time-out must be positive, got {} ms", options.timeout.count());
  if (options.dry_ranks < 1)
    fail("ProcessGroup: dry_ranks must be positive, got {}", options.dry_ranks);
  if (options.dry_ranks > 1 && current_device().is_dry())
    return Membership::join(std::make_unique<runtime::dry::NoPeers>(0, options.dry_ranks));
  // Joining waits for the other ranks, which may be waiting for what this one has recorded.
  if (const auto session = lazy::session_of(current_device()).lock();
      session->recording(0).has_collectives())
    session->cut({.cause = "a new process group"}, 0);
  return Membership::join(runtime::open_mpi(options.timeout));
}

/// A dtype that the transports can reduce.
Dtype carried(Dtype dtype, Device device) {
  if (dtype == kBool) return kUInt8;
  if (dtype == kInt16) return kInt32;
  return graph::is_half(dtype) && !lazy::session_of(device).device().capabilities().reduces_halves
             ? kFloat32
             : dtype;
}

Collective::Reduction reduction_of(ReduceOp op, Dtype dtype) {
  if (op == ReduceOp::Min) return Collective::kMin;
  if (op == ReduceOp::Product) return Collective::kProduct;
  return op == ReduceOp::Max || dtype == kBool ? Collective::kMax : Collective::kSum;
}

/// NCCL has no bitwise reductions, so each rank is sent its terms and folds them itself.
Tensor reduced_by_bits(Membership& ranks, Op collective, const Tensor& x, ReduceOp op) {
  const std::string_view caller = graph::info(collective).name;
  if (graph::is_float(x.dtype()))
    fail("{}: a bitwise reduction needs integers or bools, got {}", caller, x.dtype());
  const Tensor terms =
      collective == Op::AllReduce
          ? ranks.record({.op = Op::AllGather}, x.flatten(), {ranks.size, x.numel()})
          : ranks.record({.op = Op::AllToAll}, x, x.sizes());
  const Op combiner = op == ReduceOp::BitAnd ? Op::And : op == ReduceOp::BitOr ? Op::Or : Op::Xor;
  Tensor total = terms[0].clone();
  for (int rank = 1; rank < ranks.size; ++rank)
    total = lazy::bitwise(caller, combiner, total, terms[rank]);
  return collective == Op::AllReduce ? total.view(x.sizes()) : total;
}

/// In a dtype that may be wider.
Tensor reduced(Membership& ranks, Op collective, const Tensor& x, ReduceOp op) {
  if (op >= ReduceOp::BitAnd) return reduced_by_bits(ranks, collective, x, op);
  const std::string_view caller = graph::info(collective).name;
  if (op == ReduceOp::Average && !graph::is_float(x.dtype()))
    fail("{}: an average needs a floating-point dtype, got {}", caller, x.dtype());
  const Tensor own = x.detach().to(carried(x.dtype(), ranks.device()));
  // A sum in 16 bits might overflow, so those are divided first. Otherwise the result is smaller.
  const bool divides_first = op == ReduceOp::Average && own.dtype() == kFloat16;
  const Tensor total =
      ranks.record({.op = collective, .parameter = reduction_of(op, x.dtype())},
                   divides_first ? own / ranks.size : own,
                   collective == Op::AllReduce ? x.sizes() : graph::with_erased(x.sizes(), 0));
  return op == ReduceOp::Average && !divides_first ? total / ranks.size : total;
}

void check_pieces(std::string_view caller, const Membership& ranks, const Tensor& x) {
  ranks.check(caller, x);
  if (x.dim() == 0 || x.size(0) != ranks.size)
    fail("{}: the shape {} does not have one piece for each of {} ranks", caller, x.sizes(),
         ranks.size);
}

Tensor between_two(Membership& ranks, Op op, const Tensor& x, int peer) {
  const std::string_view caller = graph::info(op).name;
  ranks.check_rank(caller, peer);
  if (peer == ranks.rank) fail("{}: rank {} cannot be its own peer", caller, peer);
  return ranks.record({.op = op, .parameter = peer}, x, x.sizes());
}

}  // namespace

ProcessGroup::ProcessGroup(const ProcessGroupOptions& options) : ProcessGroup(joined(options)) {}

int ProcessGroup::rank() const { return membership_->rank; }
int ProcessGroup::size() const { return membership_->size; }

void ProcessGroup::all_reduce(const Tensor& x, ReduceOp op) const {
  membership_->check_target("all_reduce", x);
  lazy::record::write("all_reduce", x, reduced(*membership_, Op::AllReduce, x, op));
}

void ProcessGroup::broadcast(const Tensor& x, int root) const {
  membership_->check_target("broadcast", x);
  membership_->check_rank("broadcast", root);
  lazy::record::write("broadcast", x,
                      membership_->record({.op = Op::Broadcast, .parameter = root}, x, x.sizes()));
}

Tensor ProcessGroup::all_gather(const Tensor& x) const {
  membership_->check("all_gather", x);
  lazy::check_room_for_axis("all_gather", x.sizes());
  return membership_->record({.op = Op::AllGather}, x, graph::with_inserted(x.sizes(), 0, size()));
}

Tensor ProcessGroup::reduce_scatter(const Tensor& x, ReduceOp op) const {
  check_pieces("reduce_scatter", *membership_, x);
  return reduced(*membership_, Op::ReduceScatter, x, op).to(x.dtype());
}

Tensor ProcessGroup::all_to_all(const Tensor& x) const {
  check_pieces("all_to_all", *membership_, x);
  return membership_->record({.op = Op::AllToAll}, x, x.sizes());
}

Tensor ProcessGroup::all_to_all(const Tensor& x, const std::vector<int64_t>& sent,
                                const std::vector<int64_t>& received) const {
  membership_->check("all_to_all", x);
  const auto total = [](const std::vector<int64_t>& counts) {
    return std::reduce(counts.begin(), counts.end());
  };
  const auto is_valid = [&](const std::vector<int64_t>& counts) {
    return std::ssize(counts) == size() && std::ranges::min(counts) >= 0 &&
           std::ranges::max(counts) <= graph::kMaxElements / size();
  };
  if (x.dim() == 0 || !is_valid(sent) || !is_valid(received) || total(sent) != x.size(0) ||
      sent[rank()] != received[rank()]) {
    fail("all_to_all: [{}] and [{}] are not the rows of {} that each of {} ranks gets and gives",
         fmt::join(sent, ", "), fmt::join(received, ", "), x.sizes(), size());
  }
  Dims sizes = x.sizes();
  sizes[0] = total(received);
  graph::check_sizes("all_to_all", sizes);
  runtime::Splits splits{.sent = sent, .received = received};
  for (auto* counts : {&splits.sent, &splits.received}) {
    for (int64_t& count : *counts) count *= graph::product(sizes, 1, sizes.size());
  }
  // A graph holds no empty value, and a rank with nothing to move must still take part.
  const DeviceGuard beside_it(x.device());
  const int64_t count = graph::numel(sizes);
  return membership_
      ->record({.op = Op::AllToAll}, x.numel() > 0 ? x : zeros(1, x.dtype()),
               std::max<int64_t>(count, 1), std::move(splits))
      .slice(0, 0, count)
      .view(sizes);
}

Tensor ProcessGroup::scatter(const Tensor& x, int root) const {
  check_pieces("scatter", *membership_, x);
  membership_->check_rank("scatter", root);
  std::vector<int64_t> received(size());
  received[root] = 1;
  const int64_t each = rank() == root ? 1 : 0;
  return all_to_all(x.slice(0, 0, each * size()), std::vector(size(), each), received).squeeze(0);
}

void ProcessGroup::send(const Tensor& x, int to) const {
  membership_->check("send", x);
  between_two(*membership_, Op::Send, x, to);
}

void ProcessGroup::recv(const Tensor& x, int from) const {
  membership_->check_target("recv", x);
  lazy::record::write("recv", x, between_two(*membership_, Op::Recv, zeros_like(x), from));
}

void ProcessGroup::barrier(std::source_location where) const {
  membership_->barrier(lazy::CutSite::by("barrier()", where));
}

void ProcessGroup::close(std::source_location where) const {
  membership_->close(lazy::CutSite::by("close()", where));
}

}  // namespace tarry::distributed
