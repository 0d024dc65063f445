#pragma once

#include <cstdint>
#include <limits>
#include <vector>

namespace tarry::lowering {

/// Finds a minimum cut between two nodes, by Edmonds and Karp's method.
class FlowNetwork {
 public:
  static constexpr int kSource = 0;
  static constexpr int kSink = 1;
  static constexpr int64_t kUncuttable = std::numeric_limits<int64_t>::max() / 2;

  int add_node();
  void add_edge(int from, int to, int64_t capacity);

  /// By node, whether it is on the source's side. Of equal cuts, this is the nearest to the source.
  std::vector<bool> minimum_cut();

 private:
  struct Edge {
    int to;
    int64_t room;
  };

  /// By node, the edge by which a shortest path with room reaches it, or -1.
  std::vector<int> search() const;

  /// Each edge is followed by its reverse.
  std::vector<Edge> edges_;
  std::vector<std::vector<int>> leaving_{2};
};

}  // namespace tarry::lowering
