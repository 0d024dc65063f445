// RUN: tarry-opt %s --tarry-materialize | FileCheck %s

!m = tensor<256x256xf32>
!row = tensor<1x256xf32>
!half = tensor<128x256xf32>

// CHECK-LABEL: @row_that_outlasts_its_tensor_is_copied_once
// CHECK-NEXT: %[[H:.*]] = tarry.map tanh
// CHECK-NEXT: %[[ROW:.*]] = tarry.view %[[H]] <[1, 256] by [0, 1] at 0> plus %arg1
// CHECK-NEXT: %[[COPY:.*]] = tarry.map identity %[[ROW]]
// CHECK-NEXT: tarry.view %[[COPY]] <[256, 256] by [0, 1] at 0>
func.func @row_that_outlasts_its_tensor_is_copied_once(%x: !m, %at: i64) -> !m {
  %h = tarry.map tanh %x : (!m) -> !m
  %0 = tarry.matmul %h, %x : (!m, !m) -> !m
  %1 = tarry.matmul %0, %x : (!m, !m) -> !m
  %rows = tarry.view %h <[256, 256] by [0, 1] at 0> plus %at : !m -> !m
  %2 = tarry.map mul %1, %rows : (!m, !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: @row_that_is_read_next_is_not
// CHECK-NOT: identity
func.func @row_that_is_read_next_is_not(%x: !m) -> !row {
  %h = tarry.matmul %x, %x : (!m, !m) -> !m
  %row = tarry.view %h <[1, 256] by [256, 1] at 0> : !m -> !row
  %0 = tarry.matmul %row, %x : (!row, !m) -> !row
  return %0 : !row
}

// CHECK-LABEL: @nor_is_a_row_of_an_input_or_half_of_a_temporary
// CHECK-NOT: identity
func.func @nor_is_a_row_of_an_input_or_half_of_a_temporary(%x: !m) -> (!row, !half) {
  %h = tarry.map tanh %x : (!m) -> !m
  %0 = tarry.matmul %h, %x : (!m, !m) -> !m
  %1 = tarry.matmul %0, %0 : (!m, !m) -> !m
  %row = tarry.view %x <[1, 256] by [256, 1] at 0> : !m -> !row
  %2 = tarry.matmul %row, %1 : (!row, !m) -> !row
  %half = tarry.view %h <[128, 256] by [256, 1] at 0> : !m -> !half
  %3 = tarry.matmul %half, %1 : (!half, !m) -> !half
  return %2, %3 : !row, !half
}
