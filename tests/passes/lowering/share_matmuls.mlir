// RUN: tarry-opt %s --tarry-share-matmuls | FileCheck %s

!w = tensor<256x256xf32>
!x = tensor<32x256xf32>
!g = tensor<256x32xf32>

// CHECK-LABEL: @a_weight_is_transposed_once
// CHECK: %[[COPY:.*]] = tarry.map identity
// CHECK-COUNT-8: tarry.matmul %{{.*}}, %[[COPY]]
func.func @a_weight_is_transposed_once(%y0: !x, %weight: !w) -> !x {
  %t = tarry.view %weight <[256, 256] by [1, 256] at 0> : !w -> !w
  %y1 = tarry.matmul %y0, %t : (!x, !w) -> !x
  %y2 = tarry.matmul %y1, %t : (!x, !w) -> !x
  %y3 = tarry.matmul %y2, %t : (!x, !w) -> !x
  %y4 = tarry.matmul %y3, %t : (!x, !w) -> !x
  %y5 = tarry.matmul %y4, %t : (!x, !w) -> !x
  %y6 = tarry.matmul %y5, %t : (!x, !w) -> !x
  %y7 = tarry.matmul %y6, %t : (!x, !w) -> !x
  %y8 = tarry.matmul %y7, %t : (!x, !w) -> !x
  return %y8 : !x
}

// CHECK-LABEL: @terms_are_merged
// CHECK-NOT: tarry.matmul
// CHECK: tarry.matmul {{.*}} into %arg0 : (tensor<256x96xf32>, tensor<96x256xf32>
// CHECK-NEXT: return
func.func @terms_are_merged(%total: !w, %g: !g, %x: !x) -> !w {
  %0 = tarry.matmul %g, %x into %total : (!g, !x, !w) -> !w
  %1 = tarry.matmul %g, %x into %0 : (!g, !x, !w) -> !w
  %2 = tarry.matmul %g, %x into %1 : (!g, !x, !w) -> !w
  return %2 : !w
}

// CHECK-LABEL: @a_total_that_is_read_on_the_way_is_made
// CHECK-COUNT-3: tarry.matmul
func.func @a_total_that_is_read_on_the_way_is_made(%total: !w, %g: !g, %x: !x) -> (!w, !w) {
  %0 = tarry.matmul %g, %x into %total : (!g, !x, !w) -> !w
  %1 = tarry.matmul %g, %x into %0 : (!g, !x, !w) -> !w
  %2 = tarry.matmul %g, %x into %1 : (!g, !x, !w) -> !w
  return %1, %2 : !w, !w
}
