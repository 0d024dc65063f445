#include <algorithm>
#include <mutex>
#include <vector>

#include <cublasLt.h>

#include "tests/simulator/cublas/algorithm.h"
#include "tests/simulator/cublas/descriptors.h"
#include "tests/simulator/cublas/matmul.h"
#include "tests/simulator/driver/driver.h"
#include "tests/simulator/driver/handles.h"

namespace simulator::cublas {
namespace {

/// No manual rules out a bias on such a matmul, but releases of the library have refused it.
bool has_unit_extent(const Problem& problem) {
  return std::min({problem.m(), problem.n(), problem.k()}) == 1;
}

/// Guarded by the driver's lock.
struct Library {
  Driver& driver = Driver::instance();
  /// A handle belongs to the device that was current when it was created.
  Handles<cublasLtHandle_t, int> devices{"cuBLASLt handle"};
  Handles<cublasLtMatmulDesc_t, Description> descriptions{"matmul descriptor"};
  Handles<cublasLtMatrixLayout_t, Layout> layouts{"matrix layout"};
  Handles<cublasLtMatmulPreference_t, Preference> preferences{"matmul preference"};

  static Library& instance() {
    static auto* const library = new Library();
    return *library;
  }

  Problem problem(cublasLtHandle_t handle, cublasLtMatmulDesc_t description,
                  const std::array<cublasLtMatrixLayout_t, 4>& matrices) {
    driver.check_current(devices.at(handle), "handle");
    Problem result{descriptions.at(description)};
    for (const Matrix matrix : kMatrices) result.layouts[matrix] = layouts.at(matrices[matrix]);
    result.check();
    return result;
  }

  bool heuristic_refuses(const Problem& problem) const {
    return problem.description.has_bias() &&
           (driver.ledger.refuses_epilogues || has_unit_extent(problem));
  }

  bool matmul_refuses(const Problem& problem, const Algorithm& algorithm) const {
    const MatmulRefusals& refusals = driver.ledger.matmul_refusals;
    return algorithm.rank() < refusals.first_algorithms ||
           (problem.description.has_bias() && (refusals.epilogues || has_unit_extent(problem)));
  }

