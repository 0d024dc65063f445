#include "tests/simulator/cudnn/operation_graph.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

#include <fmt/ranges.h>

namespace simulator::cudnn {
namespace {

constexpr std::array kResults = {
    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
    CUDNN_ATTR_OPERATION_MATMUL_CDESC,
    CUDNN_ATTR_OPERATION_POINTWISE_YDESC,
    CUDNN_ATTR_OPERATION_REDUCTION_YDESC,
    CUDNN_ATTR_OPERATION_RESHAPE_YDESC,
    CUDNN_ATTR_OPERATION_RNG_YDESC,
    CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC,
    CUDNN_ATTR_OPERATION_SDPA_FWD_STATSDESC,
};

/// Whether it is dense, with its axes in that order from the innermost.
bool is_packed(const Tensor& tensor, const std::vector<size_t>& axes) {
  int64_t stride = 1;
  for (const size_t axis : axes) {
    if (tensor.strides[axis] != stride) return false;
    stride *= tensor.sizes[axis];
  }
  return true;
}

}  // namespace

int64_t product(const Sizes& sizes) {
  return std::reduce(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

Tensor::Tensor(const Descriptor& descriptor)
    : id(descriptor.get<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID)),
      type(descriptor.get<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE)),
      sizes(descriptor.list<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS)),
      strides(descriptor.list<int64_t>(CUDNN_ATTR_TENSOR_STRIDES)),
      alignment(descriptor.get<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)),
      is_virtual(descriptor.flag(CUDNN_ATTR_TENSOR_IS_VIRTUAL)),
      is_by_value(descriptor.flag(CUDNN_ATTR_TENSOR_IS_BY_VALUE)) {
  if (sizes.size() != strides.size() || std::ranges::min(sizes) < 1 ||
      std::ranges::min(strides) < 1)
    violate(Fault::kMisuse, "a tensor cannot have the sizes {} and strides {}", sizes, strides);
}

int64_t Tensor::element_bytes() const {
  if (is_half()) return 2;
  return type == CUDNN_DATA_INT64 ? 8 : 4;
}

std::vector<int64_t> Tensor::positions() const {
  std::vector<int64_t> all = {0};
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    std::vector<int64_t> finer;
    finer.reserve(all.size() * sizes[axis]);
    for (const int64_t start : all) {
      for (int64_t i = 0; i < sizes[axis]; ++i) finer.push_back(start + i * strides[axis]);
    }
    all = std::move(finer);
  }
  return all;
}

const ConvolutionNames* convolution_names(const Descriptor& operation) {
  // Queued work may still run as the process exits, so this is never destroyed.
  static const auto& table = *new std::map<cudnnBackendDescriptorType_t, ConvolutionNames>{
      {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
       {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y}},
      {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
       {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX}},
      {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
       {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW}}};
  const auto found = table.find(operation.type);
  return found == table.end() ? nullptr : &found->second;
}

OperationGraph::OperationGraph(const Descriptor& descriptor) {
  int64_t scores = 0;
  for (const Descriptor::Shared& operation : descriptor.at(CUDNN_ATTR_OPERATIONGRAPH_OPS).parts) {
    for (const auto& [name, attribute] : operation->attributes) {
      if (attribute.parts.empty() || attribute.parts[0]->type != CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        continue;
      const Tensor tensor(*attribute.parts[0]);
      tensors_.emplace(tensor.id, tensor);
      if (std::ranges::count(kResults, name) > 0) producers_[tensor.id] = operation.get();
    }
    if (convolution_names(*operation) != nullptr) add_convolution(*operation);
    const auto add_rows = [&](std::initializer_list<Descriptor::Name> names) {
      for (const Descriptor::Name name : names) add_attention_tensor(Tensor(operation->part(name)));
    };
    if (operation->type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR) {
      ++matmul_count_;
      add_rows({CUDNN_ATTR_OPERATION_MATMUL_ADESC, CUDNN_ATTR_OPERATION_MATMUL_BDESC,
                CUDNN_ATTR_OPERATION_MATMUL_CDESC});
      if (scores == 0)
        scores = product(Tensor(operation->part(CUDNN_ATTR_OPERATION_MATMUL_CDESC)).sizes);
    } else if (operation->type == CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR) {
      matmul_count_ += 2;
      add_rows({CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC,
                CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC});
    }
  }
  if (matmul_count_ > 2) {
    kind_ = Kind::kAttentionBackward;
    workspace_bytes_ = 2 * scores;
  }
}

void OperationGraph::add_convolution(const Descriptor& operation) {
  const ConvolutionNames& names = *convolution_names(operation);
  kind_ = Kind::kConvolution;
  matmul_count_ = 1;
  workspace_bytes_ = 128;
  const Tensor result(operation.part(names.computed));
  for (const Descriptor::Name name : {names.image, names.weight, names.output}) {
    const Tensor tensor(operation.part(name));
    if (name != names.computed) operand_type_ = tensor.type;
    if (tensor.is_virtual) continue;
    std::vector<size_t> axes(tensor.sizes.size());
    std::iota(axes.rbegin(), axes.rend(), 0);
    const bool has_channels_first = is_packed(tensor, axes);
    std::rotate(axes.begin(), axes.end() - 2, axes.end() - 1);
    if (is_packed(tensor, axes)) continue;
    if (!has_channels_first)
      violate(Fault::kMisuse, "a convolution's tensor of {} has the strides {}", tensor.sizes,
              tensor.strides);
    workspace_bytes_ += tensor.bytes();
  }
  // Only the engine that is compiled at run time gives a result of another type.
  const int64_t channels = Tensor(operation.part(names.image)).sizes[1];
  is_supported_ = result.is_virtual || result.type == operand_type_ ||
                  (names.computed == names.output && channels % 8 == 0 &&
                   channels == Tensor(operation.part(names.weight)).sizes[1]);
}

void OperationGraph::add_attention_tensor(const Tensor& tensor) {
  if (tensor.is_virtual) return;
  operand_type_ = tensor.type;
  // The key and the value may be given transposed.
  const size_t depth = tensor.strides.at(3) == 1 ? 3 : 2;
  bool has_rows = tensor.is_half() && tensor.alignment % 16 == 0 && tensor.strides[depth] == 1 &&
                  tensor.sizes[depth] % 8 == 0;
  for (size_t axis = 0; axis < 4; ++axis)
    has_rows &= axis == depth || tensor.strides[axis] % 8 == 0;
  if (!has_rows) {
    violate(Fault::kMisaligned,
            "attention needs aligned rows of 16-bit floats, got the sizes {} and strides {}",
            tensor.sizes, tensor.strides);
  }
}

const Descriptor* OperationGraph::producer(int64_t id) const {
  const auto found = producers_.find(id);
  return found == producers_.end() ? nullptr : found->second;
}

}  // namespace simulator::cudnn
