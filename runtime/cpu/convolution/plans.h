#pragma once

#include "runtime/cpu/convolution/shape.h"
#include "runtime/cpu/gemm/gemm.h"

namespace tarry::runtime::cpu {

/// For one sweep, as a contraction with its windows. It takes any shape.
std::unique_ptr<Plan> plan_directly(MicrokernelLibrary& library, const ConvolutionShape& shape,
                                    const Sweep& sweep, int threads);

/// For groups of one channel and one filter, or with sums in float32, of 2, 4, 8 or 16 of each if a
/// vector holds them. It is null for any other shape, and for three axes or a large window.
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
