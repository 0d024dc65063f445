// RUN: tarry-opt %s --tarry-fuse --tarry-outline-kernels \
// RUN:   | FileCheck %s --check-prefixes=CHECK,FIXED
// RUN: tarry-opt %s --tarry-fuse --tarry-outline-kernels --dynamic-extents \
// RUN:   | FileCheck %s --check-prefixes=CHECK,DYNAMIC

!v = tensor<4xf32>
!m = tensor<6x8xf32>

// A flat loop takes its length as an argument, so one kernel serves every size.
// CHECK-LABEL: func.func @equal_bodies
// CHECK-NEXT: tarry.launch @kernel_0 [4] ins(%arg0 :
// CHECK-NEXT: tarry.launch @kernel_0 [48] ins(%arg1 :
func.func @equal_bodies(%a: !v, %b: !m) -> (!v, !m) {
  %0 = tarry.map exp %a : (!v) -> !v
  %1 = tarry.map exp %b : (!m) -> !m
  return %0, %1 : !v, !m
}

// CHECK-LABEL: func.func @same_ops_wired_differently
// CHECK-NEXT: tarry.launch @kernel_1 [4]
// CHECK-NEXT: tarry.launch @kernel_2 [4]
func.func @same_ops_wired_differently(%a: !v, %b: !v) -> (!v, !v) {
  %0 = tarry.map exp %a : (!v) -> !v
  %1 = tarry.map sub %a, %0 : (!v, !v) -> !v
  %2 = tarry.map exp %b : (!v) -> !v
  %3 = tarry.map sub %2, %b : (!v, !v) -> !v
  return %1, %3 : !v, !v
}

// CHECK-LABEL: func.func @offsets_are_arguments
// CHECK-NEXT: tarry.launch @kernel_3 [4, 8] ins(%arg2 : tensor<4xf32>) into(%arg0 :
// CHECK-NEXT: tarry.launch @kernel_3 [4, 20] ins(%arg3 : tensor<4xf32>) into(%arg1 :
func.func @offsets_are_arguments(%x: !m, %y: !m, %a: !v, %b: !v) -> (!m, !m) {
  %0 = tarry.update %x <[4] by [1] at 8> with %a : !m, !v
  %1 = tarry.update %y <[4] by [1] at 20> with %b : !m, !v
  return %0, %1 : !m, !m
}

// CHECK-LABEL: func.func @gathers_share_a_kernel
// CHECK-NEXT: tarry.launch @kernel_4
// CHECK-NEXT: tarry.launch @kernel_4
func.func @gathers_share_a_kernel(%x: !v, %i: tensor<4xi64>, %j: tensor<4xi64>) -> (!v, !v) {
  %0 = tarry.gather %x[%i] along 0 : (!v, tensor<4xi64>) -> !v
  %1 = tarry.gather %x[%j] along 0 : (!v, tensor<4xi64>) -> !v
  return %0, %1 : !v, !v
}

// CHECK-LABEL: func.func @rows_of_two_lengths
// FIXED-NEXT: tarry.launch @kernel_5 []
// FIXED-NEXT: tarry.launch @kernel_6 []
// DYNAMIC-NEXT: tarry.launch @kernel_5 [6, 8, 8]
// DYNAMIC-NEXT: tarry.launch @kernel_5 [6, 9, 9]
func.func @rows_of_two_lengths(%a: !m, %b: tensor<6x9xf32>) -> (tensor<6x1xf32>, tensor<6x1xf32>) {
  %0 = tarry.reduce sum %a over 1 to 2 : !m -> tensor<6x1xf32>
  %1 = tarry.reduce sum %b over 1 to 2 : tensor<6x9xf32> -> tensor<6x1xf32>
  return %0, %1 : tensor<6x1xf32>, tensor<6x1xf32>
}

// CHECK-LABEL: tarry.kernel @kernel_0 ? {
// CHECK: tarry.map exp

// CHECK-LABEL: tarry.kernel @kernel_3 ? {
// CHECK: tarry.store %{{.*}} [1] at 0 plus %arg1 :

// CHECK-LABEL: tarry.kernel @kernel_4 ? {
// CHECK: tarry.check %{{[0-9]+}} below %{{[a-z0-9]+}}

// CHECK-LABEL: tarry.kernel @kernel_5
// FIXED-SAME: 6x8 sequential [1, 2]
// FIXED: tarry.load %arg0 [8, 1]
// FIXED: tarry.kernel @kernel_6 6x9
// DYNAMIC-SAME: ?x? sequential [1, 2]
// DYNAMIC: tarry.load %arg3 [%arg2, 1]
// DYNAMIC: tarry.store %{{.*}} to %arg4 [1, 0]
// CHECK-NOT: tarry.kernel
