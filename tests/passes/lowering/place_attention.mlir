// RUN: tarry-opt %s --tarry-place-attention --tarry-simplify --tarry-materialize | FileCheck %s

!heads = tensor<2x4x32x8xf32>

// CHECK-LABEL: @heads_side_by_side
// CHECK-NOT: tarry.map
// CHECK: %[[OUTPUT:.+]] = tarry.custom_call "attention"
// CHECK-SAME: as [#tarry.layout<[2, 4, 32, 8] by [1024, 8, 32, 1] at 0>
// CHECK-NEXT: return %[[OUTPUT]]
func.func @heads_side_by_side(%x: !heads, %real: tensor<f32>, %word: tensor<i64>) -> tensor<2x32x4x8xf32> {
  %0 = tarry.attention %x, %x, %x, %real, %real, %word, %word
      : (!heads, !heads, !heads, tensor<f32>, tensor<f32>, tensor<i64>, tensor<i64>) -> !heads
  %1 = tarry.view %0 <[2, 32, 4, 8] by [1024, 8, 256, 1] at 0> : !heads -> tensor<2x32x4x8xf32>
  return %1 : tensor<2x32x4x8xf32>
}

// The thunk writes only whole rows.
// CHECK-LABEL: @transposed_heads
// CHECK: tarry.custom_call "attention"
// CHECK: tarry.map identity
func.func @transposed_heads(%x: !heads, %real: tensor<f32>, %word: tensor<i64>) -> tensor<2x4x8x32xf32> {
  %0 = tarry.attention %x, %x, %x, %real, %real, %word, %word
      : (!heads, !heads, !heads, tensor<f32>, tensor<f32>, tensor<i64>, tensor<i64>) -> !heads
  %1 = tarry.view %0 <[2, 4, 8, 32] by [1024, 256, 1, 8] at 0> : !heads -> tensor<2x4x8x32xf32>
  return %1 : tensor<2x4x8x32xf32>
}
