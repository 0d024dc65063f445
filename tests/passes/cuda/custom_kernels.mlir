// RUN: tarry-opt %s --target=cuda --tarry-simplify --tarry-call-custom-kernels | FileCheck %s
// RUN: tarry-opt %s --target=cuda --tarry-simplify --tarry-call-custom-kernels --tarry-materialize \
// RUN:   --tarry-fuse --tarry-tile --tarry-outline-kernels | FileCheck %s --check-prefix=KERNELS

// CHECK-LABEL: @a_long_sort_merges_its_tiles
// CHECK-NEXT: custom_call "sort_tiles" {{.*}} -> tensor<1x1x5000xi64>
// CHECK-NEXT: custom_call "merge_runs" {{.*}}run = 2048
// CHECK-NEXT: custom_call "merge_runs" {{.*}}gives_entries = false{{.*}}run = 4096
// CHECK-NEXT: return
func.func @a_long_sort_merges_its_tiles(%x: tensor<5000xf32>) -> tensor<5000xi64> {
  %0 = tarry.sort %x along 0 : tensor<5000xf32> -> tensor<5000xi64>
  return %0 : tensor<5000xi64>
}

// CHECK-LABEL: @a_top_k_sorts_what_its_tiles_leave
// CHECK-NEXT: custom_call "sort_tiles" {{.*}}descending = true{{.*}} -> tensor<4x1x1250xi64>
// CHECK-NEXT: custom_call "sort_tiles" {{.*}}takes_entries = true{{.*}} -> tensor<4x50xi64>
// CHECK-NEXT: return
func.func @a_top_k_sorts_what_its_tiles_leave(%x: tensor<4x50257xbf16>) -> tensor<4x50xi64> {
  %0 = tarry.sort descending %x along 1 : tensor<4x50257xbf16> -> tensor<4x50xi64>
  return %0 : tensor<4x50xi64>
}

// CHECK-LABEL: @a_scan_reads_a_mask_as_it_is
// CHECK: custom_call "scan_chunks" %arg0 {{.*}} (tensor<8x64xi1>) -> tensor<8x64xi64>
// CHECK-NEXT: return
func.func @a_scan_reads_a_mask_as_it_is(%mask: tensor<8x64xi1>) -> tensor<8x64xi64> {
  %0 = tarry.map convert %mask : (tensor<8x64xi1>) -> tensor<8x64xi64>
  %1 = tarry.scan sum %0 along 1 : (tensor<8x64xi64>) -> tensor<8x64xi64>
  return %1 : tensor<8x64xi64>
}

!table = tensor<9000x64xf32>
!rows = tensor<1024x64xf32>

// CHECK-LABEL: @an_embedding_sorts_one_column_and_adds_in_place
// CHECK: custom_call "sort_tiles" %arg1 <[1, 1024, 1]
// CHECK-NEXT: custom_call "sum_segments" {{.*}} -> tensor<1x16x64xf32>
// CHECK-NEXT: custom_call "scatter_segments" {{.*}} into %arg0 {{.*}}apart = true{{.*}}has_lanes = true
// CHECK-NEXT: return
func.func @an_embedding_sorts_one_column_and_adds_in_place(%total: !table, %tokens: tensor<1024xi64>, %values: !rows)
    -> (!table {tarry.previous = 0}) {
  %index = tarry.view %tokens <[1024, 64] by [1, 0] at 0> : tensor<1024xi64> -> tensor<1024x64xi64>
  %zeros = tarry.constant dense<0.0> : !table
  %0 = tarry.scatter add %zeros[%index] along 0 with %values : !table, tensor<1024x64xi64>, !rows
  %1 = tarry.map add %total, %0 : (!table, !table) -> !table
  return %1 : !table
}

// CHECK-LABEL: @a_short_scatter_is_left_to_fuse
// CHECK-NEXT: tarry.scatter add
func.func @a_short_scatter_is_left_to_fuse(%x: !rows, %index: tensor<1024x1xi64>, %values: tensor<1024x1xf32>) -> !rows {
  %0 = tarry.scatter add %x[%index] along 1 with %values : !rows, tensor<1024x1xi64>, tensor<1024x1xf32>
  return %0 : !rows
}

// A kernel's sizes are arguments, so a second shape needs no other.
// KERNELS-LABEL: @two_shapes
// KERNELS-NEXT: tarry.launch @[[SCAN:scan_chunks_[0-9]+]]
// KERNELS-NEXT: tarry.launch @[[SCAN]]
// KERNELS: tarry.kernel @[[SCAN]] ? attributes {tarry.callee = "scan_chunks"
func.func @two_shapes(%x: !rows, %y: tensor<7xf32>) -> (!rows, tensor<7xf32>) {
  %0 = tarry.scan max %x along 1 : (!rows) -> !rows
  %1 = tarry.scan max %y along 0 : (tensor<7xf32>) -> tensor<7xf32>
  return %0, %1 : !rows, tensor<7xf32>
}
