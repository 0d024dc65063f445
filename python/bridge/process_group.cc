#include "python/bridge/process_group.h"

#include <ATen/ops/view_as_real.h>
#include <pybind11/chrono.h>
#include <pybind11/stl.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <torch/csrc/utils/pybind.h>
#include <torch/library.h>
#include <torch/version.h>

#include "lazy/distributed/buckets.h"
#include "lazy/distributed/membership.h"
#include "lazy/recording/sessions.h"
#include "python/bridge/collective_waits.h"
#include "python/bridge/device.h"
#include "python/bridge/gloo_transport.h"
#include "python/bridge/interpreter.h"
#include "python/bridge/storage.h"
#include "python/bridge/transfers.h"
#include "runtime/dry/dry_transport.h"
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
                                     {MAX, ReduceOp::Max},
                                     {BAND, ReduceOp::BitAnd},
                                     {BOR, ReduceOp::BitOr},
                                     {BXOR, ReduceOp::BitXor}}) {
    if (op.op_ == theirs) return ours;
  }
  TORCH_CHECK_NOT_IMPLEMENTED(
      false, "tarry: a reduction is SUM, AVG, PRODUCT, MIN, MAX, BAND, BOR or BXOR");
}

at::Tensor numbers_of(const at::Tensor& tensor) {
  return tensor.is_complex() ? at::view_as_real(tensor) : tensor;
}

/// A tensor on the CPU takes part by way of the device, so that all collectives have one order.
Tensor value_of(const at::Tensor& tensor) {
  return tensor.is_cpu() ? uploaded(numbers_of(tensor)) : lazy_view(numbers_of(tensor));
}

void store(const at::Tensor& whole, const Tensor& value) {
  const at::Tensor target = numbers_of(whole);
  const Tensor shaped = value.reshape(std::span(target.sizes().data(), target.dim()));
  if (!target.is_cpu()) return overwrite(target, shaped);
  target.detach().copy_(to_torch(shaped));
}

