#include "executable/step_cost.h"

#include <algorithm>
#include <cmath>

#include "executable/custom_call.h"
#include "graph/collective.h"
#include "graph/convolution.h"
#include "graph/flash_attention.h"
#include "graph/graph_proto.h"
#include "graph/rounded_call.h"

namespace tarry {
namespace {

using graph::Call;

double elements(const Dims& sizes) {
  return static_cast<double>(graph::product(sizes, 0, sizes.size()));
}

bool has_flag(const Call& call, const std::string& name) {
  return std::ranges::count(call.attributes, graph::NamedAttribute{name, true}) > 0;
}

/// An element that a broadcast repeats is read once.
int64_t bytes_of(const Call::Buffer& buffer) {
  int64_t bytes = graph::info(buffer.dtype).bytes;
  for (size_t axis = 0; axis < buffer.layout.rank(); ++axis) {
    if (buffer.layout.strides[axis] != 0) bytes *= buffer.layout.sizes[axis];
  }
  return bytes;
}

double matmul_flops(const Call& call) {
  return 2 * elements(call.operands[0].layout.sizes) *
         static_cast<double>(call.operands[1].layout.sizes.back());
}

/// Whichever of the three tensors is computed, each element of the output meets one filter.
double convolution_flops(const Call& call) {
  using graph::Convolution;
  const Convolution form = call.get<Convolution>().with_sizes(
      call.operands[0].layout.sizes, call.operands[1].layout.sizes, call.results[0].layout.sizes);
  const Dims& weight = form.sizes[Convolution::kWeight];
  return 2 * elements(form.sizes[Convolution::kOutput]) * elements(weight) /
         static_cast<double>(weight[0]);
}

/// Forward is two matmuls. Backward computes the scores again, and then four gradients.
double attention_flops(const Call& call) {
  using graph::FlashAttention;
  const Dims& query = call.operands[FlashAttention::kQuery].layout.sizes;
  const Dims& value = call.operands[FlashAttention::kValue].layout.sizes;
  const auto queries = static_cast<double>(query[2]);
  const auto keys = static_cast<double>(value[2]);
  const double diagonal = std::min(queries, keys);
  const double scores =
      has_flag(call, "causal") ? (queries - diagonal / 2) * diagonal : queries * keys;
  const int64_t terms =
      has_flag(call, "backward") ? 3 * query[3] + 2 * value[3] : query[3] + value[3];
  return 2 * scores * static_cast<double>(query[0] * query[1]) * static_cast<double>(terms);
}

double flops_of(const Call& call) {
  const std::optional<graph::Op> op = graph::op_named(call.name);
  if (op == graph::Op::Matmul || op == graph::Op::GroupedMatmul) return matmul_flops(call);
  if (op == graph::Op::Convolve) return convolution_flops(call);
  return op == graph::Op::Attention || call.name == graph::FlashAttention::kName
             ? attention_flops(call)
             : 0;
}

}  // namespace

StepCost StepCost::of(const Call& call) {
  const Call computed = graph::as_computed(call);
  StepCost cost{.launches = 1, .flops = flops_of(computed), .tf32 = has_flag(call, "tf32")};
  if (cost.flops > 0) cost.dtype = graph::info(computed.operands[0].dtype).name;
  for (const Call::Buffer& operand : call.operands) cost.library_bytes += bytes_of(operand);
  for (const Call::Buffer& result : call.results)
    cost.library_bytes += (result.is_tied ? 2 : 1) * bytes_of(result);
  return cost;
}

StepCost StepCost::of(const proto::Executable::Step& step) {
  if (step.has_call()) return of(call_of(step.call()));
  if (step.has_copy()) return {.launches = 1, .kernel_bytes = 2 * step.copy().bytes()};
  if (step.has_launch()) {
    return {.launches = step.launch().joins_previous() ? 0 : 1,
            .kernel_bytes = step.launch().read_bytes() + step.launch().written_bytes()};
  }
  if (!step.has_collective()) return {};
  const Dtype dtype = graph::stored_dtype(step.collective().dtype());
  return {
      .launches = 1,
      .collective_bytes = std::max(step.collective().count(), step.collective().received_count()) *
                          graph::info(dtype).bytes};
}

double StepCost::seconds_on(const Card& card) const {
  const auto rate = card.flops_per_second.find(tf32 ? "tf32" : dtype);
  const double work =
      rate != card.flops_per_second.end()
          ? flops / rate->second
          : static_cast<double>(kernel_bytes + library_bytes) / card.bytes_per_second;
  return static_cast<double>(launches) * card.launch_seconds + work;
}

namespace {

/// By a ring, in which all but one piece passes each rank. An all-reduce goes round twice.
double transfer_seconds(const proto::Executable::Collective& call, double bytes, const Card& card) {
  constexpr int64_t kRanksInMachine = 8;
  constexpr double kHopSeconds = 4e-6;
  const graph::Collective form{.op = graph::op_named(call.op()).value_or(graph::Op::Broadcast)};
  const auto ranks = static_cast<double>(std::max<int64_t>(call.ranks(), 1));
  double rate =
      call.ranks() <= kRanksInMachine ? card.link_bytes_per_second : card.network_bytes_per_second;
  // These make no ring, so a GPU has only its own share of its machine's network.
  if (call.ranks() > kRanksInMachine && (form.op == graph::Op::AllToAll || form.is_between_two()))
    rate /= kRanksInMachine;
  if (form.is_between_two()) return kHopSeconds + bytes / rate;
  return (form.op == graph::Op::AllReduce ? 2 : 1) * (ranks - 1) *
         (kHopSeconds + bytes / ranks / rate);
}

/// A run by the model. Collectives take turns beside the other steps, and an await lasts until its
/// own has ended.
struct Timeline {
  Timeline(const proto::Executable& executable, const Card& card) {
    struct Transfer {
      double start;
      double end;
      double bytes;
    };
    std::vector<Transfer> transfers;
    double now = 0;
    for (const proto::Executable::Step& step : executable.steps()) {
      const StepCost cost = StepCost::of(step);
      seconds.push_back(cost.seconds_on(card));
      if (step.has_collective()) {
        const double start = std::max(now, transfers.empty() ? 0 : transfers.back().end);
        const auto bytes = static_cast<double>(cost.collective_bytes);
        transfers.push_back(
            {start, start + transfer_seconds(step.collective(), bytes, card), bytes});
      }
      for (int64_t i = step.has_await() ? int64_t{step.await().collective()} : -1;
           i >= 0 && transfers[i].end > now; --i) {
        const auto [start, end, bytes] = transfers[i];
        seconds.back() = std::max(seconds.back(), end - now);
        if (end > start) exposed_bytes += bytes * (end - std::max(start, now)) / (end - start);
      }
      now += seconds.back();
    }
  }

