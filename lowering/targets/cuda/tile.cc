// Chooses how a fusion's iterations map to threads. Only the use of shared memory depends on the
// GPU's model, so a sum has the same order, and the same bits, on every one.

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

#include <llvm/ADT/StringSwitch.h>
#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/Matchers.h>

#include "executable/gpu_abi.h"
#include "lowering/targets/cuda/online_sums.h"
#include "lowering/targets/cuda/passes.h"
#include "lowering/targets/cuda/tiling.h"
#include "mlir_dialect/annotations.h"

namespace tarry::lowering::cuda {
namespace {

using gpu::kBlockThreads;
using gpu::kWarpThreads;
using mlir::Value;

/// Enough to keep the memory of the largest chips busy.
constexpr int64_t kBlocksToFill = 512;
constexpr int64_t kThreadsToFill = kBlocksToFill * kBlockThreads;

constexpr int64_t kVectorBytes = 16;
constexpr int64_t kMaxLanes = 8;
/// What the threads side by side should read of each row, when columns are reduced.
constexpr int64_t kLineBytes = 128;
/// A shorter row is not worth the code for a tail.
constexpr int64_t kShortestRowWithTail = 256;
/// A shorter side would leave most of a tile idle, and the cache serves it well enough.
constexpr int64_t kShortestTiledSide = kTileSide / 2;

/// For each thread: the elements of a row that it should take, and the most that it may keep.
constexpr int64_t kElementsWanted = 16;
constexpr int64_t kMaxElementsKept = 32;
constexpr int64_t kMaxRegistersKept = 128;
constexpr int64_t kMaxUnrolledCost = 8192;
/// The columns of a strip whose sums one thread carries.
constexpr int64_t kColumnsCarried = 12;
/// A long sum takes several registers in each lane, and more than these would spill.
constexpr int64_t kMaxSumsCarried = 16;
/// The most terms that one thread takes before others share them.
constexpr int64_t kLongestChain = 1024;

/// Leaves room for the threads and loop steps that overshoot an extent.
constexpr int64_t kMaxNarrowIndex = INT32_MAX - (1 << 20);

int64_t floor2(int64_t n) { return std::bit_floor<uint64_t>(std::max<int64_t>(n, 1)); }
int64_t ceil2(int64_t n) { return std::bit_ceil<uint64_t>(n); }

/// A load or a store.
struct Touch {
  llvm::ArrayRef<int64_t> strides;
  int64_t offset;
  mlir::OperandRange shifts;
  int64_t bytes;
  bool writes;
};

class Tiler {
 public:
  Tiler(ir::FusionOp fusion, int64_t shared_bytes)
      : fusion_(fusion), plan_(fusion), shared_bytes_(shared_bytes) {
    for (mlir::Operation& op : *fusion.getBody()) {
      llvm::TypeSwitch<mlir::Operation*>(&op).Case<ir::LoadOp, ir::StoreOp>([&](auto access) {
        touches_.push_back({.strides = access.getStaticStrides(),
                            .offset = static_cast<int64_t>(access.getOffset()),
                            .shifts = access.getShifts(),
                            .bytes = ir::element_bytes(access.getArray().getType()),
                            .writes = mlir::isa<ir::StoreOp>(op)});
      });
    }
    axis_ = choose_axis();
    across_ = choose_across();
    lanes_ = across_ < 0 ? choose_lanes() : 1;
    for (auto [axis, extent] : llvm::enumerate(plan_.extents)) {
      if (axis == plan_.strip) continue;
      (plan_.sequential[axis] ? steps_ : items_) *= axis == axis_ ? extent / lanes_ : extent;
    }
  }

  ir::TilingAttr choose() {
    const int64_t group = choose_group();
    const int64_t rounds = choose_rounds(group);
    return ir::TilingAttr::get(fusion_.getContext(), static_cast<int64_t>(axis_), lanes_, group,
                               rounds, across_, is_narrow() ? 32 : 64,
                               std::max<int64_t>(group * least_items(), kBlockThreads),
                               rounds == 0 ? choose_staged(group) : 0);
  }

 private:
  /// The axis along which the most bytes lie the closest together.
  size_t choose_axis() const {
    if (plan_.strip) return plan_.last_axis();
    const auto votes = [&](size_t axis) {
      std::pair<double, double> stores_then_all;
      if (plan_.scatters && plan_.sequential[axis]) return std::pair(-1.0, -1.0);
      // A reduction that loads nothing should not follow its few stores.
      if (axis == plan_.last_axis()) {
        stores_then_all.second =
            static_cast<double>(llvm::product_of(plan_.extents)) / kWarpThreads;
      }
      for (const Touch& touch : touches_) {
        if (touch.strides[axis] == 0) continue;
        const double bytes = bytes_of(touch) / static_cast<double>(std::abs(touch.strides[axis]));
        // Without a reduction the stores decide, because a load can go through a tile.
        if (touch.writes && plan_.sequential.none()) stores_then_all.first += bytes;
        stores_then_all.second += bytes;
      }
      return stores_then_all;
    };
    size_t best = plan_.last_axis();
    for (size_t axis = best; axis-- > 0;) {
      if (votes(axis) > votes(best)) best = axis;
    }
    return best;
  }

