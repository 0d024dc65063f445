// Groups grow by merging, in three rounds of falling certainty:
//
//   1. an op into the one group that uses it       no value is stored that was not before
//   2. a producer with a consumer                  a multi-output kernel, and one read less
//   3. readers of the same tensor                  one read less
//
// A merge needs a common loop nest, no path between the two through a third group, and that every
// dependence between them holds within a single iteration. Besides data, an op that will overwrite
// a buffer depends on its earlier readers, so that fusing never forces a copy later.

#include "lowering/transforms/fusion/grouping.h"

#include <llvm/ADT/SmallSet.h>

#include "lowering/transforms/fusion/cluster_graph.h"
#include "lowering/transforms/pieces.h"
#include "mlir_dialect/annotations.h"

namespace tarry::lowering {
namespace {

using mlir::Value;

/// How many of a tensor's earlier readers each reader tries to join.
constexpr size_t kMaxSiblingsTried = 3;

/// Up to so many elements, a tensor's memory matters less than a kernel's launch.
constexpr int64_t kSmallTensor = 1 << 17;

/// All that a kernel reads and writes is alive at once. So it touches few large temporaries that
/// cannot be fused away, or a sum of a hundred `roll`s would hold them all.
constexpr size_t kMostHeld = 6;

/// When the two ends of an edge may be in one fusion.
struct Dependence {
  enum class Fits : uint8_t { Never, Always, AsBroadcast };
  Fits fits;
  /// False for an edge from a reader to the op that overwrites what it read.
  bool carries_data;
  /// For AsBroadcast, the operand through which the consumer reads.
  unsigned operand = 0;
};
using Fits = Dependence::Fits;

struct Read {
  int node;
  ir::Access access;
};

/// Whether it scatters into a large tensor that has more elements than it writes. Two such groups
/// stay apart, since together they would hold both tensors to save a smaller read.
bool fills_table(const Group& group) {
  return llvm::any_of(group.ops, [](mlir::Operation* op) {
    auto scatter = mlir::dyn_cast<ir::ScatterOp>(op);
    return scatter &&
           scatter.getType().getNumElements() > std::max(kSmallTensor, scatter.getSpace().count());
  });
}

/// A write with gaps takes a store for each lane, and LLVM's time grows with the square of those.
constexpr int64_t kMostWritesWithGaps = 16;

int64_t writes_with_gaps(const Group& group) {
  return llvm::count_if(group.ops, [](mlir::Operation* op) {
    auto update = mlir::dyn_cast<ir::UpdateOp>(op);
    if (!update) return false;
    const Dims strides = update.getLayout().getValue().coalesced().strides;
    return !strides.empty() && std::abs(strides.back()) > 1;
  });
}

class Grouping {
 public:
  Grouping(llvm::ArrayRef<mlir::Operation*> ops, FusionOptions options)
      : ops_(ops),
        options_(options),
        graph_(static_cast<int>(ops.size())),
        consumers_(ops.size()),
        held_(ops.size()) {
    int segment = 0;
    for (auto [node, op] : llvm::enumerate(ops)) {
      nodes_[op] = static_cast<int>(node);
      Group& group = groups_.emplace_back(Group{.ops = {op}});
      if (auto fusible = mlir::dyn_cast<ir::FusibleOpInterface>(op)) group.domain.emplace(fusible);
      segments_.push_back(group.domain ? segment : ++segment);
      add_reads(static_cast<int>(node));
    }
    last_segments_ = segments_;
  }

  std::vector<Group> run(mlir::func::FuncOp function) {
    add_overwrites(function);
    keep_collectives_in_order();
    // A reduction's terms outweigh its result, so they have the first claim on its loop nest.
    absorb_producers(/*only_terms=*/true);
    absorb_producers(/*only_terms=*/false);
    // An edge refused for want of a reduction, or for a path around it, may fit after other merges.
    while (options_.prefers_rows && merge_along_edges(/*only_rows=*/true)) {
    }
    while (merge_along_edges(/*only_rows=*/false)) {
    }
    merge_siblings();
    return take_groups();
  }

