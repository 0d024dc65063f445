// RUN: tarry-opt %s --tarry-emit-cpu --vector-bits=128 | FileCheck %s -D#LANES=4
// RUN: tarry-opt %s --tarry-emit-cpu --vector-bits=256 | FileCheck %s -D#LANES=8
// RUN: tarry-opt %s --tarry-emit-cpu --vector-bits=512 | FileCheck %s -D#LANES=16

!array = tensor<?xf32>

// CHECK-LABEL: @unknown_length_has_a_masked_tail(%arg0: !llvm.ptr, %arg1: i64, %arg2: i64)
// CHECK: scf.for %{{.*}} = %arg1 to %arg2
// CHECK: scf.for {{.*}} step %c[[#LANES]]_i64
// CHECK: %[[X:.*]] = llvm.load {{.*}} -> vector<[[#LANES]]xf32>
// CHECK: %[[Y:.*]] = arith.negf %[[X]]
// CHECK: llvm.store %[[Y]]
// CHECK: llvm.intr.masked.load %{{.*}}, %[[MASK:[0-9]+]], {{.*}} -> vector<[[#LANES]]xf32>
// CHECK: llvm.intr.masked.store %{{.*}}, %[[MASK]] {
tarry.kernel @unknown_length_has_a_masked_tail ? {
^bb0(%n: i64, %in: !array, %out: !array):
  %x = tarry.load %in [1] at 0 : !array
  %y = tarry.map neg %x : (f32) -> f32
  tarry.store %y to %out [1] at 0 : !array
}

// CHECK-LABEL: @whole_vectors_need_no_mask
// CHECK-NOT: masked
// CHECK: llvm.store {{.*}} : vector<[[#LANES]]xf32>
// CHECK-NOT: masked
// CHECK: return
tarry.kernel @whole_vectors_need_no_mask 64 {
^bb0(%in: !array, %out: !array):
  %x = tarry.load %in [1] at 0 : !array
  tarry.store %x to %out [1] at 0 : !array
}

// CHECK-LABEL: @short_rows_get_short_vectors
// CHECK: llvm.store {{.*}} : vector<2xf32>
tarry.kernel @short_rows_get_short_vectors 64x2 {
^bb0(%in: !array, %out: !array):
  %x = tarry.load %in [4, 1] at 0 : !array
  tarry.store %x to %out [2, 1] at 0 : !array
}

// Four registers add side by side, and only their total is stored.
// CHECK-LABEL: @row_sum
// CHECK: scf.for {{.*}} iter_args({{.*}}) -> (vector<[[#mul(LANES,4)]]xf32>)
// CHECK: arith.addf
// CHECK: scf.yield
// CHECK: llvm.store {{.*}} : f32, !llvm.ptr
tarry.kernel @row_sum 8x256 sequential [1, 2] {
^bb0(%in: !array, %out: !array):
  %x = tarry.load %in [256, 1] at 0 : !array
  %sum = tarry.accumulate sum %x : f32
  tarry.store %sum to %out [1, 0] at 0 : !array
}

// Each lane is one column, so no lanes are folded together.
// CHECK-LABEL: @column_sum
// CHECK: %[[SUMS:.*]] = scf.for {{.*}} iter_args({{.*}}) -> (vector<[[#min(mul(LANES,8),64)]]xf32>)
// CHECK: llvm.load {{.*}} -> vector<[[#min(mul(LANES,8),64)]]xf32>
// CHECK: llvm.store %[[SUMS]],
tarry.kernel @column_sum 8x256 sequential [0, 1] {
^bb0(%in: !array, %out: !array):
  %x = tarry.load %in [256, 1] at 0 : !array
  %sum = tarry.accumulate sum %x : f32
  tarry.store %sum to %out [0, 1] at 0 : !array
}
