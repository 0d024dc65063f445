// One case for each rule of the steps.
// RUN: tarry-opt %s --split-input-file --verify-diagnostics

func.func @matmul_call_past_the_end(%x: tensor<16xf32>) {
  // expected-error @+1 {{sizes [2, 2] with strides [2, 1] at offset 13 reach outside 16 elements}}
  %0 = tarry.custom_call "matmul" %x <[2, 2] by [2, 1] at 13>, %x <[2, 2] by [2, 1] at 0>
      : (tensor<16xf32>, tensor<16xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @call_with_an_unknown_option(%x: tensor<16xf32>) {
  // expected-error @+1 {{matmul: there is no attribute 'causal'}}
  %0 = tarry.custom_call "matmul" %x <[2, 2] by [2, 1] at 0>, %x <[2, 2] by [2, 1] at 0> with {causal = true}
      : (tensor<16xf32>, tensor<16xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @call_with_a_result_layout_that_leaves_gaps(%x: tensor<16xf32>) {
  // expected-error @+1 {{a result of sizes [2, 2] and strides [1, 1] overlaps itself}}
  %0 = tarry.custom_call "matmul" %x <[2, 2] by [2, 1] at 0>, %x <[2, 2] by [2, 1] at 0> as [#tarry.layout<[2, 2] by [1, 1] at 0>]
      : (tensor<16xf32>, tensor<16xf32>) -> tensor<5xf32>
  return
}

// -----

func.func @call_with_a_narrow_accumulator(%x: tensor<4xbf16>) {
  // expected-error @+1 {{bfloat16 accumulates in float32, got bfloat16}}
  %0 = tarry.custom_call "matmul" %x <[2, 2] by [2, 1] at 0>, %x <[2, 2] by [2, 1] at 0> with {accumulator = "bfloat16"}
      : (tensor<4xbf16>, tensor<4xbf16>) -> tensor<2x2xbf16>
  return
}

// -----

func.func @call_with_another_dtype(%x: tensor<4xbf16>) {
  // expected-error @+1 {{operands of bfloat16 cannot give a result of float16}}
  %0 = tarry.custom_call "matmul" %x <[2, 2] by [2, 1] at 0>, %x <[2, 2] by [2, 1] at 0>
      : (tensor<4xbf16>, tensor<4xbf16>) -> tensor<2x2xf16>
  return
}

// -----

func.func @matmul_call_inner_sizes(%x: tensor<16xf32>) {
  // expected-error @+1 {{matmul: the inner sizes differ: [2, 3] by [2, 2]}}
  %0 = tarry.custom_call "matmul" %x <[2, 3] by [3, 1] at 0>, %x <[2, 2] by [2, 1] at 0>
      : (tensor<16xf32>, tensor<16xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @matmul_call_result(%x: tensor<16xf32>) {
  // expected-error @+1 {{the result must be float32[2, 2], got float32[5]}}
  %0 = tarry.custom_call "matmul" %x <[2, 2] by [2, 1] at 0>, %x <[2, 2] by [2, 1] at 0>
      : (tensor<16xf32>, tensor<16xf32>) -> tensor<5xf32>
  return
}

// -----

func.func @matmul_call_bias(%x: tensor<16xf32>, %bias: tensor<1xf32>) {
  // expected-error @+1 {{the bias must be float32[2], got float32[1]}}
  %0 = tarry.custom_call "matmul" %x <[2, 2] by [2, 1] at 0>, %x <[2, 2] by [2, 1] at 0>, %bias <[1] by [1] at 0>
      : (tensor<16xf32>, tensor<16xf32>, tensor<1xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @matmul_call_base(%x: tensor<16xf32>, %c: tensor<8xf32>) {
  // expected-error @+1 {{a result of float32[2, 2] cannot take over float32[8]}}
  %0 = tarry.custom_call "matmul" %x <[2, 2] by [2, 1] at 0>, %x <[2, 2] by [2, 1] at 0> into %c
      : (tensor<16xf32>, tensor<16xf32>, tensor<8xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @copy_to_another_shape(%x: tensor<4xf32>) {
  // expected-error @+1 {{all of {source, result} have same type}}
  %0 = "tarry.copy"(%x) : (tensor<4xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @no_extents(%x: tensor<4xf32>) {
  // expected-error @+1 {{a loop nest has 1 to 8 extents, got 0}}
  %0 = tarry.fusion [] ins(%x : tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<?xf32>, %out: tensor<?xf32>):
  }
  return
}

// -----

func.func @nine_extents(%x: tensor<4xf32>) {
  // expected-error @+1 {{a loop nest has 1 to 8 extents, got 9}}
  %0 = tarry.fusion [1, 1, 1, 1, 1, 1, 1, 1, 4] ins(%x : tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<?xf32>, %out: tensor<?xf32>):
  }
  return
}

// -----

func.func @empty_extent(%x: tensor<4xf32>) {
  // expected-error @+1 {{a loop nest has positive extents}}
  %0 = tarry.fusion [0] ins(%x : tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<?xf32>, %out: tensor<?xf32>):
  }
  return
}

// -----

func.func @dynamic_extent(%x: tensor<4xf32>) {
  // expected-error @+1 {{fusion: the extents must be constant}}
  %0 = tarry.fusion [-9223372036854775808] ins(%x : tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<?xf32>, %out: tensor<?xf32>):
  }
  return
}

// -----

func.func @sequential_past_the_last_axis(%x: tensor<4xf32>) {
  // expected-error @+1 {{[0, 2] is not a range of 1 axes}}
  %0 = tarry.fusion [4] sequential [0, 2] ins(%x : tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<?xf32>, %out: tensor<?xf32>):
  }
  return
}

// -----

func.func @sequential_without_an_end(%x: tensor<4xf32>) {
  // expected-error @+1 {{[0] is not a range of 1 axes}}
  %0 = tarry.fusion [4] sequential [0] ins(%x : tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<?xf32>, %out: tensor<?xf32>):
  }
  return
}

// -----

func.func @base_without_a_tie(%x: tensor<4xf32>) {
  // expected-error @+1 {{fusion: each base is tied to one result}}
  %0 = tarry.fusion [4] ins() into(%x, %x : tensor<4xf32>, tensor<4xf32>) as [0] -> tensor<4xf32> {
  ^bb0(%out: tensor<?xf32>):
  }
  return
}

// -----

func.func @tie_to_no_result(%x: tensor<4xf32>) {
  // expected-error @+1 {{fusion: result 1 is missing or tied twice}}
  %0 = tarry.fusion [4] ins() into(%x : tensor<4xf32>) as [1] -> tensor<4xf32> {
  ^bb0(%out: tensor<?xf32>):
  }
  return
}

// -----

func.func @two_ties_to_one_result(%x: tensor<4xf32>) {
  // expected-error @+1 {{fusion: result 0 is missing or tied twice}}
  %0 = tarry.fusion [4] ins() into(%x, %x : tensor<4xf32>, tensor<4xf32>) as [0, 0]
      -> tensor<4xf32> {
  ^bb0(%out: tensor<?xf32>):
  }
  return
}

// -----

func.func @tie_to_another_dtype(%x: tensor<4xf32>) {
  // expected-error @+1 {{a result of int64[4] cannot take over float32[4]}}
  %0 = tarry.fusion [4] ins() into(%x : tensor<4xf32>) as [0] -> tensor<4xi64> {
  ^bb0(%out: tensor<?xi64>):
  }
  return
}

// -----

func.func @body_without_its_result(%x: tensor<4xf32>) {
  // expected-error @+1 {{fusion: the body's arguments must be the inputs, then the results}}
  %0 = tarry.fusion [4] ins(%x : tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<?xf32>):
  }
  return
}

// -----

func.func @foreign_op_in_the_body(%x: tensor<4xf32>) {
  // expected-error @+1 {{only kernel ops and scalar maps and constants, got arith.constant}}
  %0 = tarry.fusion [4] ins(%x : tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<?xf32>, %out: tensor<?xf32>):
    %e = arith.constant 1.0 : f32
    tarry.store %e to %out [1] at 0 : tensor<?xf32>
  }
  return
}

// -----

func.func @tensor_in_the_body(%x: tensor<4xf32>) {
  // expected-error @+1 {{only kernel ops and scalar maps and constants, got tarry.constant}}
  %0 = tarry.fusion [4] ins(%x : tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<?xf32>, %out: tensor<?xf32>):
    %t = tarry.constant dense<1.0> : tensor<4xf32>
  }
  return
}

// -----

func.func @store_to_an_input(%x: tensor<4xf32>) {
  // expected-error @+1 {{fusion: inputs are only loaded and results only stored}}
  %0 = tarry.fusion [4] ins(%x : tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<?xf32>, %out: tensor<?xf32>):
    %e = tarry.load %in [1] at 0 : tensor<?xf32>
    tarry.store %e to %in [1] at 0 : tensor<?xf32>
  }
  return
}

// -----

func.func @load_from_a_result(%x: tensor<4xf32>) {
  // expected-error @+1 {{fusion: inputs are only loaded and results only stored}}
  %0 = tarry.fusion [4] ins(%x : tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<?xf32>, %out: tensor<?xf32>):
    %e = tarry.load %out [1] at 0 : tensor<?xf32>
    tarry.store %e to %out [1] at 0 : tensor<?xf32>
  }
  return
}

// -----

func.func @result_never_stored(%x: tensor<4xf32>) {
  // expected-error @+1 {{fusion: result 0 is never stored}}
  %0 = tarry.fusion [4] ins(%x : tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<?xf32>, %out: tensor<?xf32>):
    %e = tarry.load %in [1] at 0 : tensor<?xf32>
  }
  return
}

// -----

func.func @load_past_the_end(%x: tensor<4xf32>) {
  // expected-error @+1 {{sizes [4] with strides [1] at offset 1 reach outside 4 elements}}
  %0 = tarry.fusion [4] ins(%x : tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<?xf32>, %out: tensor<?xf32>):
    %e = tarry.load %in [1] at 1 : tensor<?xf32>
    tarry.store %e to %out [1] at 0 : tensor<?xf32>
  }
  return
}

