#pragma once

#include <memory>

#include "runtime/executor.h"
#include "runtime/stream.h"

namespace tarry::runtime::cpu {

class CpuStream final : public Stream {
 public:
  /// A step has the whole thread pool to itself, so streams hold `cores` in turn.
  CpuStream(Device& device, int number, std::shared_ptr<Executor> executor, std::mutex& cores)
      : Stream(device, number), executor_(std::move(executor)), cores_(cores) {}
  /// Finishes what is queued.
  ~CpuStream() override { executor_->wait(executor_->last_ticket()); }

  BufferRef upload(std::span<const std::byte> data) override;
  BufferRef import(const std::byte* address, int64_t bytes) override {
    return upload({address, static_cast<size_t>(bytes)});
  }
  void download(const Buffer& buffer, int64_t offset, std::span<std::byte> to) override;
  bool is_ready(const Buffer& buffer) override;
  void synchronize() override;

  Executor& executor() { return *executor_; }

 private:
  std::shared_ptr<const Completion> enqueue(Run run) override;
  void wait_for(Stream& other, uint64_t ticket) override;

  std::shared_ptr<Executor> executor_;
  std::mutex& cores_;
};

}  // namespace tarry::runtime::cpu
