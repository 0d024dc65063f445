#include "lowering/targets/cuda/custom/tile.h"

namespace tarry::lowering::cuda {

using graph::kAlong;
using graph::kInner;

Tile::Tile(const CustomKernelBuilder& kernel, const Tiles<Expr>& tiles, Expr piece)
    : thread_(kernel.thread()),
      width_bits_(tiles.width_bits.narrow()),
      line_bits_(width_bits_.like(kTileBits) - width_bits_),
      chunk_(piece % tiles.chunks) {
  const Expr inner = kernel.tensors().front().sizes[kInner];
  const Expr bands = ((inner - 1) >> line_bits_.wide()) + 1;
  const Expr band = piece / tiles.chunks;
  outer_ = band / bands;
  first_line_ = (band % bands) << line_bits_.wide();
  lines_ = (inner - first_line_).min(kTileElements).narrow();
}

std::array<Tile::Place, kThreadElements> Tile::moved(const Lines& tensor) const {
  const auto distance = [&](size_t axis) { return tensor.strides[axis].map(graph::Op::Abs); };
  const Expr goes_across = distance(kInner) < distance(kAlong);
  const Expr low_bits = goes_across.select(line_bits_, width_bits_);
  std::array<Place, kThreadElements> places;
  for (int k = 0; k < kThreadElements; ++k) {
    const Expr number = thread_ + k * kCustomThreads;
    const Expr high = number >> low_bits;
    const Expr low = number - (high << low_bits);
    places[k] = {.line = goes_across.select(low, high), .step = goes_across.select(high, low)};
  }
  return places;
}

}  // namespace tarry::lowering::cuda