  int64_t choose_across() {
    if (plan_.sequential.any() || plan_.extents[axis_] < kShortestTiledSide) return -1;
    for (auto [axis, extent] : llvm::enumerate(plan_.extents)) {
      const auto across = static_cast<int64_t>(axis);
      if (extent >= kShortestTiledSide &&
          !crosswise_loads(*fusion_.getBody(), static_cast<int64_t>(axis_), across).empty()) {
        return across;
      }
    }
    return -1;
  }

  /// A number that `shift` is a multiple of, at every iteration and in every run.
  int64_t multiple_of(Value shift) {
    if (auto argument = mlir::dyn_cast<mlir::BlockArgument>(shift)) {
      return ir::multiple_of(fusion_.getInputs()[argument.getArgNumber()]);
    }
    auto product = shift.getDefiningOp<ir::MapOp>();
    llvm::APInt factor;
    const bool scaled = product && product.getPrimitive() == graph::Op::Mul &&
                        mlir::matchPattern(product.getInputs()[1], mlir::m_ConstantInt(&factor));
    return scaled ? factor.getSExtValue() : 1;
  }

  /// The size of the elements that most of the traffic is in.
  int64_t main_bytes() const {
    std::map<int64_t, double> traffic;
    for (const Touch& touch : touches_) {
      if (touch.strides[axis_] != 0) traffic[touch.bytes] += bytes_of(touch);
    }
    const auto most = std::ranges::max_element(traffic, {}, [](auto each) { return each.second; });
    return most == traffic.end() ? sizeof(float) : most->first;
  }

  double bytes_of(const Touch& touch) const {
    auto bytes = static_cast<double>(touch.bytes);
    for (auto [stride, extent] : llvm::zip(touch.strides, plan_.extents)) {
      if (stride != 0) bytes *= static_cast<double>(extent);
    }
    return bytes;
  }

  /// A thread takes a vector only if every access along it is aligned to the vector's length.
  int64_t choose_lanes() {
    if (plan_.scatters && plan_.sequential[axis_]) return 1;
    int64_t lanes = std::min(plan_.strip ? kMaxLanes / 2 : kMaxLanes, kVectorBytes / main_bytes());
    for (const auto& pass : plan_.passes)
      lanes = std::min(lanes, floor2(kMaxSumsCarried / std::ssize(pass)));
    if (!may_have_tail(plan_, axis_) || plan_.extents[axis_] < kShortestRowWithTail)
      lanes = std::gcd(lanes, plan_.extents[axis_]);
    for (const Touch& touch : touches_) {
      if (llvm::any_of(touch.shifts,
                       [&](Value shift) { return plan_.varies(shift).test(axis_); })) {
        return 1;
      }
      if (touch.strides[axis_] == 0) continue;
      if (touch.strides[axis_] != 1) return 1;
      lanes = std::gcd(lanes, touch.offset);
      for (const Value shift : touch.shifts) lanes = std::gcd(lanes, multiple_of(shift));
      for (auto [axis, stride] : llvm::enumerate(touch.strides)) {
        if (axis != axis_) lanes = std::gcd(lanes, stride);
      }
    }
    return lanes;
  }

  int64_t choose_group() const {
    if (plan_.sequential.none() || plan_.scatters) return 1;
    const auto too_few_threads = [&](int64_t group) { return items_ * group < kThreadsToFill; };
    int64_t group = 1;
    if (plan_.sequential[axis_]) {
      group = std::min<int64_t>(ceil2(steps_), kWarpThreads);
      if (plan_.strip)
        return std::max(group, ceil2(llvm::divideCeilSigned(steps_, kColumnsCarried / lanes_)));
      while (group < std::min<int64_t>(steps_, kBlockThreads) &&
             (steps_ * lanes_ > group * kElementsWanted || too_few_threads(group))) {
        group *= 2;
      }
      // With fewer long rows under way at once, a later sweep finds each in the cache.
      return steps_ * lanes_ > group * kMaxElementsKept ? kMaxBlockThreads : group;
    }
    const int64_t beside = least_items();
    while (group < std::min(steps_ / 2, kBlockThreads / beside) &&
           (too_few_threads(group) || beside < wanted_beside() || steps_ > group * kLongestChain)) {
      group *= 2;
    }
    const bool is_starved = too_few_threads(2 * group) && steps_ > group * kElementsWanted;
    return is_starved ? kMaxBlockThreads / beside : group;
  }

  int64_t wanted_beside() const {
    return std::min<int64_t>(kLineBytes / (lanes_ * main_bytes()), kWarpThreads);
  }

  /// The items that one block should have: a line of columns, or all of a short row.
  int64_t least_items() const {
    if (plan_.sequential[axis_]) return 1;
    return std::min(ceil2(plan_.extents[axis_] / lanes_), wanted_beside());
  }

