// A tile in AMX's eight registers. Each holds a square of units, a vector on each side, and one
// instruction adds the product of two squares to a third:
//
//                  panel   b0  b1
//   lhs  a0                s0  s1
//        a1                s2  s3
//
// The registers are named here. LLVM's allocator would choose their shapes at run time.

#include <array>

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

#include "lowering/targets/cpu/microkernels/builder.h"

namespace tarry::lowering::cpu {
namespace {

namespace LLVM = mlir::LLVM;
using graph::Op;
using microkernels::Tile;
using mlir::Value;

constexpr int kSide = 16;
constexpr int64_t kRowBytes = 64;

constexpr int sums_register(int down, int across) { return 2 * down + across; }
constexpr int lhs_register(int down) { return 4 + down; }
constexpr int rhs_register(int across) { return 6 + across; }

class AmxTileEmitter {
 public:
  using Arguments = Tile::Arguments;

  AmxTileEmitter(MicrokernelBuilder& builder, const Tile& tile)
      : b_(builder),
        tile_(tile),
        high_((tile.rows + kSide - 1) / kSide),
        lhs_step_(b_.argument(&Arguments::lhs_step)),
        rhs_step_(b_.argument(&Arguments::rhs_step)),
        sums_step_(b_.argument(&Arguments::sums_step)),
        hints_(b_.argument(&Arguments::hints)) {}

  void emit() {
    configure();
    b_.for_each(b_.argument(&Arguments::strips), [&](Value strip) {
      const Value top = b_.times(strip, tile_.rows);
      const Value lhs = b_.at(b_.argument(&Arguments::lhs), top, lhs_step_);
      const Value sums = b_.at(b_.argument(&Arguments::sums), top, sums_step_);
      b_.for_each(b_.argument(&Arguments::panels), [&](Value panel) {
        multiply(lhs,
                 b_.at(b_.argument(&Arguments::rhs), panel, b_.argument(&Arguments::panel_step)),
                 b_.at(sums, b_.times(panel, tile_.vectors * kRowBytes)));
      });
    });
    // Otherwise each switch of threads would save the registers.
    call("tilerelease", {});
  }

 private:
  void call(llvm::StringRef intrinsic, mlir::ValueRange operands) {
    LLVM::CallIntrinsicOp::create(b_, b_.getStringAttr("llvm.x86." + intrinsic), operands);
  }

  Value named(int number) {
    return LLVM::ConstantOp::create(b_, b_.getI8Type(), b_.getI8IntegerAttr(number));
  }

  /// A register has only the tile's rows, so that nothing below them is read or written.
  void configure() {
    // After the number of the palette come each register's bytes in a row, and then its rows.
    constexpr int kWidths = 16;
    constexpr int kHeights = 48;
    std::array<int8_t, 64> shapes = {1};
    const auto shape = [&](int number, int rows) {
      shapes[kWidths + 2 * number] = kRowBytes;
      shapes[kHeights + number] = static_cast<int8_t>(rows);
    };
    for_each_square([&](int down, int across) {
      const int rows = std::min(kSide, tile_.rows - down * kSide);
      shape(sums_register(down, across), rows);
      shape(lhs_register(down), rows);
      shape(rhs_register(across), kSide);
    });
    const auto type = mlir::VectorType::get(shapes.size(), b_.getI8Type());
    const Value place =
        LLVM::AllocaOp::create(b_, hints_.getType(), type, b_.integer(1), kRowBytes);
    b_.store(LLVM::ConstantOp::create(b_, type,
                                      mlir::DenseElementsAttr::get(type, llvm::ArrayRef(shapes))),
             place);
    call("ldtilecfg", place);
  }

  void for_each_square(llvm::function_ref<void(int down, int across)> body) const {
    for (int down = 0; down < high_; ++down) {
      for (int across = 0; across < tile_.vectors; ++across) body(down, across);
    }
  }

  /// Loads or stores the square that lies so many squares down and across from `corner`.
  void move(llvm::StringRef intrinsic, int number, Value corner, Value step, int down, int across) {
    const Value first = b_.at(corner, b_.times(step, int64_t{down} * kSide));
    call(intrinsic, {named(number), b_.at(first, across * kRowBytes), step});
  }

  void move_sums(llvm::StringRef intrinsic, Value sums) {
    for_each_square([&](int down, int across) {
      move(intrinsic, sums_register(down, across), sums, sums_step_, down, across);
    });
  }

  void multiply(Value lhs, Value panel, Value sums) {
    for_each_square(
        [&](int down, int across) { call("tilezero", named(sums_register(down, across))); });
    emit_if(b_, b_.apply(Op::Ne, b_.getI1Type(), {b_.argument(&Arguments::adds), b_.integer(0)}),
            [&] { move_sums("tileloadd64", sums); });
    const auto step = [&](Value unit, Carried none) {
      const Value left = b_.at(lhs, b_.times(unit, sizeof(float)));
      const Value right = b_.at(panel, unit, rhs_step_);
      for_each_square([&](int down, int across) {
        if (across == 0) move("tileloadd64", lhs_register(down), left, lhs_step_, down, 0);
        // A panel streams past L1, where the strip of lhs stays.
        if (down == 0) move("tileloaddt164", rhs_register(across), right, rhs_step_, 0, across);
        call("tdpbf16ps", {named(sums_register(down, across)), named(lhs_register(down)),
                           named(rhs_register(across))});
      });
      for (int i = 0; i < tile_.hints_at_once * kSide / b_.unit.steps_per_hint(tile_.packed); ++i)
        b_.follow_hint(hints_);
      return none;
    };
    emit_loop(b_, b_.integer(0), b_.argument(&Arguments::depth), kSide, {}, step);
    move_sums("tilestored64", sums);
  }

  MicrokernelBuilder& b_;
  Tile tile_;
  /// In squares.
  int high_;
  Value lhs_step_;
  Value rhs_step_;
  Value sums_step_;
  Value hints_;
};

}  // namespace

void emit_with_amx(MicrokernelBuilder& b, const Tile& tile) { AmxTileEmitter(b, tile).emit(); }

}  // namespace tarry::lowering::cpu
