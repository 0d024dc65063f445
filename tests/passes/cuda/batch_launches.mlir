// RUN: tarry-opt %s --target=cuda --tarry-batch-launches | FileCheck %s

!v = tensor<128xf32>
!array = tensor<?xf32>

tarry.kernel @a 128 {
^bb0(%in: !array, %out: !array):
  %x = tarry.load %in [1] at 0 : !array
  tarry.store %x to %out [1] at 0 : !array
}

// CHECK-LABEL: @independent_launches_come_together
// CHECK-NEXT: tarry.launch @a [] ins(%arg0
// CHECK-NEXT: tarry.launch @a [] ins(%arg1 {{.*}}tarry.joins_previous
// CHECK-NEXT: tarry.copy
func.func @independent_launches_come_together(%x: !v, %y: !v) {
  %0 = tarry.launch @a [] ins(%x : !v) {tarry.slots = [#tarry.slot<arena 0>]} -> !v
  %1 = tarry.copy %0 {tarry.slots = [#tarry.slot<output 0>]} : !v
  %2 = tarry.launch @a [] ins(%y : !v) {tarry.slots = [#tarry.slot<arena 512>]} -> !v
  return
}

// CHECK-LABEL: @a_reader_stays_after_its_writer
// CHECK-NOT: tarry.joins_previous
func.func @a_reader_stays_after_its_writer(%x: !v) {
  %0 = tarry.launch @a [] ins(%x : !v) {tarry.slots = [#tarry.slot<arena 0>]} -> !v
  %1 = tarry.launch @a [] ins(%0 : !v) {tarry.slots = [#tarry.slot<output 0>]} -> !v
  return
}

// CHECK-LABEL: @a_writer_stays_after_the_reader_of_a_donor
// CHECK-NOT: tarry.joins_previous
func.func @a_writer_stays_after_the_reader_of_a_donor(%x: !v, %y: !v) {
  %0 = tarry.launch @a [] ins(%x : !v) {tarry.slots = [#tarry.slot<output 0>]} -> !v
  %1 = tarry.launch @a [] ins(%y : !v) {tarry.slots = [#tarry.slot<input 0>]} -> !v
  return
}

// CHECK-LABEL: @and_after_the_last_user_of_part_of_its_memory
// CHECK-NOT: tarry.joins_previous
func.func @and_after_the_last_user_of_part_of_its_memory(%x: !v, %y: !v) {
  %0 = tarry.launch @a [] ins(%x : !v) {tarry.slots = [#tarry.slot<arena 0>]} -> !v
  %1 = tarry.copy %0 {tarry.slots = [#tarry.slot<output 0>]} : !v
  %2 = tarry.launch @a [] ins(%y : !v) {tarry.slots = [#tarry.slot<arena 256>]} -> !v
  return
}
