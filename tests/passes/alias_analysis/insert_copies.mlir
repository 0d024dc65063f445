// RUN: tarry-opt %s --tarry-materialize --tarry-fuse --tarry-insert-copies -o %t
// RUN: FileCheck %s --implicit-check-not=tarry.copy < %t

// No later stage may need another copy.
// RUN: tarry-opt %t --tarry-assign-buffers --tarry-check-plan -o /dev/null

!v = tensor<4xf32>
!m = tensor<4x4xf32>

// CHECK-LABEL: @dead_donor_needs_none
// CHECK-NEXT: into %arg0
func.func @dead_donor_needs_none(%sum: !m {tarry.donor}, %a: !m) -> !m {
  %0 = tarry.matmul %a, %a into %sum : (!m, !m, !m) -> !m
  return %0 : !m
}

// CHECK-LABEL: @reachable_base
// CHECK-NEXT: %[[COPY:.*]] = tarry.copy %arg0
// CHECK-NEXT: into %[[COPY]]
func.func @reachable_base(%sum: !m, %a: !m) -> !m {
  %0 = tarry.matmul %a, %a into %sum : (!m, !m, !m) -> !m
  return %0 : !m
}

// CHECK-LABEL: @only_the_last_tie_takes_the_base
// CHECK-NEXT: %[[COPY:.*]] = tarry.copy %arg0
// CHECK-NEXT: into %[[COPY]]
// CHECK-NEXT: into %arg0
func.func @only_the_last_tie_takes_the_base(%sum: !m {tarry.donor}, %a: !m) -> (!m, !m) {
  %0 = tarry.matmul %a, %a into %sum : (!m, !m, !m) -> !m
  %1 = tarry.matmul %a, %0 into %sum : (!m, !m, !m) -> !m
  return %0, %1 : !m, !m
}

// A library reads its operands in an order of its own.
// CHECK-LABEL: @base_is_also_a_factor
// CHECK-NEXT: %[[COPY:.*]] = tarry.copy %arg0
// CHECK-NEXT: tarry.custom_call "matmul" %arg0 {{.*}} into %[[COPY]]
func.func @base_is_also_a_factor(%sum: !m {tarry.donor}, %a: !m) -> !m {
  %0 = tarry.matmul %sum, %a into %sum : (!m, !m, !m) -> !m
  return %0 : !m
}

// CHECK-LABEL: @rows_apart_need_none
// CHECK-NEXT: tarry.fusion [4] ins(%arg0 : tensor<4x4xf32>) into(%arg0 :
func.func @rows_apart_need_none(%x: !m {tarry.donor}) -> (!m {tarry.previous = 0}) {
  %0 = tarry.view %x <[4] by [1] at 0> : !m -> !v
  %1 = tarry.update %x <[4] by [1] at 4> with %0 : !m, !v
  return %1 : !m
}

// CHECK-LABEL: @buffer_stays_with_its_storage
// CHECK: %[[COPY:.*]] = tarry.copy %arg0
// CHECK-NEXT: %[[OTHER:.*]] = tarry.custom_call "matmul" {{.*}} into %[[COPY]]
// CHECK-NEXT: %[[NEXT:.*]] = tarry.custom_call "matmul" %[[OTHER]]
// CHECK-NEXT: return %[[NEXT]], %[[OTHER]] :
func.func @buffer_stays_with_its_storage(%w: !m {tarry.donor}, %a: !m)
    -> (!m {tarry.previous = 0}, !m) {
  %other = tarry.matmul %a, %a into %w : (!m, !m, !m) -> !m
  %next = tarry.matmul %other, %a : (!m, !m) -> !m
  return %next, %other : !m, !m
}

// CHECK-LABEL: @output_is_copied_home_after_the_last_reader
// CHECK-NEXT: %[[NEXT:.*]] = tarry.custom_call "matmul"
// CHECK-NEXT: %[[BOTH:.*]] = tarry.custom_call "matmul" %arg0 <{{.*}}>, %[[NEXT]]
// CHECK-NEXT: %[[COPY:.*]] = tarry.copy %[[NEXT]]
// CHECK-NEXT: return %[[COPY]], %[[BOTH]] :
func.func @output_is_copied_home_after_the_last_reader(%w: !m {tarry.donor}, %a: !m)
    -> (!m {tarry.previous = 0}, !m) {
  %next = tarry.matmul %a, %a : (!m, !m) -> !m
  %both = tarry.matmul %w, %next : (!m, !m) -> !m
  return %next, %both : !m, !m
}

// CHECK-LABEL: @reachable_previous_value_needs_none
func.func @reachable_previous_value_needs_none(%w: !m) -> (!m {tarry.previous = 0}) {
  %0 = tarry.matmul %w, %w : (!m, !m) -> !m
  return %0 : !m
}
