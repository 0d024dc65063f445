#include "lowering/transforms/placement.h"

#include <llvm/Support/SaveAndRestore.h>
#include <mlir/IR/Matchers.h>

#include "lowering/backend.h"
#include "lowering/transforms/passes.h"
#include "mlir_dialect/calls.h"

namespace tarry::lowering {
namespace {

using graph::Layout;
using mlir::Value;

/// Where the elements of some value lie in a later tensor.
struct Place {
  Value tensor;
  Layout layout;
};

int64_t numel(Value value) { return ir::type_of(value).numel(); }

mlir::Operation* sole_user(Value value) {
  return value.hasOneUse() ? *value.user_begin() : nullptr;
}

/// Null unless it is an addition or a conversion.
ir::MapOp as_part_of_sum(mlir::Operation* op) {
  auto map = mlir::dyn_cast_if_present<ir::MapOp>(op);
  const bool is_part =
      map && (map.getPrimitive() == graph::Op::Add || map.getPrimitive() == graph::Op::Convert);
  return is_part ? map : nullptr;
}

/// The writes that make up one tensor, none of them over another.
class Cover {
 public:
  bool add(ir::UpdateOp update) {
    const ir::Access write = update.getWrite();
    const auto is_apart = [&](const ir::Access& other) { return disjoint(write, other); };
    if (write.offset || writes_.size() == std::tuple_size_v<Parts> ||
        !llvm::all_of(writes_, is_apart))
      return false;
    writes_.push_back(write);
    written_ += write.layout.numel();
    return true;
  }

  /// False unless `sum` adds up updates of zeros, in `dtype` or in float32.
  bool add_terms(Value sum, Dtype dtype) {
    if (!llvm::is_contained({dtype, kFloat32}, ir::type_of(sum).dtype)) return false;
    if (ir::MapOp map = as_part_of_sum(sum.getDefiningOp()))
      return llvm::all_of(map.getInputs(), [&](Value term) { return add_terms(term, dtype); });
    auto update = sum.getDefiningOp<ir::UpdateOp>();
    return update && mlir::matchPattern(update.getBase(), mlir::m_AnyZeroFloat()) && add(update);
  }

  bool fills(Value tensor) const { return written_ == numel(tensor); }

