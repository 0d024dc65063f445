// RUN: tarry-opt %s --tarry-materialize --tarry-fuse --tarry-order-axes | FileCheck %s

// CHECK-LABEL: @short_rows_are_summed_side_by_side
// CHECK: tarry.fusion [3, 4096] sequential [0, 1]
// CHECK: tarry.load %{{.*}} [1, 3]
func.func @short_rows_are_summed_side_by_side(%x: tensor<4096x3xf32>) -> tensor<4096x1xf32> {
  %0 = tarry.reduce sum %x over 1 to 2 : tensor<4096x3xf32> -> tensor<4096x1xf32>
  return %0 : tensor<4096x1xf32>
}

// CHECK-LABEL: @long_rows_stay
// CHECK: tarry.fusion [4096, 64] sequential [1, 2]
func.func @long_rows_stay(%x: tensor<4096x64xf32>) -> tensor<4096x1xf32> {
  %0 = tarry.reduce sum %x over 1 to 2 : tensor<4096x64xf32> -> tensor<4096x1xf32>
  return %0 : tensor<4096x1xf32>
}

// Across the rows, each lane would look up an element of its own.
// CHECK-LABEL: @short_rows_are_looked_up_whole
// CHECK: tarry.fusion [4096, 6]
func.func @short_rows_are_looked_up_whole(%table: tensor<50x6xf32>, %i: tensor<4096xi64>) -> tensor<4096x6xf32> {
  %0 = tarry.view %i <[4096, 6] by [1, 0] at 0> : tensor<4096xi64> -> tensor<4096x6xi64>
  %1 = tarry.gather %table[%0] along 0 : (tensor<50x6xf32>, tensor<4096x6xi64>) -> tensor<4096x6xf32>
  return %1 : tensor<4096x6xf32>
}

// The samples share their indices, but each lane would then read and write a cache line of its own.
// CHECK-LABEL: @a_scatter_stays_along_its_rows
// CHECK: tarry.fusion [32, 16, 128] sequential [2, 3]
!scores = tensor<32x16x128xf32>
func.func @a_scatter_stays_along_its_rows(%base: !scores, %x: !scores, %i: tensor<16x128xi64>) -> !scores {
  %index = tarry.view %i <[32, 16, 128] by [0, 128, 1] at 0> : tensor<16x128xi64> -> tensor<32x16x128xi64>
  %values = tarry.map tanh %x : (!scores) -> !scores
  %0 = tarry.scatter add %base[%index] along 2 with %values : !scores, tensor<32x16x128xi64>, !scores
  return %0 : !scores
}
