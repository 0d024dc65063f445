// RUN: tarry-opt %s --tarry-simplify --tarry-materialize --tarry-fuse --tarry-schedule \
// RUN:   --tarry-insert-copies --tarry-assign-buffers --tarry-check-plan | FileCheck %s

!m = tensor<4x4xf32>

// CHECK-LABEL: @unused_and_equal_ones_stay
// CHECK-COUNT-2: tarry.collective "all_reduce"
func.func @unused_and_equal_ones_stay(%x: !m, %t: i64) {
  %0 = tarry.collective "all_reduce"(0) in %x tag %t : !m -> !m
  %1 = tarry.await %0 : !m
  %2 = tarry.collective "all_reduce"(0) in %x tag %t : !m -> !m
  %3 = tarry.await %2 : !m
  return
}

// CHECK-LABEL: @in_place_and_around_other_work
// CHECK-NEXT: tarry.collective "broadcast"(1) in %arg0 {{.*}}slot<input 0>
// CHECK-NEXT: tarry.custom_call "matmul"
// CHECK-NEXT: tarry.custom_call "matmul"
// CHECK-NEXT: tarry.await {{.*}}slot<input 0>
func.func @in_place_and_around_other_work(%x: !m {tarry.donor}, %y: !m, %t: i64)
    -> (!m {tarry.previous = 0}, !m, !m) {
  %before = tarry.matmul %y, %y : (!m, !m) -> !m
  %0 = tarry.collective "broadcast"(1) in %x tag %t : !m -> !m
  %1 = tarry.await %0 : !m
  %after = tarry.matmul %y, %y : (!m, !m) -> !m
  return %1, %before, %after : !m, !m, !m
}

// CHECK-LABEL: @a_ready_one_waits_its_turn
// CHECK-NEXT: tarry.custom_call "matmul"
// CHECK-NEXT: tarry.collective "all_reduce"
// CHECK-NEXT: tarry.collective "broadcast"
func.func @a_ready_one_waits_its_turn(%x: !m {tarry.donor}, %y: !m, %t: i64, %u: i64) -> (!m, !m) {
  %matmul = tarry.matmul %y, %y : (!m, !m) -> !m
  %0 = tarry.collective "all_reduce"(0) in %matmul tag %t : !m -> !m
  %1 = tarry.await %0 : !m
  %2 = tarry.collective "broadcast"(0) in %x tag %u : !m -> !m
  %3 = tarry.await %2 : !m
  return %1, %3 : !m, !m
}
