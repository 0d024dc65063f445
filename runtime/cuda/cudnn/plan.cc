#include "runtime/cuda/cudnn/plan.h"

#include <numeric>
#include <unordered_map>
#include <vector>

#include "graph/convolution.h"
#include "graph/flash_attention.h"
#include "support/nvidia/shared_library.h"

// The front end would open CUDA's runtime library itself, and it fails on a machine that has two
// releases of that. Its unqualified calls find these two first, which give it cuDNN as Tarry found
// it, and answer its few questions to the runtime.
namespace cudnn_frontend::detail {
void* dlopen(const char* soname, int flags);
void* dlsym(void* library, const char* symbol);
}  // namespace cudnn_frontend::detail

#define NV_CUDNN_FRONTEND_DISABLE_LOGGING
#define NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING
#include <cudnn_frontend.h>

namespace tarry::runtime::cuda::cudnn {
namespace {

namespace fe = cudnn_frontend;
using graph::Call;
using graph::Convolution;
using graph::FlashAttention;
using Tensor = std::shared_ptr<fe::graph::Tensor_attributes>;

/// The oldest that Tarry is tested on. With it, the front end queues no work of its own.
constexpr size_t kOldestVersion = 91900;
constexpr int64_t kMaxAlignment = 16;

const nvidia::SharedLibrary& library() {
  static const nvidia::SharedLibrary loaded("libcudnn.so.9", "cuDNN 9");
  return loaded;
}

/// Of the GPU that this thread is planning for.
thread_local int planned_capability = 0;

cudaError_t get_device(int* device) {
  *device = 0;
  return cudaSuccess;
}

cudaError_t get_properties(cudaDeviceProp* properties, int) {
  *properties = {};
  properties->major = planned_capability / 10;
  properties->minor = planned_capability % 10;
  return cudaSuccess;
}

/// Outside a capture, the front end would try each plan that it loads in a capture of its own, on
/// memory that it allocates. Program::rehearse does that for every thunk.
cudaError_t is_capturing(cudaStream_t, cudaStreamCaptureStatus* status) {
  *status = cudaStreamCaptureStatusActive;
  return cudaSuccess;
}

using Symbols = std::unordered_map<std::string_view, void*>;

Symbols& runtime_symbols() {
  static Symbols symbols = {{"cudaGetDevice", reinterpret_cast<void*>(get_device)},
                            {"cudaGetDeviceProperties", reinterpret_cast<void*>(get_properties)},
                            {"cudaStreamIsCapturing", reinterpret_cast<void*>(is_capturing)}};
  return symbols;
}

void check(std::string_view function, cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  const std::string message =
      fmt::format("cuda: {} failed with {}", function, fe::detail::get_error_string(status));
  if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED)
    throw nvidia::OutOfMemory(message);
  throw Error(message);
}

fe::DataType_t type_of(Dtype dtype) {
  if (dtype == kBFloat16) return fe::DataType_t::BFLOAT16;
  if (dtype == kFloat16) return fe::DataType_t::HALF;
  if (dtype == kInt32) return fe::DataType_t::INT32;
  return dtype == kInt64 ? fe::DataType_t::INT64 : fe::DataType_t::FLOAT;
}

std::vector<int64_t> list(const Dims& dims) { return {dims.begin(), dims.end()}; }

/// Writes a call as one of the front end's graphs. A tensor's identifier is its place among the
/// call's addresses, counted from one.
class Describer {
 public:
  Describer(const Call& call, fe::graph::Graph& graph) : call_(call), graph_(graph) {}

  void run() {
    graph_.set_io_data_type(type_of(call_.operands[0].dtype))
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT);
    call_.name == FlashAttention::kName ? attention() : convolution();
  }

 private:
  static void describe(fe::graph::Tensor_attributes& tensor, const Call::Buffer& buffer,
                       size_t address) {
    tensor.set_name(std::to_string(address))
        .set_uid(static_cast<int64_t>(address) + 1)
        .set_data_type(type_of(buffer.dtype))
        .set_dim(list(buffer.layout.sizes))
        .set_stride(list(buffer.layout.strides))
        .set_alignment(
            std::gcd(buffer.offset_multiple * graph::info(buffer.dtype).bytes, kMaxAlignment));
  }

