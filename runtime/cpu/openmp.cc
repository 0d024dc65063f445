#include "runtime/cpu/openmp.h"

#include <omp.h>

namespace tarry::runtime::cpu::openmp {

void run_in_parallel(int threads, Region region, void* data) {
#pragma omp parallel num_threads(threads)
  region(data, omp_get_thread_num(), omp_get_num_threads());
}

int default_threads() { return omp_get_max_threads(); }

void set_default_threads(int threads) { omp_set_num_threads(threads); }

}  // namespace tarry::runtime::cpu::openmp
