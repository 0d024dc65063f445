#pragma once

#include <cstdint>
#include <source_location>

#include "executable/entry.pb.h"

namespace tarry::lazy {

/// A call that cuts the recording, or that a cut may blame. Its strings last as long as the
/// process.
struct CutSite {
  const char* cause = "";
  const char* file = "";
  uint32_t line = 0;
  bool is_read = false;

  /// A front end in another language sets this around a call, which is then said to be its own.
  static const CutSite*& foreign_call() {
    static constinit thread_local const CutSite* call = nullptr;
    return call;
  }

  static CutSite by(const char* cause, const std::source_location& where) {
    if (foreign_call() != nullptr) return *foreign_call();
    return {.cause = cause, .file = where.file_name(), .line = where.line()};
  }

  /// A front end in another language sets this, to find the line that records an op.
  static inline void (*locate_op)(CutSite&) = nullptr;

  static CutSite of_op(const std::source_location& where) {
    if (locate_op == nullptr) return {.file = where.file_name(), .line = where.line()};
    CutSite site;
    locate_op(site);
    return site;
  }

  proto::Cut message() const {
    proto::Cut stored;
    stored.set_cause(cause);
    stored.set_file(file);
    stored.set_line(line);
    stored.set_is_read(is_read);
    return stored;
  }
};

}  // namespace tarry::lazy
