#pragma once

#include <memory>

#include "runtime/cpu/convolution/banded_convolver.h"

namespace tarry::runtime::cpu {

/// Computes a part as the definition does, in register tiles. It takes tensors as they lie, where
/// oneDNN needs a copy of each in a layout of its own.
std::unique_ptr<BandedConvolver> make_direct_convolver(int threads, const graph::Convolution& form);

}  // namespace tarry::runtime::cpu
