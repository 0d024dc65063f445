#include "runtime/dry/dry_stream.h"

#include <algorithm>

#include <fmt/format.h>

#include "executable/step_cost.h"
#include "runtime/device.h"
#include "runtime/device_error.h"
#include "runtime/dry/host_value.h"

namespace tarry::runtime::dry {
namespace {

class Upload final : public HostValue {
 public:
  explicit Upload(std::span<const std::byte> data) : data_(data.begin(), data.end()) {}

  std::span<const std::byte> bytes() override { return data_; }

 private:
  std::vector<std::byte> data_;
};

}  // namespace

BufferRef DryStream::upload(std::span<const std::byte> data) {
  BufferRef buffer = new_buffer(std::ssize(data));
  if (buffer->bytes() <= HostValue::kMaxUploadBytes)
    buffer->host_value = std::make_shared<Upload>(data);
  return buffer;
}

void DryStream::download(const Buffer& buffer, int64_t offset, std::span<std::byte> to) {
  if (!buffer.host_value) {
    throw DeviceError(fmt::format(
        "the tensor cannot be read on the dry device dry:{}, which plans steps and does not run "
        "them. It computes only small values that follow from constants and from uploads of up to "
        "{} MiB, with no random numbers or collectives",
        device().card()->name, HostValue::kMaxUploadBytes >> 20));
  }
  std::ranges::copy(buffer.host_value->bytes().subspan(offset, to.size()), to.begin());
}

std::shared_ptr<const Completion> DryStream::enqueue(Run run) {
  const Executable& executable = *run.executable;
  const Card& card = *device().card();
  const double seconds = executable.estimate(card).seconds;
  add_run_time(seconds);
  if (run.profiling.log) {
    const double start = std::max(busy_until_, now());
    busy_until_ = start + seconds;
    run.profiling.add(executable.shared_message(),
                      modelled_times(executable.message(), card, start));
  }
  return std::make_shared<Completion>(number(), ++last_ticket_);
}

}  // namespace tarry::runtime::dry
