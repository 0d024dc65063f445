// The logits of a language model are its largest tensor, and are only ever read along their rows:
//
//   logits = x w            for each block of rows b:
//   g = f(logits)      ->     g = f(x[b] w)
//   dx = g w^T                dx[b] = g w^T
//   dw = x^T g                dw += x[b]^T g
//
// No FLOP is added. region.cc finds `f` from the graph's structure, and this file writes the
// blocks.
//
// The shapes decide whether to do this, and a memory limit does not. Blocks change the order of a
// gradient's sum, and a limit must change no bit.

#include <numeric>

#include <mlir/IR/Matchers.h>

#include "graph/logits.h"
#include "lowering/transforms/legalize/tensor_builder.h"
#include "lowering/transforms/matching.h"
#include "lowering/transforms/passes.h"
#include "lowering/transforms/row_blocks/region.h"
#include "mlir_dialect/annotations.h"

namespace tarry::lowering {
namespace {

using graph::Layout;
using graph::Op;
using graph::Span;
using mlir::Operation;
using mlir::Value;
using row_blocks::Region;
using Role = Region::Role;

Dims sizes_of(Value value) { return ir::type_of(value).sizes; }

/// The region has found that those indices are a box.
Layout box(const Layout& layout, Span indices) {
  return row_blocks::box_of(layout, indices).value_or(layout);
}

Layout box(Value value, Span elements) { return box(Layout::dense(sizes_of(value)), elements); }

Span scaled(Span span, int64_t factor) { return {span.begin * factor, span.end * factor}; }

class BlockWriter {
 public:
  explicit BlockWriter(Region region)
      : region_(std::move(region)), last_(region_.members.back().first), b_(last_) {}

  void run() {
    for (const auto& [op, member] : region_.members) {
      if (member.role == Role::Total) start_total(op);
    }
    for (block_ = 0; block_ < region_.blocks(); ++block_) {
      pieces_.clear();
      for (const auto& [op, member] : region_.members) add(op, member);
    }
    for (const auto& [op, whole] : wholes_) {
      Value replaced = whole.replaced;
      replaced.replaceUsesWithIf(
          b_.convert(b_.reshape(whole.value, sizes_of(replaced)), ir::type_of(replaced).dtype),
          [&](mlir::OpOperand& use) { return !is_member(use.getOwner()); });
    }
    for (const auto& [op, whole] : wholes_) {
      // What the total has passed over is dead, and must not keep the op alive.
      if (Value result = op->getResult(0); result != whole.replaced)
        result.replaceAllUsesWith(b_.constant(ir::type_of(result).dtype, 0, sizes_of(result)));
    }
    for (Operation* follower : region_.followers) follower->moveBefore(last_);
  }

 private:
  /// A result that other ops read, as far as the blocks have made it.
  struct Whole {
    Value value;
    Value replaced;
  };

  bool is_member(Operation* op) const { return region_.members.contains(op); }

  /// A matmul's terms are summed in float32, and so go straight into a gradient of that dtype. If
  /// there is one already, they are added to it.
  void start_total(Operation* op) {
    Whole& whole = wholes_[op] = {.replaced = op->getResult(0)};
    if (!mlir::isa<ir::MatmulOp>(op)) return;
    const Dtype sums = graph::widened(ir::type_of(whole.replaced).dtype);
    if (ir::MapOp cast = sole_reader(whole.replaced, Op::Convert);
        cast && ir::type_of(cast).dtype == sums)
      whole.replaced = cast;
    ir::MapOp sum = sole_reader(whole.replaced, Op::Add);
    if (!sum || ir::type_of(sum).dtype != sums) return;
    const ir::Access earlier = ir::access_to(sum.getInputs()[0]);
    Operation* maker = earlier.tensor.getDefiningOp();
    if (earlier.is_whole() &&
        (maker == nullptr || maker->isBeforeInBlock(region_.members.front().first)))
      whole = {.value = b_.reshape(earlier.tensor, sizes_of(op->getResult(0))), .replaced = sum};
  }

