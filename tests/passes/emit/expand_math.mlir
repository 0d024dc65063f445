// RUN: tarry-opt %s --tarry-expand-math \
// RUN:   | FileCheck %s --implicit-check-not='math.{{exp|log|tanh|erf}}'

!lanes = vector<8xf32>

// CHECK-LABEL: @polynomials
// CHECK: math.fma {{.*}} : vector<8xf32>
func.func @polynomials(%x: !lanes) -> !lanes {
  %0 = math.exp %x : !lanes
  %1 = math.tanh %0 : !lanes
  %2 = math.erf %1 : !lanes
  return %2 : !lanes
}

// A subnormal is scaled by 2^24, and 24 ln 2 is taken off its logarithm.
// CHECK-LABEL: @log_scales_subnormals
// CHECK: %[[TINY:.*]] = arith.cmpf olt, %arg0
// CHECK: %[[UP:.*]] = arith.constant dense<0x4B800000>
// CHECK: %[[SCALE:.*]] = arith.select %[[TINY]], %[[UP]]
// CHECK: arith.mulf %arg0, %[[SCALE]]
// CHECK: %[[DOWN:.*]] = arith.constant dense<16.6355{{[0-9]*}}>
// CHECK: %[[SHIFT:.*]] = arith.select %[[TINY]], %[[DOWN]]
// CHECK: %[[Y:.*]] = arith.subf %{{.*}}, %[[SHIFT]]
// CHECK: return %[[Y]]
func.func @log_scales_subnormals(%x: !lanes) -> !lanes {
  %0 = math.log %x : !lanes
  return %0 : !lanes
}

// A square root is one instruction, and MLIR's sine would lose large arguments.
// CHECK-LABEL: @left_alone
// CHECK-NEXT: math.sqrt
// CHECK: llvm.call @Sleef_finz_sinf8_u10avx2
// CHECK-NOT: llvm.call
func.func @left_alone(%x: !lanes) -> !lanes {
  %0 = math.sqrt %x : !lanes
  %1 = math.sin %0 : !lanes
  return %1 : !lanes
}
