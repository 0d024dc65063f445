// Microkernels are asked for at load, and are no part of an executable. The tiles that a call needs
// follow from its blocking, which depends on the threads and the caches.

#include "runtime/cpu/microkernel_library.h"

#include "graph/hash.h"

namespace tarry::runtime::cpu {

KernelFunction MicrokernelLibrary::link(const microkernels::Microkernel& kernel,
                                        const std::string& name) {
  std::shared_ptr<const KernelFunction>& linked = linked_[name];
  if (linked) return *linked;

  const std::string key = name + key_;
  proto::Executable::Kernel object;
  object.set_name(name);
  object.set_hash(graph::Hash::of(std::as_bytes(std::span(key))).hex());
  if (auto stored = store_ ? store_->find_kernel(object.hash()) : std::nullopt) {
    object.set_code(std::move(*stored));
  } else {
    object.set_code(generator_->generate(kernel));
    if (store_) store_->store_kernel(object.hash(), object.code());
  }
  linked = linker_.link(object);
  return *linked;
}

}  // namespace tarry::runtime::cpu
