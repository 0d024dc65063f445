#include "support/environment.h"

#include <cstdlib>

#include <llvm/ADT/SmallString.h>
#include <llvm/Support/FileSystem.h>

namespace tarry {

std::string_view variable(const char* name) {
  const llvm::StringRef value = llvm::StringRef(std::getenv(name)).trim();
  const bool is_quoted = value.size() >= 2 && value.front() == value.back() &&
                         (value.front() == '"' || value.front() == '\'');
  return is_quoted ? value.drop_front().drop_back() : value;
}

std::filesystem::path expand_tilde(std::string_view path) {
  llvm::SmallString<0> expanded;
  llvm::sys::fs::expand_tilde(path, expanded);
  return std::string(expanded);
}

}  // namespace tarry
