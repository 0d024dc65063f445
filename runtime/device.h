#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "graph/error.h"
#include "runtime/allocator.h"
#include "runtime/executable.h"
#include "runtime/stream.h"
#include "runtime/target.h"

namespace tarry::runtime {

class Group;
class Transport;

/// A library will not do a product with an epilogue. The graph must be compiled without them.
class EpilogueRefused : public Error {
 public:
  using Error::Error;
};

class Device {
 public:
  virtual ~Device() = default;

  virtual const Target& target() const = 0;
  virtual Allocator& allocator() = 0;

  /// It is made on first use.
  Stream& stream(int number = 0);
  /// Those that have been made.
  std::vector<Stream*> streams() const;
  Stream& writer_of(const Buffer& buffer) {
    return stream(buffer.writer ? buffer.writer->stream : 0);
  }

  /// Links the kernels and plans the library calls: all that can fail before a first launch.
  /// The result must not outlive the device.
  std::shared_ptr<const Executable> load(proto::Executable message);

  /// Every rank of the transport must call it. The result must not outlive the device.
  virtual std::unique_ptr<Group> make_group(std::unique_ptr<Transport> transport) = 0;

 protected:
  /// Finishes what is queued. A device does that before it takes apart what its streams use.
  void close_streams();

 private:
  virtual std::unique_ptr<Stream> make_stream(int number) = 0;
  virtual std::shared_ptr<const Executable> link(proto::Executable message) = 0;

  mutable std::mutex streams_mutex_;
  std::map<int, std::unique_ptr<Stream>> streams_;
};

}  // namespace tarry::runtime
