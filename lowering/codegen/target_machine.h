#pragma once

#include <memory>
#include <optional>
#include <string>

#include <llvm/Support/CodeGen.h>

#include "executable/target.h"

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

// LLVM's code generator, as every back end uses it.

namespace tarry::lowering {

/// The back end must have registered its LLVM target.
std::unique_ptr<llvm::TargetMachine> make_target_machine(const Target& target,
                                                         std::optional<llvm::Reloc::Model> model);

/// The bytes of an object file, or the text of its assembly.
std::string generate_file(llvm::TargetMachine& machine, llvm::Module& module,
                          llvm::CodeGenFileType type);

}  // namespace tarry::lowering
