#pragma once

#include <optional>
#include <string>

#include "graph/fail.h"
#include "support/warning.h"

namespace tarry::nvidia {

class MissingLibrary : public Error {
 public:
  using Error::Error;
};

/// One of NVIDIA's libraries, opened at run time and never closed.
///
/// The copy in TARRY_CUDA_LIBRARY_DIR comes first, then one that the process holds or the loader
/// finds, then those in library_folders(), and last the toolkit's.
class SharedLibrary {
 public:
  /// Throws a MissingLibrary that says what to install: `provider`. A wrong
  /// TARRY_CUDA_LIBRARY_DIR is a plain Error, since installing would not mend it.
  SharedLibrary(const char* soname, const char* provider);

  void* find(const char* symbol) const;

 private:
  const char* soname_;
  void* handle_ = nullptr;
};

/// Names a status, as its library's header does. Each library defines it for its own type.
template <typename Status>
std::string name_of(Status status);

/// The driver had no memory for something of its own.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// The status that is thrown as an OutOfMemory. A library that has one defines it for its own type.
template <typename Status>
inline constexpr std::optional<Status> kOutOfMemoryStatus = std::nullopt;

template <typename Signature>
class Function;

/// A library's function whose status is zero for success.
template <typename Status, typename... Arguments>
class Function<Status(Arguments...)> {
 public:
  Function(const SharedLibrary& library, const char* name, const char* symbol)
      : name_(name), address_(reinterpret_cast<Status (*)(Arguments...)>(library.find(symbol))) {}
  Function(const SharedLibrary& library, const char* name) : Function(library, name, name) {}

  void operator()(Arguments... arguments) const { check(attempt(arguments...)); }

  /// False if the status is `expected`. It throws on any other failure.
  bool unless(Status expected, Arguments... arguments) const {
    const Status status = attempt(arguments...);
    if (status != expected) check(status);
    return status != expected;
  }

  [[nodiscard]] Status attempt(Arguments... arguments) const { return address_(arguments...); }

  void check(Status status) const {
    if (status == Status()) return;
    const std::string message = fmt::format("cuda: {} failed with {}", name_, name_of(status));
    if (status == kOutOfMemoryStatus<Status>) throw OutOfMemory(message);
    throw Error(message);
  }

 private:
  const char* name_;
  Status (*address_)(Arguments...);
};

/// For a destructor, and whatever else can only warn of what fails.
template <typename Action>
void clean_up(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    warn("{}", error.what());
  }
}

}  // namespace tarry::nvidia

/// Declares a member of a table that has a `library`. cuda.h renames many functions by macro, to
/// their current version, so the symbol is the name expanded and the message has the name as typed.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name that it declares
#define TARRY_FUNCTION(name) \
  Function<decltype(::name)> name { library, #name, TARRY_EXPANDED(name) }
// NOLINTEND(bugprone-macro-parentheses)
#define TARRY_EXPANDED(name) #name
