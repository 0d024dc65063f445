// RUN: tarry-opt %s --tarry-expand --tarry-simplify --tarry-materialize --tarry-fuse | FileCheck %s
// RUN: tarry-opt %s --target=cuda --tarry-expand --tarry-simplify --tarry-materialize --tarry-fuse \
// RUN:   | FileCheck %s

// The terms of a matmul would fill gigabytes. Each fusion that makes them also sums them.

// CHECK-LABEL: @prime_depth
// CHECK-NOT: tarry.fusion {{\[[0-9, ]*\]}} ins
// CHECK: return
!lhs = tensor<512x10007xf64>
!rhs = tensor<10007x512xf64>
func.func @prime_depth(%a: !lhs, %b: !rhs) -> tensor<512x512xf64> {
  %0 = tarry.matmul %a, %b : (!lhs, !rhs) -> tensor<512x512xf64>
  return %0 : tensor<512x512xf64>
}

// CHECK-LABEL: @batched_and_transposed
// CHECK-NOT: tarry.fusion {{\[[0-9, ]*\]}} ins
// CHECK: return
!rows = tensor<3x200x10007xi64>
!columns = tensor<3x10007x200xi64>
func.func @batched_and_transposed(%a: !rows) -> tensor<3x200x200xi64> {
  %b = tarry.view %a <[3, 10007, 200] by [2001400, 1, 10007] at 0> : !rows -> !columns
  %0 = tarry.matmul %a, %b : (!rows, !columns) -> tensor<3x200x200xi64>
  return %0 : tensor<3x200x200xi64>
}

// Neither operand is stored in float32.
// RUN: tarry-opt %s --tarry-expand --tarry-simplify --tarry-materialize --tarry-fuse \
// RUN:   | FileCheck %s --check-prefix=CPU
// CPU-LABEL: @thin_in_16_bits
// CPU-NOT: {{65536(x4)?xf32}}
// CPU: return
!across = tensor<4x65536xbf16>
!down = tensor<65536x4xbf16>
func.func @thin_in_16_bits(%a: !across, %b: !down) -> tensor<4x4xbf16> {
  %0 = tarry.matmul %a, %b : (!across, !down) -> tensor<4x4xbf16>
  return %0 : tensor<4x4xbf16>
}
