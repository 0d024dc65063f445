#include "lazy/recording/storage.h"

#include "graph/fail.h"
#include "lazy/recording/session.h"
#include "runtime/device_error.h"
#include "support/process.h"

namespace tarry::lazy {

Storage::~Storage() {
  if (is_forked()) {
    // A thread that did not come along may hold the session's lock, or the allocator's.
    std::ignore = new (std::nothrow) runtime::BufferRef(std::move(buffer));
    return;
  }
  session.lock()->recording(stream).forget(*this);
}

void Storage::check_value(std::string_view caller) const {
  if (has_value()) return;
  throw runtime::DeviceError(fmt::format(
      "{}: the tensor has no value, because the step that was to compute it failed", caller));
}

}  // namespace tarry::lazy
