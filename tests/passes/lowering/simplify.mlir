// RUN: tarry-opt %s --tarry-simplify | FileCheck %s

!long = tensor<65539xf32>
!v = tensor<4xf32>
!pair = tensor<8xf32>
!m = tensor<4x4xf32>
!index = tensor<4xi64>

// CHECK-LABEL: @transpose_of_matmul
// CHECK-DAG: %[[BT:.*]] = tarry.view %arg1 <[5, 3] by [1, 5] at 0>
// CHECK-DAG: %[[AT:.*]] = tarry.view %arg0 <[3, 2] by [1, 3] at 0>
// CHECK: %[[MATMUL:.*]] = tarry.matmul %[[BT]], %[[AT]]
// CHECK-NEXT: return %[[MATMUL]] :
func.func @transpose_of_matmul(%a: tensor<2x3xf32>, %b: tensor<3x5xf32>) -> tensor<5x2xf32> {
  %0 = tarry.matmul %a, %b : (tensor<2x3xf32>, tensor<3x5xf32>) -> tensor<2x5xf32>
  %1 = tarry.view %0 <[5, 2] by [1, 5] at 0> : tensor<2x5xf32> -> tensor<5x2xf32>
  return %1 : tensor<5x2xf32>
}

// CHECK-LABEL: @part_of_matmul
// CHECK-DAG: %[[ROWS:.*]] = tarry.view %arg0 <[2, 3] by [6, 1] at 3>
// CHECK-DAG: %[[COLUMNS:.*]] = tarry.view %arg1 <[3, 2] by [5, 1] at 3>
// CHECK: %[[MATMUL:.*]] = tarry.matmul %[[ROWS]], %[[COLUMNS]]
// CHECK-NEXT: return %[[MATMUL]], %[[MATMUL]] :
func.func @part_of_matmul(%a: tensor<4x3xf32>, %b: tensor<3x5xf32>) -> (tensor<2x2xf32>, tensor<2x2xf32>) {
  %0 = tarry.matmul %a, %b : (tensor<4x3xf32>, tensor<3x5xf32>) -> tensor<4x5xf32>
  %1 = tarry.view %0 <[2, 2] by [10, 1] at 8> : tensor<4x5xf32> -> tensor<2x2xf32>
  %2 = tarry.view %0 <[2, 2] by [10, 1] at 8> : tensor<4x5xf32> -> tensor<2x2xf32>
  return %1, %2 : tensor<2x2xf32>, tensor<2x2xf32>
}

// CHECK-LABEL: @part_that_runs_over_a_row_needs_the_whole
// CHECK-NEXT: tarry.matmul %arg0, %arg1 :
func.func @part_that_runs_over_a_row_needs_the_whole(%a: !m, %b: !m) -> !v {
  %0 = tarry.matmul %a, %b : (!m, !m) -> !m
  %1 = tarry.view %0 <[4] by [1] at 2> : !m -> !v
  return %1 : !v
}

// CHECK-LABEL: @shared_matmul_is_computed_once
// CHECK-NEXT: %[[MATMUL:.*]] = tarry.matmul %arg0, %arg1 :
// CHECK-NEXT: tarry.view %[[MATMUL]]
// CHECK-NEXT: return
func.func @shared_matmul_is_computed_once(%a: !m, %b: !m) -> (!m, !m) {
  %0 = tarry.matmul %a, %b : (!m, !m) -> !m
  %1 = tarry.view %0 <[4, 4] by [1, 4] at 0> : !m -> !m
  return %0, %1 : !m, !m
}

// CHECK-LABEL: @matmuls_add_into_a_replaced_input
// CHECK-NEXT: %[[ONCE:.*]] = tarry.matmul %arg1, %arg2 into %arg0
// CHECK-NEXT: %[[TWICE:.*]] = tarry.matmul %arg2, %arg1 into %[[ONCE]]
// CHECK-NEXT: return %[[TWICE]] :
func.func @matmuls_add_into_a_replaced_input(%sum: !m, %a: !m, %b: !m)
    -> (!m {tarry.previous = 0}) {
  %ab = tarry.matmul %a, %b : (!m, !m) -> !m
  %once = tarry.map add %sum, %ab : (!m, !m) -> !m
  %ba = tarry.matmul %b, %a : (!m, !m) -> !m
  %twice = tarry.map add %ba, %once : (!m, !m) -> !m
  return %twice : !m
}

