// The promises of donation, through every stage. No step may appear that a check does not name.
// RUN: tarry-opt %s --tarry-simplify --tarry-materialize --tarry-fuse --tarry-schedule \
// RUN:   --tarry-insert-copies --tarry-assign-buffers --tarry-check-plan \
// RUN:   | FileCheck %s --implicit-check-not=tarry.slots

!m = tensor<8x8xf32>
!batch = tensor<2x8xf32>
!batch_t = tensor<8x2xf32>

// grad += a^T b
// CHECK-LABEL: @accumulate_gradient
// CHECK-SAME: donated_to_itself
// CHECK-SAME: tarry.arena_bytes = 0 :
// CHECK-NEXT: tarry.custom_call "matmul" %arg1 <[8, 2] by [1, 8] at 0>, %arg2 <[2, 8] by [8, 1] at 0> into %arg0
// CHECK-SAME: tarry.slots = [#tarry.slot<input 0>]
func.func @accumulate_gradient(%grad: !m {tarry.donor}, %a: !batch, %b: !batch)
    -> (!m {tarry.previous = 0}) {
  %at = tarry.view %a <[8, 2] by [1, 8] at 0> : !batch -> !batch_t
  %matmul = tarry.matmul %at, %b : (!batch_t, !batch) -> !m
  %sum = tarry.map add %grad, %matmul : (!m, !m) -> !m
  return %sum : !m
}

// grad += (a^T b)^T, as the backward of a linear layer records it.
// CHECK-LABEL: @accumulate_transposed_gradient
// CHECK-SAME: tarry.arena_bytes = 0 :
// CHECK-NEXT: tarry.custom_call "matmul" %arg2 <[8, 2] by [1, 8] at 0>, %arg1 <[2, 8] by [8, 1] at 0> into %arg0
// CHECK-SAME: tarry.slots = [#tarry.slot<input 0>]
func.func @accumulate_transposed_gradient(%grad: !m {tarry.donor}, %a: !batch, %b: !batch)
    -> (!m {tarry.previous = 0}) {
  %at = tarry.view %a <[8, 2] by [1, 8] at 0> : !batch -> !batch_t
  %matmul = tarry.matmul %at, %b : (!batch_t, !batch) -> !m
  %flipped = tarry.view %matmul <[8, 8] by [1, 8] at 0> : !m -> !m
  %sum = tarry.map add %grad, %flipped : (!m, !m) -> !m
  return %sum : !m
}

// CHECK-LABEL: @same_matmul_with_donation_off
// CHECK-NEXT: %[[COPY:.*]] = tarry.copy %arg0 {tarry.slots = [#tarry.slot<output 0>]}
// CHECK-NEXT: tarry.custom_call "matmul" {{.*}} into %[[COPY]] {tarry.slots = [#tarry.slot<output 0>]}
func.func @same_matmul_with_donation_off(%grad: !m {tarry.donor}, %a: !batch, %b: !batch)
    -> (!m {tarry.previous = 0}) attributes {tarry.donation_off} {
  %at = tarry.view %a <[8, 2] by [1, 8] at 0> : !batch -> !batch_t
  %matmul = tarry.matmul %at, %b : (!batch_t, !batch) -> !m
  %sum = tarry.map add %grad, %matmul : (!m, !m) -> !m
  return %sum : !m
}

// Each new value is computed from the other's buffer first, so data flow alone would cross them.
// CHECK-LABEL: @weight_and_moment_never_cross
// CHECK-SAME: <donated_to_itself>{{.*}}<donated_to_itself>{{.*}}<no_output_left>
// CHECK-NEXT: %[[NEW:.*]]:2 = tarry.fusion
// CHECK-SAME: tarry.slots = [#tarry.slot<input 1>, #tarry.slot<input 0>]
// CHECK: return %[[NEW]]#1, %[[NEW]]#0 :
func.func @weight_and_moment_never_cross(%w: !m {tarry.donor}, %moment: !m {tarry.donor},
                                         %grad: !m {tarry.donor})
    -> (!m {tarry.previous = 0}, !m {tarry.previous = 1}) {
  %decayed = tarry.map add %w, %grad : (!m, !m) -> !m
  %new_moment = tarry.map add %decayed, %moment : (!m, !m) -> !m
  %step = tarry.map mul %moment, %new_moment : (!m, !m) -> !m
  %new_w = tarry.map add %step, %w : (!m, !m) -> !m
  return %new_w, %new_moment : !m, !m
}

// w += w^T would read elements that it has already written.
// CHECK-LABEL: @transposed_read_forbids_in_place
// CHECK-NEXT: %[[SUM:.*]] = tarry.fusion {{.*}}tarry.slots = [#tarry.slot<arena 0>]
// CHECK: tarry.copy %[[SUM]] {tarry.slots = [#tarry.slot<input 0>]}
func.func @transposed_read_forbids_in_place(%w: !m {tarry.donor}) -> (!m {tarry.previous = 0}) {
  %t = tarry.view %w <[8, 8] by [1, 8] at 0> : !m -> !m
  %sum = tarry.map add %w, %t : (!m, !m) -> !m
  return %sum : !m
}

// CHECK-LABEL: @transposed_read_of_another_tensor
// CHECK-NEXT: tarry.fusion {{.*}}tarry.slots = [#tarry.slot<input 0>]
func.func @transposed_read_of_another_tensor(%w: !m {tarry.donor}, %x: !m)
    -> (!m {tarry.previous = 0}) {
  %t = tarry.view %x <[8, 8] by [1, 8] at 0> : !m -> !m
  %sum = tarry.map add %w, %t : (!m, !m) -> !m
  return %sum : !m
}

// CHECK-LABEL: @row_kernel_runs_in_place
// CHECK-NEXT: tarry.fusion [8, 8] sequential {{.*}}tarry.slots = [#tarry.slot<input 0>]
func.func @row_kernel_runs_in_place(%x: !m {tarry.donor}) -> !m {
  %sum = tarry.reduce sum %x over 1 to 2 : !m -> tensor<8x1xf32>
  %sums = tarry.view %sum <[8, 8] by [1, 0] at 0> : tensor<8x1xf32> -> !m
  %y = tarry.map div %x, %sums : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: @old_weight_is_read_before_its_update
// CHECK-NEXT: tarry.custom_call "matmul" {{.*}}tarry.slots = [#tarry.slot<output 1>]
// CHECK-NEXT: tarry.fusion {{.*}}tarry.slots = [#tarry.slot<input 0>]
func.func @old_weight_is_read_before_its_update(%w: !m {tarry.donor}, %x: !batch)
    -> (!m {tarry.previous = 0}, !batch) {
  %new = tarry.map neg %w : (!m) -> !m
  %y = tarry.matmul %x, %w : (!batch, !m) -> !batch
  return %new, %y : !m, !batch
}
