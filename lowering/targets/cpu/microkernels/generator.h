#pragma once

#include <memory>

#include "executable/microkernels.h"
#include "executable/target.h"

namespace tarry::lowering::cpu {

std::shared_ptr<microkernels::Generator> make_microkernel_generator(const Target& target);

}  // namespace tarry::lowering::cpu