  void add(Operation* op, const Region::Member& member) {
    const Span span = member.bounds.block(block_);
    const Value result = op->getResult(0);
    if (member.role == Role::Total) {
      const Value term = term_of(op, span);
      Value& total = wholes_[op].value;
      total = total ? b_.map(Op::Add, {total, term}) : term;
      return;
    }
    const Value made = pieces_[{result, span.begin, span.end}] = rows_of(op, member.role, span);
    if (llvm::all_of(op->getUsers(), [&](Operation* user) { return is_member(user); })) return;
    Whole& whole = wholes_[op];
    if (block_ == 0)
      whole = {.value = b_.constant(ir::type_of(result).dtype, 0, sizes_of(result)),
               .replaced = result};
    whole.value = b_.update(whole.value, box(result, span), made);
  }

  Value term_of(Operation* op, Span terms) {
    if (auto reduce = mlir::dyn_cast<ir::ReduceOp>(op)) {
      Value input = piece(reduce.getInput(), scaled(terms, reduce.getSpace().inner));
      // The kernel that makes the rows can sum each of them.
      if (reduce.getSpace().inner == 1) input = b_.reduce(Op::Sum, input, reduce.getLast() - 1);
      return copy_of(op, {input}, sizes_of(reduce));
    }
    auto matmul = mlir::cast<ir::MatmulOp>(op);
    const Value lhs = matmul.getLhs();
    const Value columns = is_member(lhs.getDefiningOp())
                              ? piece(lhs, scaled(terms, sizes_of(lhs)[0]))
                              : b_.slice(lhs, 1, terms.begin, terms.end - terms.begin);
    const Value term =
        copy_of(op, {columns, piece(matmul.getRhs(), scaled(terms, sizes_of(matmul)[1]))},
                sizes_of(matmul));
    return with_type(term,
                     {.dtype = graph::widened(ir::type_of(term).dtype), .sizes = sizes_of(term)});
  }

  /// Some of the elements of an op's result.
  Value rows_of(Operation* op, Role role, Span span) {
    const Value result = op->getResult(0);
    if (auto view = mlir::dyn_cast<ir::ViewOp>(op)) {
      const Layout whole = view.getLayout().getValue();
      Layout layout = role == Role::Columns ? box(whole.transposed(0, 1), span).transposed(0, 1)
                                            : box(whole, span);
      return view_of_part(view.getBase(), layout);
    }
    if (auto update = mlir::dyn_cast<ir::UpdateOp>(op)) {
      const Layout whole = update.getLayout().getValue();
      const row_blocks::Bounds& bounds = region_.members.find(op)->second.bounds;
      const Span written = bounds.through(whole).value_or(bounds).block(block_);
      Layout layout = box(whole, written);
      layout.offset -= span.begin;
      return b_.update(piece(update.getBase(), span), layout, piece(update.getValues(), written));
    }
    const int64_t count = ir::type_of(result).numel();
    llvm::SmallVector<Value> operands;
    for (mlir::OpOperand& use : op->getOpOperands()) {
      const bool is_weight = mlir::isa<ir::MatmulOp>(op) && use.getOperandNumber() == 1;
      operands.push_back(is_weight ? use.get()
                                   : piece(use.get(), in_proportion(span, count, use.get())));
    }
    if (auto scatter = mlir::dyn_cast<ir::ScatterOp>(op); scatter && is_one_hot(scatter)) {
      const Value is_hit = b_.map(Op::Eq, {b_.iota({sizes_of(result).back()}), operands[1]});
      const Value zero = b_.constant(ir::type_of(result).dtype, 0);
      return b_.map(Op::Where, {is_hit, operands[2], zero});
    }
    return copy_of(op, operands, box(result, span).sizes);
  }

  /// The gradient of picking one element of each row. As a map, it needs no buffer.
  static bool is_one_hot(ir::ScatterOp scatter) {
    const Dims picked = sizes_of(scatter.getIndex());
    return scatter.getAxis() + 1 == picked.size() && picked.back() == 1 &&
           mlir::matchPattern(scatter.getBase(), mlir::m_PosZeroFloat());
  }

