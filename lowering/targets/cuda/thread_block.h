#pragma once

#include <mlir/IR/BuiltinOps.h>

#include "executable/gpu_abi.h"
#include "lowering/codegen/lane_builder.h"

namespace tarry::lowering::cuda {

/// The dialect that a ThreadBlock builds in.
void register_nvvm(mlir::DialectRegistry& registry);

/// A kernel's function, and what the threads of a block can do together. All threads of a block
/// must reach each call that communicates.
class ThreadBlock {
 public:
  /// Makes the function at the builder's place, and leaves the builder inside it, past the search
  /// for this block's row of the table.
  ThreadBlock(LaneBuilder& builder, llvm::StringRef name, size_t argument_count, mlir::Type index,
              int64_t threads = gpu::kBlockThreads);

  /// A pointer to the launch's arguments.
  mlir::Value words() const { return words_; }
  mlir::Value thread() const { return thread_; }
  int64_t threads() const { return threads_; }
  mlir::Value index(int64_t value) { return b_.integer(thread_.getType(), value); }

  /// Lets ptxas save registers so that more blocks fit on a processor, which a kernel needs if its
  /// threads wait for one load after another.
  void favor_occupancy();

  /// Loops over the pieces of the launch that fall to this block.
  void for_each_piece(llvm::function_ref<void(mlir::Value piece)> body);

  /// A pointer to new shared memory.
  mlir::Value allocate_shared(int64_t bytes);

  /// A pointer to the shared memory that the launch asks for.
  mlir::Value dynamic_shared();

  /// Orders the memory accesses of the threads whose numbers differ only below `group`.
  void synchronize(int64_t group);

  /// Combines `value` over the threads whose numbers differ only in the bits from `first` up to
  /// `last`, both powers of two. Each of them gets the result, combined in one fixed order.
  mlir::Value combine(graph::Op combiner, mlir::Value value, int64_t first, int64_t last);

 private:
  mlir::Value find_row(mlir::Value table, mlir::Value rows, mlir::Value block, int64_t row_words);
  mlir::Value exchange(mlir::Value value, int64_t distance);
  mlir::Value combine_warps(graph::Op combiner, mlir::Value value, int64_t first, int64_t last);

  LaneBuilder& b_;
  int64_t threads_;
  mlir::Operation* function_ = nullptr;
  mlir::Value words_;
  mlir::Value first_piece_;
  mlir::Value pieces_;
  mlir::Value blocks_;
  mlir::Value thread_;
  /// By the bytes of each.
  llvm::SmallDenseMap<int64_t, mlir::Value> mailboxes_;
  int shared_arrays_ = 0;
};

}  // namespace tarry::lowering::cuda
