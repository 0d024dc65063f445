// Convolutions are fastest with their channels last. Transposing around each convolution
// would cost more than it does, so what lies between two of them runs in that order too:
//
//   conv | to NCHW | norm, relu, pad | to NHWC | conv     ->     conv | norm, relu, pad | conv
//
// A *reordered* tensor holds a value's elements in another order, and the value is then a view of
// it. In one sweep, each op that reads such a view is written again in the tensor's order. So the
// views sink towards the next convolution, where they cancel, or to a reader that must transpose.
//
// An input that is transposed, or has its channels last, starts such a chain too, unless the chain
// would end in row-major order. Only temporaries change their order. So no op needs a second form
// for channels last, and a user's tensors keep their strides.

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include <llvm/ADT/TypeSwitch.h>

#include "lowering/backend.h"
#include "lowering/transforms/passes.h"
#include "lowering/transforms/pieces.h"
#include "mlir_dialect/annotations.h"
#include "mlir_dialect/calls.h"

namespace tarry::lowering {
namespace {

using graph::Layout;
using mlir::Value;

/// How far back a chain of elementwise ops is written again in its reader's order.
constexpr int kLongestChain = 16;
/// The fewest elements that fill a vector.
constexpr int64_t kLeastRun = 8;
/// A group of so many channels is a long enough run by itself.
constexpr int64_t kWidestGroup = 64;

/// The sizes that a value is seen in, and their axes from the slowest in memory to the fastest.
struct Order {
  Dims sizes;
  Dims axes;

  /// That of a layout's strides.
  static Order of(const Layout& layout) {
    Order order{.sizes = layout.sizes, .axes = layout.sizes};
    std::iota(order.axes.begin(), order.axes.end(), 0);
    std::ranges::sort(order.axes, {}, [&](int64_t axis) {
      return std::pair(-std::abs(layout.strides[axis]), axis);
    });
    return order;
  }

  static Order channels_last(const Dims& sizes) {
    Order order = of(Layout::dense(sizes));
    std::rotate(order.axes.begin() + 1, order.axes.begin() + 2, order.axes.end());
    return order;
  }

  Order with_sizes(const Dims& other) const { return {.sizes = other, .axes = axes}; }
  int64_t place_of(uint64_t axis) const { return llvm::find(axes, axis) - axes.begin(); }

  Dims permuted(const Dims& dims) const {
    Dims result;
    for (const int64_t axis : axes) result.push_back(dims[axis]);
    return result;
  }
  Layout permuted(const Layout& layout) const {
    return {.sizes = permuted(layout.sizes),
            .strides = permuted(layout.strides),
            .offset = layout.offset};
  }