// -----

func.func @store_past_the_end(%x: tensor<4xf32>) {
  // expected-error @+1 {{sizes [4] with strides [2] at offset 0 reach outside 4 elements}}
  %0 = tarry.fusion [4] ins(%x : tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<?xf32>, %out: tensor<?xf32>):
    %e = tarry.load %in [1] at 0 : tensor<?xf32>
    tarry.store %e to %out [2] at 0 : tensor<?xf32>
  }
  return
}

// -----

func.func @racing_stores(%x: tensor<4xf32>) {
  // expected-error @+1 {{fusion: strides [0] store an element twice}}
  %0 = tarry.fusion [4] ins(%x : tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<?xf32>, %out: tensor<?xf32>):
    %e = tarry.load %in [1] at 0 : tensor<?xf32>
    tarry.store %e to %out [0] at 0 : tensor<?xf32>
  }
  return
}

// -----

func.func @launch_of_no_kernel() {
  // expected-error @+1 {{names no kernel: @missing}}
  %0 = tarry.launch @missing [] ins() -> tensor<4xf32>
  return
}

// -----

func.func @convolution_output(%x: tensor<1x1x8xf32>, %w: tensor<1x1x2xf32>) {
  // expected-error @+1 {{convolution: the output must be [1, 1, 7], got [1, 1, 8]}}
  %0 = tarry.convolution %x, %w
      with {stride = array<i64: 1>, padding = array<i64: 0>, dilation = array<i64: 1>}
      : (tensor<1x1x8xf32>, tensor<1x1x2xf32>) -> tensor<1x1x8xf32>
  return
}

