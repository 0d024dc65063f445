#include "lowering/transforms/fusion/domain.h"

namespace tarry::lowering {

Domain::Domain(ir::FusibleOpInterface op)
    : space_(op.getSpace()), looks_up_writes_(!op.getWrite().exact) {
  if (reduces()) {
    add_cut(space_.inner);
    add_cut(space_.inner * space_.sequential);
  } else {
    space_ = {.outer = space_.count()};
  }
  for (mlir::OpOperand* operand : ir::read_operands(op)) {
    add_cuts(op.getRead(operand->getOperandNumber()).layout);
  }
  add_cuts(op.getWrite().layout);
}

void Domain::add_cut(int64_t cut) {
  if (cut == 1 || cut == space_.count()) return;
  auto* position = llvm::lower_bound(cuts_, cut);
  if (position == cuts_.end() || *position != cut) cuts_.insert(position, cut);
}

void Domain::add_cuts(const graph::Layout& layout) {
  const Dims sizes = layout.coalesced().sizes;
  for (size_t axis = 1; axis < sizes.size(); ++axis) {
    add_cut(graph::product(sizes, axis, sizes.size()));
  }
}

std::optional<Domain> Domain::merged(const Domain& other) const {
  if (other.reduces() && !reduces()) return other.merged(*this);
  const bool once_per_result =
      reduces() && !other.reduces() && other.space_.count() == space_.outer * space_.inner;
  const bool agree = other.reduces() ? other.space_ == space_
                                     : once_per_result || other.space_.count() == space_.count();
  if (!agree || (once_per_result && other.looks_up_writes_)) return std::nullopt;

  Domain result = *this;
  result.looks_up_writes_ |= other.looks_up_writes_;
  for (const int64_t cut : other.cuts_) {
    result.add_cut(once_per_result && cut > space_.inner ? cut * space_.sequential : cut);
  }
  if (result.cuts_.size() >= Dims::kMaxRank) return std::nullopt;
  for (size_t i = 1; i < result.cuts_.size(); ++i) {
    if (result.cuts_[i] % result.cuts_[i - 1] != 0) return std::nullopt;
  }
  return result;
}

bool Domain::is_broadcast(const graph::Layout& layout) const {
  const graph::Layout broadcast{.sizes = {space_.outer, space_.sequential, space_.inner},
                                .strides = {space_.inner, 0, 1}};
  return reduces() && layout.coalesced() == broadcast.coalesced();
}

Dims Domain::extents() const {
  Dims extents;
  int64_t above = space_.count();
  for (const int64_t cut : llvm::reverse(cuts_)) {
    extents.push_back(above / cut);
    above = cut;
  }
  extents.push_back(above);
  return extents;
}

llvm::SmallVector<int64_t, 2> Domain::sequential() const {
  if (!reduces()) return {};
  const auto axes_above = [&](int64_t step) -> int64_t {
    return llvm::count_if(cuts_, [&](int64_t cut) { return cut >= step; }) + (step == 1 ? 1 : 0);
  };
  return {axes_above(space_.inner * space_.sequential), axes_above(space_.inner)};
}

Dims Domain::strides_of(const graph::Layout& layout) const {
  Dims sizes = extents();
  if (layout.numel() != space_.count()) {
    const auto reduced = sequential();
    std::fill(sizes.begin() + reduced[0], sizes.begin() + reduced[1], 1);
  }
  std::optional<graph::Layout> refined = layout.reshaped(sizes);
  if (!refined) llvm::report_fatal_error("an access does not follow the cuts of its fusion");
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 1) refined->strides[axis] = 0;
  }
  return refined->strides;
}

}  // namespace tarry::lowering
