#pragma once

#include "lowering/targets/cuda/custom/builder.h"

namespace tarry::lowering::cuda {

/// The tile that a block works on, as kernels.h defines it.
///
/// In shared memory its lines follow one another, and thread t works on the elements from 8 t on.
/// To and from a tensor the threads take other elements, so that neighbours touch neighbouring
/// memory.
class Tile {
 public:
  /// Both count from the tile's corner.
  struct Place {
    Expr line;
    Expr step;
  };

  /// How many slots an array of shared memory needs. A merge reads a little past its runs.
  static constexpr int kSlots = (kTileElements / kThreadElements + 2) * (kThreadElements + 1);

  /// The kernel's first tensor says how many lines there are.
  Tile(const CustomKernelBuilder& kernel, const Tiles<Expr>& tiles, Expr piece);

  Expr chunk() const { return chunk_; }
  Expr width_bits() const { return width_bits_; }
  Expr width() const { return width_bits_.like(1) << width_bits_; }

  /// A gap after each thread's elements keeps the threads of a warp in different banks.
  static Expr slot(Expr index) { return index + (index >> kThreadBits); }
  Expr slot(Place place) const { return slot((place.line << width_bits_) + place.step); }
  /// The slot of this thread's element `k`.
  Expr own_slot(int k) const { return thread_ * (kThreadElements + 1) + k; }

  /// The elements that this thread moves to or from a tensor.
  std::array<Place, kThreadElements> moved(const Lines& tensor) const;
  Expr has_line(Expr line) const { return line < lines_; }
  /// Where a step of one of the tile's lines is in a tensor. The step counts from the line's start.
  Expr position(const Lines& tensor, Expr line, Expr step) const {
    return tensor.position(outer_, step, first_line_ + line.wide());
  }

 private:
  Expr thread_;
  Expr width_bits_;
  Expr line_bits_;
  Expr chunk_;
  Expr outer_;
  Expr first_line_;
  /// How many of the tile's lines the tensors have.
  Expr lines_;
};

}  // namespace tarry::lowering::cuda
