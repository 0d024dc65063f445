#pragma once

#include "runtime/stream.h"

namespace tarry::runtime::dry {

/// All of its work is over as soon as it is queued, and has taken the time that the model gives it.
class DryStream final : public Stream {
 public:
  using Stream::Stream;

  BufferRef upload(std::span<const std::byte> data) override;
  BufferRef import(const std::byte*, int64_t bytes) override { return new_buffer(bytes); }
  void download(const Buffer& buffer, int64_t offset, std::span<std::byte> to) override;
  bool knows_contents(const Buffer& buffer) const override { return buffer.host_value != nullptr; }
  bool is_ready(const Buffer&) override { return true; }
  void synchronize() override {}

 private:
  std::shared_ptr<const Completion> enqueue(Run run) override;
  void wait_for(Stream&, uint64_t) override {}

  uint64_t last_ticket_ = 0;
  /// Where the last profiled run ends, on the host's clock.
  double busy_until_ = 0;
};

}  // namespace tarry::runtime::dry
