#pragma once

#include <array>
#include <exception>
#include <optional>
#include <string>
#include <thread>

#include "graph/graph.h"
#include "lazy/recording/bounds.h"
#include "lazy/recording/cut_site.h"
#include "lazy/recording/failure.h"
#include "lazy/recording/known_values.h"

namespace tarry::lazy {

/// What an op asks of the elements of an integer or bool value.
struct Rule {
  Bounds allowed;
  /// It is allowed too.
  std::optional<int64_t> ignored;
  /// What is wrong otherwise. Without one, it is that an index is out of range.
  std::string complaint;
  bool raises_index_error = false;

  std::exception_ptr error_for(std::string_view caller, int64_t value, std::string_view more) const;
  /// False if the `elements` are null. It throws if one of them breaks the rule.
  bool is_known_to_hold(std::string_view caller, const Elements& elements) const;
};

/// A rule that the host could neither prove nor refute, so that the cut must ask the device.
struct Check {
  /// The value that is checked.
  graph::NodeId tested = 0;
  /// The same, under its views and conversions.
  graph::NodeId source = 0;
  /// Its least and its greatest element, in int64.
  graph::NodeId least = 0;
  graph::NodeId greatest = 0;
  /// What the op reads instead of its operand, so that all that follows depends on the check.
  graph::NodeId guarded = 0;
  Rule rule;
  std::string caller;
  CutSite site;
  std::thread::id thread = std::this_thread::get_id();

  std::array<graph::NodeId*, 5> nodes() { return {&tested, &source, &least, &greatest, &guarded}; }
  /// Null if elements within those bounds keep the rule.
  FailureRef verdict(Bounds found) const;
};

}  // namespace tarry::lazy
