#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "executable/kernel_store.h"
#include "executable/microkernels.h"
#include "executable/target.h"
#include "runtime/cpu/linker.h"

namespace tarry::runtime::cpu {

/// A microkernel in a library. It can be called once that has linked what was asked for.
template <typename Microkernel>
class Linked {
 public:
  Linked() = default;
  explicit Linked(const std::shared_ptr<const KernelFunction>& place) : place_(&place) {}

  explicit operator bool() const { return place_ != nullptr; }
  void operator()(const typename Microkernel::Arguments& arguments) const {
    const auto untyped = reinterpret_cast<void (*)()>(**place_);
    reinterpret_cast<void (*)(const typename Microkernel::Arguments&)>(untyped)(arguments);
  }

 private:
  const std::shared_ptr<const KernelFunction>* place_ = nullptr;
};

/// A device's microkernels. Each stays for as long as the library does.
class MicrokernelLibrary {
 public:
  MicrokernelLibrary(const Target& target, std::shared_ptr<microkernels::Generator> generator,
                     Linker& linker)
      : key_(target.name() + target.features), generator_(std::move(generator)), linker_(linker) {}

  const microkernels::VectorUnit& unit() const { return generator_->unit(); }
  void keep_in(std::shared_ptr<KernelStore> store) { store_ = std::move(store); }

  template <typename Microkernel>
  Linked<Microkernel> get(const Microkernel& kernel) {
    const auto [place, is_new] = linked_.try_emplace(kernel.name());
    if (is_new) wanted_.emplace_back(kernel);
    return Linked<Microkernel>(place->second);
  }
  /// Reads those that are new from the cache, and generates the rest side by side.
  void link_wanted();

 private:
  proto::Executable::Kernel object_for(const microkernels::Microkernel& kernel) const;

  std::string key_;
  std::shared_ptr<microkernels::Generator> generator_;
  std::shared_ptr<KernelStore> store_;
  Linker& linker_;
  std::map<std::string, std::shared_ptr<const KernelFunction>> linked_;
  std::vector<microkernels::Microkernel> wanted_;
};

}  // namespace tarry::runtime::cpu
