// A stage that runs out of turn says which one is missing.
// RUN: split-file %s %t
// RUN: not tarry-opt %t/matmul --tarry-fuse 2>&1 | FileCheck %s --check-prefix=BUFFER
// RUN: not tarry-opt %t/view --tarry-fuse 2>&1 | FileCheck %s --check-prefix=BUFFER
// RUN: not tarry-opt %t/map --tarry-fuse --tarry-fuse 2>&1 | FileCheck %s --check-prefix=TWICE
// RUN: not tarry-opt %t/map --tarry-schedule 2>&1 | FileCheck %s --check-prefix=STEP
// RUN: not tarry-opt %t/map --tarry-insert-copies 2>&1 | FileCheck %s --check-prefix=STEP
// RUN: not tarry-opt %t/map --tarry-assign-buffers 2>&1 | FileCheck %s --check-prefix=STEP
// RUN: not tarry-opt %t/map --tarry-check-plan 2>&1 | FileCheck %s --check-prefix=STEP
// RUN: not tarry-opt %t/square --tarry-materialize --tarry-assign-buffers 2>&1 \
// RUN:   | FileCheck %s --check-prefix=COPY

// BUFFER: error: 'tarry.{{matmul|view}}' op needs a buffer: materialize first
// TWICE: error: 'tarry.fusion' op is fused already
// STEP: error: 'tarry.map' op is not a step: fuse first
// COPY: error: output 0 needs a copy to reach its own storage's buffer

//--- matmul
!m = tensor<4x4xf32>
func.func @matmul(%x: !m) -> !m {
  %0 = tarry.matmul %x, %x : (!m, !m) -> !m
  return %0 : !m
}

//--- view
func.func @view(%x: tensor<4xf32>) -> tensor<2xf32> {
  %0 = tarry.view %x <[2] by [2] at 0> : tensor<4xf32> -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

//--- map
func.func @map(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = tarry.map neg %x : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

//--- square
!m = tensor<4x4xf32>
func.func @square(%x: !m {tarry.donor}) -> (!m {tarry.previous = 0}) {
  %0 = tarry.matmul %x, %x : (!m, !m) -> !m
  return %0 : !m
}
