#include "lazy/distributed/membership.h"
#include "lazy/recording/axes.h"
#include "lazy/recording/primitives.h"
#include "lazy/recording/sessions.h"
#include "runtime/collectives/mpi.h"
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

/// The whole buffer after it, in a dtype that may be wider.
Tensor reduced(Membership& ranks, Op collective, const Tensor& x, ReduceOp op) {
  const std::string_view caller = graph::info(collective).name;
  if (op == ReduceOp::Average && !graph::is_float(x.dtype()))
    fail("{}: an average needs a floating-point dtype, got {}", caller, x.dtype());
  Tensor own = x.detach().to(carried(x.dtype(), ranks.device()));
  // Before the sum, which 16 bits might not hold.
  if (op == ReduceOp::Average) own = own / ranks.size;
  return ranks.record({.op = collective, .parameter = reduction_of(op, x.dtype())}, own);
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
  if (root < 0 || root >= size()) fail("broadcast: there is no rank {} among {}", root, size());
  lazy::record::write("broadcast", x,
                      membership_->record({.op = Op::Broadcast, .parameter = root}, x));
}

Tensor ProcessGroup::all_gather(const Tensor& x) const {
  membership_->check("all_gather", x);
  lazy::check_room_for_axis("all_gather", x.sizes());
  const Tensor piece = x.detach().unsqueeze(0);
  Dims sizes = piece.sizes();
  sizes[0] = size();
  return membership_->record({.op = Op::AllGather}, piece.expand(sizes));
}

Tensor ProcessGroup::reduce_scatter(const Tensor& x, ReduceOp op) const {
  membership_->check("reduce_scatter", x);
  if (x.dim() == 0 || x.size(0) != size())
    fail("reduce_scatter: the shape {} does not have one piece for each of {} ranks", x.sizes(),
         size());
  // A view would keep all the other pieces alive.
  return reduced(*membership_, Op::ReduceScatter, x, op)[0].to(x.dtype()).clone();
}

void ProcessGroup::barrier(std::source_location where) const {
  membership_->barrier(lazy::CutSite::by("barrier()", where));
}

void ProcessGroup::close(std::source_location where) const {
  membership_->close(lazy::CutSite::by("close()", where));
}

}  // namespace tarry::distributed
