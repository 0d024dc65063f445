#include "runtime/cpu/cpu_device.h"

#include <algorithm>
#include <array>
#include <utility>

#include <dlpack/dlpack.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/Host.h>

#include "graph/fail.h"
#include "runtime/cpu/cpu_stream.h"
#include "runtime/cpu/host_memory.h"
#include "runtime/cpu/linker.h"
#include "runtime/cpu/program.h"
#include "support/environment.h"

namespace tarry::runtime::cpu {
namespace {

class CpuDevice final : public Device {
 public:
  CpuDevice(int threads, Target target, std::shared_ptr<microkernels::Generator> generator)
      : shared_(threads, target, std::move(generator)), target_(std::move(target)) {}

  ~CpuDevice() override { close_streams(); }

  const Target& target() const override { return target_; }
  Capabilities capabilities() const override {
    return {.dlpack_type = kDLCPU, .multiplies_groups = true};
  }
  Allocator& allocator() override { return allocator_; }
  void keep_plans_in(const std::shared_ptr<KernelStore>& store) override {
    shared_.microkernels.keep_in(store);
  }

  std::unique_ptr<Group> make_group(std::unique_ptr<Transport> transport) override {
    return std::make_unique<Group>(std::move(transport));
  }

 private:
  std::unique_ptr<Stream> make_stream(int number) override {
    return std::make_unique<CpuStream>(*this, number, memory_.add_executor(number), cores_);
  }

  std::shared_ptr<const Executable> link(proto::Executable message) override {
    return std::make_shared<Program>(std::move(message), shared_);
  }

  Shared shared_;
  Target target_;
  std::mutex cores_;
  HostMemory memory_;
  Allocator allocator_{memory_};
};

/// Linux kills a process that touches AMX's registers without asking first, and may refuse.
bool may_use_amx() {
#ifdef __x86_64__
  constexpr int kRequestState = 0x1023;
  constexpr int kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestState, kTileData) == 0;
#else
  return false;
#endif
}

Target native_target() {
  static const bool allows_amx = may_use_amx();
  std::vector<std::string> features;
  for (const auto& [name, present] : llvm::sys::getHostCPUFeatures()) {
    const bool is_usable = present && (!name.starts_with("amx") || allows_amx);
    features.push_back((is_usable ? "+" : "-") + name.str());
  }
  std::ranges::sort(features);
  return {.triple = llvm::sys::getProcessTriple(),
          .processor = llvm::sys::getHostCPUName().str(),
          .features = fmt::to_string(fmt::join(features, ","))};
}

}  // namespace

Target host_target() {
  Target native = native_target();
  const llvm::StringRef name = variable("TARRY_CPU_VECTORS");
  if (name.empty()) return native;
  const auto* width = std::ranges::find(kWidths, name.lower(), &Width::name);
  if (width == kWidths.end())
    fail("TARRY_CPU_VECTORS: expected portable, avx2 or avx512, got '{}'", name.str());
  if (width->feature != nullptr && !native.has_feature(width->feature))
    fail("TARRY_CPU_VECTORS: this processor has no {}", width->name);
  return {.triple = native.triple, .processor = width->processor};
}

std::unique_ptr<Device> make_device(int threads, Target target,
                                    std::shared_ptr<microkernels::Generator> generator) {
  return std::make_unique<CpuDevice>(threads, std::move(target), std::move(generator));
}

}  // namespace tarry::runtime::cpu
