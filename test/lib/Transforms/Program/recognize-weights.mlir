// RUN: isaac-opt %s --isaac-recognize=online=true | FileCheck %s
// RUN: isaac-opt %s --isaac-recognize | not grep isaac.weight

// The sum no longer reads the maximum, and the division by it leaves the sum.
// CHECK: %[[TOP:.*]] = isaac.map
// CHECK: isaac.reduce [sum]
// CHECK-NOT: %[[TOP]][
// CHECK: %[[WEIGHT:.*]] = isaac.weight %{{.*}} rate 1.44269
// CHECK-NOT: %[[TOP]][
// CHECK: %[[TERM:.*]] = arith.mulf %[[WEIGHT]],
// CHECK-NEXT: isaac.yield %[[TERM]]
// CHECK: arith.divf

// A maximum of other terms gives no weight.
// RUN: sed 's/%own = isaac.read %x\[%i, /%own = isaac.read %x[%d, /' %s \
// RUN:   | isaac-opt --isaac-recognize=online=true | not grep isaac.weight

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
  %result = isaac.map (%i < %c8, %d < %c4) -> !isaac.array<2, f32> {
    %sum = isaac.reduce [sum] (%j < %c512) -> f32 {
      %own = isaac.read %x[%i, %j] : !isaac.array<2, f32>
      %most = isaac.read %top[%i] : !isaac.array<1, f32>
      %offset = arith.subf %own, %most : f32
      %weight = math.exp %offset : f32
      %scaled = arith.divf %weight, %most : f32
      %value = isaac.read %x[%d, %j] : !isaac.array<2, f32>
      %term = arith.mulf %scaled, %value : f32
      isaac.yield %term : f32
    }
    isaac.yield %sum : f32
  }
  isaac.return %result into %o : !isaac.array<2, f32>
}
