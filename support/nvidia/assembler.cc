#include "support/nvidia/assembler.h"

#include <array>
#include <memory>
#include <regex>

#include <nvJitLink.h>

#include "support/nvidia/shared_library.h"

namespace tarry::nvidia {

template <>
std::string name_of(nvJitLinkResult status) {
  // The library has no call that names them. These are in the order of its header.
  constexpr std::array kNames = {"SUCCESS",
                                 "ERROR_UNRECOGNIZED_OPTION",
                                 "ERROR_MISSING_ARCH",
                                 "ERROR_INVALID_INPUT",
                                 "ERROR_PTX_COMPILE",
                                 "ERROR_NVVM_COMPILE",
                                 "ERROR_INTERNAL",
                                 "ERROR_THREADPOOL",
                                 "ERROR_UNRECOGNIZED_INPUT",
                                 "ERROR_FINALIZE",
                                 "ERROR_NULL_INPUT",
                                 "ERROR_INCOMPATIBLE_OPTIONS",
                                 "ERROR_INCORRECT_INPUT_TYPE",
                                 "ERROR_ARCH_MISMATCH",
                                 "ERROR_OUTDATED_LIBRARY",
                                 "ERROR_MISSING_FATBIN",
                                 "ERROR_UNRECOGNIZED_ARCH",
                                 "ERROR_UNSUPPORTED_ARCH",
                                 "ERROR_LTO_NOT_ENABLED"};
  const auto number = static_cast<size_t>(status);
  return number < kNames.size() ? fmt::format("NVJITLINK_{}", kNames[number])
                                : fmt::format("status {}", number);
}

namespace {

/// The header's functions are inline, and call symbols that carry the oldest release that has them.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define TARRY_LINKER_FUNCTION(name) \
  Function<decltype(::name)> name{library, #name, "__" #name "_13_0"}
// NOLINTEND(bugprone-macro-parentheses)

struct JitLink {
  SharedLibrary library{"libnvJitLink.so.13", "nvJitLink, of CUDA 13,"};

  TARRY_FUNCTION(nvJitLinkVersion);
  TARRY_LINKER_FUNCTION(nvJitLinkCreate);
  TARRY_LINKER_FUNCTION(nvJitLinkDestroy);
  TARRY_LINKER_FUNCTION(nvJitLinkAddData);
  TARRY_LINKER_FUNCTION(nvJitLinkComplete);
  TARRY_LINKER_FUNCTION(nvJitLinkGetLinkedCubinSize);
  TARRY_LINKER_FUNCTION(nvJitLinkGetLinkedCubin);
  TARRY_LINKER_FUNCTION(nvJitLinkGetErrorLogSize);
  TARRY_LINKER_FUNCTION(nvJitLinkGetErrorLog);
};

const JitLink& jit_link() {
  static const JitLink table;
  return table;
}

struct Destroy {
  void operator()(nvJitLinkHandle linker) const {
    clean_up([&] { jit_link().nvJitLinkDestroy(&linker); });
  }
};

std::string error_log(nvJitLinkHandle linker) {
  size_t bytes = 0;
  jit_link().nvJitLinkGetErrorLogSize(linker, &bytes);
  std::string log(bytes, '\0');
  if (bytes > 0) jit_link().nvJitLinkGetErrorLog(linker, log.data());
  return log.substr(0, log.find('\0'));
}

}  // namespace

std::string assembler_version() {
  unsigned major = 0;
  unsigned minor = 0;
  jit_link().nvJitLinkVersion(&major, &minor);
  return fmt::format("{}.{}", major, minor);
}

std::string assemble(const std::string& ptx, const std::string& processor) {
  // nvJitLink crashes on some names that it does not know.
  static const std::regex supported("sm_([89][0-9]|[1-9][0-9][0-9])");
  if (!std::regex_match(processor, supported)) {
    fail("compile: expected sm_80 or a later GPU, got '{}'", processor);
  }
  const JitLink& link = jit_link();
  const std::string architecture = "-arch=" + processor;
  // Its own cache would start the driver, and Tarry keeps the kernels itself.
  std::array options = {architecture.c_str(), "-no-cache"};
  nvJitLinkHandle linker = nullptr;
  // It makes a handle even when it refuses an option.
  const nvJitLinkResult status =
      link.nvJitLinkCreate.attempt(&linker, options.size(), options.data());
  const std::unique_ptr<nvJitLink, Destroy> owner(linker);
  link.nvJitLinkCreate.check(status);
  try {
    link.nvJitLinkAddData(linker, NVJITLINK_INPUT_PTX, ptx.c_str(), ptx.size() + 1, "kernel");
    link.nvJitLinkComplete(linker);
  } catch (const Error& error) {
    fail("{}: {}", error.what(), error_log(linker));
  }
  size_t bytes = 0;
  link.nvJitLinkGetLinkedCubinSize(linker, &bytes);
  std::string cubin(bytes, '\0');
  link.nvJitLinkGetLinkedCubin(linker, cubin.data());
  return cubin;
}

}  // namespace tarry::nvidia
