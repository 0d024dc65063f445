// In each group, with the channels last:
//
//   output [places, filters]          = windows of the image   weight [taps x channels, filters]
//   image  [places, channels]         = windows of the output  weight [taps x filters, channels]
//   weight [filters, taps x channels] = output [filters, places]  windows of the image
//
// The windows are gathered as they are packed, a block at a time, so they never leave the cache.
// Where a product has too few columns to pay for that, they are read where they lie.

#include <ranges>

#include "runtime/cpu/convolution/plans.h"
#include "runtime/cpu/gemm/blocking.h"
#include "runtime/cpu/workspace.h"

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
void lay_out(Matrices& matrices, int64_t groups, Windows windows) {
  const bool is_padded = windows.is_padded();
  lay_out(matrices, groups, windows.channels, is_padded ? Layout() : windows.corners());
  if (!is_padded) {
    // The matrices now start at the first corner.
    for (Windows::Axis& axis : windows.axes) axis.extent -= std::exchange(axis.first, 0);
  }
  if (is_padded || windows.taps() > 1) matrices.windows = windows;
}

/// Copies the source with its padding, after which the tiles can read its windows where they lie.
class PaddedFirst final : public Plan {
 public:
  PaddedFirst(MicrokernelLibrary& library, Contraction c, int threads)
      : lines_(lines_met(*c.lhs.windows)),
        element_bytes_(c.lhs.element_bytes()),
        threads_(threads) {
    Windows inside = *c.lhs.windows;
    int64_t step = lines_.channels;
    for (Windows::Axis& axis : inside.axes | std::views::reverse) {
      axis.extent = axis.pixels_met();
      axis.first = 0;
      axis.step = std::exchange(step, step * axis.extent);
    }
    inside.sample_step = step;
    copy_bytes_ = rounded_up(inside.samples * step * element_bytes_, kLineBytes);
    lay_out(c.lhs, c.count(), inside);
    plan_ = plan_gemm(library, c, threads);
  }

  /// Not if the copy would be mostly padding, or mostly pixels that a stride skips.
  static bool pays(const Windows& windows, int64_t groups) {
    const Windows lines = lines_met(windows);
    return 2 * lines.rows() * lines.columns() <= groups * windows.rows() * windows.columns();
  }

  int64_t workspace_bytes() const override { return copy_bytes_ + plan_->workspace_bytes(); }

  void run(const Tensors& tensors, std::byte* workspace, ThreadPool& pool) const override {
    const int64_t pitch = lines_.columns() * element_bytes_;
    pool.share(lines_.rows(), threads_, [&](int64_t begin, int64_t end, int) {
      lines_.gather(tensors.first, element_bytes_, {begin, end}, {0, lines_.columns()},
                    workspace + begin * pitch, pitch);
    });
    Tensors padded = tensors;
    padded.first = workspace;
    plan_->run(padded, workspace + copy_bytes_, pool);
  }

 private:
  /// Windows that are each a whole line of the padded source, with every group's channels.
  static Windows lines_met(Windows windows) {
    for (Windows::Axis& axis : windows.axes)
      axis = {.extent = axis.extent,
              .step = axis.step,
              .places = axis.pixels_met(),
              .first = axis.first};
    Windows::Axis& across = windows.axes.back();
    std::swap(across.places, across.taps);
    windows.channels = across.step;
    return windows;
  }

  Windows lines_;
  int64_t element_bytes_;
  int threads_;
  int64_t copy_bytes_ = 0;
  std::unique_ptr<Plan> plan_;
};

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
  if (sweep.windows.is_padded() && length_of_runs_in_place(library.unit(), c) &&
      PaddedFirst::pays(sweep.windows, groups))
    return std::make_unique<PaddedFirst>(library, c, threads);
  return plan_gemm(library, c, threads);
}

}  // namespace tarry::runtime::cpu
