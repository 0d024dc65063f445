// RUN: tarry-opt %s --tarry-materialize --tarry-fuse --tarry-schedule | FileCheck %s

!m = tensor<4x4xf32>
!shard = tensor<2x4xf32>

// CHECK-LABEL: @each_gather_travels_during_the_layer_before_it
// CHECK-NEXT: tarry.collective
// CHECK-NEXT: tarry.await
// CHECK-NEXT: tarry.collective
// CHECK-NEXT: "matmul"
// CHECK-NEXT: tarry.await
// CHECK-NEXT: tarry.collective
// CHECK-NEXT: "matmul"
// CHECK-NEXT: tarry.await
// CHECK-NEXT: "matmul"
func.func @each_gather_travels_during_the_layer_before_it(%x: !m, %w0: !shard, %w1: !shard, %w2: !shard, %t: i64) -> !m {
  %s0:2 = tarry.collective "all_gather"(0) in %w0 tag %t : !shard -> !shard, !m
  %g0 = tarry.await %s0#1 after %s0#0 : !m, !shard
  %y0 = tarry.matmul %x, %g0 : (!m, !m) -> !m
  %s1:2 = tarry.collective "all_gather"(0) in %w1 tag %t : !shard -> !shard, !m
  %g1 = tarry.await %s1#1 after %s1#0 : !m, !shard
  %y1 = tarry.matmul %y0, %g1 : (!m, !m) -> !m
  %s2:2 = tarry.collective "all_gather"(0) in %w2 tag %t : !shard -> !shard, !m
  %g2 = tarry.await %s2#1 after %s2#0 : !m, !shard
  %y2 = tarry.matmul %y1, %g2 : (!m, !m) -> !m
  return %y2 : !m
}
