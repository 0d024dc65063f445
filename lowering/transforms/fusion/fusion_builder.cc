#include "lowering/transforms/fusion/fusion_builder.h"

#include <memory>

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/TypeSwitch.h>

namespace tarry::lowering {
namespace {

using mlir::Value;

/// An access in the terms of the fusion's body.
struct Address {
  Dims strides;
  int64_t offset = 0;
  llvm::SmallVector<Value, 2> shifts;
  Value guard;

  friend bool operator==(const Address&, const Address&) = default;
};

class FusionBuilder {
 public:
  FusionBuilder(llvm::ArrayRef<mlir::Operation*> ops, const Domain& domain, mlir::IRMapping& steps)
      : ops_(ops),
        members_(ops.begin(), ops.end()),
        domain_(domain),
        steps_(steps),
        body_(ops.back()->getLoc(), ops.back()->getContext()) {
    body_.setInsertionPointToEnd(block_.get());
  }

  void build(mlir::OpBuilder& builder) {
    for (mlir::Operation* op : ops_) add(mlir::cast<ir::FusibleOpInterface>(op));

    llvm::SmallVector<Value> results;
    llvm::SmallVector<Value> bases;
    llvm::SmallVector<int64_t> ties;
    for (mlir::Operation* op : ops_) {
      const Value result = op->getResult(0);
      if (!escapes(result)) continue;
      if (const Value base = store(result)) {
        bases.push_back(steps_.lookupOrDefault(base));
        ties.push_back(std::ssize(results));
      }
      results.push_back(result);
    }

    const mlir::Location of_all_ops =
        body_.getFusedLoc(llvm::map_to_vector(ops_, [](auto* op) { return op->getLoc(); }));
    auto fusion = ir::FusionOp::create(builder, of_all_ops, mlir::ValueRange(results).getTypes(),
                                       inputs_.getArrayRef(), bases, ties,
                                       ir::to_array(domain_.extents()), domain_.sequential());
    fusion.getRegion().push_back(block_.release());
    steps_.map(results, fusion.getResults());
  }

 private:
  /// What an op puts in its result, and where.
  struct Write {
    Value element;
    Address address;
    bool adds = false;
  };

  void add(ir::FusibleOpInterface op) {
    Write write{.address = address_of(op.getWrite())};
    write.element =
        llvm::TypeSwitch<mlir::Operation*, Value>(op)
            .Case([&](ir::MapOp map) -> Value {
              const auto inputs = llvm::map_to_vector<3>(
                  ir::read_operands(op), [&](auto* operand) { return read(op, *operand); });
              if (map.getPrimitive() == graph::Op::Identity) return inputs[0];
              return ir::MapOp::create(body_, mlir::getElementTypeOrSelf(map.getType()),
                                       map.getPrimitive(), inputs);
            })
            .Case([&](ir::ReduceOp reduce) -> Value {
              const Value input = read(op, reduce.getInputMutable());
              if (reduce.getSpace().sequential == 1) return input;
              return ir::AccumulateOp::create(body_, reduce.getFunction(), input);
            })
            .Case([&](ir::UpdateOp update) { return read(op, update.getValuesMutable()); })
            .Case([&](ir::GatherOp gather) -> Value {
              const ir::Access source = gather.getRead(0);
              Address address = address_of(source);
              look_up(address, gather, gather.getSource());
              if (!ir::is_generated(source.tensor)) return load(source.tensor, address);
              const Value element = generate(source.tensor, address);
              const Value zero = ir::ConstantOp::create(body_, ir::literal(element.getType(), 0));
              return ir::MapOp::create(body_, element.getType(), graph::Op::Where,
                                       {address.guard, element, zero});
            })
            .Case([&](ir::ScatterOp scatter) {
              look_up(write.address, scatter, scatter.getResult());
              write.adds = scatter.getAdd();
              return read(op, scatter.getValuesMutable());
            });
    writes_[op->getResult(0)] = std::move(write);
  }

  /// The body's argument for a value from outside.
  Value argument(Value outside) {
    outside = steps_.lookupOrDefault(outside);
    if (inputs_.insert(outside)) {
      arguments_[outside] = block_->addArgument(ir::kernel_type(outside.getType()), body_.getLoc());
    }
    return arguments_[outside];
  }

