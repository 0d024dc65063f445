// RUN: tarry-opt %s --tarry-emit-cpu --vector-bits=256 | FileCheck %s
// RUN: tarry-opt %s --tarry-emit-cpu --vector-bits=512 | FileCheck %s --check-prefix=WIDE

!array = tensor<?xf32>
!words = tensor<?xi64>

// CHECK-LABEL: @transposed_read_goes_through_registers
// CHECK-NOT: gather
// CHECK-COUNT-24: vector.shuffle
// CHECK-NOT: gather
tarry.kernel @transposed_read_goes_through_registers 16x16 {
^bb0(%in: !array, %out: !array):
  %x = tarry.load %in [1, 16] at 0 : !array
  tarry.store %x to %out [16, 1] at 0 : !array
}

// CHECK-LABEL: @read_of_every_other_is_a_shuffle
// CHECK: %[[FIRST:.*]] = llvm.load {{.*}} -> vector<8xf32>
// CHECK: arith.constant 7 : i64
// CHECK: %[[SECOND:.*]] = llvm.load {{.*}} -> vector<8xf32>
// CHECK: vector.shuffle %[[FIRST]], %[[SECOND]] [0, 2, 4, 6, 9, 11, 13, 15]
// WIDE-LABEL: @read_of_every_other_is_a_shuffle
// WIDE-NOT: masked
// WIDE: vector.shuffle {{.*}} [0, 2, 4, 6, 8, 10, 12, 14, 17, 19, 21, 23, 25, 27, 29, 31]
tarry.kernel @read_of_every_other_is_a_shuffle 16 {
^bb0(%in: !array, %out: !array):
  %x = tarry.load %in [2] at 0 : !array
  tarry.store %x to %out [1] at 0 : !array
}

// CHECK-LABEL: @read_from_far_apart_is_a_gather
// CHECK: %[[X:.*]] = llvm.intr.masked.gather
// CHECK: llvm.store %[[X]]
tarry.kernel @read_from_far_apart_is_a_gather 16 {
^bb0(%in: !array, %out: !array):
  %x = tarry.load %in [9] at 0 : !array
  tarry.store %x to %out [1] at 0 : !array
}

// CHECK-LABEL: @strided_write_is_a_scatter
// CHECK: llvm.intr.masked.scatter
tarry.kernel @strided_write_is_a_scatter 16 {
^bb0(%s: f32, %out: !array):
  tarry.store %s to %out [2] at 0 : !array
}

// CHECK-LABEL: @invariants_leave_their_loops
// CHECK: %[[ROOT:.*]] = math.sqrt %{{.*}} : f32
// CHECK: scf.for
// CHECK: %[[SCALE:.*]] = llvm.load {{.*}} -> f32
// CHECK: arith.mulf %[[ROOT]], %[[SCALE]] : f32
// CHECK: scf.for
// CHECK: llvm.store
tarry.kernel @invariants_leave_their_loops 16x64 {
^bb0(%s: f32, %per_row: !array, %out: !array):
  %root = tarry.map sqrt %s : (f32) -> f32
  %scale = tarry.load %per_row [1, 0] at 0 : !array
  %y = tarry.map mul %root, %scale : (f32, f32) -> f32
  tarry.store %y to %out [64, 1] at 0 : !array
}

// The in-place rule rests on this: an output may share its buffer with either input.
// CHECK-LABEL: @every_load_comes_before_any_store
// CHECK-COUNT-2: llvm.load {{.*}} -> vector<8xf32>
// CHECK-COUNT-2: llvm.store
tarry.kernel @every_load_comes_before_any_store 8 {
^bb0(%a: !array, %b: !array, %first: !array, %second: !array):
  %x = tarry.load %a [1] at 0 : !array
  tarry.store %x to %first [1] at 0 : !array
  %y = tarry.load %b [1] at 0 : !array
  tarry.store %y to %second [1] at 0 : !array
}

// CHECK-LABEL: @bool_takes_a_byte
// CHECK: llvm.load {{.*}} -> vector<8xi8>
// CHECK: llvm.store {{.*}} : vector<8xi8>
tarry.kernel @bool_takes_a_byte 8 {
^bb0(%in: tensor<?xi1>, %out: tensor<?xi1>):
  %x = tarry.load %in [1] at 0 : tensor<?xi1>
  tarry.store %x to %out [1] at 0 : tensor<?xi1>
}