  /// How the value lies in a tensor of this order.
  Layout layout() const {
    Layout result{.sizes = sizes, .strides = sizes};
    const Layout dense = Layout::dense(permuted(sizes));
    for (auto [axis, stride] : llvm::zip(axes, dense.strides)) result.strides[axis] = stride;
    return result;
  }
};

Dims sizes_of(Value value) { return ir::type_of(value).sizes; }

/// An access that yields the elements of `value` in row-major order, perhaps under finer sizes.
ir::Access resolved(Value value) {
  ir::Access access = ir::access_to(value);
  if (access.offset || !access.tensor.getDefiningOp<ir::ViewOp>()) return access;
  ir::Access inner = resolved(access.tensor);
  if (access.is_whole()) return inner;
  const std::optional<Layout> both = compose(inner.layout, access.layout);
  if (!both) return access;
  inner.layout = *both;
  return inner;
}

/// Whether a coalesced layout reads a tensor in another order than its own, and repeats nothing.
bool is_against_grain(const Layout& layout) {
  return !llvm::is_contained(layout.strides, 0) && !std::ranges::is_sorted(Order::of(layout).axes);
}

/// Gives each axis that repeats the stride of the one before it. Order::of() breaks ties by axis,
/// so it then keeps the two together.
Layout with_repeats_placed(Layout layout) {
  int64_t before = INT64_MAX;
  for (int64_t& stride : layout.strides) {
    if (stride == 0) stride = before;
    before = stride;
  }
  return layout;
}

/// Whether a layout's consecutive elements lie along an earlier axis than its last, and fill a
/// vector.
bool has_long_run_across(const Layout& layout) {
  const auto* along = llvm::find(layout.strides, 1);
  return along != layout.strides.end() &&
         std::min(layout.sizes[along - layout.strides.begin()], layout.strides.back()) >= kLeastRun;
}

/// The sizes of a dense tensor of `count` elements, of which `window` takes a range of each axis.
std::optional<Dims> sizes_around(const Layout& window, int64_t count) {
  Dims sizes = window.sizes;
  for (auto [size, stride] : llvm::zip(sizes, window.strides)) {
    if (size == 1) continue;
    if (stride <= 0 || count % stride != 0) return std::nullopt;
    size = std::exchange(count, stride) / stride;
  }
  return count == 1 ? std::optional(sizes) : std::nullopt;
}

/// The tensors that would have to be transposed back, at once or some ops later, if they were
/// reordered.
llvm::DenseSet<Value> needed_in_row_major(mlir::Block& block) {
  llvm::DenseSet<Value> needed;
  for (mlir::Operation& op : llvm::reverse(block)) {
    if (mlir::isa<ir::ViewOp, ir::ConvolutionOp>(op)) continue;
    auto reduce = mlir::dyn_cast<ir::ReduceOp>(op);
    if (reduce && reduce.getSpace().sequential >= kLeastShrinking) continue;
    if (mlir::isa<ir::MapOp, ir::ReduceOp, ir::UpdateOp, ir::GatherOp, ir::ScatterOp>(op) &&
        !needed.contains(op.getResult(0)))
      continue;
    for (const Value operand : op.getOperands()) {
      if (!ir::is_tensor(operand.getType())) continue;
      const ir::Access read = resolved(operand);
      const Layout layout = read.layout.coalesced();
      if (!llvm::is_contained(layout.strides, 0) && !is_against_grain(layout))
        needed.insert(read.tensor);
      for (ir::Access outer = ir::access_to(operand);
           outer.tensor.getDefiningOp<ir::ViewOp>() && !is_against_grain(outer.layout.coalesced());
           outer = ir::access_to(outer.tensor))
        needed.insert(outer.tensor);
    }
  }
  return needed;
}

/// Cuts a count of elements into axes. Each cut is the number of elements in one step of an axis.
class Cuts {
 public:
  explicit Cuts(int64_t count) : cuts_{1, count} {}

  /// Adds all of the cuts of `sizes`, or none if that would leave no whole axes.
  bool add(const Dims& sizes) {
    std::set<int64_t> finer = cuts_;
    for (size_t axis = 1; axis < sizes.size(); ++axis)
      finer.insert(graph::product(sizes, axis, sizes.size()));
    const auto fails = [](int64_t below, int64_t above) { return above % below != 0; };
    if (finer.size() > Dims::kMaxRank || std::ranges::adjacent_find(finer, fails) != finer.end())
      return false;
    cuts_ = std::move(finer);
    return true;
  }

  Dims sizes() const {
    Dims sizes;
    for (auto cut = cuts_.rbegin(); std::next(cut) != cuts_.rend(); ++cut)
      sizes.push_back(*cut / *std::next(cut));
    return sizes;
  }

 private:
  std::set<int64_t> cuts_;
};

class LayoutChooser {
 public:
  LayoutChooser(const Backend& backend, WantsChannelsLast wanted)
      : backend_(backend), wanted_(wanted) {}

  /// Whether it changed anything.
  bool run(mlir::func::FuncOp function) {
    for (mlir::Operation* op : llvm::to_vector(llvm::make_pointer_range(function.front()))) {
      mlir::ImplicitLocOpBuilder b(op->getLoc(), op);
      at_hand_ = op;
      const Value same =
          llvm::TypeSwitch<mlir::Operation*, Value>(op)
              .Case<ir::ConvolutionOp, ir::MapOp, ir::ReduceOp, ir::UpdateOp, ir::GatherOp,
                    ir::ScatterOp, ir::ViewOp>([&](auto known) { return rewrite(b, known); })
              .Default(Value());
      if (!same) continue;
      op->getResult(0).replaceAllUsesWith(same);
      op->erase();
      changed_ = true;
    }
    return changed_;
  }

 private:
  using Builder = mlir::ImplicitLocOpBuilder;

