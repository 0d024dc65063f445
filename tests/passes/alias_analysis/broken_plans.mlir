// Plans written by hand, each with one fault, since the stages before the checker make none.
// RUN: tarry-opt %s --tarry-check-plan --split-input-file --verify-diagnostics

func.func @no_slot(%x: tensor<4xf32>) {
  // expected-error @+1 {{result 0 has no slot}}
  %0 = tarry.copy %x : tensor<4xf32>
  return
}

// -----

func.func @past_the_arena(%x: tensor<4xf32>) attributes {tarry.arena_bytes = 16} {
  // expected-error @+1 {{result 0 does not fit its buffer}}
  %0 = tarry.copy %x {tarry.slots = [#tarry.slot<arena 4>]} : tensor<4xf32>
  return
}

// -----

func.func @before_the_arena(%x: tensor<4xf32>) attributes {tarry.arena_bytes = 16} {
  // expected-error @+1 {{result 0 does not fit its buffer}}
  %0 = tarry.copy %x {tarry.slots = [#tarry.slot<arena -4>]} : tensor<4xf32>
  return
}

// -----

func.func @no_arena(%x: tensor<4xf32>) {
  // expected-error @+1 {{result 0 does not fit its buffer}}
  %0 = tarry.copy %x {tarry.slots = [#tarry.slot<arena 0>]} : tensor<4xf32>
  return
}

// -----

func.func @no_such_input(%x: tensor<4xf32>) {
  // expected-error @+1 {{result 0 does not fit its buffer}}
  %0 = tarry.copy %x {tarry.slots = [#tarry.slot<input 1>]} : tensor<4xf32>
  return
}

// -----

func.func @no_such_output(%x: tensor<4xf32>) {
  // expected-error @+1 {{result 0 does not fit its buffer}}
  %0 = tarry.copy %x {tarry.slots = [#tarry.slot<output 0>]} : tensor<4xf32>
  return
}

// -----

func.func @donor_too_small(%x: tensor<4xf32>, %small: tensor<2xf32> {tarry.donor}) {
  // expected-error @+1 {{result 0 does not fit its buffer}}
  %0 = tarry.copy %x {tarry.slots = [#tarry.slot<input 1>]} : tensor<4xf32>
  return
}

// -----

// The output lives in a donor, so it has no buffer to lend.
func.func @output_buffer_never_allocated(%x: tensor<4xf32> {tarry.donor}) -> tensor<4xf32> {
  // expected-error @+1 {{result 0 does not fit its buffer}}
  %0 = tarry.copy %x {tarry.slots = [#tarry.slot<output 0>]} : tensor<4xf32>
  %1 = tarry.copy %0 {tarry.slots = [#tarry.slot<input 0>]} : tensor<4xf32>
  return %1 : tensor<4xf32>
}

// -----

func.func @misaligned(%x: tensor<4xf32>) attributes {tarry.arena_bytes = 32} {
  // expected-error @+1 {{result 0 is not aligned to its elements}}
  %0 = tarry.copy %x {tarry.slots = [#tarry.slot<arena 2>]} : tensor<4xf32>
  return
}

// -----

func.func @reachable_input(%x: tensor<4xf32>) {
  // expected-error @+1 {{result 0 overwrites an input that is not a donor}}
  %0 = tarry.copy %x {tarry.slots = [#tarry.slot<input 0>]} : tensor<4xf32>
  return
}

// -----

func.func @donation_is_off(%x: tensor<4xf32> {tarry.donor}) attributes {tarry.donation_off} {
  // expected-error @+1 {{result 0 overwrites an input that is not a donor}}
  %0 = tarry.copy %x {tarry.slots = [#tarry.slot<input 0>]} : tensor<4xf32>
  return
}

// -----

func.func @donor_still_needed(%x: tensor<4xf32> {tarry.donor}, %y: tensor<4xf32>) -> tensor<4xf32> {
  %0 = tarry.copy %y {tarry.slots = [#tarry.slot<input 0>]} : tensor<4xf32>
  // expected-error @+1 {{reads operand 0 after it was overwritten}}
  %1 = tarry.copy %x {tarry.slots = [#tarry.slot<output 0>]} : tensor<4xf32>
  return %1 : tensor<4xf32>
}

// -----

func.func @tail_overwritten(%x: tensor<4xf32>) -> tensor<4xf32>
    attributes {tarry.arena_bytes = 32} {
  %0 = tarry.copy %x {tarry.slots = [#tarry.slot<arena 0>]} : tensor<4xf32>
  %1 = tarry.copy %x {tarry.slots = [#tarry.slot<arena 12>]} : tensor<4xf32>
  // expected-error @+1 {{reads operand 0 after it was overwritten}}
  %2 = tarry.copy %0 {tarry.slots = [#tarry.slot<output 0>]} : tensor<4xf32>
  return %2 : tensor<4xf32>
}

// -----

func.func @head_overwritten(%x: tensor<4xf32>) -> tensor<4xf32>
    attributes {tarry.arena_bytes = 32} {
  %0 = tarry.copy %x {tarry.slots = [#tarry.slot<arena 12>]} : tensor<4xf32>
  %1 = tarry.copy %x {tarry.slots = [#tarry.slot<arena 0>]} : tensor<4xf32>
  // expected-error @+1 {{reads operand 0 after it was overwritten}}
  %2 = tarry.copy %0 {tarry.slots = [#tarry.slot<output 0>]} : tensor<4xf32>
  return %2 : tensor<4xf32>
}

// -----

func.func @broken_tie(%x: tensor<4xf32>, %sum: tensor<4xf32> {tarry.donor}) -> tensor<2x2xf32> {
  // expected-error @+1 {{result 0 is not where its base is}}
  %0 = tarry.custom_call "matmul" %x <[2, 2] by [2, 1] at 0>, %x <[2, 2] by [2, 1] at 0> into %sum
      {tarry.slots = [#tarry.slot<output 0>]}
      : (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<2x2xf32>
  return %0 : tensor<2x2xf32>
}

// -----

func.func @matmul_over_its_factor(%x: tensor<4xf32> {tarry.donor}) {
  // expected-error @+1 {{result 0 may overwrite an element before it is read}}
  %0 = tarry.custom_call "matmul" %x <[2, 2] by [2, 1] at 0>, %x <[2, 2] by [2, 1] at 0>
      {tarry.slots = [#tarry.slot<input 0>]} : (tensor<4xf32>, tensor<4xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @transposed_in_place(%x: tensor<4xf32> {tarry.donor}) {
  // expected-error @+1 {{result 0 may overwrite an element before it is read}}
  %0 = tarry.fusion [2, 2] ins(%x : tensor<4xf32>)
      {tarry.slots = [#tarry.slot<input 0>]} -> tensor<4xf32> {
  ^bb0(%in: tensor<?xf32>, %out: tensor<?xf32>):
    %e = tarry.load %in [1, 2] at 0 : tensor<?xf32>
    tarry.store %e to %out [2, 1] at 0 : tensor<?xf32>
  }
  return
}

// -----

func.func @broadcast_in_place(%x: tensor<4xf32> {tarry.donor}) {
  // expected-error @+1 {{result 0 may overwrite an element before it is read}}
  %0 = tarry.fusion [4] ins(%x : tensor<4xf32>)
      {tarry.slots = [#tarry.slot<input 0>]} -> tensor<4xf32> {
  ^bb0(%in: tensor<?xf32>, %out: tensor<?xf32>):
    %e = tarry.load %in [0] at 0 : tensor<?xf32>
    tarry.store %e to %out [1] at 0 : tensor<?xf32>
  }
  return
}

// -----

func.func @read_at_a_run_time_offset(%x: tensor<8xf32> {tarry.donor}, %at: i64) {
  // expected-error @+1 {{result 0 may overwrite an element before it is read}}
  %0 = tarry.fusion [4] ins(%x, %at : tensor<8xf32>, i64)
      {tarry.slots = [#tarry.slot<input 0>]} -> tensor<4xf32> {
  ^bb0(%in: tensor<?xf32>, %shift: i64, %out: tensor<?xf32>):
    %e = tarry.load %in [1] at 0 plus %shift : tensor<?xf32>
    tarry.store %e to %out [1] at 0 : tensor<?xf32>
  }
  return
}

// -----

func.func @read_at_a_computed_position(%x: tensor<8xf32> {tarry.donor}) {
  // expected-error @+1 {{result 0 may overwrite an element before it is read}}
  %0 = tarry.fusion [4] ins(%x : tensor<8xf32>)
      {tarry.slots = [#tarry.slot<input 0>]} -> tensor<4xf32> {
  ^bb0(%in: tensor<?xf32>, %out: tensor<?xf32>):
    %shift = tarry.position [-1] at 3
    %e = tarry.load %in [1] at 0 plus %shift : tensor<?xf32>
    tarry.store %e to %out [1] at 0 : tensor<?xf32>
  }
  return
}

// -----

func.func @wider_elements_in_place(%x: tensor<4xf32> {tarry.donor}) {
  // expected-error @+1 {{result 0 may overwrite an element before it is read}}
  %0 = tarry.fusion [2] ins(%x : tensor<4xf32>)
      {tarry.slots = [#tarry.slot<input 0>]} -> tensor<2xi64> {
  ^bb0(%in: tensor<?xf32>, %out: tensor<?xi64>):
    %e = tarry.load %in [1] at 0 : tensor<?xf32>
    %wide = tarry.map convert %e : (f32) -> i64
    tarry.store %wide to %out [1] at 0 : tensor<?xi64>
  }
  return
}

// -----

func.func @shifted_in_the_arena(%x: tensor<4xf32>) attributes {tarry.arena_bytes = 32} {
  %0 = tarry.copy %x {tarry.slots = [#tarry.slot<arena 0>]} : tensor<4xf32>
  // expected-error @+1 {{result 0 may overwrite an element before it is read}}
  %1 = tarry.copy %0 {tarry.slots = [#tarry.slot<arena 4>]} : tensor<4xf32>
  return
}

// -----

func.func @two_results_in_one_place() attributes {tarry.arena_bytes = 32} {
  // expected-error @+1 {{has two results in one place}}
  %0:2 = tarry.fusion [4] ins() {tarry.slots = [#tarry.slot<arena 0>, #tarry.slot<arena 8>]}
      -> tensor<4xf32>, tensor<4xf32> {
  ^bb0(%first: tensor<?xf32>, %second: tensor<?xf32>):
    %e = tarry.constant 1.0 : f32
    tarry.store %e to %first [1] at 0 : tensor<?xf32>
    tarry.store %e to %second [1] at 0 : tensor<?xf32>
  }
  return
}

// -----

func.func @output_overwritten(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = tarry.copy %x {tarry.slots = [#tarry.slot<output 0>]} : tensor<4xf32>
  %1 = tarry.copy %x {tarry.slots = [#tarry.slot<output 0>]} : tensor<4xf32>
  // expected-error @+1 {{output 0 was overwritten}}
  return %0 : tensor<4xf32>
}

// -----

func.func @output_in_the_arena(%x: tensor<4xf32>) -> tensor<4xf32>
    attributes {tarry.arena_bytes = 16} {
  %0 = tarry.copy %x {tarry.slots = [#tarry.slot<arena 0>]} : tensor<4xf32>
  // expected-error @+1 {{output 0 is not in a buffer of its own}}
  return %0 : tensor<4xf32>
}

// -----

func.func @outputs_swapped(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %0 = tarry.copy %x {tarry.slots = [#tarry.slot<output 1>]} : tensor<4xf32>
  %1 = tarry.copy %x {tarry.slots = [#tarry.slot<output 0>]} : tensor<4xf32>
  // expected-error @+1 {{output 0 is not in a buffer of its own}}
  return %0, %1 : tensor<4xf32>, tensor<4xf32>
}

// -----

func.func @output_in_a_larger_donor(%x: tensor<4xf32>, %large: tensor<8xf32> {tarry.donor})
    -> tensor<4xf32> {
  %0 = tarry.copy %x {tarry.slots = [#tarry.slot<input 1>]} : tensor<4xf32>
  // expected-error @+1 {{output 0 is not in a buffer of its own}}
  return %0 : tensor<4xf32>
}

// -----

func.func @overlay_stays_too_long(%x: tensor<4xf32>, %y: tensor<8xf32>) -> tensor<8xf32>
    attributes {tarry.arena_bytes = 16} {
  %0 = tarry.copy %x {tarry.slots = [#tarry.slot<output 0 at 16>]} : tensor<4xf32>
  %1 = tarry.copy %y {tarry.slots = [#tarry.slot<output 0>]} : tensor<8xf32>
  // expected-error @+1 {{reads operand 0 after it was overwritten}}
  %2 = tarry.copy %0 {tarry.slots = [#tarry.slot<arena 0>]} : tensor<4xf32>
  return %1 : tensor<8xf32>
}
