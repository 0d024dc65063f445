// RUN: tarry-opt %s --tarry-emit-cuda --split-input-file --verify-diagnostics

// expected-error @+1 {{has no tiling: tile first}}
tarry.kernel @k 4 {
^bb0(%x: f32, %out: tensor<?xf32>):
  tarry.store %x to %out [1] at 0 : tensor<?xf32>
}

// -----

// expected-error @+1 {{is tiled along an axis that it lacks}}
tarry.kernel @k 4 attributes {tarry.tiling = #tarry.tiling<axis = 1>} {
^bb0(%x: f32, %out: tensor<?xf32>):
  tarry.store %x to %out [1] at 0 : tensor<?xf32>
}

// -----

// expected-error @+1 {{lanes are a power of two up to 8}}
#tiling = #tarry.tiling<axis = 0, group = 48>

// -----

// expected-error @+1 {{a group one up to the block's threads}}
#tiling = #tarry.tiling<axis = 0, group = 256, threads = 128>

// -----

// expected-error @+1 {{a block's threads are a power of two from 32 to 1024}}
#tiling = #tarry.tiling<axis = 0, threads = 16>

// -----

// expected-error @+1 {{across is another axis}}
#tiling = #tarry.tiling<axis = 0, across = 0>

// -----

// expected-error @+1 {{an index has 32 or 64 bits}}
#tiling = #tarry.tiling<axis = 0, index_bits = 16>

// -----

// expected-error @+1 {{tarry.tiling is a tiling, on a fusion or a kernel}}
func.func @f() attributes {tarry.tiling = #tarry.tiling<axis = 0>} {
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{tarry.joins_previous belongs on a launch that follows one of the same kernel}}
  %0 = tarry.copy %x {tarry.joins_previous} : tensor<4xf32>
  return
}
