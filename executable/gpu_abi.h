#pragma once

#include <cstddef>
#include <cstdint>

// What the emitter and the launcher agree on.
//
// A kernel is `void name(const Word* table, uint32_t rows)`, over a grid of one axis. The table
// is in device memory, and each of its rows is one launch of the executable:
//
//   | its first block, and how many it has | its pieces | its arguments ... | padding |
//
// So a thousand independent launches of one kernel are one grid, and no address of a tensor is a
// kernel's parameter, which lets a captured step be replayed on other buffers. A launch's blocks
// take its pieces in turns.

namespace tarry::gpu {

inline constexpr int kWarpThreads = 32;
/// Unless a kernel asks for more.
inline constexpr int kBlockThreads = 256;

/// In a row's first word, the first block is the low half and the count the high one.
inline constexpr int kBlocksWord = 0;
inline constexpr int kPiecesWord = 1;
inline constexpr int kFirstArgumentWord = 2;

/// Rows have an even number of words, so that a thread reads two at a time.
constexpr int64_t row_words(size_t argument_count) {
  return kFirstArgumentWord + static_cast<int64_t>(argument_count + argument_count % 2);
}

}  // namespace tarry::gpu
