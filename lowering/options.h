#pragma once

namespace tarry::lowering {

struct Options {
  bool donate = true;
  /// Pass every number to kernels as an argument, and not only those that were seen to vary.
  bool dynamic_extents = false;
  /// Let a library add the bias of a product, on a target where one can.
  bool epilogues = true;
};

}  // namespace tarry::lowering
