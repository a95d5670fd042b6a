// RUN: isaac-opt %s --split-input-file --verify-diagnostics

isaac.kernel @f {
  %one = arith.constant 1 : i64
  %term = arith.constant 1.0 : f32
  %memory = isaac.workspace %one
  %sums = isaac.buffer %memory[%one] strides [%one] : !isaac.array<1, f32>
  isaac.launch @f_0 (%i < %one) {
    // expected-error@+1 {{needs buffers whose first extent is one 'isaac.parts'}}
    isaac.partial [sum] %term into %sums[] : f32 into !isaac.array<1, f32>
  }
  isaac.return
}

// -----

isaac.kernel @f {
  %one = arith.constant 1 : i64
  %term = arith.constant 1.0 : f32
  %parts = isaac.parts usual 1 most 1
  %memory = isaac.workspace %one
  %sums = isaac.buffer %memory[%parts] strides [%one] : !isaac.array<1, f32>
  isaac.launch @f_0 (%i < %one) {
    // expected-error@+1 {{with a rate needs a maximum and then sums}}
    isaac.partial [sum] %term rate 1.0 into %sums[] : f32 into !isaac.array<1, f32>
  }
  isaac.return
}

// -----

isaac.kernel @f {
  %one = arith.constant 1 : i64
  %term = arith.constant 1.0 : f32
  %parts = isaac.parts usual 1 most 1
  %memory = isaac.workspace %one
  %sums = isaac.buffer %memory[%parts] strides [%one] : !isaac.array<1, f32>
  isaac.launch @f_0 (%i < %one) {
    // expected-error@+1 {{can't share its parts with another}}
    isaac.partial [sum] %term into %sums[] : f32 into !isaac.array<1, f32>
    isaac.partial [max] %term into %sums[] : f32 into !isaac.array<1, f32>
  }
  isaac.return
}
