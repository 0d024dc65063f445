#include "graph/attention.h"

#include "graph/fail.h"

namespace tarry::graph {

std::vector<Type> Attention::result_types(std::string_view caller,
                                          std::span<const Type> operands) const {
  if (operands.size() < mask_operand() || operands.size() > mask_operand() + 1) {
    fail("{}: expected {} operands and perhaps a mask, got {}", caller, mask_operand(),
         operands.size());
  }
  const Dtype dtype = operands[kQuery].dtype;
  const Dims& query = operands[kQuery].sizes;
  const Dims& key = operands[kKey].sizes;
  const Dims& value = operands[kValue].sizes;
  check_domain(caller, Op::Attention, dtype);
  check_precision(caller, dtype, precision, dtype);
  if (query.size() != 4 || key.size() != 4 || value.size() != 4 || key[0] != query[0] ||
      (key[1] == 0 ? query[1] : query[1] % key[1]) != 0 || key[3] != query[3] ||
      with_erased(key, 3) != with_erased(value, 3)) {
    fail("{}: a query of {}, a key of {} and a value of {} do not fit", caller, query, key, value);
  }
  const auto expect = [&](std::string_view name, size_t operand, const Type& type) {
    if (operands[operand] == type) return;
    fail("{}: the {} must be {}{}, got {}{}", caller, name, type.dtype, type.sizes,
         operands[operand].dtype, operands[operand].sizes);
  };
  expect("key", kKey, {.dtype = dtype, .sizes = key});
  expect("value", kValue, {.dtype = dtype, .sizes = value});
  expect("scale", kScale, {.dtype = precision.accumulator});
  expect("rate", kRate, {.dtype = kFloat32});
  expect("seed", kSeed, {.dtype = kInt64});
  expect("counter", kCounter, {.dtype = kInt64});

  Type scores{.dtype = dtype, .sizes = {query[0], query[1], query[2], key[2]}};
  check_sizes(caller, scores.sizes);
  const bool masked = operands.size() > mask_operand();
  const Dtype mask = operands.back().dtype;
  if (mask == kBool || mask == precision.accumulator) scores.dtype = mask;
  if (masked) expect("mask", mask_operand(), scores);

  const Type result{.dtype = dtype, .sizes = {query[0], query[1], query[2], value[3]}};
  check_sizes(caller, result.sizes);
  if (!backward) return {result};
  expect("gradient", kGradient, result);
  std::vector<Type> gradients(operands.begin(), operands.begin() + kScale);
  if (masked && mask != kBool) gradients.push_back(scores);
  return gradients;
}

}  // namespace tarry::graph
