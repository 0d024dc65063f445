#pragma once

#include "runtime/cpu/convolution/shape.h"
#include "runtime/cpu/gemm/gemm.h"

namespace tarry::runtime::cpu {

/// For one sweep, as a contraction with its windows. It takes any shape.
std::unique_ptr<Plan> plan_directly(MicrokernelLibrary& library, const ConvolutionShape& shape,
                                    const Sweep& sweep, int threads);

/// Null unless each group has as many filters as channels, whole groups fill a vector, and the
/// window is of moderate size.
std::unique_ptr<Plan> plan_depthwise(MicrokernelLibrary& library, const ConvolutionShape& shape,
                                     const Sweep& sweep, int threads);

/// How many neighbouring groups it pays to run as one.
int64_t groups_to_merge(const ConvolutionShape& shape);
/// An element of the source that is not finite spoils all of its merged group's results.
std::unique_ptr<Plan> plan_in_merged_groups(MicrokernelLibrary& library,
                                            const ConvolutionShape& shape, const Sweep& sweep,
                                            int threads);

/// Whether plan_winograd() takes it, and is likely to be the faster for it.
bool pays_for_winograd(const ConvolutionShape& shape);
/// For 3 by 3 taps in float32, with no groups, stride or dilation.
std::unique_ptr<Plan> plan_winograd(MicrokernelLibrary& library, const ConvolutionShape& shape,
                                    int threads);

}  // namespace tarry::runtime::cpu
