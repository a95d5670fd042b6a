#include "Target/Assembler.h"
#include "Target/Gpu.h"

#include <gmock/gmock.h>

using namespace isaac;
using testing::HasSubstr;

namespace {

std::string archOf(const std::optional<Gpu> &gpu) { return gpu ? gpu->name() : "none"; }

TEST(Gpu, NamesRoundTrip) {
  for (const Gpu &gpu : knownGpus())
    EXPECT_EQ(archOf(findGpu(gpu.name())), gpu.arch);
  EXPECT_EQ(archOf(findGpu("sm_90a:114")), "sm_90a:114");
  EXPECT_EQ(archOf(findGpu("sm_90a:132")), "sm_90a");
  EXPECT_EQ(archOf(findGpu("sm_90a:132:16")), "sm_90a");
  EXPECT_EQ(archOf(findGpu("sm_90a:132:8")), "sm_90a:132:8");
  EXPECT_EQ(archOf(findGpu("sm_90a:132:16:3352:50")), "sm_90a");
  EXPECT_EQ(archOf(findGpu("sm_90a:114:16:2039:50")), "sm_90a:114:16:2039");
  EXPECT_EQ(archOf(findGpu("sm_90a:132:16:4814:60")), "sm_90a:132:16:4814:60");
}

TEST(Gpu, RefusesOtherNames) {
  for (const char *name :
       {"", "sm_75", "sm_90a:", "sm_90a:0", "sm_90a:12x", "sm_90a:99999999999",
        "sm_90a:8:", "sm_90a:8:17", "sm_80:8:2", "sm_90a:8:8:0", "sm_90a:8:8:8:8:8"})
    EXPECT_EQ(archOf(findGpu(name)), "none") << name;
  EXPECT_THAT(describeUnknownGpu("sm_75"), HasSubstr("sm_80"));
}

TEST(Gpu, PicksCodeThatTheDeviceRuns) {
  EXPECT_EQ(archOf(findGpu(8, 0)), "sm_80");
  EXPECT_EQ(archOf(findGpu(8, 9)), "sm_89");
  EXPECT_EQ(archOf(findGpu(9, 0)), "sm_90a");
  EXPECT_EQ(archOf(findGpu(10, 3)), "sm_100");
  EXPECT_EQ(archOf(findGpu(9, 1)), "sm_86");
  EXPECT_EQ(archOf(findGpu(14, 0)), "sm_86");
  EXPECT_EQ(archOf(findGpu(7, 5)), "none");
}

TEST(Assembler, ReadsTheLog) {
  AssemblerReport report = AssemblerReport::parse(
      "ptxas info    : (C7510) Potential Performance Loss: wgmma.mma_async is serialized\n"
      "    24 bytes stack frame, 20 bytes spill stores, 28 bytes spill loads\n"
      "ptxas info    : Used 168 registers, used 16 barriers\n"
      "    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads\n"
      "ptxas info    : Used 32 registers, used 0 barriers\n");
  EXPECT_EQ(report.registers, 168);
  EXPECT_EQ(report.spilledBytes, 20);
  EXPECT_THAT(report.performanceNotes, testing::ElementsAre(HasSubstr("C7510")));
}

std::optional<Assembly> assembleBody(const std::string &body, const std::stop_token &stop = {}) {
  return runAssembler(".version 8.7\n.target sm_90a\n.address_size 64\n"
                      ".visible .entry f() .reqntid 384 .minnctapersm 1 {" +
                          body + "}",
                      defaultGpu(), stop);
}

TEST(Assembler, EndsWhenStopped) {
  std::string body = ".reg .f32 x;";
  for (int line = 0; line < 20000; ++line)
    body += "sin.approx.f32 x, x;";
  std::stop_source stop;
  stop.request_stop();
  std::optional<Assembly> assembly = assembleBody(body + "ret;", stop.get_token());
  if (!assembly)
    GTEST_SKIP() << "no ptxas";
  EXPECT_EQ(assembly->cubin + assembly->log, "");
}

TEST(Assembler, HonoursSetmaxnreg) {
  std::optional<Assembly> assembly = assembleBody("setmaxnreg.dec.sync.aligned.u32 40; ret;");
  if (!assembly)
    GTEST_SKIP() << "no ptxas";
  EXPECT_THAT(assembly->cubin, testing::StartsWith("\177ELF"));
  EXPECT_GT(assembly->report.registers, 0);
  EXPECT_THAT(assembly->report.performanceNotes, testing::IsEmpty());
}

TEST(Assembler, SaysWhyItRefuses) {
  std::optional<Assembly> assembly = assembleBody("frobnicate;");
  if (!assembly)
    GTEST_SKIP() << "no ptxas";
  EXPECT_EQ(assembly->cubin, "");
  EXPECT_THAT(assembly->log, HasSubstr("frobnicate"));
}

} // namespace