// -----

func.func @convolution_form(%x: tensor<1x1x8xf32>, %w: tensor<1x1x2xf32>) {
  // expected-error @+1 {{convolution: the stride is 1 or 1 sizes, got []}}
  %0 = tarry.convolution %x, %w with {}
      : (tensor<1x1x8xf32>, tensor<1x1x2xf32>) -> tensor<1x1x7xf32>
  return
}

// -----

func.func @convolution_operand(%x: tensor<1x1x8xf32>, %w: tensor<1x1x2xf16>) {
  // expected-error @+1 {{convolution: the dtypes differ: float32 and float16}}
  %0 = tarry.convolution %x, %w
      with {stride = array<i64: 1>, padding = array<i64: 0>, dilation = array<i64: 1>}
      : (tensor<1x1x8xf32>, tensor<1x1x2xf16>) -> tensor<1x1x7xf32>
  return
}

// -----

func.func @collective_that_is_read_early(%x: tensor<4xf32>, %t: i64) -> tensor<4xf32> {
  // expected-error @+1 {{a collective must be awaited once, and have no other use}}
  %0 = tarry.collective "all_reduce"(0) in %x tag %t : tensor<4xf32> -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @collective_with_no_such_reduction(%x: tensor<4xf32>, %t: i64) {
  // expected-error @+1 {{all_reduce: 4 is no parameter of it}}
  %0 = tarry.collective "all_reduce"(4) in %x tag %t : tensor<4xf32> -> tensor<4xf32>
  %1 = tarry.await %0 : tensor<4xf32>
  return
}

// -----

func.func @await_of_nothing(%x: tensor<4xf32>) {
  // expected-error @+1 {{must follow a collective}}
  %0 = tarry.await %x : tensor<4xf32>
  return
}
