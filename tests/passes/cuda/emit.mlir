// RUN: tarry-opt %s --tarry-emit-cuda --tarry-call-libdevice | FileCheck %s

!array = tensor<?xf32>

// CHECK-LABEL: llvm.func @vectors
// CHECK-SAME: nvvm.kernel
// CHECK: llvm.load {{.*}} {alignment = 16 : i64} : !llvm.ptr<1> -> vector<4xf32>
// CHECK-COUNT-4: llvm.call @__nv_expf
// CHECK: llvm.store {{.*}} {alignment = 16 : i64} : vector<4xf32>
tarry.kernel @vectors 1024 attributes {tarry.tiling = #tarry.tiling<axis = 0, lanes = 4>} {
^bb0(%in: !array, %out: !array):
  %x = tarry.load %in [1] at 0 : !array
  %y = tarry.map exp %x : (f32) -> f32
  tarry.store %y to %out [1] at 0 : !array
}

// CHECK-LABEL: llvm.func @a_warp_reads_its_row_once
// CHECK-COUNT-2: llvm.load {{.*}} -> f32
// CHECK-COUNT-5: nvvm.shfl.sync bfly
// CHECK-NOT: {{llvm.load|nvvm.barrier}}
// CHECK: llvm.return
tarry.kernel @a_warp_reads_its_row_once 8x64 sequential [1, 2]
    attributes {tarry.tiling = #tarry.tiling<axis = 1, group = 32, rounds = 2>} {
^bb0(%in: !array, %out: !array):
  %x = tarry.load %in [64, 1] at 0 : !array
  %top = tarry.accumulate max %x : f32
  %y = tarry.map sub %x, %top : (f32, f32) -> f32
  tarry.store %y to %out [64, 1] at 0 : !array
}

// CHECK-LABEL: llvm.func @warps_meet_in_shared_memory
// CHECK: llvm.store {{.*}} !llvm.ptr<3>
// CHECK: nvvm.barrier
// CHECK-COUNT-8: llvm.load {{.*}} !llvm.ptr<3>
tarry.kernel @warps_meet_in_shared_memory 4096 sequential [0, 1]
    attributes {tarry.tiling = #tarry.tiling<axis = 0, group = 256>} {
^bb0(%in: !array, %out: !array):
  %x = tarry.load %in [1] at 0 : !array
  %sum = tarry.accumulate sum %x : f32
  tarry.store %sum to %out [0] at 0 : !array
}

// CHECK: llvm.mlir.global internal @transpose_shared_0() {{.*}} !llvm.array<4224 x i8>
// CHECK-LABEL: llvm.func @transpose
// CHECK-COUNT-4: llvm.load {{.*}} !llvm.ptr<1> -> f32
// CHECK: nvvm.barrier
// CHECK-COUNT-4: llvm.store {{.*}} !llvm.ptr<1>
tarry.kernel @transpose 64x64 attributes {tarry.tiling = #tarry.tiling<axis = 1, across = 0>} {
^bb0(%in: !array, %out: !array):
  %x = tarry.load %in [1, 64] at 0 : !array
  tarry.store %x to %out [64, 1] at 0 : !array
}
