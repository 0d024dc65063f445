// The `tarry` command, on a cache that this process fills.

#include "tests/command.h"

#include <fmt/format.h>

#include "tests/cache/scratch_cache.h"

namespace tarry::test {
namespace {

using Json = nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kHostileName = "<script>\"&\\\x1b\xff";

class Command : public ScratchCache {
 protected:
  struct Net : nn::Module {
    nn::Linear layer = register_module(kHostileName, nn::Linear(16, 4, {.bias = false}));
  };

  /// Stores the graph that makes a gradient, and the one that adds to it.
  Command() {
    const Net net;
    const Tensor x = rand({8, 16});
    restart();
    cache_.clear();
    for (std::string* hash : {&making_, &adding_}) {
      net.layer(x).tanh().sum().backward();
      mark_step();
      for (const std::string& each : cache_.hashes()) {
        if (each != making_) *hash = each;
      }
    }
  }

  Outcome tarry(const std::string& arguments, const std::string& environment = "") const {
    return run_command(fmt::format("TARRY_CACHE=on TARRY_CACHE_DIR='{}' {} '" TARRY_COMMAND "' {}",
                                   folder_.string(), environment, arguments));
  }
  std::string text(const std::string& arguments, int status = 0) const {
    const Outcome run = tarry(arguments);
    EXPECT_EQ(run.status, status) << arguments << ": " << run.output;
    return run.output;
  }
  Json json(const std::string& arguments, int status = 0) const {
    return Json::parse(text(arguments + " --json", status));
  }

  /// Replaces the cache by one that the first release wrote.
  void open_stored(const char* name) {
    cache_.clear();
    for (const fs::path& file : fs::directory_iterator(fs::path(STORED) / name)) {
      std::ofstream(folder_ / file.filename()) << contents_of(file);
      fs::permissions(folder_ / file.filename(), fs::perms::owner_read);
    }
    text("cache verify");
  }

