// RUN: tarry-opt %s --tarry-expand --tarry-simplify --tarry-materialize --tarry-fold-rounding \
// RUN:   | FileCheck %s

!h = tensor<32x32xbf16>
!f = tensor<32x32xf32>

// A transposed operand stays a view.
// CHECK-LABEL: @plain
// CHECK-NEXT: tarry.custom_call "matmul" %arg0 <[32, 32] by [1, 32] at 0>, {{.*}} -> tensor<32x32xbf16>
// CHECK-NEXT: return
func.func @plain(%x: !h) -> !h {
  %0 = tarry.view %x <[32, 32] by [1, 32] at 0> : !h -> !h
  %1 = tarry.matmul %0, %x : (!h, !h) -> !h
  return %1 : !h
}

// CHECK-LABEL: @a_bias_is_added_before_the_rounding
// CHECK-NEXT: %[[Y:.*]] = tarry.custom_call "matmul" {{.*}}, %arg1 <[32] by [1] at 0> {{.*}} -> tensor<32x32xbf16>
// CHECK-NEXT: tarry.map neg %[[Y]]
func.func @a_bias_is_added_before_the_rounding(%x: !h, %bias: tensor<32xbf16>) -> !h {
  %0 = tarry.matmul %x, %x : (!h, !h) -> !f
  %1 = tarry.view %bias <[32, 32] by [0, 1] at 0> : tensor<32xbf16> -> !h
  %2 = tarry.map convert %1 : (!h) -> !f
  %3 = tarry.map add %0, %2 : (!f, !f) -> !f
  %4 = tarry.map convert %3 : (!f) -> !h
  %5 = tarry.map neg %4 : (!h) -> !h
  return %5 : !h
}

// CHECK-LABEL: @a_gradient_goes_into_its_float32_buffer
// CHECK: %[[SUM:.*]] = tarry.custom_call "matmul" {{.*}} into %arg0 {{.*}} -> tensor<32x32xf32>
// CHECK-NEXT: return %[[SUM]]
func.func @a_gradient_goes_into_its_float32_buffer(%sum: !f {tarry.donor}, %x: !h)
    -> (!f {tarry.previous = 0}) {
  %0 = tarry.matmul %x, %x : (!h, !h) -> !h
  %1 = tarry.map convert %0 : (!h) -> !f
  %2 = tarry.map add %sum, %1 : (!f, !f) -> !f
  return %2 : !f
}

// CHECK-LABEL: @a_result_that_is_only_widened_is_still_rounded
// CHECK: -> tensor<32x32xbf16>
// CHECK-NEXT: tarry.map convert {{.*}} -> tensor<32x32xf32>
func.func @a_result_that_is_only_widened_is_still_rounded(%x: !h) -> !f {
  %0 = tarry.matmul %x, %x : (!h, !h) -> !h
  %1 = tarry.map convert %0 : (!h) -> !f
  return %1 : !f
}

// CHECK-LABEL: @widening_and_narrowing_cancel
// CHECK-NEXT: tarry.custom_call "matmul" %arg0 <[32, 32] by [1, 32] at 0>, %arg0
func.func @widening_and_narrowing_cancel(%x: !h) -> !h {
  %0 = tarry.map convert %x : (!h) -> !f
  %1 = tarry.view %0 <[32, 32] by [1, 32] at 0> : !f -> !f
  %2 = tarry.map convert %1 : (!f) -> !h
  %3 = tarry.matmul %2, %x : (!h, !h) -> !h
  return %3 : !h
}
