// RUN: tarry-opt %s --target=cuda --tarry-simplify --tarry-materialize --tarry-fuse \
// RUN:   --tarry-join-column-sums --tarry-tile | FileCheck %s

!m = tensor<16384x768xf32>
!column = tensor<16384x1xf32>
!row = tensor<1x768xf32>

// CHECK-LABEL: @rows_leave_the_sums_of_their_strips
// CHECK: %[[ROWS:.*]]:2 = tarry.fusion [1024, 16, 768] sequential [2, 3]
// CHECK-SAME: lanes = 4, group = 64, rounds = 3>} -> tensor<16384x768xf32>, tensor<1024x768xf32>
// CHECK: tarry.accumulate sum across
// CHECK: tarry.fusion {{.*}} ins(%[[ROWS]]#1 : tensor<1024x768xf32>)
func.func @rows_leave_the_sums_of_their_strips(%x: !m) -> (!m, !row) {
  %0 = tarry.reduce max %x over 1 to 2 : !m -> !column
  %1 = tarry.view %0 <[16384, 768] by [1, 0] at 0> : !column -> !m
  %2 = tarry.map sub %x, %1 : (!m, !m) -> !m
  %3 = tarry.reduce sum %x over 0 to 1 : !m -> !row
  return %2, %3 : !m, !row
}

// The columns come first, as in RMS norm's backward pass, and still the sum goes with the rows.
// CHECK-LABEL: @a_shared_producer_goes_with_the_rows
// CHECK: tarry.fusion [3152, 16, 768] sequential [2, 3] {{.*}} -> tensor<50432x1xf32>, tensor<3152x768xf32> {
// CHECK: tarry.map add
// CHECK: tarry.accumulate sum across
func.func @a_shared_producer_goes_with_the_rows(%a: tensor<50432x768xf32>, %b: tensor<50432x768xf32>) -> (tensor<50432x1xf32>, !row) {
  %0 = tarry.map add %a, %b : (tensor<50432x768xf32>, tensor<50432x768xf32>) -> tensor<50432x768xf32>
  %1 = tarry.reduce sum %0 over 0 to 1 : tensor<50432x768xf32> -> !row
  %2 = tarry.reduce max %0 over 1 to 2 : tensor<50432x768xf32> -> tensor<50432x1xf32>
  return %2, %1 : tensor<50432x1xf32>, !row
}
