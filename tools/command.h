#pragma once

namespace tarry {

/// The `tarry` command. Returns its exit status.
int run_command(int argc, char** argv);

}  // namespace tarry