 private:
  using Nodes = llvm::SmallSet<int, kMostHeld>;

  int size() const { return static_cast<int>(ops_.size()); }
  ir::FusibleOpInterface fusible(int node) const {
    return mlir::dyn_cast<ir::FusibleOpInterface>(ops_[node]);
  }
  /// The node that computes `value`, or -1.
  int node_of(Value value) const { return nodes_.lookup_or(value.getDefiningOp(), -1); }

  void add_edge(int from, int to, Dependence dependence) {
    graph_.add_edge(from, to);
    dependences_.push_back(dependence);
    if (dependence.carries_data) consumers_[from].push_back(to);
  }

  void add_reads(int node) {
    if (auto op = fusible(node)) {
      for (mlir::OpOperand* operand : ir::read_operands(op)) {
        add_read(node, op.getRead(operand->getOperandNumber()), operand->getOperandNumber());
      }
    } else {
      for (const ir::Access& read : mlir::cast<ir::StepOpInterface>(ops_[node]).getReads()) {
        add_read(node, read, 0);
      }
    }
  }

  void add_read(int node, const ir::Access& read, unsigned operand) {
    if (ir::is_generated(read.tensor)) return;
    reads_[read.tensor].push_back({.node = node, .access = read});
    const int producer = node_of(read.tensor);
    if (producer < 0) return;
    Fits fits = Fits::Never;
    if (read.exact && !read.offset && ir::tie_of(read.tensor) == nullptr) {
      fits = read.is_whole() ? Fits::Always : Fits::AsBroadcast;
    }
    if (is_worth_counting(read.tensor, node)) {
      // A producer that holds all that it may ends its kernel, as a partial sum does.
      if (held_[producer].size() >= kMostHeld && read.is_whole()) fits = Fits::Never;
      if (fits == Fits::Never || (fits == Fits::AsBroadcast && read.layout.is_injective())) {
        // It will be stored, so its writer holds it as well as its reader.
        held_[producer].insert(producer);
        held_[node].insert(producer);
      } else if (read.tensor.hasOneUse()) {
        // The only reader will absorb it.
        held_[node].insert_range(held_[producer]);
      }
    }
    add_edge(producer, node, {.fits = fits, .carries_data = true, .operand = operand});
  }

  /// Against kMostHeld. A reader that is far larger had better hold it than be stored itself.
  bool is_worth_counting(Value tensor, int reader) const {
    constexpr int64_t kMostGrowth = 4;
    const int64_t count = ir::type_of(tensor).numel();
    auto op = fusible(reader);
    return count > kSmallTensor && fusible(node_of(tensor)) &&
           (!op || op.getSpace().count() / kMostGrowth <= count);
  }

  void add_overwrites(mlir::func::FuncOp function) {
    for (int node = 0; node < size(); ++node) {
      const mlir::OpOperand* tie = ir::tie_of(ops_[node]->getResult(0));
      if (tie == nullptr) continue;
      const Value base = ir::access_to(tie->get()).tensor;
      add_overwrite(node, base);
      if (const int producer = node_of(base); producer >= 0) {
        add_edge(producer, node,
                 {.fits = extends_chain(node) ? Fits::Always : Fits::Never, .carries_data = true});
      }
    }
    for (mlir::OpOperand& output : ir::outputs_of(function)) {
      const int writer = node_of(output.get());
      const Value previous = ir::previous_of(output);
      if (writer >= 0 && previous) add_overwrite(writer, previous);
    }
  }

  void keep_collectives_in_order() {
    int previous = -1;
    for (int node = 0; node < size(); ++node) {
      if (!mlir::isa<ir::CollectiveOp>(ops_[node])) continue;
      if (previous >= 0) add_edge(previous, node, {.fits = Fits::Never, .carries_data = false});
      previous = node;
    }
  }