  Value rewrite(Builder& b, ir::ConvolutionOp op) {
    if (!wanted_(op)) return nullptr;
    graph::Call call = ir::call_of(op);
    for (graph::Call::Buffer& tensor :
         llvm::concat<graph::Call::Buffer>(call.operands, call.results))
      tensor.layout = Order::channels_last(tensor.layout.sizes).layout();
    if (!backend_.accepts(call)) return nullptr;

    mlir::Operation* convolution = b.clone(*op);
    b.setInsertionPoint(convolution);
    for (mlir::OpOperand& operand : convolution->getOpOperands()) {
      const Order order = Order::channels_last(sizes_of(operand.get()));
      operand.set(ir::ViewOp::create(b, buffer_in_order(b, operand.get(), order), order.layout()));
    }
    b.setInsertionPoint(op);
    const Order order = Order::channels_last(sizes_of(op));
    const Value tensor =
        ir::order_result(b, convolution->getResult(0), type_in_order(op, order), order.layout());
    // A weight's gradient goes on in the weight's order, so its first reader transposes it.
    if (op.getConvolution().computed == graph::Convolution::kWeight)
      return ir::ViewOp::create(b, tensor, order.layout());
    return standing_for(b, op, tensor, order);
  }

  Value rewrite(Builder& b, ir::MapOp op) {
    for (const Value lead : op.getInputs()) {
      const std::optional<Layout> layout = reordered_read(lead);
      if (!layout) continue;
      Cuts cuts(layout->numel());
      if (!cuts.add(layout->sizes)) continue;
      for (const Value other : op.getInputs()) cuts.add(resolved(other).layout.coalesced().sizes);
      const Order order = Order::of(*layout->reshaped(cuts.sizes()));
      return standing_for(b, op, map_in_order(b, op, order, kLongestChain), order);
    }
    return nullptr;
  }

  /// A view that another cannot be composed with must be copied. Where it repeats elements, as in
  /// upsampling, the copy keeps their order.
  Value rewrite(Builder& b, ir::ViewOp op) {
    if (llvm::none_of(op->getUsers(), llvm::IsaPred<ir::ViewOp>)) return nullptr;
    const ir::Access read = resolved(op);
    const Layout layout = read.layout.coalesced();
    const Layout placed = with_repeats_placed(layout);
    if (placed == layout || !leads(read.tensor, placed)) return nullptr;
    const Order order = Order::of(placed);
    const Value repeated = in_order(b, op, order);
    return standing_for(
        b, op, ir::MapOp::create(b, repeated.getType(), graph::Op::Identity, repeated), order);
  }

  /// Axes that were neighbours may lie apart. Each run of them is then reduced, the longest first.
  Value rewrite(Builder& b, ir::ReduceOp op) {
    const std::optional<Layout> layout = reordered_read(op.getInput());
    const ir::Space space = op.getSpace();
    Cuts cuts(space.count());
    if (!layout || !cuts.add({space.outer, space.sequential, space.inner}) ||
        !cuts.add(layout->sizes))
      return nullptr;
    const Order order = Order::of(*layout->reshaped(cuts.sizes()));
    Dims left = order.sizes;
    for (size_t axis = 0; axis < left.size(); ++axis) {
      const int64_t step = graph::product(order.sizes, axis + 1, left.size());
      if (step >= space.inner && step < space.inner * space.sequential) left[axis] = 1;
    }

    const Dims wanted = order.permuted(left);
    Value partial = in_order(b, op.getInput(), order);
    for (Dims sizes = sizes_of(partial); sizes != wanted;) {
      const auto [first, last] = longest_difference(sizes, wanted);
      std::fill(sizes.begin() + first, sizes.begin() + last, 1);
      partial = ir::ReduceOp::create(b, op.getType().clone(ir::to_array(sizes)), op.getFunction(),
                                     partial, first, last);
    }
    return standing_for(b, op, partial, order.with_sizes(left));
  }

  /// Of the runs of axes in which `sizes` differs from `wanted`, that with the most elements.
  static std::pair<size_t, size_t> longest_difference(const Dims& sizes, const Dims& wanted) {
    std::pair<size_t, size_t> best;
    for (size_t first = 0; first < sizes.size(); ++first) {
      size_t last = first;
      while (last < sizes.size() && sizes[last] != wanted[last]) ++last;
      if (graph::product(sizes, first, last) > graph::product(sizes, best.first, best.second))
        best = {first, last};
    }
    return best;
  }

  Value rewrite(Builder& b, ir::UpdateOp op) {
    const std::optional<Order> order = order_of_base(op);
    if (!order || op.getOffset()) return nullptr;
    const std::optional<Layout> write = compose(order->layout(), op.getLayout().getValue());
    if (!write) return nullptr;
    const Order of_values = Order::of(*write);
    const Value tensor = ir::UpdateOp::create(
        b, in_order(b, op.getBase(), *order), in_order(b, op.getValues(), of_values),
        b.getAttr<ir::LayoutAttr>(of_values.permuted(*write)), Value());
    return standing_for(b, op, tensor, *order);
  }

