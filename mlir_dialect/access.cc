// Two views whose offsets are known only at run time are taken to overlap. If a graph recorded
// whether they do, a new offset could make a new graph.

#include "mlir_dialect/access.h"

#include "mlir_dialect/ops.h"

namespace tarry::ir {
namespace {

/// Whether the two layouts alone decide how the accesses lie in one buffer.
bool comparable(const Access& a, const Access& b) {
  return a.exact && b.exact && a.offset == b.offset &&
         element_bytes(a.tensor.getType()) == element_bytes(b.tensor.getType());
}

}  // namespace

bool Access::is_whole() const {
  return exact && !offset && layout.is_reshape_of(type_of(tensor).numel());
}

Access access_to(mlir::Value value) {
  if (auto view = value.getDefiningOp<ViewOp>()) {
    return {.tensor = view.getBase(),
            .layout = view.getLayout().getValue(),
            .offset = view.getOffset()};
  }
  return {.tensor = value, .layout = graph::Layout::dense(type_of(value).sizes)};
}

bool is_buffer(mlir::Value value) {
  const Access access = access_to(value);
  return access.is_whole() && !is_generated(access.tensor);
}

bool coincide(const Access& a, const Access& b) {
  return comparable(a, b) && a.layout.coalesced() == b.layout.coalesced();
}

bool disjoint(const Access& a, const Access& b) {
  return comparable(a, b) && graph::disjoint(a.layout, b.layout);
}

bool reads_before_writing(const Access& read, const Access& write) {
  return coincide(read, write) || disjoint(read, write);
}

}  // namespace tarry::ir
