// RUN: tarry-opt %s --tarry-materialize --tarry-fuse --tarry-assign-buffers --tarry-check-plan \
// RUN:   | FileCheck %s

!m = tensor<4x4xf32>

// CHECK-LABEL: @own_storage_comes_before_data_flow
// CHECK-SAME: %arg0: {{[^%]*}}<no_output_left>
// CHECK-SAME: %arg1: {{[^%]*}}<donated_to_itself>
// CHECK-NEXT: [#tarry.slot<input 1>]
func.func @own_storage_comes_before_data_flow(%x: !m {tarry.donor}, %y: !m {tarry.donor})
    -> (!m {tarry.previous = 1}) {
  %0 = tarry.map neg %x : (!m) -> !m
  return %0 : !m
}

// CHECK-LABEL: @data_flow_comes_before_size
// CHECK-SAME: %arg0: {{[^%]*}}<no_output_left>
// CHECK-SAME: %arg1: {{[^%]*}}<donated_by_data_flow>
// CHECK-NEXT: [#tarry.slot<input 1>]
func.func @data_flow_comes_before_size(%unused: !m {tarry.donor}, %x: !m {tarry.donor}) -> !m {
  %0 = tarry.map neg %x : (!m) -> !m
  return %0 : !m
}

// Bytes count, not shapes or dtypes.
// CHECK-LABEL: @by_size
// CHECK-SAME: %arg0: {{[^%]*}}<no_output_left>
// CHECK-SAME: %arg1: {{[^%]*}}<donated_by_size>
// CHECK-NEXT: [#tarry.slot<input 1>]
func.func @by_size(%larger: tensor<16xi64> {tarry.donor}, %equal: tensor<8xi64> {tarry.donor},
                   %x: !m) -> !m {
  %0 = tarry.map neg %x : (!m) -> !m
  return %0 : !m
}

// CHECK-LABEL: @not_a_donor
// CHECK-SAME: <still_reachable>
// CHECK-NEXT: [#tarry.slot<output 0>]
func.func @not_a_donor(%x: !m) -> (!m {tarry.previous = 0}) {
  %0 = tarry.map neg %x : (!m) -> !m
  return %0 : !m
}

// CHECK-LABEL: @turned_off
// CHECK-SAME: <donation_off>
// CHECK-NEXT: [#tarry.slot<output 0>]
func.func @turned_off(%x: !m {tarry.donor}) -> (!m {tarry.previous = 0})
    attributes {tarry.donation_off} {
  %0 = tarry.map neg %x : (!m) -> !m
  return %0 : !m
}

// CHECK-LABEL: @transposed_read
// CHECK-SAME: <would_need_copy>
// CHECK-NEXT: [#tarry.slot<output 0>]
func.func @transposed_read(%x: !m {tarry.donor}) -> !m {
  %0 = tarry.view %x <[4, 4] by [1, 4] at 0> : !m -> !m
  %1 = tarry.map neg %0 : (!m) -> !m
  return %1 : !m
}

// CHECK-LABEL: @factor_of_a_matmul
// CHECK-SAME: <would_need_copy>
// CHECK-NEXT: [#tarry.slot<output 0>]
func.func @factor_of_a_matmul(%x: !m {tarry.donor}, %w: !m) -> !m {
  %0 = tarry.matmul %x, %w : (!m, !m) -> !m
  return %0 : !m
}

// CHECK-LABEL: @source_of_a_gather
// CHECK-SAME: <would_need_copy>
// CHECK-NEXT: [#tarry.slot<output 0>]
func.func @source_of_a_gather(%x: !m {tarry.donor}, %i: tensor<4x4xi64>) -> !m {
  %0 = tarry.gather %x[%i] along 0 : (!m, tensor<4x4xi64>) -> !m
  return %0 : !m
}

// CHECK-LABEL: @one_donor_serves_one_output
// CHECK-NEXT: [#tarry.slot<input 0>, #tarry.slot<output 1>]
func.func @one_donor_serves_one_output(%x: !m {tarry.donor}) -> (!m, !m) {
  %0 = tarry.map sin %x : (!m) -> !m
  %1 = tarry.map cos %x : (!m) -> !m
  return %0, %1 : !m, !m
}
