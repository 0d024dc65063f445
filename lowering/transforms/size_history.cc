#include "lowering/transforms/size_history.h"

#include <algorithm>
#include <utility>

namespace tarry::lowering {
namespace {

constexpr size_t kMaxPatterns = 64;

/// How many of its constants `known` must give up to serve `exact`, and then how many it lacks.
std::pair<int, int> distance(const Pattern& known, const Pattern& exact) {
  std::pair<int, int> counts;
  for (size_t i = 0; i < exact.size(); ++i) {
    if (known[i] != exact[i]) ++(known[i] == kArgument ? counts.second : counts.first);
  }
  return counts;
}

}  // namespace

Pattern SizeHistory::pattern_for(const graph::Hash& family, const Pattern& exact) {
  const std::vector<Pattern>* known = families_.find(family);
  if (known == nullptr) return exact;
  Pattern pattern = *std::ranges::min_element(*known, {}, [&](const Pattern& each) {
    // Of the patterns that must give up a constant, the one with the most arguments is the least
    // new.
    const auto [opened, lacking] = distance(each, exact);
    return std::pair(opened, opened == 0 ? lacking : -lacking);
  });
  for (size_t i = 0; i < exact.size(); ++i) {
    if (pattern[i] != exact[i]) pattern[i] = kArgument;
  }
  return pattern;
}

void SizeHistory::add(const graph::Hash& family, const Pattern& pattern) {
  std::vector<Pattern>* known = families_.find(family);
  if (known == nullptr) {
    families_.insert(family, {pattern}, 1);
  } else if (std::ranges::find(*known, pattern) == known->end()) {
    if (known->size() == kMaxPatterns) known->erase(known->begin());
    known->push_back(pattern);
  }
}

}  // namespace tarry::lowering
