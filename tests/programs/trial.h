#pragma once

#include "tests/kernels/captured_step.h"
#include "tests/programs/program.h"

namespace tarry::test {

/// All that a Player records of the program. It has one output for each read.
CapturedStep whole_graph_of(const Program& program);

/// A Check of a Player's program. It runs five times: with no executable known, with all of them
/// in memory, with all of them on disk, without donation, and under a random memory limit. The
/// first run must agree with the interpreter's estimates of the whole graph, and the others with
/// the first, to the bit. Then it runs with another scalar, and at another size, each against
/// estimates of its own.
std::optional<std::string> check_against_interpreter(const Program& program);

}  // namespace tarry::test
