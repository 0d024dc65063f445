#pragma once

#include <functional>
#include <ostream>
#include <string>
#include <vector>

#include "tarry/tarry.h"

namespace tarry::test {

using Tensors = std::vector<Tensor>;

/// An op at one set of shapes. expected.py has the same under the same name.
struct OpCase {
  std::string name;
  std::vector<Dims> shapes;
  std::function<Tensor(const Tensors&)> function;
  /// The samples are rounded to whole numbers, so that many are equal.
  bool has_ties = false;
  /// For a result that is defined only up to some order: a function of it that does not depend on
  /// that. The gradients are checked through it.
  std::function<Tensor(const Tensor&)> invariant = [](const Tensor& result) { return result; };
};

inline std::ostream& operator<<(std::ostream& out, const OpCase& op) { return out << op.name; }

const std::vector<OpCase>& op_table();

}  // namespace tarry::test
