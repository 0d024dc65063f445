// Between host memory and tensors, and through it between devices.

#include "lazy/ops/transfer.h"

#include <vector>

#include "lazy/autograd/node.h"
#include "lazy/recording/host_reads.h"
#include "lazy/recording/sessions.h"
#include "lazy/recording/tensor_impl.h"
#include "runtime/cpu/host_memory.h"
#include "runtime/device_error.h"
#include "tarry/creation.h"
#include "tarry/devices.h"

namespace tarry {
namespace {

using graph::Category;
using lazy::CutSite;
using lazy::Session;

CutSite read_by(const char* call, const std::source_location& where) {
  CutSite cut = CutSite::by(call, where);
  if (CutSite::foreign_call() == nullptr) cut.is_read = lazy::grad_enabled();
  return cut;
}

enum class Needs : bool { Value, Buffer };

/// A storage that is being read. It is cut if it is pending, and then its buffer cannot be donated.
class Reading {
 public:
  Reading(const lazy::Storage& storage, const CutSite& call, Needs needs = Needs::Value)
      : session_(storage.session), call_(call) {
    const Session::Locked locked = session_.lock();
    was_pending_ = storage.is_pending();
    if (was_pending_ && needs == Needs::Value && session_.device().card() != nullptr) {
      answer_ = lazy::answer_on_host(locked->recording(storage.stream), storage);
      if (answer_) return;
    }
    if (was_pending_) locked->cut(call, storage.stream, &storage);
    // The borrower may write to the buffer, so nothing that the cut left pending may yet read it.
    if (needs == Needs::Buffer) {
      CutSite whole = call;
      whole.is_read = false;
      for (const int stream : locked->streams()) {
        if (locked->recording(stream).demand_all() || (was_pending_ && stream == storage.stream))
          locked->cut(whole, stream, &storage);
      }
    }
    if (storage.has_unreported_failure()) {
      const lazy::FailureRef failure = storage.failure;
      locked->settle_doubts(call);
      failure->report();
    }
    storage.check_value();
    buffer_ = storage.buffer;
  }

  void copy(int64_t offset, std::span<std::byte> to) const {
    if (answer_) {
      std::ranges::fill(to, std::byte{*answer_});
      return;
    }
    runtime::Stream& writer = session_.device().writer_of(*buffer_);
    const auto download = [&] { writer.download(*buffer_, offset, to); };
    was_pending_ || !writer.is_ready(*buffer_) ? session_.wait(call_, download) : download();
  }

  const runtime::BufferRef& buffer() const { return buffer_; }

