#pragma once

#include <exception>

namespace tarry {

/// Calls `action` on each item. If it throws on some, the first error follows the last call.
template <typename Items, typename Action>
void for_each_despite_errors(const Items& items, const Action& action) {
  std::exception_ptr first;
  for (const auto& item : items) {
    try {
      action(item);
    } catch (...) {
      if (!first) first = std::current_exception();
    }
  }
  if (first) std::rethrow_exception(first);
}

}  // namespace tarry
