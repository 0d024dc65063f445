// RUN: tarry-opt %s --target=cuda --tarry-fuse --tarry-tile | FileCheck %s
// RUN: not tarry-opt %s --tarry-tile 2>&1 | FileCheck %s --check-prefix=CPU
// CPU: tarry-tile needs --target=cuda

// CHECK-LABEL: @vectors_as_wide_as_the_length_allows
// CHECK: #tarry.tiling<axis = 0, lanes = 4>
// CHECK: #tarry.tiling<axis = 0, lanes = 2>
// CHECK: #tarry.tiling<axis = 0>
func.func @vectors_as_wide_as_the_length_allows(%a: tensor<64xf32>, %b: tensor<66xf32>, %c: tensor<65xf32>)
    -> (tensor<64xf32>, tensor<66xf32>, tensor<65xf32>) {
  %0 = tarry.map exp %a : (tensor<64xf32>) -> tensor<64xf32>
  %1 = tarry.map exp %b : (tensor<66xf32>) -> tensor<66xf32>
  %2 = tarry.map exp %c : (tensor<65xf32>) -> tensor<65xf32>
  return %0, %1, %2 : tensor<64xf32>, tensor<66xf32>, tensor<65xf32>
}

!v = tensor<64xf32>
!long = tensor<256xf32>

// CHECK-LABEL: @offsets_limit_the_vectors
// CHECK: #tarry.tiling<axis = 0>
// CHECK: #tarry.tiling<axis = 0, lanes = 2>
func.func @offsets_limit_the_vectors(%x: !long, %start: i64 {tarry.multiple_of = 2}) -> (!v, !v) {
  %odd = tarry.view %x <[64] by [1] at 3> : !long -> !v
  %0 = tarry.map exp %odd : (!v) -> !v
  %moving = tarry.view %x <[64] by [1] at 0> plus %start : !long -> !v
  %1 = tarry.map exp %moving : (!v) -> !v
  return %0, %1 : !v, !v
}

!m = tensor<8192x512xf32>
!column = tensor<8192x1xf32>
!row = tensor<1x512xf32>

// CHECK-LABEL: @a_row_that_is_swept_twice_is_kept
// CHECK: #tarry.tiling<axis = 1, lanes = 4, group = 32, rounds = 4>
func.func @a_row_that_is_swept_twice_is_kept(%x: !m) -> !m {
  %0 = tarry.reduce max %x over 1 to 2 : !m -> !column
  %1 = tarry.view %0 <[8192, 512] by [1, 0] at 0> : !column -> !m
  %2 = tarry.map sub %x, %1 : (!m, !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: @columns_stand_side_by_side
// CHECK: sequential [0, 1] {{.*}} #tarry.tiling<axis = 1, lanes = 4, group = 64, threads = 512>
func.func @columns_stand_side_by_side(%x: !m) -> !row {
  %0 = tarry.reduce sum %x over 0 to 1 : !m -> !row
  return %0 : !row
}

// CHECK-LABEL: @threads_follow_memory_and_not_the_last_axis
// CHECK: #tarry.tiling<axis = 0, lanes = 4, group = 32>
func.func @threads_follow_memory_and_not_the_last_axis(%x: !m) -> !column {
  %0 = tarry.view %x <[8192, 512] by [1, 8192] at 0> : !m -> !m
  %1 = tarry.reduce sum %0 over 1 to 2 : !m -> !column
  return %1 : !column
}

// CHECK-LABEL: @a_transpose_is_tiled
// CHECK: #tarry.tiling<axis = 1, across = 0>
func.func @a_transpose_is_tiled(%x: !m) -> !m {
  %0 = tarry.view %x <[8192, 512] by [1, 8192] at 0> : !m -> !m
  %1 = tarry.map exp %0 : (!m) -> !m
  return %1 : !m
}

// CHECK-LABEL: @a_scatter_has_a_thread_for_each_line
// CHECK: #tarry.tiling<axis = 1, lanes = 4>
func.func @a_scatter_has_a_thread_for_each_line(%table: !m, %rows: tensor<16xi64>, %values: tensor<16x512xf32>) -> !m {
  %index = tarry.view %rows <[16, 512] by [1, 0] at 0> : tensor<16xi64> -> tensor<16x512xi64>
  %0 = tarry.scatter add %table[%index] along 0 with %values : !m, tensor<16x512xi64>, tensor<16x512xf32>
  return %0 : !m
}

// CHECK-LABEL: @a_view_of_a_huge_buffer_needs_wide_indices
// CHECK: #tarry.tiling<axis = 0, lanes = 4, index_bits = 64>
func.func @a_view_of_a_huge_buffer_needs_wide_indices(%x: tensor<4294967296xf32>) -> !v {
  %0 = tarry.view %x <[64] by [1] at 3000000000> : tensor<4294967296xf32> -> !v
  %1 = tarry.map exp %0 : (!v) -> !v
  return %1 : !v
}
