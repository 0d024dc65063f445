// RUN: tarry-opt %s --tarry-materialize --tarry-fold-casts | FileCheck %s

!h = tensor<32x32xbf16>
!f = tensor<32x32xf32>

// CHECK-LABEL: @a_weight_is_rounded_as_it_is_read
// CHECK-NEXT: tarry.custom_call "matmul" %arg0 {{.*}}, %arg1 <[32, 32] by [1, 32] at 0> with {operands_as = "bfloat16"}
func.func @a_weight_is_rounded_as_it_is_read(%x: !h, %weight: !f) -> !h {
  %0 = tarry.map convert %weight : (!f) -> !h
  %1 = tarry.view %0 <[32, 32] by [1, 32] at 0> : !h -> !h
  %2 = tarry.matmul %x, %1 : (!h, !h) -> !h
  return %2 : !h
}

// CHECK-LABEL: @a_copy_that_is_stored_anyway_is_read
// CHECK-NEXT: %[[COPY:.*]] = tarry.map convert %arg1
// CHECK-NEXT: tarry.custom_call "matmul" %arg0 {{.*}}, %[[COPY]]
func.func @a_copy_that_is_stored_anyway_is_read(%x: !h, %weight: !f) -> (!h, !h) {
  %0 = tarry.map convert %weight : (!f) -> !h
  %1 = tarry.matmul %x, %0 : (!h, !h) -> !h
  return %0, %1 : !h, !h
}

// CHECK-LABEL: @a_gradient_is_rounded_and_written_in_float32
// CHECK-NEXT: tarry.custom_call "matmul" {{.*}} with {result_as = "bfloat16"} {{.*}} -> tensor<32x32xf32>
// CHECK-NEXT: return
func.func @a_gradient_is_rounded_and_written_in_float32(%x: !h) -> !f {
  %0 = tarry.matmul %x, %x : (!h, !h) -> !h
  %1 = tarry.map convert %0 : (!h) -> !f
  return %1 : !f
}
