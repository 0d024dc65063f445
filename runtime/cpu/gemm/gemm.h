#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include <oneapi/dnnl/dnnl.hpp>

#include "runtime/cpu/gemm/tiled_gemm.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/matmul_shape.h"

namespace tarry::runtime::cpu {

/// A float32 matmul of one shape, planned on oneDNN or in tiles of our own. It runs on one
/// thread at a time.
class Gemm {
 public:
  Gemm(int threads, const MatmulShape& shape);

  /// As a kernel's is counted.
  int64_t cost() const;
  int64_t workspace_bytes() const { return product_bytes() + workspace_bytes_; }
  bool wakes_openmp() const { return threads_ > 1 && path_ != Path::Tiles; }
  /// The thread pool must be OpenMP's if it wakes that.
  void run(const float* lhs, const float* rhs, float* result, std::byte* workspace,
           ThreadPool& pool) const;

 private:
  enum class Path : uint8_t { Tiny, Tiles, Sgemm, Primitive };

  /// One thread's part of a matrix, with no addresses yet.
  struct Share {
    int64_t top;
    int64_t left;
    TiledGemm matmul;
  };

  /// The start of the workspace, where a product that is added afterwards is made.
  int64_t product_bytes() const;
  void multiply(const float* lhs, const float* rhs, float* result, std::byte* workspace,
                ThreadPool& pool) const;
  Path path_for(const MatmulShape& shape) const;
  /// Whether the path finishes each sum before it adds it to the result. If not, a result that is
  /// much greater than the product would round each part of it.
  bool adds_once(const MatmulShape& shape) const;
  bool is_sliced() const;
  void run_tiny(tiles::Matrix lhs, tiles::Matrix rhs, float* result) const;
  void plan_primitive();
  void plan_tiles();
  Share share_at(int64_t number) const;
  void run_tiles(const float* lhs, const float* rhs, float* result, std::byte* workspace,
                 ThreadPool& pool) const;
  dnnl_status_t run_sgemm(tiles::Matrix lhs, tiles::Matrix rhs, float* result) const;
  void run_batch(const float* lhs, const float* rhs, float* result, ThreadPool& pool) const;

  graph::Layout lhs_batch_;
  graph::Layout rhs_batch_;
  graph::MatrixLayout lhs_;
  graph::MatrixLayout rhs_;
  int64_t rows_;
  int64_t columns_;
  int64_t depth_;
  Path path_;
  bool accumulate_;
  bool adds_afterwards_;
  int threads_;

  /// How many shares each matrix's rows and columns come in. Zero unless it runs in tiles.
  int64_t row_shares_ = 0;
  int64_t column_shares_ = 0;

  // Empty where oneDNN's plain sgemm is used instead.
  dnnl::matmul primitive_;
  dnnl::stream stream_;
  std::array<dnnl::memory, 4> memories_;
  int64_t workspace_bytes_ = 0;
};

}  // namespace tarry::runtime::cpu
