#include "tests/simulator/driver/archive.h"

#include <cstdlib>
#include <fstream>
#include <sstream>

#include <fmt/format.h>
#include <unistd.h>

namespace simulator {

namespace fs = std::filesystem;

Archive Archive::of_ptx() {
  if (const char* chosen = std::getenv("SIMULATED_GPU_PTX_DIR")) return Archive(chosen);
  return Archive(fs::temp_directory_path() / fmt::format("tarry-simulated-ptx-{}", geteuid()));
}

fs::path Archive::path_of(uint64_t hash) const { return folder_ / fmt::format("{:016x}", hash); }

void Archive::file(uint64_t hash, std::string_view contents) const {
  std::error_code error;
  fs::create_directories(folder_, error);
  const fs::path partial = folder_ / fmt::format("partial-{}", gettid());
  std::ofstream out(partial);
  out << contents;
  out.close();
  if (out) fs::rename(partial, path_of(hash), error);
  if (!out || error) fmt::print(stderr, "simulated GPU: cannot write to {}\n", folder_.string());
}

std::optional<std::string> Archive::find(uint64_t hash) const {
  const std::ifstream in(path_of(hash));
  std::ostringstream contents;
  if (!in || !(contents << in.rdbuf())) return std::nullopt;
  return std::move(contents).str();
}

}  // namespace simulator
