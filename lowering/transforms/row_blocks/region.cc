#include "lowering/transforms/row_blocks/region.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/TypeSwitch.h>

namespace tarry::lowering::row_blocks {
namespace {

using mlir::Operation;
using mlir::Value;
using Member = Region::Member;
using Role = Region::Role;

/// More would add launches and compile time, and save little.
constexpr int64_t kMostBlocks = 16;

Dims sizes_of(Value value) { return ir::type_of(value).sizes; }

class Finder {
 public:
  explicit Finder(ir::MatmulOp matmul) : matmul_(matmul), logits_(sizes_of(matmul)) {
    region_.elements = graph::numel(logits_);
  }

  std::optional<Region> run(int64_t least_rows) {
    const llvm::SetVector<Value> wide = connected_values();
    rows_ = bounds_of_rows(logits_[0], sequence_length(wide),
                           std::max(least_rows, logits_[0] / kMostBlocks));
    const bool is_reduced = llvm::any_of(wide, [](Value value) {
      return llvm::any_of(value.getUsers(), [](Operation* user) {
        auto reduce = mlir::dyn_cast<ir::ReduceOp>(user);
        return reduce && reduce.getSpace().inner == 1 && reduce.getSpace().outer > 1;
      });
    });
    if (!is_reduced || rows_.blocks() < 2 || rows_.blocks() > 4 * kMostBlocks) return std::nullopt;
    for (Operation& op : *matmul_->getBlock()) {
      auto matmul = mlir::dyn_cast<ir::MatmulOp>(op);
      if (!visit(op, matmul && wide.contains(matmul) && sizes_of(matmul) == logits_))
        return std::nullopt;
    }
    trim();
    return find_followers() ? std::optional(std::move(region_)) : std::nullopt;
  }

 private:
  /// The wide values that meet the logits with no matmul between, such as a teacher's.
  llvm::SetVector<Value> connected_values() const {
    llvm::SetVector<Value> found;
    const auto add_from = [&](Operation* op) {
      if (op == nullptr || !mlir::isa<ir::FusibleOpInterface, ir::ViewOp>(op)) return;
      found.insert_range(
          llvm::make_filter_range(op->getOperands(), [&](Value x) { return region_.is_wide(x); }));
      if (region_.is_wide(op->getResult(0))) found.insert(op->getResult(0));
    };
    found.insert(matmul_->getResult(0));
    for (size_t next = 0; next < found.size();) {
      const Value value = found[next++];
      add_from(value.getDefiningOp());
      llvm::for_each(value.getUsers(), add_from);
    }
    return found;
  }

  /// The rows that the logits have for each sample, if some op sees them so.
  int64_t sequence_length(const llvm::SetVector<Value>& wide) const {
    for (const Value value : wide) {
      const Dims sizes = sizes_of(value);
      if (sizes.size() == 3 && sizes[2] == logits_[1] && logits_[0] % sizes[0] == 0)
        return logits_[0] / sizes[0];
    }
    return logits_[0];
  }

  /// Null unless each block has a part of it, while the other blocks are still to come.
  const Member* blocked(Value value, Role role = Role::Rows) const {
    const auto found = region_.members.find(value.getDefiningOp());
    const bool is_open = found != region_.members.end() && !late_.contains(value);
    return is_open && found->second.role == role ? &found->second : nullptr;
  }

  /// Returns false if the op needs a wide value whole.
  bool visit(Operation& op, bool is_source) {
    const auto is_blocked = [&](Value x) { return blocked(x) || blocked(x, Role::Columns); };
    const bool is_late = llvm::any_of(op.getOperands(), [&](Value x) { return late_.contains(x); });
    if (!is_source && !is_late && llvm::none_of(op.getOperands(), is_blocked)) return true;

    std::optional<Member> member;
    if (!is_late) member = is_source ? source(mlir::cast<ir::MatmulOp>(op)) : as_member(op);
    if (member) {
      // What follows a gradient's matmul is the rest of the network.
      if (member->role == Role::Total || (!is_source && mlir::isa<ir::MatmulOp>(op)))
        late_.insert(op.getResult(0));
      region_.members.insert({&op, std::move(*member)});
      return true;
    }
    const auto is_needed_whole = [&](Value x) {
      return blocked(x, Role::Columns) || (blocked(x) && region_.is_wide(x));
    };
    if (is_source || llvm::any_of(op.getOperands(), is_needed_whole)) return false;
    late_.insert_range(op.getResults());
    return true;
  }

  std::optional<Member> source(ir::MatmulOp matmul) const {
    const auto is_blocked = [&](Value x) { return region_.members.contains(x.getDefiningOp()); };
    if (matmul.getBase() || llvm::any_of(matmul.getOperands(), is_blocked)) return std::nullopt;
    return Member{.bounds = rows_.multiplied(logits_[1])};
  }

  std::optional<Member> as_member(Operation& op) const {
    if (auto matmul = mlir::dyn_cast<ir::MatmulOp>(op)) return of_matmul(matmul);
    if (llvm::any_of(op.getOperands(), [&](Value x) { return blocked(x, Role::Columns); }))
      return std::nullopt;
    return llvm::TypeSwitch<Operation*, std::optional<Member>>(&op)
        .Case([&](ir::MapOp map) { return along(op, sizes_of(map).size()); })
        .Case<ir::GatherOp, ir::ScatterOp>([&](auto pick) { return along(op, pick.getAxis()); })
        .Case([&](ir::ReduceOp reduce) { return of_reduction(reduce); })
        .Case([&](ir::ViewOp view) { return of_view(view); })
        .Case([&](ir::UpdateOp update) { return of_update(update); })
        .Default([](Operation*) { return std::nullopt; });
  }

