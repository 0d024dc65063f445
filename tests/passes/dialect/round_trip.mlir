// Every op and attribute survives printing and parsing, in the custom form and in the generic one.
// RUN: tarry-opt %s | tarry-opt --mlir-print-local-scope | FileCheck %s
// RUN: tarry-opt %s --mlir-print-op-generic | tarry-opt --mlir-print-local-scope | FileCheck %s

!v = tensor<4xf32>
!m = tensor<4x4xf32>
!index = tensor<2xi64>
!array = tensor<?xf32>

// CHECK-LABEL: @sources
// CHECK-NEXT: tarry.constant dense<2.500000e+00> : tensor<4xf32>
// CHECK-NEXT: tarry.splat %arg0 : tensor<4xf32>
// CHECK-NEXT: tarry.iota : tensor<2xi64>
// CHECK-NEXT: tarry.empty : tensor<i1>
func.func @sources(%s: f32) {
  %0 = tarry.constant dense<2.5> : !v
  %1 = tarry.splat %s : !v
  %2 = tarry.iota : !index
  %3 = tarry.empty : tensor<i1>
  return
}

// CHECK-LABEL: @strided
// CHECK-NEXT: tarry.view %arg0 <[4] by [-1] at 7> : tensor<4x4xf32> -> tensor<4xf32>
// CHECK-NEXT: tarry.view %arg0 <[4] by [1] at 0> plus %arg1 :
// CHECK-NEXT: tarry.update %arg0 <[4] by [4] at 1> with %0 : tensor<4x4xf32>, tensor<4xf32>
// CHECK-NEXT: tarry.update %arg0 <[4] by [1] at 0> plus %arg1 with %1 :
func.func @strided(%x: !m, %at: i64) {
  %0 = tarry.view %x <[4] by [-1] at 7> : !m -> !v
  %1 = tarry.view %x <[4] by [1] at 0> plus %at : !m -> !v
  %2 = tarry.update %x <[4] by [4] at 1> with %0 : !m, !v
  %3 = tarry.update %x <[4] by [1] at 0> plus %at with %1 : !m, !v
  return
}

// CHECK-LABEL: @arithmetic
// CHECK-NEXT: tarry.map lt %arg0, %arg1 : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xi1>
// CHECK-NEXT: tarry.reduce max %arg0 over 1 to 2 : tensor<4x4xf32> -> tensor<4x1xf32>
// CHECK-NEXT: tarry.matmul %arg0, %arg1 :
// CHECK-NEXT: tarry.matmul %arg0, %arg1 into %2 :
func.func @arithmetic(%a: !m, %b: !m) {
  %0 = tarry.map lt %a, %b : (!m, !m) -> tensor<4x4xi1>
  %1 = tarry.reduce max %a over 1 to 2 : !m -> tensor<4x1xf32>
  %2 = tarry.matmul %a, %b : (!m, !m) -> !m
  %3 = tarry.matmul %a, %b into %2 : (!m, !m, !m) -> !m
  return
}

// CHECK-LABEL: @indexed
// CHECK-NEXT: tarry.gather %arg0[%arg1] along 0 : {{.*}} -> tensor<2xf32>
// CHECK-NEXT: tarry.scatter add %arg0[%arg1] along 0 with %0 :
func.func @indexed(%x: !v, %i: !index) {
  %0 = tarry.gather %x[%i] along 0 : (!v, !index) -> tensor<2xf32>
  %1 = tarry.scatter add %x[%i] along 0 with %0 : !v, !index, tensor<2xf32>
  return
}

// CHECK-LABEL: @library_steps
// CHECK-NEXT: tarry.custom_call "matmul" %arg0 <[4, 4] by [1, 4] at 0>, %arg1 <[4, 4] by [4, 1] at 0> :
// CHECK-NEXT: tarry.custom_call "matmul" %arg0 <{{.*}}> plus %arg2, %arg1 <{{.*}}> plus %arg3 into %0 :
// CHECK-NEXT: tarry.copy %1 : tensor<4x4xf32>
func.func @library_steps(%a: !m, %b: !m, %i: i64, %j: i64) {
  %0 = tarry.custom_call "matmul" %a <[4, 4] by [1, 4] at 0>, %b <[4, 4] by [4, 1] at 0> : (!m, !m) -> !m
  %1 = tarry.custom_call "matmul" %a <[4, 4] by [4, 1] at 0> plus %i, %b <[4, 4] by [4, 1] at 0> plus %j into %0
      : (!m, !m, i64, i64, !m) -> !m
  %2 = tarry.copy %1 : !m
  return
}