  void add_overwrite(int writer, Value buffer) {
    const auto readers = reads_.find(buffer);
    if (readers == reads_.end()) return;
    auto op = fusible(writer);
    for (const Read& read : readers->second) {
      if (read.node >= writer) break;
      const bool safe = op && reads_before_writing(read.access, op.getWrite());
      add_edge(read.node, writer,
               {.fits = safe ? Fits::Always : Fits::Never, .carries_data = false});
    }
  }

  /// Whether `node` may write in the same kernel as the op whose result is its base: the pieces of
  /// a `cat`, say. The writes must be apart, and nobody may look at the buffer meanwhile.
  bool extends_chain(int node) const {
    auto op = fusible(node);
    if (!op) return false;
    const ir::Access write = op.getWrite();
    Value base = op.getTiedOperand(0)->get();
    for (size_t length = 0; length < kMaxFusedOps; ++length) {
      if (!base.hasOneUse() || base.getDefiningOp<ir::ViewOp>()) return false;
      auto earlier = base.getDefiningOp<ir::FusibleOpInterface>();
      if (!earlier || earlier.getTiedOperand(0) == nullptr) return length > 0;
      if (!disjoint(write, earlier.getWrite())) return false;
      base = earlier.getTiedOperand(0)->get();
    }
    return true;
  }

  bool fits(int edge, const Domain& domain) const {
    const Dependence& dependence = dependences_[edge];
    if (dependence.fits != Fits::AsBroadcast) return dependence.fits == Fits::Always;
    const ir::Access read = fusible(graph_.edge(edge).to).getRead(dependence.operand);
    const ir::Space space = domain.space();
    return domain.is_broadcast(read.layout) &&
           ir::type_of(read.tensor).numel() == space.outer * space.inner;
  }

  bool try_merge(int a, int b, bool may_wait = false) {
    int early = graph_.cluster_of(a);
    int late = graph_.cluster_of(b);
    if (early == late) return false;
    if (graph_.position(early) > graph_.position(late)) std::swap(early, late);
    Group& first = groups_[early];
    Group& second = groups_[late];
    if (!first.domain || !second.domain || first.ops.size() + second.ops.size() > kMaxFusedOps) {
      return false;
    }
    if (segments_[a] != segments_[b] && !may_wait && !moves_freely(early, late)) return false;

    if (fills_table(first) && fills_table(second)) return false;
    if (first.ops.size() + second.ops.size() > kMostWritesWithGaps &&
        writes_with_gaps(first) + writes_with_gaps(second) > kMostWritesWithGaps)
      return false;
    Nodes held = held_[early];
    held.insert_range(held_[late]);
    if (held.size() > std::max({kMostHeld, held_[early].size(), held_[late].size()})) return false;
    std::optional<Domain> domain = first.domain->merged(*second.domain);
    if (!domain) return false;
    for (const int edge : graph_.edges_into(late)) {
      if (graph_.cluster_of(graph_.edge(edge).from) == early && !fits(edge, *domain)) return false;
    }
    if (!graph_.merge(early, late)) return false;
    first.domain = std::move(domain);
    held_[early] = std::move(held);
    first.ops.append(second.ops);
    last_segments_[early] = std::max(last_segments_[early], last_segments_[late]);
    second = {};
    return true;
  }

  /// Across a library call, a merge must not keep the earlier group's operands alive until the
  /// later one: that is how several micro-batches would come to be in memory at once. So either the
  /// later group can come forward, or the earlier one reads no temporary.
  bool moves_freely(int early, int late) const {
    return graph_.edges_into(early).empty() || llvm::all_of(graph_.edges_into(late), [&](int edge) {
             const int source = graph_.cluster_of(graph_.edge(edge).from);
             return graph_.position(source) <= graph_.position(early);
           });
  }

  void absorb_producers(bool only_terms) {
    for (int node = size(); node-- > 0;) {
      const auto clusters = llvm::map_range(
          consumers_[node], [&](int consumer) { return graph_.cluster_of(consumer); });
      if (clusters.empty() || !llvm::all_equal(clusters)) continue;
      if (only_terms && !is_term_of(node, *clusters.begin())) continue;
      try_merge(node, consumers_[node].front(), may_wait_for(node, *clusters.begin()));
    }
  }

