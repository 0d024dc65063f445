// A block takes a square of two axes. Its warps first run along `across`, and put what lies that
// way into shared memory. Then they run along `axis`, and compute and store. Each row of a tile has
// one element of padding, so that a warp which reads a column meets every bank once.

#include "lowering/codegen/control_flow.h"
#include "lowering/targets/cuda/emitters.h"
#include "lowering/targets/cuda/tiling.h"

namespace tarry::lowering::cuda {
namespace {

using graph::Op;
using mlir::Value;

constexpr int kTilePitch = kTileSide + 1;

class TileEmitter : KernelBuilder {
 public:
  explicit TileEmitter(const KernelBuilder& kernel)
      : KernelBuilder(kernel),
        axis_(plan.tiling.getAxis()),
        across_(plan.tiling.getAcross()),
        corner_(body.origin()),
        warp_(block.thread()),
        lane_(b.take_digit(warp_, block.index(kTileSide))) {
    Value number = piece;
    const Value side = block.index(kTileSide);
    for (const size_t axis : fastest_first(plan, axis_, /*sequential=*/false)) {
      if (axis == axis_ || axis == across_) {
        const Value tiles = b.createOrFold<mlir::arith::DivUIOp>(
            b.apply(Op::Add, {body.extent(axis), block.index(kTileSide - 1)}), side);
        corner_.indices[axis] = b.apply(Op::Mul, {b.take_digit(number, tiles), side});
      } else {
        corner_.indices[axis] = b.take_digit(number, body.extent(axis));
      }
    }
  }

  void emit(llvm::ArrayRef<ir::LoadOp> loads) {
    llvm::SmallVector<std::pair<Value, Value>> tiles;
    for (ir::LoadOp load : loads) {
      const int64_t bytes = ir::element_bytes(load.getType());
      tiles.emplace_back(load, block.allocate_shared(kTileSide * kTilePitch * bytes));
    }
    const auto cell = [&](Value load, Value tile, Value along_axis, Value along_across) {
      const Value row = b.apply(Op::Mul, {along_axis, block.index(kTilePitch)});
      return Elements{.pointer = tile,
                      .type = load.getType(),
                      .position = b.apply(Op::Add, {row, along_across})};
    };

    sweep(across_, axis_, [&](Point& at, Value row) {
      for (const auto& [load, tile] : tiles) {
        emit_store(b, body.evaluate(load, at), cell(load, tile, row, lane_));
      }
    });
    block.synchronize(block.threads());
    sweep(axis_, across_, [&](Point& at, Value row) {
      for (const auto& [load, tile] : tiles)
        at.known[load] = emit_load(b, cell(load, tile, lane_, row));
      body.store(llvm::to_vector(
                     llvm::concat<const ir::StoreOp>(plan.iteration_stores, plan.final_stores)),
                 at);
    });
    // The next square goes into the same tiles.
    block.synchronize(block.threads());
  }

 private:
  /// Visits this thread's cells of the square, with each warp lying along `fast`.
  void sweep(size_t fast, size_t slow, llvm::function_ref<void(Point&, Value row)> visit) {
    for (int64_t first = 0; first < kTileSide; first += block.threads() / kTileSide) {
      const Value row = b.apply(Op::Add, {warp_, block.index(first)});
      Point at = corner_;
      Value inside;
      for (const auto& [axis, within] : {std::pair(fast, lane_), std::pair(slow, row)}) {
        at.indices[axis] = b.apply(Op::Add, {corner_.indices[axis], within});
        if (mlir::ShapedType::isStatic(plan.extents[axis]) && plan.extents[axis] % kTileSide == 0)
          continue;
        inside = emit_both(b, inside,
                           b.apply(Op::Lt, b.getI1Type(), {at.indices[axis], body.extent(axis)}));
      }
      emit_if(b, inside, [&] { visit(at, row); });
    }
  }

  size_t axis_;
  size_t across_;
  Point corner_;
  Value warp_;
  Value lane_;
};

}  // namespace

void emit_tiles(const KernelBuilder& kernel, mlir::Block& ops) {
  const ir::TilingAttr tiling = kernel.plan.tiling;
  TileEmitter(kernel).emit(crosswise_loads(ops, tiling.getAxis(), tiling.getAcross()));
}

}  // namespace tarry::lowering::cuda
