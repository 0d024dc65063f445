// The steps are played in order, against a limit. When the next has no room, a temporary is
// *evicted*: it dies at its latest use, and its step is *booked* to run again before the next one.
// That books in turn the steps of any operands that are gone, and keeps the other operands alive.
//
// The one to evict is that which frees a byte for the least time. So pointwise ops and norms go
// first, and matmuls when they must. Its time also counts a share of the booked steps that it would
// join, which keeps chains short: a long one would make a second peak as it ran.
//
// This is Dynamic Tensor Rematerialization (Kirisame and others, 2021), with the future known.

#include "lowering/transforms/remat/planner.h"

#include <algorithm>
#include <array>
#include <functional>
#include <queue>
#include <tuple>

namespace tarry::lowering::remat {
namespace {

/// These bound the planning to a multiple of the graph's size.
constexpr int kMostStepsWeighed = 512;
constexpr int kLongestChain = 2048;
constexpr size_t kMostRunsOfAStep = 8;
/// A value that is needed within this many steps frees its memory too briefly to be worth much.
constexpr double kSoon = 16;

class Player {
 public:
  Player(const StepGraph& graph, int64_t limit, double chain_share)
      : graph_(graph),
        limit_(limit),
        chain_share_(chain_share),
        states_(graph.values.size()),
        booked_(graph.steps.size(), kNever),
        visits_(graph.steps.size()) {}

  std::optional<Plan> play() {
    for (now_ = 0; now_ < std::ssize(graph_.steps); ++now_) {
      if (!run(now_, /*depth=*/0)) return std::nullopt;
    }
    return std::move(plan_);
  }

 private:
  struct State {
    bool is_in_memory = false;
    /// How many of the steps that are about to run read it.
    int pins = 0;
    /// Tells its latest entry among the candidates from the earlier ones.
    int offer = 0;
  };

  /// A score that is perhaps out of date, the value, and which of its offers this is.
  using Candidate = std::tuple<double, int, int>;

  bool is_gone(int value) const {
    return graph_.values[value].is_temporary && !states_[value].is_in_memory;
  }

  int next_use(int value) const {
    int next = kNever;
    for (const int reader : graph_.values[value].readers) {
      if (reader >= first_to_run_) return std::min(next, reader);
      next = std::min(next, booked_[reader]);
    }
    return next;
  }

  /// First brings back the operands that are gone.
  bool run(int number, int depth) {
    if (depth > kLongestChain || plan_.order.size() > kMostRunsOfAStep * graph_.steps.size())
      return false;
    const StepGraph::Step& step = graph_.steps[number];
    for (const int operand : step.operands) ++states_[operand].pins;
    for (const int operand : step.operands) {
      if (is_gone(operand) && !run(graph_.values[operand].producer, depth + 1)) return false;
    }
    const bool repeats = number < now_;
    booked_[number] = kNever;
    if (!repeats) first_to_run_ = now_ + 1;
    if (!make_room([&] { return bytes_added_by(step, repeats); })) return false;
    plan_.order.push_back(number);
    plan_.cost += repeats ? step.cost : 0;

    for (const int operand : step.operands) {
      --states_[operand].pins;
      settle(operand);
    }
    for (const int result : step.results) {
      if (!is_gone(result)) continue;
      states_[result].is_in_memory = true;
      bytes_ += graph_.values[result].bytes;
      settle(result);
    }
    return true;
  }

  int64_t bytes_added_by(const StepGraph::Step& step, bool repeats) const {
    const auto needs_memory = [&](int result) {
      return repeats || graph_.values[result].is_temporary;
    };
    int64_t bytes = 0;
    for (const int result : step.results)
      bytes += needs_memory(result) ? graph_.values[result].bytes : 0;
    std::vector<int> paired;
    for (const auto& [result, operand] : step.in_place) {
      const bool dies = states_[operand].is_in_memory && next_use(operand) == kNever;
      if (!dies || !needs_memory(result) || std::ranges::count(paired, result) > 0 ||
          std::ranges::count(paired, operand) > 0)
        continue;
      paired.insert(paired.end(), {result, operand});
      bytes -= graph_.values[result].bytes;
    }
    return bytes;
  }

  /// Frees a temporary that has no use left, and offers any other for eviction.
  void settle(int value) {
    if (!states_[value].is_in_memory) return;
    if (next_use(value) == kNever) {
      release(value);
    } else {
      offer(value, 0);
    }
  }

  void release(int value) {
    states_[value].is_in_memory = false;
    bytes_ -= graph_.values[value].bytes;
  }

  void offer(int value, double score) { candidates_.emplace(score, value, ++states_[value].offer); }

