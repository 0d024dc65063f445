#include "lowering/targets/cuda/attention/placement.h"

namespace tarry::lowering::cuda {
namespace {

using graph::Layout;
using mlir::Value;

/// Where the elements of some value lie in a later tensor.
struct Place {
  Value tensor;
  Layout layout;
};

int64_t numel(Value value) { return ir::type_of(value).numel(); }

/// The last of the updates that between them overwrite all of a fill, if `update` is one of those.
Value filled_by(ir::UpdateOp update) {
  while (auto earlier = update.getBase().getDefiningOp<ir::UpdateOp>()) update = earlier;
  if (!ir::is_generated(update.getBase())) return nullptr;
  llvm::SmallVector<ir::Access, 3> writes;
  for (int64_t left = numel(update); writes.size() < std::tuple_size_v<Parts>;) {
    const ir::Access write = update.getWrite();
    const auto is_apart = [&](const ir::Access& other) { return disjoint(write, other); };
    if (write.offset || !llvm::all_of(writes, is_apart)) break;
    writes.push_back(write);
    left -= write.layout.numel();
    if (left == 0) return update;
    auto next = mlir::dyn_cast<ir::UpdateOp>(*update->user_begin());
    if (!update->hasOneUse() || !next || next.getBase() != update) break;
    update = next;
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
    // One that comes after the fill is complete overwrites a part of it.
    if (!move.tensor || move.tensor.getDefiningOp()->isBeforeInBlock(update)) return std::nullopt;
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

}  // namespace tarry::lowering::cuda
