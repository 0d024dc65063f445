// A norm's backward pass reduces each row for its input, and each column for its weight and bias.
// No one loop nest does both, so the second kernel would read everything again. Instead the first
// takes its rows in *strips*, and leaves each strip's column sums. The second only adds those:
//
//   rows [16384, 768] | columns [16384, 768]   ->   rows [1024, 16, 768] | columns [1024, 768]

#include <bit>
#include <numeric>

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/IRMapping.h>

#include "lowering/codegen/kernel_plan.h"
#include "lowering/targets/cuda/passes.h"

namespace tarry::lowering::cuda {
namespace {

using graph::Layout;
using mlir::Value;

/// A thread keeps its part of a row in registers, beside that of each sum.
constexpr int64_t kLongestRow = 4096;
constexpr int64_t kShortestRow = 128;
constexpr int64_t kMostSums = 3;
/// Longer strips leave fewer sums to store, but fewer threads at work.
constexpr int64_t kLongestStrip = 16;
constexpr int64_t kShortestStrip = 4;
constexpr int64_t kElementsAtWork = 3 << 18;

template <typename AddressOp>
Layout layout_of(AddressOp op) {
  auto fusion = mlir::cast<ir::FusionOp>(op->getParentOp());
  return {.sizes = ir::to_dims(fusion.getExtents()),
          .strides = ir::to_dims(op.getStaticStrides()),
          .offset = static_cast<int64_t>(op.getOffset())};
}

Value input_of(ir::FusionOp fusion, Value argument) {
  return fusion.getInputs()[mlir::cast<mlir::BlockArgument>(argument).getArgNumber()];
}

/// A kernel that does nothing with its iterations but sum float32 columns over one axis.
bool only_sums_columns(ir::FusionOp fusion) {
  const llvm::ArrayRef<int64_t> sequential = fusion.getSequential();
  if (sequential.empty() || sequential[1] != sequential[0] + 1 ||
      sequential[1] + 1 != std::ssize(fusion.getExtents()))
    return false;
  const KernelPlan plan(fusion);
  const auto is_plain = [](ir::LoadOp load) {
    return load.getShifts().empty() && !load.getGuard();
  };
  const auto is_sum = [](ir::AccumulateOp total) {
    return total.getPrimitive() == graph::Op::Sum && total.getType().isF32();
  };
  return plan.passes.size() == 1 && plan.iteration_stores.empty() &&
         fusion.getOps<ir::PositionOp>().empty() && llvm::all_of(plan.passes[0], is_sum) &&
         llvm::all_of(fusion.getOps<ir::LoadOp>(), is_plain);
}

void erase_dead_code(ir::FusionOp fusion) {
  mlir::Block& body = *fusion.getBody();
  for (mlir::Operation& op : llvm::make_early_inc_range(llvm::reverse(body))) {
    if (op.getNumResults() > 0 && op.use_empty()) op.erase();
  }
  for (unsigned input = fusion.getInputs().size(); input-- > 0;) {
    if (!body.getArgument(input).use_empty()) continue;
    body.eraseArgument(input);
    fusion.getInputsMutable().erase(input);
  }
}

/// The rows' kernel may have stored some values only for the columns' kernel.
void erase_unread_results(ir::FusionOp fusion) {
  mlir::Block& body = *fusion.getBody();
  llvm::SmallVector<Value> kept;
  llvm::SmallVector<int64_t> ties(fusion.getTies());
  for (const mlir::OpResult result : fusion->getResults()) {
    if (!result.use_empty() || ir::tie_of(result)) {
      kept.push_back(result);
      continue;
    }
    const unsigned array = fusion.getInputs().size() + kept.size();
    for (mlir::Operation* store : llvm::to_vector(body.getArgument(array).getUsers()))
      store->erase();
    body.eraseArgument(array);
    for (int64_t& tie : ties) tie -= tie > std::ssize(kept) ? 1 : 0;
  }
  mlir::OpBuilder b(fusion);
  auto fewer = ir::FusionOp::create(b, fusion.getLoc(), mlir::ValueRange(kept).getTypes(),
                                    fusion.getInputs(), fusion.getBases(), ties,
                                    fusion.getExtents(), fusion.getSequential());
  fewer.getRegion().takeBody(fusion.getRegion());
  for (auto [old, result] : llvm::zip(kept, fewer.getResults())) old.replaceAllUsesWith(result);
  fusion.erase();
  erase_dead_code(fewer);
}

class Joint {
 public:
  Joint(ir::FusionOp rows, ir::FusionOp columns)
      : rows_(rows),
        columns_(columns),
        totals_(columns.getOps<ir::AccumulateOp>()),
        length_(columns.getExtents().back()),
        count_(llvm::product_of(columns.getExtents()) / length_) {}

