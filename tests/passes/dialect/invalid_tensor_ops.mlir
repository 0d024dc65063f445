// One case for each rule of the tensor ops.
// RUN: tarry-opt %s --split-input-file --verify-diagnostics

func.func @constant_of_two_numbers() {
  // expected-error @+1 {{holds one number}}
  %0 = tarry.constant dense<[1.0, 2.0]> : tensor<2xf32>
  return
}

// -----

func.func @splat_of_another_dtype(%s: i64) {
  // expected-error @+1 {{the scalar has the result's element type}}
  %0 = "tarry.splat"(%s) : (i64) -> tensor<4xf32>
  return
}

// -----

func.func @scalar_constant_in_a_graph() {
  // expected-error @+1 {{is a tensor in a graph}}
  %0 = tarry.constant 1 : i64
  return
}

// -----

func.func @empty_is_read() {
  // expected-error @+1 {{has no contents, so it is only the base of an update}}
  %0 = tarry.empty : tensor<4xf32>
  %1 = tarry.map neg %0 : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @iota_of_floats() {
  // expected-error @+1 {{iota: expected an integer dtype, got float32}}
  %0 = tarry.iota : tensor<4xf32>
  return
}

// -----

func.func @view_of_another_shape(%x: tensor<4xf32>) {
  // expected-error @+1 {{the result must be float32[2], got float32[3]}}
  %0 = tarry.view %x <[2] by [1] at 0> : tensor<4xf32> -> tensor<3xf32>
  return
}

// -----

func.func @view_of_another_dtype(%x: tensor<4xf32>) {
  // expected-error @+1 {{the result must be float32[2], got int64[2]}}
  %0 = tarry.view %x <[2] by [1] at 0> : tensor<4xf32> -> tensor<2xi64>
  return
}

// -----

func.func @view_past_the_end(%x: tensor<4xf32>) {
  // expected-error @+1 {{view: sizes [2] with strides [2] at offset 2 reach outside 4 elements}}
  %0 = tarry.view %x <[2] by [2] at 2> : tensor<4xf32> -> tensor<2xf32>
  return
}

// -----

func.func @view_before_the_start(%x: tensor<4xf32>) {
  // expected-error @+1 {{view: sizes [2] with strides [-1] at offset 0 reach outside 4 elements}}
  %0 = tarry.view %x <[2] by [-1] at 0> : tensor<4xf32> -> tensor<2xf32>
  return
}

// -----

func.func @view_whose_reach_overflows(%x: tensor<4xf32>) {
  // expected-error @+1 {{reach outside 4 elements}}
  %0 = tarry.view %x <[5] by [4611686018427387904] at 0> : tensor<4xf32> -> tensor<5xf32>
  return
}

// -----

func.func @update_of_another_shape(%x: tensor<4xf32>, %v: tensor<3xf32>) {
  // expected-error @+1 {{the values must be float32[2], got float32[3]}}
  %0 = tarry.update %x <[2] by [1] at 0> with %v : tensor<4xf32>, tensor<3xf32>
  return
}

// -----

func.func @update_of_another_dtype(%x: tensor<4xf32>, %v: tensor<2xi64>) {
  // expected-error @+1 {{update: the dtypes differ: float32 and int64}}
  %0 = tarry.update %x <[2] by [1] at 0> with %v : tensor<4xf32>, tensor<2xi64>
  return
}

// -----

func.func @update_past_the_end(%x: tensor<4xf32>, %v: tensor<2xf32>) {
  // expected-error @+1 {{update: sizes [2] with strides [1] at offset 3 reach outside 4 elements}}
  %0 = tarry.update %x <[2] by [1] at 3> with %v : tensor<4xf32>, tensor<2xf32>
  return
}

// -----

func.func @update_through_a_broadcast(%x: tensor<4xf32>, %v: tensor<2xf32>) {
  // expected-error @+1 {{update: sizes [2] with strides [0] write an element twice}}
  %0 = tarry.update %x <[2] by [0] at 0> with %v : tensor<4xf32>, tensor<2xf32>
  return
}

// -----

func.func @map_of_unknown_primitive(%x: tensor<4xf32>) {
  // expected-error @+1 {{unknown primitive 'frobnicate'}}
  %0 = tarry.map frobnicate %x : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @map_of_a_reduction(%x: tensor<4xf32>) {
  // expected-error @+1 {{sum: not an elementwise op}}
  %0 = tarry.map sum %x : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @map_with_too_few_operands(%x: tensor<4xf32>) {
  // expected-error @+1 {{add: expected 2 operands, got 1}}
  %0 = tarry.map add %x : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @map_does_not_broadcast(%x: tensor<4xf32>, %y: tensor<1xf32>) {
  // expected-error @+1 {{add: the shapes differ: [1] and [4]}}
  %0 = tarry.map add %x, %y : (tensor<4xf32>, tensor<1xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @map_does_not_promote(%x: tensor<4xf32>, %y: tensor<4xi64>) {
  // expected-error @+1 {{add: the dtypes differ: float32 and int64}}
  %0 = tarry.map add %x, %y : (tensor<4xf32>, tensor<4xi64>) -> tensor<4xf32>
  return
}

// -----

func.func @map_needs_numbers(%x: tensor<4xi1>) {
  // expected-error @+1 {{neg: expected a numeric dtype, got bool}}
  %0 = tarry.map neg %x : (tensor<4xi1>) -> tensor<4xi1>
  return
}

// -----

func.func @map_needs_floats(%x: tensor<4xi64>) {
  // expected-error @+1 {{exp: expected a floating-point dtype, got int64}}
  %0 = tarry.map exp %x : (tensor<4xi64>) -> tensor<4xi64>
  return
}

// -----

func.func @map_needs_integers(%x: tensor<4xf32>, %y: tensor<4xf32>) {
  // expected-error @+1 {{modulo: expected an integer dtype, got float32}}
  %0 = tarry.map modulo %x, %y : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @comparison_gives_bool(%x: tensor<4xf32>, %y: tensor<4xf32>) {
  // expected-error @+1 {{lt: the result must be bool, got float32}}
  %0 = tarry.map lt %x, %y : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @where_needs_a_condition(%c: tensor<i64>, %x: tensor<f32>, %y: tensor<f32>) {
  // expected-error @+1 {{where: the condition must be bool, got int64}}
  %0 = tarry.map where %c, %x, %y : (tensor<i64>, tensor<f32>, tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @map_from_scalar_to_tensor(%s: f32) {
  // expected-error @+1 {{works on tensors in a graph and on scalars in a body}}
  %0 = tarry.map neg %s : (f32) -> tensor<f32>
  return
}

// -----

func.func @map_of_scalars_in_a_graph(%s: f32) {
  // expected-error @+1 {{works on tensors in a graph and on scalars in a body}}
  %0 = tarry.map neg %s : (f32) -> f32
  return
}

// -----

func.func @reduce_by_unknown_primitive(%x: tensor<4xf32>) {
  // expected-error @+1 {{unknown primitive 'median'}}
  %0 = tarry.reduce median %x over 0 to 1 : tensor<4xf32> -> tensor<1xf32>
  return
}

// -----

func.func @reduce_by_a_map(%x: tensor<4xf32>) {
  // expected-error @+1 {{add: not a reduction}}
  %0 = tarry.reduce add %x over 0 to 1 : tensor<4xf32> -> tensor<1xf32>
  return
}

// -----

func.func @sum_of_bools(%x: tensor<4xi1>) {
  // expected-error @+1 {{sum: expected a numeric dtype, got bool}}
  %0 = tarry.reduce sum %x over 0 to 1 : tensor<4xi1> -> tensor<1xi1>
  return
}

// -----

func.func @reduce_past_the_last_axis(%x: tensor<4xf32>) {
  // expected-error @+1 {{sum: [0, 2) is not a range of the axes of [4]}}
  %0 = tarry.reduce sum %x over 0 to 2 : tensor<4xf32> -> tensor<1xf32>
  return
}

// -----

func.func @reduce_over_no_axis(%x: tensor<4xf32>) {
  // expected-error @+1 {{sum: [0, 0) is not a range of the axes of [4]}}
  %0 = tarry.reduce sum %x over 0 to 0 : tensor<4xf32> -> tensor<4xf32>
  return
}

// -----

func.func @reduce_keeps_its_axes(%x: tensor<4xf32>) {
  // expected-error @+1 {{the result must be float32[1], got float32[]}}
  %0 = tarry.reduce sum %x over 0 to 1 : tensor<4xf32> -> tensor<f32>
  return
}

// -----

func.func @gather_by_floats(%x: tensor<4xf32>, %i: tensor<2xf32>) {
  // expected-error @+1 {{gather: indices must be int64, got float32}}
  %0 = tarry.gather %x[%i] along 0
      : (tensor<4xf32>, tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @gather_along_no_axis(%x: tensor<4xf32>, %i: tensor<2xi64>) {
  // expected-error @+1 {{gather: axis 1 is out of range for [4]}}
  %0 = tarry.gather %x[%i] along 1
      : (tensor<4xf32>, tensor<2xi64>) -> tensor<2xf32>
  return
}

// -----

func.func @gather_of_other_columns(%x: tensor<4x3xf32>, %i: tensor<2x2xi64>) {
  // expected-error @+1 {{gather: indices of shape [2, 2] do not match [4, 3] outside axis 0}}
  %0 = tarry.gather %x[%i] along 0
      : (tensor<4x3xf32>, tensor<2x2xi64>) -> tensor<2x2xf32>
  return
}

// -----

func.func @gather_has_the_shape_of_its_index(%x: tensor<4xf32>, %i: tensor<2xi64>) {
  // expected-error @+1 {{the result must be float32[2], got float32[4]}}
  %0 = tarry.gather %x[%i] along 0
      : (tensor<4xf32>, tensor<2xi64>) -> tensor<4xf32>
  return
}

// -----

func.func @scatter_of_another_dtype(%x: tensor<4xf32>, %i: tensor<2xi64>, %v: tensor<2xi64>) {
  // expected-error @+1 {{scatter_add: the dtypes differ: float32 and int64}}
  %0 = tarry.scatter add %x[%i] along 0 with %v
      : tensor<4xf32>, tensor<2xi64>, tensor<2xi64>
  return
}

// -----

func.func @scatter_of_bools(%x: tensor<4xi1>, %i: tensor<2xi64>, %v: tensor<2xi1>) {
  // expected-error @+1 {{scatter_add: expected a numeric dtype, got bool}}
  %0 = tarry.scatter add %x[%i] along 0 with %v
      : tensor<4xi1>, tensor<2xi64>, tensor<2xi1>
  return
}

// -----

func.func @scatter_by_floats(%x: tensor<4xf32>, %i: tensor<2xf32>, %v: tensor<2xf32>) {
  // expected-error @+1 {{scatter_add: indices must be int64, got float32}}
  %0 = tarry.scatter add %x[%i] along 0 with %v
      : tensor<4xf32>, tensor<2xf32>, tensor<2xf32>
  return
}

// -----

func.func @scatter_of_too_many_values(%x: tensor<4xf32>, %i: tensor<2xi64>, %v: tensor<3xf32>) {
  // expected-error @+1 {{scatter_add: expected values of shape [2], got [3]}}
  %0 = tarry.scatter add %x[%i] along 0 with %v
      : tensor<4xf32>, tensor<2xi64>, tensor<3xf32>
  return
}

// -----

func.func @matmul_of_two_dtypes(%a: tensor<2x2xf32>, %b: tensor<2x2xi64>) {
  // expected-error @+1 {{matmul: the dtypes differ: float32 and int64}}
  %0 = tarry.matmul %a, %b : (tensor<2x2xf32>, tensor<2x2xi64>) -> tensor<2x2xf32>
  return
}

// -----

func.func @matmul_of_bools(%a: tensor<2x2xi1>, %b: tensor<2x2xi1>) {
  // expected-error @+1 {{matmul: expected a numeric dtype, got bool}}
  %0 = tarry.matmul %a, %b : (tensor<2x2xi1>, tensor<2x2xi1>) -> tensor<2x2xi1>
  return
}

// -----

func.func @matmul_of_vectors(%a: tensor<2xf32>, %b: tensor<2xf32>) {
  // expected-error @+1 {{matmul: expected matrices with the same leading sizes: [2] by [2]}}
  %0 = tarry.matmul %a, %b : (tensor<2xf32>, tensor<2xf32>) -> tensor<f32>
  return
}

// -----

func.func @matmul_of_two_batches(%a: tensor<3x2x2xf32>, %b: tensor<1x2x2xf32>) {
  // expected-error @+1 {{the same leading sizes: [3, 2, 2] by [1, 2, 2]}}
  %0 = tarry.matmul %a, %b : (tensor<3x2x2xf32>, tensor<1x2x2xf32>) -> tensor<3x2x2xf32>
  return
}

// -----

func.func @matmul_inner_sizes(%a: tensor<2x3xf32>, %b: tensor<4x2xf32>) {
  // expected-error @+1 {{matmul: the inner sizes differ: [2, 3] by [4, 2]}}
  %0 = tarry.matmul %a, %b : (tensor<2x3xf32>, tensor<4x2xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @matmul_result(%a: tensor<2x3xf32>, %b: tensor<3x2xf32>) {
  // expected-error @+1 {{the result must be float32[2, 2], got float32[3, 3]}}
  %0 = tarry.matmul %a, %b : (tensor<2x3xf32>, tensor<3x2xf32>) -> tensor<3x3xf32>
  return
}

// -----

func.func @matmul_base(%a: tensor<2x2xf32>, %c: tensor<4xf32>) {
  // expected-error @+1 {{the base must be float32[2, 2], got float32[4]}}
  %0 = tarry.matmul %a, %a into %c
      : (tensor<2x2xf32>, tensor<2x2xf32>, tensor<4xf32>) -> tensor<2x2xf32>
  return
}

// -----

!x = tensor<1x1x3x8xf32>
func.func @attention_operands(%x: !x) {
  // expected-error @+1 {{attention: expected 7 operands and perhaps a mask, got 3}}
  %0 = tarry.attention %x, %x, %x : (!x, !x, !x) -> !x
  return
}

// -----

!x = tensor<1x1x3x8xf32>
func.func @attention_gradients(%x: !x, %real: tensor<f32>, %word: tensor<i64>) {
  // expected-error @+1 {{attention: expected 3 results, got 1}}
  %0 = tarry.attention %x, %x, %x, %real, %real, %word, %word, %x {backward}
      : (!x, !x, !x, tensor<f32>, tensor<f32>, tensor<i64>, tensor<i64>, !x) -> !x
  return
}

// -----

func.func @sort_of_too_many(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{sort: axis 1 of [2, 3] does not have 4 elements}}
  %0 = tarry.sort %x along 1 : tensor<2x3xf32> -> tensor<2x4xi64>
  return
}

// -----

func.func @sort_that_gives_keys(%x: tensor<3xf32>) {
  // expected-error @+1 {{sort: keys of [3] cannot give positions of float32[3]}}
  %0 = tarry.sort %x along 0 : tensor<3xf32> -> tensor<3xf32>
  return
}

// -----

func.func @scan_by_an_unknown_combiner(%x: tensor<3xf32>) {
  // expected-error @+1 {{scan: 'mean' is no value of 'combiner'}}
  %0 = tarry.scan mean %x along 0 : (tensor<3xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @scan_with_starts_that_are_not_bool(%x: tensor<3xf32>) {
  // expected-error @+1 {{scan: the starts must be bool[3], got float32[3]}}
  %0 = tarry.scan sum %x from %x along 0 : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @scatter_that_writes_apart(%x: tensor<3xf32>, %index: tensor<3xi64>) {
  // expected-error @+1 {{only one that adds can sum its values apart}}
  %0 = tarry.scatter apart %x[%index] along 0 with %x : tensor<3xf32>, tensor<3xi64>, tensor<3xf32>
  return
}
