#pragma once

#include "executable/microkernels.h"

namespace llvm {
class Function;
}

namespace tarry::lowering::cpu {

/// Replaces masked loads, stores, gathers and scatters by plain accesses, where the mask is a
/// constant that allows it and the masked form is slow or wrong. With AVX-512, it fetches ahead of
/// them.
void tune_masked_accesses(llvm::Function& function, const microkernels::VectorUnit& unit);

}  // namespace tarry::lowering::cpu
