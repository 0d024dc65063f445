// cuDNN's back-end interface, which is all that its front end calls.

#include <array>
#include <cstdlib>
#include <mutex>
#include <sstream>
#include <utility>

#include "tests/simulator/cudnn/control.h"
#include "tests/simulator/cudnn/execution.h"
#include "tests/simulator/driver/driver.h"
#include "tests/simulator/driver/handles.h"

namespace simulator::cudnn {
namespace {

using Kind = OperationGraph::Kind;

/// The heuristics offer an engine with each of these notes, in this order, and then a plain one.
/// Only the last note is of an engine that Tarry may run.
constexpr std::array kNotes = {
    CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION,
    CUDNN_NUMERICAL_NOTE_WINOGRAD, CUDNN_NUMERICAL_NOTE_FFT, CUDNN_NUMERICAL_NOTE_TENSOR_CORE};
constexpr int64_t kTensorCoreEngine = kNotes.size() - 1;

struct Session {
  int device = 0;
  cudaStream_t stream = nullptr;
};

const Descriptor& graph_of(const Descriptor& configuration) {
  return configuration.part(CUDNN_ATTR_ENGINECFG_ENGINE).part(CUDNN_ATTR_ENGINE_OPERATION_GRAPH);
}

/// Guarded by the driver's lock.
struct Library {
  Driver& driver = Driver::instance();
  Handles<cudnnHandle_t, Session> sessions{"cuDNN handle"};
  Handles<cudnnBackendDescriptor_t, std::shared_ptr<Descriptor>> descriptors{"cuDNN descriptor"};
  Counts counts;
  Declines declines;

  static Library& instance() {
    static auto* const library = new Library();
    return *library;
  }

  Session& session(cudnnHandle_t handle) {
    driver.check_current(sessions.at(handle).device, "cuDNN handle");
    return sessions.at(handle);
  }

  const Descriptor& finalized(cudnnBackendDescriptor_t handle) {
    if (!descriptors.at(handle)->is_final) violate(Fault::kMisuse, "a descriptor is not finalized");
    return *descriptors.at(handle);
  }

  bool has_engines(const OperationGraph& graph) const {
    if (graph.kind() == Kind::kConvolution) return graph.is_supported() && !declines.convolutions;
    return !(graph.kind() == Kind::kAttentionForward ? declines.attention_forward
                                                     : declines.attention_backward);
  }

  std::vector<Descriptor::Shared> engines_for(const Descriptor::Shared& graph) {
    std::vector<Descriptor::Shared> found;
    if (!has_engines(OperationGraph(*graph))) return found;
    for (int64_t index = 0; index <= std::ssize(kNotes); ++index) {
      Descriptor engine{.type = CUDNN_BACKEND_ENGINE_DESCRIPTOR, .is_final = true};
      engine.set_parts(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, {graph});
      engine.set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, std::vector{index});
      if (index < std::ssize(kNotes))
        engine.set(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, std::vector{kNotes[index]});
      Descriptor configuration{.type = CUDNN_BACKEND_ENGINECFG_DESCRIPTOR};
      configuration.set_parts(CUDNN_ATTR_ENGINECFG_ENGINE, {std::make_shared<Descriptor>(engine)});
      finalize(configuration);
      found.push_back(std::make_shared<Descriptor>(configuration));
    }
    return found;
  }

