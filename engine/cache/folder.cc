#include "engine/cache/folder.h"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <filesystem>
#include <memory>
#include <system_error>

#include <dirent.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "graph/fail.h"
#include "support/partial_name.h"

namespace tarry::cache {
namespace {

constexpr size_t kKeyDigits = 32;
constexpr std::string_view kGraphSuffix = ".graph";
constexpr std::string_view kKernelSuffix = ".kernel";

[[noreturn]] void fail_to(std::string_view action, int error = errno) {
  fail("cannot {}: {}", action, std::generic_category().message(error));
}

std::optional<File::Kind> kind_of(std::string_view name) {
  if (name.find_first_not_of("0123456789abcdef") != kKeyDigits) return std::nullopt;
  name.remove_prefix(kKeyDigits);
  if (name == kGraphSuffix) return File::Kind::Graph;
  if (name == kKernelSuffix) return File::Kind::Kernel;
  if (stem_of_partial(name) == "") return File::Kind::Partial;
  return std::nullopt;
}

void check_trusted(const struct stat& status, std::string_view what) {
  // Root could change this program anyway.
  const bool is_ours = status.st_uid == geteuid() || status.st_uid == 0;
  if (is_ours && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0) return;
  throw Refused(
      fmt::format("other users can write to {}, and it holds machine code. Make the folder "
                  "private, or set TARRY_CACHE_SHARED=1",
                  what));
}

void write_all(int file, std::string_view contents) {
  // Going past this limit would end the process by a signal.
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && contents.size() > limit.rlim_cur)
    fail_to("write to it", EFBIG);
  while (!contents.empty()) {
    const ssize_t written = ::write(file, contents.data(), contents.size());
    if (written < 0 && errno != EINTR) fail_to("write to it");
    contents.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

}  // namespace

std::string graph_file(std::string_view key) { return std::string(key).append(kGraphSuffix); }
std::string kernel_file(std::string_view key) { return std::string(key).append(kKernelSuffix); }

Folder::Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

std::optional<Folder> Folder::open(const CacheSettings& settings) {
  if (settings.folder.empty()) fail("it has no place: set TARRY_CACHE_DIR or HOME");
  Descriptor folder(::open(settings.folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (folder < 0 && errno == ENOENT) return std::nullopt;
  struct stat status{};
  if (folder < 0 || fstat(folder, &status) != 0) fail_to("open it");
  if (!settings.shared) check_trusted(status, "it");
  return Folder(std::move(folder), settings.shared, (status.st_mode & (S_IXGRP | S_IXOTH)) == 0);
}

Folder Folder::create(const CacheSettings& settings) {
  if (std::optional<Folder> existing = open(settings)) return std::move(*existing);
  std::filesystem::path so_far;
  for (const std::filesystem::path& part : std::filesystem::path(settings.folder)) {
    so_far /= part;
    if (mkdir(so_far.c_str(), settings.shared ? 0777 : 0700) != 0 && errno != EEXIST)
      fail_to("create it");
  }
  std::optional<Folder> made = open(settings);
  if (!made) fail_to("create it", ENOENT);
  return std::move(*made);
}

std::optional<std::string> Folder::read(const std::string& name, size_t limit) const {
  // A link could lead out of the folder that was checked, and a pipe would never open.
  const Descriptor file(
      openat(folder_, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  if (file < 0 && errno == ENOENT) return std::nullopt;
  struct stat status{};
  if (file < 0 || fstat(file, &status) != 0) fail_to("open it");
  if (!S_ISREG(status.st_mode)) fail("it is not a regular file");
  if (!shared_ && !is_closed_) check_trusted(status, name);
  if (status.st_size > INT32_MAX) fail("it is larger than any entry");

  std::string contents(std::min<size_t>(limit, status.st_size), '\0');
  for (size_t done = 0; done < contents.size();) {
    const ssize_t count = ::read(file, &contents[done], contents.size() - done);
    if (count < 0 && errno != EINTR) fail_to("read it");
    if (count == 0) contents.resize(done);
    done += std::max<ssize_t>(count, 0);
  }
  return contents;
}

// There is no fsync. What a crash tears fails its checksum, and is compiled again.
void Folder::write(const std::string& name, std::string_view contents) const {
  const std::string partial = partial_name(name.substr(0, kKeyDigits));
  const Descriptor file(openat(folder_, partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                               shared_ ? 0666 : 0600));
  if (file < 0) fail_to("write to it");
  try {
    write_all(file, contents);
    // A partial file that is gone was cleared meanwhile, as the entry would have been.
    if (renameat(folder_, partial.c_str(), folder_, name.c_str()) != 0 && errno != ENOENT)
      fail_to("write to it");
  } catch (const Error&) {
    unlinkat(folder_, partial.c_str(), 0);
    throw;
  }
}

void Folder::touch(const std::string& name) const {
  const Descriptor file(
      openat(folder_, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat status{};
  if (file < 0 || fstat(file, &status) != 0) return;
  futimens(file, nullptr);
  if ((status.st_mode & S_ISVTX) == 0) fchmod(file, status.st_mode | S_ISVTX);
}

bool Folder::remove(const std::string& name) const {
  if (unlinkat(folder_, name.c_str(), 0) == 0) return true;
  if (errno != ENOENT) fail_to("remove " + name);
  return false;
}

std::vector<File> Folder::files() const {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(
      fdopendir(openat(folder_, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC)), closedir);
  if (!listing) fail_to("list it");
  std::vector<File> files;
  while (const dirent* item = readdir(listing.get())) {
    const std::optional<File::Kind> kind = kind_of(item->d_name);
    struct stat status{};
    if (!kind || fstatat(folder_, item->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        S_ISDIR(status.st_mode))
      continue;
    files.push_back({.name = item->d_name,
                     .kind = *kind,
                     .bytes = status.st_size,
                     .used_at = status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec,
                     .reused = (status.st_mode & S_ISVTX) != 0});
  }
  std::ranges::sort(files, std::greater(),
                    [](const File& file) { return std::tie(file.used_at, file.name); });
  return files;
}

Folder::Trimmed Folder::trim(int64_t bytes) const {
  const std::chrono::nanoseconds abandoned_before =
      std::chrono::system_clock::now().time_since_epoch() - kAbandonedAfter;
  std::vector<File> spared;
  std::vector<File> others;
  int64_t share = bytes - bytes / 4;
  for (File& file : files()) {
    if (file.reused) share -= file.bytes;
    (file.reused && share >= 0 ? spared : others).push_back(std::move(file));
  }

  Trimmed trimmed;
  for (const File& file : spared) trimmed.bytes_left += file.bytes;
  bool full = false;
  for (const File& file : others) {
    if (file.kind == File::Kind::Partial) {
      if (file.used_at < abandoned_before.count() && remove(file.name))
        trimmed.removed.push_back(file);
      continue;
    }
    full |= trimmed.bytes_left + file.bytes > bytes;
    if (!full) {
      trimmed.bytes_left += file.bytes;
    } else if (remove(file.name)) {
      trimmed.removed.push_back(file);
    }
  }
  return trimmed;
}

}  // namespace tarry::cache
