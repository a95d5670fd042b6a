#include "Harness.h"

#include "Simulator/Simulator.h"

namespace isaac::sim::test {
namespace {

using testing::HasSubstr;

void expectRefused(const Job &job, CUresult code, const char *reason) {
  Outcome outcome = simulate(job);
  EXPECT_EQ(outcome.code, code) << reason;
  EXPECT_THAT(outcome.report, HasSubstr(reason));
}

TEST(Module, RefusesByName) {
  auto refused = [](const char *body, const char *reason) {
    expectRefused({body}, CUDA_ERROR_INVALID_PTX, reason);
  };
  refused("atom.global.exch.b32 %r0, [%out], 1;",
          "line 18: the simulator does not support 'atom.global.exch.b32'");
  refused("prmt.b32.b4e %r0, %r0, %r0, %r0;", "'.b4e' in 'prmt.b32.b4e'");
  refused("mov.u32 %r0, %clock;", "'%clock'");
  refused("add.s32 %r0, %r0;", "'add.s32' with these 2 operands");
  refused("add.s32 %r0, %r0, %r0, %r0;", "'add.s32' with these 4 operands");
  refused("mov.u32 %r0, nothing;", "'nothing' is not declared");
  refused("bra nowhere;", "no label");
  refused("mov.u32 %r0 1;", "expected ';'");
  refused("{", "ends early");
  refused(".shared .b8 big[49153]; st.shared.b8 [big], 0;", "static shared memory");
}

TEST(Launch, HasTheDriversLimits) {
  expectRefused({.blocks = 0}, CUDA_ERROR_INVALID_VALUE, "grid of 0x1x1");
  expectRefused({.threads = 1025}, CUDA_ERROR_INVALID_VALUE, "block of 1025x1x1");
  expectRefused({.directives = ".reqntid 64"}, CUDA_ERROR_INVALID_VALUE, ".reqntid");
  expectRefused({.sharedBytes = (227 << 10) + 1}, CUDA_ERROR_INVALID_VALUE, "dynamic shared");
  expectRefused({.blocks = 3, .cluster = 2}, CUDA_ERROR_INVALID_CLUSTER_SIZE, "does not divide");
  expectRefused({.blocks = 16, .cluster = 16}, CUDA_ERROR_INVALID_CLUSTER_SIZE, "from 1 to 8");
}

TEST(Launch, NeedsAttributesForLargeSharedMemoryAndClusters) {
  driver::Api api = kernelApi();
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  ASSERT_FALSE(api.moduleLoadData(&module, ".target sm_90 .entry f() .reqnctapercluster 16 { }"));
  EXPECT_EQ(api.moduleGetFunction(&function, module, "g"), CUDA_ERROR_NOT_FOUND);
  ASSERT_FALSE(api.moduleGetFunction(&function, module, "f"));
  CUlaunchConfig config{16, 1, 1, 1, 1, 1, 1 << 16};
  EXPECT_EQ(api.launchKernelEx(&config, function, nullptr, nullptr),
            CUDA_ERROR_INVALID_CLUSTER_SIZE);
  api.funcSetAttribute(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
  EXPECT_EQ(api.launchKernelEx(&config, function, nullptr, nullptr), CUDA_ERROR_INVALID_VALUE);
  api.funcSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 1 << 16);
  EXPECT_EQ(api.launchKernelEx(&config, function, nullptr, nullptr), CUDA_SUCCESS);
  api.moduleUnload(module);
}

TEST(TensorMap, HasTheDriversLimits) {
  auto refused = [](const Map &map, const char *reason) {
    expectRefused({.map = map}, CUDA_ERROR_INVALID_VALUE, reason);
  };
  refused({.extents = {64}, .box = {16}, .offset = 8}, "address");
  refused({.extents = {0}, .box = {16}}, "extent 0");
  refused({.extents = {16, 2}, .strides = {24}, .box = {16, 1}}, "stride 24");
  refused({.extents = {64}, .box = {272}}, "box extent 272");
  refused({.extents = {64}, .box = {24}}, "not a multiple of 16");
  refused({.extents = {64}, .box = {64}, .swizzleBytes = 32}, "wider than the swizzle");
  refused({.extents = {64}, .box = {16}, .steps = {9}}, "element stride 9");
  refused(
      {.extents = {16, 1, 1, 1, 1, 1}, .strides = {16, 16, 16, 16, 16}, .box = {16, 1, 1, 1, 1, 1}},
      "rank 6");
}

TEST(Gpu, CanBeAnA100) {
  setenv("ISAAC_SIM_GPU", "sm_80", 1);
  EXPECT_EQ(simulate({.target = "sm_80"}).report, "");
  expectRefused({}, CUDA_ERROR_NO_BINARY_FOR_GPU, "sm_90a does not run on sm_80");
  expectRefused({.body = "elect.sync _|%p0, -1;", .target = "sm_80"}, CUDA_ERROR_INVALID_PTX,
                "needs sm_90");
  expectRefused({.sharedBytes = 164 << 10, .target = "sm_80"}, CUDA_ERROR_INVALID_VALUE, "shared");
  expectRefused({.blocks = 2, .cluster = 2, .target = "sm_80"}, CUDA_ERROR_INVALID_CLUSTER_SIZE,
                "from 1 to 1");
  setenv("ISAAC_SIM_GPU", "voodoo", 1);
  expectRefused({}, CUDA_ERROR_INVALID_DEVICE, "'voodoo'");
  unsetenv("ISAAC_SIM_GPU");
}

} // namespace
} // namespace isaac::sim::test
