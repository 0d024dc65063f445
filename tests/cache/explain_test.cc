// Why a graph is new, the guards, the metrics and the profile.

#include "tests/cache/scratch_cache.h"

namespace tarry::test {
namespace {

using Json = nlohmann::json;
using testing::AllOf;
using testing::Each;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Explain : public ScratchCache {
 protected:
  /// What is said of the graphs of `step(true)`, once those of `step(false)` are known.
  std::string explained(const std::function<void(bool changed)>& step) {
    restart(/*donate=*/true, /*explain=*/true);
    messages_of([&] { step(false); });
    return messages_of([&] { step(true); });
  }

  struct Net : nn::Module {
    nn::Linear head = register_module("head", nn::Linear(784, 10));
  } net_;
  Tensor a_ = tensor({1.0, 2.0});
  Tensor b_ = tensor({3.0, 4.0});
};

TEST_F(Explain, AShape) {
  const std::string text = explained([&](bool changed) {
    const Tensor x =
        tensor(std::vector<float>((changed ? 96 : 128) * 784), {changed ? 96 : 128, 784});
    floats(net_.head(2 * x).detach());
  });
  EXPECT_THAT(
      text,
      AllOf(HasSubstr("tarry: compiling "), HasSubstr("for to_vector() at "),
            HasSubstr(
                ": input 0 changed from f32[128,784] to f32[96,784]: axis 0 varies (against ")));
}

TEST_F(Explain, AReadInTheMiddleOfAStep) {
  int line = 0;
  const std::string text = explained([&](bool changed) {
    const Tensor loss = (a_ * b_).sum();
    if (changed) std::ignore = std::pair(loss.item<float>(), line = __LINE__);
    a_.sub_(loss.tanh() * b_);
    mark_step();
  });
  const std::string place = "item() at " __FILE__ ":" + std::to_string(line);
  EXPECT_THAT(text, AllOf(HasSubstr(": cut early by " + place),
                          HasSubstr(": the rest of a step that was cut early by " + place)));
}

TEST_F(Explain, AGradientThatIsThereNow) {
  const Tensor x = tensor(std::vector<float>(784), {1, 784});
  EXPECT_THAT(explained([&](bool) {
                net_.head(x).sum().backward();
                mark_step();
              }),
              testing::ContainsRegex(R"(input [0-9] \(head\.[a-z]+\.grad\) is new)"));
}

TEST_F(Explain, AnOp) {
  EXPECT_THAT(explained([&](bool changed) { floats(changed ? a_ * b_ : a_ + b_); }),
              HasSubstr("op 2 changed from add (f32[2]) to mul (f32[2])"));
}

TEST_F(Explain, AnOperand) {
  EXPECT_THAT(explained([&](bool changed) { floats((a_ * b_).add_(changed ? a_ : b_)); }),
              HasSubstr("op 3, add (f32[2]), reads %2 and %0 and not %2 and %1"));
}

TEST_F(Explain, ATensorThatIsKept) {
  EXPECT_THAT(explained([&](bool changed) {
                Tensor hidden = a_.tanh();
                const Tensor result = hidden.exp();
                if (!changed) hidden = {};
                mark_step();
              }),
              HasSubstr("the result of op 1, tanh (f32[2]), is now held by a tensor at the cut"));
}

TEST_F(Explain, ALossThatIsKeptThoughItsOpsShiftTheRest) {
  const Tensor x = tensor(std::vector<float>(784), {1, 784});
  const Tensor label = tensor({3});
  optim::SGD optimizer(net_.parameters());
  EXPECT_THAT(explained([&](bool changed) {
                Tensor loss = cross_entropy(net_.head(x), label);
                loss.backward();
                optimizer.step();
                optimizer.zero_grad();
                loss = changed ? loss.detach() : Tensor();
                mark_step();
              }),
              HasSubstr("(f32[]), is now held by a tensor at the cut"));
}

TEST_F(Explain, ARaggedSlice) {
  const Tensor data = tensor(std::vector<float>(13));
  EXPECT_THAT(explained([&](bool changed) { floats(data.split(8)[changed ? 1 : 0].exp()); }),
              HasSubstr("a view of input 0 changed from f32[8] to f32[5]"));
}

TEST_F(Explain, AnEvaluationIsNoEarlyCut) {
  const Tensor x = tensor(std::vector<float>(784), {1, 784});
  EXPECT_THAT(explained([&](bool changed) {
                if (changed) {
                  const NoGradGuard no_grad;
                  net_.head(x).sum().item<float>();
                }
                net_.head(x).sum().backward();
                mark_step();
              }),
              testing::Not(HasSubstr("cut early")));
}

TEST_F(Explain, ADonor) {
  EXPECT_THAT(explained([&](bool changed) {
                const Tensor held = changed ? a_ : Tensor();
                a_ = a_.exp();
                mark_step();
              }),
              HasSubstr("input 0 can no longer be donated: something still holds it"));
}

TEST_F(Explain, ByWhatAnEarlierProcessLeft) {
  mark_step();
  floats(a_.exp());
  restart(/*donate=*/false, /*explain=*/true);
  EXPECT_THAT(messages_of([&] { floats(a_.exp()); }),
              HasSubstr("the same graph, with donation off"));
}

TEST_F(Explain, UnaskedOnlyOnceAndOnlyWhereALoopKeepsCompiling) {
  restart();
  const auto grow = [](int first, int last) {
    for (int size = first; size < last; ++size) floats(tensor(std::vector<float>(size)).exp());
  };
  EXPECT_EQ(messages_of([&] { grow(1, 10); }), "");
  const std::string warning = messages_of([&] { grow(10, 30); });
  EXPECT_EQ(std::ranges::count(warning, '\n'), 1);
  EXPECT_THAT(
      warning,
      HasSubstr("has compiled 10 graphs. The last: input 0 changed from f32[9] to f32[10]"));
}

TEST_F(Explain, APendingGraph) {
  mark_step();
  EXPECT_EQ(pending_graph(a_), "Nothing is pending.\n");
  const Tensor unrelated = b_.exp();
  const Tensor result = (net_.head.bias * 3).amax(0, /*keepdim=*/true);
  EXPECT_EQ(pending_graph(result),
            "%2: f32[10] = input (head.bias)\n%3: f32[10] = scalar 3\n%4: f32[10] = mul %2 %3\n%5: "
            "f32[1] = max %4 over axis 0\n");
  EXPECT_THAT(pending_graph(unrelated[1]),
              HasSubstr("The tensor is f32[], a view of %1 with strides [] at 1"));
  EXPECT_TRUE(lazy::impl(result).storage->is_pending());
}

using Guards = ScratchCache;

TEST_F(Guards, ANewGraphThrowsAndLosesNothing) {
  const Tensor x = tensor({1.0});
  floats(x.add_(1));
  {
    const NoCompileGuard guard;
    EXPECT_THAT(floats(x.add_(5)), Each(7));
    EXPECT_THAT(
        [&] { floats(x.mul_(2)); },
        ThrowsMessage<Error>(AllOf(HasSubstr("NoCompileGuard"), HasSubstr("changed from add"))));
  }
  EXPECT_THAT(floats(x), Each(14));
}

TEST_F(Guards, AGraphOnDiskIsNewUnlessThatIsAllowed) {
  const Tensor x = tensor({1.0});
  floats(x.add_(1));
  restart();
  x.add_(1);
  {
    const NoCompileGuard strict;
    EXPECT_THAT([] { mark_step(); }, ThrowsMessage<Error>(HasSubstr("NoCompileGuard")));
  }
  const NoCompileGuard lenient({.allow_disk = true});
  EXPECT_THAT(floats(x), Each(3));
  EXPECT_THROW(floats(x.exp()), Error);
}

TEST_F(Guards, AnUpdateThatIsNotDonatedThrows) {
  const nn::LayerNorm norm(3);
  const Tensor weight = norm.weight.detach();
  mark_step();
  {
    const DonationGuard guard;
    floats(weight.add_(1));
    const runtime::BufferRef held = lazy::impl(weight).storage->buffer;
    EXPECT_THAT([&] { floats(weight.add_(1)); },
                ThrowsMessage<Error>(HasSubstr(
                    "input 0 (weight) of f32[3] is updated in place but not donated: a tensor")));
  }
  restart(/*donate=*/false);
  {
    const DonationGuard guard;
    EXPECT_THAT([&] { floats(weight.add_(1)); }, ThrowsMessage<Error>(HasSubstr("TARRY_DONATE=0")));
  }
  EXPECT_THAT(floats(weight), Each(4));
}

using Metrics = ScratchCache;

TEST_F(Metrics, CountWhatRan) {
  const Tensor x = tensor(std::vector<float>(100));
  for (int i = 0; i < 3; ++i) {
    const Tensor old = x.clone();
    x.add_(1);
    mark_step();
  }
  synchronize();
  const Json report = Json::parse(metrics::report(Format::Json));
  const std::map<std::string, int> expected = {
      {"MarkStep", 3},        {"GraphCount", 1},     {"InputOutputAliasCount", 1},
      {"UncachedCompile", 1}, {"CachedCompile", 2},  {"PersistentCacheMiss", 1},
      {"DonatedBytes", 1200}, {"CopiedBytes", 1200}, {"RecordedOps", 9}};
  for (const auto& [name, count] : expected) EXPECT_EQ(report["counters"][name], count) << name;
  for (const auto& [name, count] :
       {std::pair("RecordTime", 3), std::pair("CompileTime", 1), std::pair("ExecuteTime", 3)}) {
    EXPECT_EQ(report["times"][name]["count"], count) << name;
    EXPECT_GT(metrics::value(name), 0) << name;
  }
  EXPECT_THAT(metrics::report(), testing::ContainsRegex("DonatedBytes +1.2 kB"));
  EXPECT_THAT([] { metrics::value("Nothing"); }, ThrowsMessage<Error>(HasSubstr("CompileTime")));
  metrics::clear();
  EXPECT_EQ(metrics::value("ExecuteTime") + metrics::value("MarkStep"), 0);
}

TEST_F(Metrics, NameTheReadsThatWaitAndNoOthers) {
  const Tensor x = tensor({1.0});
  const std::string place = "item() at " __FILE__ ":" + std::to_string(__LINE__ + 2);
  for (int i = 0; i < 3; ++i) {
    x.add_(1).item<float>();
    x.to_vector<float>();
  }
  std::ostringstream() << x.add_(1);
  const Json waits = Json::parse(metrics::report(Format::Json))["waits"];
  EXPECT_EQ(waits.size(), 2) << waits;
  EXPECT_EQ(waits.at(place)["count"], 3);
  EXPECT_EQ(waits.at("operator<<")["count"], 1);
}

TEST_F(Metrics, AProfileTimesEachStep) {
  const Tensor x = tensor(std::vector<float>(64), {8, 8});
  const auto step = [&] {
    const Tensor y = x.matmul(x).exp();
    mark_step();
  };
  step();
  const Profile profile;
  EXPECT_THROW(Profile(), Error);
  for (int i = 0; i < 3; ++i) step();

  const Json steps = Json::parse(profile.table(Format::Json))["steps"];
  ASSERT_EQ(steps.size(), 2);
  for (const Json& each : steps) EXPECT_EQ(each["calls"], 3);
  EXPECT_THAT(profile.table(),
              AllOf(HasSubstr("matmul [8,8] by [8,8]"), HasSubstr("over [64]: exp"),
                    HasSubstr(current_device().str())));

  const Json events = Json::parse(profile.chrome_trace())["traceEvents"];
  ASSERT_EQ(events.size(), 7);
  for (size_t i = 1; i < events.size(); ++i) {
    EXPECT_EQ(events[i]["ph"], "X");
    EXPECT_GT(events[i]["dur"], 0);
    if (i > 1) EXPECT_GT(events[i]["ts"], events[i - 1]["ts"]);
  }
}

}  // namespace
}  // namespace tarry::test
