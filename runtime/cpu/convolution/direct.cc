// In each group, with the channels last:
//
//   output [places, filters]          = windows of the image   weight [taps x channels, filters]
//   image  [places, channels]         = windows of the output  weight [taps x filters, channels]
//   weight [filters, taps x channels] = output [filters, places]  windows of the image
//
// The windows are gathered as they are packed, a block at a time, so they never leave the cache.

#include "runtime/cpu/convolution/plans.h"

namespace tarry::runtime::cpu {
namespace {

using graph::Convolution;
using graph::Layout;

/// The matrices of the groups, which lie `step` apart.
void lay_out(Matrices& matrices, int64_t groups, int64_t step, Layout runs) {
  matrices.batch = {.sizes = groups, .strides = step, .offset = std::exchange(runs.offset, 0)};
  matrices.runs = runs.coalesced();
}

/// A window of one tap that meets no padding is a pixel in memory.
void lay_out(Matrices& matrices, int64_t groups, const Windows& windows) {
  Layout pixels{.sizes = windows.samples, .strides = windows.sample_step};
  if (windows.taps() > 1 || windows.is_padded()) {
    matrices.windows = windows;
  } else {
    for (const Windows::Axis& axis : windows.axes) {
      pixels.sizes.push_back(axis.places);
      pixels.strides.push_back(axis.stride * axis.step);
      pixels.offset += axis.first * axis.step;
    }
  }
  lay_out(matrices, groups, windows.channels, pixels);
}

}  // namespace

std::unique_ptr<Plan> plan_directly(MicrokernelLibrary& library, const ConvolutionShape& shape,
                                    const Sweep& sweep, int threads) {
  const int64_t groups = shape.form.groups;
  const int64_t filter = shape.taps * shape.channels;
  const Layout filters{.sizes = shape.filters, .strides = filter};
  Contraction c = shape.blank_contraction();
  lay_out(c.lhs, groups, sweep.windows);
  c.rows = sweep.windows.rows();
  c.depth = sweep.windows.columns();

  switch (shape.form.computed) {
    case Convolution::kOutput:
      c.columns = shape.filters;
      lay_out(c.rhs, groups, shape.filters * filter, filters);
      break;
    case Convolution::kImage: {
      c.columns = shape.channels;
      Layout taps = sweep.taps;
      taps.sizes.push_back(shape.filters);
      taps.strides.push_back(filter);
      lay_out(c.rhs, groups, shape.filters * filter, taps);
      c.rhs.along_depth = false;
      break;
    }
    case Convolution::kWeight:
      lay_out(c.rhs, groups, shape.filters, sweep.places);
      lay_out(c.result, groups, shape.filters * filter, filters);
      c.swap_operands();
      c.lhs.along_depth = c.rhs.along_depth = false;
      c.columns = std::exchange(c.depth, std::exchange(c.rows, shape.filters));
      return plan_gemm(library, c, threads);
  }
  lay_out(c.result, groups, c.columns, sweep.places);
  return plan_gemm(library, c, threads);
}

}  // namespace tarry::runtime::cpu
