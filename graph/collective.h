#pragma once

#include <string>

#include "graph/shape_rules.h"

namespace tarry::graph {

/// What the ranks of a group do together. These have a result of their own:
///
///   all_gather       every rank's operand, one after another
///   reduce_scatter   on rank i, the reduction of the i-th piece of every rank's operand
///   all_to_all       the same pieces, one after another. They may differ in size
///
/// These work in place:
///
///   all_reduce       each element becomes its reduction over the ranks
///   broadcast        it becomes the root's
///   send, recv       a buffer goes from one rank to its peer, and the others take no part
///
/// A run-time scalar, the *tag*, says which group it is for and its place in that group's order.
/// So a graph is the same on every rank, unless it sends or receives.
struct Collective {
  enum Reduction : uint8_t { kSum, kProduct, kMin, kMax };

  Op op = Op::AllReduce;
  /// The root, the peer, a Reduction, or zero.
  Word parameter = 0;
  /// The size of its group, for the model of its time.
  int64_t ranks = 0;

  static void fields(auto& self, auto visit) {
    visit("parameter", self.parameter);
    visit("ranks", self.ranks);
  }

  bool reduces() const { return op == Op::AllReduce || op == Op::ReduceScatter; }
  bool is_between_two() const { return op == Op::Send || op == Op::Recv; }
  bool is_in_place() const {
    return op == Op::AllReduce || op == Op::Broadcast || is_between_two();
  }
  void check(const Type& operand, const Type& result) const;
  /// Such as "by sum" or "from rank 0". It may be empty.
  std::string parameter_text() const;
  /// Such as "all_reduce by sum of float32[10]".
  std::string text(Dtype dtype, int64_t count) const;
};

}  // namespace tarry::graph
