#include "lazy/recording/storage.h"

#include "graph/fail.h"
#include "lazy/recording/session.h"

namespace tarry::lazy {

Storage::~Storage() { session.lock()->recording(stream).forget(*this); }

void Storage::check_value(std::string_view caller) const {
  if (has_value()) return;
  fail("{}: the tensor has no value, because the step that was to compute it failed", caller);
}

}  // namespace tarry::lazy