// CHECK-LABEL: @fusion
// CHECK-NEXT: tarry.fusion [4, 4] sequential [1, 2] ins(%arg0 : tensor<4x4xf32>)
// CHECK-SAME:   into(%arg1 : tensor<4xf32>) as [0] -> tensor<4xf32>
// CHECK-NEXT: ^bb0(%[[IN:.*]]: tensor<?xf32>, %[[OUT:.*]]: tensor<?xf32>):
// CHECK-NEXT: %[[I:.*]] = tarry.position [0, 1] at 2
// CHECK-NEXT: %[[BOUND:.*]] = tarry.constant 4 : i64
// CHECK-NEXT: %[[OK:.*]] = tarry.check %[[I]] below %[[BOUND]]
// CHECK-NEXT: %[[X:.*]] = tarry.load %[[IN]] [4, 0] at 0 plus %[[I]] if %[[OK]] : tensor<?xf32>
// CHECK-NEXT: %[[SUM:.*]] = tarry.accumulate sum %[[X]] : f32
// CHECK-NEXT: %[[Y:.*]] = tarry.map neg %[[SUM]] : (f32) -> f32
// CHECK-NEXT: tarry.store %[[Y]] to %[[OUT]] [1, 0] at 0 : tensor<?xf32>
func.func @fusion(%x: !m, %base: !v) {
  %0 = tarry.fusion [4, 4] sequential [1, 2] ins(%x : !m) into(%base : !v) as [0] -> !v {
  ^bb0(%in: !array, %out: !array):
    %i = tarry.position [0, 1] at 2
    %bound = tarry.constant 4 : i64
    %ok = tarry.check %i below %bound
    %e = tarry.load %in [4, 0] at 0 plus %i if %ok : !array
    %sum = tarry.accumulate sum %e : f32
    %y = tarry.map neg %sum : (f32) -> f32
    tarry.store %y to %out [1, 0] at 0 : !array
  }
  return
}

// CHECK-LABEL: tarry.kernel @kernel ?x4 sequential [0, 1]
// CHECK: %[[OK:.*]] = tarry.check %arg1 below %arg0
// CHECK-NEXT: tarry.store add %arg2 to %arg3 [%arg1, 1] at 3 plus %arg0, %arg1 if %[[OK]] :
tarry.kernel @kernel ?x4 sequential [0, 1] {
^bb0(%n: i64, %k: i64, %s: f32, %out: !array):
  %ok = tarry.check %k below %n
  tarry.store add %s to %out [%k, 1] at 3 plus %n, %k if %ok : !array
}

// CHECK-LABEL: @launch
// CHECK-NEXT: tarry.launch @kernel [2, 4] ins(%arg1 : f32) into(%arg0 : tensor<4x4xf32>)
// CHECK-SAME:   -> tensor<4x4xf32>
func.func @launch(%base: !m, %s: f32) {
  %0 = tarry.launch @kernel [2, 4] ins(%s : f32) into(%base : !m) -> !m
  return
}

// CHECK-LABEL: @annotations
// CHECK-SAME: {tarry.donor, tarry.verdict = #tarry.verdict<donated_to_itself>}
// CHECK-SAME: {tarry.multiple_of = 4 : i64}
// CHECK-SAME: {tarry.previous = 0 : i64}
// CHECK-SAME: {tarry.arena_bytes = 512 : i64}
// CHECK-NEXT: [#tarry.slot<arena 256>]
// CHECK-NEXT: [#tarry.slot<output 1>]
// CHECK-NEXT: [#tarry.slot<input 0>]
func.func @annotations(%w: !v {tarry.donor, tarry.verdict = #tarry.verdict<donated_to_itself>},
                       %at: i64 {tarry.multiple_of = 4})
    -> (!v {tarry.previous = 0}, !v) attributes {tarry.arena_bytes = 512} {
  %0 = tarry.copy %w {tarry.slots = [#tarry.slot<arena 256>]} : !v
  %1 = tarry.copy %0 {tarry.slots = [#tarry.slot<output 1>]} : !v
  %2 = tarry.copy %0 {tarry.slots = [#tarry.slot<input 0>]} : !v
  return %2, %1 : !v, !v
}
