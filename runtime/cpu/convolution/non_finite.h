#pragma once

#include "runtime/cpu/convolution/shape.h"
#include "runtime/cpu/thread_pool.h"

// A fast convolution has terms that the definition lacks. Winograd's method adds elements that
// later cancel, and padding that is stored is multiplied like any element. Both are harmless to
// finite numbers, but make NaN of an infinity. No sum loses an infinity or a NaN, so an element of
// the result that is finite is right, and only the others need be computed again.

namespace tarry::runtime::cpu {

/// Computes each element of the result that is not finite by the definition, in which padding has
/// no terms.
void recompute_non_finite(const ConvolutionShape& shape, const Tensors& tensors, int threads,
                          ThreadPool& pool);

}  // namespace tarry::runtime::cpu
