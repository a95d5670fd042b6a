#include "Harness.h"

#include <set>

namespace isaac::sim::test {
namespace {

template <typename Function>
Words tabulate(unsigned count, Function function) {
  Words words(count);
  for (unsigned i = 0; i < count; ++i)
    words[i] = function(i);
  return words;
}

ISAAC_TEST_ON_DEVICES(Threads);

TEST_P(Threads, DivergeAndMeetAgain) {
  Job job{.body = R"(
mov.b32 %r0, 0; mov.b32 %r1, %t; bra check;
exchange: shfl.sync.bfly.b32 %r0, %r0, 1, 31, -1; st.global.b32 [%word], %r0; ret;
loop: add.s32 %r0, %r0, %r1; sub.s32 %r1, %r1, 1;
check: setp.ne.s32 %p0, %r1, 0; @%p0 bra loop; bra exchange;)",
          .threads = 64};
  EXPECT_EQ(run(job), tabulate(64, [](unsigned t) { return (t ^ 1) * ((t ^ 1) + 1) / 2; }));
}

TEST_P(Threads, BranchThroughATable) {
  Job job{R"(rem.u32 %r0, %t, 3; table: .branchtargets one, two, one; brx.idx %r0, table;
one: st.global.b32 [%word], 1; ret;
two: st.global.b32 [%word], 2;)"};
  EXPECT_EQ(run(job), tabulate(32, [](unsigned t) { return t % 3 == 1 ? 2 : 1; }));
}

TEST_P(Threads, Shuffle) {
  auto shuffle = [&](const char *how) {
    return run(
        {concat("shfl.sync.", how, ", -1; @!%p0 mov.b32 %r0, 99; st.global.b32 [%word], %r0;")});
  };
  EXPECT_EQ(shuffle("up.b32 %r0|%p0, %t, 3, 0x1800"),
            tabulate(32, [](unsigned t) { return t % 8 < 3 ? 99 : t - 3; }));
  EXPECT_EQ(shuffle("down.b32 %r0|%p0, %t, 3, 0x181f"),
            tabulate(32, [](unsigned t) { return t % 8 > 4 ? 99 : t + 3; }));
  EXPECT_EQ(shuffle("idx.b32 %r0|%p0, %t, 5, 0x1c1f"),
            tabulate(32, [](unsigned t) { return t / 4 * 4 + 1; }));
}

TEST_P(Threads, VoteReduceAndElectInAPartialWarp) {
  Job job{.body = R"(
selp.b32 %r9, -1, 0xff, %early; setp.ge.u32 %p0, %t, 36;
vote.sync.ballot.b32 %r0, %p0, %r9; redux.sync.add.u32 %r1, %t, %r9;
elect.sync _|%p1, %r9; vote.sync.ballot.b32 %r2, %p1, %r9; popc.b32 %r2, %r2;
mad.lo.u32 %r0, %r1, 256, %r0; add.u32 %r0, %r0, %r2; st.global.b32 [%word], %r0;)",
          .threads = 40};
  EXPECT_EQ(run(job),
            tabulate(40, [](unsigned t) { return t < 32 ? 496 * 256 + 1 : 284 * 256 + 0xf1; }));
}

TEST_P(Threads, CallFunctionsWithLocalMemoryAndTables) {
  Job job{.body = R"({ .param .b32 argument; .param .b32 result; st.param.b32 [argument], %t;
call.uni (result), lookUp, (argument); ld.param.b32 %r0, [result]; } st.b32 [%word], %r0;)",
          .functions = R"(.global .align 4 .b8 table[4] = {5, 6, 7, 255};
.func (.param .b32 value) lookUp(.param .b32 index) {
.local .align 4 .b8 frame[4]; .reg .b32 %r<2>; .reg .b64 %d<2>; .reg .pred %p;
ld.param.b32 %r0, [index]; st.param.b32 [value], 0; setp.gt.u32 %p, %r0, 3; @%p ret;
ld.global.nc.b32 %r1, [table]; st.local.b32 [frame], %r1;
mov.b64 %d0, frame; cvta.local.u64 %d0, %d0; cvt.u64.u32 %d1, %r0; add.s64 %d0, %d0, %d1;
ld.s8 %r1, [%d0]; st.param.b32 [value], %r1; ret; })"};
  job.threads = 5;
  EXPECT_EQ(run(job), (Words{5, 6, 7, UINT32_MAX, 0}));
}

