#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

namespace tarry::lowering::remat {

inline constexpr int kNever = std::numeric_limits<int>::max();

/// A scheduled graph, as far as memory and time go. Steps are numbered in their order.
struct StepGraph {
  struct Value {
    int64_t bytes = 0;
    /// -1 for an input.
    int producer = -1;
    /// The others lie in the buffer of an input or an output, which is there anyway.
    bool is_temporary = false;
    /// For those others: the step that overwrites it.
    int overwritten_at = kNever;
    /// In order.
    std::vector<int> readers;
  };

  struct Step {
    /// None is there twice.
    std::vector<int> operands;
    std::vector<int> results;
    /// Pairs of a result, and an operand that it can be written over.
    std::vector<std::pair<int, int>> in_place;
    /// Its time, in any unit.
    double cost = 0;
    bool can_repeat = true;
    /// Of the new outputs that only later steps write.
    int64_t unwritten_bytes = 0;
    /// What temporaries can have of those. The limit is on the rest.
    int64_t idle_bytes = 0;
  };

  std::vector<Value> values;
  std::vector<Step> steps;
};

struct Plan {
  /// Every step in its order, with repeats between them. A step reads the latest copy of each
  /// temporary.
  std::vector<int> order;
  /// Of the repeats.
  double cost = 0;
  /// The most bytes of temporaries that are alive at once, beyond the idle ones.
  int64_t peak = 0;
};

/// The cheapest plan found whose peak is at most `bytes`, or nothing.
std::optional<Plan> plan_within(const StepGraph& graph, int64_t bytes);

/// With nothing repeated.
int64_t peak_of(const StepGraph& graph);

}  // namespace tarry::lowering::remat
