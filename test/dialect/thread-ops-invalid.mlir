// RUN: isaac-opt %s --split-input-file --verify-diagnostics

%p = unrealized_conversion_cast to !isaac.memory
%i = unrealized_conversion_cast to i32
// expected-error@+1 {{must move a power of two of 1 to 16 bytes}}
%v:3 = isaac.load %p[%i + 0] : !isaac.memory, i32, 3 of f32

// -----

%p = unrealized_conversion_cast to !isaac.memory
%i = unrealized_conversion_cast to i32
// expected-error@+1 {{must move a power of two of 1 to 16 bytes}}
%v:8 = isaac.load %p[%i + 0] : !isaac.memory, i32, 8 of f32

// -----

%p = unrealized_conversion_cast to !isaac.memory
%i = unrealized_conversion_cast to i32
%b = unrealized_conversion_cast to i1
// expected-error@+1 {{must move a power of two of 1 to 16 bytes}}
isaac.store (%b), %p[%i + 0] : !isaac.memory, i32, 1 of i1

// -----

!shared = !isaac.shared<tensor<32xf32>, strides [1]>
%s = isaac.alloc : !shared
%i = unrealized_conversion_cast to i32
// expected-error@+1 {{must move a power of two of 4 to 16 bytes}}
%v = isaac.load_matrix %s[%i + 0] : !shared, i32, 1 of f16

// -----

%a = unrealized_conversion_cast to f16
// expected-error@+1 {{has operands or results that no instruction takes}}
%d:4 = isaac.mma (%a, %a) (%a, %a, %a, %a) () {operandType = f16}
    : 2 of f16, 4 of f16, 0 -> 4 of f32

// -----

// Only wgmma takes descriptors.
%a = unrealized_conversion_cast to i64
// expected-error@+1 {{has operands or results that no instruction takes}}
%d:4 = isaac.mma (%a) (%a) () {operandType = f16} : 1 of i64, 1 of i64, 0 -> 4 of f32

// -----

%p = unrealized_conversion_cast to !isaac.memory
%i = unrealized_conversion_cast to i32
%m = unrealized_conversion_cast to i1
// expected-error@+1 {{needs one mask for all its elements, or one for each}}
%v:4 = isaac.load %p[%i + 0] if %m, %m : !isaac.memory, i32, 4 of f32

// -----

!shared = !isaac.shared<tensor<32xf32>, strides [1]>
%s = isaac.alloc : !shared
%i = unrealized_conversion_cast to i32
// expected-error@+1 {{needs an 'isaac.inbox'}}
isaac.send(%i), %s[%i + 0] to %i : !shared, i32, 1 of i32, i32

// -----

%i = unrealized_conversion_cast to i32
%x = unrealized_conversion_cast to f32
// expected-error@+1 {{may be shifted past the end of its values}}
%v:2 = isaac.shift(%x, %x, %x, %x) by %i step 1 below 4 : i32, 4 of f32 -> 2 of f32

// -----

%i = unrealized_conversion_cast to i32
%x = unrealized_conversion_cast to f16
// expected-error@+1 {{needs whole 32-bit words of elements}}
%v = isaac.shift(%x, %x, %x) by %i step 1 below 2 : i32, 3 of f16 -> 1 of f16
