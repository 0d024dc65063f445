#include "runtime/cpu/openmp_pool.h"

#include <llvm/Support/Compiler.h>

#include "runtime/cpu/openmp.h"

namespace tarry::runtime::cpu {

void OpenMpPool::share_out(int64_t pieces, Body body) {
  auto share = [&](int worker, int workers) {
    if (worker < pieces)
      body(start_of(worker, workers, pieces), start_of(worker + 1, workers, pieces), worker);
  };
  // ThreadSanitizer cannot see libgomp's barriers, so it is told of them.
  const auto enter = [](void* data, int worker, int workers) {
    TsanHappensAfter(data);
    (*static_cast<decltype(share)*>(data))(worker, workers);
    TsanHappensBefore(data);
  };
  TsanHappensBefore(&share);
  // It asks for every thread even if there are fewer pieces, because libgomp ends and starts
  // threads whenever a region has another size than the last.
  openmp::run_in_parallel(size_, enter, &share);
  TsanHappensAfter(&share);
}

LibraryThreads::LibraryThreads(int threads) : previous_(openmp::default_threads()) {
  openmp::set_default_threads(threads);
}

LibraryThreads::~LibraryThreads() { openmp::set_default_threads(previous_); }

}  // namespace tarry::runtime::cpu
