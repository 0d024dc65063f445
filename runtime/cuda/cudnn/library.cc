#include "runtime/cuda/cudnn/library.h"

#include <array>

#include <llvm/ADT/ScopeExit.h>

#include "support/warning.h"

namespace tarry::runtime::cuda::cudnn {
namespace {

std::string setting_of(CUdevice device) {
  std::array<char, 256> name{};
  driver().cuDeviceGetName(name.data(), name.size(), device);
  int processors = 0;
  driver().cuDeviceGetAttribute(&processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
  return fmt::format("cuDNN {} on {}, sm_{}, {}", version(), name.data(), capability_of(device),
                     processors);
}

}  // namespace

/// A handle that no other thread has meanwhile.
class Library::Lease {
 public:
  explicit Lease(Library& library) : library_(library), gpu_{.capability = library.capability_} {
    const std::scoped_lock lock(library.mutex_);
    if (library.idle_handles_.empty()) {
      gpu_.handle = make_handle();
      library.handles_.push_back(library.context_.own(gpu_.handle, destroy_handle));
    } else {
      gpu_.handle = library.idle_handles_.back();
      library.idle_handles_.pop_back();
    }
  }
  ~Lease() {
    const std::scoped_lock lock(library_.mutex_);
    library_.idle_handles_.push_back(gpu_.handle);
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  const Gpu& gpu() const { return gpu_; }

 private:
  Library& library_;
  Gpu gpu_;
};

Library::Library(const ThunkContext& thunks)
    : context_(thunks.context()),
      planning_(thunks.planning()),
      capability_(capability_of(context_.device())),
      setting_(setting_of(context_.device())) {}

std::string Library::key_of(const graph::Call& described) const {
  const std::string text = described.hash().hex() + setting_;
  return graph::Hash::of(std::as_bytes(std::span(text))).hex();
}

bool Library::supports(const graph::Call& described) {
  const Lease lease(*this);
  std::string reason;
  return Plan::find(described, lease.gpu(), reason) != nullptr;
}

Owned<Plan*> Library::plan(const graph::Call& described) {
  static constexpr std::default_delete<Plan> kDelete;
  const Lease lease(*this);
  const std::string key = key_of(described);
  if (const auto stored = planning_.store ? planning_.store->find_kernel(key) : std::nullopt) {
    if (std::unique_ptr<Plan> plan = Plan::deserialize(*stored, lease.gpu()))
      return context_.own(plan.release(), kDelete);
  }

  std::string reason;
  std::unique_ptr<Plan> plan = Plan::find(described, lease.gpu(), reason);
  if (!plan || !plan->build(reason)) {
    if (plan) planning_.declined->note_failed_build();
    warn("cuDNN {} {} of {}{}, which will be slow: {}",
         plan ? "could not build its engine for" : "has no engine for", described.name,
         described.operands[0].dtype, described.operands[0].layout.sizes, reason);
    return nullptr;
  }
  if (const std::string bytes = planning_.store ? plan->serialize() : ""; !bytes.empty())
    planning_.store->store_kernel(key, bytes);
  return context_.own(plan.release(), kDelete);
}

void Library::launch(const Plan& plan, Addresses tensors, std::byte* workspace, CUstream stream) {
  // A plan's first launch may load code or allocate, which a stricter capture would forbid.
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  driver().cuThreadExchangeStreamCaptureMode(&mode);
  const llvm::scope_exit restore(
      [&] { clean_up([&] { driver().cuThreadExchangeStreamCaptureMode(&mode); }); });
  const Lease lease(*this);
  plan.launch(lease.gpu().handle, tensors, workspace, stream);
}

void Library::decline(const graph::Call& call) const {
  const std::string message = fmt::format("{}: cuDNN has no plan for {}{}", call.name,
                                          call.operands[0].dtype, call.operands[0].layout.sizes);
  // If the compiler knew of it and still made the call, compiling again would not help.
  if (!planning_.declined->add(call)) throw Refusal(message);
  throw Declined(message);
}

}  // namespace tarry::runtime::cuda::cudnn
