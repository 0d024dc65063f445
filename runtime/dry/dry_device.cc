#include "runtime/dry/dry_device.h"

#include <algorithm>
#include <bit>
#include <utility>

#include <llvm/Support/MathExtras.h>

#include "executable/custom_call.h"
#include "executable/gpu_abi.h"
#include "runtime/collectives/group.h"
#include "runtime/cuda/cuda_device.h"
#include "runtime/dry/dry_stream.h"
#include "runtime/workspaces.h"

namespace tarry::runtime::dry {
namespace {

/// Hands out addresses that have nothing behind them.
class AddressSpace final : public Memory {
 public:
  explicit AddressSpace(int64_t capacity) : capacity_(capacity) {}

  std::byte* allocate(int64_t bytes) override {
    return std::bit_cast<std::byte*>(
        std::exchange(next_, next_ + llvm::alignTo(bytes, kAlignment)));
  }
  void release(const std::vector<std::byte*>&) override {}
  int64_t capacity() const override { return capacity_; }

 private:
  static constexpr uint64_t kAlignment = 256;

  int64_t capacity_;
  /// No processor maps an address this high, so an access by mistake faults at once.
  uint64_t next_ = uint64_t{1} << 62;
};

/// It sets aside what a GPU's program does: the libraries' workspace, and the kernels' arguments.
class Program final : public Executable {
 public:
  Program(proto::Executable message, const Target& target) : Executable(std::move(message)) {
    Workspaces workspaces(this->message());
    for (int i = 0; i < this->message().steps_size(); ++i) {
      const proto::Executable::Step& step = this->message().steps(i);
      if (step.has_call())
        workspaces.place(i, cuda::expected_workspace(target, call_of(step.call())));
      if (step.has_launch())
        add_workspace(gpu::row_words(step.launch().arguments_size()) *
                      int64_t{sizeof(graph::Word)});
    }
    add_workspace(workspaces.extra_bytes());
  }
};

/// It is the card's own, so that the card finds these entries in the cache. Only where there is no
/// assembler do the kernels stay PTX.
Target target_of(const Card& card) {
  Target target = cuda::target_for(card.processor);
  if (!target.has_feature("cudnn")) target.features = "+cudnn";
  if (!cuda::has_assembler()) target.features += ",+ptx";
  return target;
}

class DryDevice final : public Device {
 public:
  explicit DryDevice(Card card)
      : card_(std::move(card)), target_(target_of(card_)), memory_(card_.memory_bytes) {}
  ~DryDevice() override { close_streams(); }

  const Target& target() const override { return target_; }
  Capabilities capabilities() const override {
    return {.tf32 = true, .reduces_halves = true, .is_dry = true, .plans_attention = true};
  }
  Allocator& allocator() override { return allocator_; }
  const Card* card() const override { return &card_; }

  std::unique_ptr<Group> make_group(std::unique_ptr<Transport> transport) override {
    return std::make_unique<Group>(std::move(transport));
  }

 private:
  std::unique_ptr<Stream> make_stream(int number) override {
    return std::make_unique<DryStream>(*this, number);
  }

  std::shared_ptr<const Executable> link(proto::Executable message) override {
    return std::make_shared<Program>(std::move(message), target_);
  }

  Card card_;
  Target target_;
  AddressSpace memory_;
  Allocator allocator_{memory_};
};

}  // namespace

std::unique_ptr<Device> make_device(Card card) {
  return std::make_unique<DryDevice>(std::move(card));
}

}  // namespace tarry::runtime::dry
