#pragma once

#include <memory>
#include <mutex>

#include "runtime/cuda/timeline.h"
#include "runtime/stream.h"

namespace tarry::runtime::cuda {

class CudaStream final : public Stream {
 public:
  /// With `replay`, a run that repeats is captured, and from then on launched as one CUDA graph.
  CudaStream(Device& device, int number, const Context& context, CUstream stream, bool replay);
  /// Finishes what is queued.
  ~CudaStream() override;

  BufferRef upload(std::span<const std::byte> data) override;
  BufferRef import(const std::byte* address, int64_t bytes) override;
  void download(const Buffer& buffer, int64_t offset, std::span<std::byte> to) override;
  bool is_ready(const Buffer& buffer) override;
  void synchronize() override;
  void report(uint64_t ticket) override;

 private:
  std::shared_ptr<const Completion> enqueue(Run run) override;
  void wait_for(Stream& other, uint64_t ticket) override;
  std::vector<StepTime> place_steps(const Executable& executable, double queued,
                                    std::span<const double> seconds);

  const Context& context_;
  CUstream stream_;
  /// For captures, and for downloads, which then need not wait for the steps after their own.
  Owned<CUstream> side_stream_;
  bool replay_;
  std::mutex mutex_;
  Timeline timeline_;
  double busy_until_ = 0;
};

}  // namespace tarry::runtime::cuda