  /// A base that has no elements yet takes the order of the values, as in padding and `cat`.
  std::optional<Order> order_of_base(ir::UpdateOp op) {
    const Value base = op.getBase();
    if (!ir::is_generated(base) && !base.getDefiningOp<ir::EmptyOp>()) {
      const std::optional<Layout> layout = reordered_read(base);
      return layout ? std::optional(Order::of(*layout)) : std::nullopt;
    }
    const std::optional<Order> lead = order_of(op.getValues());
    if (!lead) return std::nullopt;
    if (lead->sizes.size() == sizes_of(base).size()) return lead->with_sizes(sizes_of(base));
    // PyTorch's `empty` and `zeros` make flat storage.
    const std::optional<Dims> sizes =
        sizes_around(op.getLayout().getValue(), ir::type_of(base).numel());
    if (!sizes || sizes->size() != lead->sizes.size() || !may_stay_reordered()) return std::nullopt;
    return lead->with_sizes(*sizes);
  }

  Value rewrite(Builder& b, ir::GatherOp op) { return look_up(b, op, op.getSource()); }
  Value rewrite(Builder& b, ir::ScatterOp op) {
    const bool is_fresh = ir::is_generated(op.getBase());
    return look_up(b, op, is_fresh ? op.getValues() : op.getBase());
  }

  /// Its operands and its result have one rank, so one order of axes serves them all.
  template <typename IndexedOp>
  Value look_up(Builder& b, IndexedOp op, Value lead) {
    const std::optional<Order> order = order_of(lead);
    if (!order) return nullptr;
    const auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      return in_order(b, operand, order->with_sizes(sizes_of(operand)));
    });
    const Order of_result = order->with_sizes(sizes_of(op));
    auto copy = mlir::cast<IndexedOp>(b.clone(*op));
    copy->setOperands(operands);
    copy.getResult().setType(type_in_order(op, of_result));
    copy.setAxis(order->place_of(op.getAxis()));
    return standing_for(b, op, copy, of_result);
  }

  /// The coalesced layout through which `value` reads a reordered tensor, or an input, against its
  /// grain.
  std::optional<Layout> reordered_read(Value value) {
    if (!value.getDefiningOp<ir::ViewOp>()) return std::nullopt;
    const ir::Access read = resolved(value);
    const Layout layout = read.layout.coalesced();
    return leads(read.tensor, layout) ? std::optional(layout) : std::nullopt;
  }

  bool leads(Value tensor, const Layout& layout) {
    return mlir::isa<mlir::BlockArgument>(tensor)
               ? has_long_run_across(layout) && is_against_grain(layout) && may_stay_reordered()
               : reordered_.contains(tensor) && is_against_grain(layout);
  }

  /// Most graphs never ask. The answer depends only on later ops, which are still as they were.
  bool may_stay_reordered() {
    if (!row_major_) row_major_ = needed_in_row_major(*at_hand_->getBlock());
    return !row_major_->contains(at_hand_->getResult(0));
  }

  /// The same, as an order of the value's own axes.
  std::optional<Order> order_of(Value value) {
    std::optional<Layout> layout = reordered_read(value);
    if (layout) layout = layout->reshaped(sizes_of(value));
    return layout ? std::optional(Order::of(*layout)) : std::nullopt;
  }

  static mlir::RankedTensorType type_in_order(Value value, const Order& order) {
    return mlir::cast<mlir::RankedTensorType>(value.getType())
        .clone(ir::to_array(order.permuted(order.sizes)));
  }

  /// A view of `tensor` that is `value`.
  Value standing_for(Builder& b, Value value, Value tensor, const Order& order) {
    reordered_.insert(tensor);
    const Value view = ir::ViewOp::create(b, tensor, order.layout());
    return b.createOrFold<ir::ViewOp>(view, Layout::dense(sizes_of(value)));
  }

  Value map_in_order(Builder& b, ir::MapOp op, const Order& order, int depth) {
    const auto inputs = llvm::map_to_vector(op.getInputs(), [&](Value input) {
      return spread_over_channels(b, in_order(b, input, order, depth));
    });
    return ir::MapOp::create(b, type_in_order(op, order), op.getPrimitive(), inputs);
  }

