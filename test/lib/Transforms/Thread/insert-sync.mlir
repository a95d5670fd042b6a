// RUN: isaac-opt %s --split-input-file --isaac-insert-sync --verify-diagnostics | FileCheck %s

// A load waits for the stores before it, and a store for the loads of the previous round.
// CHECK: isaac.await_launch
// CHECK: scf.for
// CHECK-NEXT: isaac.sync{{$}}
// CHECK-NEXT: isaac.store
// CHECK-NEXT: isaac.sync{{$}}
// CHECK-NEXT: isaac.load
// CHECK-NEXT: isaac.load
!tile = !isaac.shared<tensor<64xi8>, strides [1]>
isaac.kernel @f {
  %c1 = arith.constant 1 : i64
  %c2 = arith.constant 2 : i64
  %c64 = arith.constant 64 : i64
  isaac.grid @f_0 (%cluster < %c1, %rank < %c2, %thread < %c64) {
    %one = arith.constant 1 : i8
    %a = isaac.alloc at 0 : !tile
    scf.for %i = %c1 to %c64 step %c1 : i64 {
      isaac.store(%one), %a[%thread + 0] : !tile, i64, 1 of i8
      %x = isaac.load %a[%thread + 0] : !tile, i64, 1 of i8
      %y = isaac.load %a[%thread + 0] : !tile, i64, 1 of i8
    }
  }
  isaac.return
}

// -----

// Every inbox is set up before any block sends, and needs no barrier after that.
// CHECK: isaac.inbox
// CHECK-NEXT: isaac.sync cluster relaxed
// CHECK-NEXT: isaac.await_launch
// CHECK-NEXT: isaac.allow_launch
// CHECK-NEXT: isaac.send
// CHECK-NEXT: isaac.receive
// CHECK-NEXT: isaac.load
// CHECK-NEXT: }
!tile = !isaac.shared<tensor<64xi8>, strides [1]>
isaac.kernel @f {
  %c1 = arith.constant 1 : i64
  %c2 = arith.constant 2 : i64
  %c64 = arith.constant 64 : i64
  isaac.grid @f_0 (%cluster < %c1, %rank < %c2, %thread < %c64) {
    %a = isaac.inbox %c64 at 0 : i64, !tile
    isaac.send(%c1), %a[%thread + 0] to %c1 : !tile, i64, 1 of i64, i64
    isaac.receive %a : !tile
    %x = isaac.load %a[%thread + 0] : !tile, i64, 1 of i8
  }
  isaac.return
}

// -----

// TMA needs a proxy fence, and must finish reading before the tile is refilled or the block exits.
// CHECK: scf.for
// CHECK-NEXT: isaac.sync stores 0
// CHECK-NEXT: isaac.store
// CHECK-NEXT: isaac.sync fence
// CHECK-NEXT: isaac.tma_store
// CHECK-NEXT: }
// CHECK-NEXT: isaac.sync stores 0
!tile = !isaac.shared<tensor<64xi8>, strides [1]>
isaac.kernel @f {
  %c1 = arith.constant 1 : i64
  %c2 = arith.constant 2 : i64
  %c64 = arith.constant 64 : i64
  %p = isaac.argument 0 "y" align 16
  %y = isaac.buffer %p[%c64] strides [%c1] : !isaac.array<1, i8>
  %map = isaac.tensor_map %y dims [0] box [64] steps [1] swizzle 0 : !isaac.array<1, i8>
  isaac.grid @f_0 (%cluster < %c1, %rank < %c2, %thread < %c64) {
    %one = arith.constant 1 : i8
    %a = isaac.alloc at 0 : !tile
    scf.for %i = %c1 to %c64 step %c1 : i64 {
      isaac.store(%one), %a[%thread + 0] : !tile, i64, 1 of i8
      isaac.tma_store %a[0] to %map[%c64] : !tile to i64
    }
  }
  isaac.return
}

// -----

!tile = !isaac.shared<tensor<64xi8>, strides [1]>
isaac.kernel @f {
  %c1 = arith.constant 1 : i64
  %c2 = arith.constant 2 : i64
  %c64 = arith.constant 64 : i64
  // expected-error@+1 {{runs once, after isaac-vectorize and isaac-allocate-shared}}
  isaac.grid @f_0 (%cluster < %c1, %rank < %c2, %thread < %c64) {
    %a = isaac.alloc : !tile
  }
  isaac.return
}
