#include "lowering/codegen/memory_access.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

#include "executable/microkernels.h"
#include "lowering/codegen/control_flow.h"
#include "lowering/codegen/representation.h"
#include "mlir_dialect/types.h"

namespace tarry::lowering {
namespace {

namespace LLVM = mlir::LLVM;
using graph::Op;
using mlir::Value;

uint32_t alignment_of(const Elements& elements) {
  const int count = elements.aligned ? std::max(elements.consecutive, 1) : 1;
  return count * ir::element_bytes(elements.type);
}

int lanes_of(const Elements& elements) {
  return std::max(elements.consecutive, LaneBuilder::lanes_of(elements.position));
}

Value address_of(LaneBuilder& b, const Elements& elements, Value position) {
  const mlir::Type pointers =
      LaneBuilder::with_lanes(elements.pointer.getType(), LaneBuilder::lanes_of(position));
  return LLVM::GEPOp::create(b, pointers, stored_type(elements.type), elements.pointer, position);
}

Value mask_of(LaneBuilder& b, const Elements& elements) {
  return b.widen(elements.mask ? elements.mask : b.integer(b.getI1Type(), 1), lanes_of(elements));
}

bool masks_lanes(const Elements& elements) {
  return elements.mask && LaneBuilder::lanes_of(elements.mask) > 0;
}

/// A mask that is one for all of a run is a branch, inside which any other mask is a constant.
bool is_branched_around(const Elements& elements) {
  return elements.mask && !masks_lanes(elements) && LaneBuilder::lanes_of(elements.position) == 0;
}

Elements unmasked(Elements elements) {
  elements.mask = nullptr;
  return elements;
}

/// The elements from the lowest of some that are a step apart up to the highest.
struct Stretch {
  Stretch(LaneBuilder& b, const Elements& some) : whole(some) {
    const int64_t lanes = some.consecutive;
    const int64_t lowest = std::min<int64_t>(some.step * (lanes - 1), 0);
    whole.step = 1;
    whole.consecutive = static_cast<int>(lanes * std::abs(some.step));
    whole.position = b.apply(Op::Add, {some.position, b.integer(some.position.getType(), lowest)});
    spread.assign(whole.consecutive, lanes);
    for (int64_t lane = 0; lane < lanes; ++lane) {
      places.push_back(lane * some.step - lowest);
      spread[places.back()] = lane;
    }
    if (some.step == -1 && !masks_lanes(some)) return;
    const Value mask = mask_of(b, some);
    whole.mask = b.shuffle(mask, b.integer(mask.getType(), 0), spread);
  }

