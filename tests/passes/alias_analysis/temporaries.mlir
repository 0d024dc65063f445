// RUN: tarry-opt %s --tarry-materialize --tarry-fuse --tarry-assign-buffers --tarry-check-plan \
// RUN:   | FileCheck %s

!m = tensor<4x4xf32>

// Each matrix is 64 bytes, and the arena aligns to 256.
// CHECK-LABEL: @arena_is_packed_by_live_range
// CHECK-SAME: tarry.arena_bytes = 512 :
// CHECK-NEXT: slot<arena [[FIRST:0|256]]>
// CHECK-NEXT: slot<arena {{0|256}}>
// CHECK-NEXT: slot<arena [[FIRST]]>
// CHECK-NEXT: slot<output 0>
func.func @arena_is_packed_by_live_range(%x: !m, %v: tensor<4x1xf32>) -> tensor<4x1xf32> {
  %0 = tarry.matmul %x, %x : (!m, !m) -> !m
  %1 = tarry.matmul %0, %x : (!m, !m) -> !m
  %2 = tarry.matmul %1, %x : (!m, !m) -> !m
  %3 = tarry.matmul %2, %v : (!m, tensor<4x1xf32>) -> tensor<4x1xf32>
  return %3 : tensor<4x1xf32>
}

// The last temporary is still read while the output is written.
// CHECK-LABEL: @peak_lies_in_an_output_that_comes_later
// CHECK-SAME: tarry.arena_bytes = 256 :
// CHECK-NEXT: slot<output 0>
// CHECK-NEXT: slot<output 0 at 256>
// CHECK-NEXT: slot<arena 0>
// CHECK-NEXT: slot<output 0>
func.func @peak_lies_in_an_output_that_comes_later(%x: !m, %w: tensor<4x20xf32>) -> tensor<4x20xf32> {
  %0 = tarry.matmul %x, %x : (!m, !m) -> !m
  %1 = tarry.matmul %0, %x : (!m, !m) -> !m
  %2 = tarry.matmul %0, %1 : (!m, !m) -> !m
  %3 = tarry.matmul %2, %w : (!m, tensor<4x20xf32>) -> tensor<4x20xf32>
  return %3 : tensor<4x20xf32>
}

// CHECK-LABEL: @temporary_overwrites_a_temporary
// CHECK-SAME: tarry.arena_bytes = 256 :
// CHECK-NEXT: tarry.custom_call "matmul" {{.*}}slot<arena 0>
// CHECK-NEXT: tarry.fusion {{.*}}slot<arena 0>
func.func @temporary_overwrites_a_temporary(%x: !m) -> !m {
  %0 = tarry.matmul %x, %x : (!m, !m) -> !m
  %1 = tarry.map tanh %0 : (!m) -> !m
  %2 = tarry.matmul %1, %x : (!m, !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: @temporary_lives_in_its_output
// CHECK-SAME: tarry.arena_bytes = 0 :
// CHECK-NEXT: tarry.custom_call "matmul" {{.*}}slot<output 0>
// CHECK-NEXT: tarry.fusion {{.*}}slot<output 0>
func.func @temporary_lives_in_its_output(%x: !m) -> !m {
  %0 = tarry.matmul %x, %x : (!m, !m) -> !m
  %1 = tarry.map tanh %0 : (!m) -> !m
  return %1 : !m
}

// CHECK-LABEL: @temporary_takes_a_leftover_donor_that_fits
// CHECK-SAME: tarry.arena_bytes = 0 :
// CHECK-NEXT: tarry.custom_call "matmul" {{.*}}slot<input 1>
// CHECK-NEXT: tarry.custom_call "matmul" {{.*}}slot<output 0>
func.func @temporary_takes_a_leftover_donor_that_fits(
    %small: tensor<4xf32> {tarry.donor}, %large: tensor<32xf32> {tarry.donor}, %x: !m) -> !m {
  %0 = tarry.matmul %x, %x : (!m, !m) -> !m
  %1 = tarry.matmul %0, %x : (!m, !m) -> !m
  return %1 : !m
}
