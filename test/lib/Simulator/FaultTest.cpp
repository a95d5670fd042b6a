#include "Harness.h"

namespace isaac::sim::test {
namespace {

TEST(Bounds, ReportNamesBlockThreadAndLine) {
  Outcome outcome = simulate(
      {.body = "st.global.b32 [%word], %t;", .threads = 64, .blocks = 3, .outputBytes = 766});
  EXPECT_EQ(outcome.code, CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_THAT(std::vector{outcome.report},
              allSay("out-of-bounds", "byte 764 of the 766",
                     "block 2, thread 63, PTX line 18: st.global.b32"));
}

TEST(Bounds, AreCheckedInEverySpace) {
  EXPECT_THAT(reports({"ld.global.b8 %r0, [%in+-1];"}), allSay("out-of-bounds", "global"));
  EXPECT_THAT(reports({"st.global.b8 [%in], 0;"}), allSay("read-only"));
  EXPECT_THAT(reports({"ld.shared.b32 %r0, [%s+4096];"}), allSay("byte 4096 of 4096"));
  EXPECT_THAT(reports({"ld.shared.b32 %r0, [%s+-4];"}), allSay("byte -4 of 4096"));
  EXPECT_THAT(reports({".local .b32 x; st.local.b32 [x+4], 0;"}), allSay("out-of-bounds", "local"));
  EXPECT_THAT(reports({"ld.param.b32 %r0, [tensor+128];"}), allSay("out-of-bounds", "parameter"));
  EXPECT_THAT(reports({"mapa.shared::cluster.u32 %r0, %s, 1; ld.shared::cluster.b32 %r0, [%r0];"}),
              allSay("outside the cluster"));
  EXPECT_THAT(
      reports({"mad.lo.u32 %r0, %t, 16, %s; cp.async.cg.shared.global [%r0], [%in+256], 16;"}),
      allSay("out-of-bounds", "global"));
}

TEST(GlobalStores, OfTwoClustersMustAgree) {
  EXPECT_THAT(reports({.body = "st.global.b32 [%out], %k;", .blocks = 2}),
              allSay("global-memory race"));
  EXPECT_THAT(reports({.body = "st.global.b32 [%out], 7;", .blocks = 2}), areClean());
}

TEST(Bounds, CoverWhatTmaTouches) {
  std::string load = makeMbarrier(0, 1) + loadBox(1024, "256");
  EXPECT_THAT(reports({.body = load + await("%s"), .map = Map{.extents = {512}, .box = {16}}}),
              allSay("out-of-bounds", "global"));
  Job overhang{
      .body = "@%first cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%map, {0}], [%s];",
      .outputBytes = 20,
      .map = Map{.extents = {20}, .box = {32}, .isOfOutput = true}};
  EXPECT_THAT(reports(overhang), allSay("16 bytes of global memory", "byte 16 of the 20"));
}

TEST(Alignment, IsChecked) {
  EXPECT_EQ(simulate({"ld.global.v4.b32 {%r0, %r1, %r2, %r3}, [%in+8];"}).code,
            CUDA_ERROR_MISALIGNED_ADDRESS);
  EXPECT_THAT(reports({"st.shared.b32 [%own+2], 0;"}), allSay("misaligned", "multiple of 4"));
  EXPECT_THAT(reports({"ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%own];"}),
              allSay("misaligned", "thread 1,"));
  Map map{.extents = {256}, .box = {16}};
  EXPECT_THAT(reports({.body = makeMbarrier(0, 1) + loadBox(64, "0"), .map = map}),
              allSay("multiple of 128"));
  EXPECT_THAT(reports({.body = makeMbarrier(0, 1) + loadBox(128, "8"), .map = map}),
              allSay("inner coordinate 8"));
}

TEST(Deadlock, SaysWhoWaitsForWhat) {
  Job job{.body = makeMbarrier(0, 2) + "@%early bra wait; bar.sync 1, 96; ret; wait:" +
                  "@%first mbarrier.arrive.expect_tx.shared.b64 _, [%s], 48;" + await("%s"),
          .threads = 96};
  EXPECT_THAT(
      reports(job),
      allSay("deadlock", "block 0, threads 0 to 31 wait for phase 0 of the mbarrier at 0x400",
             "lacks 1 of 2 arrivals and 48 bytes",
             "threads 32 to 95 wait for barrier 1, which has 64 of 96 threads", "PTX line"));
}

TEST(Deadlock, OfDivergentThreads) {
  EXPECT_THAT(reports({"@%first bra other; bar.sync 0; ret; other: bar.warp.sync -1;"}),
              allSay("deadlock", "thread 0 waits for lanes 0xfffffffe"));
}

TEST(Deadlock, OfTooManyRegisters) {
  auto claim = [](int count) {
    return reports(
        {.body = concat("setp.lt.u32 %p0, %t, 128; @%p0 setmaxnreg.dec.sync.aligned.u32 40;"
                        "@!%p0 setmaxnreg.inc.sync.aligned.u32 ",
                        count, "; bar.sync 0;"),
         .threads = 384});
  };
  EXPECT_THAT(claim(232), areClean());
  EXPECT_THAT(claim(240), allSay("deadlock", "more registers"));
}

TEST(DependentLaunch, MustWaitBeforeGlobalMemory) {
  auto waitIn = [](const char *guard) {
    return reports({.body = concat(guard, " griddepcontrol.wait; st.global.b32 [%word], 0;"),
                    .threads = 64,
                    .isDependent = true});
  };
  EXPECT_THAT(waitIn(""), areClean());
  EXPECT_THAT(waitIn("@%early"), allSay("before griddepcontrol.wait", "thread 32"));
}

TEST(Exit, MustNotComeBeforeOthersAreDoneWithSharedMemory) {
  Job remote{.body = R"(barrier.cluster.arrive; barrier.cluster.wait; xor.b32 %r0, %k, 1;
mapa.shared::cluster.u32 %r0, %own, %r0; ld.shared::cluster.b32 %r0, [%r0];)",
             .blocks = 2,
             .cluster = 2};
  EXPECT_THAT(reports(remote), allSay("which has exited"));
  Map map{.extents = {128}, .box = {16}, .isOfOutput = true};
  EXPECT_THAT(
      reports(
          {.body =
               "@%first cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%map, {0}], [%s];",
           .map = map}),
      allSay("exits without waiting"));
}

TEST(Mbarrier, MustBeInitialized) {
  EXPECT_THAT(reports({await("%s")}), allSay("not initialised"));
  EXPECT_THAT(reports({makeMbarrier(0, 1) + "st.shared.b32 [%own], 7;" + await("%s")}),
              allSay("overwritten"));
}

} // namespace
} // namespace isaac::sim::test
