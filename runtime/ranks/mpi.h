#pragma once

#include <chrono>
#include <memory>

#include "runtime/ranks/transport.h"

namespace tarry::runtime {

/// Between all the processes that mpirun started, each of which must call this. Null if there are
/// no others, and Open MPI is then not loaded.
std::unique_ptr<Transport> open_mpi(std::chrono::milliseconds timeout);

}  // namespace tarry::runtime
