#include "lowering/codegen/body_emitter.h"

#include <llvm/ADT/Sequence.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/TypeSwitch.h>

#include "executable/microkernels.h"
#include "lowering/codegen/representation.h"

namespace tarry::lowering {

using graph::Op;
using mlir::Value;

namespace {

/// A store rounds a float32 by itself, so a conversion just before it is not needed.
Value before_rounding(Value value) {
  auto map = value.getDefiningOp<ir::MapOp>();
  const bool rounds = map && map.getPrimitive() == Op::Convert &&
                      map.getInputs()[0].getType().isF32() && held_type(map.getType()).isF32();
  return rounds ? map.getInputs()[0] : value;
}

}  // namespace

BodyEmitter::BodyEmitter(LaneBuilder& builder, ir::KernelOp kernel, const KernelPlan& plan,
                         Value words, Addressing addressing)
    : b_(builder), plan_(plan), addressing_(addressing) {
  mlir::Block& body = *kernel.getBody();
  for (const mlir::BlockArgument argument : body.getArguments()) {
    origin_.known[argument] =
        emit_word_load(b_, words, argument.getArgNumber(), argument.getType(), addressing.aligned);
  }
  unsigned next = 0;
  for (const int64_t extent : plan.extents) {
    extents_.push_back(mlir::ShapedType::isDynamic(extent)
                           ? b_.resize(origin_.known[body.getArgument(next++)], addressing.index)
                           : b_.integer(addressing.index, extent));
  }
}

Value BodyEmitter::evaluate(Value value, Point& at) {
  if (const Value known = at.known.lookup(value)) return known;
  const Value emitted = emit(value.getDefiningOp(), at);
  at.known[value] = emitted;
  return emitted;
}

Value BodyEmitter::emit(mlir::Operation* op, Point& at) {
  return llvm::TypeSwitch<mlir::Operation*, Value>(op)
      .Case([&](ir::ConstantOp constant) {
        return b_.constant(held_type(constant.getType()), ir::word_of(constant.getValue()));
      })
      .Case([&](ir::MapOp map) {
        const auto operands = llvm::map_to_vector<3>(
            map.getInputs(), [&](Value input) { return evaluate(input, at); });
        const Value result = b_.apply(map.getPrimitive(), held_type(map.getType()), operands);
        return map.getPrimitive() == Op::Where ? result : narrowed(b_, result, map.getType());
      })
      .Case([&](ir::LoadOp load) { return emit_load(b_, elements_of(load, at)); })
      .Case([&](ir::PositionOp position) {
        const Elements run = locate(position, b_.getI64Type(), at);
        if (run.consecutive == 0) return run.position;
        return b_.apply(Op::Add, {run.position, b_.lane_numbers(b_.getI64Type(), run.consecutive)});
      })
      .Case([&](ir::CheckOp check) { return emit_check(check, at); })
      .DefaultUnreachable("an accumulation is needed before its pass");
}

Value BodyEmitter::emit_check(ir::CheckOp check, Point& at) {
  const Value index = evaluate(check.getIndex(), at);
  const Value bound = b_.widen(evaluate(check.getBound(), at), LaneBuilder::lanes_of(index));
  return mlir::arith::CmpIOp::create(b_, mlir::arith::CmpIPredicate::ult, index, bound);
}

template <typename AddressOp>
Elements BodyEmitter::locate(AddressOp op, mlir::Type type, Point& at) {
  Value position = b_.integer(type, op.getOffset());
  for (const Value shift : op.getShifts()) {
    position = b_.apply(Op::Add, {position, b_.resize(evaluate(shift, at), type)});
  }
  Value lane_stride;
  auto dynamic = op.getStrides().begin();
  for (auto [axis, constant] : llvm::enumerate(op.getStaticStrides())) {
    if (constant == 0) continue;
    const Value stride = mlir::ShapedType::isDynamic(constant)
                             ? b_.resize(evaluate(*dynamic++, at), type)
                             : b_.integer(type, constant);
    const Value index = b_.resize(at.indices[axis], type);
    position = b_.apply(Op::Add, {position, b_.apply(Op::Mul, {index, stride})});
    if (at.lanes > 0 && axis == at.lane_axis) lane_stride = stride;
  }

  if (!lane_stride) return {.position = position};
  if (op.getStaticStrides()[at.lane_axis] == 1 && LaneBuilder::lanes_of(position) == 0) {
    return {.position = position, .consecutive = at.lanes, .aligned = addressing_.aligned};
  }
  // Without AVX-512, a masked store is slower than one for each lane.
  const int64_t step = op.getStaticStrides()[at.lane_axis];
  if (b_.cpu != nullptr && is_short_step(step) && LaneBuilder::lanes_of(position) == 0 &&
      (std::is_same_v<AddressOp, ir::LoadOp> ||
       (std::is_same_v<AddressOp, ir::StoreOp> && b_.cpu->has_avx512())))
    return {.position = position, .consecutive = at.lanes, .step = step};
  const Value steps = b_.apply(Op::Mul, {b_.lane_numbers(type, at.lanes), lane_stride});
  return {.position = b_.apply(Op::Add, {position, steps})};
}

template <typename LoadOrStore>
Elements BodyEmitter::elements_of(LoadOrStore op, Point& at) {
  Elements elements = locate(op, addressing_.index, at);
  elements.pointer = evaluate(op.getArray(), at);
  elements.type = op.getArray().getType().getElementType();
  if (elements.consecutive > 0 || LaneBuilder::lanes_of(elements.position) > 0) {
    elements.mask = at.mask;
  }
  if (op.getGuard()) elements.mask = emit_both(b_, elements.mask, evaluate(op.getGuard(), at));
  elements.mask = emit_both(b_, elements.mask, at.active);
  return elements;
}

std::optional<Elements> BodyEmitter::run_along(mlir::Operation& op, size_t axis, Point& at) {
  return llvm::TypeSwitch<mlir::Operation*, std::optional<Elements>>(&op)
      .Case<ir::LoadOp, ir::StoreOp>([&](auto access) -> std::optional<Elements> {
        const llvm::ArrayRef<int64_t> strides = access.getStaticStrides();
        if (access.getGuard() || strides[axis] == 0 || strides[at.lane_axis] != 1)
          return std::nullopt;
        return elements_of(access, at);
      })
      .Default(std::nullopt);
}

std::optional<Elements> BodyEmitter::indexed_run(mlir::Operation& op, Point& at) {
  return llvm::TypeSwitch<mlir::Operation*, std::optional<Elements>>(&op)
      .Case<ir::LoadOp, ir::StoreOp>([&](auto access) -> std::optional<Elements> {
        if (!access.getGuard() || plan_.varies(access.getGuard())[at.lane_axis] ||
            access.getStaticStrides()[at.lane_axis] != 1)
          return std::nullopt;
        return elements_of(access, at);
      })
      .Default(std::nullopt);
}

void BodyEmitter::walk_needs(llvm::ArrayRef<mlir::Operation*> users, const Point& at,
                             llvm::function_ref<bool(Value)> take) {
  llvm::SmallSetVector<Value, 32> needed;
  for (mlir::Operation* user : users) needed.insert_range(user->getOperands());
  for (size_t i = 0; i < needed.size(); ++i) {
    const Value value = needed[i];
    if (!at.known.contains(value) && !take(value))
      needed.insert_range(value.getDefiningOp()->getOperands());
  }
}

void BodyEmitter::hoist(llvm::ArrayRef<mlir::Operation*> users, Point& at) {
  Axes unbound;
  for (size_t axis = 0; axis < plan_.rank(); ++axis) unbound[axis] = !at.indices[axis];
  walk_needs(users, at, [&](Value value) {
    return (plan_.varies(value) & unbound).none() && plan_.passes_before(value) <= at.passes_done &&
           evaluate(value, at);
  });
}

void BodyEmitter::preload(llvm::ArrayRef<mlir::Operation*> users, Point& at) {
  walk_needs(users, at,
             [&](Value value) { return value.getDefiningOp<ir::LoadOp>() && evaluate(value, at); });
}

Carried BodyEmitter::accumulate(llvm::ArrayRef<ir::AccumulateOp> pass, Carried sums, Point& at,
                                Value inside) {
  for (auto [sum, op] : llvm::zip(sums, llvm::to_vector(pass))) {
    const Value next = b_.apply(combiner_of(op.getPrimitive()), {sum, evaluate(op.getValue(), at)});
    sum = inside ? b_.apply(Op::Where, {inside, next, sum}) : next;
  }
  return sums;
}

void BodyEmitter::finish(ir::AccumulateOp op, Value total, Point& at) {
  at.known[op] = narrowed(b_, total, op.getType());
}

llvm::SmallVector<ir::StoreOp, 4> BodyEmitter::interleaved_with(ir::StoreOp store,
                                                                llvm::ArrayRef<ir::StoreOp> stores,
                                                                const Point& at) const {
  if (b_.cpu == nullptr || at.lanes == 0) return {};
  const int64_t step = store.getStaticStrides()[at.lane_axis];
  if (step < 2 || !is_short_step(step)) return {};
  llvm::SmallVector<ir::StoreOp, 4> woven(step);
  for (ir::StoreOp other : stores) {
    if (other.getArray() != store.getArray()) continue;
    const bool fits = other.getStaticStrides() == store.getStaticStrides() &&
                      other.getStrides().empty() && other.getShifts().empty() &&
                      !other.getGuard() && !other.getAdd() && other.getOffset() < woven.size();
    if (!fits || woven[other.getOffset()]) return {};
    woven[other.getOffset()] = other;
  }
  if (llvm::is_contained(woven, ir::StoreOp())) return {};
  return woven;
}

std::pair<Value, Elements> BodyEmitter::interleave(llvm::ArrayRef<ir::StoreOp> stores, Point& at) {
  const int64_t step = std::ssize(stores);
  // Two shuffles take four values, so the last stands in for any that are missing.
  const auto value_of = [&](int64_t number) {
    ir::StoreOp store = stores[std::min(number, step - 1)];
    return b_.widen(evaluate(before_rounding(store.getValue()), at), at.lanes);
  };
  const auto pair_from = [&](int64_t first) {
    return b_.shuffle(value_of(first), value_of(first + 1),
                      llvm::to_vector(llvm::seq<int64_t>(2 * at.lanes)));
  };
  llvm::SmallVector<int64_t> lanes;
  llvm::SmallVector<int64_t> picks;
  for (int64_t i = 0; i < step * at.lanes; ++i) {
    lanes.push_back(i / step);
    picks.push_back(i % step * at.lanes + i / step);
  }

  Point first_lane = at;
  first_lane.lanes = 0;
  Elements to = elements_of(stores.front(), first_lane);
  to.consecutive = static_cast<int>(step * at.lanes);
  if (at.mask) to.mask = b_.shuffle(at.mask, at.mask, lanes);
  return {b_.shuffle(pair_from(0), pair_from(2), picks), to};
}

void BodyEmitter::store(llvm::ArrayRef<ir::StoreOp> stores, Point& at) {
  llvm::SmallVector<std::pair<Value, Elements>> writes;
  llvm::SmallVector<std::tuple<Value, Elements, bool>, 1> scatters;
  for (ir::StoreOp store : stores) {
    if (const auto woven = interleaved_with(store, stores, at); !woven.empty()) {
      if (store == woven.front()) writes.push_back(interleave(woven, at));
      continue;
    }
    Value value =
        evaluate(store.getAdd() ? store.getValue() : before_rounding(store.getValue()), at);
    Elements to = elements_of(store, at);
    if (at.lanes > 0 && plan_.scatters && plan_.sequential[at.lane_axis] && to.consecutive == 0) {
      to.mask = emit_both(b_, to.mask, at.mask);
      scatters.emplace_back(b_.widen(value, at.lanes), to, store.getAdd());
      continue;
    }
    if (store.getAdd()) value = b_.apply(Op::Add, {emit_load(b_, to), value});
    writes.emplace_back(value, to);
  }
  for (const auto& [value, to] : writes) emit_store(b_, value, to);
  for (const auto& [value, to, adds] : scatters) emit_scatter(b_, value, to, adds);
}

}  // namespace tarry::lowering