 private:
  Session& session_;
  CutSite call_;
  runtime::BufferRef buffer_;
  /// With it, nothing was cut, and there is no buffer.
  std::optional<bool> answer_;
  bool was_pending_;
};

/// An expanded view, or a GPU's tensor, can have more elements than the host could hold.
void check_host_holds(int64_t bytes, const CutSite& call) {
  static const int64_t capacity = runtime::cpu::host_capacity();
  if (bytes > capacity)
    throw runtime::OutOfMemory(
        fmt::format("{}: the host is out of memory. The values take {} bytes, and it has {}",
                    call.cause, bytes, capacity));
}

template <typename T>
void download(const Tensor& tensor, Dtype same_as_host, std::vector<T>& values,
              const CutSite& call) {
  const lazy::TensorImpl& self = lazy::impl(tensor, "read");
  if (self.layout.numel() == 0) return;
  check_host_holds(self.layout.numel() * int64_t{sizeof(T)}, call);
  const Reading source(*self.storage, call);
  const graph::DtypeInfo& dtype = graph::info(self.dtype());
  const graph::Span span = self.layout.span();

  if (self.dtype() == same_as_host && self.layout.is_contiguous()) {
    values.resize(self.layout.numel());
    source.copy(span.begin * dtype.bytes, std::as_writable_bytes(std::span(values)));
    return;
  }
  std::vector<std::byte> staged((span.end - span.begin) * dtype.bytes);
  source.copy(span.begin * dtype.bytes, staged);
  values.reserve(self.layout.numel());
  graph::for_each_position(self.layout, [&](int64_t position) {
    const graph::Word word = dtype.load(&staged[(position - span.begin) * dtype.bytes]);
    if constexpr (std::integral<T>) {
      values.push_back(convert(word, dtype.category, Category::Integer));
    } else {
      values.push_back(
          static_cast<T>(std::bit_cast<double>(convert(word, dtype.category, Category::Float))));
    }
  });
}

Tensor upload_to(Session& session, const graph::Type& type, const std::byte* elements,
                 const std::shared_ptr<const std::byte>& pinned = nullptr) {
  Tensor result = lazy::TensorImpl::blank(session, type);
  if (type.numel() > 0) {
    const std::span data(elements, type.bytes());
    session.lock()->make_room_for_upload(type.bytes());
    lazy::Storage& storage = *lazy::impl(result).storage;
    storage.known = lazy::Known::of(type.dtype, data);
    storage.is_upload = true;
    storage.buffer = session.engine().with_stream(
        lazy::stream_number(session.place()), [&](runtime::Stream& stream) {
          return pinned ? stream.upload_pinned(data, pinned) : stream.upload(data);
        });
  }
  return result;
}

}  // namespace

void Tensor::read(std::vector<float>& values, const char* call, std::source_location where) const {
  download(*this, kFloat32, values, read_by(call, where));
}

void Tensor::read(std::vector<double>& values, const char* call, std::source_location where) const {
  download(*this, kFloat64, values, read_by(call, where));
}

void Tensor::read(std::vector<int64_t>& values, const char* call,
                  std::source_location where) const {
  download(*this, kInt64, values, read_by(call, where));
}

void Tensor::check_single() const {
  const graph::Layout& layout = lazy::impl(*this, "item").layout;
  if (layout.numel() != 1) fail("item: expected one element, got the shape {}", layout.sizes);
}

Tensor detail::upload(const void* elements, size_t count, Dtype dtype, const Dims& shape) {
  graph::check_sizes("tensor", shape);
  const graph::Type type{.dtype = dtype, .sizes = shape};
  if (std::cmp_not_equal(count, type.numel())) {
    fail("tensor: the shape {} needs {} values, got {}", shape, type.numel(), count);
  }
  return upload_to(lazy::session_of(current_device()), type,
                   static_cast<const std::byte*>(elements));
}

Tensor detail::upload(const std::vector<Scalar>& values, Dtype dtype, const Dims& shape) {
  const graph::DtypeInfo& row = graph::info(dtype);
  std::vector<std::byte> elements(values.size() * row.bytes);
  for (size_t i = 0; i < values.size(); ++i)
    row.store(&elements[i * row.bytes], lazy::word_of(values[i], dtype));
  return upload(elements.data(), values.size(), dtype, shape);
}

Tensor lazy::upload_pinned(const graph::Type& type, const std::byte* elements,
                           const std::shared_ptr<const std::byte>& pinned) {
  graph::check_sizes("tensor", type.sizes);
  return upload_to(session_of(current_device()), type, elements, pinned);
}

std::vector<std::byte> lazy::elements_of(const Tensor& tensor, const char* call,
                                         const std::source_location& where) {
  const Tensor dense = untracked(tensor, call).contiguous();
  if (dense.numel() == 0) return {};
  const TensorImpl& source = impl(dense);
  const Reading reading(*source.storage, read_by(call, where));
  std::vector<std::byte> elements(source.type().bytes());
  reading.copy(source.layout.offset * graph::info(source.dtype()).bytes, elements);
  return elements;
}

void lazy::read_storage(const Tensor& tensor, int64_t offset, std::span<std::byte> to,
                        const char* call) {
  Reading(*impl(tensor).storage, read_by(call, std::source_location::current())).copy(offset, to);
}

runtime::BufferRef lazy::ready_buffer(const Tensor& tensor, const char* call,
                                      const std::source_location& where) {
  const Reading reading(*impl(tensor).storage, read_by(call, where), Needs::Buffer);
  reading.copy(0, {});
  // Whoever has the buffer may write to it.
  const Session::Locked session = impl(tensor).session().lock();
  impl(tensor).storage->known = nullptr;
  return reading.buffer();
}

Tensor Tensor::to(Device device, std::source_location where) const {
  const lazy::TensorImpl& self = lazy::impl(*this, "to");
  const Session& from = self.session();
  if (from.place() == device) return *this;
  Session& to = lazy::session_of(device);
  Tensor result = upload_to(to, self.type(), lazy::elements_of(*this, "to()", where).data());
  if (lazy::tracks(*this)) {
    lazy::attach(result, {*this}, [where, origin = from.place()](const Tensor& g, size_t) {
      return g.to(origin, where);
    });
  }
  return result;
}

}  // namespace tarry