  Tensor operand(size_t position) {
    fe::graph::Tensor_attributes tensor;
    describe(tensor, call_.operands[position], position);
    return graph_.tensor(tensor);
  }

  Tensor as_result(size_t position, Tensor tensor) {
    describe(tensor->set_output(true), call_.results[position], call_.operands.size() + position);
    return tensor;
  }

  template <typename Attributes>
  static Attributes window(const Convolution& form) {
    return Attributes()
        .set_padding(list(form.padding))
        .set_stride(list(form.stride))
        .set_dilation(list(form.dilation));
  }

  void convolution() {
    const auto form = call_.get<Convolution>();
    Tensor result = convolved(form, operand(0), operand(1));
    if (call_.operands.size() == 3) {
      const graph::Layout& layout = call_.results[0].layout;
      result->set_dim(list(layout.sizes)).set_stride(list(layout.strides));
      result = graph_.pointwise(
          result, operand(2), fe::graph::Pointwise_attributes().set_mode(fe::PointwiseMode_t::ADD));
    }
    as_result(0, result);
  }

  /// The library tells the groups from the weight's channels.
  Tensor convolved(const Convolution& form, const Tensor& first, const Tensor& second) {
    if (form.computed == Convolution::kOutput)
      return graph_.conv_fprop(first, second, window<fe::graph::Conv_fprop_attributes>(form));
    if (form.computed == Convolution::kImage)
      return graph_.conv_dgrad(second, first, window<fe::graph::Conv_dgrad_attributes>(form));
    return graph_.conv_wgrad(second, first, window<fe::graph::Conv_wgrad_attributes>(form));
  }

  void attention() {
    using enum FlashAttention::Operand;
    const FlashAttention form = FlashAttention::of(call_);
    const auto take = [&](FlashAttention::Operand role) { return operand(form.position_of(role)); };
    const auto options = [&](auto attributes) {
      attributes.set_attn_scale(static_cast<float>(form.scale())).set_causal_mask(form.causal);
      if (form.biased) attributes.set_bias(take(kBias));
      if (form.drops()) {
        const Tensor seed = take(kSeeds);
        seed->set_dim({1, 1, 1, 1}).set_stride({1, 1, 1, 1});
        attributes.set_dropout(static_cast<float>(form.rate()), seed, take(kOffset));
      }
      return attributes;
    };
    const auto results = [&](const auto& tensors) {
      for (size_t i = 0; i < tensors.size(); ++i) as_result(i, tensors[i]);
    };
    if (!form.backward) {
      results(graph_.sdpa(take(kQuery), take(kKey), take(kValue),
                          options(fe::graph::SDPA_attributes()).set_generate_stats(true)));
      return;
    }
    auto attributes = options(fe::graph::SDPA_backward_attributes());
    attributes.set_deterministic_algorithm(true);
    if (form.type_of(kQueryCounts)) {
      attributes.set_padding_mask(true)
          .set_seq_len_q(take(kQueryCounts))
          .set_seq_len_kv(take(kKeyCounts));
    }
    if (form.bias_gradient) {
      attributes.set_dbias(as_result(call_.results.size() - 1, graph_.tensor({})));
    }
    results(graph_.sdpa_backward(take(kQuery), take(kKey), take(kValue), take(kOutput),
                                 take(kGradient), take(kStatistics), attributes));
  }

  const Call& call_;
  fe::graph::Graph& graph_;
};

/// Winograd's method and the FFT make NaN of an infinity.
std::vector<fe::NumericalNote_t> barred_notes(const Call& call) {
  using enum fe::NumericalNote_t;
  std::vector notes = {NONDETERMINISTIC, REDUCED_PRECISION_REDUCTION, DOWN_CONVERT_INPUTS, WINOGRAD,
                       FFT};
  if (call.operands[0].dtype == kFloat32 && !call.get<Convolution>().precision.tf32)
    notes.push_back(TENSOR_CORE);
  return notes;
}

/// There is room for a transposed copy of each tensor, and for attention's stored scores.
int64_t max_workspace_bytes(const Call& call) {
  int64_t bytes = int64_t{1} << 30;
  for (const auto* buffers : {&call.operands, &call.results}) {
    for (const Call::Buffer& buffer : *buffers) bytes += 2 * buffer.type().bytes();
  }
  return call.name == FlashAttention::kName ? INT64_MAX : bytes;
}

