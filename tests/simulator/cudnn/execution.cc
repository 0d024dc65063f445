#include "tests/simulator/cudnn/execution.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include <xxhash.h>

#include "graph/half_floats.h"
#include "tests/simulator/cudnn/arrays.h"
#include "tests/simulator/memory/poison.h"
#include "tests/simulator/tensor_float.h"

namespace simulator::cudnn {
namespace {

using Name = Descriptor::Name;

/// Calls `use` with a pointer to elements of the tensor's own type.
template <class Use>
void with_elements(cudnnDataType_t type, void* data, const Use& use) {
  if (type == CUDNN_DATA_BFLOAT16) return use(static_cast<tarry::graph::BFloat16*>(data));
  if (type == CUDNN_DATA_HALF) return use(static_cast<tarry::graph::Float16*>(data));
  if (type == CUDNN_DATA_INT32) return use(static_cast<int32_t*>(data));
  if (type == CUDNN_DATA_INT64) return use(static_cast<int64_t*>(data));
  use(static_cast<float*>(data));
}

float widened(auto element) { return static_cast<float>(static_cast<double>(element)); }

void round_to(const Tensor& tensor, Array& array) {
  if (!tensor.is_half()) return;
  with_elements(tensor.type, nullptr, [&]<class T>(T*) {
    for (float& value : array.values) value = widened(T(value));
  });
}

float pointwise(cudnnPointwiseMode_t mode, float x, float b, float condition) {
  switch (mode) {
    case CUDNN_POINTWISE_IDENTITY:
      return x;
    case CUDNN_POINTWISE_ADD:
      return x + b;
    case CUDNN_POINTWISE_SUB:
      return x - b;
    case CUDNN_POINTWISE_MUL:
      return x * b;
    case CUDNN_POINTWISE_DIV:
      return x / b;
    case CUDNN_POINTWISE_EXP:
      return std::exp(x);
    case CUDNN_POINTWISE_LOG:
      return std::log(x);
    case CUDNN_POINTWISE_CMP_GE:
      return x >= b ? 1 : 0;
    case CUDNN_POINTWISE_CMP_LT:
      return x < b ? 1 : 0;
    case CUDNN_POINTWISE_LOGICAL_AND:
      return x != 0 && b != 0 ? 1 : 0;
    case CUDNN_POINTWISE_BINARY_SELECT:
      return condition != 0 ? x : b;
    default:
      violate(Fault::kMisuse, "the pointwise mode {} is not simulated", static_cast<int>(mode));
  }
}

Array combined(cudnnPointwiseMode_t mode, Array x, const Array& other = Array({1})) {
  const Array b = broadcast(other, x.sizes);
  for (size_t i = 0; i < x.values.size(); ++i)
    x.values[i] = pointwise(mode, x.values[i], b.values[i], 0);
  return x;
}

class Interpreter {
 public:
  Interpreter(const Execution& execution, AddressSpace& memory)
      : execution_(execution), graph_(execution.graph), memory_(memory) {}

  Footprint run() && {
    for (const auto& [id, tensor] : graph_.tensors()) {
      if (!tensor.is_virtual && graph_.producer(id) != nullptr) store(tensor, value_of(tensor));
    }
    check_apart("a result", footprint_.writes, footprint_.reads);
    if (const int64_t bytes = graph_.workspace_bytes(); bytes > 0) {
      const AddressSet workspace(execution_.workspace, bytes);
      check_apart("the workspace", workspace, footprint_.reads);
      check_apart("the workspace", workspace, footprint_.writes);
      poison(memory_.bytes(execution_.workspace, bytes, execution_.device));
      footprint_.writes.add(workspace);
    }
    return std::move(footprint_);
  }

 private:
  static void check_apart(std::string_view name, const AddressSet& written,
                          const AddressSet& other) {
    if (const auto address = written.overlap(other))
      violate(Fault::kMisuse, "{} overlaps another tensor at {:#x}", name, *address);
  }

  /// The tensor's memory, and the addresses of its elements.
  std::pair<std::byte*, AddressSet> reach(const Tensor& tensor,
                                          const std::vector<int64_t>& positions) {
    const uint64_t address = execution_.addresses.at(tensor.id);
    const uint64_t bytes = tensor.element_bytes();
    std::vector<Range> ranges;
    for (const int64_t position : positions) {
      const uint64_t begin = address + position * bytes;
      if (ranges.empty() || ranges.back().end != begin) ranges.push_back({begin, begin});
      ranges.back().end += bytes;
    }
    return {memory_.bytes(address, (positions.back() + 1) * bytes, execution_.device).data(),
            AddressSet(std::move(ranges))};
  }

