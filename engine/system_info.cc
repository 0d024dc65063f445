#include "tarry/system_info.h"

#include <google/protobuf/stubs/common.h>

#include <llvm/Config/llvm-config.h>

#include "engine/cache/folder.h"
#include "engine/front_end.h"
#include "executable/entry.h"
#include "graph/fail.h"
#include "inspection/words.h"
#include "runtime/cpu/cpu_device.h"
#include "runtime/cuda/survey.h"

namespace tarry {
namespace {

using inspection::Json;

Json gather() {
  const Settings settings = Settings::from_environment();
  const runtime::cuda::Survey cuda = runtime::cuda::survey();

  Json devices = Json::array({{{"device", "cpu"},
                               {"target", runtime::cpu::host_target().processor},
                               {"threads", settings.threads}}});
  for (const runtime::cuda::Survey::Gpu& gpu : cuda.gpus) {
    devices.push_back({{"device", fmt::format("cuda:{}", devices.size() - 1)},
                       {"target", gpu.processor},
                       {"name", gpu.name},
                       {"memory_bytes", gpu.memory_bytes}});
  }

  Json libraries = {
      {"LLVM", LLVM_VERSION_STRING},
      {"protobuf", google::protobuf::internal::VersionString(GOOGLE_PROTOBUF_VERSION)}};
  for (const auto& [library, version] : cuda.versions) libraries[library] = version;

  for (const auto& [library, version] : engine::front_end_versions) libraries[library] = version;

  std::vector<std::string> missing = cuda.missing;
  const CacheSettings& cache = settings.cache;
  try {
    if (cache.enabled) cache::Folder::open(cache);
  } catch (const Error& error) {
    missing.push_back(fmt::format("the cache cannot be used: {}", error.what()));
  }
  const char* mode = cache.read_only ? "read-only" : "on";
  return {{"version", TARRY_VERSION},
          {"build", cache::kBuildId},
          {"devices", devices},
          {"libraries", libraries},
          {"cache",
           {{"folder", cache.folder},
            {"mode", cache.enabled ? mode : "off"},
            {"max_bytes", cache.max_bytes}}},
          {"missing", missing}};
}

}  // namespace

std::string system_info(Format format) {
  const Json info = gather();
  if (format == Format::Json) return inspection::json_text(info);

  const auto text = [](const Json& value) { return value.get<std::string>(); };
  std::vector<inspection::Row> rows = {
      {"Tarry", fmt::format("{}, build {}", text(info["version"]), text(info["build"]))}};
  for (const Json& device : info["devices"]) {
    const std::string details = device.contains("threads")
                                    ? inspection::count_text(device["threads"], "thread", "threads")
                                    : fmt::format("{}, {}", text(device["name"]),
                                                  inspection::bytes_text(device["memory_bytes"]));
    rows.push_back({device["device"], text(device["target"]) + ", " + details});
  }
  for (const auto& [library, version] : info["libraries"].items())
    rows.push_back({library, version});
  const Json& cache = info["cache"];
  rows.push_back(
      {"Cache", fmt::format("{} ({}, at most {})", text(cache["folder"]), text(cache["mode"]),
                            inspection::bytes_text(cache["max_bytes"]))});
  for (const Json& missing : info["missing"]) rows.push_back({"Missing", missing});
  return inspection::table_text(rows);
}

}  // namespace tarry
