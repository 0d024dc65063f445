// The rules on shapes and dtypes are graph/'s. What is checked here besides is the IR's own form.

#include <mlir/IR/Matchers.h>

#include "graph/collective.h"
#include "graph/fail.h"
#include "mlir_dialect/calls.h"
#include "mlir_dialect/ops.h"

namespace tarry::ir {
namespace {

/// Runs a rule, and reports what it throws as the op's error.
mlir::LogicalResult obeys(mlir::Operation* op, llvm::function_ref<void()> rule) {
  try {
    rule();
    return mlir::success();
  } catch (const Error& error) {
    return op->emitError(error.what());
  }
}

void expect(std::string_view what, mlir::Value value, const graph::Type& expected) {
  const graph::Type actual = type_of(value);
  if (actual == expected) return;
  fail("{} must be {}{}, got {}{}", what, expected.dtype, expected.sizes, actual.dtype,
       actual.sizes);
}

/// A step takes over a buffer, whatever shape it was counted in.
void expect_same_buffer(mlir::Value base, mlir::Value result) {
  const graph::Type a = type_of(base);
  const graph::Type b = type_of(result);
  if (a.dtype == b.dtype && a.numel() == b.numel()) return;
  fail("a result of {}{} cannot take over {}{}", b.dtype, b.sizes, a.dtype, a.sizes);
}

graph::Op known_primitive(llvm::StringRef name) {
  const std::optional<graph::Op> op = graph::op_named(name);
  if (!op) fail("unknown primitive '{}'", name.str());
  return *op;
}

void check_nest(llvm::ArrayRef<int64_t> extents, llvm::ArrayRef<int64_t> sequential) {
  if (extents.empty() || extents.size() > Dims::kMaxRank) {
    fail("a loop nest has 1 to {} extents, got {}", Dims::kMaxRank, extents.size());
  }
  if (llvm::any_of(extents, [](int64_t n) { return n < 1 && mlir::ShapedType::isStatic(n); })) {
    fail("a loop nest has positive extents");
  }
  if (sequential.empty()) return;
  if (sequential.size() != 2 || sequential[0] < 0 || sequential[0] >= sequential[1] ||
      sequential[1] > std::ssize(extents)) {
    fail("[{}] is not a range of {} axes", fmt::join(sequential, ", "), extents.size());
  }
}

bool is_in_body(mlir::Operation* op) {
  return mlir::isa_and_present<FusionOp, KernelOp>(op->getParentOp());
}

/// The emitters know these ops and no others.
void check_body(mlir::Block& body) {
  for (mlir::Operation& op : body) {
    if (mlir::isa<ConstantOp, MapOp, PositionOp, LoadOp, StoreOp, AccumulateOp, CheckOp>(op) &&
        llvm::none_of(op.getResultTypes(), llvm::IsaPred<mlir::TensorType>)) {
      continue;
    }
    fail("a body holds only kernel ops and scalar maps and constants, got {}",
         op.getName().getStringRef().str());
  }
}

/// Independent iterations may run at once, and the in-place rule counts on their writing apart.
void check_independent(graph::Layout write, llvm::ArrayRef<int64_t> sequential) {
  if (!sequential.empty()) {
    for (int64_t axis = sequential[0]; axis < sequential[1]; ++axis) {
      if (write.strides[axis] == 0) write.sizes[axis] = 1;
    }
  }
  if (!write.is_injective()) fail("fusion: strides {} store an element twice", write.strides);
}

template <typename Op>
mlir::LogicalResult verify_address(Op op) {
  auto extents = op->getParentOp()->template getAttrOfType<mlir::DenseI64ArrayAttr>("extents");
  if (std::cmp_not_equal(op.getStaticStrides().size(), extents.size())) {
    return op.emitOpError("needs one stride for each of the ") << extents.size() << " extents";
  }
  if (std::cmp_not_equal(llvm::count_if(op.getStaticStrides(), mlir::ShapedType::isDynamic),
                         op.getStrides().size())) {
    return op.emitOpError("needs one operand for each stride that is not constant");
  }
  if (!op.getStrides().empty() && mlir::isa<FusionOp>(op->getParentOp())) {
    return op.emitOpError("needs constant strides in a fusion");
  }
  return mlir::success();
}

}  // namespace

mlir::LogicalResult ConstantOp::verify() {
  if (!is_tensor(getType()) && !is_in_body(*this)) return emitOpError("is a tensor in a graph");
  if (mlir::isa<mlir::SplatElementsAttr, mlir::IntegerAttr, mlir::FloatAttr>(getValue())) {
    return mlir::success();
  }
  return emitOpError("holds one number");
}

mlir::LogicalResult IotaOp::verify() {
  return obeys(*this,
               [&] { graph::check_domain("iota", graph::Op::Iota, type_of(getType()).dtype); });
}

mlir::LogicalResult EmptyOp::verify() {
  for (mlir::OpOperand& use : getResult().getUses()) {
    if (!mlir::isa<UpdateOp>(use.getOwner()) || use.getOperandNumber() != 0) {
      return emitOpError("has no contents, so it is only the base of an update");
    }
  }
  return mlir::success();
}

mlir::LogicalResult ViewOp::verify() {
  return obeys(*this, [&] {
    const graph::Layout layout = getLayout().getValue();
    expect("the result", getResult(), {.dtype = type_of(getBase()).dtype, .sizes = layout.sizes});
    graph::check_view(type_of(getBase()), layout);
  });
}

mlir::LogicalResult UpdateOp::verify() {
  return obeys(*this, [&] {
    const graph::Layout layout = getLayout().getValue();
    expect("the values", getValues(), {.dtype = type_of(getValues()).dtype, .sizes = layout.sizes});
    graph::check_update(type_of(getBase()), type_of(getValues()), layout);
  });
}

mlir::LogicalResult MapOp::verify() {
  const bool on_scalars = is_in_body(*this);
  const auto is_misplaced = [&](mlir::Type type) {
    return mlir::isa<mlir::TensorType>(type) == on_scalars;
  };
  if (is_misplaced(getType()) || llvm::any_of(getInputs().getTypes(), is_misplaced)) {
    return emitOpError("works on tensors in a graph and on scalars in a body");
  }
  return obeys(*this, [&] {
    const auto types =
        llvm::map_to_vector<3>(getInputs(), [](mlir::Value v) { return type_of(v); });
    graph::check_elementwise(known_primitive(getFunction()), types, type_of(getType()));
  });
}

mlir::LogicalResult ReduceOp::verify() {
  return obeys(*this, [&] {
    expect("the result", getResult(),
           graph::reduce_type(getFunction(), known_primitive(getFunction()), type_of(getInput()),
                              getFirst(), getLast()));
  });
}

mlir::LogicalResult GatherOp::verify() {
  return obeys(*this, [&] {
    expect("the result", getResult(),
           graph::gather_type("gather", type_of(getSource()), type_of(getIndex()), getAxis()));
  });
}

mlir::LogicalResult ScatterOp::verify() {
  return obeys(*this, [&] {
    if (getApart() && !getAdd()) fail("scatter: only one that adds can sum its values apart");
    const graph::Op op = getAdd() ? graph::Op::ScatterAdd : graph::Op::Scatter;
    graph::scatter_type(graph::info(op).name, op, type_of(getBase()), type_of(getIndex()),
                        type_of(getValues()), getAxis());
  });
}

mlir::LogicalResult AttentionOp::verify() {
  return obeys(*this, [&] { call_of(*this).check(); });
}

mlir::LogicalResult ConvolutionOp::verify() {
  return obeys(*this, [&] { call_of(*this).check(); });
}

mlir::LogicalResult SortOp::verify() {
  return obeys(*this, [&] { call_of(*this).check(); });
}

mlir::LogicalResult ScanOp::verify() {
  return obeys(*this, [&] { call_of(*this).check(); });
}

graph::Collective CollectiveOp::getForm() {
  return {.op = known_primitive(getFunction()),
          .parameter = static_cast<graph::Word>(getParameter()),
          .ranks = static_cast<int64_t>(getRanks())};
}

mlir::LogicalResult CollectiveOp::verify() {
  return obeys(*this, [&] {
    getForm().check(type_of(getHeld()), type_of(getOutcome()));
    expect_same_buffer(getBase(), getHeld());
    if (getForm().is_in_place() == static_cast<bool>(getReceived()))
      fail("{} cannot have {} results", getFunction().str(), getNumResults());
    const auto is_awaited = [&](mlir::Value result) {
      return result.hasOneUse() && mlir::isa<AwaitOp>(*result.user_begin());
    };
    if (!llvm::all_of(getResults(), is_awaited))
      fail("a collective must be awaited once, and have no other use");
  });
}

mlir::LogicalResult AwaitOp::verify() {
  auto start = getStarted().getDefiningOp<CollectiveOp>();
  if (start && getStarted() == start.getOutcome() &&
      getSent() == (start.getReceived() ? start.getHeld() : nullptr))
    return mlir::success();
  return emitOpError("must follow a collective");
}

mlir::LogicalResult MatmulOp::verify() {
  return obeys(*this, [&] {
    call_of(*this).check();
    if (getBase()) expect("the base", getBase(), type_of(getType()));
  });
}

mlir::LogicalResult TilingAttr::verify(llvm::function_ref<mlir::InFlightDiagnostic()> error,
                                       int64_t axis, int64_t lanes, int64_t group, int64_t rounds,
                                       int64_t across, int64_t index_bits, int64_t threads,
                                       int64_t staged) {
  const auto is_power = [](int64_t n, int64_t most) {
    return n <= most && n > 0 && llvm::isPowerOf2_64(n);
  };
  if (!is_power(threads, 1024) || threads < 32)
    return error() << "a block's threads are a power of two from 32 to 1024";
  if (!is_power(lanes, 8) || !is_power(group, threads))
    return error() << "lanes are a power of two up to 8, and a group one up to the block's threads";
  if (axis < 0 || rounds < 0 || across < -1 || across == axis) {
    return error() << "the axis and the rounds are not negative, and across is another axis";
  }
  if (staged < 0 || (staged > 0 && (rounds > 0 || group != threads)))
    return error() << "only a block that loops over one row stages it";
  if (index_bits != 32 && index_bits != 64) return error() << "an index has 32 or 64 bits";
  return mlir::success();
}

mlir::LogicalResult CustomCallOp::verify() {
  const auto is_input = [&](int64_t number) {
    return number >= 0 && number < std::ssize(getInputs());
  };
  if (getLayouts().size() != getInputs().size() || getMoving().size() != getOffsets().size() ||
      !llvm::all_of(getMoving(), is_input)) {
    return emitOpError("needs a layout for each input, and an input for each offset");
  }
  if (getBases().size() > getNumResults() ||
      (getResultLayouts() && getResultLayouts()->size() != getNumResults())) {
    return emitOpError("needs a result for each base, and for each result's layout");
  }
  return obeys(*this, [&] {
    for (const Access& input : getInputAccesses())
      graph::check_view(type_of(input.tensor), input.layout);
    for (const mlir::OpResult result : getResults()) {
      const graph::Layout layout = getResultLayout(result.getResultNumber());
      graph::check_view(type_of(result), layout);
      if (!layout.is_injective())
        fail("custom_call: a result of sizes {} and strides {} overlaps itself", layout.sizes,
             layout.strides);
    }
    for (auto [base, result] : llvm::zip(getBases(), getResults()))
      expect_same_buffer(base, result);
    getCall().check();
  });
}

mlir::LogicalResult FusionOp::verify() {
  return obeys(*this, [&] {
    check_nest(getExtents(), getSequential());
    if (llvm::any_of(getExtents(), mlir::ShapedType::isDynamic)) {
      fail("fusion: the extents must be constant");
    }
    check_body(*getBody());
    if (getTies().size() != getBases().size()) fail("fusion: each base is tied to one result");
    for (auto [base, result] : llvm::zip(getBases(), getTies())) {
      if (result < 0 || result >= getNumResults() || llvm::count(getTies(), result) != 1) {
        fail("fusion: result {} is missing or tied twice", result);
      }
      expect_same_buffer(base, getResult(result));
    }
    llvm::SmallVector<mlir::Type> types(getInputs().getTypes());
    llvm::append_range(types, getResultTypes());
    if (!llvm::equal(getBody()->getArgumentTypes(), llvm::map_range(types, kernel_type))) {
      fail("fusion: the body's arguments must be the inputs, then the results");
    }
  });
}

mlir::LogicalResult FusionOp::verifyRegions() {
  return obeys(*this, [&] {
    for (const mlir::BlockArgument argument : getBody()->getArguments()) {
      if (!is_array(argument.getType())) continue;
      const bool is_result = argument.getArgNumber() >= getInputs().size();
      for (mlir::Operation* user : argument.getUsers()) {
        if (mlir::isa<StoreOp>(user) != is_result) {
          fail("fusion: inputs are only loaded and results only stored");
        }
      }
    }
    for (const Access& read : getReads()) graph::check_view(type_of(read.tensor), read.layout);
    for (unsigned result = 0; result < getNumResults(); ++result) {
      const llvm::SmallVector<Access> writes = getWrites(result);
      if (writes.empty()) fail("fusion: result {} is never stored", result);
      for (const Access& write : writes) {
        graph::check_view(type_of(write.tensor), write.layout);
        if (write.exact) check_independent(write.layout, getSequential());
      }
    }
  });
}

mlir::LogicalResult LaunchOp::verifySymbolUses(mlir::SymbolTableCollection& symbols) {
  auto kernel = symbols.lookupNearestSymbolFrom<KernelOp>(*this, getKernelAttr());
  if (!kernel) return emitOpError("names no kernel: ") << getKernelAttr();

  // A constant is a Word, which a scalar of any dtype may take.
  llvm::SmallVector<mlir::Type> types(getConstants().size());
  for (auto [type, taken] : llvm::zip(types, kernel.getBody()->getArgumentTypes())) {
    if (dtype_of(taken)) type = taken;
  }
  llvm::append_range(types, llvm::map_range(getInputs().getTypes(), kernel_type));
  llvm::append_range(types, llvm::map_range(getResultTypes(), kernel_type));
  if (llvm::equal(kernel.getBody()->getArgumentTypes(), types)) return mlir::success();
  return emitOpError("does not match the arguments of ") << getKernelAttr();
}

mlir::LogicalResult KernelOp::verify() {
  return obeys(*this, [&] {
    check_nest(getExtents(), getSequential());
    if (!llvm::all_of(getBody()->getArgumentTypes(),
                      [](mlir::Type type) { return is_array(type) || dtype_of(type); })) {
      fail("kernel: each argument is a flat array or a scalar");
    }
    check_body(*getBody());
    const size_t dynamic = llvm::count_if(getExtents(), mlir::ShapedType::isDynamic);
    const auto first = getBody()->getArguments().take_front(dynamic);
    if (first.size() < dynamic ||
        !llvm::all_of(first, [](mlir::Value v) { return v.getType().isInteger(64); })) {
      fail("kernel: each extent that is not constant needs a leading i64 argument");
    }
  });
}

mlir::LogicalResult PositionOp::verify() { return verify_address(*this); }
mlir::LogicalResult LoadOp::verify() { return verify_address(*this); }
mlir::LogicalResult StoreOp::verify() { return verify_address(*this); }

mlir::LogicalResult AccumulateOp::verify() {
  auto sequential = (*this)->getParentOp()->getAttrOfType<mlir::DenseI64ArrayAttr>("sequential");
  if (!sequential || sequential.empty()) return emitOpError("needs sequential axes");
  if (getAcross() &&
      (sequential[0] == 0 || !llvm::all_of((*this)->getUsers(), llvm::IsaPred<StoreOp>)))
    return emitOpError(
        "across a strip needs an axis before the sequential ones, and is only stored");
  return obeys(*this, [&] {
    graph::reduce_type(getFunction(), known_primitive(getFunction()),
                       {.dtype = type_of(getValue()).dtype, .sizes = {1}}, 0, 1);
  });
}

}  // namespace tarry::ir
