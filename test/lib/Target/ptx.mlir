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
