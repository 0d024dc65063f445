#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "runtime/cuda/timeline.h"
#include "runtime/stream.h"

namespace tarry::runtime::cuda {

/// Every stream hands its uploads to the device's upload stream, so a copy overlaps computation. It
/// is ordered as any work is between streams: after the earlier users of its block, and before its
/// readers. The block that was freed last still belongs to the step that is running, so an upload
/// passes over it, and a loop's batches alternate between two blocks:
///
///   uploads    [batch 1 -> A] [batch 2 -> B]  [batch 3 -> A]
///   stream 0                  [step 1 reads A][step 2 reads B][step 3 reads A]
///
/// Two are enough however far ahead the host is, and a captured step needs its addresses to be few.
class CudaStream final : public Stream {
 public:
  /// With `replay`, a run that repeats is captured, and from then on launched as one CUDA graph.
  CudaStream(Device& device, int number, const Context& context, CUstream stream, bool replay);
  /// Finishes what is queued.
  ~CudaStream() override;

  BufferRef upload(std::span<const std::byte> data) override;
  std::shared_ptr<std::byte> allocate_pinned(int64_t bytes) override;
  BufferRef upload_pinned(std::span<const std::byte> data,
                          const std::shared_ptr<const std::byte>& block) override;
  BufferRef import(const std::byte* address, int64_t bytes) override;
  void download(const Buffer& buffer, int64_t offset, std::span<std::byte> to) override;
  bool is_ready(const Buffer& buffer) override;
  void synchronize() override;

 private:
  std::shared_ptr<const Completion> enqueue(Run run) override;
  void wait_for(Stream& other, uint64_t ticket) override;
  std::vector<StepTime> place_steps(const Executable& executable, double queued,
                                    std::span<const double> seconds);
  void wait(uint64_t ticket);
  bool has_finished(uint64_t ticket);

  CudaStream& upload_stream() const;
  /// These three are for the upload stream.
  BufferRef copy_through_ring(std::span<const std::byte> data);
  BufferRef copy_in_place(std::span<const std::byte> data, std::shared_ptr<const std::byte> block);
  BufferRef new_upload_buffer(int64_t bytes);
  /// Tells this stream that an upload begins. Returns the last of its work that the upload may
  /// follow: what has ended, and what was queued before the previous round of uploads.
  uint64_t begin_upload();

  const Context& context_;
  CUstream stream_;
  /// For captures, and for downloads, which then need not wait for the steps after their own.
  Owned<CUstream> side_stream_;
  bool replay_;
  std::mutex mutex_;
  Timeline timeline_;
  double busy_until_ = 0;

  /// This stream's last tickets at the last two rounds of uploads. A round is the uploads between
  /// two pieces of its work. Only the thread that queues work uses them.
  uint64_t at_this_round_ = 0;
  uint64_t at_previous_round_ = 0;
  /// The upload stream's tickets of its last upload, and of the last that reads its source in
  /// place.
  std::atomic<uint64_t> last_upload_ = 0;
  std::atomic<uint64_t> last_pinned_upload_ = 0;
};

}  // namespace tarry::runtime::cuda
