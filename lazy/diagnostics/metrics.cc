#include "tarry/metrics.h"

#include <algorithm>
#include <map>
#include <vector>

#include "graph/fail.h"
#include "inspection/words.h"
#include "lazy/recording/sessions.h"
#include "tarry/devices.h"

namespace tarry::metrics {
namespace {

using engine::Counts;
using inspection::Json;
using lazy::Session;

/// The report's figures, in its order.
struct Figures {
  struct Counter {
    std::string_view name;
    int64_t count;
    bool is_bytes = false;
  };

  std::vector<Counter> counters;
  std::vector<std::pair<std::string_view, Timed>> times;
  std::map<std::string, Timed> waits;
};

template <typename Read>
auto total(Read read) {
  decltype(read(Counts())) sum{};
  lazy::for_each_session([&](Session& session) { sum += session.engine().with_counts(read); });
  return sum;
}

template <typename Value, typename Owner>
Value total(Value Owner::* field) {
  return total([field](const Counts& counts) { return counts.*field; });
}

Figures gather() {
  Figures figures;
  Timed waited;
  Timed ran;
  lazy::for_each_session([&](Session& session) {
    for (const runtime::Stream* stream : session.device().streams()) ran += stream->run_times();
    for (const auto& [place, wait] :
         session.engine().with_counts([](const Counts& counts) { return counts.waits; })) {
      figures.waits[place] += wait;
      waited += wait;
    }
  });
  figures.counters = {{"GraphCount", graph_count()},
                      {"InputOutputAliasCount", alias_count()},
                      {"MarkStep", lazy::mark_steps()},
                      {"CachedCompile", total(&Counts::memory_hits)},
                      {"PersistentCacheHit", total(&Counts::disk_loads).count},
                      {"PersistentCacheMiss", total(&Counts::disk_misses)},
                      {"UncachedCompile", compile_count()},
                      {"KernelCacheHit", total(&Counts::kernel_memory_hits)},
                      {"KernelPersistentCacheHit", total(&Counts::kernel_disk_hits)},
                      {"KernelCompile", kernel_compile_count()},
                      {"Specializations", total(&Counts::specializations)},
                      {"RecordedOps", total(&Counts::nodes)},
                      {"Copies", total(&Counts::copies)},
                      {"Collectives", total(&Counts::collectives)},
                      {"DonatedBytes", total(&Counts::donated_bytes), /*is_bytes=*/true},
                      {"CopiedBytes", total(&Counts::copied_bytes), /*is_bytes=*/true}};
  figures.times = {{"RecordTime", total(&Counts::recordings)},
                   {"CompileTime", total(&Counts::compiles)},
                   {"PersistentCacheLoadTime", total(&Counts::disk_loads)},
                   {"ExecuteTime", ran},
                   {"WaitTime", waited}};
  return figures;
}

Json as_json(const Timed& time) { return {{"count", time.count}, {"seconds", time.seconds}}; }

inspection::Row as_row(std::string_view name, const Timed& time) {
  return {std::string(name), inspection::seconds_text(time.seconds),
          inspection::count_text(time.count, "time", "times")};
}

}  // namespace

int64_t graph_count() {
  return total([](const Counts& counts) { return std::ssize(counts.graphs); });
}

int64_t alias_count() { return total(&Counts::aliases); }
int64_t compile_count() { return total(&Counts::compiles).count; }

int64_t kernel_compile_count() { return total(&Counts::kernel_compiles); }

Estimate estimate() {
  bool has_card = lazy::session_of(current_device()).device().card() != nullptr;
  lazy::for_each_session([&](Session& session) { has_card |= session.device().card() != nullptr; });
  if (!has_card) fail("estimate: the CPU has no model. Use a GPU, or TARRY_DEVICE=dry:h100");
  return total(&Counts::estimate);
}

double value(const std::string& name) {
  const Figures figures = gather();
  std::vector<std::string_view> names;
  for (const auto& [each, count, is_bytes] : figures.counters) {
    if (each == name) return static_cast<double>(count);
    names.push_back(each);
  }
  for (const auto& [each, time] : figures.times) {
    if (each == name) return time.seconds;
    names.push_back(each);
  }
  fail("metrics: there is no '{}'. There are {}", name, fmt::join(names, ", "));
}

std::string report(Format format) {
  const Figures figures = gather();
  std::vector<std::pair<std::string, Timed>> waits(figures.waits.begin(), figures.waits.end());
  std::ranges::sort(waits, std::greater(), [](const auto& wait) { return wait.second.seconds; });

  if (format == Format::Json) {
    Json json = {
        {"counters", Json::object()}, {"times", Json::object()}, {"waits", Json::object()}};
    for (const auto& [name, count, is_bytes] : figures.counters) json["counters"][name] = count;
    for (const auto& [name, time] : figures.times) json["times"][name] = as_json(time);
    for (const auto& [place, time] : waits) json["waits"][place] = as_json(time);
    return inspection::json_text(json);
  }
  std::vector<inspection::Row> rows;
  rows.reserve(figures.counters.size() + figures.times.size());
  for (const auto& [name, count, is_bytes] : figures.counters) {
    rows.push_back(
        {std::string(name), is_bytes ? inspection::bytes_text(count) : std::to_string(count)});
  }
  for (const auto& [name, time] : figures.times) rows.push_back(as_row(name, time));
  std::string text = inspection::table_text(rows);
  if (waits.empty()) return text;
  rows.clear();
  for (const auto& [place, time] : waits) rows.push_back(as_row(place, time));
  return text + "\nThe host waited at\n" + inspection::table_text(rows, "  ");
}

void clear() {
  lazy::mark_steps() = 0;
  lazy::for_each_session([](Session& session) {
    session.engine().with_counts([](Counts& counts) { counts = {}; });
    for (runtime::Stream* stream : session.device().streams()) stream->clear_run_times();
  });
}

}  // namespace tarry::metrics
