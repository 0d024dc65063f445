#include "python/bridge/arguments.h"

#include "python/bridge/storage.h"
#include "python/bridge/transfers.h"

namespace tarry::python {
namespace {

Scalar scalar_of(const c10::Scalar& number) {
  require(!number.isComplex() && number.type() != c10::kUInt64);
  if (number.isBoolean()) return number.toBool();
  return number.isFloatingPoint() ? Scalar(number.toDouble()) : Scalar(number.toLong());
}

/// As on any device, an operand may be on the CPU if it has no axes or is an index.
Tensor tensor_of(const c10::IValue& value, bool is_index = false) {
  if (value.isNone() || !value.toTensor().defined()) return {};
  const at::Tensor& tensor = value.toTensor();
  const bool is_ours = tensor.device().type() == kDeviceType;
  TORCH_CHECK(is_ours || (tensor.is_cpu() && (tensor.dim() == 0 || is_index)),
              "Expected all tensors to be on the same device, but found at least two devices, ",
              torch_device(), " and ", tensor.device(), "!");
  require(is_computable(tensor));
  if (is_ours) return lazy_view(tensor);
  return tensor.dim() == 0 ? full({}, scalar_of(tensor.item()), *dtype_of(tensor.scalar_type()))
                           : uploaded(tensor);
}

}  // namespace

c10::Scalar unwrapped(const at::Tensor& number) {
  // Nearly all are of these two dtypes, and `item` would take two trips through the dispatcher.
  // Clang mangles the typed const_data_ptr of PyTorch 2.11 otherwise than its library has it.
  if (number.scalar_type() == at::kDouble)
    return *static_cast<const double*>(number.const_data_ptr());
  if (number.scalar_type() == at::kLong)
    return *static_cast<const int64_t*>(number.const_data_ptr());
  return number.item();
}

const c10::IValue& BoxedArguments::at(size_t position) const {
  static const c10::IValue none;
  if (position >= values_.size()) return none;
  if (!element_ || !values_[position].isList()) return values_[position];
  const c10::ArrayRef<c10::IValue> list = values_[position].toListRef();
  require(list.size() == values_[0].toListRef().size());
  return list[*element_];
}

bool BoxedArguments::is_given(size_t position) const {
  const c10::IValue& value = at(position);
  return !value.isNone() && (!value.isTensor() || value.toTensor().defined());
}

void BoxedArguments::read(size_t position, Tensor& value) const {
  value = tensor_of(at(position));
  if (real_dtype_ && value.defined() && !graph::is_float(value.dtype()))
    value = value.to(*real_dtype_);
}

void BoxedArguments::read(size_t position, Tensors& value) const {
  const bool are_indices = at(position).isOptionalTensorList();
  for (const c10::IValue& each : at(position).toListRef())
    value.push_back(tensor_of(each, are_indices));
}

void BoxedArguments::read(size_t position, Value& value) const {
  const c10::IValue& given = at(position);
  if (!given.isTensor()) {
    value.number = scalar_of(given.toScalar());
  } else if (given.toTensor().unsafeGetTensorImpl()->is_wrapped_number()) {
    value.number = scalar_of(unwrapped(given.toTensor()));
  } else {
    require(!element_ || values_[position].isList() || given.toTensor().dim() == 0);
    read(position, value.tensor);
    value.is_from_host = given.toTensor().is_cpu();
    if (value.is_from_host) value.number = scalar_of(given.toTensor().item());
  }
}

void BoxedArguments::read(size_t position, Scalar& value) const {
  value = scalar_of(at(position).toScalar());
}
void BoxedArguments::read(size_t position, int64_t& value) const { value = at(position).toInt(); }
void BoxedArguments::read(size_t position, double& value) const {
  value = get<Scalar>(position).to<double>();
}
void BoxedArguments::read(size_t position, bool& value) const {
  value = is_given(position) && at(position).toBool();
}

void BoxedArguments::read(size_t position, Dims& value) const {
  const c10::IValue& given = at(position);
  if (given.isInt()) value = given.toInt();
  if (!given.isList()) return;
  for (const c10::IValue& each : given.toListRef())
    value.push_back(each.isBool() ? static_cast<int64_t>(each.toBool()) : each.toInt());
}

void BoxedArguments::read(size_t position, std::vector<int64_t>& value) const {
  value = at(position).toIntVector();
}

void BoxedArguments::read(size_t position, std::string_view& value) const {
  if (is_given(position)) value = at(position).toStringView();
}

void BoxedArguments::read(size_t position, Dtype& value) const {
  const std::optional<Dtype> dtype = dtype_of(at(position).toScalarType());
  require(dtype.has_value());
  value = *dtype;
}

}  // namespace tarry::python