  cudnnStatus_t finalize_plan(Descriptor& plan) {
    driver.current_context();
    if (plan.has(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION)) {
      const auto stored = plan.list<char>(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION);
      std::istringstream text(std::string(stored.begin(), stored.end()));
      plan.set_parts(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG,
                     {std::make_shared<Descriptor>(Descriptor::read(text))});
      if (!text) return CUDNN_STATUS_BAD_PARAM;
      ++counts.plans_loaded;
    } else {
      if (declines.builds) return CUDNN_STATUS_INTERNAL_ERROR;
      std::ostringstream text;
      plan.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).write(text);
      const std::string stored = text.str();
      plan.set(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION,
               std::vector(stored.begin(), stored.end()));
      ++counts.plans_built;
    }
    plan.attributes[CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE] =
        plan.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).at(CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE);
    return CUDNN_STATUS_SUCCESS;
  }

  /// Sets the attributes that the library works out.
  cudnnStatus_t finalize(Descriptor& descriptor) {
    descriptor.is_final = true;
    switch (descriptor.type) {
      case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR:
        session(descriptor.get<cudnnHandle_t>(CUDNN_ATTR_OPERATIONGRAPH_HANDLE));
        descriptor.set(CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT,
                       std::vector{std::ssize(kNotes) + 1});
        break;
      case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR:
        descriptor.set_parts(
            CUDNN_ATTR_ENGINEHEUR_RESULTS,
            engines_for(descriptor.at(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH).parts.at(0)));
        break;
      case CUDNN_BACKEND_ENGINECFG_DESCRIPTOR:
        descriptor.set(CUDNN_ATTR_ENGINECFG_SHARED_MEMORY_USED, std::vector<int32_t>{0});
        descriptor.set(CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE,
                       std::vector{OperationGraph(graph_of(descriptor)).workspace_bytes()});
        break;
      case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
        return finalize_plan(descriptor);
      default:
        break;
    }
    return CUDNN_STATUS_SUCCESS;
  }

  void count_run(const OperationGraph& graph) {
    if (graph.kind() == Kind::kConvolution) ++counts.convolutions;
    if (graph.kind() == Kind::kAttentionForward) ++counts.attention_forward;
    if (graph.kind() == Kind::kAttentionBackward) ++counts.attention_backward;
    tally(driver.ledger.counters.matmul_runs, graph);
  }

  static void tally(MatmulCounts& matmuls, const OperationGraph& graph) {
    const cudnnDataType_t type = graph.operand_type();
    (type == CUDNN_DATA_BFLOAT16 ? matmuls.bfloat16
     : type == CUDNN_DATA_HALF   ? matmuls.float16
                                 : matmuls.float32) += graph.matmul_count();
  }
};

/// The frame of every function, like the driver's. The body may return a status.
template <class Body>
cudnnStatus_t call(std::string_view function, Body body) {
  Library& library = Library::instance();
  Ledger& ledger = library.driver.ledger;
  const std::scoped_lock lock(library.driver.mutex);
  if (const auto injected = ledger.count_call(function))
    return static_cast<cudnnStatus_t>(*injected);
  try {
    if constexpr (std::is_void_v<decltype(body(library))>) {
      body(library);
      return CUDNN_STATUS_SUCCESS;
    } else {
      return body(library);
    }
  } catch (const ViolationError& error) {
    ledger.record(error.at(function));
    return CUDNN_STATUS_BAD_PARAM;
  }
}

}  // namespace

Counts take_counts() {
  const std::scoped_lock lock(Driver::instance().mutex);
  return std::exchange(Library::instance().counts, {});
}

void decline(Declines declines) {
  const std::scoped_lock lock(Driver::instance().mutex);
  Library::instance().declines = declines;
}

extern "C" {

size_t cudnnGetVersion() {
  const char* chosen = std::getenv("SIMULATED_GPU_CUDNN");
  return chosen != nullptr ? std::strtoull(chosen, nullptr, 10) : 91900;
}

const char* cudnnGetErrorString(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return "CUDNN_STATUS_SUCCESS";
  return status == CUDNN_STATUS_BAD_PARAM ? "CUDNN_STATUS_BAD_PARAM"
                                          : "CUDNN_STATUS_EXECUTION_FAILED";
}

void cudnnGetLastErrorString(char* message, size_t bytes) { std::fill_n(message, bytes, '\0'); }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return call("cudnnCreate", [&](Library& library) {
    library.driver.check_safe_during_captures();
    pointee(handle) = library.sessions.add({.device = library.driver.current_context().device});
  });
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  return call("cudnnDestroy", [&](Library& library) { library.sessions.remove(handle); });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return call("cudnnSetStream", [&](Library& library) { library.session(handle).stream = stream; });
}

