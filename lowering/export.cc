// The last use of a graph's MLIR. By now each op is a step whose results have their buffers, and
// this file writes those steps as the flat list that the runtime loads. The kernels' code is added
// by compiler.cc.

#include "lowering/export.h"

#include <deque>

#include <llvm/ADT/TypeSwitch.h>

#include "executable/custom_call.h"
#include "graph/graph_proto.h"
#include "lowering/locations.h"
#include "lowering/traffic.h"
#include "mlir_dialect/annotations.h"
#include "mlir_dialect/calls.h"

namespace tarry::lowering {
namespace {

using mlir::Value;
using Message = proto::Executable;

class Exporter {
 public:
  Exporter(mlir::func::FuncOp function, const KernelCompiler& kernel_compiler, Message& out)
      : function_(function),
        kernel_compiler_(kernel_compiler),
        out_(out),
        inputs_(ir::inputs_of(function).size()) {
    for (auto kernel : function->getParentOfType<mlir::ModuleOp>().getOps<ir::KernelOp>()) {
      kernel_numbers_[kernel.getSymNameAttr()] = plans_.size();
      kernels_.push_back(kernel);
      plans_.emplace_back(kernel);
    }
  }

  void run() {
    for (const mlir::BlockArgument input : ir::inputs_of(function_)) add_input(input);
    out_.set_scalar_count(function_.getNumArguments() - inputs_);
    for (const mlir::OpOperand& output : ir::outputs_of(function_)) add_output(output.get());
    out_.set_arena_bytes(function_->getAttrOfType<mlir::IntegerAttr>(ir::kArenaBytes).getInt());
    if (auto bytes = function_->getAttrOfType<mlir::IntegerAttr>(ir::kUnlimitedBytes))
      out_.set_unlimited_bytes(bytes.getInt());
    for (mlir::Operation& step : function_.front()) {
      const int first = out_.steps_size();
      llvm::TypeSwitch<mlir::Operation*>(&step)
          .Case<ir::LaunchOp, ir::CustomCallOp, ir::CopyOp, ir::CollectiveOp, ir::AwaitOp>(
              [&](auto op) { add_step(op); });
      for (int i = first; i < out_.steps_size(); ++i) annotate(step, *out_.mutable_steps(i));
      if (!step.hasTrait<mlir::OpTrait::IsTerminator>()) track_temporaries(step);
    }
  }

 private:
  void add_input(mlir::BlockArgument input) {
    const auto verdict =
        function_.getArgAttrOfType<ir::VerdictAttr>(input.getArgNumber(), ir::kVerdict);
    Message::Input& entry = *out_.add_inputs();
    entry.set_bytes(ir::type_of(input).bytes());
    entry.set_verdict(ir::stringifyVerdict(verdict.getValue()).str());
    entry.set_read(!input.use_empty());
  }

  void add_output(Value output) {
    Message::Output& entry = *out_.add_outputs();
    entry.set_bytes(ir::type_of(output).bytes());
    const ir::SlotAttr slot = ir::slot_of(output);
    if (slot.getPool() == ir::Pool::Input) entry.set_donor(slot.getIndex());
  }

  /// Adds what only reports read.
  void annotate(mlir::Operation& op, Message::Step& step) const {
    for_each_node(op.getLoc(), [&](graph::NodeId node) { step.add_nodes(node); });
    step.set_recomputes(op.hasAttr(ir::kRecomputes));
    if (!step.has_launch()) return;
    Message::Launch& launch = *step.mutable_launch();
    const Traffic traffic =
        traffic_of(mlir::cast<ir::LaunchOp>(op), kernels_[launch.kernel()], plans_[launch.kernel()],
                   {launch.extents().data(), static_cast<size_t>(launch.extents_size())});
    launch.set_read_bytes(traffic.read_bytes);
    launch.set_written_bytes(traffic.written_bytes);
  }

  /// A result that is written over its operand goes on in the same stretch of the arena.
  void track_temporaries(mlir::Operation& step) {
    const auto now = static_cast<uint32_t>(std::max(out_.steps_size() - 1, 0));
    const auto in_arena = [](Value value) {
      return ir::is_tensor(value.getType()) && ir::slot_of(value).getPool() == ir::Pool::Arena;
    };
    for (const Value operand : llvm::make_filter_range(step.getOperands(), in_arena)) {
      temporaries_.at(ir::slot_of(operand))->set_last_step(now);
    }
    for (const Value result : llvm::make_filter_range(step.getResults(), in_arena)) {
      Message::Temporary*& temporary = temporaries_[ir::slot_of(result)];
      if (temporary != nullptr && temporary->last_step() == now) continue;
      temporary = out_.add_temporaries();
      temporary->set_offset(ir::slot_of(result).getIndex());
      const graph::Type type = ir::type_of(result);
      temporary->set_bytes(type.bytes());
      temporary->set_dtype(std::string(graph::info(type.dtype).name));
      temporary->mutable_sizes()->Add(type.sizes.begin(), type.sizes.end());
      temporary->set_first_step(now);
      temporary->set_last_step(now);
    }
  }

