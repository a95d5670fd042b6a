#include "Harness.h"

namespace isaac::sim::test {
namespace {

/// Checks that a kernel is clean, and that every seed reports a fault once `needed` is taken out.
void expectNeeded(Job job, const std::string &needed, const std::string &report) {
  SCOPED_TRACE(needed);
  EXPECT_THAT(reports(job), areClean());
  size_t at = job.body.find(needed);
  ASSERT_NE(at, std::string::npos);
  job.body.erase(at, needed.size());
  EXPECT_THAT(reports(job), allSay(report));
}

constexpr const char *unordered = "no barrier or wait orders",
                     *unfenced = "no fence.proxy.async orders";

TEST(Race, BetweenWarps) {
  Job job{.body = R"(xor.b32 %r0, %own, 128;
st.shared.b32 [%own], %t; bar.sync 0; ld.shared.b32 %r1, [%r0]; bar.sync 1; st.shared.b32 [%own], 0;)",
          .threads = 64};
  expectNeeded(job, "bar.sync 0;", unordered);
  expectNeeded(job, "bar.sync 1;", unordered);
}

TEST(Race, NamesBothAccesses) {
  EXPECT_THAT(reports({"st.shared.b32 [%own], %t;\nld.shared.b8 %r0, [%own+7];"}),
              allSay("race at 0x407",
                     "the read here after the write by block 0, thread 1, PTX line 18: st.shared",
                     "at block 0, thread 0, PTX line 19: ld.shared"));
}

TEST(Race, WithinAWarp) {
  expectNeeded({"st.shared.b32 [%own], %t; bar.warp.sync -1; ld.shared.b32 %r0, [%s];"},
               "bar.warp.sync -1;", unordered);
  expectNeeded({"ld.shared.b32 %r0, [%s]; bar.warp.sync -1; st.shared.b32 [%own], %t;"},
               "bar.warp.sync -1;", unordered);
}

TEST(Race, AtomicsRaceOnlyWithOtherAccesses) {
  Job job{.body = R"(st.shared.b32 [%own], 0; bar.sync 0;
red.shared.add.u32 [%s], %t; atom.shared.add.u32 %r0, [%s], 1; bar.sync 1; ld.shared.b32 %r0, [%s];)",
          .threads = 64};
  expectNeeded(job, "bar.sync 0;", unordered);
  expectNeeded(job, "bar.sync 1;", unordered);
}

TEST(Race, IsByTheByte) {
  EXPECT_THAT(reports({.body = "add.u32 %r0, %s, %t; st.shared.b8 [%r0], %t;", .threads = 64}),
              areClean());
  EXPECT_THAT(reports({"st.shared.b8 [%s], %t;"}), allSay(unordered));
  EXPECT_THAT(reports({.body = "st.shared.b8 [%s], 7;", .threads = 64}), areClean());
}

TEST(Race, ArrivingDoesNotAcquire) {
  Job job{.body = "@%early st.shared.b32 [%own], 1; @%early bar.arrive 1, 64; @!%early bar.sync 1, "
                  "64; @!%early ld.shared.b32 %r0, [%s];",
          .threads = 64};
  EXPECT_THAT(reports(job), areClean());
  job.body += "@!%early st.shared.b32 [%own], 1; @%early ld.shared.b32 %r0, [%s+128];";
  EXPECT_THAT(reports(job), allSay(unordered));
}

TEST(Race, AcrossACluster) {
  Job job{.body = R"(xor.b32 %r0, %k, 1; mapa.shared::cluster.u32 %r0, %own, %r0;
st.shared::cluster.b32 [%r0], 1; barrier.cluster.arrive.release; barrier.cluster.wait;
ld.shared.b32 %r0, [%own];)",
          .blocks = 2,
          .cluster = 2};
  EXPECT_THAT(reports(job), areClean());
  job.body.replace(job.body.find("release"), 7, "relaxed");
  EXPECT_THAT(reports(job), allSay(unordered));
}

TEST(Race, WithAsyncCopies) {
  Job job{.body = R"(cp.async.ca.shared.global [%own], [%in], 4; cp.async.commit_group;
cp.async.ca.shared.global [%own+256], [%in], 4; cp.async.commit_group;
cp.async.wait_group 1; bar.sync 0; ld.shared.b32 %r0, [%s];
cp.async.wait_group 0; ld.shared.b32 %r0, [%own+256];)",
          .threads = 64};
  expectNeeded(job, "cp.async.wait_group 1;", "after cp.async's write");
  expectNeeded(job, "cp.async.wait_group 0;", "after cp.async's write");
  expectNeeded(job, "bar.sync 0;", unordered);
}