  /// The same rows of an operand, where the result has `count` elements.
  static Span in_proportion(Span span, int64_t count, Value operand) {
    const int64_t own = ir::type_of(operand).numel();
    const int64_t common = std::gcd(own, count);
    return scaled({span.begin / (count / common), span.end / (count / common)}, own / common);
  }

  /// Some of the elements of any value. A wide one from outside the region, such as a one-hot
  /// encoding, is computed here, so that it is not stored whole either.
  Value piece(Value value, Span span) {
    if (const Value known = pieces_.lookup({value, span.begin, span.end})) return known;
    const Value made = new_piece(value, span);
    return pieces_[{value, span.begin, span.end}] = made;
  }

  /// Whether any of its rows are best computed from those of its operands.
  bool is_computed_in_parts(Value value) const {
    Operation* op = value.getDefiningOp();
    auto reduce = mlir::dyn_cast_if_present<ir::ReduceOp>(op);
    const bool sums_rows = reduce && reduce.getSpace().inner == 1 && !is_member(op);
    auto map = mlir::dyn_cast_if_present<ir::MapOp>(op);
    return (sums_rows || (map && !may_be_epilogue(map))) && region_.is_wide(op->getOperand(0));
  }

  /// Reads `base` through a layout that stays within this block.
  Value view_of_part(Value base, Layout layout) {
    Span part = layout.span();
    if (!is_computed_in_parts(base) || !row_blocks::box_of(Layout::dense(sizes_of(base)), part)) {
      const auto member = region_.members.find(base.getDefiningOp());
      if (member == region_.members.end()) return b_.view(base, layout);
      part = member->second.bounds.block(block_);
    }
    layout.offset -= part.begin;
    return b_.view(piece(base, part), layout);
  }

  Value new_piece(Value value, Span span) {
    if (is_computed_in_parts(value)) return rows_of(value.getDefiningOp(), Role::Rows, span);
    if (value.getDefiningOp<ir::EmptyOp>())
      return b_.constant(ir::type_of(value).dtype, 0, box(value, span).sizes);
    auto view = value.getDefiningOp<ir::ViewOp>();
    if (view && !view.getOffset()) return rows_of(view, Role::Rows, span);
    return view_of_part(value, box(value, span));
  }

  static Value with_type(Value value, const graph::Type& type) {
    value.setType(ir::tensor_type(value.getContext(), type));
    return value;
  }

  Value copy_of(Operation* op, mlir::ValueRange operands, const Dims& sizes) {
    Operation* copy = mlir::OpBuilder(last_).clone(*op);
    copy->setOperands(operands);
    return with_type(copy->getResult(0),
                     {.dtype = ir::type_of(op->getResult(0)).dtype, .sizes = sizes});
  }

  Region region_;
  /// The blocks are written before it.
  Operation* last_;
  TensorBuilder b_;
  size_t block_ = 0;
  /// Those of this block, by their value and their span.
  llvm::DenseMap<std::tuple<Value, int64_t, int64_t>, Value> pieces_;
  llvm::MapVector<Operation*, Whole> wholes_;
};

}  // namespace

mlir::LogicalResult block_rows(mlir::func::FuncOp function, int64_t least_rows) {
  const auto may_be_head = [&](ir::MatmulOp matmul) {
    const Dims lhs = sizes_of(matmul.getLhs());
    return graph::may_make_logits(lhs, sizes_of(matmul.getRhs())) && lhs[0] >= 2 * least_rows;
  };
  if (llvm::none_of(function.getOps<ir::MatmulOp>(), may_be_head)) return mlir::success();
  if (mlir::failed(compose_views(function))) return mlir::failure();

  llvm::DenseSet<Operation*> written;
  for (ir::MatmulOp matmul : llvm::filter_to_vector(function.getOps<ir::MatmulOp>(), may_be_head)) {
    if (written.contains(matmul)) continue;
    std::optional<Region> region = Region::around(matmul, least_rows);
    if (!region) continue;
    const auto members = llvm::to_vector(llvm::make_first_range(region->members));
    written.insert_range(members);
    BlockWriter(std::move(*region)).run();
    for (Operation* member : llvm::reverse(members)) member->erase();
  }
  ir::erase_dead_ops(function);
  return mlir::success();
}

}  // namespace tarry::lowering