bool succeeds(fe::error_t status, std::string& reason) {
  if (status.is_bad()) reason = status.get_message();
  return status.is_good();
}

class GraphPlan final : public Plan {
 public:
  bool find_engines(const Call& call, const Gpu& gpu, std::string& reason) {
    planned_capability = gpu.capability;
    if (gpu.handle == nullptr) {
      const auto properties = std::make_shared<fe::DeviceProperties>();
      if (!succeeds(properties->deserialize({gpu.properties.begin(), gpu.properties.end()}),
                    reason))
        return false;
      graph_.set_device_properties(properties);
    }
    Describer(call, graph_).run();
    return succeeds(graph_.validate(), reason) &&
           succeeds(graph_.build_operation_graph(gpu.handle), reason) &&
           succeeds(graph_.create_execution_plans({fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK}),
                    reason) &&
           succeeds(graph_.deselect_numeric_notes(barred_notes(call))
                        .deselect_workspace_greater_than(max_workspace_bytes(call))
                        .check_support(),
                    reason);
  }

  bool load(const std::string& bytes, const Gpu& gpu) {
    // On the default stream, the front end would make a stream of its own.
    check("cudnnSetStream", fe::detail::set_stream(gpu.handle, CU_STREAM_PER_THREAD));
    return graph_.deserialize(gpu.handle, {bytes.begin(), bytes.end()}).is_good();
  }

  bool build(std::string& reason) override { return succeeds(graph_.build_plans(), reason); }

  int64_t workspace_bytes() const override { return graph_.get_workspace_size(); }

  std::string serialize() const override try {
    std::vector<uint8_t> bytes;
    return graph_.serialize(bytes).is_good() ? std::string(bytes.begin(), bytes.end()) : "";
  } catch (const fe::cudnnException&) {
    return "";
  }

  void launch(Handle handle, Addresses tensors, std::byte* workspace,
              CUstream stream) const override {
    std::unordered_map<int64_t, void*> addresses;
    for (std::byte* tensor : tensors) addresses.emplace(std::ssize(addresses) + 1, tensor);
    check("cudnnSetStream", fe::detail::set_stream(handle, stream));
    if (std::string reason; !succeeds(graph_.execute(handle, addresses, workspace), reason))
      fail("cuda: cudnnBackendExecute failed: {}", reason);
  }

 private:
  fe::graph::Graph graph_;
};

}  // namespace

int64_t version() {
  static const size_t found = []() -> size_t {
    try {
      library();
    } catch (const nvidia::MissingLibrary&) {
      return 0;
    }
    return fe::detail::get_backend_version();
  }();
  return found >= kOldestVersion ? static_cast<int64_t>(found) : 0;
}

Handle make_handle() {
  Handle handle = nullptr;
  check("cudnnCreate", fe::detail::create_handle(&handle));
  return handle;
}

void destroy_handle(Handle handle) { check("cudnnDestroy", fe::detail::destroy_handle(handle)); }

std::unique_ptr<Plan> Plan::find(const Call& call, const Gpu& gpu, std::string& reason) try {
  auto plan = std::make_unique<GraphPlan>();
  return plan->find_engines(call, gpu, reason) ? std::move(plan) : nullptr;
} catch (const fe::cudnnException& error) {
  reason = error.what();
  return nullptr;
}

std::unique_ptr<Plan> Plan::deserialize(const std::string& bytes, const Gpu& gpu) {
  auto plan = std::make_unique<GraphPlan>();
  return plan->load(bytes, gpu) ? std::move(plan) : nullptr;
}

}  // namespace tarry::runtime::cuda::cudnn

namespace cudnn_frontend {

void* cudnn_dlhandle = nullptr;

void* detail::dlopen(const char* soname, int) {
  using tarry::runtime::cuda::cudnn::runtime_symbols;
  return std::string_view(soname) == "libcudart.so.13" ? &runtime_symbols() : nullptr;
}

void* detail::dlsym(void* library, const char* symbol) {
  namespace cudnn = tarry::runtime::cuda::cudnn;
  if (library == cudnn_dlhandle) return cudnn::library().find(symbol);
  const auto found = cudnn::runtime_symbols().find(symbol);
  return found == cudnn::runtime_symbols().end() ? nullptr : found->second;
}

}  // namespace cudnn_frontend
