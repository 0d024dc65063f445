#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "executable/kernel_store.h"
#include "executable/microkernels.h"
#include "executable/target.h"
#include "runtime/cpu/linker.h"

namespace tarry::runtime::cpu {

template <typename Microkernel>
using Linked = void (*)(const typename Microkernel::Arguments&);

/// A device's microkernels. Each is generated or read from the cache when a thunk first asks for
/// it, and stays for as long as the library does.
class MicrokernelLibrary {
 public:
  MicrokernelLibrary(const Target& target, std::shared_ptr<microkernels::Generator> generator,
                     Linker& linker)
      : key_(target.name() + target.features), generator_(std::move(generator)), linker_(linker) {}

  const microkernels::VectorUnit& unit() const { return generator_->unit(); }
  void keep_in(std::shared_ptr<KernelStore> store) { store_ = std::move(store); }

  template <typename Microkernel>
  Linked<Microkernel> get(const Microkernel& kernel) {
    const auto untyped = reinterpret_cast<void (*)()>(link(kernel, kernel.name()));
    return reinterpret_cast<Linked<Microkernel>>(untyped);
  }

 private:
  KernelFunction link(const microkernels::Microkernel& kernel, const std::string& name);

  std::string key_;
  std::shared_ptr<microkernels::Generator> generator_;
  std::shared_ptr<KernelStore> store_;
  Linker& linker_;
  std::map<std::string, std::shared_ptr<const KernelFunction>> linked_;
};

}  // namespace tarry::runtime::cpu
