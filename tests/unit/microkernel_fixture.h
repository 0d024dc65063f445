#pragma once

#include <bit>
#include <cstring>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/Host.h>

#include "lowering/targets/cpu/machine.h"
#include "lowering/targets/cpu/microkernels/generator.h"
#include "runtime/cpu/cpu_device.h"
#include "runtime/cpu/thunk.h"
#include "runtime/cpu/workspace.h"
#include "tests/unit/simulated_amx.h"

namespace tarry::runtime::cpu {

/// Memory that starts as NaNs of every dtype, and ends at a page that no access survives.
class Guarded {
 public:
  explicit Guarded(int64_t bytes) {
    constexpr int64_t kPage = 4096;
    const int64_t mapped = rounded_up(bytes, kPage) + kPage;
    pages_ = {static_cast<std::byte*>(mmap(nullptr, mapped, PROT_READ | PROT_WRITE,
                                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
              [mapped](std::byte* pages) { munmap(pages, mapped); }};
    std::byte* const guard = pages_.get() + mapped - kPage;
    mprotect(guard, kPage, PROT_NONE);
    data_ = static_cast<std::byte*>(std::memset(guard - bytes, 0xFF, bytes));
  }

  std::byte* data() const { return data_; }

 private:
  std::shared_ptr<std::byte> pages_;
  std::byte* data_;
};

/// One of a call's tensors.
struct Array {
  explicit Array(const graph::Call::Buffer& buffer)
      : dtype(graph::info(buffer.dtype)),
        layout(buffer.layout),
        memory(layout.span().end * dtype.bytes) {}

  /// In row-major order.
  template <typename Next>
  Array& fill(Next next) {
    graph::for_each_position(layout, [&](int64_t position) {
      dtype.store(memory.data() + position * dtype.bytes,
                  std::bit_cast<graph::Word>(static_cast<double>(next())));
    });
    return *this;
  }

  std::vector<double> values() const {
    std::vector<double> all;
    graph::for_each_position(layout, [&](int64_t position) {
      all.push_back(std::bit_cast<double>(dtype.load(memory.data() + position * dtype.bytes)));
    });
    return all;
  }

  graph::DtypeInfo dtype;
  graph::Layout layout;
  Guarded memory;
};

inline double rounded(double value, Dtype dtype) {
  return std::bit_cast<double>(graph::rounded(std::bit_cast<graph::Word>(value), dtype));
}

inline std::ostream& operator<<(std::ostream& out, const Width& width) { return out << width.name; }

inline constexpr Width kAmx = {"amx", "sapphirerapids", "amx-bf16"};
/// The same microkernels, with two of AVX2's registers for each vector.
inline constexpr Width kSimulatedAmx = {"simulated_amx", "x86-64-v3", "avx2"};

inline const auto kEveryWidth = [] {
  std::vector all(kWidths.begin(), kWidths.end());
  all.push_back({"avx512_bf16", "znver4", "avx512bf16"});
  all.push_back(llvm::sys::getHostCPUFeatures().lookup("amx-tile") ? kAmx : kSimulatedAmx);
  return testing::ValuesIn(all);
}();

/// Runs thunks on the microkernels of each kind of processor that this one can stand for.
class OnEachWidth : public testing::TestWithParam<Width> {
 protected:
  static constexpr int kThreads = 3;

  void SetUp() override {
    const char* const feature = GetParam().feature;
    if (feature != nullptr && !host_target().has_feature(feature))
      GTEST_SKIP() << "this processor has no " << feature;
    if (is_simulated()) simulate_amx();
  }

  static bool is_simulated() { return std::string_view(GetParam().name) == kSimulatedAmx.name; }

  static Target target() {
    return {.triple = host_target().triple,
            .processor = GetParam().processor,
            .features = is_simulated() ? "+amx-bf16" : ""};
  }

  static microkernels::VectorUnit unit() {
    const char* const processor = is_simulated() ? kAmx.processor : GetParam().processor;
    return lowering::cpu::Machine({.triple = target().triple, .processor = processor})
        .vector_unit();
  }

  static MicrokernelLibrary& library() {
    static Linker linker;
    static std::map<std::string, MicrokernelLibrary> libraries;
    if (const auto known = libraries.find(GetParam().name); known != libraries.end())
      return known->second;
    return libraries
        .try_emplace(GetParam().name, target(),
                     lowering::cpu::make_microkernel_generator(target(), unit()), linker)
        .first->second;
  }

  static ThreadPool& pool() {
    static ThreadPool threads(kThreads);
    return threads;
  }

  static std::unique_ptr<Thunk> prepare(const graph::Call& call, int threads = kThreads) {
    call.check();
    ThunkContext context{.threads = threads, .microkernels = library()};
    const ThunkKind* const kind = find_thunk(thunk_table(), {}, call);
    if (kind == nullptr) fail("no thunk takes the call");
    std::unique_ptr<Thunk> thunk = kind->prepare(call, context);
    library().link_wanted();
    return thunk;
  }

  /// Returns the last array's values.
  static std::vector<double> run(const graph::Call& call, std::span<const Array> arrays,
                                 int threads = kThreads) {
    const std::unique_ptr<Thunk> thunk = prepare(call, threads);
    std::vector<std::byte*> addresses;
    for (const Array& array : arrays) addresses.push_back(array.memory.data());
    thunk->run(addresses, Guarded(thunk->workspace_bytes()).data(), pool());
    return arrays.back().values();
  }
};

}  // namespace tarry::runtime::cpu