// CHECK-LABEL: @matmul_adds_into_a_gradient_that_is_then_dropped
// CHECK-NEXT: tarry.matmul %arg1, %arg1 into %arg0
func.func @matmul_adds_into_a_gradient_that_is_then_dropped(%sum: !m {tarry.superseded}, %a: !m)
    -> !m {
  %0 = tarry.matmul %a, %a : (!m, !m) -> !m
  %1 = tarry.map add %sum, %0 : (!m, !m) -> !m
  %2 = tarry.map sub %a, %1 : (!m, !m) -> !m
  return %2 : !m
}

// Donors have no say, so that donation cannot change the rounding.
// CHECK-LABEL: @matmul_leaves_other_inputs_alone
// CHECK-NEXT: tarry.matmul %arg1, %arg2 :
// CHECK-NEXT: tarry.map add
func.func @matmul_leaves_other_inputs_alone(%x: !m {tarry.donor}, %a: !m, %b: !m) -> !m {
  %0 = tarry.matmul %a, %b : (!m, !m) -> !m
  %1 = tarry.map add %x, %0 : (!m, !m) -> !m
  return %1 : !m
}

// CHECK-LABEL: @scatter_is_summed_in_the_places_that_it_clears
// CHECK: %[[EARLIER:.*]] = tarry.gather %arg0[%arg1]
// CHECK: %[[CLEARED:.*]] = tarry.scatter %arg0[%arg1]
// CHECK-NEXT: %[[SUMS:.*]] = tarry.scatter add %[[CLEARED]][%arg1] along 0 with %arg2
// CHECK-NEXT: %[[NEW:.*]] = tarry.gather %[[SUMS]][%arg1]
// CHECK-NEXT: %[[TOTALS:.*]] = tarry.map add %[[EARLIER]], %[[NEW]]
// CHECK-NEXT: tarry.scatter %[[SUMS]][%arg1] along 0 with %[[TOTALS]]
func.func @scatter_is_summed_in_the_places_that_it_clears(%sum: !pair, %i: !index, %x: !v)
    -> (!pair {tarry.previous = 0}) {
  %zeros = tarry.constant dense<0.0> : !pair
  %0 = tarry.scatter add %zeros[%i] along 0 with %x : !pair, !index, !v
  %1 = tarry.map add %sum, %0 : (!pair, !pair) -> !pair
  return %1 : !pair
}

// CHECK-LABEL: @only_a_few_terms_in_zeros_add_in_place
// CHECK: tarry.map add %arg0,
// CHECK: tarry.map add %arg1,
func.func @only_a_few_terms_in_zeros_add_in_place(%a: !v, %b: !pair, %i: !index, %x: !v)
    -> (!v {tarry.previous = 0}, !pair {tarry.previous = 1}) {
  %zeros = tarry.constant dense<0.0> : !v
  %ones = tarry.constant dense<1.0> : !pair
  %0 = tarry.scatter add %zeros[%i] along 0 with %x : !v, !index, !v
  %1 = tarry.map add %a, %0 : (!v, !v) -> !v
  %2 = tarry.scatter add %ones[%i] along 0 with %x : !pair, !index, !v
  %3 = tarry.map add %b, %2 : (!pair, !pair) -> !pair
  return %1, %3 : !v, !pair
}

// CHECK-LABEL: @update_of_everything_is_a_reshape
// CHECK-NEXT: %[[NEW:.*]] = tarry.view %arg1 <[4, 4] by [4, 1] at 0>
// CHECK-NEXT: return %[[NEW]] :
func.func @update_of_everything_is_a_reshape(%x: !m, %y: tensor<16xf32>) -> !m {
  %0 = tarry.update %x <[16] by [1] at 0> with %y : !m, tensor<16xf32>
  return %0 : !m
}

