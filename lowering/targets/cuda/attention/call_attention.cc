// The graph's attention has no log-sum-exp, since the expansion needs none and a graph is the same
// for every target. So this stage finds the forward call of each backward one by its operands.

#include "lowering/targets/cuda/attention/call_attention.h"

#include <array>
#include <vector>

#include "graph/attention.h"
#include "graph/flash_attention.h"
#include "lowering/targets/cuda/attention/bias.h"
#include "lowering/transforms/placement.h"

namespace tarry::lowering::cuda {
namespace {

using graph::Attention;
using graph::Call;
using graph::FlashAttention;
using graph::Layout;
using graph::Op;
using mlir::Value;

/// Forward and backward each record their own views of a tensor, and their own work on a mask.
bool are_equal(Value a, Value b, int depth = 16) {
  if (a == b) return true;
  mlir::Operation* x = a ? a.getDefiningOp() : nullptr;
  mlir::Operation* y = b ? b.getDefiningOp() : nullptr;
  return depth > 0 && x != nullptr && y != nullptr && x->getName() == y->getName() &&
         (mlir::isa<ir::ViewOp, ir::MapOp>(x) || ir::is_generated(a)) &&
         a.getType() == b.getType() && x->getAttrDictionary() == y->getAttrDictionary() &&
         llvm::equal(x->getOperands(), y->getOperands(),
                     [&](Value p, Value q) { return are_equal(p, q, depth - 1); });
}

/// A forward call, with all that its results depend on.
struct Forward {
  llvm::SmallVector<Value, 8> operands;
  bool causal = false;
  Value output;
  Value statistics;
};

/// What later calls may share with the earlier ones.
struct Shared {
  struct Bias {
    Value mask;
    Dtype dtype;
    Value value;
  };

  std::vector<Forward> forwards;
  /// Every layer of a model makes the same mask again, and a bias may be as large as the scores.
  std::vector<Bias> biases;
};

/// The same layout, with its axes in the order that they have in memory under `order`.
Layout in_memory_order(const Layout& layout, const Layout& order) {
  auto axes = llvm::to_vector(llvm::seq(layout.rank()));
  std::ranges::sort(axes, {}, [&](size_t axis) { return std::pair(-order.strides[axis], axis); });
  Layout sorted;
  for (const size_t axis : axes) {
    sorted.sizes.push_back(layout.sizes[axis]);
    sorted.strides.push_back(layout.strides[axis]);
  }
  return sorted;
}

class Caller : TensorBuilder {
 public:
  Caller(ir::AttentionOp op, const Backend& backend, Shared& shared)
      : TensorBuilder(op), op_(op), backend_(backend), shared_(shared) {}

  /// Leaves the op to its expansion if no thunk takes it. What it wrote by then is dead.
  void run() {
    if (!describe()) return;
    if (op_.getBackward()) {
      backward();
    } else {
      op_.getResult(0).replaceAllUsesWith(forward().output);
    }
    op_.erase();
  }

 private:
  Value mask() {
    const size_t position = Attention{.backward = op_.getBackward()}.mask_operand();
    return position < op_.getNumOperands() ? op_.getOperand(position) : Value();
  }

  /// Whether the op can be a call.
  bool describe() {
    auto scale = op_.getOperand(Attention::kScale).getDefiningOp<ir::ConstantOp>();
    auto rate = op_.getOperand(Attention::kRate).getDefiningOp<ir::ConstantOp>();
    if (!scale || !rate) return false;
    form_ = {.causal = op_.getCausal(),
             .scale_bits = ir::word_of(scale.getElement()),
             .rate_bits = op_.getDrops() ? ir::word_of(rate.getElement()) : 0,
             .query = ir::type_of(op_.getOperand(Attention::kQuery)),
             .key = ir::type_of(op_.getOperand(Attention::kKey)),
             .value = ir::type_of(op_.getOperand(Attention::kValue))};
    const auto takes_unmasked = [&](bool backward) {
      return backend_.accepts(form_.unmasked(backward).call());
    };
    if (form_.drops() && !(takes_unmasked(false) && takes_unmasked(true))) return false;

    if (mask()) set_bias(bias_of(mask(), form_.query.dtype));
    return backend_.accepts(form_.call()) &&
           (!op_.getBackward() || backend_.accepts(backward_form().call()));
  }

