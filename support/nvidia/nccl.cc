#include "support/nvidia/nccl.h"

namespace tarry::nvidia {

const Nccl& nccl() {
  static const Nccl table;
  return table;
}

template <>
std::string name_of(Nccl::Status status) {
  return reinterpret_cast<const char* (*)(Nccl::Status)>(nccl().library.find("ncclGetErrorString"))(
      status);
}

}  // namespace tarry::nvidia
