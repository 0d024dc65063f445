#pragma once

#include <memory>

#include "runtime/cpu/convolution/banded_convolver.h"

namespace tarry::runtime::cpu {

/// Computes a part with 16 multiplications where the definition has 36. The window must be 3 by 3,
/// with no stride or dilation.
std::unique_ptr<BandedConvolver> make_winograd_convolver(int threads,
                                                         const graph::Convolution& form);

}  // namespace tarry::runtime::cpu