  Value bias_of(Value mask, Dtype dtype) {
    for (const Shared::Bias& known : shared_.biases) {
      if (known.dtype == dtype && are_equal(known.mask, mask)) return known.value;
    }
    return shared_.biases.emplace_back(mask, dtype, bias_for(*this, mask, dtype)).value;
  }

  void set_bias(Value bias) {
    inputs_[FlashAttention::kBias] = bias;
    form_.biased = bias != nullptr;
    if (bias) form_.bias = ir::type_of(bias);
  }

  /// A bias that gets a gradient has the shape of that gradient.
  FlashAttention backward_form() {
    FlashAttention form = form_;
    form.backward = true;
    form.bias_gradient = op_.getNumResults() > 3 && !op_.getResult(3).use_empty();
    if (form.bias_gradient) {
      form.bias = {.dtype = (form.biased ? form.bias : form.query).dtype,
                   .sizes = form.score_sizes()};
      form.biased = true;
    }
    return form;
  }

  Value input(const FlashAttention& form, FlashAttention::Operand operand) {
    const graph::Type type = *form.type_of(operand);
    switch (operand) {
      case FlashAttention::kQuery:
      case FlashAttention::kKey:
      case FlashAttention::kValue:
        return op_.getOperand(operand);
      case FlashAttention::kGradient:
        return op_.getOperand(Attention::kGradient);
      case FlashAttention::kBias:
        return inputs_[operand] ? broadcast(inputs_[operand], type.sizes)
                                : constant(type.dtype, 0, type.sizes);
      case FlashAttention::kSeeds:
        // The library counts on from its offset, so successive counters would overlap there.
        return map(Op::Philox, {iota(type.sizes), op_.getOperand(Attention::kSeed),
                                op_.getOperand(Attention::kCounter)});
      case FlashAttention::kOffset:
        return constant(type.dtype, 0, type.sizes);
      case FlashAttention::kQueryCounts:
        return constant(type.dtype, static_cast<double>(form.query.sizes[2]), type.sizes);
      case FlashAttention::kKeyCounts:
        return constant(type.dtype, static_cast<double>(form.key.sizes[2]), type.sizes);
      default:
        return inputs_[operand];
    }
  }

  /// Its inputs are whole values for now. Materialization reads in place those that are views.
  mlir::ResultRange emit(const FlashAttention& form, const Call& call) {
    llvm::SmallVector<ir::Access> inputs;
    for (uint8_t number = 0; number < FlashAttention::kOperandCount; ++number) {
      const FlashAttention::Operand operand{number};
      if (const std::optional<graph::Type> type = form.type_of(operand))
        inputs.push_back({.tensor = input(form, operand), .layout = Layout::dense(type->sizes)});
    }
    const auto types = llvm::map_to_vector(call.results, [&](const Call::Buffer& result) {
      const Dims sizes = in_memory_order(result.layout, result.layout).sizes;
      return mlir::Type(ir::tensor_type(op_.getContext(), {.dtype = result.dtype, .sizes = sizes}));
    });
    mlir::OpBuilder builder(op_);
    return ir::CustomCallOp::create(builder, op_.getLoc(), types, call, inputs, mlir::ValueRange())
        .getResults();
  }

  /// Lays the call's result out as the readers of the op's result want it.
  void place(Call& call, unsigned result) {
    call.results[result].layout = best_layout(op_.getResult(result), [&](const Layout& layout) {
      Call placed = call;
      placed.results[result].layout = layout;
      return backend_.accepts(placed);
    });
  }

