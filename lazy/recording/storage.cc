#include "lazy/recording/storage.h"

#include "graph/fail.h"
#include "lazy/recording/session.h"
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

void Storage::check_value() const {
  if (!has_value()) failure->report();
}

}  // namespace tarry::lazy
