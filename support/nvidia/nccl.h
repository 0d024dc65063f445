#pragma once

#include <array>
#include <cstddef>

#include <cuda.h>

#include "support/nvidia/shared_library.h"

// NCCL is no part of the toolkit, so the little that Tarry needs of its header is restated here.

namespace tarry::nvidia {

/// All that Tarry calls in NCCL 2.
struct Nccl {
  enum class Status : int { Success };
  enum class Type : int {
    Int8 = 0,
    UInt8 = 1,
    Int32 = 2,
    Int64 = 4,
    Float16 = 6,
    Float32 = 7,
    Float64 = 8,
    BFloat16 = 9
  };
  enum class Reduction : int { Sum = 0, Product = 1, Max = 2, Min = 3 };
  struct Id {
    std::array<std::byte, 128> bytes;
  };
  using Ranks = void*;
  using Reduce = Status(const void* from, void* to, size_t count, Type, Reduction, Ranks, CUstream);

  SharedLibrary library{"libnccl.so.2", "NCCL, which carries a GPU's collectives,"};

  Function<Status(Id*)> get_id{library, "ncclGetUniqueId"};
  Function<Status(Ranks*, int size, Id, int rank)> join{library, "ncclCommInitRank"};
  Function<Status(Ranks)> destroy{library, "ncclCommDestroy"};
  Function<Status(Ranks)> abort{library, "ncclCommAbort"};
  Function<Status(Ranks, Status*)> get_error{library, "ncclCommGetAsyncError"};
  Function<Reduce> all_reduce{library, "ncclAllReduce"};
  Function<Reduce> reduce_scatter{library, "ncclReduceScatter"};
  Function<Status(const void* from, void* to, size_t count, Type, Ranks, CUstream)> all_gather{
      library, "ncclAllGather"};
  Function<Status(const void* from, void* to, size_t count, Type, int root, Ranks, CUstream)>
      broadcast{library, "ncclBroadcast"};
};

template <>
std::string name_of(Nccl::Status status);

/// Throws if there is none.
const Nccl& nccl();

}  // namespace tarry::nvidia
