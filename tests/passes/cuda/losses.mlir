// REQUIRES: cuda
// RUN: tarry-opt %s --target=cuda --tarry-share-reductions --tarry-hoist-gathers --tarry-materialize \
// RUN:   --tarry-pad-rows | FileCheck %s

!scores = tensor<512x1001xf32>
!column = tensor<512x1xf32>

// CHECK-LABEL: @only_the_picked_elements_are_computed
// CHECK: %[[PICKED:.*]] = tarry.gather %arg0
// CHECK: tarry.map exp %[[PICKED]] : (tensor<512x1xf32>)
// CHECK: tarry.map where
func.func @only_the_picked_elements_are_computed(%x: !scores, %labels: tensor<512x1xi64>) -> !column {
  %0 = tarry.map exp %x : (!scores) -> !scores
  %1 = tarry.gather %0[%labels] along 1 : (!scores, tensor<512x1xi64>) -> !column
  return %1 : !column
}

// CHECK-LABEL: @an_output_is_picked_from_as_it_is
// CHECK: %[[ALL:.*]] = tarry.map exp
// CHECK: tarry.gather %[[ALL]]
func.func @an_output_is_picked_from_as_it_is(%x: !scores, %labels: tensor<512x1xi64>) -> (!scores, !column) {
  %0 = tarry.map exp %x : (!scores) -> !scores
  %1 = tarry.gather %0[%labels] along 1 : (!scores, tensor<512x1xi64>) -> !column
  return %0, %1 : !scores, !column
}

// CHECK-LABEL: @equal_sums_are_taken_once
// CHECK: %[[SUM:.*]] = tarry.reduce sum
// CHECK-NOT: tarry.reduce sum
// CHECK: tarry.reduce max
// CHECK: tarry.map add %[[SUM]], %[[SUM]]
func.func @equal_sums_are_taken_once(%x: !scores) -> (!column, !column) {
  %0 = tarry.map exp %x : (!scores) -> !scores
  %1 = tarry.reduce sum %0 over 1 to 2 : !scores -> !column
  %2 = tarry.map exp %x : (!scores) -> !scores
  %3 = tarry.reduce sum %2 over 1 to 2 : !scores -> !column
  %4 = tarry.reduce max %2 over 1 to 2 : !scores -> !column
  %5 = tarry.map add %1, %3 : (!column, !column) -> !column
  return %4, %5 : !column, !column
}

!logits = tensor<512x1001xbf16>
!hidden = tensor<512x64xbf16>

// CHECK-LABEL: @odd_rows_get_gaps
// CHECK: tarry.custom_call "matmul" {{.*}} -> tensor<512x1024xbf16>
// CHECK: tarry.view {{.*}} <[512, 1001] by [1024, 1] at 0>
// CHECK: %[[PADDED:.*]] = tarry.update {{.*}} <[512, 1001] by [1024, 1] at 0>
// CHECK: tarry.custom_call "matmul"{{.*}}%[[PADDED]] <[512, 1001] by [1024, 1] at 0>
func.func @odd_rows_get_gaps(%x: !hidden, %table: tensor<1001x64xbf16>) -> !hidden {
  %t = tarry.view %table <[64, 1001] by [1, 64] at 0> : tensor<1001x64xbf16> -> tensor<64x1001xbf16>
  %0 = tarry.matmul %x, %t : (!hidden, tensor<64x1001xbf16>) -> !logits
  %1 = tarry.map neg %0 : (!logits) -> !logits
  %2 = tarry.matmul %1, %table : (!logits, tensor<1001x64xbf16>) -> !hidden
  return %2 : !hidden
}

// CHECK-LABEL: @a_slice_is_not_worth_a_copy_of_all
// CHECK-NOT: tarry.update
// CHECK: return
func.func @a_slice_is_not_worth_a_copy_of_all(%all: tensor<4096x1001xbf16>, %table: tensor<1001x64xbf16>) -> !hidden {
  %0 = tarry.view %all <[512, 1001] by [1001, 1] at 0> : tensor<4096x1001xbf16> -> !logits
  %1 = tarry.matmul %0, %table : (!logits, tensor<1001x64xbf16>) -> !hidden
  return %1 : !hidden
}

// CHECK-LABEL: @a_biased_matmul_is_picked_from_once_it_is_rounded
// CHECK: %[[ROUNDED:.*]] = tarry.map convert
// CHECK: tarry.gather %[[ROUNDED]]
func.func @a_biased_matmul_is_picked_from_once_it_is_rounded(%x: !hidden, %w: tensor<64x64xbf16>, %bias: tensor<512x64xf32>, %labels: tensor<512x1xi64>) -> tensor<512x1xbf16> {
  %0 = tarry.matmul %x, %w : (!hidden, tensor<64x64xbf16>) -> tensor<512x64xf32>
  %1 = tarry.map add %0, %bias : (tensor<512x64xf32>, tensor<512x64xf32>) -> tensor<512x64xf32>
  %2 = tarry.map convert %1 : (tensor<512x64xf32>) -> !hidden
  %3 = tarry.gather %2[%labels] along 1 : (!hidden, tensor<512x1xi64>) -> tensor<512x1xbf16>
  return %3 : tensor<512x1xbf16>
}
