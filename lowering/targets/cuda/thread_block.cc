#include "lowering/targets/cuda/thread_block.h"

#include <mlir/Dialect/LLVMIR/NVVMDialect.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

#include "executable/gpu_abi.h"
#include "lowering/codegen/memory_access.h"

namespace tarry::lowering::cuda {
namespace {

namespace LLVM = mlir::LLVM;
namespace NVVM = mlir::NVVM;
namespace arith = mlir::arith;
using gpu::kBlocksWord;
using gpu::kBlockThreads;
using gpu::kFirstArgumentWord;
using gpu::kPiecesWord;
using gpu::kWarpThreads;
using graph::Op;
using mlir::Value;

constexpr unsigned kGlobalSpace = 1;
constexpr unsigned kSharedSpace = 3;
/// Four lanes of the widest dtype.
constexpr int64_t kMailboxBytes = 32;

mlir::Attribute never_unrolled(mlir::MLIRContext* context) {
  const auto unroll = LLVM::LoopUnrollAttr::get(
      context, /*disable=*/mlir::BoolAttr::get(context, true), {}, {}, {}, {}, {}, {});
  return LLVM::LoopAnnotationAttr::get(context, {}, {}, {}, unroll, {}, {}, {}, {}, {}, {}, {}, {},
                                       {}, {}, {});
}

}  // namespace

void register_nvvm(mlir::DialectRegistry& registry) { registry.insert<NVVM::NVVMDialect>(); }

ThreadBlock::ThreadBlock(LaneBuilder& builder, llvm::StringRef name, size_t argument_count,
                         mlir::Type index)
    : b_(builder) {
  const mlir::Type pointer = b_.getType<LLVM::LLVMPointerType>(kGlobalSpace);
  const mlir::Type narrow = b_.getI32Type();
  auto function = LLVM::LLVMFuncOp::create(
      b_, name, LLVM::LLVMFunctionType::get(b_.getType<LLVM::LLVMVoidType>(), {pointer, narrow}));
  function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(), b_.getUnitAttr());
  function->setAttr(NVVM::NVVMDialect::getReqntidAttrName(),
                    b_.getDenseI32ArrayAttr(kBlockThreads));
  // Left to itself, ptxas spills a few registers to fit one more block on a processor.
  function->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(), b_.getI32IntegerAttr(1));
  function_ = function;
  mlir::Block* entry = function.addEntryBlock(b_);
  b_.setInsertionPointToEnd(entry);
  b_.setInsertionPoint(LLVM::ReturnOp::create(b_, mlir::ValueRange()));

  thread_ = b_.resize(NVVM::ThreadIdXOp::create(b_, narrow), index);
  const Value block = NVVM::BlockIdXOp::create(b_, narrow);
  const Value row =
      find_row(entry->getArgument(0), entry->getArgument(1), block, gpu::row_words(argument_count));
  const auto word = [&](int number) {
    return emit_word_load(b_, row, number, b_.getI64Type(), /*aligned=*/true);
  };
  const Value blocks = word(kBlocksWord);
  pieces_ = b_.resize(word(kPiecesWord), index);
  blocks_ = b_.resize(b_.apply(Op::ShiftRight, {blocks, b_.integer(32)}), index);
  first_piece_ = b_.resize(b_.apply(Op::Sub, {block, b_.resize(blocks, narrow)}), index);
  words_ = LLVM::GEPOp::create(b_, pointer, b_.getI64Type(), row, b_.integer(kFirstArgumentWord));
}

void ThreadBlock::for_each_piece(llvm::function_ref<void(Value)> body) {
  auto loop = mlir::scf::ForOp::create(b_, first_piece_, pieces_, blocks_);
  // The body is unrolled as far as it should be, and most blocks go round once.
  loop->setAttr("loop_annotation", never_unrolled(b_.getContext()));
  const mlir::OpBuilder::InsertionGuard guard(b_);
  b_.setInsertionPointToStart(loop.getBody());
  body(loop.getInductionVar());
}

