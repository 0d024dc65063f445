// REQUIRES: cuda
// RUN: tarry-opt --target=cuda --features=+cudnn --tarry-call-attention --tarry-simplify --tarry-materialize %s | FileCheck %s
// RUN: tarry-opt --target=cuda --tarry-call-attention %s | FileCheck %s --check-prefix=WITHOUT

// WITHOUT-NOT: tarry.custom_call

!heads = tensor<1x2x128x8xbf16>
!packed = tensor<3x128x16xbf16>
!wide = tensor<3x128x16xf32>

// Backward takes forward's two results. It writes the three gradients where they would be added up,
// and the output lies as its reader wants it.
// CHECK-LABEL: func @paired
// CHECK:      %[[FORWARD:.+]]:2 = tarry.custom_call "flash_attention"
// CHECK-SAME:   as [#tarry.layout<[1, 2, 128, 8] by [0, 8, 16, 1] at 0>
// CHECK-NEXT: %[[JOINED:.+]] = tarry.custom_call "flash_attention"
// CHECK-SAME:   %[[FORWARD]]#0 {{.*}} %[[FORWARD]]#1 {{.*}} offsets = array<i64: 0, 2048, 4096>
// CHECK-NEXT: return %[[FORWARD]]#0, %[[JOINED]]
func.func @paired(%x: !heads, %gradient: !heads, %word: tensor<i64>) -> (tensor<128x2x8xbf16>, !packed) {
  %real = tarry.constant dense<0.5> : tensor<f32>
  %output = tarry.attention %x, %x, %x, %real, %real, %word, %word {causal}
      : (!heads, !heads, !heads, tensor<f32>, tensor<f32>, tensor<i64>, tensor<i64>) -> !heads
  %by_position = tarry.view %output <[128, 2, 8] by [8, 1024, 1] at 0> : !heads -> tensor<128x2x8xbf16>
  %parts:3 = tarry.attention %x, %x, %x, %real, %real, %word, %word, %gradient {causal, backward}
      : (!heads, !heads, !heads, tensor<f32>, tensor<f32>, tensor<i64>, tensor<i64>, !heads)
      -> (!heads, !heads, !heads)
  %zeros = tarry.constant dense<0.0> : !packed
  %0 = tarry.update %zeros <[1, 2, 128, 8] by [0, 8, 16, 1] at 0> with %parts#0 : !packed, !heads
  %1 = tarry.update %zeros <[1, 2, 128, 8] by [0, 8, 16, 1] at 2048> with %parts#1 : !packed, !heads
  %2 = tarry.update %zeros <[1, 2, 128, 8] by [0, 8, 16, 1] at 4096> with %parts#2 : !packed, !heads
  %3 = tarry.map convert %0 : (!packed) -> !wide
  %4 = tarry.map convert %1 : (!packed) -> !wide
  %5 = tarry.map convert %2 : (!packed) -> !wide
  %6 = tarry.map add %3, %4 : (!wide, !wide) -> !wide
  %7 = tarry.map add %6, %5 : (!wide, !wide) -> !wide
  %joined = tarry.map convert %7 : (!wide) -> !packed
  return %by_position, %joined : tensor<128x2x8xbf16>, !packed
}

// With no forward call in the graph, backward makes its own.
// CHECK-LABEL: func @alone
// CHECK:      %[[FORWARD:.+]]:2 = tarry.custom_call "flash_attention"
// CHECK-NEXT: tarry.custom_call "flash_attention" {{.*}} %[[FORWARD]]#1 {{.*}}backward = true
func.func @alone(%x: !heads, %word: tensor<i64>) -> !heads {
  %real = tarry.constant dense<0.5> : tensor<f32>
  %parts:3 = tarry.attention %x, %x, %x, %real, %real, %word, %word, %x {backward}
      : (!heads, !heads, !heads, tensor<f32>, tensor<f32>, tensor<i64>, tensor<i64>, !heads)
      -> (!heads, !heads, !heads)
  return %parts#0 : !heads
}
