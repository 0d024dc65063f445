// FFTs on cuFFT.

#include "support/nvidia/fft.h"

#include <llvm/Support/MathExtras.h>

#include "graph/routine.h"
#include "runtime/cuda/thunk.h"

namespace tarry::runtime::cuda {
namespace {

using graph::Routine;
using nvidia::fft;

class Fft final : public Thunk {
 public:
  Fft(const graph::Call& call, const Context& context) : transform_(call.get<Routine>().transform) {
    cufftHandle handle = 0;
    fft().cufftCreate(&handle);
    plan_ = {new cufftHandle(handle), [&context](const cufftHandle* dead) {
               const std::unique_ptr<const cufftHandle> last(dead);
               clean_up([&] {
                 const Context::Current current(context);
                 fft().cufftDestroy(*last);
               });
             }};
    const bool is_double = call.operands[0].dtype == kFloat64;
    const cudaDataType real = is_double ? CUDA_R_64F : CUDA_R_32F;
    const cudaDataType complex = is_double ? CUDA_C_64F : CUDA_C_32F;
    const Dims given = call.get<Routine>().lengths;
    std::vector<long long> lengths(given.begin(), given.end());
    fft().cufftSetAutoAllocation(handle, 0);
    fft().cufftXtMakePlanMany(handle, static_cast<int>(lengths.size()), lengths.data(), nullptr, 1,
                              1, transform_ == Routine::kFromReal ? real : complex, nullptr, 1, 1,
                              transform_ == Routine::kToReal ? real : complex,
                              call.operands[0].layout.sizes[0], &work_bytes_, complex);
    work_bytes_ = llvm::alignTo(work_bytes_, kAlignment);
    if (transform_ == Routine::kToReal) copied_bytes_ = call.operands[0].type().bytes();
  }

  int64_t workspace_bytes() const override {
    return static_cast<int64_t>(work_bytes_ + copied_bytes_);
  }

  void launch(Addresses tensors, std::byte* workspace, CUstream stream) override {
    std::byte* operand = tensors[0];
    if (copied_bytes_ > 0) {
      operand = workspace + work_bytes_;
      driver().cuMemcpyDtoDAsync(std::bit_cast<CUdeviceptr>(operand),
                                 std::bit_cast<CUdeviceptr>(tensors[0]), copied_bytes_, stream);
    }
    const bool is_forward = transform_ == Routine::kForward || transform_ == Routine::kFromReal;
    fft().cufftSetStream(*plan_, stream);
    fft().cufftSetWorkArea(*plan_, workspace);
    fft().cufftXtExec(*plan_, operand, tensors[1], is_forward ? CUFFT_FORWARD : CUFFT_INVERSE);
  }

 private:
  static constexpr size_t kAlignment = 256;

  Routine::Transform transform_;
  Owned<const cufftHandle*> plan_;
  size_t work_bytes_ = 0;
  /// A transform to real numbers overwrites its operand, and so is given a copy.
  size_t copied_bytes_ = 0;
};

bool accepts(const Target&, const graph::Call& call) { return call.is_dense(); }

std::unique_ptr<Thunk> prepare(const graph::Call& call, ThunkContext& context) {
  return std::make_unique<Fft>(call, context.context());
}

}  // namespace

extern const ThunkKind kFft = {"fft", accepts, prepare};

}  // namespace tarry::runtime::cuda
