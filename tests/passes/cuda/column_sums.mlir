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
  %3 = tarry.reduce sum %2 over 0 to 1 : !m -> !row
  return %2, %3 : !m, !row
}
