#pragma once

// Reads what the simulator needs from a cubin. Its machine code is never run.

#include <cstdint>
#include <string_view>

namespace simulator {

/// What the assembler gave each thread of a kernel.
struct KernelResources {
  int registers = 0;
  int local_bytes = 0;
};

class Cubin {
 public:
  static bool is_cubin(const void* image);
  /// The image must be a cubin, and must outlive this.
  explicit Cubin(const void* image) : image_(static_cast<const char*>(image)) {}

  /// 90 for sm_90.
  int sm() const;
  std::string_view bytes() const;
  uint64_t hash() const;
  KernelResources resources(std::string_view kernel) const;

 private:
  template <class T>
  T read(uint64_t offset) const;

  const char* image_;
};

}  // namespace simulator
