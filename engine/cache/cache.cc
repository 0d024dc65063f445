#include "tarry/cache.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "engine/backends.h"
#include "engine/cache/disk_cache.h"
#include "graph/fail.h"
#include "inspection/description.h"
#include "inspection/difference.h"
#include "inspection/graph_text.h"
#include "inspection/html_report.h"
#include "inspection/tables.h"
#include "lowering/compiler.h"
#include "support/background.h"
#include "support/clock.h"
#include "support/environment.h"

namespace tarry {
namespace {

using cache::Entry;
using cache::File;
using cache::Folder;
using inspection::Json;

constexpr size_t kShortestPrefix = 4;
constexpr size_t kMaxReportedGraphs = 100;

CacheSettings settings_for(const std::string& folder) {
  CacheSettings settings = CacheSettings::from_environment();
  settings.folder = folder;
  return settings;
}

/// What `action` makes of the folder, or an empty result if there is none yet.
template <typename Action>
auto in_folder(const std::string& path, Action action) -> decltype(action(std::declval<Folder>())) {
  const CacheSettings settings = settings_for(path);
  Background::for_disk().finish();
  try {
    const std::optional<Folder> folder = Folder::open(settings);
    if (!folder) return {};
    return action(*folder);
  } catch (const Error& error) {
    fail("the cache in {}: {}", path, error.what());
  }
}

std::vector<File> files_in(const std::string& path) {
  return in_folder(path, std::mem_fn(&Folder::files));
}

CacheSettings writable(const std::string& path) {
  CacheSettings settings = settings_for(path);
  if (settings.read_only) fail("the cache in {} is read-only: TARRY_CACHE says so", path);
  return settings;
}

File resolve(const std::string& path, std::string prefix) {
  std::ranges::transform(prefix, prefix.begin(), [](unsigned char c) { return std::tolower(c); });
  if (prefix.size() < kShortestPrefix)
    fail("a hash has at least {} digits, got '{}'", kShortestPrefix, prefix);
  std::vector<File> files = files_in(path);
  std::erase_if(files, [&](const File& file) {
    return file.kind != File::Kind::Graph || !file.key().starts_with(prefix);
  });
  if (files.empty()) fail("no graph in {} has a hash that starts with '{}'", path, prefix);
  if (files.size() == 1) return files[0];
  std::string candidates;
  for (const File& file : files) candidates += "\n  " + file.key();
  fail("'{}' is ambiguous. It starts these hashes:{}", prefix, candidates);
}

Entry read_keyed(const std::string& path, const std::string& key) {
  const std::string name = cache::graph_file(key);
  const auto contents = in_folder(path, [&](const Folder& folder) { return folder.read(name); });
  try {
    return Entry::parse(key, contents.value_or(""));
  } catch (const Error& error) {
    fail("{} cannot be read: {}", name, error.what());
  }
}

Entry read_entry(const std::string& path, const std::string& prefix) {
  return read_keyed(path, resolve(path, prefix).key());
}

std::vector<std::pair<File, std::string>> damaged_files(const Folder& folder) {
  std::vector<std::pair<File, std::string>> damaged;
  for (const File& file : folder.files()) {
    if (file.kind == File::Kind::Partial) continue;
    try {
      const std::optional<std::string> contents = folder.read(file.name);
      if (contents && file.kind == File::Kind::Graph) Entry::parse(file.key(), *contents);
      if (contents && file.kind == File::Kind::Kernel) cache::parse_kernel(file.key(), *contents);
    } catch (const cache::Refused&) {
      throw;
    } catch (const Error& error) {
      damaged.emplace_back(file, error.what());
    }
  }
  return damaged;
}

Json listing(const std::vector<cache::Listed>& listed) {
  Json entries = Json::array();
  for (const cache::Listed& each : listed) entries.push_back(inspection::describe(each));
  return entries;
}

Json described(const cache::Listed& listed, const Entry& entry) {
  return inspection::describe(
      listed, entry,
      engine::card_for(cache::target_of(entry.request.recipe), Settings::from_environment()));
}

void count(const File& file, Cache::Removed& removed) {
  ++removed.files;
  removed.bytes += file.bytes;
}

}  // namespace

Cache::Cache() : folder_(CacheSettings::from_environment().folder) {}
Cache::Cache(std::string folder) : folder_(std::move(folder)) { folder_ = expand_tilde(folder_); }

std::vector<std::string> Cache::hashes() const {
  std::vector<std::string> keys;
  for (const cache::Listed& each : in_folder(folder_, cache::list_graphs)) keys.push_back(each.key);
  return keys;
}

std::string Cache::list(Format format) const {
  const Json entries = listing(in_folder(folder_, cache::list_graphs));
  if (format == Format::Json) return inspection::json_text(entries);
  if (entries.empty()) return fmt::format("There are no graphs in {}.\n", folder_);
  return inspection::table_text(inspection::listing_rows(entries));
}

std::string Cache::stats(Format format) const {
  const std::vector<File> files = files_in(folder_);
  const std::vector<cache::Listed> graphs = in_folder(folder_, cache::list_graphs);
  int64_t bytes = 0;
  for (const File& file : files) bytes += file.bytes;
  double seconds = 0;
  for (const cache::Listed& each : graphs) seconds += each.summary.compile_seconds();
  const int64_t stale = std::ranges::count_if(graphs, [](const cache::Listed& each) {
    return each.summary.recipe().build() != cache::kBuildId;
  });
  const int64_t unreadable =
      std::ranges::count(files, File::Kind::Graph, &File::kind) - std::ssize(graphs);
  const int64_t kernels = std::ranges::count(files, File::Kind::Kernel, &File::kind);
  const int64_t max_bytes = settings_for(folder_).max_bytes;
  if (format == Format::Json) {
    return inspection::json_text({{"folder", folder_},
                                  {"graphs", graphs.size()},
                                  {"graphs_of_other_builds", stale},
                                  {"unreadable_graphs", unreadable},
                                  {"kernels", kernels},
                                  {"bytes", bytes},
                                  {"max_bytes", max_bytes},
                                  {"compile_seconds", seconds}});
  }
  return inspection::table_text(
      {{"Folder", folder_},
       {"Graphs", fmt::format("{}, with {} of other builds and {} more unreadable", graphs.size(),
                              stale, unreadable)},
       {"Kernels", std::to_string(kernels)},
       {"Size", fmt::format("{} of at most {}", inspection::bytes_text(bytes),
                            inspection::bytes_text(max_bytes))},
       {"Compile time", inspection::seconds_text(seconds)}});
}

std::string Cache::show(const std::string& hash, Format format) const {
  const File file = resolve(folder_, hash);
  const Entry stored = read_keyed(folder_, file.key());
  const Json entry = described(
      cache::listed(file,
                    cache::summary_of(stored.request, stored.executable, stored.compile_seconds)),
      stored);
  if (format == Format::Json) return inspection::json_text(entry);
  std::string text = inspection::table_text(inspection::overview_rows(entry));
  for (const auto& [title, rows] : inspection::sections_of(entry)) {
    text += rows.size() == 1 ? fmt::format("\n{}: none\n", title)
                             : fmt::format("\n{}\n{}", title, inspection::table_text(rows, "  "));
  }
  return text;
}

std::string Cache::stage(const std::string& hash, const std::string& stage) const {
  const cache::Request request = read_entry(folder_, hash).request;
  if (stage == "graph") return inspection::graph_text(request);
  return lowering::Compiler(engine::backend_for(cache::target_of(request.recipe)))
      .print(request.graph, lowering::options_of(request.recipe), stage);
}

std::string Cache::dot(const std::string& hash) const {
  return inspection::dot_text(read_entry(folder_, hash));
}

std::optional<std::string> Cache::diff(const std::string& first, const std::string& second) const {
  return inspection::first_difference(read_entry(folder_, first).request,
                                      read_entry(folder_, second).request);
}

std::string Cache::report() const {
  const std::vector<cache::Listed> listed = in_folder(folder_, cache::list_graphs);
  std::vector<inspection::ReportedGraph> graphs;
  for (size_t i = 0; i < listed.size() && graphs.size() < kMaxReportedGraphs; ++i) {
    try {
      const Entry entry = read_keyed(folder_, listed[i].key);
      graphs.push_back({.description = described(listed[i], entry),
                        .text = inspection::graph_text(entry.request)});
    } catch (const Error&) {
      // One that is damaged past its summary is still listed.
      continue;
    }
  }
  return inspection::html_report(folder_, listing(listed), graphs);
}

std::vector<Cache::Damage> Cache::verify() const {
  std::vector<Damage> damage;
  for (const auto& [file, reason] : in_folder(folder_, damaged_files))
    damage.push_back({.file = file.name, .reason = reason});
  return damage;
}

Cache::Removed Cache::prune(const std::string& max_size) const {
  const CacheSettings settings = writable(folder_);
  const int64_t bound = max_size.empty() ? settings.max_bytes : parse_size("prune", max_size);
  return in_folder(folder_, [&](const Folder& folder) {
    Removed removed;
    for (const auto& [file, reason] : damaged_files(folder)) {
      if (folder.remove(file.name)) count(file, removed);
    }
    for (const File& file : folder.trim(bound).removed) count(file, removed);
    return removed;
  });
}

Cache::Removed Cache::clear() const {
  writable(folder_);
  return in_folder(folder_, [](const Folder& folder) {
    Removed removed;
    for (const File& file : folder.files()) {
      if (folder.remove(file.name)) count(file, removed);
    }
    return removed;
  });
}

std::string Cache::compile(const std::string& hash, const std::string& target) const {
  const auto backend = engine::backend_for(engine::target_named(target));
  const auto disk = std::make_shared<cache::DiskCache>(writable(folder_));
  cache::Request request = read_entry(folder_, hash).request;
  const lowering::Options options = lowering::options_of(request.recipe);
  request.recipe = backend->recipe(options);
  if (disk->find(request)) return request.key();

  const double start = now();
  const proto::Executable executable =
      lowering::Compiler(backend, disk).compile(request.graph, options);
  if (executable.unlimited_bytes() == 0) request.recipe.clear_memory_budget();
  disk->store(request, executable, now() - start);
  if (!disk->find(request)) fail("compile: the result could not be kept in {}", folder_);
  return request.key();
}

}  // namespace tarry
