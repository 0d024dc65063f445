// Chooses the launches for each sort, scan and long scatter. Nothing here depends on the GPU's
// model, so a sum has the same order, and the same bits, on every one.

#include <algorithm>

#include <llvm/ADT/TypeSwitch.h>

#include "lowering/targets/cuda/custom/calls.h"
#include "lowering/targets/cuda/passes.h"
#include "mlir_dialect/calls.h"

namespace tarry::lowering::cuda {
namespace {

using graph::kAlong;
using graph::kInner;
using graph::kOuter;
using llvm::divideCeilSigned;
using mlir::Value;
using Result = CallBuilder::Result;

/// The bits of the narrowest tile that holds so many steps, or of the widest that is allowed.
int64_t bits_for(int64_t steps, int64_t most = kTileBits) {
  return std::clamp<int64_t>(llvm::Log2_64_Ceil(steps), kThreadBits, most);
}

/// The launches of one sort. Each cuts every line into spans, and leaves a run in place of each.
class Sorter {
 public:
  /// `options` has what the first launch needs to make entries. Without `positions`, the last
  /// launch gives entries too.
  Sorter(CallBuilder& calls, const ir::Access& keys, const SortTiles<int64_t>& options,
         std::optional<Result> positions)
      : calls_(calls),
        options_(options),
        positions_(positions),
        source_(keys),
        length_(keys.layout.sizes[kAlong]),
        count_(positions_ ? positions_->lines.sizes[kAlong] : length_) {}

  ir::Access run() {
    // While a top-k leaves little of each tile, sorting that again is quicker than merging it.
    do {
      sort_tiles();
    } while (run_ < length_ && run_ <= kTileElements / 4);
    while (run_ < length_) merge_runs();
    return source_;
  }

 private:
  void sort_tiles() {
    const int64_t width_bits = bits_for(length_);
    const int64_t width = int64_t{1} << width_bits;
    options_.tiles = {.width_bits = width_bits, .chunks = divideCeilSigned(length_, width)};
    options_.kept = std::min(count_, width);
    options_.run_bits = bits_for(options_.kept);
    launch(options_, width);
    options_ = {.is_wide = options_.is_wide, .takes_entries = true};
  }

  void merge_runs() {
    const int64_t span = 2 * run_;
    const int64_t kept = std::min(count_, span);
    const int64_t chunks = length_ / span * divideCeilSigned(kept, kTileElements) +
                           divideCeilSigned(std::min(kept, length_ % span), kTileElements);
    launch(MergeRuns<int64_t>{.tiles = {.width_bits = kTileBits, .chunks = chunks},
                              .run = run_,
                              .kept = kept,
                              .is_wide = options_.is_wide},
           span);
  }

  template <typename Options>
  void launch(Options options, int64_t span) {
    options.gives_entries = length_ > span || !positions_;
    length_ = length_ / span * options.kept + std::min(options.kept, length_ % span);
    run_ = options.kept;
    source_ =
        calls_.call_on_tiles(options, {source_}, {options.gives_entries ? entries() : *positions_})
            .front();
  }

  /// Each line's entries lie together.
  Result entries() const {
    const Dims& sizes = source_.layout.sizes;
    const graph::Type type{
        .dtype = kInt64,
        .sizes = {sizes[kOuter], sizes[kInner], options_.is_wide ? 2 * length_ : length_}};
    return {.type = type, .lines = graph::Layout::dense(type.sizes).transposed(kAlong, kInner)};
  }

