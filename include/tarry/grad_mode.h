#pragma once

#include "tarry/export.h"

namespace tarry {

namespace detail {

/// Turns gradients on or off for this thread, while it lives.
class TARRY_API GradMode {
 public:
  explicit GradMode(bool enabled);
  ~GradMode();
  GradMode(const GradMode&) = delete;
  GradMode& operator=(const GradMode&) = delete;

 private:
  bool was_enabled_;
};

}  // namespace detail

/// While it lives, the ops that this thread records have no gradient.
class TARRY_API NoGradGuard : detail::GradMode {
 public:
  NoGradGuard() : GradMode(false) {}
};

}  // namespace tarry
