// RUN: tarry-opt %s --tarry-materialize | FileCheck %s

!v = tensor<4xf32>
!m = tensor<4x4xf32>
!flat = tensor<16xf32>

// CHECK-LABEL: @matmul_reads_views_directly
// CHECK-NEXT: tarry.custom_call "matmul" %arg0 <[4, 4] by [1, 4] at 0>, %arg1 <[4, 4] by [8, 1] at 0> plus %arg2
// CHECK-NEXT: return
func.func @matmul_reads_views_directly(%a: !m, %b: tensor<64xf32>, %at: i64) -> !m {
  %0 = tarry.view %a <[4, 4] by [1, 4] at 0> : !m -> !m
  %1 = tarry.view %b <[4, 4] by [8, 1] at 0> plus %at : tensor<64xf32> -> !m
  %2 = tarry.matmul %0, %1 : (!m, !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: @awkward_operand_is_packed_once
// CHECK: %[[PACKED:.*]] = tarry.map identity
// CHECK-NEXT: tarry.custom_call "matmul" %[[PACKED]] <[4, 4] by [4, 1] at 0>, %arg1
// CHECK-NEXT: tarry.custom_call "matmul" %arg1 <{{.*}}>, %[[PACKED]]
func.func @awkward_operand_is_packed_once(%a: tensor<64xf32>, %b: !m) -> (!m, !m) {
  %0 = tarry.view %a <[4, 4] by [8, 2] at 0> : tensor<64xf32> -> !m
  %1 = tarry.matmul %0, %b : (!m, !m) -> !m
  %2 = tarry.matmul %b, %0 : (!m, !m) -> !m
  return %1, %2 : !m, !m
}

// CHECK-LABEL: @generated_operand_gets_memory
// CHECK: %[[FILLED:.*]] = tarry.map identity
// CHECK-NEXT: tarry.custom_call "matmul" %arg0 <{{.*}}>, %[[FILLED]]
func.func @generated_operand_gets_memory(%a: !m, %s: f32) -> !m {
  %0 = tarry.splat %s : !m
  %1 = tarry.matmul %a, %0 : (!m, !m) -> !m
  return %1 : !m
}

// CHECK-LABEL: @view_of_a_view
// CHECK: %[[DENSE:.*]] = tarry.map identity
// CHECK-NEXT: %[[FLAT:.*]] = tarry.view %[[DENSE]]
// CHECK-NEXT: tarry.map neg %[[FLAT]]
func.func @view_of_a_view(%x: !m) -> !flat {
  %0 = tarry.view %x <[4, 4] by [1, 4] at 0> : !m -> !m
  %1 = tarry.view %0 <[16] by [1] at 0> : !m -> !flat
  %2 = tarry.map neg %1 : (!flat) -> !flat
  return %2 : !flat
}

// CHECK-LABEL: @generated_base_gets_memory
// CHECK: %[[FILLED:.*]] = tarry.map identity
// CHECK-NEXT: tarry.update %[[FILLED]]
func.func @generated_base_gets_memory(%row: !v) -> !m {
  %0 = tarry.constant dense<0.0> : !m
  %1 = tarry.update %0 <[4] by [1] at 0> with %row : !m, !v
  return %1 : !m
}

// Saving the row spares a copy of the matrix.
// CHECK-LABEL: @small_view_is_saved_before_an_update
// CHECK: %[[SAVED:.*]] = tarry.map identity {{.*}} -> tensor<4xf32>
// CHECK-NEXT: tarry.update %arg0
// CHECK-NEXT: tarry.map neg %[[SAVED]]
func.func @small_view_is_saved_before_an_update(%x: !m, %row: !v) -> (!m, !v) {
  %old = tarry.view %x <[4] by [1] at 0> : !m -> !v
  %0 = tarry.update %x <[4] by [1] at 0> with %row : !m, !v
  %1 = tarry.map neg %old : (!v) -> !v
  return %0, %1 : !m, !v
}

// CHECK-LABEL: @every_output_has_its_own_buffer
// CHECK-DAG: %[[INPUT:.*]] = tarry.copy %arg0
// CHECK-DAG: %[[VIEW:.*]] = tarry.map identity {{.*}} -> tensor<4xf32>
// CHECK-DAG: %[[IOTA:.*]] = tarry.map identity {{.*}} -> tensor<4xi64>
// CHECK: return %[[INPUT]], %[[VIEW]], %[[IOTA]] :
func.func @every_output_has_its_own_buffer(%x: !m) -> (!m, !v, tensor<4xi64>) {
  %0 = tarry.view %x <[4] by [1] at 4> : !m -> !v
  %1 = tarry.iota : tensor<4xi64>
  return %x, %0, %1 : !m, !v, tensor<4xi64>
}

// CHECK-LABEL: @reshaped_output_costs_nothing
// CHECK-NEXT: %[[Y:.*]] = tarry.map neg
// CHECK-NEXT: return %[[Y]] :
func.func @reshaped_output_costs_nothing(%x: !m) -> !flat {
  %0 = tarry.map neg %x : (!m) -> !m
  %1 = tarry.view %0 <[16] by [1] at 0> : !m -> !flat
  return %1 : !flat
}

// CHECK-LABEL: @replacing_output_keeps_the_original
// CHECK-NEXT: %[[Y:.*]] = tarry.map neg
// CHECK-NEXT: %[[COPY:.*]] = tarry.copy %[[Y]]
// CHECK-NEXT: return %[[COPY]], %[[Y]] :
func.func @replacing_output_keeps_the_original(%x: !v) -> (!v, !v {tarry.previous = 0}) {
  %0 = tarry.map neg %x : (!v) -> !v
  return %0, %0 : !v, !v
}