  CallBuilder& calls_;
  SortTiles<int64_t> options_;
  std::optional<Result> positions_;
  /// What the next launch reads: lines of `length_`, in runs of `run_`.
  ir::Access source_;
  int64_t length_;
  int64_t run_ = 1;
  int64_t count_;
};

Value plan(ir::SortOp op) {
  CallBuilder calls(op);
  const ir::Access keys = calls.read(op.getKeys(), op.getAxis());
  const bool is_wide =
      ir::element_bytes(keys.tensor.getType()) > 4 || keys.layout.sizes[kAlong] > INT32_MAX;
  return Sorter(calls, keys, {.descending = op.getDescending(), .is_wide = is_wide},
                Result::along(ir::type_of(op.getType()), op.getAxis()))
      .run()
      .tensor;
}

Value plan(ir::ScanOp op) {
  // A warp's threads should cover so many bits of the inner axis.
  constexpr int64_t kMostLineBits = 5;
  // Fewer blocks leave the memory idle, and a second launch must be worth its cost.
  constexpr int64_t kLeastBands = 256;
  constexpr int64_t kMostTilesUncut = 4;
  constexpr int64_t kBlocksWanted = 1024;

  CallBuilder calls(op);
  CallBuilder::Accesses inputs;
  for (const Value operand : op->getOperands()) inputs.push_back(calls.read(operand, op.getAxis()));
  const graph::Type type = ir::type_of(op.getType());
  Dims sizes = graph::line_sizes(type.sizes, op.getAxis());
  const int64_t line_bits = std::min<int64_t>(llvm::Log2_64_Ceil(sizes[kInner]), kMostLineBits);
  const int64_t width_bits = bits_for(sizes[kAlong], kTileBits - line_bits);
  const int64_t tiles = divideCeilSigned(sizes[kAlong], int64_t{1} << width_bits);
  const int64_t bands = CallBuilder::bands(sizes, width_bits, kInner);
  const int64_t chunk_tiles = bands >= kLeastBands || tiles <= kMostTilesUncut
                                  ? tiles
                                  : divideCeilSigned(tiles * bands, kBlocksWanted);

  ScanChunks<int64_t> options{
      .tiles = {.width_bits = width_bits, .chunks = divideCeilSigned(tiles, chunk_tiles)},
      .chunk_tiles = chunk_tiles,
      .combiner = ir::call_of(op).get<graph::Scan>().combiner,
      .dtype = type.dtype,
      .has_starts = inputs.size() > 1};
  if (options.tiles.chunks > 1) {
    sizes[kAlong] = options.tiles.chunks;
    llvm::SmallVector<Result, 3> totals;
    for (const Dtype part : options.state())
      totals.push_back(Result::along({.dtype = part, .sizes = sizes}, kAlong));
    ScanChunks<int64_t> first = options;
    first.gives_totals = options.takes_totals = true;
    llvm::append_range(inputs, calls.call_on_tiles(first, inputs, totals));
  }
  return calls.call_on_tiles(options, inputs, {Result::along(type, op.getAxis())}).front().tensor;
}

/// The entries of a scatter's index. Lines that only repeat another, as an embedding's do, share
/// its.
ir::Access sorted_index(CallBuilder& calls, ir::Access index, const Segments<int64_t>& segments) {
  Dims sizes = index.layout.sizes;
  for (const size_t axis : {kOuter, kInner}) {
    if (index.layout.strides[axis] == 0) index.layout.sizes[axis] = 1;
  }
  ir::Access entries =
      Sorter(calls, index, {.bound = segments.bound, .clamps = true, .is_wide = segments.is_wide},
             std::nullopt)
          .run();
  sizes[kAlong] = entries.layout.sizes[kAlong];
  entries.layout = entries.layout.broadcast(sizes);
  return entries;
}

/// Whether each vector of neighbouring lines is one aligned access.
bool has_lanes(const ir::Access& values) {
  const graph::Call::Buffer buffer = ir::buffer_of(values);
  const auto& [sizes, strides, offset] = buffer.layout;
  const auto is_aligned = [](int64_t number) { return number % kScatterLanes == 0; };
  return strides[kInner] == 1 &&
         llvm::all_of(Dims{sizes[kInner], strides[kOuter], strides[kAlong], buffer.offset_multiple},
                      is_aligned);
}

Value plan(ir::ScatterOp op) {
  // A thread may add so many items of the top level itself.
  constexpr int64_t kMostItems = 256;

  CallBuilder calls(op);
  const graph::Type type = ir::type_of(op.getType());
  const ir::Access index = calls.read(op.getIndex(), op.getAxis());
  const ir::Access values = calls.read(op.getValues(), op.getAxis());
  Dims sizes = values.layout.sizes;
  const int64_t bound = type.sizes[op.getAxis()];
  const Segments<int64_t> segments{.bound = bound,
                                   .is_wide = std::max(bound, sizes[kAlong]) > INT32_MAX,
                                   .has_lanes = index.layout.strides[kInner] == 0 &&
                                                graph::info(type.dtype).bytes <= 4 &&
                                                has_lanes(values)};
  const auto pieces = [&](const Dims& items) {
    return divideCeilSigned(graph::numel(items),
                            kCustomThreads * (segments.has_lanes ? kScatterLanes : 1));
  };

  CallBuilder::Accesses inputs = {sorted_index(calls, index, segments), values};
  while (op.getAdd() && sizes[kAlong] > kMostItems) {
    sizes[kAlong] >>= kSumBits;
    const Result sums = Result::along({.dtype = type.dtype, .sizes = sizes}, kAlong);
    inputs.push_back(calls.call(SumSegments<int64_t>{segments}, pieces(sizes), inputs, sums)[0]);
  }
  const ScatterSegments<int64_t> options{
      .segments = segments, .adds = op.getAdd(), .apart = op.getApart()};
  return calls
      .call(options, pieces(values.layout.sizes), inputs, Result::along(type, op.getAxis()),
            calls.buffer(op.getBase()))
      .front()
      .tensor;
}

bool is_planned(mlir::Operation& op) {
  auto scatter = mlir::dyn_cast<ir::ScatterOp>(op);
  return scatter ? sorts_scatter(scatter.getSpace()) : mlir::isa<ir::SortOp, ir::ScanOp>(op);
}

}  // namespace

bool sorts_scatter(ir::Space space) {
  // In a fusion, a thread waits for memory at each step of its line. That costs less than a sort
  // only if the lines are short, or so many that they keep the memory busy.
  constexpr int64_t kLongestFused = 32;
  constexpr int64_t kLinesToFill = int64_t{1} << 17;
  return space.sequential > kLongestFused && space.outer * space.inner < kLinesToFill;
}

mlir::LogicalResult call_custom_kernels(mlir::func::FuncOp function) {
  for (mlir::Operation& op : llvm::make_early_inc_range(function.front())) {
    if (!is_planned(op)) continue;
    llvm::TypeSwitch<mlir::Operation*>(&op).Case<ir::SortOp, ir::ScanOp, ir::ScatterOp>(
        [](auto each) { each.replaceAllUsesWith(plan(each)); });
    op.erase();
  }
  return mlir::success();
}

bool needs_custom_kernels(mlir::ModuleOp module) {
  return llvm::any_of(module.getOps<mlir::func::FuncOp>(), [](mlir::func::FuncOp function) {
    return llvm::any_of(function.getOps(), is_planned);
  });
}

}  // namespace tarry::lowering::cuda
