#include "Harness.h"

#include "Driver/Loader.h"
#include "Simulator/Simulator.h"

#include <bit>

namespace isaac::sim::test {
namespace {

constexpr unsigned seedCount = 8;

std::string moduleOf(const Job &job) {
  return concat(".version 8.4\n.target ", job.target, R"(
.address_size 64
.extern .shared .align 1024 .b8 memory[];
)",
                job.functions, R"(
.visible .entry test(.param .u64 input, .param .u64 output, .param .align 64 .b8 tensor[128])
)",
                job.directives, R"({
.reg .b64 %in, %out, %map, %word, %d<16>;
.reg .b32 %t, %k, %s, %own, %r<80>;
.reg .b16 %h<8>;
.reg .pred %first, %early, %p<8>;
ld.param.u64 %in, [input]; ld.param.u64 %out, [output];
mov.b64 %map, tensor; cvta.param.u64 %map, %map;
mov.u32 %t, %tid.x; mov.u32 %k, %ctaid.x; mov.u32 %s, memory;
setp.eq.u32 %first, %t, 0; setp.lt.u32 %early, %t, 32;
mad.lo.u32 %own, %k, )",
                job.threads, R"(, %t; mad.wide.u32 %word, %own, 4, %out;
mad.lo.u32 %own, %t, 4, %s;
)",
                job.body, "\nret;\n}\n");
}

size_t outputBytesOf(const Job &job) {
  return job.outputBytes ? job.outputBytes : size_t{4} * job.threads * job.blocks;
}

CUresult encode(const driver::Api &api, const Map &map, uint8_t *data, CUtensorMap &result) {
  auto swizzle = static_cast<CUtensorMapSwizzle>(std::bit_width(map.swizzleBytes / 32));
  cuuint64_t noStrides = 0;
  return api.tensorMapEncodeTiled(
      &result, map.type, map.extents.size(), data + map.offset, map.extents.data(),
      map.strides.empty() ? &noStrides : map.strides.data(), map.box.data(), map.steps.data(),
      CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_NONE,
      CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

CUresult launch(const driver::Api &api, CUmodule module, const Job &job, uint8_t *input,
                uint8_t *output) {
  CUfunction function = nullptr;
  if (CUresult code = api.moduleGetFunction(&function, module, "test"))
    return code;
  if (CUresult code = api.funcSetAttribute(
          function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, job.sharedBytes))
    return code;
  CUtensorMap map{};
  if (job.map)
    if (CUresult code = encode(api, *job.map, job.map->isOfOutput ? output : input, map))
      return code;

  std::array<CUlaunchAttribute, 2> attributes{};
  attributes[0].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  attributes[0].value.programmaticStreamSerializationAllowed = job.isDependent;
  attributes[1].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
  attributes[1].value.clusterDim = {job.cluster, 1, 1};
  CUlaunchConfig config{job.blocks,
                        1,
                        1,
                        job.threads,
                        1,
                        1,
                        job.sharedBytes,
                        nullptr,
                        attributes.data(),
                        job.cluster > 1 ? 2U : 1U};
  std::array<void *, 3> arguments = {&input, &output, &map};
  return api.launchKernelEx(&config, function, arguments.data(), nullptr);
}

struct RealGpu {
  RealGpu() : api(driver::loadCuda(absence)) {
    int major = 0;
    CUcontext context = nullptr;
    if (api &&
        (api->deviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0) ||
         major != 9 || api->devicePrimaryCtxRetain(&context, 0) || api->ctxPushCurrent(context))) {
      api.reset();
      absence.reason = "the GPU is not a Hopper";
    }
  }

  driver::LoadFailure absence;
  std::optional<driver::Api> api;
};

const RealGpu &realGpu() {
  static const RealGpu gpu;
  return gpu;
}

} // namespace

