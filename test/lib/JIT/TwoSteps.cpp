#include "test/lib/JIT/TwoSteps.h"

#include "Execution/Serialize.h"

#include <fstream>

using namespace isaac;

static std::string entry(const std::string &name, const std::string &addend,
                         const std::string &alphaParameter, const std::string &alphaLoad) {
  return ".visible .entry " + name +
         "(.param .u64 from, .param .u64 fromStride, .param .u64 to, .param .u64 toStride, .param "
         ".u64 n" +
         alphaParameter + R"() {
  .reg .b32 %r<3>; .reg .b64 %d<6>; .reg .f32 %f<2>; .reg .pred %p;
  mov.u32 %r0, %ctaid.x; mov.u32 %r1, %tid.x; mad.lo.u32 %r2, %r0, 64, %r1; cvt.u64.u32 %d0, %r2;
  ld.param.u64 %d1, [n]; setp.ge.u64 %p, %d0, %d1; @%p ret;
  ld.param.u64 %d2, [from]; ld.param.u64 %d3, [fromStride]; mad.lo.s64 %d2, %d0, %d3, %d2;
  ld.param.u64 %d4, [to]; ld.param.u64 %d5, [toStride]; mad.lo.s64 %d4, %d0, %d5, %d4;
  ld.global.f32 %f0, [%d2]; )" +
         alphaLoad + " fma.rn.f32 %f0, %f0, %f1, " + addend +
         "; st.global.f32 [%d4], %f0;\n  ret;\n}\n";
}

std::filesystem::path test::writeTwoSteps(const std::filesystem::path &folder, int times) {
  using Role = Signature::Parameter::Role;
  Expr n = Expr::symbol(0), four = Expr::constant(4);
  Signature signature = {"two_steps",
                         {{"N"}},
                         {},
                         {{"x", Role::Input, {}, ElementType::F32, {n}},
                          {"alpha", Role::Scalar, {}, ElementType::F32, {}, 1.0},
                          {"y", Role::Output, {}, ElementType::F32, {n}}}};
  Expr grid = Expr::binary(Expr::Kind::FloorDiv, n + Expr::constant(63), Expr::constant(64));
  Plan::Step scale = {.entry = "scale",
                      .grid = grid,
                      .threads = 64,
                      .parameters = {Plan::Pointer{0}, Expr::symbol(1) * four, Plan::Pointer(),
                                     four, n, Plan::ScalarValue{1}}};
  Plan::Step shift = {
      .entry = "shift",
      .grid = grid,
      .threads = 64,
      .parameters = {Plan::Pointer(), four, Plan::Pointer{2}, Expr::symbol(2) * four, n},
      .module = 1};
  std::string head = ".version 8.0\n.target sm_80\n.address_size 64\n";
  std::string error;
  Binary binary = {
      .problem = *Problem::parse(
          "N=0..16777216 x.strides=-99..99 x.align=4 y.strides=-99..99 y.align=4", error),
      .plan = {{{Expr::binary(Expr::Kind::NotEqual, n, Expr::constant(13)), "N is unlucky"}},
               n * four,
               {scale, shift}},
      .modules = {{head + entry("scale", "0f00000000", ", .param .f32 alpha",
                                "ld.param.f32 %f1, [alpha];")},
                  {head + entry("shift", "0f3F800000", "", "mov.f32 %f1, 0f3F800000;")}}};
  for (int i = 1; i < times; ++i) {
    scale.parameters = {Plan::Pointer{2},    Expr::symbol(2) * four, Plan::Pointer(), four, n,
                        Plan::ScalarValue{1}};
    binary.plan.steps.insert(binary.plan.steps.end(), {scale, shift});
  }
  detail::ArchiveContents archive = {{{signature, "by hand", {}}}};
  for (int capability : {80, 90, 100, 120}) {
    binary.capability = capability;
    archive.kernels[0].binaries.push_back(binary);
  }
  std::filesystem::path file = folder / "two-steps.bin";
  std::ofstream(file, std::ios::binary) << serialize(archive);
  return file;
}

std::vector<float> test::expectedOfTwoSteps(std::vector<float> x, float alpha) {
  for (float &value : x)
    value = (alpha * value) + 1;
  return x;
}
