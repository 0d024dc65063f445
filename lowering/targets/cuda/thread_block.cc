#include "lowering/targets/cuda/thread_block.h"

#include <mlir/Dialect/LLVMIR/NVVMDialect.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

#include "lowering/codegen/memory_access.h"
#include "lowering/targets/cuda/half_instructions.h"
#include "mlir_dialect/types.h"

namespace tarry::lowering::cuda {
namespace {

namespace LLVM = mlir::LLVM;
namespace NVVM = mlir::NVVM;
namespace arith = mlir::arith;
using gpu::kBlocksWord;

using gpu::kFirstArgumentWord;
using gpu::kPiecesWord;
using gpu::kWarpThreads;
using graph::Op;
using mlir::Value;

constexpr unsigned kGlobalSpace = 1;
constexpr unsigned kSharedSpace = 3;
/// Eight lanes of the widest dtype.
constexpr int64_t kSharedAlignment = 64;

mlir::Attribute never_unrolled(mlir::MLIRContext* context) {
  const auto unroll = LLVM::LoopUnrollAttr::get(
      context, /*disable=*/mlir::BoolAttr::get(context, true), {}, {}, {}, {}, {}, {});
  return LLVM::LoopAnnotationAttr::get(context, {}, {}, {}, unroll, {}, {}, {}, {}, {}, {}, {}, {},
                                       {}, {}, {});
}

}  // namespace

void register_nvvm(mlir::DialectRegistry& registry) { registry.insert<NVVM::NVVMDialect>(); }

ThreadBlock::ThreadBlock(LaneBuilder& builder, llvm::StringRef name, size_t argument_count,
                         mlir::Type index, int64_t threads)
    : b_(builder), threads_(threads) {
  b_.half_instructions = &kHalfInstructions;
  const mlir::Type pointer = b_.getType<LLVM::LLVMPointerType>(kGlobalSpace);
  const mlir::Type narrow = b_.getI32Type();
  auto function = LLVM::LLVMFuncOp::create(
      b_, name, LLVM::LLVMFunctionType::get(b_.getType<LLVM::LLVMVoidType>(), {pointer, narrow}));
  function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(), b_.getUnitAttr());
  function->setAttr(NVVM::NVVMDialect::getReqntidAttrName(),
                    b_.getDenseI32ArrayAttr(static_cast<int32_t>(threads)));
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

void ThreadBlock::favor_occupancy() {
  function_->removeAttr(NVVM::NVVMDialect::getMinctasmAttrName());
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

Value ThreadBlock::dynamic_shared() { return allocate_shared(0); }

Value ThreadBlock::allocate_shared(int64_t bytes) {
  mlir::ImplicitLocOpBuilder outside(b_.getLoc(), function_);
  auto array = LLVM::GlobalOp::create(outside, LLVM::LLVMArrayType::get(b_.getI8Type(), bytes),
                                      /*isConstant=*/false,
                                      bytes > 0 ? LLVM::Linkage::Internal : LLVM::Linkage::External,
                                      mlir::SymbolTable::getSymbolName(function_).str() +
                                          "_shared_" + std::to_string(shared_arrays_++),
                                      mlir::Attribute(), kSharedAlignment, kSharedSpace);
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
  for (int64_t bit = first; bit < std::min<int64_t>(last, kWarpThreads); bit *= 2) {
    value = b_.apply(combiner, {value, exchange(value, bit)});
  }
  return last > std::max<int64_t>(first, kWarpThreads) ? combine_warps(combiner, value, first, last)
                                                       : value;
}

// By now the threads of a warp that differ only from `first` on agree, so the lowest of them posts.
Value ThreadBlock::combine_warps(Op combiner, Value value, int64_t first, int64_t last) {
  const int lanes = LaneBuilder::lanes_of(value);
  const mlir::Type element = mlir::getElementTypeOrSelf(value);
  const int64_t posts = std::min<int64_t>(first, kWarpThreads);
  const int64_t bytes =
      threads_ / kWarpThreads * posts * std::max(lanes, 1) * ir::element_bytes(element);
  Value& mailboxes = mailboxes_[bytes];
  if (!mailboxes) mailboxes = allocate_shared(bytes);
  const auto mailbox = [&](Value number, Value mask = {}) {
    return Elements{.pointer = mailboxes,
                    .type = element,
                    .position = b_.apply(Op::Mul, {number, index(std::max(lanes, 1))}),
                    .consecutive = lanes,
                    .aligned = true,
                    .mask = mask};
  };
  Value warp = thread_;
  const Value lane = b_.take_digit(warp, index(kWarpThreads));
  const auto number_in = [&](Value some_warp) {
    return b_.apply(Op::Add, {b_.apply(Op::Mul, {some_warp, index(posts)}),
                              b_.apply(Op::And, {lane, index(posts - 1)})});
  };
  const Value is_lowest =
      posts < kWarpThreads ? b_.apply(Op::Lt, b_.getI1Type(), {lane, index(posts)}) : Value();
  emit_store(b_, value, mailbox(number_in(warp), is_lowest));
  synchronize(last);

  const int64_t apart = std::max<int64_t>(first / kWarpThreads, 1);
  const int64_t warps = last / kWarpThreads;
  const Value lowest = number_in(b_.apply(Op::And, {warp, index(~(warps - apart))}));
  Value total = emit_load(b_, mailbox(lowest));
  for (int64_t other = apart; other < warps; other += apart) {
    const Value number = b_.apply(Op::Add, {lowest, index(other * posts)});
    total = b_.apply(combiner, {total, emit_load(b_, mailbox(number))});
  }
  // The next value to be combined goes into the same mailboxes.
  synchronize(last);
  return total;
}

}  // namespace tarry::lowering::cuda
