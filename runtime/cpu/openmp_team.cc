#include "runtime/cpu/openmp_team.h"

#include <llvm/Support/Compiler.h>

// Debian's oneDNN and PyTorch both run on libgomp, but Clang compiles `#pragma omp` for another
// runtime. Calling libgomp's stable ABI directly keeps one team under either compiler.
extern "C" {
void GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags);
int omp_get_thread_num();
int omp_get_num_threads();
int omp_get_max_threads();
void omp_set_num_threads(int threads);
}

namespace tarry::runtime::cpu {

void OpenMpTeam::share_out(int64_t pieces, Body body) {
  auto share = [&] {
    const int members = omp_get_num_threads();
    const int member = omp_get_thread_num();
    if (member < pieces)
      body(start_of(member, members, pieces), start_of(member + 1, members, pieces), member);
  };
  // ThreadSanitizer cannot see libgomp's barriers, so it is told of them.
  const auto enter = [](void* data) {
    TsanHappensAfter(data);
    (*static_cast<decltype(share)*>(data))();
    TsanHappensBefore(data);
  };
  TsanHappensBefore(&share);
  // Always all of them: libgomp ends and starts threads whenever the size of its team changes.
  GOMP_parallel(enter, &share, size_, 0);
  TsanHappensAfter(&share);
}

LibraryThreads::LibraryThreads(int threads) : previous_(omp_get_max_threads()) {
  omp_set_num_threads(threads);
}

LibraryThreads::~LibraryThreads() { omp_set_num_threads(previous_); }

}  // namespace tarry::runtime::cpu
