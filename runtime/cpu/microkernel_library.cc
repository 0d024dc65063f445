// Microkernels are asked for at load, and are no part of an executable. The tiles that a call needs
// follow from its blocking, which depends on the threads and the caches.

#include "runtime/cpu/microkernel_library.h"

#include <llvm/ADT/STLExtras.h>

#include "graph/hash.h"

namespace tarry::runtime::cpu {

proto::Executable::Kernel MicrokernelLibrary::object_for(
    const microkernels::Microkernel& kernel) const {
  proto::Executable::Kernel object;
  object.set_name(name_of(kernel));
  const std::string key = object.name() + key_;
  object.set_hash(graph::Hash::of(std::as_bytes(std::span(key))).hex());
  return object;
}

void MicrokernelLibrary::link_wanted() {
  const auto link = [&](proto::Executable::Kernel object, std::string code) {
    object.set_code(std::move(code));
    linked_.at(object.name()) = linker_.link(object);
  };
  std::vector<microkernels::Microkernel> missing;
  for (const microkernels::Microkernel& kernel : wanted_) {
    const proto::Executable::Kernel object = object_for(kernel);
    // An earlier call may have failed halfway.
    if (linked_.at(object.name())) continue;
    if (auto stored = store_ ? store_->find_kernel(object.hash()) : std::nullopt) {
      link(object, std::move(*stored));
    } else {
      missing.push_back(kernel);
    }
  }
  for (const auto& [kernel, code] : llvm::zip_equal(missing, generator_->generate(missing))) {
    const proto::Executable::Kernel object = object_for(kernel);
    if (store_) store_->store_kernel(object.hash(), code);
    link(object, code);
  }
  wanted_.clear();
}

}  // namespace tarry::runtime::cpu
