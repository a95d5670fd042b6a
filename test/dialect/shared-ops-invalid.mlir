// RUN: isaac-opt %s --split-input-file --verify-diagnostics

!shared = !isaac.shared<tensor<32xf32>, strides [1]>
%s = isaac.alloc : !shared
%a = unrealized_conversion_cast to tensor<16xf32>
// expected-error@+1 {{needs a shared tile of the same shape and element type}}
isaac.put %a, %s : tensor<16xf32>, !shared

// -----

!shared = !isaac.shared<tensor<32xf32>, strides [1]>
%s = isaac.alloc : !shared
// expected-error@+1 {{needs a shared tile of the same shape and element type}}
%a = isaac.get %s : !shared -> tensor<32xf16>

// -----

isaac.kernel @f {
  %n = arith.constant 32 : i64
  %p = isaac.argument 0 "x" align 16
  %x = isaac.buffer %p[%n] strides [%n] : !isaac.array<1, f32>
  // expected-error@+1 {{needs 1 to 5 dimensions of an 'isaac.buffer'}}
  %map = isaac.tensor_map %x dims [1] box [32] steps [1] swizzle 0 : !isaac.array<1, f32>
  isaac.return
}

// -----

isaac.kernel @f {
  %n = arith.constant 32 : i64
  %p = isaac.argument 0 "x" align 16
  %x = isaac.buffer %p[%n] strides [%n] : !isaac.array<1, f32>
  // expected-error@+1 {{needs a box of 1 to 256 and a step of 1 to 8}}
  %map = isaac.tensor_map %x dims [0] box [260] steps [1] swizzle 0 : !isaac.array<1, f32>
  isaac.return
}

// -----

isaac.kernel @f {
  %n = arith.constant 32 : i64
  %p = isaac.argument 0 "x" align 16
  %x = isaac.buffer %p[%n] strides [%n] : !isaac.array<1, f32>
  // expected-error@+1 {{needs a box of 1 to 256 and a step of 1 to 8}}
  %map = isaac.tensor_map %x dims [0] box [32] steps [9] swizzle 0 : !isaac.array<1, f32>
  isaac.return
}

// -----

isaac.kernel @f {
  %n = arith.constant 32 : i64
  %p = isaac.argument 0 "x" align 16
  %x = isaac.buffer %p[%n] strides [%n] : !isaac.array<1, f32>
  %map = isaac.tensor_map %x dims [0] box [32] steps [1] swizzle 0 : !isaac.array<1, f32>
  // expected-error@+1 {{needs a coordinate for each dimension}}
  isaac.tma_prefetch %map[%n, %n] : i64, i64
  isaac.return
}

// -----

!shared = !isaac.shared<tensor<32xf32>, strides [1]>
isaac.kernel @f {
  %n = arith.constant 32 : i64
  %p = isaac.argument 0 "x" align 16
  %x = isaac.buffer %p[%n] strides [%n] : !isaac.array<1, f32>
  %map = isaac.tensor_map %x dims [0] box [32] steps [1] swizzle 0 : !isaac.array<1, f32>
  %s = isaac.alloc : !shared
  // expected-error@+1 {{needs a coordinate for each dimension}}
  isaac.tma_load %map[%n, %n] to %s[%n] : i64, i64 to !shared, i64
  isaac.return
}

// -----

!shared = !isaac.shared<tensor<32xf32>, strides [1]>
isaac.kernel @f {
  %n = arith.constant 32 : i64
  %p = isaac.argument 0 "x" align 16
  %x = isaac.buffer %p[%n] strides [%n] : !isaac.array<1, f32>
  %map = isaac.tensor_map %x dims [0] box [32] steps [1] swizzle 0 : !isaac.array<1, f32>
  %s = isaac.alloc : !shared
  // expected-error@+1 {{needs a coordinate for each dimension}}
  isaac.tma_store %s[0] to %map[%n, %n] : !shared to i64, i64
  isaac.return
}

// -----

!shared = !isaac.shared<tensor<32xf32>, strides [1]>
isaac.kernel @f {
  %n = arith.constant 32 : i64
  %one = arith.constant 1 : i64
  isaac.grid @f_0 (%cluster < %n, %rank < %one, %thread < %n) {
    // expected-error@+1 {{attribute 'stages' failed to satisfy constraint}}
    %q = isaac.queue {stages = 33, bytes = 128, producers = 1, consumers = 1, teams = 1, peers = 1}
        : !isaac.queue<!shared>
  }
  isaac.return
}

// -----

!shared = !isaac.shared<tensor<32xf32>, strides [1]>
isaac.kernel @f {
  %n = arith.constant 32 : i64
  %one = arith.constant 1 : i64
  isaac.grid @f_0 (%cluster < %n, %rank < %one, %thread < %n) {
    %q = isaac.queue {stages = 2, bytes = 128, producers = 1, consumers = 1, teams = 1, peers = 1}
        : !isaac.queue<!shared>
    // expected-error@+1 {{must be inside 'isaac.warps'}}
    isaac.release %q : !isaac.queue<!shared>
  }
  isaac.return
}

// -----

!shared = !isaac.shared<tensor<32xf32>, strides [1]>
%s = isaac.alloc : !shared
%i = unrealized_conversion_cast to tensor<8xi64>
// expected-error@+1 {{needs offsets and a mask of its tile's shape and layout}}
%a = isaac.get %s[%i] : !shared at tensor<8xi64> -> tensor<16xf32>

// -----

!shared = !isaac.shared<tensor<32xf32>, strides [1]>
%s = isaac.alloc : !shared
// expected-error@+1 {{needs an 'isaac.inbox'}}
isaac.receive %s : !shared
