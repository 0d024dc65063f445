#pragma once

#include <chrono>

#include "runtime/collectives/transport.h"
#include "tarry/export.h"

// Only the plug-in libtarry_mpi.so links to MPI, so that a process on its own needs none.

/// The plug-in's one entry point. The caller owns the transport.
extern "C" TARRY_API tarry::runtime::Transport* tarry_new_mpi_transport(
    std::chrono::milliseconds timeout);
