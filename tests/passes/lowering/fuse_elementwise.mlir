// The implicit check holds each function to exactly the fusions, loads and stores that it names.
// RUN: tarry-opt %s --tarry-materialize --tarry-fuse | FileCheck %s \
// RUN:   --implicit-check-not=tarry.fusion --implicit-check-not=tarry.load \
// RUN:   --implicit-check-not=tarry.store

!stack = tensor<4x17xf32>
!v = tensor<4xf32>
!m = tensor<4x4xf32>
!index = tensor<4xi64>

// CHECK-LABEL: @chain
// CHECK-NEXT: tarry.fusion [16] ins(%arg0, %arg1 : tensor<4x4xf32>, f32) -> tensor<4x4xf32> {
// CHECK-NEXT: ^bb0(%[[IN:.*]]: tensor<?xf32>, %[[S:.*]]: f32, %[[OUT:.*]]: tensor<?xf32>):
// CHECK-NEXT: %[[X:.*]] = tarry.load %[[IN]] [1] at 0
// CHECK-NEXT: %[[SCALED:.*]] = tarry.map mul %[[X]], %[[S]]
// CHECK-NEXT: %[[Y:.*]] = tarry.map sub %[[X]], %[[SCALED]]
// CHECK-NEXT: tarry.store %[[Y]] to %[[OUT]] [1] at 0
func.func @chain(%x: !m, %s: f32) -> !m {
  %0 = tarry.splat %s : !m
  %1 = tarry.map mul %x, %0 : (!m, !m) -> !m
  %2 = tarry.map sub %x, %1 : (!m, !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: @views_become_strides
// CHECK-NEXT: tarry.fusion [4, 4]
// CHECK: tarry.load %{{.*}} [1, 4] at 0 :
// CHECK: tarry.load %{{.*}} [0, 1] at 2 plus %arg
// CHECK: tarry.store %{{.*}} [4, 1] at 0 :
func.func @views_become_strides(%x: !m, %bias: !m, %at: i64) -> !m {
  %0 = tarry.view %x <[4, 4] by [1, 4] at 0> : !m -> !m
  %1 = tarry.view %bias <[4, 4] by [0, 1] at 2> plus %at : !m -> !m
  %2 = tarry.map add %0, %1 : (!m, !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: @iota_needs_no_memory
// CHECK-NEXT: tarry.fusion [4] ins()
// CHECK: tarry.position [-1] at 3
// CHECK: tarry.store
func.func @iota_needs_no_memory() -> !v {
  %0 = tarry.iota : !index
  %1 = tarry.view %0 <[4] by [-1] at 3> : !index -> !index
  %2 = tarry.map convert %1 : (!index) -> !v
  return %2 : !v
}

// CHECK-LABEL: @producer_and_consumer_are_both_outputs
// CHECK-NEXT: %[[BOTH:.*]]:2 = tarry.fusion
// CHECK: tarry.load
// CHECK: %[[EXP:.*]] = tarry.map exp
// CHECK: %[[NEG:.*]] = tarry.map neg %[[EXP]]
// CHECK: tarry.store %[[EXP]] to
// CHECK: tarry.store %[[NEG]] to
// CHECK: return %[[BOTH]]#1, %[[BOTH]]#0 :
func.func @producer_and_consumer_are_both_outputs(%x: !v) -> (!v, !v) {
  %0 = tarry.map exp %x : (!v) -> !v
  %1 = tarry.map neg %0 : (!v) -> !v
  return %1, %0 : !v, !v
}

// CHECK-LABEL: @siblings_share_a_load
// CHECK-NEXT: :2 = tarry.fusion
// CHECK: tarry.load
// CHECK-COUNT-2: tarry.store
func.func @siblings_share_a_load(%x: !v) -> (!v, !v) {
  %0 = tarry.map sin %x : (!v) -> !v
  %1 = tarry.map cos %x : (!v) -> !v
  return %0, %1 : !v, !v
}

// CHECK-LABEL: @transposed_read_waits_for_its_producer
// CHECK-NEXT: %[[EXP:.*]] = tarry.fusion [16]
// CHECK: tarry.load
// CHECK: tarry.store
// CHECK: tarry.fusion [4, 4] ins(%[[EXP]] :
// CHECK-COUNT-2: tarry.load
// CHECK: tarry.store
func.func @transposed_read_waits_for_its_producer(%x: !m) -> !m {
  %0 = tarry.map exp %x : (!m) -> !m
  %1 = tarry.view %0 <[4, 4] by [1, 4] at 0> : !m -> !m
  %2 = tarry.map add %0, %1 : (!m, !m) -> !m
  return %2 : !m
}

// One fusion would have to run both before and after the matmul.
// CHECK-LABEL: @no_cycle_through_a_matmul
// CHECK-NEXT: tarry.fusion
// CHECK: tarry.load
// CHECK: tarry.store
// CHECK: tarry.custom_call "matmul"
// CHECK-NEXT: tarry.fusion
// CHECK-COUNT-2: tarry.load
// CHECK: tarry.store
func.func @no_cycle_through_a_matmul(%x: !m, %w: !m) -> !m {
  %0 = tarry.map exp %x : (!m) -> !m
  %1 = tarry.matmul %0, %w : (!m, !m) -> !m
  %2 = tarry.map mul %0, %1 : (!m, !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: @update_writes_only_its_row
// CHECK-NEXT: tarry.fusion [4] ins(%arg1 : tensor<4xf32>) into(%arg0 : tensor<4x4xf32>) as [0]
// CHECK: tarry.load
// CHECK: tarry.store %{{.*}} [1] at 8 :
func.func @update_writes_only_its_row(%x: !m, %row: !v) -> !m {
  %0 = tarry.map neg %row : (!v) -> !v
  %1 = tarry.update %x <[4] by [1] at 8> with %0 : !m, !v
  return %1 : !m
}

// CHECK-LABEL: @concatenation
// CHECK-NEXT: tarry.fusion [4] ins({{[^)]*}}) -> tensor<8xf32>
// CHECK: %[[A:.*]] = tarry.load
// CHECK: %[[B:.*]] = tarry.load
// CHECK-DAG: tarry.store %[[A]] to %{{.*}} [1] at 0 :
// CHECK-DAG: tarry.store %[[B]] to %{{.*}} [1] at 4 :
func.func @concatenation(%a: !v, %b: !v) -> tensor<8xf32> {
  %0 = tarry.empty : tensor<8xf32>
  %1 = tarry.update %0 <[4] by [1] at 0> with %a : tensor<8xf32>, !v
  %2 = tarry.update %1 <[4] by [1] at 4> with %b : tensor<8xf32>, !v
  return %2 : tensor<8xf32>
}

// CHECK-LABEL: @gather_is_guarded
// CHECK-NEXT: tarry.fusion
// CHECK: %[[I:.*]] = tarry.load
// CHECK: %[[BOUND:.*]] = tarry.constant 10 : i64
// CHECK: %[[OK:.*]] = tarry.check %[[I]] below %[[BOUND]]
// CHECK: tarry.load %{{.*}} [0] at 0 plus %{{.*}} if %[[OK]]
// CHECK: tarry.map neg
// CHECK: tarry.store
func.func @gather_is_guarded(%table: tensor<10xf32>, %i: !index) -> !v {
  %0 = tarry.gather %table[%i] along 0 : (tensor<10xf32>, !index) -> !v
  %1 = tarry.map neg %0 : (!v) -> !v
  return %1 : !v
}

// Indices may repeat, so the additions run in order.
// CHECK-LABEL: @scatter_is_guarded_and_ordered
// CHECK-NEXT: tarry.fusion [4] sequential [0, 1] {{.*}} into(%arg0 :
// CHECK: tarry.load
// CHECK: %[[OK:.*]] = tarry.check {{.*}}
// CHECK: tarry.load
// CHECK: tarry.store add {{.*}} if %[[OK]]
func.func @scatter_is_guarded_and_ordered(%x: !v, %i: !index, %y: !v) -> !v {
  %0 = tarry.scatter add %x[%i] along 0 with %y : !v, !index, !v
  return %0 : !v
}

// The first reads rows 1 and 2, and the second overwrites rows 0 and 1. In one kernel, that would
// need a copy of the whole matrix.
// CHECK-LABEL: @reader_stays_apart_from_an_overwrite_in_another_order
// CHECK-NEXT: tarry.fusion
// CHECK-COUNT-2: tarry.load
// CHECK-COUNT-2: tarry.store
// CHECK: tarry.fusion {{.*}} into(%arg0 :
// CHECK: tarry.load
// CHECK: tarry.store
func.func @reader_stays_apart_from_an_overwrite_in_another_order(%x: !m, %y: tensor<8xf32>) -> (tensor<8xf32>, !m) {
  %rows = tarry.view %x <[8] by [1] at 4> : !m -> tensor<8xf32>
  %0 = tarry.map exp %y : (tensor<8xf32>) -> tensor<8xf32>
  %1 = tarry.map add %rows, %0 : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
  %2 = tarry.update %x <[8] by [1] at 0> with %0 : !m, tensor<8xf32>
  return %1, %2 : tensor<8xf32>, !m
}

// CHECK-LABEL: @kernel_has_at_most_sixteen_writes_with_gaps
// CHECK-NEXT: tarry.fusion
// CHECK: tarry.load
// CHECK: tarry.store
// CHECK: tarry.fusion
// CHECK: tarry.load
// CHECK-COUNT-16: tarry.store
func.func @kernel_has_at_most_sixteen_writes_with_gaps(%a: !v) -> !stack {
  %0 = tarry.empty : !stack
  %1 = tarry.update %0 <[4] by [17] at 0> with %a : !stack, !v
  %2 = tarry.update %1 <[4] by [17] at 1> with %a : !stack, !v
  %3 = tarry.update %2 <[4] by [17] at 2> with %a : !stack, !v
  %4 = tarry.update %3 <[4] by [17] at 3> with %a : !stack, !v
  %5 = tarry.update %4 <[4] by [17] at 4> with %a : !stack, !v
  %6 = tarry.update %5 <[4] by [17] at 5> with %a : !stack, !v
  %7 = tarry.update %6 <[4] by [17] at 6> with %a : !stack, !v
  %8 = tarry.update %7 <[4] by [17] at 7> with %a : !stack, !v
  %9 = tarry.update %8 <[4] by [17] at 8> with %a : !stack, !v
  %10 = tarry.update %9 <[4] by [17] at 9> with %a : !stack, !v
  %11 = tarry.update %10 <[4] by [17] at 10> with %a : !stack, !v
  %12 = tarry.update %11 <[4] by [17] at 11> with %a : !stack, !v
  %13 = tarry.update %12 <[4] by [17] at 12> with %a : !stack, !v
  %14 = tarry.update %13 <[4] by [17] at 13> with %a : !stack, !v
  %15 = tarry.update %14 <[4] by [17] at 14> with %a : !stack, !v
  %16 = tarry.update %15 <[4] by [17] at 15> with %a : !stack, !v
  %17 = tarry.update %16 <[4] by [17] at 16> with %a : !stack, !v
  return %17 : !stack
}
