#include "support/nvidia/solver.h"

namespace tarry::nvidia {

const Solver& solver() {
  static const Solver table;
  return table;
}

const SolverBlas& solver_blas() {
  static const SolverBlas table;
  return table;
}

template <>
std::string name_of(cusolverStatus_t status) {
  return fmt::format("cusolverStatus_t {}", static_cast<int>(status));
}

}  // namespace tarry::nvidia