  std::vector<Algorithm> algorithms(const Problem& problem, const Preference& preference) const {
    if (heuristic_refuses(problem)) return {};
    return Algorithm::choose(problem, preference);
  }
};

cublasStatus_t status_of(const ViolationError& error) {
  if (error.status() == CUDA_ERROR_NOT_SUPPORTED) return CUBLAS_STATUS_NOT_SUPPORTED;
  if (error.fault() == Fault::kIllegalCapture) return CUBLAS_STATUS_EXECUTION_FAILED;
  return CUBLAS_STATUS_INVALID_VALUE;
}

/// The frame of every function, like the driver's. The body may return a status.
template <class Body>
cublasStatus_t call(std::string_view function, Body body) {
  Library& library = Library::instance();
  Ledger& ledger = library.driver.ledger;
  const std::scoped_lock lock(library.driver.mutex);
  if (const auto injected = ledger.count_call(function)) {
    return static_cast<cublasStatus_t>(*injected);
  }
  try {
    if constexpr (std::is_void_v<decltype(body(library))>) {
      body(library);
      return CUBLAS_STATUS_SUCCESS;
    } else {
      return body(library);
    }
  } catch (const ViolationError& error) {
    ledger.record(error.at(function));
    return status_of(error);
  }
}

Value value_of(const void* buffer, size_t bytes) {
  return {&pointee(static_cast<const std::byte*>(buffer)), bytes};
}

Scale scale_of(Driver& driver, const Description& description, const void* pointer) {
  const Allocation* allocation = driver.memory.find(address_of(pointer));
  if (description.pointer_mode == CUBLASLT_POINTER_MODE_HOST) {
    if (allocation != nullptr && allocation->device != kHost) {
      violate(Fault::kMatmulRule, "the pointer mode is host, but a scale is in device memory");
    }
    if (description.is_double()) return {.value = pointee(static_cast<const double*>(pointer))};
    return {.value = pointee(static_cast<const float*>(pointer))};
  }
  if (allocation == nullptr || address_of(pointer) % sizeof(float) != 0) {
    violate(Fault::kMatmulRule, "the pointer mode is device, but {} is not a float there", pointer);
  }
  return {.address = address_of(pointer)};
}

/// The library looks for null pointers at the call, even one that is captured and never runs.
void check_not_null(const Matmul& matmul) {
  const auto check = [](std::string_view name, uint64_t address) {
    if (address == 0) violate(Fault::kMatmulRule, "{} is null", name);
  };
  const Description& description = matmul.problem.description;
  check("A", matmul.operands.addresses[kA]);
  check("B", matmul.operands.addresses[kB]);
  check("D", matmul.operands.addresses[kD]);
  if (description.has_bias()) check("the bias", description.bias);
  if (matmul.scratch_bytes != 0) check("the workspace", matmul.operands.workspace);
}

void tally(MatmulCounts& counts, const Problem& problem) {
  const uint32_t type = problem.layouts[kA].type;
  if (type == CUDA_R_32F) ++counts.float32;
  if (type == CUDA_R_16BF) ++counts.bfloat16;
  if (type == CUDA_R_16F) ++counts.float16;
}

}  // namespace

extern "C" {

size_t cublasLtGetVersion() { return CUBLAS_VERSION; }

const char* cublasLtGetStatusName(cublasStatus_t status) {
#define NAME(value) \
  case value:       \
    return #value
  switch (status) {
    NAME(CUBLAS_STATUS_SUCCESS);
    NAME(CUBLAS_STATUS_NOT_INITIALIZED);
    NAME(CUBLAS_STATUS_ALLOC_FAILED);
    NAME(CUBLAS_STATUS_INVALID_VALUE);
    NAME(CUBLAS_STATUS_ARCH_MISMATCH);
    NAME(CUBLAS_STATUS_MAPPING_ERROR);
    NAME(CUBLAS_STATUS_EXECUTION_FAILED);
    NAME(CUBLAS_STATUS_INTERNAL_ERROR);
    NAME(CUBLAS_STATUS_NOT_SUPPORTED);
    NAME(CUBLAS_STATUS_LICENSE_ERROR);
  }
#undef NAME
  return "<unknown>";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return call("cublasLtCreate", [&](Library& library) {
    library.driver.check_safe_during_captures();
    pointee(handle) = library.devices.add(library.driver.current_context().device);
  });
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return call("cublasLtDestroy", [&](Library& library) {
    library.driver.check_safe_during_captures();
    library.devices.remove(handle);
  });
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* handle, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  return call("cublasLtMatmulDescCreate", [&](Library& library) {
    pointee(handle) = library.descriptions.add({.compute_type = compute, .scale_type = scale});
  });
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* buffer, size_t bytes) {
  return call("cublasLtMatmulDescSetAttribute", [&](Library& library) {
    library.descriptions.at(handle).set(attribute, value_of(buffer, bytes));
  });
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t handle) {
  return call("cublasLtMatmulDescDestroy",
              [&](Library& library) { library.descriptions.remove(handle); });
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* handle, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  return call("cublasLtMatrixLayoutCreate", [&](Library& library) {
    pointee(handle) =
        library.layouts.add({.type = type, .rows = rows, .columns = columns, .leading = leading});
  });
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void* buffer, size_t bytes) {
  return call("cublasLtMatrixLayoutSetAttribute", [&](Library& library) {
    library.layouts.at(handle).set(attribute, value_of(buffer, bytes));
  });
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t handle) {
  return call("cublasLtMatrixLayoutDestroy",
              [&](Library& library) { library.layouts.remove(handle); });
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* handle) {
  return call("cublasLtMatmulPreferenceCreate",
              [&](Library& library) { pointee(handle) = library.preferences.add({}); });
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* buffer, size_t bytes) {
  return call("cublasLtMatmulPreferenceSetAttribute", [&](Library& library) {
    library.preferences.at(handle).set(attribute, value_of(buffer, bytes));
  });
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t handle) {
  return call("cublasLtMatmulPreferenceDestroy",
              [&](Library& library) { library.preferences.remove(handle); });
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t description,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int requested,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* count) {
  return call("cublasLtMatmulAlgoGetHeuristic", [&](Library& library) {
    if (requested <= 0) violate(Fault::kMatmulRule, "{} algorithms are requested", requested);
    const Problem problem = library.problem(handle, description, {a, b, c, d});
    if (library.heuristic_refuses(problem)) {
      ++library.driver.ledger.counters.matmul_refusals;
      // The header lets the call succeed, and tells its caller to look at each result's state.
      pointee(count) = 1;
      pointee(results) = {.state = CUBLAS_STATUS_NOT_SUPPORTED};
      return CUBLAS_STATUS_SUCCESS;
    }
    const std::vector<Algorithm> found =
        library.algorithms(problem, library.preferences.at(preference));
    pointee(count) = std::min(requested, static_cast<int>(found.size()));
    for (int i = 0; i < *count; ++i) {
      pointee(results++) = {.algo = found[i].pack(),
                            .workspaceSize = found[i].workspace_bytes(),
                            .state = CUBLAS_STATUS_SUCCESS,
                            .wavesCount = 1};
    }
    return found.empty() ? CUBLAS_STATUS_NOT_SUPPORTED : CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t description,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* packed,
                              void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  return call("cublasLtMatmul", [&](Library& library) {
    Driver& driver = library.driver;
    if (driver.ledger.sticky_status != CUDA_SUCCESS) return CUBLAS_STATUS_EXECUTION_FAILED;
    const Problem problem =
        library.problem(handle, description, {a_layout, b_layout, c_layout, d_layout});
    if (c == d && problem.layouts[kC] != problem.layouts[kD]) {
      violate(Fault::kMatmulRule, "C and D are the same memory, but their layouts differ");
    }

    // Without an algorithm, the heuristic is asked with the default preferences.
    const std::vector<Algorithm> candidates =
        packed != nullptr ? std::vector{Algorithm::unpack(*packed)}
                          : library.algorithms(problem, {.max_workspace_bytes = workspace_bytes});
    if (candidates.empty() || library.matmul_refuses(problem, candidates.front())) {
      ++driver.ledger.counters.matmul_refusals;
      return CUBLAS_STATUS_NOT_SUPPORTED;
    }
    const bool allows_tf32 = problem.description.compute_type == CUBLAS_COMPUTE_32F_FAST_TF32;
    const Matmul matmul{.problem = problem,
                        .operands = {{address_of(a), address_of(b), address_of(c), address_of(d)},
                                     address_of(workspace),
                                     workspace_bytes},
                        .alpha = scale_of(driver, problem.description, alpha),
                        .beta = scale_of(driver, problem.description, beta),
                        .scratch_bytes = candidates.front().workspace_bytes(),
                        .uses_tf32 = allows_tf32 && driver.settings.uses_tf32 != 0,
                        .device = driver.current_context().device};
    candidates.front().check(problem, matmul.operands);
    check_not_null(matmul);

    const auto run = [&driver, matmul] {
      tally(driver.ledger.counters.matmul_runs, matmul.problem);
      return matmul.run(driver.memory);
    };
    driver.submit(stream, {.name = fmt::format("a matmul of {} x {} x {}", problem.m(), problem.n(),
                                               problem.k()),
                           .run = run});
    tally(driver.ledger.counters.matmul_calls, problem);
    return CUBLAS_STATUS_SUCCESS;
  });
}

}  // extern "C"
}  // namespace simulator::cublas