std::vector<Tensor> flat_values_of(const Tensors& tensors) {
  std::vector<Tensor> values;
  values.reserve(tensors.size());
  for (const at::Tensor& each : tensors) values.push_back(value_of(each).flatten());
  return values;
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

/// How many rows of `x` each rank has. With no list they have equal numbers.
std::vector<int64_t> rows_of(const at::Tensor& x, const std::vector<int64_t>& given, int ranks) {
  TORCH_CHECK_VALUE(
      x.dim() > 0 && (given.empty() ? x.size(0) % ranks == 0
                                    : std::reduce(given.begin(), given.end()) == x.size(0)),
      "tarry: the rows of ", x.sizes(), " do not split as [", given, "] among ", ranks, " ranks");
  return given.empty() ? std::vector(ranks, x.size(0) / ranks) : given;
}

// PyTorch 2.14 renamed these.
#if TORCH_VERSION_MINOR >= 14
#define TARRY_RENAMED(old_name, name) name
#else
#define TARRY_RENAMED(old_name, name) old_name
#endif

class Backend final : public c10d::Backend {
 public:
  /// On a dry device there is no `gloo`.
  Backend(int rank, int size, c10::intrusive_ptr<c10d::Backend> gloo,
          const c10::intrusive_ptr<c10d::Store>& store, std::chrono::milliseconds timeout)
      : c10d::Backend(rank, size), gloo_(std::move(gloo)) {
    waiting(
        "init_process_group()",
        [&] {
          group_ =
              lazy::Membership::join(gloo_ ? transport_by(*gloo_, store, timeout)
                                           : std::make_unique<runtime::dry::NoPeers>(rank, size));
        },
        /*is_read=*/false);
    if (gloo_ && size > 1) watcher_ = watch_for_idle_collectives();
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
    if (std::ranges::any_of(tensors, &at::Tensor::is_cpu)) return allreduce(tensors, options);
    return recorded(tensors, /*is_on_cpu=*/false, [&] {
      std::vector<Tensor> values(tensors.size());
      std::ranges::transform(tensors, values.begin(), value_of);
      lazy::in_buckets(values, distributed::DataParallelOptions().bucket_bytes,
                       [&](const Tensor& bucket) {
                         group_->all_reduce(bucket, reduction_of(options.reduceOp));
                       });
    });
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

  Work TARRY_RENAMED(_allgather_base, all_gather_single)(at::Tensor& output, at::Tensor& input,
                                                         const c10d::AllgatherOptions&) override {
    check_pieces(output, input, getSize());
    return recorded({output}, input.is_cpu(),
                    [&] { store(output, group_->all_gather(value_of(input))); });
  }

  Work reduce_scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                      const c10d::ReduceScatterOptions& options) override {
    check_list(only(inputs), only(outputs));
    return recorded(outputs, only(outputs).is_cpu(), [&] {
      store(only(outputs), group_->reduce_scatter(stack(flat_values_of(only(inputs))),
                                                  reduction_of(options.reduceOp)));
    });
  }

  Work TARRY_RENAMED(_reduce_scatter_base,
                     reduce_scatter_single)(at::Tensor& output, at::Tensor& input,
                                            const c10d::ReduceScatterOptions& options) override {
    check_pieces(input, output, getSize());
    return recorded({output}, input.is_cpu(), [&] {
      store(output,
            group_->reduce_scatter(value_of(input).reshape({getSize(), numbers_of(output).numel()}),
                                   reduction_of(options.reduceOp)));
    });
  }

  Work TARRY_RENAMED(allgather_into_tensor_coalesced,
                     all_gather_single_coalesced)(Tensors& outputs, Tensors& inputs,
                                                  const c10d::AllgatherOptions& options) override {
    for (size_t i = 0; i < inputs.size(); ++i)
      TARRY_RENAMED(_allgather_base, all_gather_single)(outputs.at(i), inputs[i], options);
    return recorded_work(outputs);
  }

  Work TARRY_RENAMED(reduce_scatter_tensor_coalesced, reduce_scatter_single_coalesced)(
      Tensors& outputs, Tensors& inputs, const c10d::ReduceScatterOptions& options) override {
    for (size_t i = 0; i < inputs.size(); ++i)
      TARRY_RENAMED(_reduce_scatter_base, reduce_scatter_single)(outputs.at(i), inputs[i], options);
    return recorded_work(outputs);
  }

  Work TARRY_RENAMED(alltoall_base, all_to_all_single)(at::Tensor& output, at::Tensor& input,
                                                       std::vector<int64_t>& received,
                                                       std::vector<int64_t>& sent,
                                                       const c10d::AllToAllOptions&) override {
    const auto elements_of = [&](const at::Tensor& x, const std::vector<int64_t>& given) {
      std::vector<int64_t> counts = rows_of(x, given, getSize());
      for (int64_t& count : counts) count *= c10::multiply_integers(numbers_of(x).sizes().slice(1));
      return counts;
    };
    TORCH_CHECK_VALUE(output.dtype() == input.dtype(), "tarry: all_to_all cannot give ",
                      output.dtype(), " for ", input.dtype());
    const std::vector<int64_t> going = elements_of(input, sent);
    const std::vector<int64_t> coming = elements_of(output, received);
    return recorded({output}, input.is_cpu(), [&] {
      store(output, group_->all_to_all(value_of(input).flatten(), going, coming));
    });
  }

  Work alltoall(Tensors& outputs, Tensors& inputs, const c10d::AllToAllOptions&) override {
    const auto elements_of = [&](const Tensors& list) {
      TORCH_CHECK_VALUE(std::ssize(list) == getSize(), "tarry: expected ", getSize(),
                        " tensors, one for each rank, got ", list.size());
      std::vector<int64_t> counts;
      for (const at::Tensor& each : list) {
        TORCH_CHECK_VALUE(each.dtype() == inputs[0].dtype(), "tarry: all_to_all takes one dtype");
        counts.push_back(numbers_of(each).numel());
      }
      return counts;
    };
    const std::vector<int64_t> going = elements_of(inputs);
    const std::vector<int64_t> coming = elements_of(outputs);
    return recorded(outputs, inputs[0].is_cpu(), [&] {
      const Tensor all = group_->all_to_all(cat(flat_values_of(inputs)), going, coming);
      for (int64_t rank = 0, start = 0; rank < getSize(); start += coming[rank++])
        store(outputs[rank], all.narrow(0, start, coming[rank]));
    });
  }

  Work scatter(Tensors& outputs, std::vector<Tensors>& inputs,
               const c10d::ScatterOptions& options) override {
    const at::Tensor& output = only(outputs);
    const bool has_pieces = is_root(options.rootRank);
    if (has_pieces) check_list(only(inputs), output);
    return recorded(outputs, output.is_cpu(), [&] {
      const Tensor pieces = has_pieces ? stack(flat_values_of(only(inputs)))
                                       : value_of(output).flatten().unsqueeze(0).expand(
                                             {getSize(), numbers_of(output).numel()});
      store(output, group_->scatter(pieces, static_cast<int>(options.rootRank)));
    });
  }

  Work send(Tensors& tensors, int peer, int) override {
    return recorded(tensors, /*is_on_cpu=*/false,
                    [&] { group_->send(value_of(only(tensors)), peer); });
  }

  Work recv(Tensors& tensors, int peer, int) override {
    Tensor x;
    const Work work = recorded(tensors, /*is_on_cpu=*/false,
                               [&] { group_->recv(x = value_of(only(tensors)), peer); });
    // Reading it now would hold up a send that the peer is waiting for.
    return only(tensors).is_cpu()
               ? recorded_work(tensors, [x, target = only(tensors)] { store(target, x); })
               : work;
  }

  Work barrier(const c10d::BarrierOptions&) override {
    return recorded({}, /*is_on_cpu=*/false,
                    [&] { waiting("barrier()", [&] { group_->barrier(); }, /*is_read=*/false); });
  }

  void shutdown() override {
    waiting(
        "destroy_process_group()",
        [&] {
          watcher_ = {};
          group_->close();
        },
        /*is_read=*/false);
    closed_ = true;
  }

 private:
  static Work recorded(const Tensors& results, bool is_on_cpu,
                       const std::function<void()>& record) try {
    const OnCurrentStream on_stream;
    record();
    // A rank that gets no result has read nothing, and the others are blocked until it cuts.
    if (is_on_cpu) queue_collectives("a collective on the CPU");
    return recorded_work(results);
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
  std::jthread watcher_;
};

/// DTensor waits for its collectives through this.
at::Tensor wait_within_step(const at::Tensor& tensor) {
  const WithinStep within;
  return c10d::wait_tensor(tensor);
}

}  // namespace

void define_process_group(py::module_& module) {
  module.def("make_backend",
             torch::wrap_pybind_function(
                 +[](int rank, int size, std::optional<c10::intrusive_ptr<c10d::Backend>> gloo,
                     const c10::intrusive_ptr<c10d::Store>& store,
                     std::chrono::milliseconds timeout) -> c10::intrusive_ptr<c10d::Backend> {
                   return c10::make_intrusive<Backend>(
                       rank, size, std::move(gloo).value_or(nullptr), store, timeout);
                 }));
  module.def("register_waits", [] {
    static auto& library = *new torch::Library(torch::Library::IMPL, "_c10d_functional",
                                               kDispatchKey, __FILE__, __LINE__);
    library.impl("wait_tensor", wait_within_step);
  });
  py::class_<WithinStep>(module, "WithinStep").def(py::init());
}

}  // namespace tarry::python
