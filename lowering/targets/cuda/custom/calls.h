#pragma once

#include <type_traits>

#include <mlir/IR/Builders.h>

#include "graph/lines.h"
#include "lowering/targets/cuda/custom/kernels.h"
#include "mlir_dialect/ops.h"

namespace tarry::lowering::cuda {

/// Writes calls of custom kernels before an op. Every access here has a layout of lines.
class CallBuilder {
 public:
  /// A tensor that a call is to make.
  struct Result {
    graph::Type type;
    graph::Layout lines;

    static Result along(const graph::Type& type, size_t axis) {
      return {.type = type, .lines = graph::Layout::dense(graph::line_sizes(type.sizes, axis))};
    }
  };
  using Accesses = llvm::SmallVector<ir::Access, 3>;

  explicit CallBuilder(mlir::Operation* before) : b_(before->getLoc(), before) {}

  /// It reads in place wherever it can, and so may give a narrower dtype that holds the same
  /// values.
  ir::Access read(mlir::Value value, size_t axis);
  /// For a call to take over.
  mlir::Value buffer(mlir::Value value);

  template <typename Options>
  Accesses call(const Options& options, int64_t pieces, llvm::ArrayRef<ir::Access> inputs,
                llvm::ArrayRef<Result> results, mlir::ValueRange bases = {}) {
    graph::Call call{.name = std::string(Options::kName),
                     .attributes = {{std::string(kPiecesOption), pieces}}};
    Options::fields(options, [&]<typename T>(std::string_view name, const T& field) {
      if constexpr (std::is_enum_v<T>) {
        call.attributes.push_back(
            {std::string(name), std::string(graph::enumerator_names(field)[size_t(field)])});
      } else {
        call.attributes.push_back({std::string(name), field});
      }
    });
    return add_call(std::move(call), inputs, results, bases);
  }

  /// For a kernel that works on tiles. Their lines are neighbours along the inner axis, or along
  /// the outer one if that leaves much less of them empty.
  template <typename Options>
  Accesses call_on_tiles(const Options& options, Accesses inputs,
                         llvm::SmallVector<Result, 3> results) {
    const Dims sizes = inputs.front().layout.sizes;
    const int64_t by_inner = bands(sizes, options.tiles.width_bits, graph::kInner);
    const int64_t by_outer = bands(sizes, options.tiles.width_bits, graph::kOuter);
    const bool swaps = 3 * by_outer < 2 * by_inner;
    const auto oriented = [&](graph::Layout& lines) {
      if (swaps) lines = lines.transposed(graph::kOuter, graph::kInner);
    };
    for (ir::Access& input : inputs) oriented(input.layout);
    for (Result& result : results) oriented(result.lines);
    Accesses made =
        call(options, (swaps ? by_outer : by_inner) * options.tiles.chunks, inputs, results);
    for (ir::Access& result : made) oriented(result.layout);
    return made;
  }

  /// How many tiles hold one step of every line, if a tile's lines are neighbours along `axis`.
  static int64_t bands(const Dims& sizes, int64_t width_bits, graph::LineAxis axis) {
    return llvm::divideCeilSigned(sizes[axis], kTileElements >> width_bits) *
           sizes[axis == graph::kInner ? graph::kOuter : graph::kInner];
  }

 private:
  mlir::Value computed(mlir::Value value);
  Accesses add_call(graph::Call call, llvm::ArrayRef<ir::Access> inputs,
                    llvm::ArrayRef<Result> results, mlir::ValueRange bases);

  mlir::ImplicitLocOpBuilder b_;
};

}  // namespace tarry::lowering::cuda