  /// A thread keeps its part of a row in registers if the row is swept again, and the part fits.
  int64_t choose_rounds(int64_t group) {
    const int64_t rounds = llvm::divideCeilSigned(steps_, group);
    if (plan_.sequential.none() || plan_.scatters) return 0;
    if (rounds == 1 || plan_.strip) return rounds;
    const int64_t elements = rounds * lanes_;
    const bool swept_again = plan_.passes.size() + (plan_.iteration_stores.empty() ? 0 : 1) > 1;
    const bool fits = elements <= kMaxElementsKept && elements * plan_.cost <= kMaxUnrolledCost &&
                      elements * registers_kept() * std::max<int64_t>(group / kBlockThreads, 1) <=
                          kMaxRegistersKept;
    return swept_again && fits ? rounds : 0;
  }

  /// A row that is too long for registers is kept in shared memory, if it is swept again and fits.
  int64_t choose_staged(int64_t group) const {
    const bool stores_apart = !plan_.iteration_stores.empty() && !stores_in_last_pass(plan_);
    int sweeps = stores_apart ? 1 : 0;
    for (size_t pass = 0; pass < plan_.passes.size(); ++pass)
      sweeps += OnlineSums::can_take(plan_, pass) ? 0 : 1;
    if (group != kMaxBlockThreads || !may_have_tail(plan_, axis_) || sweeps < 2) return 0;
    int64_t bytes = 0;
    for (ir::LoadOp row : own_rows(plan_, axis_)) bytes += staged_bytes(row, plan_.extents[axis_]);
    return bytes <= shared_bytes_ ? bytes : 0;
  }

  /// For each element, those of the values that one sweep computes and a later one uses.
  int64_t registers_kept() {
    int64_t registers = 0;
    for (mlir::Operation& op : *fusion_.getBody()) {
      if (op.getNumResults() == 0) continue;
      const Value value = op.getResult(0);
      const auto is_later = [&](mlir::Operation* user) {
        if (mlir::isa<ir::AccumulateOp>(user)) return false;
        return mlir::isa<ir::StoreOp>(user) ||
               plan_.passes_before(user->getResult(0)) > plan_.passes_before(value);
      };
      if ((plan_.varies(value) & plan_.sequential).any() && llvm::any_of(op.getUsers(), is_later)) {
        registers += llvm::divideCeilSigned(ir::element_bytes(value.getType()), 4);
      }
    }
    return registers;
  }

  bool is_narrow() {
    const auto is_small = [](mlir::Type type) {
      return ir::type_of(type).numel() <= kMaxNarrowIndex;
    };
    return llvm::product_of(plan_.extents) <= kMaxNarrowIndex &&
           llvm::all_of(fusion_.getOperandTypes(), is_small) &&
           llvm::all_of(fusion_.getResultTypes(), is_small);
  }

  ir::FusionOp fusion_;
  KernelPlan plan_;
  int64_t shared_bytes_;
  llvm::SmallVector<Touch> touches_;
  size_t axis_ = 0;
  int64_t across_ = -1;
  int64_t lanes_ = 1;
  /// The iterations of the parallel and of the sequential axes, a vector at a time.
  int64_t items_ = 1;
  int64_t steps_ = 1;
};

/// What a block may ask for, less some for its mailboxes. The largest chips have the most.
int64_t shared_bytes_of(const Target& target) {
  const int64_t kibibytes = llvm::StringSwitch<int64_t>(target.processor)
                                .Cases({"sm_80", "sm_87"}, 163)
                                .Cases({"sm_90", "sm_100", "sm_103", "sm_110"}, 227)
                                .Default(99);
  return (kibibytes << 10) - 512;
}

}  // namespace

int64_t longest_run(ir::Space space) {
  const bool along_rows = space.inner == 1;
  // What one block reduces at once: a row, or a warp's width of columns.
  const int64_t blocks = space.outer * llvm::divideCeilSigned(space.inner, kWarpThreads);
  const int64_t threads_along = along_rows ? kBlockThreads : kBlockThreads / kWarpThreads;
  const int64_t most = threads_along * kLongestChain;
  // A block of columns takes long, and with 16-bit elements is twice as wide, so there must be
  // more.
  const int64_t wanted = along_rows ? kBlocksToFill : 4 * kBlocksToFill;
  if (blocks >= wanted / 4) return most;
  // A run is split into halves of this, and a second kernel must be worth its launch.
  const int64_t least = 2 * threads_along * kMaxElementsKept;
  return std::clamp(floor2(2 * space.sequential * blocks / wanted), least, most);
}

mlir::LogicalResult tile(mlir::func::FuncOp function, const Backend& backend) {
  for (auto fusion : function.getOps<ir::FusionOp>()) {
    fusion->setAttr(ir::kTiling, Tiler(fusion, shared_bytes_of(backend.target())).choose());
  }
  return mlir::success();
}

}  // namespace tarry::lowering::cuda
