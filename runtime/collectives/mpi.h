#pragma once

#include <chrono>
#include <memory>

#include "runtime/collectives/transport.h"

namespace tarry::runtime {

/// A transport between all the processes that mpirun started, each of which must call this. If
/// there are no others it is null, and Open MPI is not loaded.
std::unique_ptr<Transport> open_mpi(std::chrono::milliseconds timeout);

}  // namespace tarry::runtime
