// REQUIRES: cuda
// RUN: tarry-opt %s --tarry-expand --tarry-simplify | FileCheck %s --check-prefixes=CHECK,CPU
// RUN: tarry-opt %s --target=cuda --tarry-expand --tarry-simplify \
// RUN:   | FileCheck %s --check-prefixes=CHECK,GPU

// Under a causal mask, a block of queries meets only the keys up to its end.
// CHECK-LABEL: @causal
// CPU: tarry.attention
// GPU: tarry.matmul {{.*}} -> tensor<1x1x1x256x256xf32>
// GPU: tarry.matmul {{.*}} -> tensor<1x1x1x44x300xf32>
// GPU-NOT: tarry.attention
!x = tensor<1x1x300x8xf32>
func.func @causal(%x: !x, %real: tensor<f32>, %word: tensor<i64>) -> !x {
  %0 = tarry.attention %x, %x, %x, %real, %real, %word, %word {causal}
      : (!x, !x, !x, tensor<f32>, tensor<f32>, tensor<i64>, tensor<i64>) -> !x
  return %0 : !x
}

// CHECK-LABEL: @convolution
// CPU: tarry.convolution
// GPU: tarry.view {{.*}} <[3, 2, 5, 7] by [8, 1, 24, 1] at 0>
// GPU: tarry.matmul {{.*}} : (tensor<1x4x6xf32>, tensor<1x6x35xf32>)
func.func @convolution(%x: tensor<5x3x8xf32>, %w: tensor<4x3x2xf32>) -> tensor<5x4x7xf32> {
  %0 = tarry.convolution %x, %w
      with {stride = array<i64: 1>, padding = array<i64: 0>, dilation = array<i64: 1>}
      : (tensor<5x3x8xf32>, tensor<4x3x2xf32>) -> tensor<5x4x7xf32>
  return %0 : tensor<5x4x7xf32>
}

// CHECK-LABEL: @doubles
// CHECK: tarry.matmul {{.*}} -> tensor<4x4xf64>
!m = tensor<4x4xf64>
func.func @doubles(%x: !m) -> !m {
  %0 = tarry.matmul %x, %x : (!m, !m) -> !m
  return %0 : !m
}

// CHECK-LABEL: @integers
// CHECK: tarry.map mul {{.*}} -> tensor<1x4x4x4xi64>
// CHECK: tarry.reduce sum
!n = tensor<4x4xi64>
func.func @integers(%x: !n) -> !n {
  %0 = tarry.matmul %x, %x : (!n, !n) -> !n
  return %0 : !n
}

// CHECK-LABEL: @points_by_a_rotation
// CPU-NOT: tarry.matmul
// CPU: tarry.reduce sum
// GPU: tarry.matmul
!points = tensor<50000x3xf32>
func.func @points_by_a_rotation(%x: !points, %turn: tensor<3x3xf32>) -> !points {
  %0 = tarry.matmul %x, %turn : (!points, tensor<3x3xf32>) -> !points
  return %0 : !points
}
