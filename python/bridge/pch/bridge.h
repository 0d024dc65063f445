// Precompiled for every file of the bridge.
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <fmt/format.h>
#include <google/protobuf/message.h>
#include <torch/library.h>
