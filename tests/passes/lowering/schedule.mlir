// RUN: tarry-opt %s --tarry-materialize --tarry-schedule | FileCheck %s

!m = tensor<4x4xf32>

// CHECK-LABEL: @written_order_is_the_default
// CHECK-NEXT: tarry.custom_call "matmul" %arg1
// CHECK-NEXT: tarry.custom_call "matmul" %arg2
// CHECK-NEXT: tarry.custom_call "matmul" %arg0
func.func @written_order_is_the_default(%a: !m, %b: !m, %c: !m) -> (!m, !m, !m) {
  %0 = tarry.matmul %b, %b : (!m, !m) -> !m
  %1 = tarry.matmul %c, %c : (!m, !m) -> !m
  %2 = tarry.matmul %a, %a : (!m, !m) -> !m
  return %2, %1, %0 : !m, !m, !m
}

// CHECK-LABEL: @update_follows_its_gradient
// CHECK-NEXT: %[[G1:.*]] = tarry.custom_call "matmul" %arg2
// CHECK-NEXT: tarry.custom_call "matmul" %[[G1]] {{.*}} into %arg0
// CHECK-NEXT: %[[G2:.*]] = tarry.custom_call "matmul" %arg3
// CHECK-NEXT: tarry.custom_call "matmul" %[[G2]] {{.*}} into %arg1
func.func @update_follows_its_gradient(%w1: !m {tarry.donor}, %w2: !m {tarry.donor}, %a: !m, %b: !m)
    -> (!m, !m) {
  %g1 = tarry.matmul %a, %a : (!m, !m) -> !m
  %g2 = tarry.matmul %b, %b : (!m, !m) -> !m
  %0 = tarry.matmul %g1, %a into %w1 : (!m, !m, !m) -> !m
  %1 = tarry.matmul %g2, %b into %w2 : (!m, !m, !m) -> !m
  return %0, %1 : !m, !m
}

// CHECK-LABEL: @reader_comes_before_a_tie
// CHECK-NEXT: tarry.custom_call "matmul" %arg0
// CHECK-NEXT: tarry.custom_call "matmul" {{.*}} into %arg0
func.func @reader_comes_before_a_tie(%w: !m {tarry.donor}, %x: !m) -> (!m, !m) {
  %0 = tarry.matmul %x, %x into %w : (!m, !m, !m) -> !m
  %1 = tarry.matmul %w, %x : (!m, !m) -> !m
  return %0, %1 : !m, !m
}

// CHECK-LABEL: @reader_comes_before_the_next_value
// CHECK-NEXT: tarry.custom_call "matmul" %arg0
// CHECK-NEXT: tarry.copy %arg1
func.func @reader_comes_before_the_next_value(%w: !m {tarry.donor}, %x: !m)
    -> (!m {tarry.previous = 0}, !m) {
  %0 = tarry.copy %x : !m
  %1 = tarry.matmul %w, %x : (!m, !m) -> !m
  return %0, %1 : !m, !m
}

// Nothing but the flow of data says that the last output should take over the donor.
// CHECK-LABEL: @reader_comes_before_a_donation
// CHECK-NEXT: tarry.custom_call "matmul" %arg1 <{{.*}}>, %arg0
// CHECK-NEXT: tarry.copy %arg0
func.func @reader_comes_before_a_donation(%w: !m {tarry.donor}, %x: tensor<1x4xf32>)
    -> (tensor<1x4xf32>, !m) {
  %0 = tarry.copy %w : !m
  %1 = tarry.matmul %x, %w : (tensor<1x4xf32>, !m) -> tensor<1x4xf32>
  return %1, %0 : tensor<1x4xf32>, !m
}

// CHECK-LABEL: @data_comes_before_any_preference
// CHECK-NEXT: %[[NEW:.*]] = tarry.custom_call "matmul" {{.*}} into %arg0
// CHECK-NEXT: tarry.custom_call "matmul" %arg0 <{{.*}}>, %[[NEW]]
func.func @data_comes_before_any_preference(%w: !m {tarry.donor}, %x: !m) -> !m {
  %0 = tarry.matmul %x, %x into %w : (!m, !m, !m) -> !m
  %1 = tarry.matmul %w, %0 : (!m, !m) -> !m
  return %1 : !m
}
