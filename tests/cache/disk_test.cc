// The cache on disk, as training uses it.

#include <set>

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/backends.h"
#include "executable/envelope.h"
#include "tests/cache/scratch_cache.h"

namespace tarry::test {
namespace {

using testing::Each;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

class Disk : public ScratchCache {
 protected:
  /// One graph for each size.
  static void step(int64_t size = 5) {
    const Tensor x = tensor(std::vector<float>(size, 2));
    EXPECT_THAT(floats(x.mul_(x).add_(1)), Each(5));
    Background::for_disk().finish();
  }

  /// Runs a step in a new process, so to speak, and says whether it had to compile.
  bool compiles_anew(int64_t size = 5) {
    restart();
    step(size);
    return metrics::compile_count() == 1;
  }

  static void three_steps() {
    for (const int64_t size : {5, 6, 7}) step(size);
    Background::finish_both();
  }

  /// The one warning that three steps give.
  std::string only_warning() {
    restart();
    const std::string messages = messages_of(three_steps);
    EXPECT_EQ(std::ranges::count(messages, '\n'), 1) << messages;
    return messages;
  }
};

TEST_F(Disk, TheCountsAreTheSameColdAndWarm) {
  for (const bool warm : {false, true}) {
    const nn::Linear layer(784, 10, {.bias = false});
    const Tensor x = rand({1, 784});
    const Tensor label = tensor({5});
    restart();
    for (int i = 0; i < 4; ++i) {
      cross_entropy(layer(x), label).backward();
      mark_step();
    }
    EXPECT_EQ(metrics::graph_count(), 2);
    EXPECT_EQ(metrics::alias_count(), 1);
    EXPECT_EQ(metrics::compile_count(), warm ? 0 : 2);
    EXPECT_EQ(metrics::value("PersistentCacheHit"), warm ? 2 : 0);
    EXPECT_EQ(metrics::value("PersistentCacheMiss"), warm ? 0 : 2);
    EXPECT_EQ(metrics::value("CachedCompile"), 2);
  }
}

TEST_F(Disk, ANewGraphTakesItsKernelsFromIt) {
  const auto disk = std::make_shared<cache::DiskCache>(settings_);
  const auto counts_for = [&](int64_t size) {
    const Tensor x = tensor(std::vector<float>(size)).exp();
    engine::Counts counts;
    lowering::Compiler(engine::backend_for(session().device().target()), disk)
        .compile(recorded_graph(), {}, &counts);
    return std::pair(counts.kernel_compiles, counts.kernel_disk_hits);
  };
  EXPECT_THAT(counts_for(8), testing::Pair(1, 0));
  EXPECT_THAT(counts_for(16), testing::Pair(0, 1));
}

TEST_F(Disk, TheKeyCoversTheDonorsTheOptionsTheTargetAndTheBuild) {
  const Tensor x = tensor({1.0});
  x.add_(1);
  const cache::Request request{
      .graph = recorded_graph(),
      .recipe = engine::backend_for(session().device().target())->recipe({})};
  std::set<std::string> keys = {request.key()};
  const auto vary = [&](const std::function<void(cache::Request&)>& change) {
    cache::Request other = request;
    change(other);
    EXPECT_TRUE(keys.insert(other.key()).second) << "change " << keys.size();
  };
  vary([&](auto& other) {
    const runtime::BufferRef held = lazy::impl(x).storage->buffer;
    other.graph = recorded_graph();
  });
  vary([](auto& other) { other.recipe.set_donate(false); });

  vary([](auto& other) { other.recipe.set_processor("sm_100"); });
  vary([](auto& other) { other.recipe.set_features("-avx"); });
  vary([](auto& other) { other.recipe.set_build("another"); });
}

TEST_F(Disk, AHitIsComparedWithTheStoredGraph) {
  step(5);
  const fs::path five = files(".graph").at(0);
  step(6);
  // A whole entry of the other graph under this key, as if their hashes were equal.
  for (const fs::path& file : files(".graph")) {
    if (file == five) continue;
    const std::string key = file.stem();
    const std::string other = contents_of(file);
    std::ofstream(five) << cache::seal(five.stem().string(), cache::open_summary(key, other),
                                       cache::open_body(key, other));
  }
  EXPECT_THAT(cache_.verify(), IsEmpty());
  EXPECT_TRUE(compiles_anew(5));
}

TEST_F(Disk, AnEntryWithRightChecksumsMustStillMakeSense) {
  using Message = proto::Executable;
  step();
  const fs::path file = files(".graph").at(0);
  const auto whole = cache::Entry::parse(file.stem().string(), contents_of(file));
  const auto launch = [](Message& m) { return m.mutable_steps(0)->mutable_launch(); };
  const auto argument = [&](Message& m) { return launch(m)->add_arguments(); };
  const std::vector<std::pair<std::string, std::function<void(Message&)>>> faults = {
      {"not of its graph", [](Message& m) { m.set_scalar_count(m.scalar_count() + 1); }},
      {"not of its graph", [](Message& m) { m.mutable_outputs(0)->set_bytes(4); }},
      {"negative arena", [](Message& m) { m.set_arena_bytes(-1); }},
      {"donor 7 of 1", [](Message& m) { m.mutable_outputs(0)->set_donor(7); }},
      {"kernel 7 of 1", [&](Message& m) { launch(m)->set_kernel(7); }},
      {"joins", [&](Message& m) { launch(m)->set_joins_previous(true); }},
      {"input 7 of 1", [&](Message& m) { argument(m)->set_input(7); }},
      {"output 7 of 1", [&](Message& m) { argument(m)->set_output(7); }},
      {"scalar 7", [&](Message& m) { argument(m)->set_scalar(7); }},
      {"check 7 of 0", [&](Message& m) { argument(m)->set_check(7); }},
      {"byte 7 of 0", [&](Message& m) { argument(m)->set_arena_offset(7); }},
      {"byte 256 of 20",
       [&](Message& m) {
         Message::Argument* overlay = argument(m);
         overlay->set_output(0);
         overlay->set_plus(256);
       }},
      {"copy's byte 3 of 0", [](Message& m) { m.add_steps()->mutable_copy()->set_bytes(4); }},
      {"input 7 of 1",
       [](Message& m) {
         m.add_steps()->mutable_call()->add_operands()->mutable_buffer()->set_input(7);
       }},
      {"cannot have 0 operands",
       [](Message& m) { m.add_steps()->mutable_call()->set_name("matmul"); }},
      {"collective 0 of 0", [](Message& m) { m.add_steps()->mutable_await(); }},
      {"no known kind", [](Message& m) { m.add_steps(); }}};
  for (const auto& [complaint, spoil] : faults) {
    cache::Entry entry = whole;
    spoil(entry.executable);
    std::ofstream(file) << cache::serialize(entry.request, entry.executable, entry.compile_seconds);
    EXPECT_THAT([&] { cache::Entry::parse(file.stem().string(), contents_of(file)); },
                testing::ThrowsMessage<Error>(HasSubstr(complaint)));
  }
  EXPECT_TRUE(compiles_anew());
}

TEST_F(Disk, AnEntryWithACallThatTheDeviceLacksIsAMiss) {
  step();
  const fs::path file = files(".graph").at(0);
  auto entry = cache::Entry::parse(file.stem().string(), contents_of(file));
  entry.executable.add_steps()->mutable_call()->set_name("unheard_of");
  std::ofstream(file) << cache::serialize(entry.request, entry.executable, entry.compile_seconds);
  EXPECT_TRUE(compiles_anew());
}

TEST_F(Disk, ABadEntryIsAMissAndIsReplaced) {
  step(6);
  const std::string foreign = contents_of(files(".graph").at(0));
  cache_.clear();
  step();
  const fs::path file = files(".graph").at(0);
  const std::string whole = contents_of(file);

  std::vector<std::string> bad = {"", "not a cache entry at all, though long enough for one",
                                  foreign, whole + "x"};
  for (size_t at = 0; at < whole.size(); at += at < 40 ? 4 : whole.size() / 7) {
    bad.push_back(whole.substr(0, at));
    bad.emplace_back(whole)[at] ^= 1;
  }
  for (const std::string& contents : bad) {
    std::ofstream(file) << contents;
    EXPECT_THAT(cache_.verify(), SizeIs(1));
    EXPECT_EQ(messages_of([&] { EXPECT_TRUE(compiles_anew()); }), "");
    EXPECT_FALSE(compiles_anew());
  }
}

TEST_F(Disk, ALinkAPipeOrAFileThatOthersCanWriteIsNotLoaded) {
  step();
  const fs::path file = files(".graph").at(0);
  fs::permissions(file, fs::perms::others_write, fs::perm_options::add);
  EXPECT_FALSE(compiles_anew()) << "nobody else can reach it";
  fs::permissions(folder_, fs::perms::others_exec, fs::perm_options::add);
  EXPECT_THROW(cache_.prune(), Error);
  EXPECT_THAT(messages_of([&] { EXPECT_TRUE(compiles_anew()); }),
              HasSubstr("other users can write"));
  fs::rename(file, root_ / "elsewhere");
  fs::create_symlink(root_ / "elsewhere", file);
  EXPECT_TRUE(compiles_anew());
  fs::remove(file);
  mkfifo(file.c_str(), 0600);
  EXPECT_TRUE(compiles_anew());
  EXPECT_FALSE(compiles_anew());
}

TEST_F(Disk, ItsFolderIsPrivate) {
  step();
  EXPECT_EQ(fs::status(folder_).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(files(".graph").at(0)).permissions(),
            fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(Disk, AFolderThatOthersCanWriteToIsRefusedUnlessItIsShared) {
  step();
  fs::permissions(folder_, fs::perms::group_write, fs::perm_options::add);
  EXPECT_THAT(only_warning(), HasSubstr("TARRY_CACHE_SHARED=1"));
  EXPECT_EQ(metrics::compile_count(), 3);
  EXPECT_THAT(files(".graph"), SizeIs(1));
  EXPECT_THROW(cache_.list(), Error);
  settings_.shared = true;
  EXPECT_FALSE(compiles_anew());
}

TEST_F(Disk, AFolderThatCannotBeMadeIsOneWarning) {
  std::ofstream(root_ / "file") << "in the way";
  settings_.folder = root_ / "file" / "cache";
  EXPECT_THAT(only_warning(), HasSubstr("Not a directory"));
}

TEST_F(Disk, ABoundThatNothingFitsIsOneWarning) {
  settings_.max_bytes = 100;
  EXPECT_THAT(only_warning(), HasSubstr("TARRY_CACHE_SIZE"));
}

TEST_F(Disk, AWarningThatCannotBePrintedDropsNoStep) {
  settings_.max_bytes = 100;
  restart();
  const int before = dup(STDERR_FILENO);
  const int unwritable = open("/dev/null", O_RDONLY);
  dup2(unwritable, STDERR_FILENO);
  EXPECT_NO_THROW(step());
  dup2(before, STDERR_FILENO);
  std::clearerr(stderr);
  close(unwritable);
  close(before);
}

TEST_F(Disk, NoRoomIsOneWarningAndLeavesNoPart) {
  // The limit holds for the whole process, and the simulated GPU writes a file for each kernel
  // that it links. So the kernels are linked first.
  three_steps();
  fs::remove_all(folder_);
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit tight = {.rlim_cur = 400, .rlim_max = before.rlim_max};
  setrlimit(RLIMIT_FSIZE, &tight);
  const std::string warning = only_warning();
  setrlimit(RLIMIT_FSIZE, &before);
  EXPECT_THAT(warning, HasSubstr("cannot write to it"));
  EXPECT_TRUE(fs::is_empty(folder_));
}

TEST_F(Disk, AFolderThatIsRemovedComesBack) {
  step(5);
  fs::remove_all(folder_);
  EXPECT_EQ(messages_of([] { step(6); }), "");
  EXPECT_THAT(files(".graph"), SizeIs(1));
}

TEST_F(Disk, ReadOnlyItLoadsAndChangesNothing) {
  step(5);
  const fs::path file = files(".graph").at(0);
  const auto long_ago = fs::last_write_time(file) - std::chrono::hours(1);
  fs::last_write_time(file, long_ago);
  settings_.read_only = true;
  EXPECT_FALSE(compiles_anew(5));
  EXPECT_TRUE(compiles_anew(6));
  EXPECT_THAT(files(".graph"), SizeIs(1));
  EXPECT_EQ(fs::last_write_time(file), long_ago);
}

TEST_F(Disk, ItStaysWithinItsBoundAndKeepsWhatIsUsed) {
  step(4);
  settings_.max_bytes = 8 * bytes_on_disk();
  for (int64_t size = 8; size < 200; size += 4) {
    // An hour passes, so that the order of use does not hang on the clock's resolution.
    for (const fs::path& file : fs::directory_iterator(folder_)) {
      fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(1));
    }
    EXPECT_FALSE(compiles_anew(4));
    step(size);
    ASSERT_LE(bytes_on_disk(), settings_.max_bytes);
  }
  EXPECT_FALSE(compiles_anew(196));
  EXPECT_TRUE(compiles_anew(8));
}

}  // namespace
}  // namespace tarry::test