  Array load(const Tensor& tensor) {
    Array array(tensor.sizes);
    if (tensor.is_by_value) {
      array.values[0] = execution_.host_values.at(tensor.id);
      return array;
    }
    const std::vector<int64_t> positions = tensor.positions();
    const auto [data, touched] = reach(tensor, positions);
    footprint_.reads.add(touched);
    with_elements(tensor.type, data, [&](const auto* elements) {
      for (size_t i = 0; i < positions.size(); ++i)
        array.values[i] = widened(elements[positions[i]]);
    });
    return array;
  }

  uint64_t load_word(const Descriptor& descriptor) {
    const auto [data, touched] = reach(Tensor(descriptor), {0});
    footprint_.reads.add(touched);
    return *reinterpret_cast<const uint64_t*>(data);
  }

  void store(const Tensor& tensor, const Array& array) {
    const std::vector<int64_t> positions = tensor.positions();
    const auto [data, touched] = reach(tensor, positions);
    if (std::cmp_not_equal(touched.bytes(), tensor.bytes()))
      violate(Fault::kMisuse, "the elements of a result overlap");
    check_apart("a result", touched, footprint_.writes);
    footprint_.writes.add(touched);
    with_elements(tensor.type, data, [&]<class T>(T* elements) {
      for (size_t i = 0; i < positions.size(); ++i) elements[positions[i]] = T(array.values[i]);
    });
  }

  const Array& value_of(const Tensor& tensor) {
    if (const auto known = values_.find(tensor.id); known != values_.end()) return known->second;
    const Descriptor* producer = graph_.producer(tensor.id);
    Array array = producer == nullptr ? load(tensor) : compute(*producer, tensor);
    if (product(array.sizes) != product(tensor.sizes))
      violate(Fault::kMisuse, "the result {} has the wrong sizes", tensor.id);
    round_to(tensor, array);
    return values_.emplace(tensor.id, std::move(array)).first->second;
  }

  const Array& operand(const Descriptor& operation, Name name) {
    return value_of(Tensor(operation.part(name)));
  }

  Array compute(const Descriptor& operation, const Tensor& result) {
    switch (operation.type) {
      case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
        return map(operation, result.sizes);
      case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
        return multiplied(operand(operation, CUDNN_ATTR_OPERATION_MATMUL_ADESC),
                          operand(operation, CUDNN_ATTR_OPERATION_MATMUL_BDESC));
      case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
        return reduced(operand(operation, CUDNN_ATTR_OPERATION_REDUCTION_XDESC), result.sizes,
                       operation.part(CUDNN_ATTR_OPERATION_REDUCTION_DESC)
                               .get<cudnnReduceTensorOp_t>(CUDNN_ATTR_REDUCTION_OPERATOR) ==
                           CUDNN_REDUCE_TENSOR_MAX);
      case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR:
        // Attention's graphs reshape only to transpose.
        return transposed(operand(operation, CUDNN_ATTR_OPERATION_RESHAPE_XDESC));
      case CUDNN_BACKEND_OPERATION_RNG_DESCRIPTOR:
        return draw(operation, result.sizes);
      case CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR:
        return attend(operation, result);
      default:
        return convolution(operation);
    }
  }

  Array map(const Descriptor& operation, const Sizes& sizes) {
    const Descriptor& function = operation.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
    const auto mode = function.get<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
    if (mode == CUDNN_POINTWISE_GEN_INDEX) {
      const auto axis = function.get<int64_t>(CUDNN_ATTR_POINTWISE_AXIS);
      Sizes line(sizes.size(), 1);
      line[axis] = sizes[axis];
      Array indices(line);
      for (int64_t i = 0; i < sizes[axis]; ++i) indices.values[i] = static_cast<float>(i);
      return broadcast(indices, sizes);
    }
    const auto input = [&](Name name) {
      return operation.has(name) ? broadcast(operand(operation, name), sizes) : Array(sizes);
    };
    Array x = input(CUDNN_ATTR_OPERATION_POINTWISE_XDESC);
    const Array b = input(CUDNN_ATTR_OPERATION_POINTWISE_BDESC);
    const Array condition = input(CUDNN_ATTR_OPERATION_POINTWISE_TDESC);
    for (size_t i = 0; i < x.values.size(); ++i)
      x.values[i] = pointwise(mode, x.values[i], b.values[i], condition.values[i]);
    return x;
  }

