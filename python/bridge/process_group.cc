#include "python/bridge/process_group.h"

#include <pybind11/chrono.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/autograd/graph_task.h>
#include <torch/csrc/utils/pybind.h>
#include <torch/version.h>

#include "lazy/distributed/membership.h"
#include "lazy/recording/sessions.h"
#include "python/bridge/device.h"
#include "python/bridge/gloo_transport.h"
#include "python/bridge/interpreter.h"
#include "python/bridge/storage.h"
#include "python/bridge/transfers.h"
#include "tarry/devices.h"
#include "tarry/functions.h"

namespace tarry::python {
namespace {

using distributed::ReduceOp;
using Tensors = std::vector<at::Tensor>;
using Work = c10::intrusive_ptr<c10d::Work>;

ReduceOp reduction_of(const c10d::ReduceOp& op) {
  using enum c10d::ReduceOp::RedOpType;
  for (const auto& [theirs, ours] : {std::pair(SUM, ReduceOp::Sum),
                                     {AVG, ReduceOp::Average},
                                     {PRODUCT, ReduceOp::Product},
                                     {MIN, ReduceOp::Min},
                                     {MAX, ReduceOp::Max}}) {
    if (op.op_ == theirs) return ours;
  }
  TORCH_CHECK_NOT_IMPLEMENTED(false, "tarry: a reduction is SUM, AVG, PRODUCT, MIN or MAX");
}

/// A tensor on the CPU takes part by way of the device, so that all collectives have one order.
Tensor value_of(const at::Tensor& tensor) {
  return tensor.is_cpu() ? uploaded(tensor) : lazy_view(tensor);
}

void store(const at::Tensor& target, const Tensor& value) {
  const Tensor shaped = value.reshape(std::span(target.sizes().data(), target.dim()));
  if (!target.is_cpu()) return overwrite(target, shaped);
  target.detach().copy_(to_torch(shaped));
}

const auto& only(const auto& list) {
  TORCH_CHECK_VALUE(list.size() == 1, "tarry: a collective takes one tensor from each rank, got ",
                    list.size());
  return list.front();
}

/// Results are checked first, since a collective that has been recorded cannot be taken back.
void check_pieces(const at::Tensor& whole, const at::Tensor& piece, int64_t count) {
  TORCH_CHECK_VALUE(whole.dtype() == piece.dtype() && whole.numel() == count * piece.numel(),
                    "tarry: ", whole.dtype(), whole.sizes(), " is not ", count, " times ",
                    piece.dtype(), piece.sizes());
}

/// The other ranks cannot get past a collective that this one has only recorded.
void queue_collectives(const char* call) {
  waiting(
      call,
      [] {
        const lazy::Session::Locked session = lazy::session_of(current_device()).lock();
        if (session->recording(0).has_collectives())
          session->cut(*lazy::CutSite::foreign_call(), 0);
      },
      /*is_read=*/false);
}

/// Whatever uses a result is recorded after it, so the work is complete as soon as it is queued.
/// That is put off until somebody asks, so that asynchronous collectives share a graph.
class RecordedWork final : public c10d::Work {
 public:
  explicit RecordedWork(Tensors results) : results_(std::move(results)) { finish(); }

  bool wait(std::chrono::milliseconds) override {
    queue_collectives("Work.wait()");
    return true;
  }

  bool isCompleted() override {
    queue_collectives("Work.is_completed()");
    return true;
  }

  Tensors result() override { return results_; }

  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override {
    // DDP asks for each bucket's future during the backward pass, which ends in a cut of its own.
    if (torch::autograd::get_current_graph_task_id() == -1) queue_collectives("Work.get_future()");
    auto future = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
    future->markCompleted(results_);
    return future;
  }

 private:
  Tensors results_;
};

class Backend final : public c10d::Backend {
 public:
  Backend(c10::intrusive_ptr<c10d::Backend> gloo, std::chrono::milliseconds timeout)
      : c10d::Backend(gloo->getRank(), gloo->getSize()), gloo_(std::move(gloo)) {
    waiting(
        "init_process_group()",
        [&] { group_ = lazy::Membership::join(transport_by(*gloo_, timeout)); }, /*is_read=*/false);
  }

  ~Backend() override {
    // A group that would not close still has the engine.
    if (!closed_) std::ignore = gloo_.release();
  }

  const std::string getBackendName() const override { return "tarry"; }

  Work allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) override {
    return in_place(
        tensors, [&](const Tensor& x) { group_->all_reduce(x, reduction_of(options.reduceOp)); });
  }

  Work allreduce_coalesced(Tensors& tensors,
                           const c10d::AllreduceCoalescedOptions& options) override {
    return allreduce(tensors, options);
  }

  Work broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override {
    return in_place(tensors, [&](const Tensor& x) {
      group_->broadcast(x, static_cast<int>(options.rootRank));
    });
  }

