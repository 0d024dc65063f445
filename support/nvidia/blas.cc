#include "support/nvidia/blas.h"

namespace tarry::nvidia {

const Blas& blas() {
  static const Blas table;
  return table;
}

template <>
std::string name_of(cublasStatus_t status) {
  const auto get_name = reinterpret_cast<decltype(&cublasLtGetStatusName)>(
      blas().library.find("cublasLtGetStatusName"));
  return get_name(status);
}

}  // namespace tarry::nvidia
