// One case for each rule of kernels and of the ops in a body.
// RUN: tarry-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{a loop nest has positive extents}}
tarry.kernel @empty_extent 4x0 {
^bb0(%s: f32):
}

// -----

// expected-error @+1 {{[1, 0] is not a range of 2 axes}}
tarry.kernel @reversed_range 4x4 sequential [1, 0] {
^bb0(%s: f32):
}

// -----

// expected-error @+1 {{kernel: each extent that is not constant needs a leading i64 argument}}
tarry.kernel @too_few_extents ?x? {
^bb0(%n: i64):
}

// -----

// expected-error @+1 {{kernel: each extent that is not constant needs a leading i64 argument}}
tarry.kernel @extent_is_not_first ? {
^bb0(%s: f32, %n: i64):
}

// -----

// expected-error @+1 {{kernel: each argument is a flat array or a scalar}}
tarry.kernel @shaped_argument 4 {
^bb0(%x: tensor<4xf32>):
}

// -----

// expected-error @+1 {{a body holds only kernel ops and scalar maps and constants, got arith.negf}}
tarry.kernel @foreign_op 4 {
^bb0(%s: f32):
  %0 = arith.negf %s : f32
}

// -----

func.func @position_outside_a_body() {
  // expected-error @+1 {{expects parent op to be one of 'tarry.fusion, tarry.kernel'}}
  %0 = tarry.position [1] at 0
  return
}

// -----

tarry.kernel @position_strides 4x4 {
^bb0(%s: f32):
  // expected-error @+1 {{needs one stride for each of the 2 extents}}
  %0 = tarry.position [1] at 0
}

// -----

tarry.kernel @load_strides 4 {
^bb0(%x: tensor<?xf32>):
  // expected-error @+1 {{needs one stride for each of the 1 extents}}
  %0 = tarry.load %x [4, 1] at 0 : tensor<?xf32>
}

// -----

tarry.kernel @store_strides 2x2x2 {
^bb0(%s: f32, %x: tensor<?xf32>):
  // expected-error @+1 {{needs one stride for each of the 3 extents}}
  tarry.store %s to %x [1] at 0 : tensor<?xf32>
}

// -----

tarry.kernel @stride_operand_too_many 4 {
^bb0(%k: i64):
  // expected-error @+1 {{needs one operand for each stride that is not constant}}
  %0 = "tarry.position"(%k) <{static_strides = array<i64: 1>, offset = 0,
                              operandSegmentSizes = array<i32: 1, 0>}> : (i64) -> i64
}

// -----

func.func @dynamic_stride_in_a_fusion(%x: tensor<4xf32>) {
  %0 = tarry.fusion [4] ins(%x : tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<?xf32>, %out: tensor<?xf32>):
    %n = tarry.constant 4 : i64
    // expected-error @+1 {{needs constant strides in a fusion}}
    %e = tarry.load %in [%n] at 0 : tensor<?xf32>
  }
  return
}

// -----

tarry.kernel @load_of_another_dtype 4 {
^bb0(%x: tensor<?xf32>):
  // expected-error @+1 {{the element has the array's element type}}
  %0 = "tarry.load"(%x) <{static_strides = array<i64: 1>, offset = 0,
                          operandSegmentSizes = array<i32: 1, 0, 0, 0>}> : (tensor<?xf32>) -> i64
}

// -----

tarry.kernel @accumulate_without_a_range 4 {
^bb0(%s: f32):
  // expected-error @+1 {{needs sequential axes}}
  %0 = tarry.accumulate sum %s : f32
}

// -----

tarry.kernel @accumulate_by_a_map 4 sequential [0, 1] {
^bb0(%s: f32):
  // expected-error @+1 {{mul: not a reduction}}
  %0 = tarry.accumulate mul %s : f32
}

// -----

tarry.kernel @accumulate_of_bools 4 sequential [0, 1] {
^bb0(%s: i1):
  // expected-error @+1 {{sum: expected a numeric dtype, got bool}}
  %0 = tarry.accumulate sum %s : i1
}
