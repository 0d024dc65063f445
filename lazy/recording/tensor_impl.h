#pragma once

#include <cstdint>
#include <forward_list>
#include <functional>
#include <map>
#include <memory>
#include <string_view>
#include <utility>

#include "graph/fail.h"
#include "graph/layout.h"
#include "lazy/recording/recycling.h"
#include "lazy/recording/storage.h"
#include "tarry/tensor.h"

namespace tarry::lazy {

class Node;

/// By their handles, which rise in the order in which they were registered.
using Hooks = std::map<uint64_t, std::function<Tensor(const Tensor&)>>;

/// Which elements of which storage a tensor is.
struct View {
  std::shared_ptr<Storage> storage;
  graph::Layout layout;
  /// Every slice that led here moved the view by a multiple of this; zero if none did. It depends
  /// on the strides sliced along, never on where a slice starts.
  int64_t offset_multiple = 0;
};

struct TensorImpl : View {
  explicit TensorImpl(const View& view) : View(view) {}
  explicit TensorImpl(View&& view) : View(std::move(view)) {}
  /// All of a new storage.
  TensorImpl(Session& session, const graph::Type& type)
      : View{.storage = make_recycled<Storage>(session, type),
             .layout = graph::Layout::dense(type.sizes)} {}

  static Tensor handle(std::shared_ptr<TensorImpl> impl) {
    Tensor tensor;
    tensor.impl_ = std::move(impl);
    return tensor;
  }
  /// A new tensor with no history.
  static Tensor wrap(const View& view) { return handle(make_recycled<TensorImpl>(view)); }
  static Tensor wrap(View&& view) { return handle(make_recycled<TensorImpl>(std::move(view))); }
  /// A new tensor whose storage has no value yet.
  static Tensor blank(Session& session, const graph::Type& type) {
    return handle(make_recycled<TensorImpl>(session, type));
  }
  static const std::shared_ptr<TensorImpl>& of(const Tensor& tensor) { return tensor.impl_; }
  template <typename T>
  static std::vector<T> read_as(const Tensor& tensor, const char* call,
                                std::source_location where) {
    return tensor.read_as<T>(call, where);
  }

  Session& session() const { return storage->session; }
  Dtype dtype() const { return storage->type.dtype; }
  graph::Type type() const { return {.dtype = dtype(), .sizes = layout.sizes}; }

  /// From now on it is those elements, with the history that it had.
  void rebind(const View& view) {
    static_cast<View&>(*this) = view;
    offset_epoch = 0;
  }

  /// The tensor that holds the autograd history of this view.
  TensorImpl& root() { return base ? *base : *this; }

  /// Its run-time offset in the recording of that epoch. Reading and writing through one node is
  /// what tells the compiler that they are the same elements.
  graph::NodeId offset_node = graph::kNone;
  uint64_t offset_epoch = 0;

  /// Null unless this is a view whose gradient belongs to another tensor.
  std::shared_ptr<TensorImpl> base;
  /// Where a root's gradient goes, or null if it needs none.
  std::shared_ptr<Node> node;
  /// A view, made without gradients, of a tensor that has them. A write through it would be lost.
  bool hides_history = false;
  Tensor grad;
  /// Those of each node that it has had, the latest first.
  std::forward_list<std::shared_ptr<Hooks>> hooks;
};

inline TensorImpl& impl(const Tensor& tensor, std::string_view caller = "tensor") {
  if (!tensor.defined()) fail("{}: the tensor is undefined", caller);
  return *TensorImpl::of(tensor);
}

}  // namespace tarry::lazy
