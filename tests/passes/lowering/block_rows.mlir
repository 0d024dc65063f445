// RUN: tarry-opt %s --tarry-block-rows --tarry-simplify | FileCheck %s

!x = tensor<1024x8xf32>
!w = tensor<8x4096xf32>
!logits = tensor<1024x4096xf32>

// CHECK-LABEL: @four_blocks_add_into_one_gradient
// CHECK-NOT: 1024x4096
// CHECK-COUNT-3: tarry.matmul {{.*}} into {{.*}} -> tensor<8x4096xf32>
// CHECK-NOT: 1024x4096
// CHECK: return
func.func @four_blocks_add_into_one_gradient(%x: !x, %w: !w) -> !w {
  %z = tarry.matmul %x, %w : (!x, !w) -> !logits
  %max = tarry.reduce max %z over 1 to 2 : !logits -> tensor<1024x1xf32>
  %each = tarry.view %max <[1024, 4096] by [1, 0] at 0> : tensor<1024x1xf32> -> !logits
  %g = tarry.map sub %z, %each : (!logits, !logits) -> !logits
  %xt = tarry.view %x <[8, 1024] by [1, 8] at 0> : !x -> tensor<8x1024xf32>
  %dw = tarry.matmul %xt, %g : (tensor<8x1024xf32>, !logits) -> !w
  return %dw : !w
}

// CHECK-LABEL: @an_output_stays_whole
// CHECK: tarry.matmul {{.*}} -> tensor<1024x4096xf32>
func.func @an_output_stays_whole(%x: !x, %w: !w) -> (!logits, tensor<1024x1xf32>) {
  %z = tarry.matmul %x, %w : (!x, !w) -> !logits
  %max = tarry.reduce max %z over 1 to 2 : !logits -> tensor<1024x1xf32>
  return %z, %max : !logits, tensor<1024x1xf32>
}
