// A library op takes the first of three ways that is open: a thunk as it is, a thunk on operands
// that are widened to float32, or its expansion. A back end may prefer that for thin ops.

#include <algorithm>
#include <array>

#include <mlir/IR/PatternMatch.h>

#include "lowering/backend.h"
#include "lowering/transforms/legalize/expansions.h"
#include "lowering/transforms/legalize/tensor_builder.h"
#include "lowering/transforms/passes.h"
#include "mlir_dialect/calls.h"

namespace tarry::lowering {
namespace {

using mlir::Value;

bool is_half(Value value) { return graph::is_half(ir::type_of(value).dtype); }

/// A transposed or broadcast view stays a view, of its base in float32.
Value widened(TensorBuilder& b, Value value) {
  const ir::Access read = ir::access_to(value);
  if (read.offset || read.layout.numel() < ir::type_of(read.tensor).numel())
    return b.convert(value, kFloat32);
  return b.view(b.convert(read.tensor, kFloat32), read.layout);
}

void run_in_float32(mlir::Operation* op) {
  TensorBuilder before(op);
  for (mlir::OpOperand& operand : op->getOpOperands()) {
    if (is_half(operand.get())) operand.set(widened(before, operand.get()));
  }
  TensorBuilder after(op->getNextNode());
  for (Value result : op->getResults()) {
    if (!is_half(result)) continue;
    const graph::Type narrow = ir::type_of(result);
    result.setType(ir::tensor_type(op->getContext(), {.dtype = kFloat32, .sizes = narrow.sizes}));
    const Value rounded = after.convert(result, narrow.dtype);
    result.replaceAllUsesExcept(rounded, rounded.getDefiningOp());
  }
}

/// TensorFloat-32 holds any 16-bit float exactly, so a widened convolution keeps its tensor cores.
void allow_tf32(ir::ConvolutionOp op, const Backend& backend) {
  graph::Convolution form = op.getConvolution();
  form.precision.tf32 = true;
  graph::Call call = ir::call_of(op);
  call.attributes = graph::to_named(form);
  if (backend.accepts(call)) op.setOptionsAttr(ir::to_dictionary(op.getContext(), call.attributes));
}

/// Such as many points by a rotation, or a long dot product. A tile would be mostly idle on it,
/// where a kernel runs its lanes along the long side or the batch.
bool is_thin(mlir::Operation* matmul) {
  constexpr int64_t kTiny = 4;
  constexpr int64_t kLeastProducts = 1 << 16;
  const graph::Type lhs = ir::type_of(matmul->getOperand(0));
  const int64_t columns = ir::type_of(matmul->getResult(0)).sizes.back();
  std::array sides = {lhs.sizes[lhs.sizes.size() - 2], lhs.sizes.back(), columns};
  std::ranges::sort(sides);
  return sides[1] <= kTiny && lhs.numel() * columns >= kLeastProducts;
}

/// A transposed convolution from many filters to a few channels, as in a decoder's last layer. Its
/// tiles would have lanes for the channels alone, where the expansion's have them for every tap.
/// That stores each tap's share, which is worth less memory the more channels there are.
bool makes_few_channels(mlir::Operation* convolution) {
  constexpr int64_t kMostChannels = 4;
  constexpr int64_t kLeastFilters = 16;
  constexpr int64_t kMostAdditions = 256;
  constexpr int64_t kMostGrowth = 4;
  using graph::Convolution;
  const Convolution form = mlir::cast<ir::ConvolutionOp>(convolution).getConvolution();
  const auto& [image, weight, output] = form.sizes;
  const int64_t taps = graph::product(weight, 2, weight.size());
  const int64_t shares = graph::numel(output) / weight[0] * image[1] * taps;
  return form.computed == Convolution::kImage && weight[1] <= kMostChannels &&
         weight[0] / form.groups >= kLeastFilters &&
         taps <= kMostAdditions * graph::numel(taps_that_lie_apart(form)) &&
         shares * weight[1] <= kMostGrowth * (graph::numel(image) + graph::numel(output));
}

/// `is_better` may pick ops that a thunk would take.
template <typename Op, typename Expand>
void expand_all(mlir::func::FuncOp function, const Backend& backend, Expand expansion,
                bool (*is_better)(mlir::Operation*) = nullptr) {
  for (Op op : llvm::to_vector(function.getOps<Op>())) {
    const graph::Call call = ir::call_of(op);
    const bool has_thunk = backend.accepts(call) || backend.accepts(call.widened());
    if (has_thunk && (is_better == nullptr || !is_better(op))) continue;
    mlir::IRRewriter(op).replaceOp(op, expansion(op));
  }
}

}  // namespace

mlir::LogicalResult expand(mlir::func::FuncOp function, const Backend& backend,
                           int64_t block_queries, bool thin_ops) {
  expand_all<ir::AttentionOp>(
      function, backend, [&](ir::AttentionOp op) { return expand_attention(op, block_queries); });
  expand_all<ir::ConvolutionOp>(function, backend, expand_convolution,
                                thin_ops ? makes_few_channels : nullptr);
  // These come last, because the other expansions make more of them.
  expand_all<ir::MatmulOp>(function, backend, expand_matmul, thin_ops ? is_thin : nullptr);
  return mlir::success();
}

mlir::LogicalResult widen(mlir::func::FuncOp function, const Backend& backend) {
  for (auto op : function.getOps<ir::LibraryOpInterface>()) {
    if (!is_half(op->getOperand(0))) continue;
    // A GPU has no thunk for sorts and scans, and its kernels for them take any dtype.
    const graph::Call call = ir::call_of(op);
    if (backend.accepts(call) || !backend.accepts(call.widened())) continue;
    run_in_float32(op);
    if (auto convolution = mlir::dyn_cast<ir::ConvolutionOp>(*op)) allow_tf32(convolution, backend);
  }
  return mlir::success();
}

}  // namespace tarry::lowering