  /// The elements of `value` with their axes permuted. An elementwise op that nothing else needs is
  /// computed in that order, and so is a conversion, which is how a weight's copy comes to be.
  Value in_order(Builder& b, Value value, const Order& order, int depth = kLongestChain) {
    if (value.getDefiningOp<ir::EmptyOp>())
      return ir::EmptyOp::create(b, type_in_order(value, order));
    const ir::Access read = resolved(value);
    const std::optional<Layout> layout = read.layout.reshaped(order.sizes);
    if (!layout) return in_finer_order(b, value, order);
    const Layout permuted = order.permuted(*layout);

    auto map = read.tensor.getDefiningOp<ir::MapOp>();
    if (!map || depth == 0 || !read.is_whole() || permuted.is_contiguous() ||
        reordered_.contains(map) ||
        (map.getPrimitive() != graph::Op::Convert && (!map->hasOneUse() || !value.hasOneUse())))
      return ir::ViewOp::create(b, read.tensor, permuted, read.offset);
    const Key key(read.tensor, b.getAttr<ir::LayoutAttr>(permuted));
    if (const Value known = reordered_maps_.lookup(key)) return known;
    Builder beside(map.getLoc(), map);
    const Value copy = map_in_order(beside, map, order, depth - 1);
    return reordered_maps_[key] = copy;
  }

  /// For a value that is read under finer sizes than the order's, as after a pixel shuffle. It is
  /// still copied only once.
  static Value in_finer_order(Builder& b, Value value, const Order& order) {
    const ir::Access read = resolved(value);
    Cuts cuts(read.layout.numel());
    if (!cuts.add(order.sizes) || !cuts.add(read.layout.coalesced().sizes))
      return ir::ViewOp::create(b, value, order.permuted(Layout::dense(order.sizes)));
    const Order finer = Order::of(*order.layout().reshaped(cuts.sizes()));
    const Value view = ir::ViewOp::create(
        b, read.tensor, finer.permuted(*read.layout.reshaped(finer.sizes)), read.offset);
    return ir::ViewOp::create(b, view, Layout::dense(order.permuted(order.sizes)));
  }

  /// A statistic for each group of channels would cut a pixel's channels into short runs. So it is
  /// copied for each channel, once for all pixels. Any other value stays as it is.
  static Value spread_over_channels(Builder& b, Value value) {
    const ir::Access read = ir::access_to(value);
    const Layout all = read.layout.coalesced();
    if (all.rank() < 3 || read.offset || !graph::is_float(ir::type_of(value).dtype)) return value;
    const size_t pixels = all.rank() - 3;
    if (all.strides[pixels] != 0 || all.sizes[pixels] < kLeastShrinking ||
        all.strides.back() != 0 || all.sizes.back() >= kWidestGroup)
      return value;
    Layout one_pixel = all;
    one_pixel.sizes[pixels] = 1;
    const Value few = ir::ViewOp::create(b, read.tensor, one_pixel);
    const Value copy = ir::MapOp::create(b, few.getType(), graph::Op::Identity, few);
    const Layout repeated = Layout::dense(one_pixel.sizes).broadcast(all.sizes);
    return ir::ViewOp::create(b, copy, *repeated.reshaped(sizes_of(value)));
  }

  Value buffer_in_order(Builder& b, Value value, const Order& order) {
    const Value ordered = in_order(b, value, order);
    if (ir::is_buffer(ordered)) return ordered;
    const ir::Access read = ir::access_to(ordered);
    const auto copy = [&]() -> Value {
      return ir::MapOp::create(b, ordered.getType(), graph::Op::Identity, ordered);
    };
    if (read.offset) return copy();
    Value& shared = copies_[{read.tensor, b.getAttr<ir::LayoutAttr>(read.layout)}];
    if (!shared) shared = copy();
    return shared;
  }

  using Key = std::pair<Value, ir::LayoutAttr>;

  const Backend& backend_;
  WantsChannelsLast wanted_;
  llvm::DenseSet<Value> reordered_;
  mlir::Operation* at_hand_ = nullptr;
  std::optional<llvm::DenseSet<Value>> row_major_;
  /// What a tensor gives through a layout: computed beside its op, or copied for a convolution.
  llvm::DenseMap<Key, Value> reordered_maps_;
  llvm::DenseMap<Key, Value> copies_;
  bool changed_ = false;
};

}  // namespace

mlir::LogicalResult choose_layouts(mlir::func::FuncOp function, const Backend& backend,
                                   LongestRun longest_run, WantsChannelsLast wanted) {
  if (!LayoutChooser(backend, wanted).run(function)) return mlir::success();
  ir::erase_dead_ops(function);
  return simplify(function, longest_run, /*sorts_scatter=*/nullptr);
}

}  // namespace tarry::lowering
