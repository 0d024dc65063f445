#include "runtime/cpu/openmp_team.h"

#include <llvm/Support/Compiler.h>

#include "runtime/cpu/openmp.h"

namespace tarry::runtime::cpu {

void OpenMpTeam::share_out(int64_t pieces, Body body) {
  auto share = [&](int member, int members) {
    if (member < pieces)
      body(start_of(member, members, pieces), start_of(member + 1, members, pieces), member);
  };
  // ThreadSanitizer cannot see libgomp's barriers, so it is told of them.
  const auto enter = [](void* data, int member, int members) {
    TsanHappensAfter(data);
    (*static_cast<decltype(share)*>(data))(member, members);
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