  /// For an op that treats each index of the axes before `axis` apart.
  std::optional<Member> along(Operation& op, size_t axis) const {
    const Dims result = sizes_of(op.getResult(0));
    std::optional<Bounds> rows;
    for (const Value operand : op.getOperands()) {
      const Dims sizes = sizes_of(operand);
      if (!std::equal(sizes.begin(), sizes.begin() + axis, result.begin())) return std::nullopt;
      const Member* member = blocked(operand);
      if (member == nullptr) continue;
      const auto own = member->bounds.divided(graph::product(sizes, axis, sizes.size()));
      if (!own || (rows && own != rows)) return std::nullopt;
      rows = own;
    }
    if (!rows) return std::nullopt;
    return Member{.bounds = rows->multiplied(graph::product(result, axis, result.size()))};
  }

  std::optional<Member> of_reduction(ir::ReduceOp reduce) const {
    const ir::Space space = reduce.getSpace();
    if (space.outer > 1) return along(*reduce, reduce.getFirst());
    const Member* input = blocked(reduce.getInput());
    const auto terms = input != nullptr ? input->bounds.divided(space.inner) : std::nullopt;
    if (!terms || !region_.is_wide(reduce.getInput()) ||
        ir::primitive_named(reduce.getFunction()) != graph::Op::Sum)
      return std::nullopt;
    return Member{.role = Role::Total, .bounds = *terms};
  }

  std::optional<Member> of_view(ir::ViewOp view) const {
    const Member* base = blocked(view.getBase());
    if (base == nullptr || view.getOffset()) return std::nullopt;
    const graph::Layout layout = view.getLayout().getValue();
    if (auto rows = base->bounds.through(layout)) return Member{.bounds = *rows};
    if (layout.rank() != 2 || !region_.is_wide(view)) return std::nullopt;
    const auto columns = base->bounds.through(layout.transposed(0, 1));
    if (!columns) return std::nullopt;
    return Member{.role = Role::Columns, .bounds = *columns};
  }

  /// The gradient of a slice of the rows, as where the logits are shifted.
  std::optional<Member> of_update(ir::UpdateOp update) const {
    const Dims sizes = sizes_of(update);
    const Member* base = blocked(update.getBase());
    const Member* values = blocked(update.getValues());
    if (update.getOffset() || (base == nullptr && graph::numel(sizes) % logits_[0] != 0))
      return std::nullopt;
    const Bounds bounds =
        base != nullptr ? base->bounds : rows_.multiplied(graph::numel(sizes) / logits_[0]);
    const auto written = bounds.through(update.getLayout().getValue());
    if (!written || !bounds.are_boxes_in(sizes) ||
        (values != nullptr && values->bounds != *written))
      return std::nullopt;
    return Member{.bounds = bounds};
  }

  std::optional<Member> of_matmul(ir::MatmulOp matmul) const {
    const Dims lhs = sizes_of(matmul.getLhs());
    const Dims rhs = sizes_of(matmul.getRhs());
    if (lhs.size() != 2 || matmul.getBase() || blocked(matmul.getRhs(), Role::Columns))
      return std::nullopt;
    const Member* rows = blocked(matmul.getLhs());
    const Member* columns = blocked(matmul.getLhs(), Role::Columns);
    const Member* right = blocked(matmul.getRhs());
    if (rows != nullptr) {
      const auto own = rows->bounds.divided(lhs[1]);
      if (!own || right != nullptr) return std::nullopt;
      return Member{.bounds = own->multiplied(rhs[1])};
    }
    const auto terms = columns != nullptr ? columns->bounds.divided(lhs[0])
                       : right != nullptr ? right->bounds.divided(rhs[1])
                                          : std::nullopt;
    if (!terms || (right != nullptr && right->bounds.divided(rhs[1]) != terms)) return std::nullopt;
    return Member{.role = Role::Total, .bounds = *terms};
  }

  /// Leaves out the narrow ops that no wide one waits for. They can run once, on all the rows.
  void trim() {
    llvm::DenseSet<Operation*> needed;
    const auto is_wide = [&](Value x) { return region_.is_wide(x); };
    for (Operation* op : llvm::reverse(llvm::make_first_range(region_.members))) {
      if (is_wide(op->getResult(0)) || llvm::any_of(op->getOperands(), is_wide) ||
          llvm::any_of(op->getUsers(), [&](Operation* user) { return needed.contains(user); }))
        needed.insert(op);
    }
    region_.members.remove_if([&](const auto& each) { return !needed.contains(each.first); });
  }

  /// They will be moved, so none may be a collective, which must keep its place among the others.
  bool find_followers() {
    llvm::DenseSet<Operation*> dependent;
    for (Operation* op = region_.members.front().first; op != region_.members.back().first;
         op = op->getNextNode()) {
      const auto depends = [&](Value x) { return dependent.contains(x.getDefiningOp()); };
      if (!region_.members.contains(op)) {
        if (llvm::none_of(op->getOperands(), depends)) continue;
        if (mlir::isa<ir::CollectiveOp>(op)) return false;
        region_.followers.push_back(op);
      }
      dependent.insert(op);
    }
    return true;
  }

  ir::MatmulOp matmul_;
  Dims logits_;
  Bounds rows_;
  Region region_;
  /// The values that exist only once every block has run.
  llvm::DenseSet<Value> late_;
};

}  // namespace

std::optional<Region> Region::around(ir::MatmulOp matmul, int64_t least_rows) {
  return Finder(matmul).run(least_rows);
}

bool Region::is_wide(Value value) const {
  return ir::is_tensor(value.getType()) && 4 * ir::type_of(value).numel() >= elements;
}

}  // namespace tarry::lowering::row_blocks