  Elements whole;
  /// Where each of the elements lies in the whole, and the reverse.
  llvm::SmallVector<int64_t> places;
  llvm::SmallVector<int64_t> spread;
};

Value load_stored(LaneBuilder& b, const Elements& from);

/// Two plain loads, which take as little as half the time of masked ones, with AVX-512 too. The
/// second ends at the last of the elements, so nothing is read beyond them.
Value load_in_halves(LaneBuilder& b, const Elements& from) {
  Elements half = from;
  half.step = 1;
  half.consecutive = static_cast<int>(from.consecutive * from.step / 2);
  const int64_t overlap = from.step - 1;
  const Value first = load_stored(b, half);
  half.position = b.apply(
      Op::Add, {from.position, b.integer(from.position.getType(), half.consecutive - overlap)});
  llvm::SmallVector<int64_t> places;
  for (int64_t place = 0; place < from.consecutive * from.step; place += from.step)
    places.push_back(place < half.consecutive ? place : place + overlap);
  return b.shuffle(first, load_stored(b, half), places);
}

Value load_stored(LaneBuilder& b, const Elements& from) {
  const int lanes = lanes_of(from);
  const mlir::Type type = LaneBuilder::with_lanes(stored_type(from.type), lanes);
  if (is_branched_around(from))
    return emit_or_zero(b, from.mask, type, [&] { return load_stored(b, unmasked(from)); });
  if (from.step > 1 && !masks_lanes(from)) return load_in_halves(b, from);
  if (from.step != 1) {
    const Stretch stretch(b, from);
    const Value whole = load_stored(b, stretch.whole);
    return b.shuffle(whole, whole, stretch.places);
  }
  const uint32_t alignment = alignment_of(from);
  if (LaneBuilder::lanes_of(from.position) > 0) {
    return LLVM::masked_gather::create(b, type, address_of(b, from, from.position),
                                       mask_of(b, from), b.integer(type, 0), alignment);
  }
  if (masks_lanes(from)) {
    return LLVM::MaskedLoadOp::create(b, type, address_of(b, from, from.position), from.mask,
                                      b.integer(type, 0), alignment);
  }
  return LLVM::LoadOp::create(b, type, address_of(b, from, from.position), alignment);
}

void store_stored(LaneBuilder& b, Value value, const Elements& to) {
  value = b.widen(value, lanes_of(to));
  if (is_branched_around(to))
    return emit_if(b, to.mask, [&] { store_stored(b, value, unmasked(to)); });
  if (to.step != 1) {
    const Stretch stretch(b, to);
    return store_stored(b, b.shuffle(value, value, stretch.spread), stretch.whole);
  }
  const Value address = address_of(b, to, to.position);
  const uint32_t alignment = alignment_of(to);
  if (LaneBuilder::lanes_of(to.position) > 0) {
    LLVM::masked_scatter::create(b, value, address, mask_of(b, to), alignment);
  } else if (masks_lanes(to)) {
    LLVM::MaskedStoreOp::create(b, value, address, to.mask, alignment);
  } else {
    LLVM::StoreOp::create(b, value, address, alignment);
  }
}

}  // namespace

Value emit_load(LaneBuilder& b, const Elements& from) {
  return from_stored(b, load_stored(b, from), from.type);
}

void emit_store(LaneBuilder& b, Value value, const Elements& to) {
  store_stored(b, to_stored(b, value, to.type), to);
}

void emit_scatter(LaneBuilder& b, Value lanes, const Elements& to, bool adds) {
  for (int64_t lane = 0; lane < LaneBuilder::lanes_of(lanes); ++lane) {
    const auto pick = [&](Value value) -> Value {
      if (!value || LaneBuilder::lanes_of(value) == 0) return value;
      return mlir::vector::ExtractOp::create(b, value, lane);
    };
    emit_if(b, pick(to.mask), [&] {
      const Elements one{.pointer = to.pointer, .type = to.type, .position = pick(to.position)};
      emit_store(b, adds ? b.apply(Op::Add, {emit_load(b, one), pick(lanes)}) : pick(lanes), one);
    });
  }
}

Value emit_copy(LaneBuilder& b, const Elements& from, const Elements& to) {
  const Value stored = load_stored(b, from);
  store_stored(b, stored, to);
  return from_stored(b, stored, from.type);
}

void emit_prefetch(LaneBuilder& b, const Elements& run, int64_t lane, bool to_write) {
  const Value position = b.apply(Op::Add, {run.position, b.integer(run.position.getType(), lane)});
  LLVM::Prefetch::create(b, address_of(b, run, position), to_write ? 1 : 0, /*hint=*/3,
                         /*cache=*/1);
}

Value emit_word_load(LaneBuilder& b, Value words, int64_t number, mlir::Type type, bool aligned) {
  const Value address =
      address_of(b, {.pointer = words, .type = b.getI64Type()}, b.integer(number));
  const auto load = [&](mlir::Type stored) -> Value {
    auto word = LLVM::LoadOp::create(b, stored, address,
                                     sizeof(graph::Word) * (aligned && number % 2 == 0 ? 2 : 1));
    word.setInvariant(true);
    return word;
  };
  if (ir::is_array(type)) return load(words.getType());
  return b.resize(load(type.isInteger() ? mlir::Type(b.getI64Type()) : b.getF64Type()),
                  held_type(type));
}

}  // namespace tarry::lowering