// CHECK-LABEL: @covered_fill_is_not_made
// CHECK-NEXT: %[[EMPTY:.*]] = tarry.empty
// CHECK-NEXT: tarry.update %[[EMPTY]]
func.func @covered_fill_is_not_made(%a: !v, %b: !v) -> !pair {
  %zeros = tarry.constant dense<0.0> : !pair
  %0 = tarry.update %zeros <[4] by [1] at 0> with %a : !pair, !v
  %1 = tarry.update %0 <[4] by [1] at 4> with %b : !pair, !v
  return %1 : !pair
}

// Eight elements are written, but the last of the fill is not among them.
// CHECK-LABEL: @overlapping_pieces_keep_the_fill
// CHECK-NEXT: %[[ZEROS:.*]] = tarry.constant
// CHECK-NEXT: tarry.update %[[ZEROS]]
func.func @overlapping_pieces_keep_the_fill(%a: !v, %b: !v) -> !pair {
  %zeros = tarry.constant dense<0.0> : !pair
  %0 = tarry.update %zeros <[4] by [1] at 0> with %a : !pair, !v
  %1 = tarry.update %0 <[4] by [1] at 3> with %b : !pair, !v
  return %1 : !pair
}

// CHECK-LABEL: @parts_that_are_read_apart_are_not_joined
// CHECK-NEXT: %[[SUM:.*]] = tarry.map add %arg0, %arg1
// CHECK-NEXT: return %[[SUM]]
func.func @parts_that_are_read_apart_are_not_joined(%a: !v, %b: !v) -> !v {
  %zeros = tarry.constant dense<0.0> : !pair
  %0 = tarry.update %zeros <[4] by [2] at 0> with %a : !pair, !v
  %1 = tarry.update %0 <[4] by [2] at 1> with %b : !pair, !v
  %even = tarry.view %1 <[4] by [2] at 0> : !pair -> !v
  %odd = tarry.view %1 <[4] by [2] at 1> : !pair -> !v
  %sum = tarry.map add %even, %odd : (!v, !v) -> !v
  return %sum : !v
}

// CHECK-LABEL: @read_across_an_update_keeps_it
// CHECK-NEXT: %[[UPDATED:.*]] = tarry.update %arg0
// CHECK-NEXT: tarry.view %[[UPDATED]]
// CHECK-NEXT: tarry.view %[[UPDATED]]
func.func @read_across_an_update_keeps_it(%base: !pair, %a: !v) -> !v {
  %0 = tarry.update %base <[4] by [1] at 0> with %a : !pair, !v
  %beside = tarry.view %0 <[4] by [1] at 4> : !pair -> !v
  %across = tarry.view %0 <[4] by [1] at 3> : !pair -> !v
  %sum = tarry.map add %beside, %across : (!v, !v) -> !v
  return %sum : !v
}

// CHECK-LABEL: @long_sum_is_split
// CHECK-NEXT: %[[CHUNKS:.*]] = tarry.view %arg0 <[1, 4, 16384, 1] by [65536, 16384, 1, 1] at 0>
// CHECK-NEXT: %[[PARTS:.*]] = tarry.reduce sum %[[CHUNKS]] over 2 to 3
// CHECK-NEXT: tarry.reduce sum %[[PARTS]] over 1 to 2
// CHECK-NOT: tarry.reduce
func.func @long_sum_is_split(%x: tensor<65536xf32>) -> tensor<1xf32> {
  %0 = tarry.reduce sum %x over 0 to 1 : tensor<65536xf32> -> tensor<1xf32>
  return %0 : tensor<1xf32>
}

