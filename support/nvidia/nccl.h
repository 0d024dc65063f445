#pragma once

#include <array>
#include <climits>
#include <cstddef>

#include <cuda.h>

#include "support/nvidia/shared_library.h"

// NCCL is no part of the toolkit, so the little that Tarry needs of its header is restated here.

namespace tarry::nvidia {

/// All that Tarry calls in NCCL 2.
struct Nccl {
  enum class Status : int { Success = 0, InProgress = 7 };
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
  /// As of NCCL 2.18, from which later ones fill in their own defaults.
  struct Config {
    size_t size = sizeof(Config);
    unsigned magic = 0xcafebeef;
    unsigned version = 21800;
    int blocking = 0;
    std::array<int, 3> sizes_of_kernels = {INT_MIN, INT_MIN, INT_MIN};
    const char* network = nullptr;
    int shares_on_split = INT_MIN;
  };
  using Ranks = void*;
  using Reduce = Status(const void* from, void* to, size_t count, Type, Reduction, Ranks, CUstream);

  SharedLibrary library{"libnccl.so.2", "NCCL, which carries a GPU's collectives,"};

  Function<Status(Id*)> get_id{library, "ncclGetUniqueId"};
  Function<Status(Ranks*, int size, Id, int rank, Config*)> join{library, "ncclCommInitRankConfig"};
  Function<Status(Ranks)> finalize{library, "ncclCommFinalize"};
  Function<Status(Ranks)> destroy{library, "ncclCommDestroy"};
  Function<Status(Ranks)> abort{library, "ncclCommAbort"};
  Function<Status(Ranks, Status*)> get_error{library, "ncclCommGetAsyncError"};
  Function<Status()> start_group{library, "ncclGroupStart"};
  Function<Status()> end_group{library, "ncclGroupEnd"};
  Function<Status(const void* from, size_t count, Type, int peer, Ranks, CUstream)> send{
      library, "ncclSend"};
  Function<Status(void* to, size_t count, Type, int peer, Ranks, CUstream)> receive{library,
                                                                                    "ncclRecv"};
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