  /// Whether the rows' kernel can take the sums, and has at hand most of what they read.
  bool pays() {
    const KernelPlan plan(rows_);
    const int64_t run = columns_.getExtents()[columns_.getSequential()[0]];
    const int64_t wanted = std::min(kLongestStrip, count_ * length_ / kElementsAtWork);
    const int64_t strip =
        plan.strip ? plan.extents[*plan.strip]
                   : std::gcd(std::bit_floor<uint64_t>(std::max<int64_t>(wanted, 1)), run);
    extents_ = {count_ / strip, strip, length_};
    const Dims shape = plan.strip ? extents_ : Dims{count_, length_};
    if (ir::to_dims(plan.extents) != shape || plan.sequential != Axes().set(plan.last_axis()) ||
        plan.scatters || strip < kShortestStrip || run % strip != 0 || run == strip ||
        length_ < kShortestRow || length_ > kLongestRow ||
        std::ssize(plan.strip_stores) + std::ssize(totals_) > kMostSums)
      return false;

    int64_t saved = 0;
    for (ir::LoadOp load : KernelPlan(columns_).streams) {
      const bool is_known = known_in_rows(load) != nullptr;
      if (!is_known && !can_load(load)) return false;
      if (!llvm::is_contained(load.getStaticStrides(), 0))
        saved += (is_known ? 1 : -1) * ir::element_bytes(load.getType());
    }
    const auto is_at_hand = [&](ir::LoadOp load) { return known_in_rows(load) || can_load(load); };
    return saved > 0 && llvm::all_of(columns_.getOps<ir::LoadOp>(), is_at_hand);
  }

  void join() {
    mlir::Block& body = *rows_.getBody();
    llvm::SmallVector<mlir::Type> types(rows_.getResultTypes());
    mlir::ImplicitLocOpBuilder b(columns_.getLoc(), rows_.getContext());
    cut_into_strips();
    b.setInsertionPointToEnd(&body);
    for (ir::AccumulateOp total : totals_) {
      const Value sum = ir::AccumulateOp::create(b, total.getFunction(), moved(b, total.getValue()),
                                                 /*across=*/true);
      types.push_back(mlir::RankedTensorType::get({extents_[0], length_}, sum.getType()));
      const Value array = body.addArgument(ir::kernel_type(types.back()), b.getLoc());
      ir::StoreOp::create(b, sum, array, mlir::ValueRange(), {length_, 0, 1}, 0, mlir::ValueRange(),
                          Value(), /*add=*/false);
    }

    b.setInsertionPoint(rows_);
    auto longer =
        ir::FusionOp::create(b, rows_.getLoc(), types, rows_.getInputs(), rows_.getBases(),
                             rows_.getTies(), rows_.getExtents(), rows_.getSequential());
    longer.getRegion().takeBody(rows_.getRegion());
    rows_->replaceAllUsesWith(longer.getResults().drop_back(totals_.size()));
    rows_.erase();
    add_only(longer.getResults().take_back(totals_.size()));
    erase_unread_results(longer);
  }

 private:
  /// The value of the rows' kernel that is what `load` reads, or null.
  Value known_in_rows(ir::LoadOp load) {
    const Value tensor = input_of(columns_, load.getArray());
    const auto is_same = [&](auto access) {
      return access.getShifts().empty() && !access.getGuard() &&
             layout_of(access).coalesced() == layout_of(load).coalesced();
    };
    if (tensor.getDefiningOp() == rows_) {
      const unsigned result = mlir::cast<mlir::OpResult>(tensor).getResultNumber();
      const Value array = rows_.getBody()->getArgument(rows_.getInputs().size() + result);
      auto store = mlir::cast<ir::StoreOp>(*array.user_begin());
      const bool is_plain = array.hasOneUse() && rows_.getWrites(result)[0].exact;
      return is_plain && is_same(store) ? store.getValue() : nullptr;
    }
    for (ir::LoadOp other : rows_.getOps<ir::LoadOp>()) {
      if (input_of(rows_, other.getArray()) == tensor && is_same(other)) return other;
    }
    return nullptr;
  }

  /// A new read of a buffer that the rows' kernel overwrites would force a copy.
  bool can_load(ir::LoadOp load) {
    const Value tensor = input_of(columns_, load.getArray());
    mlir::Operation* source = tensor.getDefiningOp();
    return (source == nullptr || source->isBeforeInBlock(rows_)) &&
           !llvm::is_contained(rows_.getBases(), tensor) && layout_of(load).reshaped(extents_);
  }