  bool is_term_of(int node, int cluster) const {
    const std::optional<Domain>& domain = groups_[cluster].domain;
    return mlir::isa<ir::MapOp>(ops_[node]) && domain && domain->space().sequential > 1 &&
           domain->space().count() == fusible(node).getSpace().count();
  }

  /// Only an elementwise op as large as its consumer waits, unless it reads a piece of a larger
  /// tensor. A reduction's operands outweigh its result, and a sum of such results would keep
  /// those of every micro-batch.
  bool may_wait_for(int node, int cluster) const {
    const std::optional<Domain>& domain = groups_[cluster].domain;
    return mlir::isa<ir::MapOp>(ops_[node]) && domain && !reads_piece(ops_[node]) &&
           domain->space().count() == fusible(node).getSpace().count() &&
           last_segments_[cluster] - segments_[node] <= options_.calls_waited;
  }

  bool reduces_rows(int node) const {
    const std::optional<Domain>& domain = groups_[graph_.cluster_of(node)].domain;
    return domain && domain->space().sequential > 1 && domain->space().inner == 1;
  }

  bool merge_along_edges(bool only_rows) {
    bool merged = false;
    for (auto [number, dependence] : llvm::enumerate(dependences_)) {
      if (!dependence.carries_data || dependence.fits == Fits::Never) continue;
      const ClusterGraph::Edge edge = graph_.edge(static_cast<int>(number));
      if (!only_rows || reduces_rows(edge.to)) merged |= try_merge(edge.from, edge.to);
    }
    return merged;
  }

  void merge_siblings() {
    for (const auto& [tensor, reads] : reads_) {
      for (auto [i, read] : llvm::enumerate(reads)) {
        if (read.access.layout.numel() == 1 || !read.access.layout.is_injective()) continue;
        for (const Read& earlier :
             llvm::ArrayRef(reads).take_front(i).take_back(kMaxSiblingsTried)) {
          if (segments_[earlier.node] == segments_[read.node] &&
              coincide(earlier.access, read.access)) {
            try_merge(earlier.node, read.node);
          }
        }
      }
    }
  }

  std::vector<Group> take_groups() {
    std::vector<int> clusters;
    for (int node = 0; node < size(); ++node) {
      if (graph_.cluster_of(node) == node) clusters.push_back(node);
    }
    std::ranges::sort(clusters, {}, [&](int cluster) { return graph_.position(cluster); });
    std::vector<Group> ordered;
    for (const int cluster : clusters) {
      Group& group = ordered.emplace_back(std::move(groups_[cluster]));
      std::ranges::sort(group.ops, {}, [&](mlir::Operation* op) { return nodes_.at(op); });
    }
    return ordered;
  }

  llvm::ArrayRef<mlir::Operation*> ops_;
  FusionOptions options_;
  llvm::DenseMap<mlir::Operation*, int> nodes_;
  ClusterGraph graph_;
  /// By edge.
  std::vector<Dependence> dependences_;
  /// By cluster.
  std::vector<Group> groups_;
  /// By node: how many steps that are not fusions come before it.
  std::vector<int> segments_;
  /// By cluster: the most that any of its nodes has.
  std::vector<int> last_segments_;
  std::vector<llvm::SmallVector<int, 2>> consumers_;
  /// By cluster: the nodes whose results count against kMostHeld, once it has absorbed its
  /// producers.
  std::vector<Nodes> held_;
  llvm::MapVector<Value, llvm::SmallVector<Read, 1>> reads_;
};

}  // namespace

std::vector<Group> group_ops(mlir::func::FuncOp function, FusionOptions options) {
  std::vector<mlir::Operation*> ops;
  for (mlir::Operation& op : function.front()) {
    if (mlir::isa<ir::FusibleOpInterface, ir::StepOpInterface>(op)) ops.push_back(&op);
  }
  return Grouping(ops, options).run(function);
}

}  // namespace tarry::lowering
