#include "runtime/cuda/cuda_device.h"

#include <atomic>
#include <utility>

#include <dlpack/dlpack.h>

#include "executable/card.h"
#include "runtime/cuda/cuda_stream.h"
#include "runtime/cuda/cudnn/library.h"
#include "runtime/cuda/device_memory.h"
#include "runtime/cuda/nccl_group.h"
#include "runtime/cuda/program.h"
#include "runtime/device_error.h"
#include "support/nvidia/assembler.h"
#include "support/nvidia/blas.h"
#include "support/warning.h"

namespace tarry::runtime::cuda {
namespace {

constexpr int kOldestDriver = 13000;
constexpr int kOldestCapability = 80;

int count_or_throw() {
  // The toolkit's stub stands in for a driver on machines that only build.
  const CUresult status = driver().cuInit.attempt(0);
  if (status == CUDA_ERROR_NO_DEVICE || status == CUDA_ERROR_STUB_LIBRARY) return 0;
  driver().cuInit.check(status);
  int count = 0;
  driver().cuDeviceGetCount(&count);
  return count;
}

Card::Hardware hardware_of(CUdevice device) {
  const double hertz = 1e3 * attribute_of(device, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
  const double bus_bytes = attribute_of(device, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8.0;
  // The memory transfers on both edges of its clock.
  return {.multiprocessors = attribute_of(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
          .peak_bytes_per_second = 2 * hertz * bus_bytes};
}

class CudaDevice final : public Device {
 public:
  CudaDevice(CUdevice device, bool replay)
      : target_(target_for(fmt::format("sm_{}", capability_of(device)))),
        context_(device),
        memory_(context_, device),
        card_(Card::scaled_to(target_.processor, memory_.capacity(), hardware_of(device))),
        replay_(replay) {
    stream();
  }
  ~CudaDevice() override { close_streams(); }

  const Target& target() const override { return target_; }
  Capabilities capabilities() const override {
    return {.tf32 = true,
            .reduces_halves = true,
            .dlpack_type = kDLCUDA,
            .plans_attention = target_.has_feature(cudnn::kFeature)};
  }
  Allocator& allocator() override { return allocator_; }
  const Card* card() const override { return &card_; }

  std::shared_ptr<const DeclinedCalls> declined_calls() const override {
    return planning_.declined;
  }
  void keep_plans_in(const std::shared_ptr<KernelStore>& store) override {
    planning_.store = store;
  }

  std::unique_ptr<Group> make_group(std::unique_ptr<Transport> transport) override {
    return std::make_unique<NcclGroup>(context_, std::move(transport));
  }

 private:
  std::unique_ptr<Stream> make_stream(int number) override {
    return std::make_unique<CudaStream>(*this, number, context_, memory_.add_stream(), replay_);
  }

  std::shared_ptr<const Executable> link(proto::Executable message) override {
    const Context::Current current(context_);
    try {
      return std::make_shared<Program>(message, context_, modules_, thunks_);
    } catch (const nvidia::OutOfMemory&) {
      allocator_.release_cache();
    }
    try {
      return std::make_shared<Program>(std::move(message), context_, modules_, thunks_);
    } catch (const nvidia::OutOfMemory& error) {
      throw OutOfMemory(error.what());
    }
  }

  Target target_;
  Context context_;

  ModuleCache modules_{context_};
  Planning planning_;
  ThunkCache<Thunk, ThunkContext> thunks_{thunk_table(), target_,
                                          ThunkContext(context_, planning_)};
  DeviceMemory memory_;
  Allocator allocator_{memory_};
  Card card_;
  bool replay_;
};

}  // namespace

Target target_for(std::string processor) {
  Target target = Target::cuda(std::move(processor));
  if (const int64_t version = cudnn::version(); version > 0)
    target.features = fmt::format("+{0},+{0}{1}", cudnn::kFeature, version);
  return target;
}

int device_count() {
  try {
    return count_or_throw();
  } catch (const nvidia::MissingLibrary&) {
    return 0;
  } catch (const Error& error) {
    static std::atomic<bool> warned = false;
    if (!warned.exchange(true)) warn("no GPU can be used: {}", error.what());
    return 0;
  }
}

bool has_assembler() try {
  nvidia::assembler_version();
  return true;
} catch (const nvidia::MissingLibrary&) {
  return false;
}

void check_usable(int index) try {
  if (const int count = count_or_throw(); index >= count) {
    fail("the driver shows {} GPU{}", count, count == 1 ? "" : "s");
  }
  int version = 0;
  driver().cuDriverGetVersion(&version);
  if (version < kOldestDriver) {
    fail("the driver is for CUDA {}.{}, and Tarry needs 13", version / 1000, version % 1000 / 10);
  }
  if (const int capability = capability_of(device_at(index)); capability < kOldestCapability) {
    fail("it is an sm_{}, and Tarry needs sm_{} or later", capability, kOldestCapability);
  }
  nvidia::blas();
  nvidia::assembler_version();
} catch (const Error& error) {
  fail("cuda:{} is not available: {}", index, error.what());
}

std::unique_ptr<Device> make_device(int index, bool replay) {
  check_usable(index);
  return std::make_unique<CudaDevice>(device_at(index), replay);
}

}  // namespace tarry::runtime::cuda
