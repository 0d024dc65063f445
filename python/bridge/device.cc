// A rank's device has its local rank for an index, and any other rank's index stands for it too. So
// `x.to(device)` and DDP copy nothing, and a file that names device 0 loads on every rank.

#include "python/bridge/device.h"

#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/version.h>

#include "lazy/recording/sessions.h"
#include "python/bridge/generator.h"
#include "python/bridge/interpreter.h"
#include "python/bridge/op_lines.h"
#include "python/bridge/pinned_memory.h"
#include "python/bridge/storage.h"
#include "tarry/control.h"
#include "tarry/functions.h"

namespace tarry::python {
namespace {

thread_local int current_stream_number = 0;

lazy::Session& session() { return lazy::session_of(current_device()); }
c10::Stream torch_stream(int number) {
  return c10::Stream(c10::Stream::UNSAFE, torch_device(), number);
}

int number_of(const c10::Stream& stream) {
  TORCH_CHECK(stream.id() >= 0 && stream.id() < runtime::kMaxStreams, "tarry: there is no stream ",
              stream.id());
  return static_cast<int>(stream.id());
}

void synchronize_stream(const c10::Stream& stream) {
  const int number = number_of(stream);
  waiting(
      "synchronize()",
      [&] {
        session().lock()->cut(*lazy::CutSite::foreign_call(), number);
        session().device().stream(number).synchronize();
      },
      /*is_read=*/false);
}

class Allocator final : public c10::DeviceAllocator {
 public:
  c10::DataPtr allocate(size_t bytes) override { return new_cell(bytes); }
  void copy_data(void*, const void*, size_t) const override {
    TORCH_CHECK_NOT_IMPLEMENTED(false, "tarry: a storage cannot be copied by its address");
  }

  bool initialized() override { return true; }
  void emptyCache(c10::MempoolId_t) override { session().device().allocator().release_cache(); }
  void recordStream(const c10::DataPtr&, c10::Stream) override {}
  void resetAccumulatedStats(c10::DeviceIndex) override {}
  void resetPeakStats(c10::DeviceIndex) override { reset_peak_memory_stats(); }

  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex) override {
    const runtime::MemoryStats own = session().device().allocator().stats();
    c10::CachingDeviceAllocator::DeviceStats stats;
    stats.allocated_bytes[0].current = own.allocated;
    stats.allocated_bytes[0].peak = own.peak;
    stats.reserved_bytes[0].current = own.reserved;
    stats.reserved_bytes[0].peak = own.peak_reserved;
    stats.active_bytes = stats.requested_bytes = stats.allocated_bytes;
    return stats;
  }

  /// The free bytes and all of them. Another rank's index has none, or a library that spreads a
  /// model over the devices would count the same memory twice.
  std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex index) override {
    if (index != torch_device().index()) return {0, 0};
    const runtime::Allocator& allocator = session().device().allocator();
    return {std::max<int64_t>(allocator.limit() - allocator.stats().allocated, 0),
            allocator.limit()};
  }
};

/// Tarry puts in the waits between streams itself, so an event only ever serves the host.
struct Event {
  c10::Stream stream;
  double seconds = 0;
};

class Guard final : public c10::impl::DeviceGuardImplInterface {
 public:
  c10::DeviceType type() const override { return kDeviceType; }
  c10::DeviceIndex deviceCount() const noexcept override try {
    return torch_device_count();
  } catch (const Error&) {
    // PyTorch asks for zero in place of an error, which the first use of the device then raises.
    return 0;
  }
  c10::Device getDevice() const override { return torch_device(); }
  void uncheckedSetDevice(c10::Device) const noexcept override {}
  void setDevice(c10::Device device) const override {
    TORCH_CHECK(device.index() < torch_device_count(), "tarry: a process has one device, here ",
                torch_device(), "; got ", device,
                ". Its index is LOCAL_RANK, and TARRY_DEVICE chooses where it runs");
  }
  c10::Device exchangeDevice(c10::Device device) const override {
    setDevice(device);
    return torch_device();
  }

