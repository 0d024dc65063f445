// RUN: tarry-opt %s --tarry-materialize --tarry-fuse \
// RUN:   | FileCheck %s --implicit-check-not=tarry.fusion --implicit-check-not=tarry.store

!m = tensor<6x8xf32>
!per_row = tensor<6x1xf32>
!per_column = tensor<1x8xf32>

// CHECK-LABEL: @softmax
// CHECK-NEXT: tarry.fusion [6, 8] sequential [1, 2]
// CHECK: %[[X:.*]] = tarry.load %{{.*}} [8, 1]
// CHECK-NEXT: %[[MAX:.*]] = tarry.accumulate max %[[X]]
// CHECK-NEXT: %[[SHIFTED:.*]] = tarry.map sub %[[X]], %[[MAX]]
// CHECK-NEXT: %[[EXP:.*]] = tarry.map exp %[[SHIFTED]]
// CHECK-NEXT: %[[SUM:.*]] = tarry.accumulate sum %[[EXP]]
// CHECK-NEXT: %[[Y:.*]] = tarry.map div %[[EXP]], %[[SUM]]
// CHECK-NEXT: tarry.store %[[Y]] to %{{.*}} [8, 1]
func.func @softmax(%x: !m) -> !m {
  %max = tarry.reduce max %x over 1 to 2 : !m -> !per_row
  %maxes = tarry.view %max <[6, 8] by [1, 0] at 0> : !per_row -> !m
  %shifted = tarry.map sub %x, %maxes : (!m, !m) -> !m
  %exp = tarry.map exp %shifted : (!m) -> !m
  %sum = tarry.reduce sum %exp over 1 to 2 : !m -> !per_row
  %sums = tarry.view %sum <[6, 8] by [1, 0] at 0> : !per_row -> !m
  %y = tarry.map div %exp, %sums : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: @norm_saves_its_statistic
// CHECK-NEXT: :2 = tarry.fusion [6, 8] sequential [1, 2]
// CHECK: %[[NORM:.*]] = tarry.map sqrt
// CHECK: %[[Y:.*]] = tarry.map div %{{.*}}, %[[NORM]]
// CHECK: tarry.store %[[NORM]] to %{{.*}} [1, 0]
// CHECK: tarry.store %[[Y]] to %{{.*}} [8, 1]
func.func @norm_saves_its_statistic(%x: !m) -> (!m, !per_row) {
  %square = tarry.map mul %x, %x : (!m, !m) -> !m
  %sum = tarry.reduce sum %square over 1 to 2 : !m -> !per_row
  %norm = tarry.map sqrt %sum : (!per_row) -> !per_row
  %norms = tarry.view %norm <[6, 8] by [1, 0] at 0> : !per_row -> !m
  %y = tarry.map div %x, %norms : (!m, !m) -> !m
  return %y, %norm : !m, !per_row
}

// CHECK-LABEL: @bias_gradient_and_update
// CHECK-NEXT: tarry.fusion [6, 8] sequential [0, 1]
// CHECK: %[[MATMUL:.*]] = tarry.map mul
// CHECK: %[[SUM:.*]] = tarry.accumulate sum %[[MATMUL]]
// CHECK: %[[BIAS:.*]] = tarry.load %{{.*}} [0, 1]
// CHECK: %[[NEW:.*]] = tarry.map sub %[[BIAS]], %[[SUM]]
// CHECK: tarry.store %[[NEW]] to %{{.*}} [0, 1]
func.func @bias_gradient_and_update(%dy: !m, %mask: !m, %bias: !per_column) -> !per_column {
  %0 = tarry.map mul %dy, %mask : (!m, !m) -> !m
  %1 = tarry.reduce sum %0 over 0 to 1 : !m -> !per_column
  %2 = tarry.map sub %bias, %1 : (!per_column, !per_column) -> !per_column
  return %2 : !per_column
}

// CHECK-LABEL: @centred_columns
// CHECK-NEXT: tarry.fusion [6, 8] sequential [0, 1]
// CHECK: tarry.store %{{.*}} [8, 1]
func.func @centred_columns(%x: !m) -> !m {
  %0 = tarry.reduce min %x over 0 to 1 : !m -> !per_column
  %1 = tarry.view %0 <[6, 8] by [0, 1] at 0> : !per_column -> !m
  %2 = tarry.map sub %x, %1 : (!m, !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: @rows_and_columns_stay_apart
// CHECK-NEXT: tarry.fusion [6, 8] sequential [1, 2]
// CHECK: tarry.store %{{.*}} [1, 0]
// CHECK: tarry.fusion [6, 8] sequential [0, 1]
// CHECK: tarry.store %{{.*}} [0, 1]
func.func @rows_and_columns_stay_apart(%x: !m) -> (!per_row, !per_column) {
  %0 = tarry.reduce sum %x over 1 to 2 : !m -> !per_row
  %1 = tarry.reduce sum %x over 0 to 1 : !m -> !per_column
  return %0, %1 : !per_row, !per_column
}

// Each row reads another row's sum, so all of the sums must be finished first.
// CHECK-LABEL: @sum_of_another_row
// CHECK-NEXT: %[[SUMS:.*]] = tarry.fusion [6, 8] sequential [1, 2]
// CHECK: tarry.store
// CHECK: tarry.fusion [6, 8] ins(%arg0, %[[SUMS]] :
// CHECK: tarry.store
func.func @sum_of_another_row(%x: !m) -> !m {
  %0 = tarry.reduce sum %x over 1 to 2 : !m -> !per_row
  %1 = tarry.view %0 <[6, 8] by [-1, 0] at 5> : !per_row -> !m
  %2 = tarry.map div %x, %1 : (!m, !m) -> !m
  return %2 : !m
}
