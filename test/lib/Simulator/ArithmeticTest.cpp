#include "Harness.h"

#include <bit>
#include <cmath>
#include <random>

namespace isaac::sim::test {
namespace {

/// PTX over `a`, `b` and `c` that sets `z`, each with its width as a suffix, and one known result.
struct Case {
  const char *code;
  uint64_t expected, a, b = 0, c = 0;
};

constexpr uint64_t f(float value) { return std::bit_cast<uint32_t>(value); }
constexpr uint64_t d(double value) { return std::bit_cast<uint64_t>(value); }
constexpr uint64_t minus(uint64_t value) { return -value; }
constexpr uint64_t nan = 0x7fffffff;

constexpr Case exactCases[] = {
    {"add.s16 z16, a16, b16;", 1, 0xffff, 2},
    {"sub.s64 z64, a64, b64;", minus(1), 1, 2},
    {"mul.hi.s32 z32, a32, b32;", 0xffffffff, minus(2), 3},
    {"mul.hi.u64 z64, a64, b64;", 2, minus(2), 3},
    {"mul.hi.s64 z64, a64, b64;", minus(1), minus(2), 3},
    {"mul.wide.s16 z32, a16, b16;", 0xfffffffa, minus(2), 3},
    {"mad.wide.u32 z64, a32, b32, c64;", 0x200000003, minus(1), 2, 5},
    {"or.b32 b32, b32, 2; and.b32 b32, b32, -2; div.s32 z32, a32, b32;", 0xfffffffd, minus(7), 2},
    {"or.b64 b64, b64, 2; and.b64 b64, b64, -2; rem.s64 z64, a64, b64;", minus(1), minus(7), 2},
    {"abs.s32 z32, a32;", 5, minus(5)},
    {"min.s16 z16, a16, b16;", 0xffff, minus(1), 1},
    {"max.u32 z32, a32, b32;", 0xffffffff, minus(1), 1},
    {"max.s16x2 z32, a32, b32;", 0x00020003, 0xffff0003, 0x00028000},
    {"add.cc.u32 c32, a32, b32; addc.u32 z32, 0, 0;", 1, minus(1), 1},
    {"sub.cc.u32 c32, a32, b32; subc.u32 z32, 5, 0;", 4, 0, 1},
    {"mad.lo.cc.u32 c32, a32, b32, c32; madc.hi.u32 z32, a32, b32, 0;", 2, minus(1), 2, 2},
    {"shl.b32 z32, a32, b32;", 0, 1, 32},
    {"shr.s16 z16, a16, b32;", 0xffff, 0x8000, 99},
    {"shr.u64 z64, a64, b32;", 1, minus(1), 63},
    {"shf.l.wrap.b32 z32, a32, b32, c32;", 0x2f, 0xf0000000, 2, 36},
    {"shf.r.clamp.b32 z32, a32, b32, c32;", 2, 1, 2, 36},
    {"bfe.s32 z32, a32, b32, c32;", 0xfffffffa, 0xa0, 4, 4},
    {"bfe.u32 z32, a32, b32, c32;", 0xf, minus(1), 28, 8},
    {"bfi.b32 z32, a32, b32, c32, 4;", 0xfaf, 0x1a, 0xfff, 4},
    {"prmt.b32 z32, a32, b32, c32;", 0xff552211, 0x84332211, 0x55, 0xb410},
    {"prmt.b32.f4e z32, a32, b32, c32;", 0x66558433, 0x84332211, 0x6655, 6},
    {"lop3.b32 z32, a32, b32, c32, 0x1e;", 0x1e, 0xf0, 0xcc, 0xaa},
    {"popc.b64 z32, a64;", 64, minus(1)},
    {"clz.b32 z32, a32;", 31, 1},
    {"bfind.s32 z32, a32;", 2, minus(6)},
    {"bfind.shiftamt.u32 z32, a32;", 0xffffffff, 0},
    {"brev.b32 z32, a32;", 0xc0000000, 3},
    {"szext.clamp.s32 z32, a32, b32;", 0xfffffffa, 0x1a, 4},
    {"dp4a.s32.u32 z32, a32, b32, c32;", 0xffffff0b, 0xff02, 0xff03, 4},
    {"mov.b32 {b16, c16}, a32; mov.b32 z32, {c16, b16};", 0x22221111, 0x11112222},
    {"setp.lt.s32 %p0, a32, b32; selp.b32 z32, 1, 0, %p0;", 1, minus(1), 0},
    {"setp.lo.u32 %p0, a32, b32; not.pred %p0, %p0; selp.b32 z32, 1, 0, %p0;", 1, minus(1), 0},
    {"setp.ne.f32 %p0, a32, b32; selp.b32 z32, 1, 0, %p0;", 0, nan, 0},
    {"setp.geu.f64 %p0, a64, b64; selp.b32 z32, 1, 0, %p0;", 1, minus(1), 0},
    {"setp.lt.f16x2 %p0|%p1, a32, b32; selp.b32 z32, 1, 0, %p1;", 1, 0x3c00, 0x3c000000},
    {"testp.finite.f32 %p0, a32; selp.b32 z32, 1, 0, %p0;", 0, f(INFINITY)},
    {"add.rp.f32 z32, a32, b32;", f(1) + 1, f(1), f(1e-30F)},
    {"add.sat.f32 z32, a32, b32;", f(1), f(1), f(1)},
    {"sub.f32 z32, a32, b32;", nan, f(INFINITY), f(INFINITY)},
    {"mul.rn.ftz.f32 z32, a32, b32;", 0, 1, f(1e30F)},
    {"mul.rz.f64 z64, a64, b64;", d(1) - 1, d(1.0 / 3), d(3)},
    {"fma.rn.f32 z32, a32, b32, c32;", f(0x1p-46F), f(1) + 1, f(1) + 1, f(-1) + 2},
    {"fma.rm.f32 z32, a32, b32, c32;", f(1) - 1, f(1e-30F), f(-1e-30F), f(1)},
    {"fma.rn.f64 z64, a64, b64, c64;", d(7), d(2), d(3), d(1)},
    {"div.rn.f32 z32, a32, b32;", f(1.0F / 3), f(1), f(3)},
    {"sqrt.rn.f32 z32, a32;", f(1.5), f(2.25)},
    {"rcp.rn.f64 z64, a64;", d(0.1), d(10)},
    {"max.f32 z32, a32, b32;", f(2), nan, f(2)},
    {"max.NaN.f32 z32, a32, b32;", nan, f(2), nan},
    {"min.f32 z32, a32, b32;", f(-0.0F), 0, f(-0.0F)},
    {"copysign.f32 z32, a32, b32;", f(-2), f(-1), f(2)},
    {"add.f16x2 z32, a32, b32;", 0x7c004000, 0x7bff3c00, 0x7bff3c00},
    {"mul.rn.bf16 z16, a16, b16;", 0x40c0, 0x4000, 0x4040},
    {"fma.rn.bf16x2 z32, a32, b32, c32;", 0x3fc1, 0x3fc0, 0x3f81, 0x8001},
    {"fma.rn.relu.f16 z16, a16, b16, c16;", 0, 0xbc00, 0x3c00, 0},
    {"cvt.s32.s8 z32, a32;", 0xffffff80, 0x180},
    {"cvt.sat.u8.s32 z32, a32;", 255, 300},
    {"cvt.rn.f32.s64 z32, a64;", f(0x1p60F) + 1, (uint64_t{1} << 60) + (uint64_t{1} << 36) + 1},
    {"cvt.rp.f32.u32 z32, a32;", f(0x1p24F) + 1, (1 << 24) + 1},
    {"cvt.rz.f64.u64 z64, a64;", d(0x1p64) - 1, minus(1)},
    {"cvt.rn.f16.s32 z16, a32;", 0x7c00, 65520},
    {"cvt.rzi.s32.f32 z32, a32;", 0x7fffffff, f(3e9F)},
    {"cvt.rni.s32.f32 z32, a32;", 0, nan},
    {"cvt.rzi.s64.f32 z64, a32;", uint64_t{1} << 63, nan},
    {"cvt.rzi.s32.f64 z32, a64;", 0xffffffff, d(-1.9)},
    {"cvt.rzi.u64.f64 z64, a64;", 0, d(-5)},
    {"cvt.rzi.s16.f16 z16, a16;", 0x7fff, 0x7bff},
    {"cvt.rni.f32.f32 z32, a32;", f(2), f(2.5)},
    {"cvt.rmi.f64.f64 z64, a64;", d(-1), d(-0.25)},
    {"cvt.rn.f32.f64 z32, a64;", f(0.1F), d(0.1)},
    {"cvt.rn.f32.f64 z32, a64;", 0xffffffff, minus(1)},
    {"cvt.rna.tf32.f32 z32, a32; and.b32 z32, z32, -8192;", 0x7f80e000, 0x7f80fbff},
    {"cvt.rn.f16.f32 z16, a32;", 2, f(0x1.8p-24F)},
    {"cvt.rz.bf16.f32 z16, a32;", 0x7f7f, 0x7f7fffff},
    {"cvt.f32.f16 z32, a16;", f(0x1p-24F), 1},
    {"cvt.rn.bf16x2.f32 z32, a32, b32;", 0x3f803f82, 0x3f808000, 0x3f818000},
    {"cvt.rn.relu.f16x2.f32 z32, a32, b32;", 0x3c00, f(-1), f(1)},
    {"cvt.rna.tf32.f32 z32, a32; and.b32 z32, z32, -8192;", 0x3f802000, 0x3f801000},
    {"cvt.rn.satfinite.e4m3x2.f32 z16, a32, b32;", 0xfe7f, f(-INFINITY), nan},
    {"cvt.rn.satfinite.e5m2x2.f32 z16, a32, b32;", 0x7b01, f(1e9F), f(0x1p-16F)},
    {"cvt.rn.f16x2.e4m3x2 z32, a16;", 0x5f001800, 0x7e01}};

/// The hardware's results differ from these in their last bits.
constexpr Case approximateCases[] = {{"ex2.approx.ftz.f32 z32, a32;", f(1.4142135F), f(0.5)},
                                     {"lg2.approx.f32 z32, a32;", f(3.321928F), f(10)},
                                     {"rsqrt.approx.f32 z32, a32;", f(0.70710677F), f(2)},
                                     {"rcp.approx.ftz.f32 z32, a32;", f(0.1F), f(10)},
                                     {"sin.approx.f32 z32, a32;", f(0.84147096F), f(1)},
                                     {"div.full.f32 z32, a32, b32;", f(0.3F), f(3), f(10)}};

/// Each thread runs the code on three operands of its own.
Job jobOf(const char *code, const std::vector<uint64_t> &operands) {
  auto count = static_cast<unsigned>(operands.size() / 3);
  return {.body = concat(R"(
.reg .b64 a64, b64, c64, z64; .reg .b32 a32, b32, c32, z32; .reg .b16 a16, b16, c16, z16;
sub.s64 %d0, %word, %out; mad.lo.s64 %d1, %d0, 6, %in; mad.lo.s64 %d2, %d0, 2, %out;
ld.global.b64 a64, [%d1]; ld.global.b64 b64, [%d1+8]; ld.global.b64 c64, [%d1+16];
cvt.u32.u64 a32, a64; cvt.u32.u64 b32, b64; cvt.u32.u64 c32, c64;
cvt.u16.u64 a16, a64; cvt.u16.u64 b16, b64; cvt.u16.u64 c16, c64;
mov.b64 z64, 0; mov.b32 z32, 0; mov.b16 z16, 0;
)",
                         code, R"(
cvt.u64.u32 %d3, z32; or.b64 z64, z64, %d3; cvt.u64.u16 %d3, z16; or.b64 z64, z64, %d3;
st.global.b64 [%d2], z64;)"),
          .threads = std::min(count, 32U),
          .blocks = (count + 31) / 32,
          .input = reinterpret<uint8_t>(operands),
          .outputBytes = size_t{8} * count};
}

/// Edges of every type in all pairs, then random bits.
std::vector<uint64_t> sweepOperands() {
  const std::vector<uint64_t> edges = {
      0,          1,          7,          31,      32,        65,         0x7c00,      0x8000,
      0x3c013f81, 0x7f80fbff, 0x80000000, nan,     minus(1),  minus(7),   f(1),        f(-2.5),
      f(0.1F),    f(465),     f(65520),   f(3e9F), f(1e-39F), f(3.4e38F), f(INFINITY), f(-INFINITY),
      d(1),       d(-0.0),    d(0.1),     d(-2.5), d(1e-310), d(1e300),   d(3e9),      d(INFINITY)};
  std::mt19937_64 random(edges.size());
  std::vector<uint64_t> operands;
  for (uint64_t a : edges)
    for (uint64_t b : edges)
      operands.insert(operands.end(), {a, b, edges[random() % edges.size()]});
  std::generate_n(std::back_inserter(operands), 3 * 1024, random);
  return operands;
}

ISAAC_TEST_ON_DEVICES(Arithmetic);

TEST_P(Arithmetic, GivesKnownResults) {
  for (const Case &test : exactCases) {
    SCOPED_TRACE(test.code);
    EXPECT_EQ(reinterpret<uint64_t>(run(jobOf(test.code, {test.a, test.b, test.c})))[0],
              test.expected);
  }
}

TEST_P(Arithmetic, Approximates) {
  for (const Case &test : approximateCases) {
    Job job = jobOf(test.code, {test.a, test.b, test.c});
    Bytes output = GetParam() == Device::Gpu ? runOnGpu(job) : simulate(job).output;
    EXPECT_NEAR(reinterpret<uint32_t>(output)[0], test.expected, 16) << test.code;
  }
}

/// On the simulator alone, this compares whole warps with threads that run one at a time.
TEST_P(Arithmetic, AgreesOnEdgesAndRandomBits) {
  std::vector<uint64_t> operands = sweepOperands();
  for (const Case &test : exactCases) {
    Job job = jobOf(test.code, operands);
    auto ours = reinterpret<uint64_t>(simulate(job).output);
    if (GetParam() == Device::Simulator)
      job.blocks *= std::exchange(job.threads, 1);
    auto theirs =
        reinterpret<uint64_t>(GetParam() == Device::Gpu ? runOnGpu(job) : simulate(job).output);
    // PTX leaves the payload of an f64 NaN open.
    bool givesDouble = std::strstr(test.code, "f64") && std::strstr(test.code, "z64");
    auto [mine, other] = std::ranges::mismatch(ours, theirs, [&](uint64_t a, uint64_t b) {
      return a == b || (givesDouble && std::isnan(std::bit_cast<double>(a)) &&
                        std::isnan(std::bit_cast<double>(b)));
    });
    if (mine == ours.end())
      continue;
    const uint64_t *given = &operands[3 * (mine - ours.begin())];
    ADD_FAILURE() << concat(test.code, " of ", Hex{given[0]}, ", ", Hex{given[1]}, ", ",
                            Hex{given[2]}, " is simulated as ", Hex{*mine}, ", not ", Hex{*other});
  }
}

} // namespace
} // namespace isaac::sim::test
