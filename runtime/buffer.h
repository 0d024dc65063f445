#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "runtime/allocator.h"
#include "runtime/completion.h"

namespace tarry::runtime {

namespace dry {
class HostValue;
}  // namespace dry

/// A block of device memory. Whoever holds a reference can reach it, so a buffer that only a cut
/// holds is a donor.
class Buffer {
 public:
  Buffer(Allocator& allocator, int64_t bytes, int stream = 0, const BlockFilter& accepts = {})
      : allocator_(allocator),
        block_(allocator.allocate(bytes, stream, accepts)),
        bytes_(bytes),
        own_use_{.stream = stream} {}
  ~Buffer() { allocator_.deallocate(std::move(block_), bytes_, own_use_.stream); }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  std::byte* data() const { return block_.data; }
  int64_t bytes() const { return bytes_; }

  /// Calls `visit` with the last work of each stream to use its memory.
  template <typename Visit>
  void for_each_use(Visit visit) const {
    visit(own_use_);
    std::ranges::for_each(block_.uses_by_other_streams, visit);
  }

  void add_use(Mark use) {
    if (use.stream == own_use_.stream) {
      own_use_ = use;
    } else {
      std::erase_if(block_.uses_by_other_streams,
                    [&](Mark visit) { return visit.stream == use.stream; });
      block_.uses_by_other_streams.push_back(use);
    }
  }

  /// The work that gives it its contents, or null if they were there at once.
  std::shared_ptr<const Completion> writer;
  /// A dry device's buffer has no memory. This has its contents, if the host can tell them.
  std::shared_ptr<dry::HostValue> host_value;

 private:
  Allocator& allocator_;
  Block block_;
  int64_t bytes_;
  Mark own_use_;
};

using BufferRef = std::shared_ptr<Buffer>;

}  // namespace tarry::runtime
