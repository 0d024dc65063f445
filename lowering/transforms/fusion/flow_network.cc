#include "lowering/transforms/fusion/flow_network.h"

#include <algorithm>

namespace tarry::lowering {

int FlowNetwork::add_node() {
  leaving_.emplace_back();
  return static_cast<int>(leaving_.size()) - 1;
}

void FlowNetwork::add_edge(int from, int to, int64_t capacity) {
  const auto number = static_cast<int>(edges_.size());
  edges_.push_back({.to = to, .room = capacity});
  edges_.push_back({.to = from, .room = 0});
  leaving_[from].push_back(number);
  leaving_[to].push_back(number + 1);
}

std::vector<int> FlowNetwork::search() const {
  std::vector<int> arrivals(leaving_.size(), -1);
  std::vector<int> queue = {kSource};
  for (size_t next = 0; next < queue.size() && arrivals[kSink] < 0; ++next) {
    for (const int number : leaving_[queue[next]]) {
      const Edge& edge = edges_[number];
      if (edge.room == 0 || edge.to == kSource || arrivals[edge.to] >= 0) continue;
      arrivals[edge.to] = number;
      queue.push_back(edge.to);
    }
  }
  return arrivals;
}

std::vector<bool> FlowNetwork::minimum_cut() {
  std::vector<int> arrivals = search();
  for (; arrivals[kSink] >= 0; arrivals = search()) {
    const auto before = [&](int node) { return edges_[arrivals[node] ^ 1].to; };
    int64_t flow = kUncuttable;
    for (int node = kSink; node != kSource; node = before(node))
      flow = std::min(flow, edges_[arrivals[node]].room);
    for (int node = kSink; node != kSource; node = before(node)) {
      edges_[arrivals[node]].room -= flow;
      edges_[arrivals[node] ^ 1].room += flow;
    }
  }
  std::vector<bool> reached(arrivals.size());
  for (size_t node = 0; node < arrivals.size(); ++node)
    reached[node] = node == kSource || arrivals[node] >= 0;
  return reached;
}

}  // namespace tarry::lowering