  /// Of each step.
  std::vector<double> seconds;
  /// What travels while the device waits.
  double exposed_bytes = 0;
};

}  // namespace

metrics::Estimate estimate_of(const proto::Executable& executable, const Card& card) {
  metrics::Estimate total;
  for (const proto::Executable::Step& step : executable.steps()) {
    const StepCost cost = StepCost::of(step);
    total.launches += cost.launches;
    total.kernel_bytes += cost.kernel_bytes;
    total.library_bytes += cost.library_bytes;
    total.collective_bytes += cost.collective_bytes;
    if (cost.flops > 0) total.flops[std::string(cost.dtype)] += cost.flops;
  }
  const Timeline timeline(executable, card);
  for (const double seconds : timeline.seconds) total.seconds += seconds;
  total.hidden_collective_bytes = total.collective_bytes - std::llround(timeline.exposed_bytes);
  return total;
}

std::vector<StepTime> modelled_times(const proto::Executable& executable, const Card& card,
                                     double start) {
  const Timeline timeline(executable, card);
  std::vector<StepTime> times;
  for (int i = 0; i < executable.steps_size(); ++i) {
    if (times.empty() || !executable.steps(i).launch().joins_previous())
      times.push_back({.first_step = i, .step_count = 0, .start = start});
    const double seconds = timeline.seconds[i];
    ++times.back().step_count;
    times.back().seconds += seconds;
    start += seconds;
  }
  return times;
}

}  // namespace tarry
