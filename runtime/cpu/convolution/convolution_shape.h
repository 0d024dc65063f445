#pragma once

#include <llvm/Support/MathExtras.h>

#include "graph/convolution.h"
#include "runtime/cpu/convolution/patches.h"

namespace tarry::runtime::cpu {

/// One of the axes that a convolution's window moves along.
struct ConvolutionAxis {
  int64_t image = 1;
  int64_t taps = 1;
  int64_t output = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;

  static ConvolutionAxis of(const graph::Convolution& form, size_t axis) {
    return {.image = form.sizes[graph::Convolution::kImage][axis + 2],
            .taps = form.sizes[graph::Convolution::kWeight][axis + 2],
            .output = form.sizes[graph::Convolution::kOutput][axis + 2],
            .stride = form.stride[axis],
            .padding = form.padding[axis],
            .dilation = form.dilation[axis]};
  }

  /// The element of the image that a tap meets at the first place.
  int64_t met_by(int64_t tap) const { return tap * dilation - padding; }
  int64_t phase_of(int64_t tap) const { return llvm::mod(met_by(tap), stride); }

  Slide over_image() const {
    Slide slide{.extent = image, .places = output, .step = stride};
    for (int64_t tap = 0; tap < taps; ++tap) slide.taps.push_back(met_by(tap));
    return slide;
  }

  /// Its places are the elements of a phase.
  Slide over_output() const {
    Slide slide{.extent = output, .places = llvm::divideCeilSigned(image, stride), .step = 1};
    for (int64_t tap = 0; tap < taps; ++tap)
      slide.taps.push_back((phase_of(tap) - met_by(tap)) / stride);
    return slide;
  }
};

/// Of a convolution over one or two axes. Channels and filters are counted in one group.
struct ConvolutionShape {
  explicit ConvolutionShape(const graph::Convolution& form)
      : samples(form.sizes[graph::Convolution::kImage][0]),
        groups(form.groups),
        channels(form.sizes[graph::Convolution::kWeight][1]),
        filters(form.sizes[graph::Convolution::kWeight][0] / groups) {
    for (size_t axis = 0; axis < form.rank(); ++axis)
      (axis + 1 == form.rank() ? across : down) = ConvolutionAxis::of(form, axis);
  }

  int64_t taps() const { return down.taps * across.taps; }
  int64_t places() const { return down.output * across.output; }
  int64_t cost() const { return samples * groups * filters * channels * taps() * places(); }

  Patches patches_of_image() const { return {channels, down.over_image(), across.over_image()}; }
  Patches patches_of_output() const { return {filters, down.over_output(), across.over_output()}; }

  int64_t samples;
  int64_t groups;
  int64_t channels;
  int64_t filters;
  ConvolutionAxis down;
  ConvolutionAxis across;
};

}  // namespace tarry::runtime::cpu
