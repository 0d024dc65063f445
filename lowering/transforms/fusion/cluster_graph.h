#pragma once

#include <optional>
#include <vector>

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/SmallVector.h>

namespace tarry::lowering {

/// A directed acyclic graph whose nodes can be merged into clusters without making a cycle.
///
/// It keeps the clusters in a topological order, so a path between two of them lies between them in
/// that order and a search stays local. A merge repairs the order as Pearce and Kelly's does.
class ClusterGraph {
 public:
  struct Edge {
    int from;
    int to;
  };

  /// The nodes start in topological order, each in a cluster of its own.
  explicit ClusterGraph(int nodes);

  /// Returns the edge's number. `from` must come before `to`.
  int add_edge(int from, int to);

  int cluster_of(int node) const;
  int position(int cluster) const { return clusters_[cluster].position; }
  const Edge& edge(int number) const { return edges_[number]; }
  llvm::ArrayRef<int> edges_into(int cluster) const { return clusters_[cluster].in; }

  /// Merges `late` into `early`, unless a path joins them through a third cluster, or ruling that
  /// out would take long.
  bool merge(int early, int late);

 private:
  struct Cluster {
    int position;
    llvm::SmallVector<int, 4> in;
    llvm::SmallVector<int, 4> out;
  };
  enum class Direction : bool { Backward, Forward };

  /// The clusters between `start` and `stop` that `start` reaches, in order. Nothing if one of them
  /// leads on to `stop`.
  std::optional<llvm::SmallVector<int>> between(int start, int stop, Direction direction) const;

  std::vector<Edge> edges_;
  std::vector<Cluster> clusters_;
  mutable std::vector<int> parents_;
};

}  // namespace tarry::lowering
