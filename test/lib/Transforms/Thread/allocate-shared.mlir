// RUN: isaac-opt %s --split-input-file --isaac-allocate-shared --verify-diagnostics | FileCheck %s

// The third tile takes the place of the first, which is dead by then.
// CHECK: isaac.alloc at 0 :
// CHECK: isaac.alloc at 8192 :
// CHECK: isaac.alloc at 0 :
// CHECK: sharedBytes = 16384
!tile = !isaac.shared<tensor<2048xf32>, strides [1]>
isaac.kernel @f {
  %c1 = arith.constant 1 : i64
  %c2 = arith.constant 2 : i64
  %c64 = arith.constant 64 : i64
  isaac.grid @f_0 (%cluster < %c1, %rank < %c2, %thread < %c64) {
    %a = isaac.alloc : !tile
    %b = isaac.alloc : !tile
    %x = isaac.load %a[%thread + 0] : !tile, i64, 1 of i8
    %c = isaac.alloc : !tile
    %y = isaac.load %b[%thread + 0] : !tile, i64, 1 of i8
    %z = isaac.load %c[%thread + 0] : !tile, i64, 1 of i8
  }
  isaac.return
}

// -----

// Other blocks may fill an inbox at any time.
// CHECK: isaac.inbox %{{.*}} at 8192 :
// CHECK: isaac.alloc at 0 :
!tile = !isaac.shared<tensor<2048xf32>, strides [1]>
isaac.kernel @f {
  %c1 = arith.constant 1 : i64
  %c2 = arith.constant 2 : i64
  %c64 = arith.constant 64 : i64
  isaac.grid @f_0 (%cluster < %c1, %rank < %c2, %thread < %c64) {
    %a = isaac.inbox %c64 : i64, !tile
    %x = isaac.load %a[%thread + 0] : !tile, i64, 1 of i8
    %b = isaac.alloc : !tile
    %y = isaac.load %b[%thread + 0] : !tile, i64, 1 of i8
  }
  isaac.return
}

// -----

// A swizzled stage starts on 1024 bytes, and two barriers a stage follow the stages.
// CHECK: isaac.queue {{.*}} offset = 1024
// CHECK: sharedBytes = 4144
!tile = !isaac.shared<tensor<8x64xf16>, strides [64, 1], swizzle 128, panel 512>
isaac.kernel @f {
  %c1 = arith.constant 1 : i64
  %c2 = arith.constant 2 : i64
  %c64 = arith.constant 64 : i64
  isaac.grid @f_0 (%cluster < %c1, %rank < %c2, %thread < %c64) {
    %a = isaac.alloc : !isaac.shared<tensor<2xf32>, strides [1]>
    %q = isaac.queue {stages = 3, bytes = 1024, producers = 0, consumers = 1, teams = 1, peers = 1}
        : !isaac.queue<!tile>
  }
  isaac.return
}

// -----

isaac.kernel @f {
  %c1 = arith.constant 1 : i64
  %c2 = arith.constant 2 : i64
  %c64 = arith.constant 64 : i64
  // expected-error@+1 {{a block needs 262144 bytes of shared memory, and sm_90a has 232448}}
  isaac.grid @f_0 (%cluster < %c1, %rank < %c2, %thread < %c64) {
    %a = isaac.alloc : !isaac.shared<tensor<65536xf32>, strides [1]>
  }
  isaac.return
}

// -----

// Behind another grid, a pipeline that has a multiprocessor for each block takes half of it.
// CHECK-LABEL: @spread
// CHECK: sharedBytes = {{8[0-9][0-9][0-9] }}
// CHECK: sharedBytes = 116736
// CHECK: sharedBytes = {{8[0-9][0-9][0-9] }}
!tile = !isaac.shared<tensor<1024xf32>, strides [1]>
isaac.kernel @spread {
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %c132 = arith.constant 132 : i64
  %c133 = arith.constant 133 : i64
  isaac.grid @first (%cluster < %c132, %rank < %c1, %thread < %c64) {
    %queue = isaac.queue {bytes = 4096 : i64, consumers = 1 : i64, main, peers = 1 : i64, producers = 0 : i64, stages = 2 : i64, teams = 1 : i64} : !isaac.queue<!tile>
  }
  isaac.grid @few (%cluster < %c132, %rank < %c1, %thread < %c64) {
    %queue = isaac.queue {bytes = 4096 : i64, consumers = 1 : i64, main, peers = 1 : i64, producers = 0 : i64, stages = 2 : i64, teams = 1 : i64} : !isaac.queue<!tile>
  }
  isaac.grid @many (%cluster < %c133, %rank < %c1, %thread < %c64) {
    %queue = isaac.queue {bytes = 4096 : i64, consumers = 1 : i64, main, peers = 1 : i64, producers = 0 : i64, stages = 2 : i64, teams = 1 : i64} : !isaac.queue<!tile>
  }
  isaac.return
}
