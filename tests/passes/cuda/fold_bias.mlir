// REQUIRES: cuda
// RUN: tarry-opt %s --target=cuda --tarry-materialize --tarry-fuse --tarry-fold-bias | FileCheck %s

!m = tensor<8x8xf32>
!v = tensor<8xf32>

// CHECK-LABEL: @a_bias_alone_is_folded
// CHECK-NEXT: %[[Y:.*]] = tarry.custom_call "matmul" {{.*}}, %arg1 <[8] by [1] at 0> with {tf32 = true}
// CHECK-NEXT: return %[[Y]]
func.func @a_bias_alone_is_folded(%x: !m, %bias: !v) -> !m {
  %0 = tarry.matmul tf32 %x, %x : (!m, !m) -> !m
  %1 = tarry.view %bias <[8, 8] by [0, 1] at 0> : !v -> !m
  %2 = tarry.map add %1, %0 : (!m, !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: @one_along_the_columns_is_not
// CHECK: tarry.fusion
func.func @one_along_the_columns_is_not(%x: !m, %bias: !v) -> !m {
  %0 = tarry.matmul %x, %x : (!m, !m) -> !m
  %1 = tarry.view %bias <[8, 8] by [1, 0] at 0> : !v -> !m
  %2 = tarry.map add %0, %1 : (!m, !m) -> !m
  return %2 : !m
}

// A kernel runs there anyway, and adds the bias for nothing.
// CHECK-LABEL: @nor_one_before_an_activation
// CHECK: tarry.map add
func.func @nor_one_before_an_activation(%x: !m, %bias: !v) -> !m {
  %0 = tarry.matmul %x, %x : (!m, !m) -> !m
  %1 = tarry.view %bias <[8, 8] by [0, 1] at 0> : !v -> !m
  %2 = tarry.map add %0, %1 : (!m, !m) -> !m
  %3 = tarry.map tanh %2 : (!m) -> !m
  return %3 : !m
}

// CHECK-LABEL: @nor_one_whose_result_replaces_an_operand
// CHECK: tarry.fusion
func.func @nor_one_whose_result_replaces_an_operand(%x: !m {tarry.donor}, %bias: !v)
    -> (!m {tarry.previous = 0}) {
  %0 = tarry.matmul %x, %x : (!m, !m) -> !m
  %1 = tarry.view %bias <[8, 8] by [0, 1] at 0> : !v -> !m
  %2 = tarry.map add %0, %1 : (!m, !m) -> !m
  return %2 : !m
}
