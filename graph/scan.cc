#include "graph/scan.h"

#include "graph/fail.h"

namespace tarry::graph {

Type Scan::result_type(std::string_view caller, std::span<const Type> operands) const {
  if (operands.empty() || operands.size() > 2)
    fail("{}: expected one operand and perhaps its starts, got {}", caller, operands.size());
  Type result = operands[0];
  if (axis < 0 || axis >= std::ssize(result.sizes))
    fail("{}: axis {} is out of range for {}", caller, axis, result.sizes);
  if (operands.size() == 2 && operands[1] != Type{.dtype = kBool, .sizes = result.sizes}) {
    fail("{}: the starts must be bool{}, got {}{}", caller, result.sizes, operands[1].dtype,
         operands[1].sizes);
  }
  if (combiner == kLogSumExp) check_domain(caller, Op::Exp, result.dtype);
  if ((combiner == kSum || combiner == kProd) && !is_float(result.dtype)) result.dtype = kInt64;
  return result;
}

}  // namespace tarry::graph
