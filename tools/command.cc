// The `tarry` command. It is written on the public interface alone.

#include "command.h"

#include <fstream>
#include <functional>
#include <iostream>
#include <set>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>
#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <tarry/tarry.h>

namespace {

using Json = nlohmann::ordered_json;

/// As for diff and grep.
enum Status : uint8_t { kFine = 0, kFound = 1, kTrouble = 2 };

class Command {
 public:
  Command() {
    app_.footer(
        "The Python package's `tarry run SCRIPT` runs a script with \"cuda\" meaning Tarry's "
        "device.\n"
        "Exit status: 0, or 1 if verify finds damage or diff a difference, or 2 after an error.");
    app_.require_subcommand(1);
    add(app_, "info", "Devices, library versions, the cache's place, and what is missing",
        [this] { return print(tarry::system_info(format())); });
    add_cache_commands(
        *app_.add_subcommand("cache", "Inspect and tend the compile cache")->require_subcommand(1));

    CLI::App& compile = add_with_folder(app_, "compile", "Compile stored graphs for another target",
                                        [this] { return this->compile(); });
    compile.add_option("--target", target_, "cpu, or a GPU such as sm_90")->required();
    CLI::Option_group& which = *compile.add_option_group("graphs");
    which.add_option("hash", hashes_, "The graphs, by any prefix of their hashes");
    which.add_flag("--all", all_, "Every graph in the cache");
    which.require_option(1);
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? kFine : kTrouble;
    }
    return chosen_();
  }

 private:
  CLI::App& add(CLI::App& parent, const char* name, const char* summary,
                const std::function<Status()>& action) {
    CLI::App& command = *parent.add_subcommand(name, summary);
    command.add_flag("--json", json_, "Print JSON");
    command.callback([this, action] { chosen_ = action; });
    return command;
  }

  CLI::App& add_with_folder(CLI::App& parent, const char* name, const char* summary,
                            const std::function<Status()>& action) {
    CLI::App& command = add(parent, name, summary, action);
    command.add_option("--dir", folder_, "The cache's folder, if not the one that training uses")
        ->check([](const std::string& folder) {
          return CLI::ExistingDirectory(tarry::Cache(folder).folder());
        });
    return command;
  }

  void add_cache_commands(CLI::App& parent) {
    const auto add = std::bind_front(&Command::add_with_folder, this, std::ref(parent));
    add("list", "One line for each graph", [this] { return print(cache().list(format())); });
    add("stats", "Counts and sizes", [this] { return print(cache().stats(format())); });
    add("verify", "Read every file, and name the damaged ones", [this] { return verify(); });
    add("prune", "Remove damaged files, and then the least recently used",
        [this] { return print(cache().prune(max_size_)); })
        .add_option("--max-size", max_size_,
                    "What may be left, such as 500M. By default, TARRY_CACHE_SIZE");
    add("clear", "Remove Tarry's files, and no others", [this] { return print(cache().clear()); });

    CLI::App& show = add("show", "A graph's aliases, undonated inputs, copies, kernels and memory",
                         [this] { return this->show(); });
    show.add_option("hash", hashes_, "Any prefix of its hash")->required()->expected(1);
    show.add_option(
            "--stage", stage_,
            "Print its code instead: graph, import, a stage such as fuse, emit, llvm, asm or ptx")
        ->excludes(show.add_flag("--dot", dot_, "Print it for Graphviz instead"));

    add("diff", "The first real difference between two graphs", [this] { return diff(); })
        .add_option("hash", hashes_, "The older and the newer")
        ->required()
        ->expected(2);
    add("report", "Write one HTML page about the cache", [this] { return report(); })
        .add_option("-o,--output", output_, "The file, or - for standard output")
        ->capture_default_str();
  }

  tarry::Cache cache() const { return folder_.empty() ? tarry::Cache() : tarry::Cache(folder_); }
  tarry::Format format() const { return json_ ? tarry::Format::Json : tarry::Format::Text; }

  static Status print(const std::string& text) {
    if (!(std::cout << text << std::flush))
      throw std::runtime_error("cannot write to standard output");
    return kFine;
  }
  Status print(const Json& json, const std::string& text) const {
    return print(json_ ? json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n" : text);
  }
  Status print(const tarry::Cache::Removed& removed) const {
    return print({{"files", removed.files}, {"bytes", removed.bytes}},
                 fmt::format("Removed {} files, of {} bytes.\n", removed.files, removed.bytes));
  }

  Status show() const {
    if (!dot_ && stage_.empty()) return print(cache().show(hashes_[0], format()));
    const std::string text = dot_ ? cache().dot(hashes_[0]) : cache().stage(hashes_[0], stage_);
    return print({{"text", text}}, text);
  }

  Status verify() const {
    Json damaged = Json::array();
    std::string text;
    for (const auto& [file, reason] : cache().verify()) {
      damaged.push_back({{"file", file}, {"reason", reason}});
      text += fmt::format("{}: {}\n", file, reason);
    }
    print({{"damaged", damaged}},
          text + (text.empty() ? "No file is damaged.\n" : "`tarry cache prune` removes them.\n"));
    return damaged.empty() ? kFine : kFound;
  }

  Status diff() const {
    const std::optional<std::string> difference = cache().diff(hashes_[0], hashes_[1]);
    print({{"difference", difference ? Json(*difference) : Json()}},
          difference.value_or("They are the same.") + "\n");
    return difference ? kFound : kFine;
  }

  Status report() const {
    const std::string page = cache().report();
    if (output_ == "-") return print({{"text", page}}, page);
    if (!(std::ofstream(output_) << page << std::flush))
      throw std::runtime_error("cannot write " + output_);
    return print({{"file", output_}}, "Wrote " + output_ + "\n");
  }

  Status compile() const {
    Json compiled = Json::array();
    std::string text;
    std::set<std::string> results;
    Status status = kFine;
    for (const std::string& hash : all_ ? cache().hashes() : hashes_) {
      try {
        const std::string result = cache().compile(hash, target_);
        if (!results.insert(result).second) continue;
        compiled.push_back({{"from", hash}, {"hash", result}, {"target", target_}});
        text += fmt::format("{} for {} is {}\n", hash, target_, result);
      } catch (const tarry::Error& error) {
        std::cerr << "tarry: " << error.what() << "\n";
        status = kTrouble;
      }
    }
    print(compiled, text);
    return status;
  }

  CLI::App app_{"Inspect Tarry's graphs, aliases and compile cache", "tarry"};
  std::function<Status()> chosen_;
  bool json_ = false;
  bool all_ = false;
  bool dot_ = false;
  std::string folder_;
  std::string stage_;
  std::string target_;
  std::string max_size_;
  std::string output_ = "tarry-report.html";
  std::vector<std::string> hashes_;
};

}  // namespace

int tarry::run_command(int argc, char** argv) try {
  return Command().run(argc, argv);
} catch (const std::exception& error) {
  std::cerr << "tarry: " << error.what() << "\n";
  return kTrouble;
}
