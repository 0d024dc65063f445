#pragma once

// A library adds a bias to the scores, and an infinite one may make NaNs there. So a mask becomes a
// finite bias, and a query that sees no key is known afterwards by its log-sum-exp:
//
//   0 ....... kLeastBias ....... kBlindBelow ....... kHidden
//     the mask's own values                          where it was false, or minus infinity

#include "lowering/transforms/legalize/tensor_builder.h"

namespace tarry::lowering::cuda {

// Both 16-bit floats hold these exactly.
inline constexpr double kLeastBias = -30720;
inline constexpr double kBlindBelow = -46080;
inline constexpr double kHidden = -61440;

/// Of size one along each of the first three axes that the mask does not vary along. It has `dtype`
/// unless that would round it. Null for a mask that is known to change nothing.
mlir::Value bias_for(TensorBuilder& b, mlir::Value mask, Dtype dtype);

}  // namespace tarry::lowering::cuda
