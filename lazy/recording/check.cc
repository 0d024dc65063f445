#include "lazy/recording/check.h"

#include <algorithm>

#include <fmt/format.h>

#include "runtime/device_error.h"

namespace tarry::lazy {

std::exception_ptr Rule::error_for(std::string_view caller, int64_t value,
                                   std::string_view more) const {
  const std::string message =
      complaint.empty()
          ? fmt::format("{}: index {} is out of range for an axis of size {}{}", caller, value,
                        allowed.greatest + 1, more)
          : fmt::format("{}{}{}{}", caller, caller.empty() ? "" : ": ", complaint, more);
  return raises_index_error ? std::make_exception_ptr(runtime::IndexError(message))
                            : std::make_exception_ptr(runtime::DataError(message));
}

bool Rule::is_known_to_hold(std::string_view caller, const Elements& elements) const {
  if (!elements) return false;
  const auto wrong = std::ranges::find_if(
      *elements, [&](int64_t value) { return !allowed.contains(value) && value != ignored; });
  if (wrong != elements->end()) std::rethrow_exception(error_for(caller, *wrong, ""));
  return true;
}

FailureRef Check::verdict(Bounds found) const {
  if (rule.allowed.contains(found)) return nullptr;
  const int64_t value = rule.allowed.contains(found.greatest) ? found.least : found.greatest;

  const std::string more =
      fmt::format(". The op was recorded {}, and nothing that depends on it has been run",
                  site.line != 0 ? fmt::format("at {}:{}", site.file, site.line) : "earlier");
  return Failure::unreported(rule.error_for(caller, value, more), thread);
}

}  // namespace tarry::lazy