  Value is_blind(Value statistics) {
    return map(Op::Lt, {statistics, constant(kFloat32, kBlindBelow)});
  }

  Forward forward() {
    Forward made{.operands = op_.getOperands().take_front(op_.getDrops() ? Attention::kGradient
                                                                         : Attention::kRate),
                 .causal = op_.getCausal()};
    made.operands.push_back(mask());
    if (op_.getBackward()) {
      for (const Forward& earlier : llvm::reverse(shared_.forwards)) {
        if (earlier.causal == made.causal &&
            llvm::equal(earlier.operands, made.operands,
                        [](Value a, Value b) { return are_equal(a, b); }))
          return earlier;
      }
    }

    Call call = form_.call();
    if (!op_.getBackward()) place(call, 0);
    const mlir::ResultRange results = emit(form_, call);
    const Layout& layout = call.results[0].layout;
    Value output = results[0];
    made.statistics = view(results[1], call.results[1].layout);
    if (form_.biased) {
      const Layout of_rows = call.results[1].layout.broadcast(layout.sizes);
      output = map(Op::Where, {is_blind(view(results[1], in_memory_order(of_rows, layout))),
                               constant(form_.query.dtype, 0), output});
    }
    made.output = view(output, layout);
    return shared_.forwards.emplace_back(std::move(made));
  }

  void backward() {
    const Forward earlier = forward();
    inputs_[FlashAttention::kOutput] = earlier.output;
    Value& statistics = inputs_[FlashAttention::kStatistics] = earlier.statistics;
    // Under a log-sum-exp this large, every weight of the row is zero, and so are its gradients.
    if (form_.biased)
      statistics = map(Op::Where, {is_blind(statistics), constant(kFloat32, -kHidden), statistics});

    const FlashAttention apart = backward_form();
    const auto packed = [&](const Parts& parts) {
      FlashAttention form = apart;
      for (auto [part, strides] : llvm::zip(parts, form.strides)) {
        form.offsets.push_back(part.offset);
        strides = part.strides;
      }
      return form;
    };
    const std::optional<Packing> packing = best_packing(op_.getResults(), [&](const Parts& parts) {
      return backend_.accepts(packed(parts).call());
    });
    const FlashAttention form = packing ? packed(packing->parts) : apart;
    Call call = form.call();
    for (unsigned part = 0; !packing && part < 3; ++part) place(call, part);

    const mlir::ResultRange results = emit(form, call);
    for (unsigned part = 0; part < 3; ++part) {
      op_.getResult(part).replaceAllUsesWith(packing
                                                 ? view(results[0], packing->parts[part])
                                                 : view(results[part], call.results[part].layout));
    }
    if (packing) Value(packing->joined).replaceAllUsesWith(view(results[0], packing->layout));
    if (form.bias_gradient) op_.getResult(3).replaceAllUsesWith(mask_gradient(results.back()));
  }

  Value mask_gradient(Value written) {
    const Dims scores = form_.score_sizes();
    const Value gradient = convert(reshape(written, scores), ir::type_of(op_.getResult(3)).dtype);
    if (!form_.causal) return gradient;
    // The library does not write the tiles that it skips.
    return map(Op::Where, {map(Op::Le, {iota(scores[3]), iota({scores[2], 1})}), gradient,
                           constant(ir::type_of(gradient).dtype, 0)});
  }

  ir::AttentionOp op_;
  const Backend& backend_;
  Shared& shared_;
  /// Of the forward call.
  FlashAttention form_;
  /// Those that are computed before the call is written.
  std::array<Value, FlashAttention::kOperandCount> inputs_;
};

}  // namespace

mlir::LogicalResult call_attention(mlir::func::FuncOp function, const Backend& backend) {
  Shared shared;
  for (const ir::AttentionOp op : llvm::to_vector(function.getOps<ir::AttentionOp>()))
    Caller(op, backend, shared).run();
  return mlir::success();
}

}  // namespace tarry::lowering::cuda
