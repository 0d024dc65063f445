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

Value MicrokernelBuilder::follow_hint(Value hint, Value last) {
  const Value address = look_up(hint, integer(0));
  for (int64_t byte = 0; byte < microkernels::Tile::kHintBytes; byte += microkernels::kLineBytes)
    prefetch(at(address, byte), /*is_near=*/false);
  const Value is_last = LLVM::ICmpOp::create(*this, LLVM::ICmpPredicate::eq, hint, last);
  return LLVM::SelectOp::create(*this, is_last, hint, at(hint, sizeof(void*)));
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

void MicrokernelBuilder::store_or_add(Value adds, llvm::ArrayRef<Value> sums,
                                      llvm::ArrayRef<Value> addresses) {
  const Carried totals =
      emit_if(*this, apply(Op::Ne, getI1Type(), {adds, integer(0)}), Carried(sums), [&] {
        Carried added;
        for (const auto [sum, address] : llvm::zip_equal(sums, addresses))
          added.push_back(apply(Op::Add, {sum, load(sum.getType(), address)}));
        return added;
      });
  for (const auto [total, address] : llvm::zip_equal(totals, addresses)) store(total, address);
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
