// RUN: isaac-translate --mlir-to-ptx --split-input-file %s | FileCheck %s

// CHECK: .target sm_90a
// CHECK-LABEL: .entry contraction_is_opt_in
// CHECK: mul.rn.f32
// CHECK: add.rn.f32
// CHECK: fma.rn.f32
llvm.func @contraction_is_opt_in(%p: !llvm.ptr<1>, %a: f32, %b: f32) attributes {nvvm.kernel} {
  %0 = llvm.fmul %a, %b : f32
  %1 = llvm.fadd %0, %b : f32
  %2 = llvm.fmul %1, %a {fastmathFlags = #llvm.fastmath<contract>} : f32
  %3 = llvm.fadd %2, %b {fastmathFlags = #llvm.fastmath<contract>} : f32
  llvm.store %3, %p : f32, !llvm.ptr<1>
  llvm.return
}

// -----

// CHECK: .target sm_80
// CHECK-NOT: __nv_
// CHECK-LABEL: .entry libdevice_is_inlined
// CHECK-NOT: call
// CHECK-NOT: .ftz
// CHECK: ret;
module attributes {isaac.gpu = "sm_80"} {
  llvm.func @__nv_logf(f32) -> f32
  llvm.func @libdevice_is_inlined(%p: !llvm.ptr<1>, %x: f32) attributes {nvvm.kernel} {
    %0 = llvm.call @__nv_logf(%x) : (f32) -> f32
    llvm.store %0, %p : f32, !llvm.ptr<1>
    llvm.return
  }
}

// -----

// LLVM sees the middle of a chain without its sums, which come back in the PTX. A result that
// something else reads ends a chain.
// CHECK-LABEL: .entry accumulations
// CHECK: first [[SUMS:{%r[0-9]+, %r[0-9]+}]], [[A:%rd[0-9]+]];
// CHECK: second [[SUMS]], [[B:%rd[0-9]+]], [[A]];
// CHECK: third [[SUMS]], [[B]];
// CHECK: mov.b32 [[COPY:%r[0-9]+]],
// CHECK: fourth {{.*}}[[COPY]]
llvm.func @accumulations(%p: !llvm.ptr<1>, %a: i64, %b: i64) attributes {nvvm.kernel} {
  %0 = llvm.inline_asm has_side_effects "first {$0, $1}, $2;", "=f,=f,l,~{memory}" %a
      : (i64) -> !llvm.struct<(f32, f32)>
  %x0 = llvm.extractvalue %0[0] : !llvm.struct<(f32, f32)>
  %y0 = llvm.extractvalue %0[1] : !llvm.struct<(f32, f32)>
  %1 = llvm.inline_asm has_side_effects "second {$0, $1}, $3, $2;", "=f,=f,l,l,0,1,~{memory}"
      %a, %b, %x0, %y0 : (i64, i64, f32, f32) -> !llvm.struct<(f32, f32)>
  %x1 = llvm.extractvalue %1[0] : !llvm.struct<(f32, f32)>
  %y1 = llvm.extractvalue %1[1] : !llvm.struct<(f32, f32)>
  %2 = llvm.inline_asm has_side_effects "third {$0, $1}, $2;", "=f,=f,l,0,1,~{memory}"
      %b, %x1, %y1 : (i64, f32, f32) -> !llvm.struct<(f32, f32)>
  %x2 = llvm.extractvalue %2[0] : !llvm.struct<(f32, f32)>
  %y2 = llvm.extractvalue %2[1] : !llvm.struct<(f32, f32)>
  %3 = llvm.inline_asm has_side_effects "fourth {$0, $1}, $2;", "=f,=f,l,0,1,~{memory}"
      %b, %x2, %y2 : (i64, f32, f32) -> !llvm.struct<(f32, f32)>
  %x3 = llvm.extractvalue %3[0] : !llvm.struct<(f32, f32)>
  %change = llvm.fsub %x3, %x2 : f32
  llvm.store %change, %p : f32, !llvm.ptr<1>
  llvm.return
}
