// The few routines of cuBLAS that go with cuSOLVER's.

#include "tests/simulator/routines/lapack.h"

namespace simulator::routines {
namespace {

constexpr auto kCall = call<CUBLAS_STATUS_INVALID_VALUE>;

Handles<cublasHandle_t, Handle>& handles() {
  static auto* const all = new Handles<cublasHandle_t, Handle>("cuBLAS handle");
  return *all;
}

struct TriangularSystem {
  cublasSideMode_t side;
  cublasFillMode_t triangle;
  cublasOperation_t operation;
  cublasDiagType_t diagonal;
  int rows;
  int columns;

  template <typename Real>
  void check(const Real* scale, int lda, int ldb) const {
    require(side == CUBLAS_SIDE_LEFT && operation == CUBLAS_OP_N && *scale == 1,
            "only a plain solve from the left is simulated");
    require_dense(rows, lda);
    require_dense(rows, ldb);
  }

  /// By substitution, since LAPACK would refuse a zero on the diagonal.
  template <typename T>
  void solve(Job& job, const T* a, T* b) const {
    const Numbers matrix = job.load(a, area(rows, rows));
    Numbers x = job.load(b, area(rows, columns));
    const auto nth = [&](int i) { return triangle == CUBLAS_FILL_MODE_UPPER ? rows - 1 - i : i; };
    for (int column = 0; column < columns; ++column) {
      Number* const own = &x[area(rows, column)];
      for (int i = 0; i < rows; ++i) {
        const Number* const factors = &matrix[area(rows, nth(i))];
        if (diagonal == CUBLAS_DIAG_NON_UNIT) own[nth(i)] /= factors[nth(i)];
        for (int j = i + 1; j < rows; ++j) own[nth(j)] -= own[nth(i)] * factors[nth(j)];
      }
    }
    job.store(b, x);
  }
};

}  // namespace

extern "C" {

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  return kCall("cublasCreate", [&] { pointee(handle) = handles().add({}); });
}
cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  return kCall("cublasDestroy", [&] { handles().remove(handle); });
}
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  return kCall("cublasSetStream", [&] { handles().at(handle).stream = stream; });
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types
#define TARRY_FORM(X, T, Real, sy, ort)                                                      \
  cublasStatus_t cublas##X##trsm_v2(cublasHandle_t handle, cublasSideMode_t side,            \
                                    cublasFillMode_t uplo, cublasOperation_t trans,          \
                                    cublasDiagType_t diag, int m, int n, const T* alpha,     \
                                    const T* a, int lda, T* b, int ldb) {                    \
    return kCall("trsm", [&] {                                                               \
      const TriangularSystem system{side, uplo, trans, diag, m, n};                          \
      system.check(reinterpret_cast<const Real*>(alpha), lda, ldb);                          \
      handles().at(handle).submit("trsm", [=](Job& job) { system.solve(job, a, b); });       \
    });                                                                                      \
  }                                                                                          \
  cublasStatus_t cublas##X##trsmBatched(                                                     \
      cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t uplo,                   \
      cublasOperation_t trans, cublasDiagType_t diag, int m, int n, const T* alpha,          \
      const T* const* a, int lda, T* const* b, int ldb, int count) {                         \
    return kCall("trsmBatched", [&] {                                                        \
      const TriangularSystem system{side, uplo, trans, diag, m, n};                          \
      system.check(reinterpret_cast<const Real*>(alpha), lda, ldb);                          \
      handles().at(handle).submit("trsmBatched", [=](Job& job) {                             \
        for (int i = 0; i < count; ++i)                                                      \
          system.solve(job, job.read(a + i, 1)[0], job.read(b + i, 1)[0]);                   \
      });                                                                                    \
    });                                                                                      \
  }                                                                                          \
  cublasStatus_t cublas##X##getrfBatched(cublasHandle_t handle, int n, T* const* a, int lda, \
                                         int* pivots, int* info, int count) {                \
    return kCall("getrfBatched", [&] {                                                       \
      require_dense(n, lda);                                                                 \
      handles().at(handle).submit("getrfBatched", [=](Job& job) {                            \
        for (int i = 0; i < count; ++i)                                                      \
          factor_lu(job, n, n, job.read(a + i, 1)[0], pivots + area(n, i), info + i);        \
      });                                                                                    \
    });                                                                                      \
  }
// NOLINTEND(bugprone-macro-parentheses)
TARRY_EACH_FORM(TARRY_FORM)

}  // extern "C"

}  // namespace simulator::routines
