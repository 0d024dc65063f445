#pragma once

#include <cstdint>

namespace tarry {

struct SourceLine {
  /// It lasts as long as the process.
  const char* file = "";
  /// Zero if it is not known.
  uint32_t line = 0;
};

/// The line of the program that has called into libtarry.so on this thread. It is known only if
/// that code has debug information.
SourceLine calling_line();

}  // namespace tarry