  std::string making_;
  std::string adding_;
};

TEST_F(Command, ListsEachGraph) {
  std::map<std::string, Json> listed;
  for (const Json& entry : json("cache list")) listed[entry["hash"]] = entry;
  ASSERT_EQ(listed.size(), 2);
  EXPECT_EQ(listed[making_]["alias_count"], 0);
  EXPECT_EQ(listed[adding_]["alias_count"], 1);
  EXPECT_EQ(listed[adding_]["target"], session().device().target().processor);
  EXPECT_EQ(listed[adding_]["bytes"], fs::file_size(folder_ / (adding_ + ".graph")));
  EXPECT_THAT(text("cache list"),
              AllOf(HasSubstr(adding_.substr(0, 8)), HasSubstr("mark_step() at " __FILE__)));
  EXPECT_EQ(json("cache stats")["graphs"], 2);
}

TEST_F(Command, TakesATildeForTheHomeFolder) {
  const std::string elsewhere = fmt::format("TARRY_CACHE_DIR=/none HOME='{}'", root_.string());
  EXPECT_THAT(tarry("cache list --json --dir='~/cache'", elsewhere).output, HasSubstr(making_));
}

TEST_F(Command, TakesAMissingFolderForAnEmptyOneAndDoesNotMakeIt) {
  const std::string elsewhere = "TARRY_CACHE_DIR=" + (root_ / "none").string();
  EXPECT_EQ(tarry("cache list --json", elsewhere).output, "[]\n");
  for (const std::string command : {"stats", "verify", "prune", "clear", "report -o -"})
    EXPECT_EQ(tarry("cache " + command, elsewhere).status, 0) << command;
  EXPECT_THAT(text("cache verify --dir " + (root_ / "none").string(), 2),
              HasSubstr("does not exist"));
  EXPECT_FALSE(fs::exists(root_ / "none"));
}

TEST_F(Command, ShowsAliasesAndWhyTheRestAreNotDonated) {
  const Json entry = json("cache show " + adding_);
  ASSERT_EQ(entry["inputs"].size(), 3);
  EXPECT_EQ(entry["inputs"][0]["verdict"], "still_reachable");
  EXPECT_EQ(entry["inputs"][2]["name"], "<script>\"&\\?\uFFFD.weight.grad");
  EXPECT_EQ(entry["outputs"][0]["donor"], 2);
  EXPECT_EQ(entry["alias_bytes"], 4 * 16 * 4);
  EXPECT_EQ(entry["memory"]["temporaries"],
            Json::parse(R"([{"offset": 0, "bytes": 128, "first_step": 0, "last_step": 2}])"));
  EXPECT_THAT(text("cache show " + adding_),
              AllOf(HasSubstr("it holds its own next value"),
                    HasSubstr("a saved activation still holds it"), HasSubstr("tanh"),
                    HasSubstr("matmul [4,8] by [8,16], added in place"), HasSubstr("Copies: none"),
                    Not(HasSubstr("\x1b"))));
}

TEST_F(Command, TakesHashesAsGitDoes) {
  EXPECT_EQ(json("cache show " + adding_.substr(0, 6))["hash"], adding_);
  EXPECT_THAT(text("cache show abc", 2), HasSubstr("at least 4 digits"));
  EXPECT_THAT(text("cache show ../..", 2), HasSubstr("no graph in"));
  const std::string twin = adding_.substr(0, 6) + std::string(26, '0');
  std::ofstream(folder_ / (twin + ".graph")) << "";
  EXPECT_THAT(text("cache show " + adding_.substr(0, 6), 2),
              AllOf(HasSubstr("ambiguous"), HasSubstr(twin), HasSubstr(adding_)));
  EXPECT_THAT(text("cache show " + twin, 2), HasSubstr("cut short"));
}

TEST_F(Command, PrintsEveryStage) {
  const bool on_gpu = current_device().is_cuda();
  for (const auto& [stage, sign] : std::map<std::string, std::string>{
           {"graph", "= tanh %"},
           {"import", "tarry.matmul"},
           {"materialize", "tarry.custom_call"},
           {"tarry-fuse", "tarry.fusion"},
           {"assign-buffers", "tarry.slots"},
           {"emit", "arith.mulf"},
           {"llvm", "define "},
           {"asm", on_gpu ? ".entry tanh_mul_sub_" : "\ntanh_mul_sub_"}}) {
    EXPECT_THAT(text("cache show " + adding_ + " --stage " + stage), HasSubstr(sign)) << stage;
  }
  EXPECT_THAT(text("cache show " + adding_ + " --stage import"),
              Not(HasSubstr("tarry.custom_call")));
  EXPECT_THAT(text("cache show " + adding_ + " --stage nothing", 2),
              HasSubstr(on_gpu ? "It has import, call-attention, expand, block-rows,"
                               : "It has import, expand, place-attention,"));
}

TEST_F(Command, DrawsAGraphThatGraphvizTakes) {
  const std::string picture = text("cache show " + adding_ + " --dot | dot -Tsvg");
  EXPECT_THAT(picture, AllOf(HasSubstr("alias, 256 B"), HasSubstr("&lt;script&gt;"),
                             Not(HasSubstr("Warning"))));
}

TEST_F(Command, DiffsWithAnExitStatus) {
  EXPECT_THAT(text("cache diff " + making_ + " " + adding_, 1), HasSubstr(".weight.grad) is new"));
  EXPECT_THAT(text("cache diff " + adding_ + " " + making_, 1),
              HasSubstr(".weight.grad is no longer an input"));
  EXPECT_TRUE(json("cache diff " + adding_ + " " + adding_)["difference"].is_null());
}

TEST_F(Command, ReportsInOnePageWithNamesEscaped) {
  text("cache report -o " + (root_ / "page.html").string());
  EXPECT_THAT(contents_of(root_ / "page.html"),
              AllOf(HasSubstr("Graph " + adding_.substr(0, 8)), HasSubstr("<rect"),
                    HasSubstr("&lt;script&gt;&quot;&amp;"), Not(HasSubstr("<script")),
                    Not(HasSubstr("src=")), Not(HasSubstr("://"))));
  EXPECT_THAT(text("cache report -o " + (root_ / "none" / "page.html").string(), 2),
              HasSubstr("cannot write"));
}

TEST_F(Command, VerifiesAndPrunes) {
  text("cache verify");
  fs::resize_file(folder_ / (making_ + ".graph"),
                  fs::file_size(folder_ / (making_ + ".graph")) - 1);
  const fs::path abandoned = folder_ / (making_ + ".partial-00000000");
  const fs::path being_written = folder_ / (making_ + ".partial-00000001");
  for (const fs::path& partial : {abandoned, being_written}) std::ofstream(partial) << "part";
  fs::last_write_time(abandoned, fs::last_write_time(abandoned) - std::chrono::hours(1));

  EXPECT_EQ(json("cache verify", 1)["damaged"][0]["file"], making_ + ".graph");
  EXPECT_EQ(json("cache prune")["files"], 2);
  EXPECT_TRUE(fs::exists(being_written));
  EXPECT_THAT(cache_.hashes(), testing::ElementsAre(adding_));
  EXPECT_THAT(text("cache prune --max-size lots", 2), HasSubstr("got 'lots'"));
  text("cache prune --max-size 0");
  EXPECT_THAT(cache_.hashes(), testing::IsEmpty());
}

TEST_F(Command, ClearsOnlyItsOwnFiles) {
  const std::vector<fs::path> others = {folder_ / "notes.txt", folder_ / "model.graph",
                                        folder_ / (adding_ + ".graph.bak")};
  for (const fs::path& file : others) std::ofstream(file) << "mine";
  EXPECT_EQ(tarry("cache clear", "TARRY_CACHE=read-only").status, 2);
  EXPECT_GE(json("cache clear")["files"], 2);
  const std::vector<fs::path> left(fs::directory_iterator(folder_), {});
  EXPECT_THAT(left, testing::UnorderedElementsAreArray(others));
}

TEST_F(Command, CompilesForAnotherTarget) {
  EXPECT_THAT(text("compile " + adding_ + " --target tpu", 2), HasSubstr("got 'tpu'"));
  if (!WITH_CUDA) GTEST_SKIP() << "Tarry was built without CUDA";
  const std::string hash = json("compile " + adding_ + " --target sm_120")[0]["hash"];
  EXPECT_EQ(json("cache show " + hash)["target"], "sm_120");
  EXPECT_THAT(text("cache show " + hash + " --stage ptx"), HasSubstr(".entry tanh_mul_sub_"));
  EXPECT_THAT(text("cache diff " + adding_ + " " + hash, 1),
              HasSubstr("the same graph, for sm_120 and not"));
}

TEST_F(Command, CompilesAllButTheDamaged) {
  const fs::path damaged = folder_ / (adding_ + ".graph");
  fs::resize_file(damaged, fs::file_size(damaged) - 1);
  EXPECT_THAT(text("compile --all --target cpu", 2),
              AllOf(HasSubstr("checksum"), HasSubstr(making_ + " for cpu is")));
}

TEST_F(Command, SaysWhatTheMachineHas) {
  const Json info = json("info");
  EXPECT_EQ(info["devices"].size(), 1 + cuda::device_count());
  EXPECT_EQ(info["cache"]["folder"], folder_.string());
  EXPECT_EQ(info["missing"].empty(), cuda::is_available());
  EXPECT_THAT(text("info"), HasSubstr("protobuf"));
}

TEST_F(Command, HasHelpAndRefusesBadUsage) {
  EXPECT_THAT(text("--help"), HasSubstr("Exit status"));
  EXPECT_THAT(text("cache show --help"), HasSubstr("--stage"));
  for (const char* arguments :
       {"", "cache", "cache show", "cache list extra", "compile --target cpu", "cache diff abcd"})
    text(arguments, 2);
}

TEST_F(Command, OpensAFolderOfFormatOne) {
  open_stored("first_cache");
  const Json listed = json("cache list");
  ASSERT_EQ(listed.size(), 1);
  EXPECT_EQ(listed[0]["alias_count"], 1);
  EXPECT_EQ(json("cache show " + listed[0]["hash"].get<std::string>())["inputs"].back()["name"],
            "weight.grad");
  EXPECT_EQ(json("compile --all --target cpu").size(), 1);
}

/// Showing a stage lowers the graph again, which for a GPU needs a build with CUDA.
bool has_stages(const Json& entry) {
  return WITH_CUDA || !entry["target"].get<std::string>().starts_with("sm_");
}

TEST_F(Command, ShowsTheLibraryCallsOfAnExecutableOfFormatOne) {
  open_stored("cache");
  const Json as_first_shown = Json::parse(contents_of(STORED "/cache_calls.json"));
  ASSERT_EQ(as_first_shown.size(), json("cache list").size());
  for (const auto& [hash, calls] : as_first_shown.items()) {
    auto steps = json("cache show " + hash)["steps"].get<std::vector<std::string>>();
    std::erase_if(steps, [](const std::string& step) { return step.starts_with("kernel"); });
    EXPECT_EQ(Json(steps), calls);
    if (!has_stages(json("cache show " + hash))) continue;
    EXPECT_THAT(text("cache show " + hash + " --stage fuse"), HasSubstr("tarry.fusion"));
  }
}

// The graph has each kind of attribute that was stored by position, and attention's further
// operands and results. The expected text is the first release's, but for the syntax of a
// convolution.
TEST_F(Command, AGraphOfFormatOneKeepsItsMeaning) {
  open_stored("cache");
  const Json listed = json("cache list");
  ASSERT_EQ(listed.size(), 2);
  ASSERT_TRUE(std::ranges::any_of(listed, has_stages));
  for (const Json& entry : listed) {
    if (!has_stages(entry)) continue;
    EXPECT_EQ(text("cache show " + entry["hash"].get<std::string>() + " --stage import"),
              contents_of(STORED "/cache_graph.mlir"));
  }
}

}  // namespace
}  // namespace tarry::test
