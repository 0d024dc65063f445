#include "lowering/transforms/fusion/cluster_graph.h"

#include <numeric>

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SetVector.h>

namespace tarry::lowering {
namespace {

/// Bounds each search, and so keeps fusion linear in the size of the graph.
constexpr int kMaxEdgesSearched = 2048;

}  // namespace

ClusterGraph::ClusterGraph(int nodes) : clusters_(nodes), parents_(nodes) {
  std::iota(parents_.begin(), parents_.end(), 0);
  for (int node = 0; node < nodes; ++node) clusters_[node].position = node;
}

int ClusterGraph::add_edge(int from, int to) {
  const auto number = static_cast<int>(edges_.size());
  edges_.push_back({.from = from, .to = to});
  clusters_[from].out.push_back(number);
  clusters_[to].in.push_back(number);
  return number;
}

int ClusterGraph::cluster_of(int node) const {
  while (parents_[node] != node) {
    parents_[node] = parents_[parents_[node]];
    node = parents_[node];
  }
  return node;
}

std::optional<llvm::SmallVector<int>> ClusterGraph::between(int start, int stop,
                                                            Direction direction) const {
  const bool forward = direction == Direction::Forward;
  llvm::SmallSetVector<int, 8> reached;
  reached.insert(start);
  int budget = kMaxEdgesSearched;
  for (size_t i = 0; i < reached.size(); ++i) {
    const Cluster& cluster = clusters_[reached[i]];
    for (const int number : forward ? cluster.out : cluster.in) {
      const int next = cluster_of(forward ? edges_[number].to : edges_[number].from);
      if ((next == stop && i > 0) || --budget == 0) return std::nullopt;
      if (forward ? position(next) < position(stop) : position(next) > position(stop)) {
        reached.insert(next);
      }
    }
  }
  llvm::SmallVector<int> found(llvm::drop_begin(reached));
  llvm::sort(found, [&](int a, int b) { return position(a) < position(b); });
  return found;
}

bool ClusterGraph::merge(int early, int late) {
  const auto needed = between(late, early, Direction::Backward);
  if (!needed) return false;
  if (!needed->empty()) {
    const auto needing = between(early, late, Direction::Forward);
    if (!needing) return false;
    if (needing->empty()) {
      clusters_[early].position = position(late);
    } else {
      // The same positions are given out again in this order: the clusters that `late` needs, the
      // merged cluster, and the clusters that need `early`.
      llvm::SmallVector<int> order(*needed);
      order.append({early, late});
      order.append(*needing);
      auto positions = llvm::to_vector(llvm::map_range(order, [&](int c) { return position(c); }));
      llvm::sort(positions);
      for (auto [cluster, place] : llvm::zip(order, positions)) clusters_[cluster].position = place;
    }
  }

  parents_[late] = early;
  const auto internal = [&](int number) {
    return cluster_of(edges_[number].from) == cluster_of(edges_[number].to);
  };
  Cluster& merged = clusters_[early];
  merged.in.append(clusters_[late].in);
  merged.out.append(clusters_[late].out);
  llvm::erase_if(merged.in, internal);
  llvm::erase_if(merged.out, internal);
  clusters_[late] = {};
  return true;
}

}  // namespace tarry::lowering
