#include "runtime/cuda/solver_thunk.h"

#include <llvm/Support/MathExtras.h>

namespace tarry::runtime::cuda {
namespace {

template <typename Handle, typename Status>
Owned<Handle> made(const Context& context, const nvidia::Function<Status(Handle*)>& create,
                   const nvidia::Function<Status(Handle)>& destroy) {
  Handle handle = nullptr;
  create(&handle);
  return context.own(handle, destroy);
}

}  // namespace

SolverThunk::Handles::Handles(const ThunkContext& context) {
  const nvidia::Solver& library = nvidia::solver();
  const Context& gpu = context.context();
  solver = made(gpu, library.cusolverDnCreate, library.cusolverDnDestroy);
  blas = made(gpu, nvidia::solver_blas().cublasCreate, nvidia::solver_blas().cublasDestroy);
  jacobi_eigh = made(gpu, library.cusolverDnCreateSyevjInfo, library.cusolverDnDestroySyevjInfo);
  jacobi_svd = made(gpu, library.cusolverDnCreateGesvdjInfo, library.cusolverDnDestroyGesvdjInfo);
}

SolverThunk::SolverThunk(const graph::Call& call, ThunkContext& context)
    : handles_(context.shared<Handles>()),
      options_(call.get<graph::Routine>()),
      form_((options_.is_complex ? 2 : 0) + (call.operands[0].dtype == kFloat64 ? 1 : 0)),
      count_(static_cast<int>(call.operands[0].layout.sizes[0])),
      columns_(static_cast<int>(call.operands[0].layout.sizes[1])),
      rows_(static_cast<int>(call.operands[0].layout.sizes[2])),
      number_bytes_(int64_t{options_.is_complex ? 2 : 1} *
                    graph::info(call.operands[0].dtype).bytes) {
  for (const auto* buffers : {&call.operands, &call.results}) {
    for (const graph::Call::Buffer& buffer : *buffers) bytes_.push_back(buffer.type().bytes());
  }
  const int64_t table_bytes = count_ * int64_t{sizeof(void*)};
  tables_ = reserve(2 * table_bytes, table_bytes);
}

void SolverThunk::launch(Addresses tensors, std::byte* workspace, CUstream stream) {
  tensors_ = tensors;
  workspace_ = workspace;
  stream_ = stream;
  solver_.cusolverDnSetStream(handles_->solver.get(), stream);
  blas_.cublasSetStream(handles_->blas.get(), stream);
  solve();
}

SolverThunk::Array SolverThunk::tensor(int number) const {
  return {.tensor = number, .step = bytes_[number] / count_};
}

SolverThunk::Array SolverThunk::reserve(int64_t bytes, int64_t step) {
  constexpr uint64_t kAlignment = 256;
  const auto end = static_cast<int64_t>(llvm::alignTo(workspace_bytes_ + bytes, kAlignment));
  return {.offset = std::exchange(workspace_bytes_, end), .step = step};
}

SolverThunk::Array SolverThunk::reserve_each(int64_t numbers) {
  return reserve(count_ * numbers * number_bytes_, numbers * number_bytes_);
}

SolverThunk::Array SolverThunk::reserve_shared(int64_t numbers) {
  return reserve(numbers * number_bytes_, 0);
}

void SolverThunk::copy(const Array& from, const Array& to) const {
  driver().cuMemcpyDtoDAsync(std::bit_cast<CUdeviceptr>(at(to)),
                             std::bit_cast<CUdeviceptr>(at(from)), count_ * from.step, stream_);
}

float** SolverThunk::table_of(const Array& array, int table) const {
  std::vector<float*> addresses(count_);
  for (int i = 0; i < count_; ++i) addresses[i] = at(array, i);
  // The driver is done with pageable memory when the call returns.
  driver().cuMemcpyHtoDAsync(std::bit_cast<CUdeviceptr>(at(tables_, table)),
                             static_cast<const void*>(addresses.data()), tables_.step, stream_);
  return at<float*>(tables_, table);
}

}  // namespace tarry::runtime::cuda
