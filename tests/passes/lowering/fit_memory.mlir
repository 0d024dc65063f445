// RUN: tarry-opt %s --tarry-materialize --tarry-assign-buffers --tarry-fit-memory --room=81920 \
// RUN:   --tarry-check-plan | FileCheck %s --check-prefix=FITS
// RUN: tarry-opt %s --tarry-materialize --tarry-assign-buffers --tarry-fit-memory --room=70000 \
// RUN:   --tarry-check-plan | FileCheck %s

!m = tensor<64x64xf32>

// FITS-NOT: tarry.unlimited_bytes
// FITS-NOT: tarry.recomputes

// The first matmul is dropped while the others are made, and made again for its last reader.
// CHECK: tarry.unlimited_bytes = 81920
// CHECK: tarry.custom_call "matmul" %arg0{{.*}}, %arg1
// CHECK: %[[AGAIN:.*]] = tarry.custom_call "matmul" %arg0{{.*}}, %arg1{{.*}}tarry.recomputes
// CHECK-NEXT: tarry.custom_call "matmul" {{.*}}%[[AGAIN]]
// CHECK-NEXT: return
func.func @step(%x: !m, %w: !m) -> !m {
  %0 = tarry.matmul %x, %w : (!m, !m) -> !m
  %1 = tarry.matmul %0, %w : (!m, !m) -> !m
  %2 = tarry.matmul %1, %w : (!m, !m) -> !m
  %3 = tarry.matmul %2, %w : (!m, !m) -> !m
  %4 = tarry.matmul %3, %2 : (!m, !m) -> !m
  %5 = tarry.matmul %4, %1 : (!m, !m) -> !m
  %6 = tarry.matmul %5, %0 : (!m, !m) -> !m
  return %6 : !m
}
