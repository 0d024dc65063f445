#include "python/bridge/drafts.h"

#include <atomic>

#include <torch/csrc/python_headers.h>

#include "lazy/recording/storage_state.h"
#include "python/bridge/storage.h"

namespace tarry::python {
namespace {

std::atomic<uint64_t> era = 1;
constinit thread_local int calls_being_served = 0;

/// A tensor keeps its Python object for as long as C++ uses it, by one reference of its own.
bool is_held_by_python(const at::Tensor& tensor) {
  PyObject* const object = tensor.unsafeGetTensorImpl()->pyobj_slot()->load_pyobj();
  return object != nullptr && (tensor.use_count() == 1 || Py_REFCNT(object) > 1);
}

bool is_draft(const Cell* cell) {
  return cell != nullptr && cell->era.load(std::memory_order_relaxed) == current_era();
}

}  // namespace

uint64_t current_era() { return era.load(std::memory_order_relaxed); }
void end_era() { era.fetch_add(1, std::memory_order_relaxed); }

void note_if_seen(const at::Tensor& tensor) {
  Cell* const cell = find_cell(tensor);
  if (is_draft(cell) && is_held_by_python(tensor) && calls_being_served == 0)
    cell->era.store(0, std::memory_order_relaxed);
}

void forget_drafts(const at::Tensor& target) {
  note_if_seen(target);
  if (const Cell* cell = find_cell(target); is_draft(cell) && cell->elements.defined())
    lazy::forget_drafts(cell->elements);
}

InsideCall::InsideCall(c10::ArrayRef<c10::IValue> arguments) {
  for (const c10::IValue& value : arguments) {
    for (const c10::IValue& each : value.isList() ? value.toListRef() : c10::ArrayRef(value)) {
      if (each.isTensor()) note_if_seen(each.toTensor());
    }
  }
  ++calls_being_served;
}

InsideCall::~InsideCall() { --calls_being_served; }

}  // namespace tarry::python