Outcome simulate(const Job &job, unsigned seed) {
  setenv("ISAAC_SIM_SEED", std::to_string(seed).c_str(), 1);
  const driver::Api api = kernelApi();
  Bytes input = job.input, output(outputBytesOf(job));
  std::array<driver::AccessibleRange, 2> ranges = {
      {{reinterpret_cast<uintptr_t>(input.data()), input.size(), false},
       {reinterpret_cast<uintptr_t>(output.data()), output.size(), true}}};
  api.setAccessibleRanges(ranges.data(), ranges.size());
  CUmodule module = nullptr;
  CUresult code = api.moduleLoadData(&module, moduleOf(job).c_str());
  if (!code) {
    code = launch(api, module, job, input.data(), output.data());
    api.moduleUnload(module);
  }
  return {code, code ? api.faultText() : "", output};
}

std::vector<std::string> reports(const Job &job) {
  std::vector<std::string> all(seedCount);
  for (unsigned seed = 0; seed < seedCount; ++seed)
    all[seed] = simulate(job, seed).report;
  return all;
}

std::string await(const std::string &address, const std::string &parity) {
  return concat("\n{ .reg .pred done;\nagain: mbarrier.try_wait.parity.shared.b64 done, [", address,
                "], ", parity, ";\n@!done bra again; }\n");
}

std::string makeMbarrier(unsigned offset, unsigned count) {
  return concat("\n@%first mbarrier.init.shared.b64 [%s+", offset, "], ", count,
                ";\nfence.mbarrier_init.release.cluster;\nbarrier.cluster.arrive.relaxed;\n"
                "barrier.cluster.wait;\n");
}

std::string loadBox(unsigned to, const std::string &coordinates) {
  return concat("\n@%first cp.async.bulk.tensor.", 1 + std::ranges::count(coordinates, ','),
                "d.shared::cluster.global.tile.mbarrier::complete_tx::bytes [%s+", to,
                "], [%map, {", coordinates, "}], [%s];\n");
}

void DeviceTest::SetUp() {
  if (GetParam() == Device::Gpu && !realGpu().api)
    GTEST_SKIP() << "needs a Hopper GPU: " << realGpu().absence.reason;
}

Bytes DeviceTest::runOnGpu(const Job &job) {
  const driver::Api &api = *realGpu().api;
  Bytes result(outputBytesOf(job));
  CUdeviceptr memory = 0;
  size_t inputSpace = (job.input.size() + 255) / 256 * 256;
  if (api.memAllocManaged(&memory, inputSpace + result.size(), CU_MEM_ATTACH_GLOBAL)) {
    ADD_FAILURE() << "the GPU has no memory, or an earlier kernel has faulted";
    return result;
  }
  auto *input = reinterpret_cast<uint8_t *>(memory), *output = input + inputSpace;
  std::ranges::copy(job.input, input);
  std::ranges::copy(result, output);
  CUmodule module = nullptr;
  CUresult code = api.moduleLoadData(&module, moduleOf(job).c_str());
  code = code ? code : launch(api, module, job, input, output);
  code = code ? code : api.streamSynchronize(nullptr);
  EXPECT_EQ(code, CUDA_SUCCESS) << job.body;
  if (!code)
    std::copy_n(output, result.size(), result.begin());
  api.moduleUnload(module);
  api.memFree(memory);
  return result;
}

Words DeviceTest::run(const Job &job) {
  Outcome outcome = simulate(job);
  EXPECT_EQ(outcome.report, "");
  Words words = reinterpret<uint32_t>(outcome.output);
  if (GetParam() == Device::Simulator) {
    EXPECT_EQ(simulate(job, 1).output, outcome.output) << "the result depends on the seed";
    return words;
  }
  Words real = reinterpret<uint32_t>(runOnGpu(job));
  auto [simulated, measured] = std::ranges::mismatch(words, real);
  if (simulated != words.end())
    ADD_FAILURE() << concat("word ", simulated - words.begin(), " is ", Hex{*simulated},
                            " on the simulator and ", Hex{*measured}, " on the GPU");
  return real;
}

} // namespace isaac::sim::test
