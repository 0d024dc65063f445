#include "lowering/targets/cpu/microkernels/builder.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Math/IR/Math.h>

#include "lowering/codegen/memory_access.h"
#include "lowering/codegen/representation.h"
#include "mlir_dialect/types.h"

namespace tarry::lowering::cpu {

namespace LLVM = mlir::LLVM;
using graph::Op;
using mlir::Value;

Value MicrokernelBuilder::at(Value address, Value bytes) {
  return LLVM::GEPOp::create(*this, address.getType(), getI8Type(), address, bytes);
}

Value MicrokernelBuilder::load(mlir::Type type, Value address) {
  return LLVM::LoadOp::create(*this, type, address, /*alignment=*/1);
}

void MicrokernelBuilder::store(Value value, Value address) {
  LLVM::StoreOp::create(*this, value, address, /*alignment=*/1);
}

Value MicrokernelBuilder::look_up(Value table, Value index) {
  return load(table.getType(), at(table, times(index, sizeof(void*))));
}

void MicrokernelBuilder::prefetch(Value address, bool is_near) {
  LLVM::Prefetch::create(*this, address, /*rw=*/0, /*hint=*/is_near ? 3 : 2, /*cache=*/1);
}

void MicrokernelBuilder::follow_hint(Value hints) {
  using microkernels::Hints;
  using microkernels::Runs;
  const Value runs = field_of(hints, &Hints::runs);
  const Value count = field_of(runs, &Runs::count);
  emit_if(*this, apply(Op::Ne, getI1Type(), {count, integer(0)}), [&] {
    const Value first = field_of(runs, &Runs::first);
    const Value before = field_of(hints, &Hints::bytes_done);
    for (int64_t byte = 0; byte < Hints::kBytes; byte += microkernels::kLineBytes)
      prefetch(at(at(first, before), byte), /*is_near=*/false);
    const Value done = apply(Op::Add, {before, integer(Hints::kBytes)});
    store(done, address_of(hints, &Hints::bytes_done));
    emit_if(*this, apply(Op::Le, getI1Type(), {field_of(runs, &Runs::bytes), done}), [&] {
      store(integer(0), address_of(hints, &Hints::bytes_done));
      store(at(first, field_of(runs, &Runs::step)), address_of(runs, &Runs::first));
      store(apply(Op::Sub, {count, integer(1)}), address_of(runs, &Runs::count));
      emit_if(*this, apply(Op::Eq, getI1Type(), {count, integer(1)}),
              [&] { store(at(runs, sizeof(Runs)), address_of(hints, &Hints::runs)); });
    });
  });
}

mlir::Type MicrokernelBuilder::element_of(Dtype dtype) {
  return ir::element_type(getContext(), dtype);
}

Value MicrokernelBuilder::load_elements(const microkernels::Conversion& conversion, Value run,
                                        Value first, int count, Value mask) {
  const auto read = [&](mlir::Type type) {
    return emit_load(
        *this,
        {.pointer = run, .type = type, .position = first, .consecutive = count, .mask = mask});
  };
  if (conversion.packed != kBFloat16) {
    const Value held = read(element_of(conversion.stored));
    return conversion.seen == conversion.stored
               ? held
               : narrowed(*this, held, element_of(conversion.seen));
  }
  const mlir::Type bits = with_lanes(getI16Type(), count);
  if (conversion.stored == kBFloat16) return resize(read(getI16Type()), getI16Type());
  return mlir::arith::BitcastOp::create(*this, bits, resize(read(getF32Type()), getBF16Type()));
}

Value MicrokernelBuilder::as_units(Value elements, Dtype packed) {
  return createOrFold<LLVM::BitcastOp>(vector_of(packed), elements);
}

Value MicrokernelBuilder::multiply_add(Dtype packed, Value a, Value b, Value sum) {
  if (packed != kBFloat16) {
    return unit.fuses_multiply_add ? mlir::math::FmaOp::create(*this, a, b, sum)
                                   : apply(Op::Add, {sum, apply(Op::Mul, {a, b})});
  }
  const auto pairs = [&](Value units) -> Value {
    return LLVM::BitcastOp::create(*this, with_lanes(getBF16Type(), 2 * lanes(packed)), units);
  };
  return LLVM::CallIntrinsicOp::create(*this, sum.getType(),
                                       getStringAttr("llvm.x86.avx512bf16.dpbf16ps.512"),
                                       mlir::ValueRange{sum, pairs(a), pairs(b)})
      .getResult(0);
}

Carried MicrokernelBuilder::with_stored(Value adds, llvm::ArrayRef<Value> sums,
                                        llvm::ArrayRef<Value> addresses) {
  return emit_if(*this, apply(Op::Ne, getI1Type(), {adds, integer(0)}), Carried(sums), [&] {
    Carried added;
    for (const auto [sum, address] : llvm::zip_equal(sums, addresses))
      added.push_back(apply(Op::Add, {sum, load(sum.getType(), address)}));
    return added;
  });
}

void MicrokernelBuilder::store_all(llvm::ArrayRef<Value> values, llvm::ArrayRef<Value> addresses) {
  for (const auto [value, address] : llvm::zip_equal(values, addresses)) store(value, address);
}

void MicrokernelBuilder::finish(const microkernels::Epilogue& epilogue, Value sums, Value bias,
                                Value row, Value first, Value mask) {
  const int count = lanes_of(sums);
  const auto elements = [&](Value run, Dtype dtype) {
    return Elements{.pointer = run,
                    .type = element_of(dtype),
                    .position = first,
                    .consecutive = count,
                    .mask = mask};
  };
  Elements to = elements(row, epilogue.stored);
  Value value = sums;
  if (epilogue.has_bias)
    value = apply(Op::Add, {value, emit_load(*this, elements(bias, epilogue.seen))});
  if (epilogue.accumulates) value = apply(Op::Add, {emit_load(*this, to), value});
  if (epilogue.flushes && epilogue.seen == kBFloat16) {
    value = mlir::arith::BitcastOp::create(*this, with_lanes(getI16Type(), count),
                                           resize(value, getBF16Type()));
    if (epilogue.stored == kBFloat16) {
      to.type = getI16Type();
    } else {
      value = from_stored(*this, value, getBF16Type());
    }
  } else if (epilogue.seen != epilogue.stored) {
    value = narrowed(*this, value, element_of(epilogue.seen));
  }
  emit_store(*this, value, to);
}

void MicrokernelBuilder::for_each(Value count, llvm::function_ref<void(Value)> body) {
  emit_loop(*this, integer(0), count, 1, {}, [&](Value index, Carried none) {
    body(index);
    return none;
  });
}

Carried MicrokernelBuilder::sweep(Value length, int count, const Carried& carried,
                                  llvm::function_ref<Carried(Value, Value, Carried)> body) {
  const Value left = mlir::arith::RemUIOp::create(*this, length, integer(count));
  const Value whole = apply(Op::Sub, {length, left});
  Carried after =
      emit_loop(*this, integer(0), whole, count, carried,
                [&](Value first, Carried state) { return body(first, {}, std::move(state)); });
  const auto rest = [&] {
    const mlir::Type narrow = getI16Type();
    return body(whole,
                apply(Op::Lt, getI1Type(), {lane_numbers(narrow, count), resize(left, narrow)}),
                after);
  };
  const Value has_rest = apply(Op::Ne, getI1Type(), {left, integer(0)});
  if (!after.empty()) return emit_if(*this, has_rest, after, rest);
  emit_if(*this, has_rest, [&] { rest(); });
  return after;
}

}  // namespace tarry::lowering::cpu
