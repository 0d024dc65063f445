#include "tests/programs/trial.h"

#include <algorithm>
#include <bit>

#include "support/background.h"
#include "tests/inspection.h"
#include "tests/oracle/estimates.h"
#include "tests/programs/dice.h"
#include "tests/programs/player.h"
#include "tests/scratch_folder.h"

namespace tarry::test {
namespace {

/// A cache on disk that starts empty.
class ScratchDisk {
 public:
  ~ScratchDisk() {
    set_donation(true);
    Background::for_disk().finish();
  }

  /// From now on the session knows only what is in this.
  void use() const {
    Background::for_disk().finish();
    restart_engine({.disk = disk_});
  }

 private:
  ScratchFolder folder_;
  std::shared_ptr<cache::DiskCache> disk_ =
      std::make_shared<cache::DiskCache>(CacheSettings{.folder = folder_.path()});
};

std::string text_of(graph::Word word, Dtype dtype) {
  return graph::is_float(dtype) ? fmt::to_string(std::bit_cast<double>(word))
                                : fmt::to_string(word);
}

CapturedStep record(Player& player, const Program& program) {
  return CapturedStep::of([&] {
    player.play(program);
    return player.take_outputs();
  });
}

class Trial {
 public:
  explicit Trial(const Program& program)
      : program_(program), dice_(program.empty() ? 0 : program.back().seed) {}

  std::optional<std::string> failure() {
    try {
      run();
      return std::nullopt;
    } catch (const Error& error) {
      return fmt::format("s = {};\n{}{}: {}", variant_.scalar, recorder_->listing(), stage_,
                         error.what());
    }
  }

 private:
  void run() {
    const ScratchDisk disk;
    disk.use();
    check_variant({}, "with cold caches");

    const int64_t compiles = counts().compiles.count;
    check_against_first(readings("with executables from memory"));
    disk.use();
    check_against_first(readings("with executables from disk"));
    if (counts().compiles.count != compiles) fail("a warm run compiled a graph");

    set_donation(false);
    check_against_first(readings("without donation"));

    constexpr int64_t kMostRoom = 4096;
    restart_engine({.most_room = dice_.below(kMostRoom)});
    check_against_first(readings("with little room"));

    // The compiler could simplify a zero or a one away, and must not keep what it made of another.
    disk.use();
    check_variant({.scalar = dice_.pick(std::array{0.0, 1.0, -1.5})}, "with another scalar");
    check_variant({.length = dice_.pick(std::array{1, 6, 16, 35})}, "at another size");
  }

  void check_variant(Variant variant, const char* stage) {
    variant_ = variant;
    stage_ = "while it was recorded";
    const CapturedStep whole = record(recorder_.emplace(Player::Mode::Record, variant), program_);
    estimates_ = oracle::estimate(whole.graph, whole.inputs, whole.scalars);
    first_ = readings(stage);
    check_against_estimates();
  }

  std::vector<oracle::Value> readings(const char* stage) {
    stage_ = stage;
    Player player(Player::Mode::Run, variant_);
    player.play(program_);
    if (player.listing() != recorder_->listing())
      fail("it went another way than its recording:\n{}", player.listing());
    return player.readings();
  }

  void check_against_estimates() const {
    if (first_.size() != estimates_.size())
      fail("there are {} reads and {} estimates", first_.size(), estimates_.size());
    for (size_t read = 0; read < first_.size(); ++read) {
      const oracle::Estimate& estimate = estimates_[read];
      for (size_t i = 0; i < estimate.value.size(); ++i) {
        if (estimate.admits(i, first_[read].at(i))) continue;
        fail("in {}, element {} is {}, and not within {} of {}", recorder_->names()[read], i,
             text_of(first_[read][i], estimate.dtype), estimate.error[i],
             text_of(estimate.value[i], estimate.dtype));
      }
    }
  }

  void check_against_first(const std::vector<oracle::Value>& later) const {
    for (size_t read = 0; read < first_.size(); ++read) {
      const auto [now, before] = std::ranges::mismatch(later[read], first_[read]);
      if (before == first_[read].end()) continue;
      const Dtype dtype = estimates_[read].dtype;
      fail("in {}, element {} is {}, and in the first run {}", recorder_->names()[read],
           before - first_[read].begin(), text_of(*now, dtype), text_of(*before, dtype));
    }
  }

  const Program& program_;
  Dice dice_;
  Variant variant_;
  std::optional<Player> recorder_;
  const char* stage_ = "";
  std::vector<oracle::Estimate> estimates_;
  std::vector<oracle::Value> first_;
};

}  // namespace

CapturedStep whole_graph_of(const Program& program) {
  Player player(Player::Mode::Record);
  return record(player, program);
}

std::optional<std::string> check_against_interpreter(const Program& program) {
  return Trial(program).failure();
}

}  // namespace tarry::test
