// RUN: isaac-opt %s --isaac-rewrite | FileCheck %s --implicit-check-not=isaac.reduce

// A weighed sum and its maximum become the states of one loop, though only the sum has the index %d.
// CHECK: isaac.map (%{{.*}} < %c8_i64{{.*}}, %{{.*}} < %c4_i64
// CHECK: isaac.reduce [sum, max] (%{{.*}} < %c512_i64
// CHECK: %[[WEIGHT:.*]] = isaac.weight %[[SCORE:.*]] rate
// CHECK: %[[TERM:.*]] = arith.mulf %[[WEIGHT]],
// CHECK: isaac.yield %[[TERM]], %[[SCORE]] : f32, f32

// Its parts then meet in a reduction with the same weight.
// RUN: isaac-opt %s --isaac-rewrite=parts=4 | FileCheck %s --check-prefix=PARTS
// PARTS: isaac.reduce [sum, max] (%{{.*}} < %c128_i64
// PARTS: isaac.reduce [sum, max] (%{{.*}} < %c4_i64
// PARTS: isaac.weight

isaac.kernel @softmax_product {
  %c1 = arith.constant 1 : i64
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %c512 = arith.constant 512 : i64
  %x_memory = isaac.argument 0 "x" align 16
  %x = isaac.buffer %x_memory[%c8, %c512] strides[%c512, %c1] : !isaac.array<2, f32>
  %o_memory = isaac.argument 1 "o" align 16
  %o = isaac.buffer %o_memory[%c8, %c4] strides[%c4, %c1] : !isaac.array<2, f32>
  %top = isaac.map (%i < %c8) -> !isaac.array<1, f32> {
    %most = isaac.reduce [max] (%j < %c512) -> f32 {
      %score = isaac.read %x[%i, %j] : !isaac.array<2, f32>
      isaac.yield %score : f32
    }
    isaac.yield %most : f32
  }
  %sums = isaac.map (%i < %c8, %d < %c4) -> !isaac.array<2, f32> {
    %sum = isaac.reduce [sum] (%j < %c512) -> f32 {
      %score = isaac.read %x[%i, %j] : !isaac.array<2, f32>
      %weight = isaac.weight %score rate 1.4426950408889634 : f32
      %value = isaac.read %x[%d, %j] : !isaac.array<2, f32>
      %term = arith.mulf %weight, %value : f32
      isaac.yield %term : f32
    }
    %most = isaac.read %top[%i] : !isaac.array<1, f32>
    %nan_if_infinite = arith.subf %most, %most : f32
    %checked = arith.addf %sum, %nan_if_infinite : f32
    isaac.yield %checked : f32
  }
  %result = isaac.map (%i < %c8, %d < %c4) -> !isaac.array<2, f32> {
    %element = isaac.read %sums[%i, %d] : !isaac.array<2, f32>
    isaac.yield %element : f32
  }
  isaac.return %result into %o : !isaac.array<2, f32>
}
