#include "tests/programs/player.h"

#include <algorithm>
#include <bit>
#include <numbers>
#include <optional>

#include "lazy/autograd/node.h"
#include "tests/programs/twin_ranks.h"

namespace tarry::test {
namespace {

using graph::Domain;

/// The second makes general kernels, and the third finds them.
constexpr auto kLaterLengths = std::to_array<int64_t>({18, 11});

const Stream& side_stream(int64_t number) {
  static const std::array<Stream, 2> streams = {Stream(), Stream()};
  return streams[number];
}

const distributed::ProcessGroup& ranks() {
  static const distributed::ProcessGroup group = twin_ranks();
  return group;
}

/// Whether autograd refuses a write through it.
bool is_part_of_leaf(const Tensor& x) {
  const std::shared_ptr<lazy::Node>& node = lazy::impl(x).root().node;
  return node && node->edges.empty();
}

/// The two mistakes that a random program cannot help making. A run and its recording make them
/// alike, and the program goes on with the gradients that it got before.
bool is_refusal_of_backward(std::string_view message) {
  return message.find("was changed in place after it was used") != std::string_view::npos ||
         message.find("an earlier backward() freed this graph") != std::string_view::npos;
}

}  // namespace

Player::Player(Mode mode, Variant variant)
    : mode_(mode), expressions_(dice_, [this] { return variable(); }) {
  expressions_.set_length(variant.length);
  expressions_.set_scalar(variant.scalar);
}

void Player::play(const Program& program) {
  manual_seed(0);
  Program since_repeat;
  for (const Statement& statement : program) {
    const int64_t kind = Dice(~statement.seed).below(40);
    if (kind < 2) {
      repeat(std::exchange(since_repeat, {}), /*with_new_sizes=*/kind == 0);
    } else {
      run(since_repeat.emplace_back(statement));
    }
  }
  read_and_drop_all();
  if (mode_ == Mode::Run) synchronize();
}

void Player::differentiate(const Program& program) {
  manual_seed(0);
  // It is far from any simple fraction, so that nothing which moves lies on a corner.
  const Term t = {.value = tensor(std::vector{std::numbers::egamma}, 1, kFloat64).requires_grad_(),
                  .text = "t"};
  Term total = {.value = t.value.sum(), .text = "t.sum()"};
  expressions_.set_parameter(t.value[0]);
  for (const Statement& statement : program) run(statement);
  expressions_.set_parameter({});

  for (const Term& x : std::exchange(variables_, {})) {
    if (!x.value.defined() || !x.value.requires_grad()) continue;
    const Term weights = term(randn(x.value.sizes()), "randn({})", x.value.sizes());
    total = term(total.value + (x.value * weights.value).sum(), "{} + ({} * {}).sum()", total.text,
                 x.text, weights.text);
  }
  if (!program.empty() && program[0].seed % 4 == 0) total = gradient_of(total, t);
  if (!total.value.defined()) return;
  total = term(total.value * t.value, "(({}) * t)", total.text);
  if (!backward(total, {.text = "{}"}, /*retains=*/false)) return;
  read(total);
  read(term(t.value.grad(), "t.grad()"));
}

std::vector<Tensor> Player::take_outputs() {
  std::vector<Tensor> outputs;
  // With another axis, each is a node of its own.
  for (const Tensor& x : std::exchange(kept_, {})) outputs.push_back(x.unsqueeze(0).clone());
  return outputs;
}

void Player::repeat(const Program& statements, bool with_new_sizes) {
  for (const int64_t length : kLaterLengths) {
    if (with_new_sizes) {
      read_and_drop_all();
      expressions_.set_length(length);
    } else {
      cut();
    }
    for (const Statement& statement : statements) run(statement);
    if (!with_new_sizes) break;
  }
}

void Player::run(const Statement& statement) {
  dice_ = Dice(statement.seed);
  std::optional<StreamGuard> on_stream;
  std::optional<AutocastGuard> autocast;
  const int64_t guard = dice_.below(16);
  if (guard < 2) {
    note("{{ StreamGuard guard(stream{});", guard);
    if (mode_ == Mode::Run) on_stream.emplace(side_stream(guard));
  } else if (guard < 3) {
    const Dtype dtype = dice_.one_in(2) ? kBFloat16 : kFloat16;
    note("{{ AutocastGuard guard({});", dtype);
    autocast.emplace(dtype);
  }
  act(statement.depth);
  if (guard < 3) note("}}");
}

void Player::act(int depth) {
  const int64_t kind = dice_.below(mode_ == Mode::Differentiate ? 13 : 23);
  if (kind < 2) {
    bind(expressions_.view_of(variable()));
  } else if (kind < 8) {
    bind(expressions_.derived(expressions_.view_of(variable()), depth));
  } else if (kind < 13) {
    write(depth);
  } else if (kind < 15) {
    train(depth);
  } else if (kind < 16) {
    backward(variable());
  } else if (kind < 17) {
    const int64_t slot = dice_.below(std::ssize(variables_));
    note("v{} = {{}};", slot);
    variables_[slot] = {};
  } else if (kind < 18) {
    read(expressions_.view_of(variable()));
  } else if (kind < 20) {
    cut();
  } else if (kind < 21) {
    communicate(depth);
  } else if (kind < 22) {
    replay(depth);
  } else {
    misindex();
  }
}

void Player::write(int depth) {
  const Term whole = variable();
  const Term target = expressions_.view_of(whole);
  const Tensor& x = target.value;
  if (!lazy::impl(x).layout.is_injective()) return;

  const int64_t kind = dice_.below(9);
  const bool is_indexed = kind >= 7 && x.dim() > 0;
  Dims shape = x.sizes();
  if (is_indexed) shape[0] = 1 + dice_.below(x.numel() / shape[0] > 500 ? 1 : 4);
  if (is_indexed && kind == 8) shape[0] = expressions_.most_scattered(shape[0]);
  const Term index = is_indexed ? expressions_.indices(shape[0], x.size(0)) : Term();
  Term source = dice_.one_in(4) && x.dim() > 0 && !is_indexed ? expressions_.layer(whole, depth - 1)
                                                              : (dice_.one_in(2) ? whole : target);
  source = expressions_.partner(source, shape, depth);
  if (kind > 1) source = Expressions::converted(source, x.dtype());

  std::optional<NoGradGuard> no_grad;
  if (mode_ != Mode::Differentiate && (dice_.one_in(2) || is_part_of_leaf(x))) no_grad.emplace();
  const auto call = [&](std::string_view name, const std::string& arguments) {
    note("{}{}.{}({});{}", no_grad ? "{ NoGradGuard guard; " : "", target.text, name, arguments,
         no_grad ? " }" : "");
  };
  if (is_indexed && kind == 7) {
    call("index_add_", fmt::format("0, {}, {}.expand({})", index.text, source.text, shape));
    x.index_add_(0, index.value, source.value.expand(shape));
  } else if (is_indexed) {
    call("index_put_", fmt::format("{{{}}}, {}", index.text, source.text));
    x.index_put_({index.value}, source.value);
  } else if (kind < 3) {
    call("copy_", source.text);
    x.copy_(source.value);
  } else if (kind == 3) {
    call("mul_", source.text);
    x.mul_(source.value);
  } else if (kind == 8) {
    call("zero_", "");
    x.zero_();
  } else {
    call("add_", source.text);
    x.add_(source.value);
  }
}

/// A forward pass through a layer, a backward pass and an update, with cuts anywhere between.
void Player::train(int depth) {
  const auto is_leaf = [](const Term& x) { return x.value.defined() && lazy::is_leaf(x.value); };
  Term x = variable();
  if (!is_leaf(x)) {
    x = expressions_.uploaded(expressions_.shape(), expressions_.dtype(Domain::Float));
    x = bind(term(x.value.requires_grad_(), "{}.requires_grad_()", x.text));
  }
  Term y = expressions_.derived(expressions_.view_of(x), depth / 2);
  if (depth > 0) y = expressions_.derived(expressions_.layer(y, depth - 2), depth - 2);
  if (dice_.one_in(3)) cut();

  if (dice_.one_in(6) && y.value.requires_grad()) {
    y = gradient_of(y, x);
    if (!y.value.defined()) return;
    y = term(y.value * x.value.sum(), "({} * {}.sum())", y.text, x.text);
  }
  backward(y);
  y = {};
  if (dice_.one_in(3)) cut();

  for (const Term& each : variables_) {
    if (dice_.one_in(2) || !is_leaf(each) || !each.value.grad().defined()) continue;
    note("{{ NoGradGuard guard; {0}.add_({0}.grad(), -0.25); }}", each.text);
    const NoGradGuard no_grad;
    each.value.add_(each.value.grad(), -0.25);
  }
  if (dice_.one_in(3) && x.value.grad().defined())
    bind(term(x.value.grad().detach(), "{}.grad().detach()", x.text));
}

/// Two steps of training through a function that is recorded once.
void Player::replay(int depth) {
  const Term given = expressions_.within(Domain::Float, expressions_.view_of(variable()));
  const Term start = expressions_.uploaded(given.value.sizes(), given.value.dtype());
  const std::vector inputs = {given.value.detach().clone(), start.value.requires_grad_()};
  const uint64_t seed = dice_.bits();
  std::string body;
  const auto function = [&](const std::vector<Tensor>& xw) {
    Dice dice(seed);
    const Term x = {.value = xw[0], .text = "x"};
    const Term w = {.value = xw[1], .text = "w"};
    Expressions inner = expressions_.within_function(dice, [&] { return dice.one_in(2) ? x : w; });
    const auto perhaps_dropped = [&](const Term& each) {
      const Term real = inner.within(Domain::Float, each);
      return dice.one_in(2) ? each : term(dropout(real.value, 0.5), "dropout({}, 0.5)", real.text);
    };
    const Term y =
        perhaps_dropped(inner.derived(perhaps_dropped(term(x.value * w.value, "(x * w)")), depth));
    body = y.text;
    return std::vector{y.value.clone()};
  };
  const nn::Replayed replayed(nn::Module(), function);
  for (int step = 0; step < 2; ++step) {
    const Tensor y = (mode_ == Mode::Run ? replayed(inputs) : function(inputs))[0];
    if (step == 0) note("x = {}, w = {}, f = Replayed({});", given.text, start.text, body);
    note("y = f(x, w);");

    const Tensor slope = randn(y.sizes()).to(y.dtype());
    if (y.requires_grad()) y.backward(slope);
    bind({.value = y.detach(), .text = "y.detach()"});
    if (const Tensor& w = inputs[1]; w.grad().defined()) {
      const NoGradGuard no_grad;
      w.add_(w.grad(), -0.25);
    }
    if (dice_.one_in(2)) cut();
  }
  bind({.value = inputs[1].detach(), .text = "trained(w)"});
}

/// An update through an index that is out of range. It must be reported, and change nothing.
void Player::misindex() {
  const Term target = expressions_.view_of(variable());
  const Tensor& x = target.value;
  if (!lazy::impl(x).layout.is_injective()) return;
  const bool is_replayed = dice_.one_in(2);
  note("add_by_a_bad_index({}, /*replayed=*/{});", target.text, is_replayed);
  const NoGradGuard no_grad;
  // This is a write to autograd, however early the other is refused.
  x.mul_(ones({}, x.dtype()));
  if (mode_ != Mode::Run) return;
  const auto look_up = [](const std::vector<Tensor>& given) {
    const Tensor& line = given[0];
    // Bounds do not show that this is the length, so the device has to find it out.
    const Tensor past_the_end = ((line == 0).to(kInt64) + (line != 0)) * line.numel();
    return std::vector{line.gather(0, past_the_end)};
  };
  try {
    const std::vector line = {x.reshape(-1)};
    x.add_((is_replayed ? nn::Replayed(nn::Module(), look_up)(line) : look_up(line))[0].view(
        x.sizes()));
    synchronize();
  } catch (const Error& error) {
    if (std::string_view(error.what()).find("out of range") == std::string_view::npos) throw;
    return;
  }
  fail("an index past the end was not reported");
}

void Player::communicate(int depth) {
  using enum distributed::ReduceOp;
  const Term x = expressions_.view_of(variable());
  const distributed::ReduceOp op = dice_.pick(std::array{Sum, Sum, Product, Min});
  const int64_t kind = lazy::impl(x.value).layout.is_injective() ? dice_.below(5) : dice_.below(2);
  if (kind == 0) {
    const Term y = expressions_.derived(x, depth - 1);
    bind(term(ranks().all_to_all(ranks().all_gather(y.value))[-1],
              "ranks.all_to_all(ranks.all_gather({}))[-1]", y.text));
  } else if (kind == 1) {
    const Dims pieces = graph::with_inserted(x.value.sizes(), 0, ranks().size());
    const Term y = expressions_.operand(x, pieces, depth - 1);
    bind(term(ranks().reduce_scatter(y.value, op), "ranks.reduce_scatter({}, ReduceOp({}))", y.text,
              fmt::underlying(op)));
  } else if (kind == 2) {
    note("ranks.broadcast({});", x.text);
    ranks().broadcast(x.value);
  } else {
    note("ranks.all_reduce({}, ReduceOp({}));", x.text, fmt::underlying(op));
    ranks().all_reduce(x.value, op);
  }
}

void Player::backward(const Term& y) {
  if (!y.value.requires_grad()) return;
  const bool retains = dice_.one_in(2);
  const Term start = dice_.one_in(4) ? Term{.text = "{}"}
                                     : expressions_.uploaded(y.value.sizes(), y.value.dtype());
  backward(y, start, retains);
}

/// Without a start, that of the sum. False if autograd refuses.
bool Player::backward(const Term& y, const Term& start, bool retains) {
  note("{}{}.backward({}, {});", y.text, start.value.defined() ? "" : ".sum()", start.text,
       retains);
  try {
    (start.value.defined() ? y.value : y.value.sum()).backward(start.value, retains);
    return true;
  } catch (const Error& error) {
    if (!is_refusal_of_backward(error.what())) throw;
    note("// {}", error.what());
    return false;
  }
}

/// It can be differentiated in turn. It is undefined if autograd refuses, or no path leads to `x`.
Term Player::gradient_of(const Term& y, const Term& x) {
  note("gradient = autograd::grad({{({}).sum()}}, {{{}}}, {{.create_graph = true}})[0];", y.text,
       x.text);
  try {
    return {.value = autograd::grad({y.value.sum()}, {x.value}, {.create_graph = true})[0],
            .text = "gradient"};
  } catch (const Error& error) {
    if (!is_refusal_of_backward(error.what())) throw;
    return {};
  }
}

void Player::cut() {
  note("mark_step();");
  if (mode_ == Mode::Run) mark_step();
}

void Player::read(const Term& x) {
  names_.push_back(fmt::format("read {}, of {}", names_.size(), x.text));
  note("read({});  // {}", x.text, names_.size() - 1);
  if (mode_ != Mode::Run) {
    kept_.push_back(x.value.detach().clone());
  } else if (graph::is_float(x.value.dtype())) {
    oracle::Value& words = readings_.emplace_back();
    for (const double real : x.value.to_vector<double>())
      words.push_back(std::bit_cast<graph::Word>(real));
  } else {
    readings_.push_back(x.value.to_vector<graph::Word>());
  }
}

void Player::read_and_drop_all() {
  for (const Term& x : variables_) {
    if (!x.value.defined()) continue;
    read(x);
    if (x.value.grad().defined()) read(term(x.value.grad(), "{}.grad()", x.text));
  }
  variables_ = {};
}

Term Player::variable() {
  const int64_t slot = dice_.below(std::ssize(variables_));
  // Whether or not the variable is there, the statement's later choices are the same.
  const Dice later(dice_.bits());
  if (!variables_[slot].value.defined())
    bind(slot, expressions_.fresh(expressions_.shape(), expressions_.dtype(Domain::Any)));
  dice_ = later;
  return variables_[slot];
}

Term Player::bind(int64_t slot, const Term& x) {
  note("v{} = {};", slot, x.text);
  return variables_[slot] = term(x.value, "v{}", slot);
}

Term Player::bind(const Term& x) { return bind(dice_.below(std::ssize(variables_)), x); }

}  // namespace tarry::test
