// PyTorch makes many results by writing to them, and a result whose last write is dropped must not
// go back to a *draft*: a value that it had inside the call, where no user could see it. PyTorch
// does not tell a device where its outermost call begins. But a program can reach a storage only
// through a tensor that Python holds, so a storage is a draft until such a tensor is written to or
// viewed. What C++ keeps from call to call, such as a gradient, stops being one when its *era*
// ends, and what the host fills is none.
#pragma once

#include <cstdint>

#include <ATen/core/ivalue.h>

namespace tarry::python {

/// It is never zero.
uint64_t current_era();
/// For a call that comes straight from the program, such as a cut or a backward pass.
void end_era();

/// For a tensor that is to be written to or viewed.
void note_if_seen(const at::Tensor& tensor);
/// For a tensor that has been written to.
void forget_drafts(const at::Tensor& target);

/// While it lives, this thread's Python serves a call with these arguments, and is not the user's.
class InsideCall {
 public:
  explicit InsideCall(c10::ArrayRef<c10::IValue> arguments);
  ~InsideCall();
  InsideCall(const InsideCall&) = delete;
  InsideCall& operator=(const InsideCall&) = delete;
};

}  // namespace tarry::python
