#pragma once

// All of Tarry's use of OpenMP. Debian's oneDNN and PyTorch both run on GCC's runtime, libgomp, and
// Clang compiles OpenMP only for its own. So GCC compiles openmp.cc, and the process has one
// runtime with one set of threads.

namespace tarry::runtime::cpu::openmp {

using Region = void (*)(void* data, int thread, int threads);

/// Calls `region` on each thread of a parallel region, and returns when all of them have. The
/// runtime may give fewer threads than are asked for.
void run_in_parallel(int threads, Region region, void* data);

/// How many threads a library gets for a parallel region that it opens on this thread.
int default_threads();
void set_default_threads(int threads);

}  // namespace tarry::runtime::cpu::openmp