cudnnStatus_t cudnnGetStream(cudnnHandle_t handle, cudaStream_t* stream) {
  return call("cudnnGetStream",
              [&](Library& library) { pointee(stream) = library.session(handle).stream; });
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* handle) {
  return call("cudnnBackendCreateDescriptor", [&](Library& library) {
    pointee(handle) =
        library.descriptors.add(std::make_shared<Descriptor>(Descriptor{.type = type}));
  });
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle) {
  return call("cudnnBackendDestroyDescriptor",
              [&](Library& library) { library.descriptors.remove(handle); });
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* elements) {
  return call("cudnnBackendSetAttribute", [&](Library& library) {
    Descriptor& descriptor = *library.descriptors.at(handle);
    if (descriptor.is_final) violate(Fault::kMisuse, "the descriptor is finalized");
    Descriptor::Attribute& attribute = descriptor.attributes[name] = {.count = count};
    if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR) {
      const auto* first = static_cast<const unsigned char*>(elements);
      attribute.bytes.assign(first, first + count * bytes_of(type));
      return;
    }
    for (void* part : std::span(static_cast<const cudnnBackendDescriptor_t*>(elements), count)) {
      library.finalized(part);
      attribute.parts.push_back(library.descriptors.at(part));
    }
  });
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
  return call("cudnnBackendFinalize",
              [&](Library& library) { return library.finalize(*library.descriptors.at(handle)); });
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t room,
                                       int64_t* count, void* elements) {
  return call("cudnnBackendGetAttribute", [&](Library& library) {
    const Descriptor& descriptor = library.finalized(handle);
    const Descriptor::Attribute attribute =
        descriptor.has(name) ? descriptor.at(name) : Descriptor::Attribute();
    const int64_t given = elements == nullptr ? 0 : std::min(room, attribute.count);
    if (count != nullptr) *count = elements == nullptr ? attribute.count : given;
    if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR) {
      std::copy_n(attribute.bytes.begin(), given * bytes_of(type),
                  static_cast<unsigned char*>(elements));
      return;
    }
    for (int64_t i = 0; i < given; ++i) {
      library.descriptors.at(static_cast<cudnnBackendDescriptor_t*>(elements)[i]) =
          std::make_shared<Descriptor>(*attribute.parts[i]);
    }
  });
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t pack) {
  return call("cudnnBackendExecute", [&](Library& library) {
    Driver& driver = library.driver;
    if (driver.ledger.sticky_status != CUDA_SUCCESS) return CUDNN_STATUS_EXECUTION_FAILED;
    const Session& session = library.session(handle);
    if (session.stream == nullptr || session.stream == CU_STREAM_PER_THREAD)
      violate(Fault::kMisuse, "the handle is on a default stream");
    const Descriptor& engine = library.finalized(plan)
                                   .part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
                                   .part(CUDNN_ATTR_ENGINECFG_ENGINE);
    const auto index = engine.get<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
    if (index < kTensorCoreEngine)
      violate(Fault::kMisuse, "the engine {} loses digits, or does not repeat", index);

    const auto execution =
        std::make_shared<Execution>(engine.at(CUDNN_ATTR_ENGINE_OPERATION_GRAPH).parts.at(0),
                                    library.finalized(pack), driver.memory);
    execution->uses_tf32 = index == kTensorCoreEngine && driver.settings.uses_tf32 != 0;
    execution->device = session.device;
    const auto run = [&library, execution] {
      library.count_run(execution->graph);
      return execution->run(library.driver.memory);
    };
    driver.submit(session.stream, {.name = "a graph of cuDNN's", .run = run});
    Library::tally(driver.ledger.counters.matmul_calls, execution->graph);
    return CUDNN_STATUS_SUCCESS;
  });
}

}  // extern "C"
}  // namespace simulator::cudnn
