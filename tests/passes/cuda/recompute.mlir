// REQUIRES: cuda
// RUN: tarry-opt %s --target=cuda --tarry-materialize --tarry-fuse | FileCheck %s

!half = tensor<64x64xbf16>
!full = tensor<64x64xf32>

// Neither float32 value is stored for the second kernel, which starts again from %x.
// CHECK-LABEL: @a_formula_is_computed_again
// CHECK: tarry.fusion {{.*}} ins(%arg0 : tensor<64x64xbf16>) -> tensor<64x64xbf16> {
// CHECK: tarry.custom_call
// CHECK: tarry.fusion {{.*}} : tensor<64x64xbf16>, tensor<64x64xbf16>) -> tensor<64x64xf32> {
// CHECK: tarry.map tanh
func.func @a_formula_is_computed_again(%x: !half, %w: !half) -> !full {
  %wide = tarry.map convert %x : (!half) -> !full
  %t = tarry.map tanh %wide : (!full) -> !full
  %y = tarry.map convert %t : (!full) -> !half
  %z = tarry.matmul %y, %w : (!half, !half) -> !half
  %g = tarry.map convert %z : (!half) -> !full
  %0 = tarry.map mul %g, %t : (!full, !full) -> !full
  %1 = tarry.map mul %0, %wide : (!full, !full) -> !full
  return %1 : !full
}

// CHECK-LABEL: @a_value_that_is_smaller_than_its_operands_is_read
// CHECK: tarry.map add
// CHECK-NOT: tarry.map add
func.func @a_value_that_is_smaller_than_its_operands_is_read(%a: !full, %b: !full) -> !full {
  %sum = tarry.map add %a, %b : (!full, !full) -> !full
  %z = tarry.matmul %sum, %sum : (!full, !full) -> !full
  %0 = tarry.map mul %z, %sum : (!full, !full) -> !full
  return %0 : !full
}

// CHECK-LABEL: @an_overwritten_input_is_not_read_again
// CHECK: tarry.map tanh
// CHECK-NOT: tarry.map tanh
func.func @an_overwritten_input_is_not_read_again(%x: !half) -> (!half {tarry.previous = 0}, !full) {
  %wide = tarry.map convert %x : (!half) -> !full
  %t = tarry.map tanh %wide : (!full) -> !full
  %y = tarry.map convert %t : (!full) -> !half
  %z = tarry.matmul %y, %y : (!half, !half) -> !full
  %0 = tarry.map mul %z, %t : (!full, !full) -> !full
  return %y, %0 : !half, !full
}

// CHECK-LABEL: @gradients_are_added_up_in_one_kernel
// CHECK-COUNT-3: tarry.custom_call
// CHECK-NEXT: tarry.fusion
// CHECK-COUNT-3: tarry.map add
func.func @gradients_are_added_up_in_one_kernel(%x: !full, %a: !half, %b: !half) -> !full {
  %0 = tarry.matmul %a, %a : (!half, !half) -> !half
  %1 = tarry.map convert %0 : (!half) -> !full
  %2 = tarry.map add %x, %1 : (!full, !full) -> !full
  %3 = tarry.matmul %a, %b : (!half, !half) -> !half
  %4 = tarry.map convert %3 : (!half) -> !full
  %5 = tarry.map add %2, %4 : (!full, !full) -> !full
  %6 = tarry.matmul %b, %b : (!half, !half) -> !half
  %7 = tarry.map convert %6 : (!half) -> !full
  %8 = tarry.map add %5, %7 : (!full, !full) -> !full
  return %8 : !full
}

// CHECK-LABEL: @two_matmuls_share_one_conversion
// CHECK: tarry.fusion {{.*}} -> tensor<64x64xbf16> {
// CHECK-NOT: tarry.fusion
func.func @two_matmuls_share_one_conversion(%x: !full, %a: !half, %b: !half) -> (!half, !half) {
  %0 = tarry.map tanh %x : (!full) -> !full
  %1 = tarry.map convert %0 : (!full) -> !half
  %2 = tarry.matmul %1, %a : (!half, !half) -> !half
  %3 = tarry.map convert %0 : (!full) -> !half
  %4 = tarry.matmul %3, %b : (!half, !half) -> !half
  return %2, %4 : !half, !half
}
