// A job for mpirun. With a fault's name, its last rank commits that fault. With a file's, it
// trains, and keeps a checkpoint there from which it goes on.

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <thread>

#include <fmt/format.h>

#include "tests/distributed/net.h"

namespace tarry::test {
namespace {

using namespace std::chrono_literals;
using distributed::ProcessGroup;

void commit(std::string fault) {
  if (fault == "gpu-never-joins" && std::string_view(std::getenv("OMPI_COMM_WORLD_RANK")) == "1")
    setenv("SIMULATED_GPU_NEVER_JOINS", "1", 1);
  const ProcessGroup group({.timeout = 3s});
  // By then the ranks have stopped comparing their collectives.
  if (constexpr std::string_view kLate = "late-"; fault.starts_with(kLate)) {
    fault.erase(0, kLate.size());
    for (int step = 0; step < 4; ++step) {
      group.all_reduce(ones({10}));
      mark_step();
    }
  }
  const bool is_last = group.rank() == group.size() - 1;
  if (is_last && fault == "gpu-dies") setenv("SIMULATED_GPU_DIES_IN_COLLECTIVE", "1", 1);
  const Tensor x = ones({is_last && fault == "size" ? 11 : 10});
  synchronize();
  if (is_last && fault == "dies") std::ignore = std::raise(SIGKILL);
  if (is_last && fault == "stalls") std::this_thread::sleep_for(6s);
  if (is_last && fault == "barrier") group.barrier();
  if (is_last && fault == "dropped") {
    const Tensor too_large = ones({int64_t{1} << 40});
    group.all_reduce(x * too_large[0]);
    try {
      mark_step();
    } catch (const Error& error) {
      fmt::print("{}\n", error.what());
    }
  }
  is_last&& fault == "other" ? group.broadcast(x) : group.all_reduce(x);
  if (is_last && fault == "exits") std::exit(0);
  fmt::print("rank {} has {}\n", group.rank(), x.sum().item<float>());
}

void train(const std::string& file, int64_t steps) {
  const ProcessGroup group;
  manual_seed(group.rank());
  Net net;
  optim::AdamW optimizer(net.parameters(), {.lr = 1e-2});
  int64_t done = 0;
  if (std::filesystem::exists(file)) {
    std::map<char, TensorMap> parts;
    for (const auto& [name, tensor] : load(file)) parts[name[0]][name.substr(1)] = tensor;
    net.load_state_dict(parts['m']);
    optimizer.load_state_dict(parts['o']);
    set_rng_state(parts['r'].at("")[group.rank()]);
    done = parts['s'].at("").item<int64_t>();
  }
  const distributed::DataParallel parallel(net, group);
  while (done < steps) {
    const Tensor x = randn({8, Net::kWidth});
    const Tensor loss = net.loss(x, x.slice(1, 0, 4).argmax(1), /*dropout_rate=*/0.1);
    loss.backward();
    parallel.average_gradients();
    optimizer.step();
    optimizer.zero_grad();
    TensorMap state = {{"r", group.all_gather(get_rng_state())}, {"s", tensor({++done})}};
    mark_step();
    if (group.rank() != 0) continue;
    fmt::print("step {} loss {}\n", done, loss.item<float>());
    std::fflush(stdout);
    for (const auto& [name, tensor] : net.state_dict()) state["m" + name] = tensor;
    for (const auto& [name, tensor] : optimizer.state_dict()) state["o" + name] = tensor;
    if (done % 3 == 0) save(state, file);
  }
  fmt::print("rank {} compiled {}\n", group.rank(), metrics::compile_count());
}

}  // namespace
}  // namespace tarry::test

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv, argv + argc);
  argc == 2 ? tarry::test::commit(words[1])
            : tarry::test::train(words.at(1), std::stoi(words.at(2)));
  return 0;
} catch (const std::exception& error) {
  fmt::print("error: {}\n", error.what());
  return 1;
}
