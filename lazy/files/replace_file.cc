// A writer locks its partial file, and the system releases the lock however the process ends. But
// some network file systems show a lock only to the machine that took it, and some have no locks.
// So a partial file's name says which machine wrote it, and another's is judged by its age as well.

#include "lazy/files/replace_file.h"

#include <atomic>
#include <cerrno>
#include <string>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "support/partial_name.h"

namespace tarry::lazy {
namespace {

namespace fs = std::filesystem;

std::string machine_mark() {
  utsname machine{};
  check_system(uname(&machine) == 0);
  return fmt::format(".{:08x}", std::hash<std::string_view>()(machine.nodename) & UINT32_MAX);
}

void remove_if_abandoned(const fs::path& partial, bool is_from_this_machine) {
  const int file = open(partial.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (file < 0) return;
  const bool is_free = flock(file, LOCK_SH | LOCK_NB) == 0;
  const bool is_held = !is_free && errno == EWOULDBLOCK;
  if (struct stat status{}; !is_held && fstat(file, &status) == 0) {
    using Clock = std::chrono::system_clock;
    const bool is_old = Clock::now() - Clock::from_time_t(status.st_mtime) > kAbandonedAfter;
    if (is_old || (is_free && is_from_this_machine)) unlink(partial.c_str());
  }
  close(file);
}

/// What it cannot list or remove is no reason to fail a save.
void sweep(const fs::path& folder, std::string_view machine) {
  // A large folder is listed less often, or filling it would take quadratic time.
  constexpr int64_t kNamesPerSave = 1000;
  static std::atomic<int64_t> saves_to_skip = 0;
  if (saves_to_skip-- > 0) return;
  int64_t names = 0;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; at != end; at.increment(error), ++names) {
    const std::string name = at->path().filename();
    if (const auto stem = stem_of_partial(name))
      remove_if_abandoned(at->path(), stem->ends_with(machine));
  }
  saves_to_skip = names / kNamesPerSave;
}

File create_locked(const fs::path& partial) {
  while (true) {
    File file(partial, "wbxe");
    flock(file.descriptor(), LOCK_EX);
    // Another process's sweep may have come before the lock.
    if (fs::exists(partial)) return file;
  }
}

}  // namespace

void replace_file(const fs::path& path, const std::function<void(File&)>& write) {
  const std::string machine = machine_mark();
  sweep(path.has_parent_path() ? path.parent_path() : ".", machine);
  const fs::path partial = partial_name(path.string() + machine);
  File file = create_locked(partial);
  try {
    write(file);
    file.sync();
    check_system(std::rename(partial.c_str(), path.c_str()) == 0);
  } catch (...) {
    unlink(partial.c_str());
    throw;
  }
}

}  // namespace tarry::lazy
