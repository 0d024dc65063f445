#pragma once

#include "lowering/codegen/body_emitter.h"
#include "lowering/targets/cuda/thread_block.h"

namespace tarry::lowering::cuda {

/// What a kernel's function is built with.
struct KernelBuilder {
  LaneBuilder& b;
  const KernelPlan& plan;
  ThreadBlock& block;
  BodyEmitter& body;
  /// The part of the launch that the block is to do now.
  mlir::Value piece;
};

/// Elementwise kernels, reductions along rows and along columns, and scatters.
void emit_groups(const KernelBuilder& kernel);

/// Elementwise kernels that read along one axis and write along another.
void emit_tiles(const KernelBuilder& kernel, mlir::Block& ops);

}  // namespace tarry::lowering::cuda
