// REQUIRES: cuda
// RUN: tarry-opt %s --target=cuda --features=+cudnn --tarry-choose-layouts --tarry-materialize | FileCheck %s

!image = tensor<2x8x5x6xbf16>
!weight = tensor<8x8x1x1xbf16>

// The input is transposed, but nothing between the convolutions.
// CHECK-LABEL: @channels_stay_last
// CHECK: tarry.map identity {{.*}} -> tensor<2x5x6x8xbf16>
// CHECK: %[[FIRST:.*]] = tarry.custom_call "convolution"{{.*}} -> tensor<2x5x6x8xbf16>
// CHECK-NEXT: %[[SAME:.*]] = tarry.view %[[FIRST]] <[2, 30, 8] by [240, 8, 1] at 0>
// CHECK-NEXT: %[[BETWEEN:.*]] = tarry.map neg %[[SAME]]
// CHECK-NEXT: tarry.custom_call "convolution"{{.*}}%[[BETWEEN]] <[2, 8, 5, 6] by [240, 1, 48, 8] at 0>
// CHECK: return {{.*}} : tensor<2x8x5x6xbf16>
func.func @channels_stay_last(%x: !image, %w: !weight) -> !image {
  %0 = tarry.convolution %x, %w
      with {stride = array<i64: 1, 1>, padding = array<i64: 0, 0>, dilation = array<i64: 1, 1>}
      : (!image, !weight) -> !image
  %1 = tarry.map neg %0 : (!image) -> !image
  %2 = tarry.convolution %1, %w
      with {stride = array<i64: 1, 1>, padding = array<i64: 0, 0>, dilation = array<i64: 1, 1>}
      : (!image, !weight) -> !image
  return %2 : !image
}

!singles = tensor<2x8x5x6xf32>

// CHECK-LABEL: @float32_keeps_its_layout
// CHECK-NOT: tensor<2x5x6x8xf32>
func.func @float32_keeps_its_layout(%x: !singles, %w: tensor<8x8x1x1xf32>) -> !singles {
  %0 = tarry.convolution %x, %w
      with {stride = array<i64: 1, 1>, padding = array<i64: 0, 0>, dilation = array<i64: 1, 1>}
      : (!singles, tensor<8x8x1x1xf32>) -> !singles
  return %0 : !singles
}
