#pragma once

#include <string>

#include "graph/shape_rules.h"

namespace tarry::graph {

/// What all the ranks of a group do together, each in place on one buffer. The last two see it as
/// one equal piece for each rank.
///
///   all_reduce       each element becomes its reduction over the ranks
///   broadcast        it becomes the root's
///   all_gather       this rank's value comes in every piece, and piece i becomes rank i's
///   reduce_scatter   on rank i, the first piece becomes the reduction of every rank's piece i
///
/// A run-time scalar, the *tag*, says which group it is for and its place in that group's order.
/// So a graph is the same on every rank.
struct Collective {
  enum Reduction : uint8_t { kSum, kProduct, kMin, kMax };

  Op op = Op::AllReduce;
  /// The root, a Reduction, or zero.
  Word parameter = 0;

  static void fields(auto& self, auto visit) { visit("parameter", self.parameter); }

  bool reduces() const { return op == Op::AllReduce || op == Op::ReduceScatter; }
  void check(Dtype dtype) const;
  /// Such as "by sum" or "from rank 0". It may be empty.
  std::string parameter_text() const;
  /// Such as "all_reduce by sum of float32[10]".
  std::string text(Dtype dtype, int64_t count) const;
};

}  // namespace tarry::graph