// CHECK-LABEL: @prime_length_leaves_a_tail
// CHECK: %[[MOST:.*]] = tarry.reduce max %{{.*}} over 1 to 2
// CHECK: %[[REST:.*]] = tarry.view %arg0 <[1, 1, 3, 1] by {{.*}} at 65536>
// CHECK: %[[TAIL:.*]] = tarry.reduce max %[[REST]]
// CHECK: tarry.map maximum %[[MOST]], %[[TAIL]]
func.func @prime_length_leaves_a_tail(%x: tensor<65539xf32>) -> tensor<1xf32> {
  %0 = tarry.reduce max %x over 0 to 1 : tensor<65539xf32> -> tensor<1xf32>
  return %0 : tensor<1xf32>
}

// The difference and its square are not stored for the two parts to read. The result `%kept` is.
// CHECK-LABEL: @each_part_computes_its_own_terms
// CHECK: %[[KEPT:.*]] = tarry.map exp %arg0
// CHECK: %[[MOST:.*]] = tarry.view %[[KEPT]] <[65536]
// CHECK: %[[D:.*]] = tarry.map sub %[[MOST]], %{{.*}} -> tensor<65536xf32>
// CHECK: tarry.map mul %[[D]], %[[D]]
// CHECK: %[[REST:.*]] = tarry.view %[[KEPT]] <[3]
// CHECK: %[[E:.*]] = tarry.map sub %[[REST]], %{{.*}} -> tensor<3xf32>
// CHECK: tarry.map mul %[[E]], %[[E]]
func.func @each_part_computes_its_own_terms(%x: !long, %y: !long) -> (!long, tensor<1xf32>) {
  %kept = tarry.map exp %x : (!long) -> !long
  %d = tarry.map sub %kept, %y : (!long, !long) -> !long
  %square = tarry.map mul %d, %d : (!long, !long) -> !long
  %0 = tarry.reduce sum %square over 0 to 1 : !long -> tensor<1xf32>
  return %kept, %0 : !long, tensor<1xf32>
}

// No part of the rows, joined end to end, is a view of what is broadcast along them.
// CHECK-LABEL: @terms_stay_whole_if_an_operand_cannot_be_cut
// CHECK: tarry.map mul {{.*}} -> tensor<3x65539xf32>
// CHECK-NOT: tarry.map mul
// CHECK: return
!wide = tensor<3x65539xf32>
func.func @terms_stay_whole_if_an_operand_cannot_be_cut(%x: !wide, %row: !long) -> tensor<1x1xf32> {
  %rows = tarry.view %row <[3, 65539] by [0, 1] at 0> : !long -> !wide
  %terms = tarry.map mul %x, %rows : (!wide, !wide) -> !wide
  %0 = tarry.reduce sum %terms over 0 to 2 : !wide -> tensor<1x1xf32>
  return %0 : tensor<1x1xf32>
}

// A program computes a value twice so as not to keep it.
// CHECK-LABEL: @recomputation_stays_and_dead_code_goes
// CHECK-NEXT: tarry.map exp
// CHECK-NEXT: tarry.map exp
// CHECK-NEXT: return
func.func @recomputation_stays_and_dead_code_goes(%x: !v) -> (!v, !v) {
  %0 = tarry.map exp %x : (!v) -> !v
  %dead = tarry.map log %x : (!v) -> !v
  %1 = tarry.map exp %x : (!v) -> !v
  return %0, %1 : !v, !v
}

// CHECK-LABEL: @only_the_part_that_is_reduced_is_widened
// CHECK: tarry.map convert {{.*}} -> tensor<2xf32>
// CHECK-NOT: tarry.map
func.func @only_the_part_that_is_reduced_is_widened(%x: tensor<8xbf16>) -> tensor<1xf32> {
  %wide = tarry.map convert %x : (tensor<8xbf16>) -> tensor<8xf32>
  %part = tarry.view %wide <[2] by [1] at 0> : tensor<8xf32> -> tensor<2xf32>
  %0 = tarry.reduce sum %part over 0 to 1 : tensor<2xf32> -> tensor<1xf32>
  return %0 : tensor<1xf32>
}