  /// An eviction may give an operand another use, and so add to the bytes that are `needed`.
  bool make_room(const std::function<int64_t()>& needed) {
    const int64_t idle = graph_.steps[now_].idle_bytes;
    while (bytes_ + needed() - idle > limit_) {
      if (!evict_best()) return false;
    }
    plan_.peak = std::max(plan_.peak, bytes_ + needed() - idle);
    return true;
  }

  /// Scores mostly rise as the play goes on, so only the best one is worked out again.
  bool evict_best() {
    while (!candidates_.empty()) {
      const auto [known, value, number] = candidates_.top();
      candidates_.pop();
      const State& state = states_[value];
      if (!state.is_in_memory || state.pins > 0 || state.offer != number) continue;
      const std::optional<double> score = score_of(value);
      if (!score) continue;
      if (*score > known) {
        offer(value, *score);
        continue;
      }
      const int producer = graph_.values[value].producer;
      book(producer, next_use(value));
      release(value);
      // Its other results now come back for nothing.
      for (const int result : graph_.steps[producer].results) settle(result);
      return true;
    }
    return false;
  }

  /// The time that a byte of it would cost. Nothing if it cannot be made again.
  std::optional<double> score_of(int value) {
    const StepGraph::Value& made = graph_.values[value];
    const int time = next_use(value);
    const std::optional<double> making = cost_of_making(made.producer, time);
    if (!making) return std::nullopt;
    const double haste = 1 + kSoon / (std::max(time - now_, 0) + 1);
    return (*making + chain_share_ * cost_booked_after(value)) * haste /
           static_cast<double>(made.bytes);
  }

  /// Of running a step again before step `time`, with those that it needs.
  std::optional<double> cost_of_making(int first, int time) {
    double cost = 0;
    bool is_possible = true;
    const bool is_short = walk(first, [&](int number, const auto& go_to) {
      const StepGraph::Step& step = graph_.steps[number];
      cost += (booked_[number] == kNever ? 1 : chain_share_) * step.cost;
      is_possible &= step.can_repeat;
      for (const int operand : step.operands) {
        is_possible &= graph_.values[operand].overwritten_at >= time;
        if (is_gone(operand)) go_to(graph_.values[operand].producer);
      }
    });
    return is_short && is_possible ? std::optional(cost) : std::nullopt;
  }

  /// Of the booked steps that would wait for a value.
  double cost_booked_after(int value) {
    double cost = 0;
    const int first = graph_.values[value].producer;
    walk(first, [&](int number, const auto& go_to) {
      cost += number == first ? 0 : graph_.steps[number].cost;
      for (const int result : graph_.steps[number].results) {
        if (number == first ? result != value : !is_gone(result)) continue;
        for (const int reader : graph_.values[result].readers) {
          if (booked_[reader] != kNever) go_to(reader);
        }
      }
    });
    return cost;
  }

  /// Visits each step that `visit` leads to, once. Returns false if they are too many.
  template <typename Visit>
  bool walk(int first, const Visit& visit) {
    ++walks_;
    std::vector<int> waiting;
    const auto go_to = [&](int step) {
      if (std::exchange(visits_[step], walks_) != walks_) waiting.push_back(step);
    };
    go_to(first);
    for (int left = kMostStepsWeighed; !waiting.empty() && left > 0; --left) {
      const int step = waiting.back();
      waiting.pop_back();
      visit(step, go_to);
    }
    return waiting.empty();
  }

  void book(int first, int time) {
    walk(first, [&](int number, const auto& go_to) {
      if (booked_[number] <= time) return;
      booked_[number] = time;
      for (const int operand : graph_.steps[number].operands) {
        if (is_gone(operand)) go_to(graph_.values[operand].producer);
      }
    });
  }

  const StepGraph& graph_;
  int64_t limit_;
  double chain_share_;
  std::vector<State> states_;
  /// For each step, the one before which it is to run again.
  std::vector<int> booked_;
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates_;
  /// The step whose turn it is, and the first whose reads are still to come.
  int now_ = 0;
  int first_to_run_ = 0;
  int64_t bytes_ = 0;
  Plan plan_;
  /// For each step, the last walk that came to it.
  std::vector<int64_t> visits_;
  int64_t walks_ = 0;
};

}  // namespace

std::optional<Plan> plan_within(const StepGraph& graph, int64_t bytes) {
  // A loose limit is best met by the cheapest steps, and a tight one only by short chains.
  constexpr std::array kChainShares = {0.03, 0.25, 1.0};
  std::optional<Plan> best;
  for (const double share : kChainShares) {
    std::optional<Plan> plan = Player(graph, bytes, share).play();
    if (plan && (!best || plan->cost < best->cost)) best = std::move(plan);
  }
  return best;
}

int64_t peak_of(const StepGraph& graph) {
  return Player(graph, INT64_MAX, /*chain_share=*/0).play().value_or(Plan()).peak;
}

}  // namespace tarry::lowering::remat
