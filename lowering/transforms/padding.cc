// A GPU's fastest matmuls read and write 16 bytes at a time, and need each row to start at such a
// multiple. A vocabulary of 50,257 does not give that. So a temporary with such rows gets a gap
// after each, which nothing writes or reads.

#include "graph/matrix_layout.h"
#include "lowering/backend.h"
#include "lowering/transforms/passes.h"
#include "mlir_dialect/annotations.h"
#include "mlir_dialect/calls.h"

namespace tarry::lowering {
namespace {

using graph::Layout;
using mlir::Value;

constexpr int64_t kNeededBytes = 16;
/// Long rows start on a line of the cache.
constexpr int64_t kLineBytes = 128;
/// In multiplications. A smaller matmul is over before a copy would be.
constexpr int64_t kLeastWork = int64_t{1} << 24;

/// A tensor's elements as rows with gaps.
struct Rows {
  mlir::RankedTensorType type;
  Layout layout;

  /// Nothing if rows of that length need no gaps, or do not make up the tensor.
  static std::optional<Rows> of(Value tensor, int64_t length) {
    const int64_t bytes = ir::element_bytes(tensor.getType());
    const int64_t count = ir::type_of(tensor).numel();
    if (length * bytes % kNeededBytes == 0 || length * bytes < kNeededBytes || count == length ||
        count % length != 0)
      return std::nullopt;
    const int64_t unit = length * bytes > 8 * kLineBytes ? kLineBytes : kNeededBytes;
    const auto leading = static_cast<int64_t>(llvm::alignTo(length, unit / bytes));
    return Rows{
        .type =
            mlir::cast<mlir::RankedTensorType>(tensor.getType()).clone({count / length, leading}),
        .layout = {.sizes = {count / length, length}, .strides = {leading, 1}}};
  }
};

class Padder {
 public:
  explicit Padder(const Backend& backend) : backend_(backend) {}

  void pad(ir::CustomCallOp matmul) {
    const graph::Call call = matmul.getCall();
    const Layout& result = call.results[0].layout;
    const bool on_tensor_cores =
        graph::is_half(call.operands[0].dtype) || call.get<graph::Precision>().tf32;
    if (!on_tensor_cores || result.numel() * call.operands[0].layout.sizes.back() < kLeastWork)
      return;
    for (const unsigned operand : {0, 1}) pad_operand(matmul, operand);
    if (matmul.getBases().empty() && result.rank() == 2) pad_result(matmul, result.sizes[1]);
  }

 private:
  /// The kernel that computes an operand writes the gaps into it, at no cost.
  void pad_operand(ir::CustomCallOp matmul, unsigned operand) {
    const ir::Access read = matmul.getInputAccesses()[operand];
    const int64_t length = graph::as_matrix(read.layout)->leading;
    const std::optional<Rows> rows = Rows::of(read.tensor, length);
    if (!rows || !can_read(matmul, operand, *rows)) return;
    Value& padded = padded_[{read.tensor, length}];
    if (!padded) {
      // A batch must not cost a copy of its data set.
      if (2 * read.layout.numel() < rows->layout.numel()) return;
      mlir::ImplicitLocOpBuilder b(matmul.getLoc(), matmul);
      if (read.tensor.getDefiningOp<ir::FusibleOpInterface>())
        b.setInsertionPointAfterValue(read.tensor);
      const Value empty = ir::EmptyOp::create(b, rows->type);
      const Value values = ir::ViewOp::create(b, read.tensor, Layout::dense(rows->layout.sizes));
      padded =
          ir::UpdateOp::create(b, empty, values, b.getAttr<ir::LayoutAttr>(rows->layout), Value());
    }
    redirect(matmul, operand, padded, *rows);
  }

  /// Readers that cannot step over the gaps share a copy without them.
  void pad_result(ir::CustomCallOp matmul, int64_t length) {
    Value result = matmul.getResult(0);
    const std::optional<Rows> rows = Rows::of(result, length);
    graph::Call call = matmul.getCall();
    if (rows) call.results[0].layout = rows->layout;
    if (!rows || !backend_.accepts(call)) return;

    mlir::ImplicitLocOpBuilder b(matmul.getLoc(), matmul);
    const Value padded = ir::CustomCallOp::create(b, mlir::TypeRange(rows->type), call,
                                                  matmul.getInputAccesses(), mlir::ValueRange())
                             .getResult(0);
    const auto view_as = [&](const Dims& sizes) -> Value {
      const std::optional<Layout> layout = rows->layout.reshaped(sizes);
      return layout ? ir::ViewOp::create(b, padded, *layout) : Value();
    };
    const Value all = view_as(ir::type_of(result).sizes);
    for (mlir::OpOperand& use : llvm::make_early_inc_range(result.getUses())) {
      mlir::Operation* user = use.getOwner();
      if (auto view = mlir::dyn_cast<ir::ViewOp>(user)) {
        const std::optional<Layout> layout = compose(rows->layout, view.getLayout().getValue());
        if (!layout || view.getOffset() || !llvm::all_of(view->getUses(), only_reads)) continue;
        view.setLayoutAttr(b.getAttr<ir::LayoutAttr>(*layout));
        use.set(padded);
      } else if (auto next = mlir::dyn_cast<ir::CustomCallOp>(user)) {
        const unsigned operand = use.getOperandNumber();
        if (can_read(next, operand, *rows)) redirect(next, operand, padded, *rows);
      } else if (all && only_reads(use)) {
        use.set(all);
      }
    }
    if (!result.use_empty()) {
      const Value values = view_as(rows->layout.sizes);
      const Value empty = ir::EmptyOp::create(b, result.getType());
      result.replaceAllUsesWith(ir::UpdateOp::create(
          b, empty, values, b.getAttr<ir::LayoutAttr>(Layout::dense(rows->layout.sizes)), Value()));
    }
    matmul.erase();
  }

  static bool only_reads(mlir::OpOperand& use) {
    auto op = mlir::dyn_cast<ir::FusibleOpInterface>(use.getOwner());
    return op && op.getTiedOperand(0) != &use;
  }

  bool can_read(ir::CustomCallOp user, unsigned operand, const Rows& rows) const {
    if (operand >= user.getInputs().size()) return false;
    ir::Access read = user.getInputAccesses()[operand];
    const std::optional<Layout> layout = compose(rows.layout, read.layout);
    if (!layout || read.offset) return false;
    read.layout = *layout;
    graph::Call call = user.getCall();
    call.operands[operand] = ir::buffer_of(read);
    return backend_.accepts(call);
  }

  static void redirect(ir::CustomCallOp user, unsigned operand, Value padded, const Rows& rows) {
    const Layout layout = *compose(rows.layout, user.getInputAccesses()[operand].layout);
    llvm::SmallVector<mlir::Attribute> layouts(user.getLayouts().getValue());
    layouts[operand] = ir::LayoutAttr::get(user.getContext(), layout);
    user.setLayoutsAttr(mlir::ArrayAttr::get(user.getContext(), layouts));
    user.setOperand(operand, padded);
  }

  const Backend& backend_;
  /// By a tensor and the length of its rows.
  llvm::DenseMap<std::pair<Value, int64_t>, Value> padded_;
};

}  // namespace

mlir::LogicalResult pad_rows(mlir::func::FuncOp function, const Backend& backend) {
  Padder padder(backend);
  for (ir::CustomCallOp call : llvm::to_vector(function.getOps<ir::CustomCallOp>())) {
    if (graph::op_named(call.getCallee()) == graph::Op::Matmul) padder.pad(call);
  }
  ir::erase_dead_ops(function);
  return mlir::success();
}

}  // namespace tarry::lowering
