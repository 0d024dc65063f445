// RUN: tarry-opt %s --tarry-simplify | FileCheck %s

!row = tensor<4xf32>
!m = tensor<3x4xf32>

// CHECK-LABEL: @slices_that_are_apart_share_their_zeros
// CHECK-NEXT: %[[ZEROS:.*]] = tarry.constant
// CHECK-NEXT: %[[FIRST:.*]] = tarry.update %[[ZEROS]] <[4] by [1] at 0> with %arg0
// CHECK-NEXT: %[[BOTH:.*]] = tarry.update %[[FIRST]] <[4] by [1] at 8> with %arg1
// CHECK-NEXT: return %[[BOTH]]
func.func @slices_that_are_apart_share_their_zeros(%a: !row, %b: !row) -> !m {
  %zeros = tarry.constant dense<0.0> : !m
  %0 = tarry.update %zeros <[4] by [1] at 0> with %a : !m, !row
  %1 = tarry.update %zeros <[4] by [1] at 8> with %b : !m, !row
  %sum = tarry.map add %0, %1 : (!m, !m) -> !m
  return %sum : !m
}

// CHECK-LABEL: @slice_that_overlaps_is_added_where_it_lies
// CHECK: %[[FIRST:.*]] = tarry.update %{{.*}} with %arg0
// CHECK-NEXT: %[[EARLIER:.*]] = tarry.view %[[FIRST]] <[4] by [1] at 2>
// CHECK-NEXT: %[[TOTAL:.*]] = tarry.map add %[[EARLIER]], %arg1
// CHECK-NEXT: tarry.update %[[FIRST]] <[4] by [1] at 2> with %[[TOTAL]]
func.func @slice_that_overlaps_is_added_where_it_lies(%a: !row, %b: !row) -> !m {
  %zeros = tarry.constant dense<0.0> : !m
  %0 = tarry.update %zeros <[4] by [1] at 0> with %a : !m, !row
  %1 = tarry.update %zeros <[4] by [1] at 2> with %b : !m, !row
  %sum = tarry.map add %0, %1 : (!m, !m) -> !m
  return %sum : !m
}

// CHECK-LABEL: @sum_that_is_still_needed_is_not_overwritten
// CHECK: tarry.map add %arg0, %{{.*}} -> tensor<3x4xf32>
func.func @sum_that_is_still_needed_is_not_overwritten(%dense: !m, %a: !row) -> !m {
  %zeros = tarry.constant dense<0.0> : !m
  %0 = tarry.update %zeros <[4] by [1] at 0> with %a : !m, !row
  %sum = tarry.map add %dense, %0 : (!m, !m) -> !m
  return %sum : !m
}

// CHECK-LABEL: @slice_of_a_slice_is_one_update
// CHECK-NEXT: %[[ZEROS:.*]] = tarry.constant
// CHECK-NEXT: tarry.update %[[ZEROS]] <[2] by [4] at 5> with %arg0
// CHECK-NEXT: return
func.func @slice_of_a_slice_is_one_update(%a: tensor<2xf32>) -> !m {
  %few = tarry.constant dense<0.0> : tensor<3xf32>
  %column = tarry.update %few <[2] by [1] at 1> with %a : tensor<3xf32>, tensor<2xf32>
  %zeros = tarry.constant dense<0.0> : !m
  %0 = tarry.update %zeros <[3] by [4] at 1> with %column : !m, tensor<3xf32>
  return %0 : !m
}
