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

!matrix = tensor<9x16xf32>

// CHECK-LABEL: @mixed_orders_stay
// CHECK: tarry.map add {{.*}} -> tensor<9x16xf32>
func.func @mixed_orders_stay(%a: tensor<16x9xf32>, %b: !matrix) -> !matrix {
  %0 = tarry.view %a <[9, 16] by [1, 9] at 0> : tensor<16x9xf32> -> !matrix
  %1 = tarry.map add %0, %b : (!matrix, !matrix) -> !matrix
  return %1 : !matrix
}

// CHECK-LABEL: @a_softmax_stays_in_rows
// CHECK: tarry.reduce max {{.*}} over 1 to 2 : tensor<9x16xf32>
// CHECK: tarry.map sub {{.*}} -> tensor<9x16xf32>
func.func @a_softmax_stays_in_rows(%a: tensor<16x9xf32>) -> !matrix {
  %0 = tarry.view %a <[9, 16] by [1, 9] at 0> : tensor<16x9xf32> -> !matrix
  %1 = tarry.reduce max %0 over 1 to 2 : !matrix -> tensor<9x1xf32>
  %2 = tarry.view %1 <[9, 16] by [1, 0] at 0> : tensor<9x1xf32> -> !matrix
  %3 = tarry.map sub %0, %2 : (!matrix, !matrix) -> !matrix
  return %3 : !matrix
}
