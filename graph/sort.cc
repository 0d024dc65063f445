#include "graph/sort.h"

#include "graph/fail.h"

namespace tarry::graph {

Type Sort::result_type(std::string_view caller, const Type& keys, int64_t count) const {
  if (axis < 0 || axis >= std::ssize(keys.sizes))
    fail("{}: axis {} is out of range for {}", caller, axis, keys.sizes);
  if (count < 0 || count > keys.sizes[axis])
    fail("{}: axis {} of {} does not have {} elements", caller, axis, keys.sizes, count);
  Type result{.dtype = kInt64, .sizes = keys.sizes};
  result.sizes[axis] = count;
  return result;
}

void Sort::check(std::string_view caller, const Type& keys, const Type& result) const {
  const bool has_axis = axis >= 0 && axis < std::ssize(result.sizes);
  if (result == result_type(caller, keys, has_axis ? result.sizes[axis] : 0)) return;
  fail("{}: keys of {} cannot give positions of {}{}", caller, keys.sizes, result.dtype,
       result.sizes);
}

}  // namespace tarry::graph