// A binary search for the last row that starts at or before this block. A lone row is not read.
Value ThreadBlock::find_row(Value table, Value rows, Value block, int64_t row_words) {
  const mlir::Type narrow = rows.getType();
  const Value one = b_.integer(narrow, 1);
  auto search = mlir::scf::WhileOp::create(b_, mlir::TypeRange{table.getType(), narrow},
                                           mlir::ValueRange{table, rows}, nullptr, nullptr);
  const mlir::OpBuilder::InsertionGuard guard(b_);
  b_.setInsertionPointToEnd(search.getBeforeBody());
  mlir::scf::ConditionOp::create(
      b_, b_.apply(Op::Lt, b_.getI1Type(), {one, search.getBeforeArguments()[1]}),
      search.getBeforeArguments());

  b_.setInsertionPointToEnd(search.getAfterBody());
  const Value first = search.getAfterArguments()[0];
  const Value count = search.getAfterArguments()[1];
  const Value half = arith::ShRUIOp::create(b_, count, one);
  const Value middle =
      LLVM::GEPOp::create(b_, table.getType(), b_.getI64Type(), first,
                          b_.apply(Op::Mul, {half, b_.integer(narrow, row_words)}));
  const Value has_started =
      b_.apply(Op::Le, b_.getI1Type(),
               {emit_word_load(b_, middle, kBlocksWord, narrow, /*aligned=*/true), block});
  mlir::scf::YieldOp::create(
      b_, mlir::ValueRange{arith::SelectOp::create(b_, has_started, middle, first),
                           b_.apply(Op::Sub, {count, half})});
  return search.getResult(0);
}

Value ThreadBlock::allocate_shared(int64_t bytes) {
  mlir::ImplicitLocOpBuilder outside(b_.getLoc(), function_);
  auto array = LLVM::GlobalOp::create(outside, LLVM::LLVMArrayType::get(b_.getI8Type(), bytes),
                                      /*isConstant=*/false, LLVM::Linkage::Internal,
                                      mlir::SymbolTable::getSymbolName(function_).str() +
                                          "_shared_" + std::to_string(shared_arrays_++),
                                      mlir::Attribute(), kMailboxBytes, kSharedSpace);
  return LLVM::AddressOfOp::create(b_, array);
}

void ThreadBlock::synchronize(int64_t group) {
  if (group > kWarpThreads) {
    NVVM::Barrier0Op::create(b_);
  } else {
    NVVM::SyncWarpOp::create(b_, b_.integer(b_.getI32Type(), -1));
  }
}

/// The value of the thread in this warp whose number differs in the bit `distance`.
Value ThreadBlock::exchange(Value value, int64_t distance) {
  const mlir::Type narrow = b_.getI32Type();
  const mlir::Type type = value.getType();
  if (LaneBuilder::lanes_of(value) > 0) {
    const auto lanes =
        llvm::map_to_vector(mlir::vector::ToElementsOp::create(b_, value).getResults(),
                            [&](Value lane) { return exchange(lane, distance); });
    return mlir::vector::FromElementsOp::create(b_, type, lanes);
  }
  if (type.getIntOrFloatBitWidth() == 64) {
    const Value halves = LLVM::BitcastOp::create(b_, LaneBuilder::with_lanes(narrow, 2), value);
    return LLVM::BitcastOp::create(b_, type, exchange(halves, distance));
  }
  if (type.getIntOrFloatBitWidth() < 32) {
    return b_.resize(exchange(b_.resize(value, narrow), distance), type);
  }
  return NVVM::ShflOp::create(b_, type, b_.integer(narrow, -1), value, b_.integer(narrow, distance),
                              b_.integer(narrow, kWarpThreads - 1), NVVM::ShflKind::bfly,
                              mlir::UnitAttr());
}

Value ThreadBlock::combine(Op combiner, Value value, int64_t first, int64_t last) {
  for (; first < std::min<int64_t>(last, kWarpThreads); first *= 2) {
    value = b_.apply(combiner, {value, exchange(value, first)});
  }
  return first < last ? combine_warps(combiner, value, first, last) : value;
}

Value ThreadBlock::combine_warps(Op combiner, Value value, int64_t first, int64_t last) {
  if (!mailboxes_) mailboxes_ = allocate_shared(kBlockThreads * kMailboxBytes);
  const int lanes = LaneBuilder::lanes_of(value);
  const auto mailbox_of = [&](Value thread) {
    return Elements{.pointer = mailboxes_,
                    .type = mlir::getElementTypeOrSelf(value),
                    .position = b_.apply(Op::Mul, {thread, index(std::max(lanes, 1))}),
                    .consecutive = lanes,
                    .aligned = true};
  };
  emit_store(b_, value, mailbox_of(thread_));
  synchronize(last);
  const Value lowest = arith::AndIOp::create(b_, thread_, index(~(last - first)));
  Value total = emit_load(b_, mailbox_of(lowest));
  for (int64_t other = first; other < last; other += first) {
    total = b_.apply(combiner,
                     {total, emit_load(b_, mailbox_of(b_.apply(Op::Add, {lowest, index(other)})))});
  }
  // The next value to be combined goes into the same mailboxes.
  synchronize(last);
  return total;
}

}  // namespace tarry::lowering::cuda