  /// As in a counter-based generator, the offset moves along one sequence. The bits are not
  /// Tarry's.
  Array draw(const Descriptor& operation, const Sizes& sizes) {
    const uint64_t seed = load_word(operation.part(CUDNN_ATTR_OPERATION_RNG_SEED));
    uint64_t counter = load_word(operation.part(CUDNN_ATTR_OPERATION_RNG_OFFSET_DESC));
    const auto probability = operation.part(CUDNN_ATTR_OPERATION_RNG_DESC)
                                 .get<double>(CUDNN_ATTR_RNG_BERNOULLI_DIST_PROBABILITY);
    Array kept(sizes);
    for (float& value : kept.values) {
      const auto bits = static_cast<double>(XXH3_64bits_withSeed(&counter, sizeof counter, seed));
      value = std::ldexp(bits, -64) < probability ? 1 : 0;
      ++counter;
    }
    return kept;
  }

  /// The output or the statistics of attention that is one operation, which has no mask.
  Array attend(const Descriptor& operation, const Tensor& result) {
    const auto input = [&](Name name) -> const Array& { return operand(operation, name); };
    const Array scores =
        combined(CUDNN_POINTWISE_MUL,
                 multiplied(input(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC),
                            transposed(input(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC))),
                 input(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC));
    const Sizes rows = {scores.sizes[0], scores.sizes[1], scores.sizes[2], 1};
    const Array greatest = reduced(scores, rows, /*takes_greatest=*/true);
    Array weights = combined(CUDNN_POINTWISE_EXP, combined(CUDNN_POINTWISE_SUB, scores, greatest));
    const Array total = reduced(weights, rows, /*takes_greatest=*/false);
    if (!result.is_half())
      return combined(CUDNN_POINTWISE_ADD, combined(CUDNN_POINTWISE_LOG, total), greatest);
    round_to(result, weights);
    return combined(CUDNN_POINTWISE_DIV,
                    multiplied(weights, input(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC)), total);
  }

  Array convolution(const Descriptor& operation) {
    const ConvolutionNames* names = convolution_names(operation);
    if (names == nullptr)
      violate(Fault::kMisuse, "the operation {} is not simulated",
              static_cast<int>(operation.type));
    const auto part = [&](Name name) {
      if (name == names->computed) return Array(Tensor(operation.part(name)).sizes);
      Array array = operand(operation, name);
      if (execution_.uses_tf32) std::ranges::transform(array.values, array.values.begin(), to_tf32);
      return array;
    };
    const std::array order = {names->image, names->weight, names->output};
    std::array parts = {part(order[0]), part(order[1]), part(order[2])};
    const size_t computed = std::ranges::find(order, names->computed) - order.begin();
    const Descriptor& window = operation.part(names->window);
    convolve(parts, computed,
             {.stride = window.list<int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
              .padding = window.list<int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
              .dilation = window.list<int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS)});
    return std::move(parts[computed]);
  }

  const Execution& execution_;
  const OperationGraph& graph_;
  AddressSpace& memory_;
  std::map<int64_t, Array> values_;
  Footprint footprint_;
};

}  // namespace

Execution::Execution(Descriptor::Shared graph_descriptor, const Descriptor& pack,
                     AddressSpace& memory)
    : descriptor(std::move(graph_descriptor)),
      graph(*descriptor),
      workspace(pack.get<uint64_t>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE)) {
  const auto ids = pack.list<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto pointers = pack.list<uint64_t>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
  for (size_t i = 0; i < ids.size(); ++i) addresses[ids[i]] = pointers.at(i);
  for (const auto& [id, tensor] : graph.tensors()) {
    if (tensor.is_virtual) continue;
    const uint64_t address = addresses[id];
    if (address == 0) violate(Fault::kMisuse, "the tensor {} has no address", id);
    if (tensor.is_by_value) {
      if (memory.find(address) != nullptr)
        violate(Fault::kMisuse, "the tensor {} is passed by value, but is not the host's", id);
      with_elements(tensor.type, std::bit_cast<void*>(address),
                    [&](const auto* element) { host_values[id] = widened(*element); });
    } else if (address % tensor.alignment != 0) {
      violate(Fault::kMisaligned, "the tensor {} at {:#x} was promised an alignment of {}", id,
              address, tensor.alignment);
    }
  }
}

Footprint Execution::run(AddressSpace& memory) const { return Interpreter(*this, memory).run(); }

}  // namespace simulator::cudnn
