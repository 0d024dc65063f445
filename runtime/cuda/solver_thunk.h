#pragma once

#include "graph/routine.h"
#include "runtime/cuda/thunk.h"
#include "support/nvidia/solver.h"

namespace tarry::runtime::cuda {

/// What the thunks of the factorisations share. Their routines work in place, and most take one
/// matrix at a time. Every pointer to numbers is a float*, as in support/nvidia/solver.h.
class SolverThunk : public Thunk {
 public:
  SolverThunk(const graph::Call& call, ThunkContext& context);

  template <typename Derived>
  static constexpr ThunkKind kind(graph::Op op) {
    return {graph::info(op).name,
            [](const Target&, const graph::Call& call) { return call.is_dense(); },
            [](const graph::Call& call, ThunkContext& context) -> std::unique_ptr<Thunk> {
              return std::make_unique<Derived>(call, context);
            }};
  }

  int64_t workspace_bytes() const final { return workspace_bytes_; }
  bool can_be_captured() const final { return false; }
  void launch(Addresses tensors, std::byte* workspace, CUstream stream) final;

 protected:
  /// A device has one set.
  struct Handles {
    explicit Handles(const ThunkContext& context);

    Owned<cusolverDnHandle_t> solver;
    Owned<cublasHandle_t> blas;
    Owned<syevjInfo_t> jacobi_eigh;
    Owned<gesvdjInfo_t> jacobi_svd;
  };

  /// Equal pieces of one of the call's tensors, or of the workspace.
  struct Array {
    static constexpr int kWorkspace = -1;

    int tensor = kWorkspace;
    int64_t offset = 0;
    /// From one matrix's piece to the next.
    int64_t step = 0;
  };

  /// The largest side that the batched Jacobi methods take.
  static constexpr int kMostJacobiSide = 32;

  virtual void solve() = 0;

  cublasFillMode_t triangle() const {
    return options_.is_upper ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER;
  }
  /// The operands are numbered first, and then the results.
  Array tensor(int number) const;
  Array last_tensor() const { return tensor(static_cast<int>(bytes_.size()) - 1); }
  /// Sets aside so many of the call's numbers for each matrix, or for all to share.
  Array reserve_each(int64_t numbers);
  Array reserve_shared(int64_t numbers);

  // These are for solve().
  template <typename Element = float>
  Element* at(const Array& array, int matrix = 0) const {
    return reinterpret_cast<Element*>(
        (array.tensor == Array::kWorkspace ? workspace_ : tensors_[array.tensor]) + array.offset +
        matrix * array.step);
  }
  void copy(const Array& from, const Array& to) const;
  /// The addresses of its pieces, on the device. A call has room for two such tables.
  float** table_of(const Array& array, int table = 0) const;

  const nvidia::Solver& solver_ = nvidia::solver();
  const nvidia::SolverBlas& blas_ = nvidia::solver_blas();
  std::shared_ptr<Handles> handles_;
  graph::Routine options_;
  /// Which of a routine's four forms to call.
  size_t form_;
  /// Of the first operand.
  int count_;
  int columns_;
  int rows_;

 private:
  Array reserve(int64_t bytes, int64_t step);

  std::vector<int64_t> bytes_;
  int64_t number_bytes_;
  int64_t workspace_bytes_ = 0;
  Array tables_;
  // Of the launch that is under way.
  Addresses tensors_;
  std::byte* workspace_ = nullptr;
  CUstream stream_ = nullptr;
};

}  // namespace tarry::runtime::cuda