 private:
  llvm::SmallVector<ir::Access, 3> writes_;
  int64_t written_ = 0;
};

/// The last of the updates that between them overwrite all of a fill, if `update` is one of those.
Value filled_by(ir::UpdateOp update) {
  ir::UpdateOp next = update;
  while (auto earlier = next.getBase().getDefiningOp<ir::UpdateOp>()) next = earlier;
  if (!ir::is_generated(next.getBase())) return nullptr;
  for (Cover cover; cover.add(next);) {
    if (cover.fills(next)) return next->isBeforeInBlock(update) ? Value() : next;
    const Value so_far = next;
    next = mlir::dyn_cast_if_present<ir::UpdateOp>(sole_user(so_far));
    if (!next || next.getBase() != so_far) break;
  }
  return nullptr;
}

/// The same for updates that each have zeros of their own, and are then added up. That is how
/// PyTorch joins the gradients of slices.
Value summed_by(ir::UpdateOp update) {
  const Dtype dtype = ir::type_of(update.getType()).dtype;
  for (Value sum = update; ir::MapOp next = as_part_of_sum(sole_user(sum));) {
    sum = next->getResult(0);
    Cover cover;
    if (!cover.add_terms(sum, dtype)) break;
    if (cover.fills(sum) && ir::type_of(sum).dtype == dtype) return sum;
  }
  return nullptr;
}

/// Where `user` moves the elements of `from.tensor`, if it keeps each of them once.
std::optional<Place> moved_by(mlir::Operation* user, const Place& from) {
  Place move;
  if (auto view = mlir::dyn_cast<ir::ViewOp>(user)) {
    const Layout read = view.getLayout().getValue();
    if (view.getOffset() || !read.is_permutation_of(numel(from.tensor))) return std::nullopt;
    move = {.tensor = view, .layout = read.inverse()};
  } else if (auto update = mlir::dyn_cast<ir::UpdateOp>(user);
             update && update.getValues() == from.tensor) {
    move = {.tensor = filled_by(update), .layout = update.getLayout().getValue()};
    if (!move.tensor) move.tensor = summed_by(update);
    if (!move.tensor) return std::nullopt;
  } else {
    return std::nullopt;
  }
  const std::optional<Layout> layout = compose(move.layout, from.layout);
  if (!layout) return std::nullopt;
  return Place{.tensor = move.tensor, .layout = *layout};
}

/// The value itself, and then each tensor that the first reader to move it puts it in.
llvm::SmallVector<Place> trail_of(Value value) {
  llvm::SmallVector<Place> trail = {
      {.tensor = value, .layout = Layout::dense(ir::type_of(value).sizes)}};
  while (true) {
    auto users = llvm::to_vector(trail.back().tensor.getUsers());
    llvm::sort(users, [](auto* a, auto* b) { return a->isBeforeInBlock(b); });
    std::optional<Place> next;
    for (auto* user = users.begin(); user != users.end() && !next; ++user)
      next = moved_by(*user, trail.back());
    if (!next) return trail;
    trail.push_back(*next);
  }
}

}  // namespace

Layout best_layout(Value result, llvm::function_ref<bool(const Layout&)> is_writable) {
  const llvm::SmallVector<Place> trail = trail_of(result);
  for (const Place& place : llvm::reverse(trail)) {
    if (numel(place.tensor) == numel(result) && is_writable(place.layout)) return place.layout;
  }
  return trail.front().layout;
}

std::optional<Packing> best_packing(mlir::ValueRange results,
                                    llvm::function_ref<bool(const Parts&)> is_writable) {
  Packing packing;
  int64_t total = 0;
  for (auto [result, part] : llvm::zip(results, packing.parts)) {
    const llvm::SmallVector<Place> trail = trail_of(result);
    const auto* larger = llvm::find_if(
        trail, [&](const Place& place) { return numel(place.tensor) > numel(result); });
    if (larger == trail.end() || (packing.joined && packing.joined != larger->tensor))
      return std::nullopt;
    packing.joined = larger->tensor;
    part = larger->layout;
    total += numel(result);
  }
  if (total != numel(packing.joined)) return std::nullopt;

  const auto parts_in = [&](const Layout& layout) -> std::optional<Parts> {
    Parts parts = packing.parts;
    for (Layout& part : parts) {
      const std::optional<Layout> moved = compose(layout, part);
      if (!moved) return std::nullopt;
      part = *moved;
    }
    return parts;
  };
  const auto are_writable = [&](const Layout& layout) {
    const std::optional<Parts> parts = parts_in(layout);
    return parts && is_writable(*parts);
  };
  packing.layout = best_layout(packing.joined, are_writable);
  if (!are_writable(packing.layout)) return std::nullopt;
  packing.parts = *parts_in(packing.layout);
  return packing;
}

mlir::LogicalResult place_attention(mlir::func::FuncOp function, const Backend& backend) {
  for (auto op : function.getOps<ir::AttentionOp>()) {
    graph::Call call = ir::call_of(op);
    mlir::ImplicitLocOpBuilder b(op.getLoc(), op->getNextNode());
    for (auto [result, buffer] : llvm::zip(op.getResults(), call.results)) {
      const Layout best = best_layout(result, [&](const Layout& layout) {
        const llvm::SaveAndRestore tried(buffer.layout, layout);
        return backend.accepts(call);
      });
      if (best.is_contiguous()) continue;
      ir::UpdateOp update = ir::order_result(b, result, result.getType(), best);
      result.replaceAllUsesExcept(ir::ViewOp::create(b, update, best), update);
    }
  }
  return mlir::success();
}

}  // namespace tarry::lowering