// Lanes past the end of a row hold zeros, which must not win over negative numbers.
// CHECK-LABEL: @tail_does_not_reach_the_maximum
// CHECK: %[[X:.*]] = llvm.intr.masked.load %{{.*}}, %[[MASK:[0-9]+]],
// CHECK: %[[NEXT:.*]] = arith.maximumf %[[SO_FAR:.*]], %[[X]]
// CHECK: arith.select %[[MASK]], %[[NEXT]], %[[SO_FAR]]
tarry.kernel @tail_does_not_reach_the_maximum 4x35 sequential [1, 2] {
^bb0(%in: !array, %out: !array):
  %x = tarry.load %in [35, 1] at 0 : !array
  %max = tarry.accumulate max %x : f32
  tarry.store %max to %out [1, 0] at 0 : !array
}

// An unsigned comparison also catches a negative index.
// CHECK-LABEL: @bad_index_is_not_read
// CHECK: %[[OK:.*]] = arith.cmpi ult
// CHECK: llvm.intr.masked.gather %{{.*}}, %[[OK]],
tarry.kernel @bad_index_is_not_read 8 {
^bb0(%bound: i64, %table: !array, %indices: !words, %out: !array):
  %i = tarry.load %indices [1] at 0 : !words
  %ok = tarry.check %i below %bound
  %x = tarry.load %table [0] at 0 plus %i if %ok : !array
  tarry.store %x to %out [1] at 0 : !array
}

// Two lanes might add to one element, and a floating-point atomic would not repeat bit for bit.
// CHECK-LABEL: @scatter_adds_one_element_at_a_time
// CHECK: llvm.load {{.*}} -> vector<8xi64>
// CHECK-NOT: {{masked|atomic|addf}}
// CHECK: %[[OLD:.*]] = llvm.load {{.*}} -> f32
// CHECK: %[[SUM:.*]] = arith.addf %[[OLD]], {{.*}} : f32
// CHECK-NEXT: llvm.getelementptr
// CHECK-NEXT: llvm.store %[[SUM]]
// CHECK-COUNT-7: llvm.store {{.*}} : f32
// CHECK-NOT: {{store|masked|atomic}}
// CHECK: return
tarry.kernel @scatter_adds_one_element_at_a_time 64 sequential [0, 1] {
^bb0(%s: f32, %indices: !words, %out: !array):
  %i = tarry.load %indices [1] at 0 : !words
  tarry.store add %s to %out [0] at 0 plus %i : !array
}

// What is left of 80 columns after 64 fills a narrower vector.
// CHECK-LABEL: @tail_of_columns_needs_no_mask
// CHECK-NOT: masked
// CHECK: llvm.store {{.*}} : vector<64xf32>
// CHECK-NOT: masked
// CHECK: llvm.store {{.*}} : vector<16xf32>
tarry.kernel @tail_of_columns_needs_no_mask 9x80 sequential [0, 1] {
^bb0(%in: !array, %out: !array):
  %x = tarry.load %in [80, 1] at 0 : !array
  %sum = tarry.accumulate sum %x : f32
  tarry.store %sum to %out [0, 1] at 0 : !array
}

// CHECK-LABEL: @lookups_by_lane_take_fewer_columns
// CHECK: llvm.intr.masked.gather {{.*}} -> vector<32xf32>
tarry.kernel @lookups_by_lane_take_fewer_columns 9x64 sequential [0, 1] {
^bb0(%table: !array, %indices: !words, %out: !array):
  %i = tarry.load %indices [64, 1] at 0 : !words
  %x = tarry.load %table [0, 0] at 0 plus %i : !array
  %sum = tarry.accumulate sum %x : f32
  tarry.store %sum to %out [0, 1] at 0 : !array
}

// CHECK-LABEL: @stores_that_fill_each_others_gaps_are_one
// CHECK: %[[BOTH:.*]] = vector.shuffle {{.*}} [0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15]
// CHECK: llvm.store %[[BOTH]]
// CHECK-NOT: {{store|scatter}}
// CHECK: return
tarry.kernel @stores_that_fill_each_others_gaps_are_one 8 {
^bb0(%a: !array, %s: f32, %out: !array):
  %x = tarry.load %a [1] at 0 : !array
  tarry.store %s to %out [2] at 1 : !array
  tarry.store %x to %out [2] at 0 : !array
}

// CHECK-LABEL: @reduction_transposes_rows_that_lie_across
// CHECK: llvm.alloca
// CHECK-NOT: gather
// CHECK: vector.shuffle
// CHECK-NOT: gather
// CHECK: return
tarry.kernel @reduction_transposes_rows_that_lie_across 40x100 sequential [1, 2] {
^bb0(%in: !array, %out: !array):
  %x = tarry.load %in [1, 40] at 0 : !array
  %sum = tarry.accumulate sum %x : f32
  %y = tarry.map div %x, %sum : (f32, f32) -> f32
  tarry.store %y to %out [100, 1] at 0 : !array
}
