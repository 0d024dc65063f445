// RUN: tarry-opt %s --tarry-choose-layouts | FileCheck %s

!image = tensor<2x8x5x6xf32>

// CHECK-LABEL: @an_input_keeps_its_channels_last
// CHECK: %[[SAME:.*]] = tarry.map neg {{.*}} -> tensor<2x30x8xf32>
// CHECK: tarry.reduce sum %[[SAME]] over 1 to 2
func.func @an_input_keeps_its_channels_last(%x: tensor<480xf32>) -> tensor<2x8x1x1xf32> {
  %0 = tarry.view %x <[2, 8, 5, 6] by [240, 1, 48, 8] at 0> : tensor<480xf32> -> !image
  %1 = tarry.map neg %0 : (!image) -> !image
  %2 = tarry.reduce sum %1 over 2 to 4 : !image -> tensor<2x8x1x1xf32>
  return %2 : tensor<2x8x1x1xf32>
}

// CHECK-LABEL: @a_groups_statistic_is_copied_for_each_channel
// CHECK: tarry.map identity {{.*}} -> tensor<2x1x2x4xf32>
// CHECK: tarry.map sub
func.func @a_groups_statistic_is_copied_for_each_channel(%x: tensor<480xf32>, %means: tensor<2x2xf32>)
    -> tensor<2x30x2x4xf32> {
  %0 = tarry.view %x <[2, 2, 4, 30] by [240, 4, 1, 8] at 0> : tensor<480xf32> -> tensor<2x2x4x30xf32>
  %1 = tarry.view %means <[2, 2, 4, 30] by [2, 1, 0, 0] at 0> : tensor<2x2xf32> -> tensor<2x2x4x30xf32>
  %2 = tarry.map sub %0, %1 : (tensor<2x2x4x30xf32>, tensor<2x2x4x30xf32>) -> tensor<2x2x4x30xf32>
  %3 = tarry.view %2 <[2, 30, 2, 4] by [240, 1, 120, 30] at 0> : tensor<2x2x4x30xf32> -> tensor<2x30x2x4xf32>
  return %3 : tensor<2x30x2x4xf32>
}

!matrix = tensor<9x16xf32>

// CHECK-LABEL: @a_transposed_result_is_made_in_its_own_order
// CHECK: tarry.map exp {{.*}} -> tensor<16x9xf32>
func.func @a_transposed_result_is_made_in_its_own_order(%a: tensor<16x9xf32>) -> tensor<16x9xf32> {
  %0 = tarry.view %a <[9, 16] by [1, 9] at 0> : tensor<16x9xf32> -> !matrix
  %1 = tarry.map exp %0 : (!matrix) -> !matrix
  %2 = tarry.view %1 <[16, 9] by [1, 16] at 0> : !matrix -> tensor<16x9xf32>
  return %2 : tensor<16x9xf32>
}

// In the input's order, the result would be stored and then transposed.
// CHECK-LABEL: @a_row_major_result_keeps_its_chain
// CHECK: tarry.map exp {{.*}} -> tensor<9x16xf32>
// CHECK: tarry.map neg {{.*}} -> tensor<9x16xf32>
func.func @a_row_major_result_keeps_its_chain(%a: tensor<16x9xf32>) -> !matrix {
  %0 = tarry.view %a <[9, 16] by [1, 9] at 0> : tensor<16x9xf32> -> !matrix
  %1 = tarry.map exp %0 : (!matrix) -> !matrix
  %2 = tarry.map neg %1 : (!matrix) -> !matrix
  return %2 : !matrix
}

!twice = tensor<2x8x5x6x2xf32>

// CHECK-LABEL: @repeated_pixels_keep_their_channels_last
// CHECK: %[[COPY:.*]] = tarry.map identity {{.*}} -> tensor<2x30x2x8xf32>
// CHECK: tarry.view %[[COPY]] <[2, 5, 12, 8] by [480, 96, 8, 1] at 0>
func.func @repeated_pixels_keep_their_channels_last(%x: tensor<480xf32>) -> tensor<2x5x12x8xf32> {
  %0 = tarry.view %x <[2, 8, 5, 6, 2] by [240, 1, 48, 8, 0] at 0> : tensor<480xf32> -> !twice
  %1 = tarry.view %0 <[2, 5, 12, 8] by [480, 12, 1, 60] at 0> : !twice -> tensor<2x5x12x8xf32>
  return %1 : tensor<2x5x12x8xf32>
}

// CHECK-LABEL: @repeated_pixels_are_copied_once_for_a_row_major_result
// CHECK-NOT: identity
// CHECK: return
func.func @repeated_pixels_are_copied_once_for_a_row_major_result(%x: tensor<480xf32>) -> tensor<2x8x5x12xf32> {
  %0 = tarry.view %x <[2, 8, 5, 6, 2] by [240, 1, 48, 8, 0] at 0> : tensor<480xf32> -> !twice
  %1 = tarry.view %0 <[2, 8, 5, 12] by [480, 60, 12, 1] at 0> : !twice -> tensor<2x8x5x12xf32>
  return %1 : tensor<2x8x5x12xf32>
}

// CHECK-LABEL: @flat_storage_takes_the_order_of_what_is_written_there
// CHECK: tarry.update {{.*}} : tensor<2x7x8x8xf32>
func.func @flat_storage_takes_the_order_of_what_is_written_there(%x: tensor<480xf32>) -> tensor<2x56x8xf32> {
  %0 = tarry.view %x <[2, 8, 5, 6] by [240, 1, 48, 8] at 0> : tensor<480xf32> -> !image
  %zeros = tarry.constant dense<0.0> : tensor<896xf32>
  %1 = tarry.update %zeros <[2, 8, 5, 6] by [448, 56, 8, 1] at 9> with %0 : tensor<896xf32>, !image
  %2 = tarry.view %1 <[2, 56, 8] by [448, 1, 56] at 0> : tensor<896xf32> -> tensor<2x56x8xf32>
  return %2 : tensor<2x56x8xf32>
}

// CHECK-LABEL: @shuffled_pixels_go_straight_to_channels_last
// CHECK: %[[FINER:.*]] = tarry.view %arg0 <[2, 5, 2, 6, 2, 2] by [240, 48, 2, 8, 1, 4] at 0>
// CHECK: %[[IMAGE:.*]] = tarry.view %[[FINER]] <[2, 2, 10, 12] by [240, 1, 24, 2] at 0>
// CHECK: tarry.convolution %[[IMAGE]]
func.func @shuffled_pixels_go_straight_to_channels_last(%x: tensor<480xf32>, %w: tensor<16x2x1x1xf32>)
    -> tensor<2x16x10x12xf32> {
  %0 = tarry.view %x <[2, 2, 5, 2, 6, 2] by [240, 4, 48, 2, 8, 1] at 0> : tensor<480xf32> -> tensor<2x2x5x2x6x2xf32>
  %1 = tarry.view %0 <[2, 2, 10, 12] by [240, 120, 12, 1] at 0> : tensor<2x2x5x2x6x2xf32> -> tensor<2x2x10x12xf32>
  %2 = tarry.convolution %1, %w with {dilation = array<i64: 1, 1>, padding = array<i64: 0, 0>, stride = array<i64: 1, 1>}
      : (tensor<2x2x10x12xf32>, tensor<16x2x1x1xf32>) -> tensor<2x16x10x12xf32>
  return %2 : tensor<2x16x10x12xf32>
}