  c10::Stream getStream(c10::Device) const override { return torch_stream(current_stream_number); }
  c10::Stream getDefaultStream(c10::Device) const override { return torch_stream(0); }
  c10::Stream getNewStream(c10::Device, int) const override {
    return torch_stream(session().lock()->next_side_stream());
  }
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool) const override {
    return getNewStream(device, 0);
  }
  c10::Stream exchangeStream(c10::Stream stream) const override {
    return torch_stream(std::exchange(current_stream_number, number_of(stream)));
  }
#if TORCH_VERSION_MINOR >= 16
  void waitStream(const c10::Stream&, const c10::Stream&) const override {}
#endif
  void synchronizeStream(const c10::Stream& stream) const override { synchronize_stream(stream); }
  void synchronizeDevice(c10::DeviceIndex) const override {
    waiting("synchronize()", [] { synchronize(); }, /*is_read=*/false);
  }

  // Work that is only recorded would never end by itself, so a query waits.
  bool queryStream(const c10::Stream& stream) const override {
    synchronize_stream(stream);
    return true;
  }
  bool queryEvent(void* event) const override {
    return event == nullptr || queryStream(static_cast<Event*>(event)->stream);
  }
  void synchronizeEvent(void* event) const override { queryEvent(event); }

  void record(void** event, const c10::Stream& stream, c10::DeviceIndex,
              c10::EventFlag flag) const override {
    if (flag != c10::EventFlag::PYTORCH_DEFAULT) synchronize_stream(stream);
    destroyEvent(std::exchange(*event, new Event{.stream = stream, .seconds = now()}), 0);
  }
  void block(void*, const c10::Stream&) const override {}
  void destroyEvent(void* event, c10::DeviceIndex) const noexcept override {
    delete static_cast<Event*>(event);
  }
  double elapsedTime(void* first, void* second, c10::DeviceIndex) const override {
    return 1e3 * (static_cast<Event*>(second)->seconds - static_cast<Event*>(first)->seconds);
  }
};

class Hooks final : public at::PrivateUse1HooksInterface {
 public:
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
  c10::DeviceIndex deviceCount() const override { return torch_device_count(); }
  const at::Generator& getDefaultGenerator(c10::DeviceIndex) const override {
    return default_generator();
  }
  at::Generator getNewGenerator(c10::DeviceIndex) const override { return new_generator(); }
  at::Device getDeviceFromPtr(void*) const override { return torch_device(); }
  at::Allocator* getPinnedMemoryAllocator() const override { return pinned_allocator(); }
  bool isPinnedPtr(const void* block) const override { return is_pinned(block); }

  void resizePrivateUse1Bytes(const c10::Storage& storage, size_t bytes) const override {
    TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
    c10::DataPtr resized = new_cell(bytes);
    if (const Tensor& old = cell_of(storage.data_ptr()).elements;
        old.defined() && old.numel() > 0 && bytes > 0) {
      const OnCurrentStream on_stream;
      const int64_t width = graph::info(old.dtype()).bytes;
      cell_of(resized).elements =
          pad(old.flatten(), {0, (static_cast<int64_t>(bytes) + width - 1) / width - old.numel()});
    }
    storage.set_data_ptr_noswap(std::move(resized));
    storage.set_nbytes(bytes);
  }
};

}  // namespace

void register_device() {
  c10::SetAllocator(kDeviceType, new Allocator());
  c10::impl::registerDeviceGuard(kDeviceType, new Guard());
  at::RegisterPrivateUse1HooksInterface(new Hooks());
}

OnCurrentStream::OnCurrentStream() {
  if (is_dry() || lazy::OpLines::are_wanted()) line_.emplace(line_of_op());
  if (current_stream_number == 0) return;
  scope_.emplace(lazy::changed_modes(
      [](lazy::Modes& modes) { modes.streams = {{current_device(), current_stream_number}}; }));
}

}  // namespace tarry::python
