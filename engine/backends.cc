#include "engine/backends.h"

#include <algorithm>

#include "graph/fail.h"
#include "lowering/targets/cpu/backend.h"
#include "lowering/targets/cpu/microkernels/generator.h"
#include "lowering/targets/cuda/backend.h"
#include "runtime/cpu/cpu_device.h"
#include "runtime/cuda/cuda_device.h"
#include "runtime/declined_calls.h"
#include "runtime/dry/dry_device.h"
#include "support/warning.h"

namespace tarry::engine {
namespace {

bool is_gpu(const Target& target) { return target.triple == Target::cuda(target.processor).triple; }

/// `declined` may be null.
std::shared_ptr<const lowering::Backend> make_backend(
    const Target& target, std::shared_ptr<const runtime::DeclinedCalls> declined) {
  if (!is_gpu(target)) return lowering::cpu::make_backend(target, runtime::cpu::has_thunk);
  return lowering::cuda::make_backend(
      target, [declined = std::move(declined)](const Target& gpu, const graph::Call& call) {
        return runtime::cuda::has_thunk(gpu, call) && !(declined && declined->contains(call));
      });
}

}  // namespace

std::shared_ptr<const lowering::Backend> backend_for(const Target& target) {
  return make_backend(target, nullptr);
}

std::shared_ptr<const lowering::Backend> backend_of(const runtime::Device& device) {
  return make_backend(device.target(), device.declined_calls());
}

Target target_named(const std::string& name) {
  if (name == "cpu") return runtime::cpu::host_target();
  if (name.starts_with("sm_")) return runtime::cuda::target_for(name);
  fail("compile: a target is cpu or a GPU such as sm_90, got '{}'", name);
}

std::optional<Card> card_for(const Target& target, const Settings& settings) {
  if (!is_gpu(target)) return std::nullopt;
  if (settings.device && settings.device->is_dry()) {
    if (Card card = Card::named(settings.device->card()); card.processor == target.processor)
      return card;
  }
  return Card::nearest_to(target.processor);
}

std::unique_ptr<runtime::Device> open_cpu(int threads, const Target& target) {
  return runtime::cpu::make_device(threads, target,
                                   lowering::cpu::make_microkernel_generator(target));
}

std::unique_ptr<runtime::Device> open_device(Device device, const Settings& settings) {
  if (device.is_dry()) return runtime::dry::make_device(Card::named(device.card()));
  if (device.is_cuda()) return runtime::cuda::make_device(device.index(), settings.cuda_graphs);
  return open_cpu(settings.threads, runtime::cpu::host_target());
}

Device default_device(const Settings& settings) {
  if (settings.device && !settings.any_gpu) return *settings.device;
  const int count = runtime::cuda::device_count();
  // A scheduler may show each rank its own GPU alone.
  const Device own = Device::cuda(settings.launch.local_rank % std::max(count, 1));
  if (settings.any_gpu) return own;
  if (count == 0) return Device::cpu();
  try {
    runtime::cuda::check_usable(own.index());
    return own;
  } catch (const Error& error) {
    warn("running on the CPU, because {}", error.what());
    return Device::cpu();
  }
}

}  // namespace tarry::engine
