#include "tests/unit/simulated_amx.h"

#include <array>
#include <bit>
#include <cmath>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include <ucontext.h>

namespace tarry::runtime::cpu {
namespace {

constexpr int kSide = 16;

void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "simulated AMX: %s\n", rule);
  std::abort();
}

float flushed(float x) { return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x; }

/// An instruction with a three-byte VEX prefix, from the map 0F38.
struct Instruction {
  enum Prefix : uint8_t { kNone, k66, kF3, kF2 };

  explicit Instruction(const greg_t* state) : end(std::bit_cast<const uint8_t*>(state[REG_RIP])) {
    require(end[0] == 0xC4 && (end[1] & 31) == 2, "an illegal instruction is not one of AMX");
    const int high_index = (end[1] & 64) == 0 ? 8 : 0;
    const int high_base = (end[1] & 32) == 0 ? 8 : 0;
    third = ~end[2] >> 3 & 15;
    prefix = end[2] & 3;
    opcode = end[3];
    const int mode = end[4] >> 6;
    first = end[4] >> 3 & 7;
    second = end[4] & 7;
    end += 5;
    if (mode == 3) return;

    constexpr std::array kRegisters = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                       REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                       REG_R12, REG_R13, REG_R14, REG_R15};
    int base = second;
    if (base == 4) {
      const int sib = *end++;
      const int index = (sib >> 3 & 7) + high_index;
      if (index != 4) stride = state[kRegisters[index]] << (sib >> 6);
      base = sib & 7;
    }
    require(mode != 0 || base != 5, "an address has no base register");
    address = std::bit_cast<std::byte*>(state[kRegisters[base + high_base]]);
    if (mode == 1) address += static_cast<int8_t>(*end++);
    if (mode == 2) {
      int32_t displacement = 0;
      std::memcpy(&displacement, end, sizeof displacement);
      address += displacement;
      end += sizeof displacement;
    }
  }

  const uint8_t* end;
  int prefix;
  int opcode;
  /// The registers that it names.
  int first;
  int second;
  int third;
  /// Null if it has no operand in memory.
  std::byte* address = nullptr;
  int64_t stride = 0;
};

class Registers {
 public:
  void run(const Instruction& it) {
    const auto is = [&](int prefix, int opcode) {
      return it.prefix == prefix && it.opcode == opcode;
    };
    if (is(Instruction::kNone, 0x49)) {
      *this = {};
      if (it.address != nullptr) configure(it.address + it.stride);
    } else if (is(Instruction::kF2, 0x49)) {
      square(it.first).units = {};
    } else if (is(Instruction::kF2, 0x4B) || is(Instruction::k66, 0x4B)) {
      Square& to = square(it.first);
      for (int row = 0; row < to.rows; ++row)
        std::memcpy(to.units[row].data(), it.address + row * it.stride, to.bytes);
    } else if (is(Instruction::kF3, 0x4B)) {
      const Square& from = square(it.first);
      for (int row = 0; row < from.rows; ++row)
        std::memcpy(it.address + row * it.stride, from.units[row].data(), from.bytes);
    } else {
      require(is(Instruction::kF3, 0x5C), "an instruction is not simulated");
      require(it.first != it.second && it.first != it.third && it.second != it.third,
              "a product names a register twice");
      multiply(square(it.first), square(it.second), square(it.third));
    }
  }

 private:
  struct Square {
    int rows = 0;
    int bytes = 0;
    std::array<std::array<uint32_t, kSide>, kSide> units{};
  };

  Square& square(int number) {
    require(number < 8 && squares_[number].rows > 0, "a register has no shape");
    return squares_[number];
  }

  void configure(const std::byte* address) {
    struct {
      std::array<uint8_t, 16> palette;
      std::array<uint16_t, 16> bytes;
      std::array<uint8_t, 16> rows;
    } given;
    std::memcpy(&given, address, sizeof given);
    require(given.palette == std::array<uint8_t, 16>{1}, "the palette is not the first");
    for (int i = 0; i < 16; ++i) {
      require(given.rows[i] <= (i < 8 ? kSide : 0) && given.bytes[i] <= 4 * kSide &&
                  (given.rows[i] == 0) == (given.bytes[i] == 0),
              "a register cannot have that shape");
      if (i < 8) squares_[i] = {.rows = given.rows[i], .bytes = given.bytes[i]};
    }
  }

  /// The even and the odd elements of the depth have sums of their own, which meet at the end.
  static void multiply(Square& sums, const Square& lhs, const Square& rhs) {
    require(sums.rows == lhs.rows && sums.bytes == rhs.bytes && lhs.bytes == 4 * rhs.rows,
            "the shapes of a product do not fit");
    const auto half = [](uint32_t unit, int which) {
      return flushed(std::bit_cast<float>(which == 0 ? unit << 16 : unit & 0xFFFF0000));
    };
    for (int row = 0; row < sums.rows; ++row) {
      std::array<std::array<float, kSide>, 2> parts{};
      for (int k = 0; k < rhs.rows; ++k) {
        for (int which = 0; which < 2; ++which) {
          const float factor = half(lhs.units[row][k], which);
          for (int i = 0; i < kSide; ++i)
            parts[which][i] = flushed(parts[which][i] + factor * half(rhs.units[k][i], which));
        }
      }
      for (int i = 0; i < kSide; ++i) {
        const float before = flushed(std::bit_cast<float>(sums.units[row][i]));
        sums.units[row][i] =
            std::bit_cast<uint32_t>(flushed(before + flushed(parts[0][i] + parts[1][i])));
      }
    }
  }

  std::array<Square, 8> squares_{};
};

void on_illegal_instruction(int, siginfo_t*, void* context) {
  static thread_local Registers registers;
  greg_t* const state = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const Instruction instruction(state);
  registers.run(instruction);
  state[REG_RIP] = std::bit_cast<greg_t>(instruction.end);
}

}  // namespace

void simulate_amx() {
  struct sigaction action{};
  action.sa_sigaction = on_illegal_instruction;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGILL, &action, nullptr);
}

/// LLVM calls this in place of AVX-512's instruction that rounds to bfloat16, which flushes
/// subnormals. The result lies in the low bits of a float's register.
extern "C" [[gnu::visibility("default")]] float __truncsfbf2(float x) {  // NOLINT: LLVM's name
  const auto bits = std::bit_cast<uint32_t>(flushed(x));
  return std::bit_cast<float>(std::isnan(x) ? bits >> 16 | 64
                                            : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

}  // namespace tarry::runtime::cpu