  Work reduce(Tensors& tensors, const c10d::ReduceOptions& options) override {
    const bool keeps_result = is_root(options.rootRank);
    return in_place(tensors, [&](const Tensor& x) {
      group_->all_reduce(keeps_result ? x : x.clone(), reduction_of(options.reduceOp));
    });
  }

  Work allgather(std::vector<Tensors>& outputs, Tensors& inputs,
                 const c10d::AllgatherOptions&) override {
    check_list(only(outputs), only(inputs));
    return gathered(only(outputs), only(inputs));
  }

  Work gather(std::vector<Tensors>& outputs, Tensors& inputs,
              const c10d::GatherOptions& options) override {
    if (!is_root(options.rootRank)) return gathered({}, only(inputs));
    return allgather(outputs, inputs, {});
  }

#if TORCH_VERSION_MINOR >= 14
  Work all_gather_single(at::Tensor& output, at::Tensor& input,
                         const c10d::AllgatherOptions&) override {
#else
  Work _allgather_base(at::Tensor& output, at::Tensor& input,
                       const c10d::AllgatherOptions&) override {
#endif
    check_pieces(output, input, getSize());
    return recorded({output}, input.is_cpu(),
                    [&] { store(output, group_->all_gather(value_of(input))); });
  }

  Work reduce_scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                      const c10d::ReduceScatterOptions& options) override {
    check_list(only(inputs), only(outputs));
    return recorded(outputs, only(outputs).is_cpu(), [&] {
      std::vector<Tensor> pieces;
      for (const at::Tensor& piece : only(inputs)) pieces.push_back(value_of(piece).flatten());
      store(only(outputs), group_->reduce_scatter(stack(pieces), reduction_of(options.reduceOp)));
    });
  }

#if TORCH_VERSION_MINOR >= 14
  Work reduce_scatter_single(at::Tensor& output, at::Tensor& input,
                             const c10d::ReduceScatterOptions& options) override {
#else
  Work _reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                            const c10d::ReduceScatterOptions& options) override {
#endif
    check_pieces(input, output, getSize());
    return recorded({output}, input.is_cpu(), [&] {
      store(output, group_->reduce_scatter(value_of(input).reshape({getSize(), output.numel()}),
                                           reduction_of(options.reduceOp)));
    });
  }

  Work barrier(const c10d::BarrierOptions&) override {
    return recorded({}, /*is_on_cpu=*/false,
                    [&] { waiting("barrier()", [&] { group_->barrier(); }, /*is_read=*/false); });
  }

  void shutdown() override {
    waiting("destroy_process_group()", [&] { group_->close(); }, /*is_read=*/false);
    closed_ = true;
  }

 private:
  static Work recorded(const Tensors& results, bool is_on_cpu,
                       const std::function<void()>& record) try {
    const OnCurrentStream on_stream;
    record();
    // A rank that gets no result has read nothing, and the others are blocked until it cuts.
    if (is_on_cpu) queue_collectives("a collective on the CPU");
    return c10::make_intrusive<RecordedWork>(results);
  } catch (const Error& error) {
    raise(error);
  }

  static Work in_place(const Tensors& tensors, const std::function<void(const Tensor&)>& record) {
    return recorded(tensors, std::ranges::any_of(tensors, &at::Tensor::is_cpu), [&] {
      for (const at::Tensor& tensor : tensors) {
        const Tensor x = value_of(tensor);
        record(x);
        if (tensor.is_cpu()) store(tensor, x);
      }
    });
  }

  bool is_root(int64_t root) const {
    TORCH_CHECK_VALUE(root >= 0 && root < getSize(), "tarry: there is no rank ", root, " among ",
                      getSize());
    return root == getRank();
  }

  void check_list(const Tensors& list, const at::Tensor& piece) const {
    TORCH_CHECK_VALUE(std::ssize(list) == getSize(), "tarry: expected ", getSize(),
                      " tensors, one for each rank, got ", list.size());
    for (const at::Tensor& each : list) check_pieces(each, piece, 1);
  }

  Work gathered(const Tensors& outputs, const at::Tensor& input) {
    return recorded(outputs, input.is_cpu(), [&] {
      const Tensor all = group_->all_gather(value_of(input));
      for (int64_t rank = 0; rank < std::ssize(outputs); ++rank) store(outputs[rank], all[rank]);
    });
  }

  c10::intrusive_ptr<c10d::Backend> gloo_;
  std::optional<distributed::ProcessGroup> group_;
  bool closed_ = false;
};

}  // namespace

void define_process_group(py::module_& module) {
  module.def("make_backend",
             torch::wrap_pybind_function(
                 +[](c10::intrusive_ptr<c10d::Backend> gloo,
                     std::chrono::milliseconds timeout) -> c10::intrusive_ptr<c10d::Backend> {
                   return c10::make_intrusive<Backend>(std::move(gloo), timeout);
                 }));
}

}  // namespace tarry::python