  void bind(Value value, Message::Argument& argument) const {
    if (!mlir::isa<mlir::TensorType>(value.getType())) {
      argument.set_scalar(mlir::cast<mlir::BlockArgument>(value).getArgNumber() - inputs_);
      return;
    }
    const ir::SlotAttr slot = ir::slot_of(value);
    argument.set_plus(slot.getAt());
    switch (slot.getPool()) {
      case ir::Pool::Input:
        return argument.set_input(slot.getIndex());
      case ir::Pool::Output:
        return argument.set_output(slot.getIndex());
      case ir::Pool::Arena:
        return argument.set_arena_offset(slot.getIndex());
    }
  }

  void add_step(ir::LaunchOp op) {
    Message::Launch& launch = *out_.add_steps()->mutable_launch();
    launch.set_kernel(kernel_numbers_.at(op.getKernelAttr().getAttr()));
    for (const int64_t constant : op.getConstants()) launch.add_arguments()->set_constant(constant);
    for (const Value input : op.getInputs()) bind(input, *launch.add_arguments());
    for (const Value result : op.getResults()) bind(result, *launch.add_arguments());

    const KernelPlan& plan = plans_[launch.kernel()];
    llvm::SmallVector<int64_t> extents(plan.extents);
    const int64_t* constant = op.getConstants().begin();
    for (int64_t& extent : extents) {
      if (mlir::ShapedType::isDynamic(extent)) extent = *constant++;
    }
    launch.mutable_extents()->Add(extents.begin(), extents.end());
    launch.set_pieces(kernel_compiler_.pieces(plan, extents));
    launch.set_cost(plan.cost * llvm::product_of(extents));
    launch.set_joins_previous(op->hasAttr(ir::kJoinsPrevious));
  }

  Message::Tensor describe(const ir::Access& access) const {
    Message::Tensor tensor = stored_tensor(ir::type_of(access.tensor).dtype, access.layout);
    bind(access.tensor, *tensor.mutable_buffer());
    if (access.offset) {
      bind(access.offset, *tensor.mutable_moving_offset());
      tensor.set_moving_multiple(ir::multiple_of(access.offset));
    }
    return tensor;
  }

  void add_step(ir::CustomCallOp op) {
    Message::CustomCall& call = *out_.add_steps()->mutable_call();
    call.set_name(op.getCallee().str());
    graph::store(ir::from_dictionary(op.getOptionsAttr()), *call.mutable_attributes());
    for (const ir::Access& input : op.getInputAccesses()) *call.add_operands() = describe(input);
    for (const mlir::OpResult result : op.getResults()) {
      Message::Tensor& tensor = *call.add_results() =
          describe({.tensor = result, .layout = op.getResultLayout(result.getResultNumber())});
      tensor.set_tied(ir::tie_of(result) != nullptr);
    }
  }

  void add_step(ir::CopyOp op) {
    // A copy that was given its own source's buffer has nothing to do.
    if (ir::slot_of(op.getSource()) == ir::slot_of(op.getResult())) return;
    Message::Copy& copy = *out_.add_steps()->mutable_copy();
    bind(op.getSource(), *copy.mutable_from());
    bind(op.getResult(), *copy.mutable_to());
    copy.set_bytes(ir::type_of(op.getType()).bytes());
  }

  void add_step(ir::CollectiveOp op) {
    Message::Collective& call = *out_.add_steps()->mutable_collective();
    call.set_op(op.getFunction().str());
    call.set_parameter(op.getParameter());
    call.set_dtype(std::string(graph::info(ir::type_of(op.getHeld()).dtype).name));
    call.set_count(ir::type_of(op.getHeld()).numel());
    call.set_ranks(op.getForm().ranks);
    bind(op.getHeld(), *call.mutable_buffer());
    bind(op.getTag(), *call.mutable_tag());
    if (op.getReceived()) {
      call.set_received_count(ir::type_of(op.getReceived()).numel());
      bind(op.getReceived(), *call.mutable_received());
    }
    collective_numbers_.try_emplace(op.getOutcome(), collective_numbers_.size());
  }

  void add_step(ir::AwaitOp op) {
    out_.add_steps()->mutable_await()->set_collective(collective_numbers_.at(op.getStarted()));
  }

  mlir::func::FuncOp function_;
  const KernelCompiler& kernel_compiler_;
  Message& out_;
  size_t inputs_;
  llvm::DenseMap<mlir::StringAttr, size_t> kernel_numbers_;
  llvm::DenseMap<Value, size_t> collective_numbers_;
  std::vector<ir::KernelOp> kernels_;
  std::deque<KernelPlan> plans_;
  llvm::DenseMap<ir::SlotAttr, Message::Temporary*> temporaries_;
};

}  // namespace

void export_steps(mlir::func::FuncOp function, const KernelCompiler& kernel_compiler,
                  Message& executable) {
  Exporter(function, kernel_compiler, executable).run();
}

}  // namespace tarry::lowering
