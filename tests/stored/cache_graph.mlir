module {
  func.func @step(%arg0: tensor<2x2x6x7xf32>, %arg1: tensor<4x1x3x2xf32>, %arg2: tensor<8x6xf32>, %arg3: tensor<8xf32>, %arg4: tensor<3x3xf32>, %arg5: tensor<9x8xf32>, %arg6: tensor<3xi64> {tarry.donor}, %arg7: f32, %arg8: f32, %arg9: i64, %arg10: i64, %arg11: i64 {tarry.multiple_of = 8 : i64}, %arg12: f32, %arg13: i64 {tarry.multiple_of = 8 : i64}, %arg14: f32, %arg15: f32, %arg16: i64, %arg17: i64) -> (tensor<9x8xf32>, tensor<3x3xf32>, tensor<8xf32>, tensor<8x6xf32>, tensor<2x2x6x7xf32>, tensor<4x1x3x2xf32>) {
    %0 = tarry.convolution %arg0, %arg1 with {dilation = array<i64: 1, 1>, groups = 2 : i64, padding = array<i64: 1, 0>, stride = array<i64: 2, 1>} : (tensor<2x2x6x7xf32>, tensor<4x1x3x2xf32>) -> tensor<2x4x3x6xf32>
    %1 = tarry.view %0 <[24, 6] by [6, 1] at 0> : tensor<2x4x3x6xf32> -> tensor<24x6xf32>
    %2 = tarry.view %arg2 <[6, 8] by [1, 6] at 0> : tensor<8x6xf32> -> tensor<6x8xf32>
    %3 = tarry.matmul %1, %2 : (tensor<24x6xf32>, tensor<6x8xf32>) -> tensor<24x8xf32>
    %4 = tarry.view %3 <[2, 4, 3, 8] by [96, 24, 8, 1] at 0> : tensor<24x8xf32> -> tensor<2x4x3x8xf32>
    %5 = tarry.view %arg3 <[2, 4, 3, 8] by [0, 0, 0, 1] at 0> : tensor<8xf32> -> tensor<2x4x3x8xf32>
    %6 = tarry.map add %4, %5 : (tensor<2x4x3x8xf32>, tensor<2x4x3x8xf32>) -> tensor<2x4x3x8xf32>
    %7 = tarry.splat %arg7 : tensor<f32>
    %8 = tarry.splat %arg8 : tensor<f32>
    %9 = tarry.splat %arg9 : tensor<i64>
    %10 = tarry.splat %arg10 : tensor<i64>
    %11 = tarry.view %arg4 <[2, 4, 3, 3] by [0, 0, 3, 1] at 0> : tensor<3x3xf32> -> tensor<2x4x3x3xf32>
    %12 = tarry.attention %6, %6, %6, %7, %8, %9, %10, %11 {causal} : (tensor<2x4x3x8xf32>, tensor<2x4x3x8xf32>, tensor<2x4x3x8xf32>, tensor<f32>, tensor<f32>, tensor<i64>, tensor<i64>, tensor<2x4x3x3xf32>) -> tensor<2x4x3x8xf32>
    %13 = tarry.view %arg5 <[5, 8] by [8, 1] at 0> plus %arg11 : tensor<9x8xf32> -> tensor<5x8xf32>
    %14 = tarry.view %arg6 <[3, 8] by [1, 0] at 0> : tensor<3xi64> -> tensor<3x8xi64>
    %15 = tarry.gather %13[%14] along 0 : (tensor<5x8xf32>, tensor<3x8xi64>) -> tensor<3x8xf32>
    %16 = tarry.view %15 <[2, 4, 3, 8] by [0, 0, 8, 1] at 0> : tensor<3x8xf32> -> tensor<2x4x3x8xf32>
    %17 = tarry.map mul %12, %16 : (tensor<2x4x3x8xf32>, tensor<2x4x3x8xf32>) -> tensor<2x4x3x8xf32>
    %18 = tarry.constant dense<1.000000e+00> : tensor<2x4x3x8xf32>
    %19 = tarry.map mul %17, %17 : (tensor<2x4x3x8xf32>, tensor<2x4x3x8xf32>) -> tensor<2x4x3x8xf32>
    %20 = tarry.map mul %18, %19 : (tensor<2x4x3x8xf32>, tensor<2x4x3x8xf32>) -> tensor<2x4x3x8xf32>
    %21 = tarry.reduce sum %20 over 1 to 3 : tensor<2x4x3x8xf32> -> tensor<2x1x1x8xf32>
    %22 = tarry.view %21 <[2, 8] by [8, 1] at 0> : tensor<2x1x1x8xf32> -> tensor<2x8xf32>
    %23 = tarry.reduce max %22 over 0 to 2 : tensor<2x8xf32> -> tensor<1x1xf32>
    %24 = tarry.constant dense<1.000000e+00> : tensor<f32>
    %25 = tarry.view %21 <[2, 8] by [8, 1] at 0> : tensor<2x1x1x8xf32> -> tensor<2x8xf32>
    %26 = tarry.view %23 <[2, 8] by [0, 0] at 0> : tensor<1x1xf32> -> tensor<2x8xf32>
    %27 = tarry.map eq %25, %26 : (tensor<2x8xf32>, tensor<2x8xf32>) -> tensor<2x8xi1>
    %28 = tarry.map convert %27 : (tensor<2x8xi1>) -> tensor<2x8xf32>
    %29 = tarry.reduce sum %28 over 0 to 2 : tensor<2x8xf32> -> tensor<1x1xf32>
    %30 = tarry.view %24 <[1, 1] by [0, 0] at 0> : tensor<f32> -> tensor<1x1xf32>
    %31 = tarry.map div %30, %29 : (tensor<1x1xf32>, tensor<1x1xf32>) -> tensor<1x1xf32>
    %32 = tarry.view %31 <[2, 8] by [0, 0] at 0> : tensor<1x1xf32> -> tensor<2x8xf32>
    %33 = tarry.map mul %32, %28 : (tensor<2x8xf32>, tensor<2x8xf32>) -> tensor<2x8xf32>
    %34 = tarry.constant dense<1.000000e+00> : tensor<2x4x3x8xf32>
    %35 = tarry.map mul %34, %17 : (tensor<2x4x3x8xf32>, tensor<2x4x3x8xf32>) -> tensor<2x4x3x8xf32>
    %36 = tarry.view %33 <[2, 4, 3, 8] by [8, 0, 0, 1] at 0> : tensor<2x8xf32> -> tensor<2x4x3x8xf32>
    %37 = tarry.map mul %36, %35 : (tensor<2x4x3x8xf32>, tensor<2x4x3x8xf32>) -> tensor<2x4x3x8xf32>
    %38 = tarry.splat %arg12 : tensor<2x4x3x8xf32>
    %39 = tarry.map mul %37, %38 : (tensor<2x4x3x8xf32>, tensor<2x4x3x8xf32>) -> tensor<2x4x3x8xf32>
    %40 = tarry.view %15 <[2, 4, 3, 8] by [0, 0, 8, 1] at 0> : tensor<3x8xf32> -> tensor<2x4x3x8xf32>
    %41 = tarry.map mul %39, %40 : (tensor<2x4x3x8xf32>, tensor<2x4x3x8xf32>) -> tensor<2x4x3x8xf32>
    %42 = tarry.map mul %39, %12 : (tensor<2x4x3x8xf32>, tensor<2x4x3x8xf32>) -> tensor<2x4x3x8xf32>
    %43 = tarry.reduce sum %42 over 0 to 2 : tensor<2x4x3x8xf32> -> tensor<1x1x3x8xf32>
    %44 = tarry.constant dense<0.000000e+00> : tensor<5x8xf32>
    %45 = tarry.view %arg6 <[3, 8] by [1, 0] at 0> : tensor<3xi64> -> tensor<3x8xi64>
    %46 = tarry.view %43 <[3, 8] by [8, 1] at 0> : tensor<1x1x3x8xf32> -> tensor<3x8xf32>
    %47 = tarry.scatter add %44[%45] along 0 with %46 : tensor<5x8xf32>, tensor<3x8xi64>, tensor<3x8xf32>
    %48 = tarry.constant dense<0.000000e+00> : tensor<9x8xf32>
    %49 = tarry.update %48 <[5, 8] by [8, 1] at 0> plus %arg13 with %47 : tensor<9x8xf32>, tensor<5x8xf32>
    %50 = tarry.splat %arg14 : tensor<f32>
    %51 = tarry.splat %arg15 : tensor<f32>
    %52 = tarry.splat %arg16 : tensor<i64>
    %53 = tarry.splat %arg17 : tensor<i64>
    %54 = tarry.view %arg4 <[2, 4, 3, 3] by [0, 0, 3, 1] at 0> : tensor<3x3xf32> -> tensor<2x4x3x3xf32>
    %55:4 = tarry.attention %6, %6, %6, %50, %51, %52, %53, %41, %54 {backward, causal} : (tensor<2x4x3x8xf32>, tensor<2x4x3x8xf32>, tensor<2x4x3x8xf32>, tensor<f32>, tensor<f32>, tensor<i64>, tensor<i64>, tensor<2x4x3x8xf32>, tensor<2x4x3x3xf32>) -> (tensor<2x4x3x8xf32>, tensor<2x4x3x8xf32>, tensor<2x4x3x8xf32>, tensor<2x4x3x3xf32>)
    %56 = tarry.map add %55#0, %55#1 : (tensor<2x4x3x8xf32>, tensor<2x4x3x8xf32>) -> tensor<2x4x3x8xf32>
    %57 = tarry.map add %56, %55#2 : (tensor<2x4x3x8xf32>, tensor<2x4x3x8xf32>) -> tensor<2x4x3x8xf32>
    %58 = tarry.reduce sum %55#3 over 1 to 2 : tensor<2x4x3x3xf32> -> tensor<2x1x3x3xf32>
    %59 = tarry.reduce sum %58 over 0 to 1 : tensor<2x1x3x3xf32> -> tensor<1x1x3x3xf32>
    %60 = tarry.view %59 <[3, 3] by [3, 1] at 0> : tensor<1x1x3x3xf32> -> tensor<3x3xf32>
    %61 = tarry.reduce sum %57 over 0 to 3 : tensor<2x4x3x8xf32> -> tensor<1x1x1x8xf32>
    %62 = tarry.view %61 <[8] by [1] at 0> : tensor<1x1x1x8xf32> -> tensor<8xf32>
    %63 = tarry.view %57 <[24, 8] by [8, 1] at 0> : tensor<2x4x3x8xf32> -> tensor<24x8xf32>
    %64 = tarry.matmul %63, %arg2 : (tensor<24x8xf32>, tensor<8x6xf32>) -> tensor<24x6xf32>
    %65 = tarry.view %0 <[6, 24] by [1, 6] at 0> : tensor<2x4x3x6xf32> -> tensor<6x24xf32>
    %66 = tarry.view %57 <[24, 8] by [8, 1] at 0> : tensor<2x4x3x8xf32> -> tensor<24x8xf32>
    %67 = tarry.matmul %65, %66 : (tensor<6x24xf32>, tensor<24x8xf32>) -> tensor<6x8xf32>
    %68 = tarry.view %67 <[8, 6] by [1, 8] at 0> : tensor<6x8xf32> -> tensor<8x6xf32>
    %69 = tarry.view %64 <[2, 4, 3, 6] by [72, 18, 6, 1] at 0> : tensor<24x6xf32> -> tensor<2x4x3x6xf32>
    %70 = tarry.convolution %arg1, %69 with {computed = "image", dilation = array<i64: 1, 1>, groups = 2 : i64, padding = array<i64: 1, 0>, stride = array<i64: 2, 1>} : (tensor<4x1x3x2xf32>, tensor<2x4x3x6xf32>) -> tensor<2x2x6x7xf32>
    %71 = tarry.view %64 <[2, 4, 3, 6] by [72, 18, 6, 1] at 0> : tensor<24x6xf32> -> tensor<2x4x3x6xf32>
    %72 = tarry.convolution %arg0, %71 with {computed = "weight", dilation = array<i64: 1, 1>, groups = 2 : i64, padding = array<i64: 1, 0>, stride = array<i64: 2, 1>} : (tensor<2x2x6x7xf32>, tensor<2x4x3x6xf32>) -> tensor<4x1x3x2xf32>
    return %49, %60, %62, %68, %70, %72 : tensor<9x8xf32>, tensor<3x3xf32>, tensor<8xf32>, tensor<8x6xf32>, tensor<2x2x6x7xf32>, tensor<4x1x3x2xf32>
  }
}
