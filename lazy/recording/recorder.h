#pragma once

#include <array>
#include <numeric>
#include <string_view>

#include "graph/shape_rules.h"
#include "lazy/recording/primitives.h"
#include "lazy/recording/session.h"

namespace tarry::lazy {

inline void check_write(std::string_view caller, const graph::Layout& target, const Dims& source) {
  check_broadcasts(caller, source, target.sizes);
  if (target.is_injective()) return;
  fail(
      "{}: cannot write through an expanded view, whose elements share memory (sizes {}, "
      "strides {}); clone() it first",
      caller, target.sizes, target.strides);
}

/// Holds the session while the nodes of one op go on the tape.
class Recorder {
 public:
  Recorder(std::string_view caller, Session& session, graph::Op op, int64_t numel)
      : caller_(caller),
        session_(session),
        lock_(session),
        recording_(session.make_room(op, numel)) {}

  std::string_view caller() const { return caller_; }
  Session& session() const { return session_; }
  graph::Graph& tape() { return recording_.tape(); }
  Device place() const { return session_.place(); }
  void claim(Storage& storage) { session_.hand_over(storage, recording_); }

  graph::NodeId value_of(Storage& storage) {
    if (storage.session.place() != place()) {
      fail("{}: the tensors are on different devices: {} and {}", caller_, place().str(),
           storage.session.place().str());
    }
    claim(storage);
    return recording_.value_of(storage);
  }
  void assign(Storage& storage, graph::NodeId node) {
    claim(storage);
    recording_.assign(storage, node);
  }

  void add_collective(graph::NodeId node) { recording_.add_collective(node); }
  void add_check(Check check) { recording_.add_check(std::move(check)); }
  KnownValues& known() { return recording_.known(); }

  [[gnu::flatten]] graph::NodeId number(const Operand& operand, const graph::Type& type) {
    const graph::Word word = word_of(operand.value, type.dtype);
    return tape().add(operand.is_literal ? graph::Op::Constant : graph::Op::Scalar, type.dtype,
                      type.sizes, {}, graph::ConstantAttributes{word});
  }

  /// The node of `operand` as a value of `type`.
  graph::NodeId read(const Operand& operand, const graph::Type& type) {
    if (operand.tensor == nullptr) return number(operand, type);
    TensorImpl& tensor = impl(*operand.tensor, caller_);
    return converted(read(tensor, type.sizes), type);
  }

  graph::NodeId converted(graph::NodeId node, const graph::Type& type) {
    if (tape().node(node).dtype == type.dtype) return node;
    return tape().add(graph::Op::Convert, type.dtype, type.sizes, {node});
  }

  /// In float32 if it is a 16-bit float.
  graph::NodeId read_widened(const Tensor& tensor) {
    graph::Type type = impl(tensor).type();
    type.dtype = graph::widened(type.dtype);
    return read(tensor, type);
  }

  graph::NodeId read(TensorImpl& tensor) { return read(tensor, tensor.layout.sizes); }

  graph::NodeId read(TensorImpl& tensor, const Dims& sizes) {
    const graph::NodeId value = value_of(*tensor.storage);
    if (tensor.layout.sizes == sizes && tape().has_sizes(value, sizes) &&
        tensor.layout.is_contiguous()) {
      return value;
    }
    graph::Layout layout = tensor.layout.broadcast(sizes);
    const graph::NodeId offset = take_offset(tensor, layout);
    return tape().add_strided(graph::Op::View, tensor.dtype(), sizes, {value}, layout, offset);
  }

  /// `value` has the view's type, and the view has passed check_write().
  void write(TensorImpl& view, graph::NodeId value) {
    Storage& storage = *view.storage;
    if (!view.layout.is_reshape_of(storage.numel)) {
      const graph::NodeId base = value_of(storage);
      graph::Layout layout = view.layout;
      const graph::NodeId offset = take_offset(view, layout);
      value = tape().add_strided(graph::Op::Update, view.dtype(), tape().sizes(base), {base, value},
                                 layout, offset);
    }
    claim(storage);
    ++storage.version;
    ++storage.writes;
    recording_.assign(storage, value);
  }

 private:
  /// No access is wider than 16 elements, so a coarser multiple would only tell graphs apart.
  static constexpr int64_t kMaxOffsetAlignment = 16;

  /// The Offset node of a view that moves, whose amount is then taken out of `layout`.
  graph::NodeId take_offset(TensorImpl& tensor, graph::Layout& layout) {
    if (tensor.offset_multiple == 0 || !tensor.storage->offsets_vary()) return graph::kNone;
    const int64_t start = layout.span().begin;
    layout.offset -= start;
    if (tensor.offset_epoch != recording_.epoch()) {
      const PendingOffset attributes{
          .kept = {std::gcd(tensor.offset_multiple, kMaxOffsetAlignment)}, .value = start};
      tensor.offset_node = tape().add(graph::Op::Offset, kInt64, {}, {}, attributes);
      tensor.offset_epoch = recording_.epoch();
    }
    return tensor.offset_node;
  }

  std::string_view caller_;
  Session& session_;
  Session::Locked lock_;
  Recording& recording_;
};

}  // namespace tarry::lazy