  Value integer(int64_t value) {
    return ir::ConstantOp::create(body_, body_.getI64IntegerAttr(value));
  }

  Address address_of(const ir::Access& access) {
    Address address{.strides = domain_.strides_of(access.layout), .offset = access.layout.offset};
    if (access.offset) address.shifts.push_back(argument(access.offset));
    return address;
  }

  /// Moves `address` along the op's axis of `table` by its index, if that is in range.
  template <typename IndexedOp>
  void look_up(Address& address, IndexedOp op, Value table) {
    const graph::Layout layout = ir::access_to(table).layout;
    const Value index = read(op, op.getIndexMutable());
    address.guard = ir::CheckOp::create(body_, index, integer(layout.sizes[op.getAxis()]));
    address.shifts.push_back(ir::MapOp::create(body_, index.getType(), graph::Op::Mul,
                                               {index, integer(layout.strides[op.getAxis()])}));
  }

  Value read(ir::FusibleOpInterface op, mlir::OpOperand& operand) {
    const ir::Access access = op.getRead(operand.getOperandNumber());
    const Value tensor = access.tensor;
    if (const auto found = writes_.find(tensor); found != writes_.end())
      return found->second.element;
    const Address address = address_of(access);
    return ir::is_generated(tensor) ? generate(tensor, address) : load(tensor, address);
  }

  Value generate(Value tensor, const Address& address) {
    if (auto splat = tensor.getDefiningOp<ir::SplatOp>()) return argument(splat.getScalar());
    if (auto constant = tensor.getDefiningOp<ir::ConstantOp>()) {
      return ir::ConstantOp::create(body_, constant.getElement());
    }
    return ir::PositionOp::create(body_, mlir::ValueRange(), ir::to_array(address.strides),
                                  address.offset, address.shifts);
  }

  Value load(Value tensor, const Address& address) {
    auto& loads = loads_[tensor];
    const auto* found =
        llvm::find_if(loads, [&](const auto& load) { return load.first == address; });
    if (found != loads.end()) return found->second;
    const Value element = ir::LoadOp::create(body_, argument(tensor), mlir::ValueRange(),
                                             ir::to_array(address.strides), address.offset,
                                             address.shifts, address.guard);
    loads.emplace_back(address, element);
    return element;
  }

  bool escapes(Value value) const {
    return llvm::any_of(value.getUsers(), [&](mlir::Operation* user) {
      auto view = mlir::dyn_cast<ir::ViewOp>(user);
      return view ? escapes(view) : !members_.contains(user);
    });
  }

  /// Adds a result and the stores to it. Returns the buffer that it must take over, if any.
  Value store(Value result) {
    const Value array = block_->addArgument(ir::kernel_type(result.getType()), body_.getLoc());
    for (Value value = result;;) {
      const Write& write = writes_.at(value);
      const Address& to = write.address;
      ir::StoreOp::create(body_, write.element, array, mlir::ValueRange(), ir::to_array(to.strides),
                          to.offset, to.shifts, to.guard, write.adds);
      const mlir::OpOperand* tie = ir::tie_of(value);
      if (tie == nullptr) return nullptr;
      value = ir::access_to(tie->get()).tensor;
      if (!writes_.contains(value)) return value.getDefiningOp<ir::EmptyOp>() ? nullptr : value;
    }
  }

  llvm::ArrayRef<mlir::Operation*> ops_;
  llvm::SmallPtrSet<mlir::Operation*, 16> members_;
  const Domain& domain_;
  mlir::IRMapping& steps_;
  std::unique_ptr<mlir::Block> block_ = std::make_unique<mlir::Block>();
  mlir::ImplicitLocOpBuilder body_;
  llvm::SmallSetVector<Value, 8> inputs_;
  llvm::DenseMap<Value, Value> arguments_;
  llvm::DenseMap<Value, Write> writes_;
  llvm::DenseMap<Value, llvm::SmallVector<std::pair<Address, Value>, 1>> loads_;
};

}  // namespace

void build_fusion(mlir::OpBuilder& builder, llvm::ArrayRef<mlir::Operation*> ops,
                  const Domain& domain, mlir::IRMapping& steps) {
  FusionBuilder(ops, domain, steps).build(builder);
}

}  // namespace tarry::lowering
