// RUN: tarry-opt %s --tarry-block-updates | FileCheck %s

!w = tensor<8192x512xf32>
!rows = tensor<4x512xf32>
!index = tensor<4x512xi64>

// CHECK-LABEL: @eight_blocks
// CHECK-COUNT-8: tarry.scatter add {{.*}} : tensor<1024x512xf32>
// CHECK-NOT: tarry.scatter
func.func @eight_blocks(%w: !w {tarry.donor}, %index: !index, %rows: !rows) -> (!w {tarry.previous = 0}) {
  %zeros = tarry.constant dense<0.0> : !w
  %g = tarry.scatter add %zeros[%index] along 0 with %rows : !w, !index, !rows
  %next = tarry.map sub %w, %g : (!w, !w) -> !w
  return %next : !w
}

// CHECK-LABEL: @a_gradient_that_is_kept_is_whole
// CHECK-NOT: 1024x512
// CHECK: return
func.func @a_gradient_that_is_kept_is_whole(%w: !w {tarry.donor}, %index: !index, %rows: !rows) -> (!w {tarry.previous = 0}, !w) {
  %zeros = tarry.constant dense<0.0> : !w
  %g = tarry.scatter add %zeros[%index] along 0 with %rows : !w, !index, !rows
  %next = tarry.map sub %w, %g : (!w, !w) -> !w
  return %next, %g : !w, !w
}

// CHECK-LABEL: @an_update_by_a_matmul_is_in_blocks
// CHECK-COUNT-8: tarry.matmul {{.*}} -> tensor<1024x512xf32>
func.func @an_update_by_a_matmul_is_in_blocks(%w: !w {tarry.donor}, %a: tensor<8192x4xf32>, %b: !rows) -> (!w {tarry.previous = 0}) {
  %g = tarry.matmul %a, %b : (tensor<8192x4xf32>, !rows) -> !w
  %next = tarry.map sub %w, %g : (!w, !w) -> !w
  return %next : !w
}

// CHECK-LABEL: @an_accumulation_is_left_to_add_in_place
// CHECK-NOT: 1024x512
// CHECK: return
func.func @an_accumulation_is_left_to_add_in_place(%sum: !w {tarry.donor}, %a: tensor<8192x4xf32>, %b: !rows) -> (!w {tarry.previous = 0}) {
  %g = tarry.matmul %a, %b : (tensor<8192x4xf32>, !rows) -> !w
  %next = tarry.map add %sum, %g : (!w, !w) -> !w
  return %next : !w
}

// CHECK-LABEL: @a_sum_that_a_matmul_cannot_add_into_is_in_blocks
// CHECK-COUNT-8: tarry.matmul {{.*}} -> tensor<1024x512xf32>
func.func @a_sum_that_a_matmul_cannot_add_into_is_in_blocks(%sum: tensor<8192x512xbf16> {tarry.donor}, %a: tensor<8192x4xf32>, %b: !rows) -> (tensor<8192x512xbf16> {tarry.previous = 0}) {
  %g = tarry.matmul %a, %b : (tensor<8192x4xf32>, !rows) -> !w
  %narrow = tarry.map convert %g : (!w) -> tensor<8192x512xbf16>
  %next = tarry.map add %sum, %narrow : (tensor<8192x512xbf16>, tensor<8192x512xbf16>) -> tensor<8192x512xbf16>
  return %next : tensor<8192x512xbf16>
}
