#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "tests/simulator/cudnn/descriptor.h"

namespace simulator::cudnn {

using Sizes = std::vector<int64_t>;

int64_t product(const Sizes& sizes);

struct Tensor {
  explicit Tensor(const Descriptor& descriptor);

  int64_t element_bytes() const;
  int64_t bytes() const { return product(sizes) * element_bytes(); }
  bool is_half() const { return type == CUDNN_DATA_HALF || type == CUDNN_DATA_BFLOAT16; }
  /// Of each element, in row-major order.
  std::vector<int64_t> positions() const;

  int64_t id;
  cudnnDataType_t type;
  Sizes sizes;
  Sizes strides;
  int64_t alignment;
  /// It is only a value between two operations.
  bool is_virtual;
  /// Its one element is read from the host, at the call.
  bool is_by_value;
};

/// A finalized graph, with what the library would ask of it.
class OperationGraph {
 public:
  enum class Kind : uint8_t { kConvolution, kAttentionForward, kAttentionBackward };

  /// It refers to the descriptor. A graph that breaks the rules of cuDNN's manual is a violation.
  explicit OperationGraph(const Descriptor& descriptor);

  Kind kind() const { return kind_; }
  /// Of the operands of its matmuls, or of its convolution.
  cudnnDataType_t operand_type() const { return operand_type_; }
  /// A convolution counts as one.
  int matmul_count() const { return matmul_count_; }
  /// False for a sound graph that the library has no engine for.
  bool is_supported() const { return is_supported_; }
  int64_t workspace_bytes() const { return workspace_bytes_; }

  const std::map<int64_t, Tensor>& tensors() const { return tensors_; }
  /// The operation that computes a tensor, or null for an input.
  const Descriptor* producer(int64_t id) const;

 private:
  void add_convolution(const Descriptor& operation);
  void add_attention_tensor(const Tensor& tensor);

  Kind kind_ = Kind::kAttentionForward;
  cudnnDataType_t operand_type_ = CUDNN_DATA_FLOAT;
  int matmul_count_ = 0;
  bool is_supported_ = true;
  int64_t workspace_bytes_ = 0;
  std::map<int64_t, Tensor> tensors_;
  std::map<int64_t, const Descriptor*> producers_;
};

/// The attributes of one of the three operations of a convolution.
struct ConvolutionNames {
  Descriptor::Name image;
  Descriptor::Name weight;
  Descriptor::Name output;
  Descriptor::Name window;
  Descriptor::Name computed;
};

/// Null for any other operation.
const ConvolutionNames* convolution_names(const Descriptor& operation);

}  // namespace simulator::cudnn