TEST(Race, WithATmaStore) {
  Job job{.body = R"(st.shared.b32 [%own], %t; fence.proxy.async; bar.sync 0;
@%first cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%map, {0}], [%s];
cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0; bar.sync 1; st.shared.b32 [%own], 0;
cp.async.bulk.wait_group 0;)",
          .threads = 64,
          .map = Map{.extents = {256}, .box = {256}, .isOfOutput = true}};
  expectNeeded(job, "fence.proxy.async;", unfenced);
  expectNeeded(job, "bar.sync 0;", unordered);
  expectNeeded(job, "cp.async.bulk.wait_group.read 0;", "after TMA's read");
}

constexpr const char *multiply = R"(
bfe.u32 %r10, %s, 4, 14; cvt.u64.u32 %d0, %r10; add.s64 %d0, %d0, 0x80040; setp.ne.u32 %p0, 0, 0;
wgmma.fence.sync.aligned;
wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r0, %r1, %r2, %r3}, {%r4, %r5, %r6, %r7}, %d0, %p0, 1, 1, 0;
wgmma.commit_group.sync.aligned;
)";
constexpr const char *awaitMultiply = "wgmma.wait_group.sync.aligned 0;";

/// A producer warp refills 256 bytes for a warpgroup, one thread of which hands them back.
Job ring(const std::string &consume) {
  return {.body = concat(makeMbarrier(0, 1), makeMbarrier(8, 1), R"(
setp.eq.u32 %p1, %t, 128; setp.gt.u32 %p2, %t, 128; @%p2 ret; mov.b32 %r20, 0;
loop: and.b32 %r21, %r20, 1; @%p1 bra produce;)",
                         await("%s", "%r21"), consume, R"(
@%first mbarrier.arrive.shared.b64 _, [%s+8]; bra next;
produce: mbarrier.arrive.expect_tx.shared.b64 _, [%s], 256;
cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [%s+1024], [%map, {0}], [%s];)",
                         await("%s+8", "%r21"),
                         "next: add.u32 %r20, %r20, 1; setp.lt.u32 %p2, %r20, 6; @%p2 bra loop;"),
          .threads = 160,
          .map = Map{.extents = {256}, .box = {256}}};
}

TEST(Race, InARingOfWgmmaOperands) {
  Job job = ring(concat(multiply, awaitMultiply));
  expectNeeded(job, awaitMultiply, "TMA's write here after wgmma's read");
}

TEST(Race, InARingOfLoads) {
  Job job = ring("bar.sync 1, 128; @%early ld.shared.b32 %r0, [%own+1024]; fence.proxy.async; "
                 "bar.warp.sync -1;");
  expectNeeded(job, "fence.proxy.async;", unfenced);
  expectNeeded(job, "bar.warp.sync -1;", "TMA's write here after the read");
}

TEST(Race, WithATmaLoad) {
  Job job{.body = concat(makeMbarrier(0, 1),
                         "@%first mbarrier.arrive.expect_tx.shared.b64 _, [%s], 128;",
                         loadBox(1024, "0"), await("%s"), "ld.shared.b32 %r0, [%own+1024];",
                         await("%s", "0x0")),
          .map = Map{.extents = {256}, .box = {128}}};
  expectNeeded(job, await("%s"), unordered);
}

TEST(Race, OfStoresWithWgmma) {
  Job job{.body = concat("st.shared.b32 [%own+1024], 0; fence.proxy.async; bar.sync 0;", multiply,
                         awaitMultiply),
          .threads = 128};
  expectNeeded(job, "fence.proxy.async;", unfenced);
  expectNeeded(job, "bar.sync 0;", unordered);
}

TEST(Registers, OfAWgmmaAreBusyUntilItsWait) {
  auto job = [](const char *before, const char *after) {
    return Job{.body = concat(multiply, before, awaitMultiply, after), .threads = 128};
  };
  expectNeeded(job("", "st.global.b32 [%word], %r2;"), awaitMultiply,
               "accumulator register is read");
  expectNeeded(job("mov.b32 %r9, %r2;", "add.f32 %r9, %r9, %r9;"), awaitMultiply,
               "accumulator register is read");
  expectNeeded(job("", "mov.b32 %r5, 0;"), awaitMultiply, "A operand is written");
  expectNeeded(job("", ""), "wgmma.fence.sync.aligned;", "no wgmma.fence");
}

} // namespace
} // namespace isaac::sim::test
