// cuFFT, by the definition of the transform along each axis in turn.

#include <map>
#include <numbers>
#include <numeric>

#include <cufftXt.h>

#include "tests/simulator/routines/job.h"

namespace simulator::routines {
namespace {

constexpr auto kCall = call<CUFFT_INVALID_VALUE>;
constexpr size_t kWorkBytes = 1000;

/// Transforms each line of `length` elements, `inner` apart, and keeps its first `kept`. A line of
/// only `given` elements is half of a spectrum that is Hermitian.
Numbers transformed(const Numbers& x, size_t length, size_t given, size_t kept, size_t inner,
                    int sign) {
  Numbers roots(length);
  for (size_t i = 0; i < length; ++i)
    roots[i] = std::polar(
        1.0, 2 * std::numbers::pi * sign * static_cast<double>(i) / static_cast<double>(length));
  Numbers y(x.size() / given * kept);
  for (size_t i = 0; i < y.size(); ++i) {
    const Number* const line = &x[i / inner / kept * given * inner + i % inner];
    for (size_t j = 0; j < length; ++j)
      y[i] += (j < given ? line[j * inner] : std::conj(line[(length - j) * inner])) *
              roots[i / inner % kept * j % length];
  }
  return y;
}

struct Plan {
  Handle handle;
  bool allocates = true;
  std::vector<size_t> lengths;
  size_t batch = 0;
  cudaDataType from = CUDA_C_32F;
  cudaDataType to = CUDA_C_32F;
  std::byte* work = nullptr;

  template <typename Real, typename Complex>
  void run(Job& job, void* input, void* output, int sign) const {
    const bool from_real = from == CUDA_R_32F || from == CUDA_R_64F;
    const bool to_real = to == CUDA_R_32F || to == CUDA_R_64F;
    const size_t last = lengths.back();
    const size_t half = from_real || to_real ? last / 2 + 1 : last;
    const size_t lines = std::reduce(lengths.begin(), lengths.end() - 1, batch, std::multiplies());
    Numbers x = from_real ? job.load(static_cast<Real*>(input), lines * last)
                          : job.load(static_cast<Complex*>(input), lines * half);
    if (!to_real) x = transformed(x, last, last, half, 1, sign);
    for (size_t axis = lengths.size() - 1, inner = half; axis-- > 0; inner *= lengths[axis])
      x = transformed(x, lengths[axis], lengths[axis], lengths[axis], inner, sign);
    job.spoil(work, kWorkBytes);
    if (!to_real) return job.store(static_cast<Complex*>(output), x);
    job.spoil(static_cast<Complex*>(input), lines * half);
    job.store(static_cast<Real*>(output), transformed(x, last, half, last, 1, sign));
  }
};

std::map<cufftHandle, Plan>& plans() {
  static auto* const all = new std::map<cufftHandle, Plan>();
  return *all;
}

cufftResult with_plan(std::string_view function, cufftHandle handle,
                      const std::function<void(Plan&)>& body) {
  return kCall(function, [&] {
    require(plans().contains(handle), "there is no such plan");
    body(plans().at(handle));
  });
}

}  // namespace

extern "C" {

cufftResult cufftCreate(cufftHandle* handle) {
  static cufftHandle last = 0;
  return kCall("cufftCreate", [&] { plans()[pointee(handle) = ++last] = {}; });
}
cufftResult cufftDestroy(cufftHandle handle) {
  return with_plan("cufftDestroy", handle, [&](Plan&) { plans().erase(handle); });
}
cufftResult cufftSetAutoAllocation(cufftHandle handle, int allocates) {
  return with_plan("cufftSetAutoAllocation", handle,
                   [&](Plan& plan) { plan.allocates = allocates != 0; });
}
cufftResult cufftSetStream(cufftHandle handle, cudaStream_t stream) {
  return with_plan("cufftSetStream", handle, [&](Plan& plan) { plan.handle.stream = stream; });
}
cufftResult cufftSetWorkArea(cufftHandle handle, void* work) {
  return with_plan("cufftSetWorkArea", handle,
                   [&](Plan& plan) { plan.work = static_cast<std::byte*>(work); });
}

// NOLINTBEGIN(readability-non-const-parameter): the header's
cufftResult cufftXtMakePlanMany(cufftHandle handle, int rank, long long* lengths,
                                long long* from_embedding, long long, long long, cudaDataType from,
                                long long* to_embedding, long long, long long, cudaDataType to,
                                long long batch, size_t* work_bytes, cudaDataType) {
  return with_plan("cufftXtMakePlanMany", handle, [&](Plan& plan) {
    require(rank >= 1 && rank <= 3, "a transform has one to three axes");
    require(from_embedding == nullptr && to_embedding == nullptr && !plan.allocates,
            "only dense tensors and a caller's workspace are simulated");
    plan.lengths.assign(lengths, lengths + rank);
    plan.batch = batch;
    plan.from = from;
    plan.to = to;
    pointee(work_bytes) = kWorkBytes;
  });
}
// NOLINTEND(readability-non-const-parameter)

cufftResult cufftXtExec(cufftHandle handle, void* input, void* output, int direction) {
  return with_plan("cufftXtExec", handle, [&](const Plan& plan) {
    plan.handle.submit("cufftXtExec", [=](Job& job) {
      plan.from == CUDA_R_64F || plan.from == CUDA_C_64F
          ? plan.run<double, cuDoubleComplex>(job, input, output, direction)
          : plan.run<float, cuComplex>(job, input, output, direction);
    });
  });
}

}  // extern "C"

}  // namespace simulator::routines