TEST_P(Threads, PassDataThroughBarriersWithoutThoseThatExit) {
  Job job{.body = R"(
setp.ge.u32 %p0, %t, 992; @%p0 ret;
st.shared.b32 [%own], %t; setp.lt.u32 %p0, %t, 40; bar.red.popc.u32 %r1, 3, %p0;
mad.lo.s32 %r0, %t, -4, %s; ld.shared.b32 %r0, [%r0+3964];
add.u32 %r0, %r0, %r1; st.global.b32 [%word], %r0;)",
          .threads = 1024};
  EXPECT_EQ(run(job), tabulate(1024, [](unsigned t) { return t < 992 ? 991 - t + 40 : 0; }));
}

TEST_P(Threads, ReadTheirClustersSharedMemory) {
  Job job{.body = R"(
st.shared.b32 [%own], %k; barrier.cluster.arrive; barrier.cluster.wait;
mov.u32 %r0, %cluster_ctarank; xor.b32 %r0, %r0, 3; mapa.shared::cluster.u32 %r0, %own, %r0;
ld.shared::cluster.b32 %r0, [%r0]; st.global.b32 [%word], %r0;
barrier.cluster.arrive; barrier.cluster.wait;)",
          .blocks = 8,
          .cluster = 4};
  EXPECT_EQ(run(job), tabulate(256, [](unsigned t) { return t / 32 ^ 3; }));
}

TEST_P(Threads, SendToTheirCluster) {
  Job job{.body = makeMbarrier(1024, 1) + R"(
@%first mbarrier.arrive.expect_tx.shared.b64 _, [%s+1024], 128;
mov.u32 %r0, %cluster_ctarank; xor.b32 %r0, %r0, 3; add.u32 %r1, %s, 1024;
mapa.shared::cluster.u32 %r1, %r1, %r0; mapa.shared::cluster.u32 %r0, %own, %r0;
st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%r0], %k, [%r1];)" +
                  await("%s+1024") + "ld.shared.b32 %r0, [%own]; st.global.b32 [%word], %r0;",
          .blocks = 8,
          .cluster = 4};
  EXPECT_EQ(run(job), tabulate(256, [](unsigned t) { return t / 32 ^ 3; }));
}

TEST_P(Threads, CopyAsynchronouslyToAnotherWarp) {
  Job job{.body = makeMbarrier(1024, 32) + R"(
mad.wide.u32 %d0, %t, 4, %in; and.b32 %r0, %t, 3;
@%early cp.async.ca.shared.global [%own], [%d0], 4, %r0;
@%early cp.async.mbarrier.arrive.noinc.shared.b64 [%s+1024];)" +
                  await("%s+1024") + R"(
@!%early ld.shared.b32 %r0, [%own+-128]; @!%early st.global.b32 [%word+-128], %r0;)",
          .threads = 64,
          .input = Bytes(128, 0xff),
          .outputBytes = 128};
  EXPECT_EQ(run(job), tabulate(32, [](unsigned t) { return (1U << t % 4 * 8) - 1; }));
}

TEST(Seed, DecidesTheOrderOfWarpsAndBlocks) {
  Job job{.body = "mad.lo.u32 %r0, %k, 128, %t; st.global.b32 [%out], %r0;",
          .threads = 128,
          .blocks = 4,
          .outputBytes = 4};
  std::set<unsigned> lastBlocks, lastWarps;
  for (unsigned seed = 0; seed < 32; ++seed) {
    Bytes output = simulate(job, seed).output;
    EXPECT_EQ(simulate(job, seed).output, output);
    lastBlocks.insert(reinterpret<uint32_t>(output)[0] / 128);
    lastWarps.insert(output[0] % 128 / 32);
  }
  EXPECT_EQ(lastBlocks.size(), 4U);
  EXPECT_EQ(lastWarps.size(), 4U);
}

TEST(Poison, FillsSharedMemoryForEveryBlock) {
  Job job{.body = "ld.shared.b32 %r0, [%own]; st.global.b32 [%word], %r0; st.shared.b32 [%own], 0;",
          .blocks = 2};
  EXPECT_EQ(simulate(job).output, Bytes(256, 0xff));
}

} // namespace
} // namespace isaac::sim::test
