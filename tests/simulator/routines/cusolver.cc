// cuSOLVER's dense routines, by LAPACK.

#include <cusolverDn.h>

#include "tests/simulator/routines/lapack.h"

namespace simulator::routines {
namespace {

constexpr auto kCall = call<CUSOLVER_STATUS_INVALID_VALUE>;
/// The numbers that every routine asks for. It leaves them poisoned.
constexpr int kWork = 77;
constexpr int kMostJacobiSide = 32;

struct Library {
  Handles<cusolverDnHandle_t, Handle> handles{"cuSOLVER handle"};
  Handles<syevjInfo_t, int> eigh_options{"syevj options"};
  Handles<gesvdjInfo_t, int> svd_options{"gesvdj options"};
};

Library& library() {
  static auto* const all = new Library();
  return *all;
}

cusolverStatus_t ask_for_work(int* size) {
  return kCall("bufferSize", [&] { pointee(size) = kWork; });
}

template <typename T>
cusolverStatus_t submit(cusolverDnHandle_t handle, std::string_view name, T* work, int size,
                        bool has_valid_sizes, const std::function<void(Job&)>& run) {
  return kCall(name, [&] {
    require(has_valid_sizes, "its sizes are wrong, or its matrices are not dense");
    require(work == nullptr || size >= kWork, "its workspace is too small");
    library().handles.at(handle).submit(name, [=](Job& job) {
      run(job);
      if (work != nullptr) job.spoil(work, kWork);
    });
  });
}

/// The other triangle is spoiled, as the batched form's may be.
template <typename T>
void factor_cholesky(Job& job, cublasFillMode_t triangle, int n, T* a, int* info) {
  Numbers matrix = job.load(a, area(n, n));
  job.write(info,
            {LAPACKE_zpotrf_work(LAPACK_COL_MAJOR, letter_of(triangle), n, matrix.data(), n)});
  for (int column = 0; column < n && triangle == CUBLAS_FILL_MODE_LOWER; ++column)
    std::fill_n(&matrix[area(n, column)], column, NAN);
  job.store(a, matrix);
}

template <typename T>
void factor_qr(Job& job, int m, int n, T* a, T* tau, int* info) {
  Numbers matrix = job.load(a, area(m, n));
  Numbers scales(std::min(m, n));
  job.write(info, {LAPACKE_zgeqrf(LAPACK_COL_MAJOR, m, n, matrix.data(), m, scales.data())});
  job.store(a, matrix);
  job.store(tau, scales);
}

template <typename T>
void multiply_reflectors(Job& job, int m, int n, int k, T* a, const T* tau, int* info) {
  Numbers matrix = job.load(a, area(m, n));
  job.write(info,
            {LAPACKE_zungqr(LAPACK_COL_MAJOR, m, n, k, matrix.data(), m, job.load(tau, k).data())});
  job.store(a, matrix);
}

template <typename T, typename Real>
void diagonalize(Job& job, cusolverEigMode_t mode, cublasFillMode_t triangle, int n, T* a, Real* w,
                 int* info) {
  Numbers matrix = job.load(a, area(n, n));
  std::vector<double> values(n);
  job.write(info, {std::abs(LAPACKE_zheev(LAPACK_COL_MAJOR, 'V', letter_of(triangle), n,
                                          matrix.data(), n, values.data()))});
  job.store(w, Numbers(values.begin(), values.end()));
  mode == CUSOLVER_EIG_MODE_VECTOR ? job.store(a, matrix) : job.spoil(a, matrix.size());
}

template <typename T, typename Real>
void decompose(Job& job, cusolverEigMode_t mode, bool is_thin, int m, int n, T* a, Real* s, T* u,
               T* v, int* info) {
  const int least = std::min(m, n);
  const int kept = is_thin ? least : n;
  std::vector<double> values(least);
  Numbers left(area(m, is_thin ? least : m));
  Numbers adjoint(area(kept, n));
  job.write(info, {std::abs(LAPACKE_zgesdd(LAPACK_COL_MAJOR, is_thin ? 'S' : 'A', m, n,
                                           job.load(a, area(m, n)).data(), m, values.data(),
                                           left.data(), m, adjoint.data(), kept))});
  Numbers right(adjoint.size());
  for (size_t i = 0; i < right.size(); ++i) right[i] = std::conj(adjoint[i % n * kept + i / n]);
  job.spoil(a, area(m, n));
  job.store(s, Numbers(values.begin(), values.end()));
  mode == CUSOLVER_EIG_MODE_VECTOR ? job.store(u, left) : job.spoil(u, left.size());
  mode == CUSOLVER_EIG_MODE_VECTOR ? job.store(v, right) : job.spoil(v, right.size());
}

}  // namespace

extern "C" {

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t* made) {
  return kCall("cusolverDnCreate", [&] { pointee(made) = library().handles.add({}); });
}
cusolverStatus_t cusolverDnDestroy(cusolverDnHandle_t dead) {
  return kCall("cusolverDnDestroy", [&] { library().handles.remove(dead); });
}
cusolverStatus_t cusolverDnCreateSyevjInfo(syevjInfo_t* made) {
  return kCall("cusolverDnCreateSyevjInfo",
               [&] { pointee(made) = library().eigh_options.add({}); });
}
cusolverStatus_t cusolverDnDestroySyevjInfo(syevjInfo_t dead) {
  return kCall("cusolverDnDestroySyevjInfo", [&] { library().eigh_options.remove(dead); });
}
cusolverStatus_t cusolverDnCreateGesvdjInfo(gesvdjInfo_t* made) {
  return kCall("cusolverDnCreateGesvdjInfo",
               [&] { pointee(made) = library().svd_options.add({}); });
}
cusolverStatus_t cusolverDnDestroyGesvdjInfo(gesvdjInfo_t dead) {
  return kCall("cusolverDnDestroyGesvdjInfo", [&] { library().svd_options.remove(dead); });
}
cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream) {
  return kCall("cusolverDnSetStream", [&] { library().handles.at(handle).stream = stream; });
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types
#define TARRY_FORM(X, T, Real, sy, ort)                                                            \
  cusolverStatus_t cusolverDn##X##potrf_bufferSize(cusolverDnHandle_t, cublasFillMode_t, int, T*,  \
                                                   int, int* size) {                               \
    return ask_for_work(size);                                                                     \
  }                                                                                                \
  cusolverStatus_t cusolverDn##X##potrf(cusolverDnHandle_t handle, cublasFillMode_t uplo, int n,   \
                                        T* a, int lda, T* work, int size, int* info) {             \
    return submit(handle, "potrf", work, size, n == lda,                                           \
                  [=](Job& job) { factor_cholesky(job, uplo, n, a, info); });                      \
  }                                                                                                \
  cusolverStatus_t cusolverDn##X##potrfBatched(cusolverDnHandle_t handle, cublasFillMode_t uplo,   \
                                               int n, T** a, int lda, int* info, int count) {      \
    return submit(handle, "potrfBatched", static_cast<T*>(nullptr), 0, n == lda, [=](Job& job) {   \
      for (int i = 0; i < count; ++i)                                                              \
        factor_cholesky(job, uplo, n, job.read(a + i, 1)[0], info + i);                            \
    });                                                                                            \
  }                                                                                                \
  cusolverStatus_t cusolverDn##X##getrf_bufferSize(cusolverDnHandle_t, int, int, T*, int,          \
                                                   int* size) {                                    \
    return ask_for_work(size);                                                                     \
  }                                                                                                \
  cusolverStatus_t cusolverDn##X##getrf(cusolverDnHandle_t handle, int m, int n, T* a, int lda,    \
                                        T* work, int* pivots, int* info) {                         \
    return submit(handle, "getrf", work, kWork, m == lda,                                          \
                  [=](Job& job) { factor_lu(job, m, n, a, pivots, info); });                       \
  }                                                                                                \
  cusolverStatus_t cusolverDn##X##geqrf_bufferSize(cusolverDnHandle_t, int, int, T*, int,          \
                                                   int* size) {                                    \
    return ask_for_work(size);                                                                     \
  }                                                                                                \
  cusolverStatus_t cusolverDn##X##geqrf(cusolverDnHandle_t handle, int m, int n, T* a, int lda,    \
                                        T* tau, T* work, int size, int* info) {                    \
    return submit(handle, "geqrf", work, size, m == lda,                                           \
                  [=](Job& job) { factor_qr(job, m, n, a, tau, info); });                          \
  }                                                                                                \
  cusolverStatus_t cusolverDn##X##ort##gqr_bufferSize(cusolverDnHandle_t, int, int, int, const T*, \
                                                      int, const T*, int* size) {                  \
    return ask_for_work(size);                                                                     \
  }                                                                                                \
  cusolverStatus_t cusolverDn##X##ort##gqr(cusolverDnHandle_t handle, int m, int n, int k, T* a,   \
                                           int lda, const T* tau, T* work, int size, int* info) {  \
    return submit(handle, "orgqr", work, size, m == lda && m >= n && n >= k,                       \
                  [=](Job& job) { multiply_reflectors(job, m, n, k, a, tau, info); });             \
  }                                                                                                \
  cusolverStatus_t cusolverDn##X##sy##evd_bufferSize(cusolverDnHandle_t, cusolverEigMode_t,        \
                                                     cublasFillMode_t, int, const T*, int,         \
                                                     const Real*, int* size) {                     \
    return ask_for_work(size);                                                                     \
  }                                                                                                \
  cusolverStatus_t cusolverDn##X##sy##evd(cusolverDnHandle_t handle, cusolverEigMode_t mode,       \
                                          cublasFillMode_t uplo, int n, T* a, int lda, Real* w,    \
                                          T* work, int size, int* info) {                          \
    return submit(handle, "syevd", work, size, n == lda,                                           \
                  [=](Job& job) { diagonalize(job, mode, uplo, n, a, w, info); });                 \
  }                                                                                                \
  cusolverStatus_t cusolverDn##X##sy##evjBatched_bufferSize(                                       \
      cusolverDnHandle_t, cusolverEigMode_t, cublasFillMode_t, int, const T*, int, const Real*,    \
      int* size, syevjInfo_t, int) {                                                               \
    return ask_for_work(size);                                                                     \
  }                                                                                                \
  cusolverStatus_t cusolverDn##X##sy##evjBatched(                                                  \
      cusolverDnHandle_t handle, cusolverEigMode_t mode, cublasFillMode_t uplo, int n, T* a,       \
      int lda, Real* w, T* work, int size, int* info, syevjInfo_t, int count) {                    \
    return submit(                                                                                 \
        handle, "syevjBatched", work, size, n == lda && n <= kMostJacobiSide, [=](Job& job) {      \
          for (int i = 0; i < count; ++i)                                                          \
            diagonalize(job, mode, uplo, n, a + i * area(n, n), w + area(n, i), info + i);         \
        });                                                                                        \
  }                                                                                                \
  cusolverStatus_t cusolverDn##X##gesvdj_bufferSize(                                               \
      cusolverDnHandle_t, cusolverEigMode_t, int, int, int, const T*, int, const Real*, const T*,  \
      int, const T*, int, int* size, gesvdjInfo_t) {                                               \
    return ask_for_work(size);                                                                     \
  }                                                                                                \
  cusolverStatus_t cusolverDn##X##gesvdj(                                                          \
      cusolverDnHandle_t handle, cusolverEigMode_t mode, int thin, int m, int n, T* a, int lda,    \
      Real* s, T* u, int ldu, T* v, int ldv, T* work, int size, int* info, gesvdjInfo_t) {         \
    return submit(handle, "gesvdj", work, size, m == lda && m == ldu && n == ldv,                  \
                  [=](Job& job) { decompose(job, mode, thin != 0, m, n, a, s, u, v, info); });     \
  }                                                                                                \
  cusolverStatus_t cusolverDn##X##gesvdjBatched_bufferSize(                                        \
      cusolverDnHandle_t, cusolverEigMode_t, int, int, const T*, int, const Real*, const T*, int,  \
      const T*, int, int* size, gesvdjInfo_t, int) {                                               \
    return ask_for_work(size);                                                                     \
  }                                                                                                \
  cusolverStatus_t cusolverDn##X##gesvdjBatched(                                                   \
      cusolverDnHandle_t handle, cusolverEigMode_t mode, int m, int n, T* a, int lda, Real* s,     \
      T* u, int ldu, T* v, int ldv, T* work, int size, int* info, gesvdjInfo_t, int count) {       \
    return submit(                                                                                 \
        handle, "gesvdjBatched", work, size,                                                       \
        m == lda && m == ldu && n == ldv && std::max(m, n) <= kMostJacobiSide, [=](Job& job) {     \
          for (int i = 0; i < count; ++i)                                                          \
            decompose(job, mode, false, m, n, a + i * area(m, n), s + area(std::min(m, n), i),     \
                      u + i * area(m, m), v + i * area(n, n), info + i);                           \
        });                                                                                        \
  }
// NOLINTEND(bugprone-macro-parentheses)
TARRY_EACH_FORM(TARRY_FORM)

}  // extern "C"

}  // namespace simulator::routines