  void cut_into_strips() {
    if (rows_.getExtents().size() == extents_.size()) return;
    for (mlir::Operation& op : *rows_.getBody()) {
      llvm::TypeSwitch<mlir::Operation*>(&op).Case<ir::LoadOp, ir::StoreOp, ir::PositionOp>(
          [&](auto access) {
            const llvm::ArrayRef<int64_t> strides = access.getStaticStrides();
            access.setStaticStrides({strides[0] * extents_[1], strides[0], strides[1]});
          });
    }
    rows_.setExtents(ir::to_array(extents_));
    rows_.setSequential({2, 3});
  }

  static Value add_input(ir::FusionOp fusion, Value input) {
    const size_t number = llvm::find(fusion.getInputs(), input) - fusion.getInputs().begin();
    if (number < fusion.getInputs().size()) return fusion.getBody()->getArgument(number);
    fusion.getInputsMutable().append(input);
    return fusion.getBody()->insertArgument(number, ir::kernel_type(input.getType()),
                                            fusion.getLoc());
  }

  /// A value of the columns' body, computed in that of the rows.
  Value moved(mlir::ImplicitLocOpBuilder& b, Value value) {
    if (const Value known = moved_.lookupOrNull(value)) return known;
    mlir::Operation* op = value.getDefiningOp();
    auto load = mlir::dyn_cast_if_present<ir::LoadOp>(op);
    Value same = load ? known_in_rows(load) : nullptr;
    if (op == nullptr) {
      same = add_input(rows_, input_of(columns_, value));
    } else if (!same) {
      for (const Value operand : op->getOperands()) moved(b, operand);
      mlir::Operation* copy = b.clone(*op, moved_);
      if (load) {
        mlir::cast<ir::LoadOp>(copy).setStaticStrides(
            ir::to_array(layout_of(load).reshaped(extents_)->strides));
      }
      same = copy->getResult(0);
    }
    moved_.map(value, same);
    return same;
  }

  /// Makes the columns' kernel add the strips' sums in place of its terms.
  void add_only(mlir::ValueRange strip_sums) {
    Dims extents = ir::to_dims(columns_.getExtents());
    extents[columns_.getSequential()[0]] /= extents_[1];
    columns_.setExtents(ir::to_array(extents));
    for (auto [total, sums] : llvm::zip(totals_, strip_sums)) {
      mlir::ImplicitLocOpBuilder b(total.getLoc(), total);
      total.getValueMutable().set(ir::LoadOp::create(
          b, add_input(columns_, sums), mlir::ValueRange(),
          ir::to_array(Layout::dense(extents).strides), 0, mlir::ValueRange(), Value()));
    }
    erase_dead_code(columns_);
  }

  ir::FusionOp rows_;
  ir::FusionOp columns_;
  llvm::SmallVector<ir::AccumulateOp> totals_;
  int64_t length_;
  int64_t count_;
  /// Those that the rows' kernel will have: strips, rows of each, and columns.
  Dims extents_;
  mlir::IRMapping moved_;
};

/// The earlier fusions that make one of this one's inputs or read it too, the latest first.
llvm::SmallVector<ir::FusionOp> neighbours_of(ir::FusionOp fusion) {
  llvm::SmallVector<ir::FusionOp> found;
  const auto consider = [&](mlir::Operation* op) {
    auto other = mlir::dyn_cast_if_present<ir::FusionOp>(op);
    if (other && other->isBeforeInBlock(fusion) && !llvm::is_contained(found, other))
      found.push_back(other);
  };
  for (const Value input : fusion.getInputs()) {
    if (!ir::is_tensor(input.getType())) continue;
    consider(input.getDefiningOp());
    llvm::for_each(input.getUsers(), consider);
  }
  std::ranges::sort(found, [](ir::FusionOp a, ir::FusionOp b) { return b->isBeforeInBlock(a); });
  return found;
}

}  // namespace

mlir::LogicalResult join_column_sums(mlir::func::FuncOp function) {
  for (ir::FusionOp columns :
       llvm::filter_to_vector(function.getOps<ir::FusionOp>(), only_sums_columns)) {
    if (llvm::product_of(columns.getExtents()) < kShortestStrip * kElementsAtWork) continue;
    for (const ir::FusionOp rows : neighbours_of(columns)) {
      Joint joint(rows, columns);
      if (!joint.pays()) continue;
      joint.join();
      break;
    }
  }
  return mlir::success();
}

}  // namespace tarry::lowering::cuda
