// RUN: isaac-opt %s --split-input-file --verify-diagnostics

%a = unrealized_conversion_cast to f16
// expected-error@+1 {{has no matrix instruction from 'f16' to 'f16'}}
%p = isaac.product %a, %a : f16 -> f16

// -----

isaac.kernel @f {
  %n = arith.constant 32 : i64
  // expected-error@+1 {{each of a constant 1 to 16 blocks}}
  isaac.grid @f_0 (%cluster < %n, %rank < %n, %thread < %n) {
  }
  isaac.return
}

// -----

isaac.kernel @f {
  %n = arith.constant 32 : i64
  %one = arith.constant 1 : i64
  isaac.grid @f_0 (%cluster < %n, %rank < %one, %thread < %n) {
    // expected-error@+1 {{needs a constant 1 to 8 teams, each of a constant number of whole warps}}
    isaac.warps (%team < %one, %member < %one) {
    }
  }
  isaac.return
}

// -----

// expected-error@+1 {{needs an axis of its tile}}
%i = isaac.iota 2 : tensor<4x8xi64>

// -----

%a = unrealized_conversion_cast to tensor<2x8xf32>
// expected-error@+1 {{may change only axes of size 1, and move nothing between threads}}
%b = isaac.broadcast %a : tensor<2x8xf32> -> tensor<4x8xf32>

// -----

%a = unrealized_conversion_cast to tensor<2x8xf32>
// expected-error@+1 {{must keep the rank and the layout}}
%b = isaac.slice %a [0] : tensor<2x8xf32> -> tensor<8xf32>

// -----

%a = unrealized_conversion_cast to tensor<8xf32>
// expected-error@+1 {{must lie inside its source}}
%b = isaac.slice %a [6] : tensor<8xf32> -> tensor<4xf32>

// -----

#threads = #isaac.threads<d0: 4 by 1>
%a = unrealized_conversion_cast to tensor<8xf32, #threads>
// expected-error@+1 {{would move elements between threads}}
%b = isaac.slice %a [2] : tensor<8xf32, #threads> -> tensor<4xf32, #threads>

// -----

%a = unrealized_conversion_cast to tensor<4x8xf32>
%b = unrealized_conversion_cast to tensor<2x1xf32>
// expected-error@+1 {{needs partial results that broadcast to their terms}}
%c = isaac.accumulate [sum] %a into %b : tensor<4x8xf32> into tensor<2x1xf32>

// -----

%a = unrealized_conversion_cast to tensor<4x1xf32>
%b = unrealized_conversion_cast to tensor<2x1xi64>
// expected-error@+1 {{needs one shape for the values of a combiner}}
%c:2 = isaac.merge [argmax] %a, %b axes [1] : tensor<4x1xf32>, tensor<2x1xi64>

// -----

%a = unrealized_conversion_cast to tensor<4x8xf32>
// expected-error@+1 {{needs partial results of size 1 along its axes}}
%c = isaac.merge [sum] %a axes [1] : tensor<4x8xf32>

// -----

%a = unrealized_conversion_cast to tensor<4xf32>
%m = unrealized_conversion_cast to tensor<4xi1>
// expected-error@+1 {{must take and yield one element of each tile}}
%c = isaac.sparse_map (%a) if %m else %a
    : (tensor<4xi1>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32> {
^bb0(%element: f16):
  isaac.yield %element : f16
}

// -----

%a = unrealized_conversion_cast to tensor<16x1x16xf16>
%b = unrealized_conversion_cast to tensor<1x8x16xbf16>
%c = unrealized_conversion_cast to tensor<16x8x1xf32>
// expected-error@+1 {{has no matrix instruction for these element types}}
%d = isaac.gemm %a, %b into %c rows [0] columns [1] depth [2]
    : tensor<16x1x16xf16>, tensor<1x8x16xbf16> into tensor<16x8x1xf32>

// -----

%a = unrealized_conversion_cast to tensor<16x1x16xf16>
%b = unrealized_conversion_cast to tensor<1x8x16xf16>
%c = unrealized_conversion_cast to tensor<16x8x1xf32>
// expected-error@+1 {{needs tiles of one rank, and axes of them}}
%d = isaac.gemm %a, %b into %c rows [0] columns [1] depth [3]
    : tensor<16x1x16xf16>, tensor<1x8x16xf16> into tensor<16x8x1xf32>

// -----

%a = unrealized_conversion_cast to tensor<16x1x16xf16>
%b = unrealized_conversion_cast to tensor<1x8x32xf16>
%c = unrealized_conversion_cast to tensor<16x8x1xf32>
// expected-error@+1 {{has tiles that disagree along axis 2}}
%d = isaac.gemm %a, %b into %c rows [0] columns [1] depth [2]
    : tensor<16x1x16xf16>, tensor<1x8x32xf16> into tensor<16x8x1xf32>
