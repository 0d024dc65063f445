#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include <cuda.h>

#include "tests/simulator/driver/cubin.h"
#include "tests/simulator/memory/address_space.h"
#include "tests/simulator/ptx/kernel.h"

namespace simulator {

struct Module {
  int device = 0;
  /// The PTX that it was linked from.
  std::string source;
  /// Its global and constant variables.
  std::vector<Allocation*> data;
  std::map<std::string, CUfunction, std::less<>> functions;
};

struct Function {
  int device = 0;
  /// The only owner, so pending launches can tell when the module has been unloaded.
  std::shared_ptr<const ptx::Kernel> kernel;
  KernelResources resources;
  int max_dynamic_shared_bytes = 0;
};

}  // namespace simulator
