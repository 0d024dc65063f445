#pragma once

#include <memory>
#include <string>

#include "executable/microkernels.h"
#include "executable/target.h"

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace tarry::lowering::cpu {

/// LLVM's code generator for one processor.
class Machine {
 public:
  explicit Machine(const Target& target);
  ~Machine();

  const microkernels::VectorUnit& vector_unit() const { return unit_; }

  /// The emitter has vectorised and hoisted already, so no optimiser runs before code generation.
  std::string generate(llvm::Module& module, bool as_text);

 private:
  std::unique_ptr<llvm::TargetMachine> machine_;
  microkernels::VectorUnit unit_;
};

}  // namespace tarry::lowering::cpu
