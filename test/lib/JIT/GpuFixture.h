#ifndef ISAAC_TEST_LIB_JIT_GPUFIXTURE_H
#define ISAAC_TEST_LIB_JIT_GPUFIXTURE_H

#include "Driver/Loader.h"
#include "test/lib/JIT/Fixtures.h"

namespace isaac::test {

/// The driver, as a program that uses CUDA itself would call it.
inline const driver::Api &cuda() {
  static driver::LoadFailure failure;
  static const driver::Api api = driver::loadCuda(failure).value_or(driver::Api());
  return api;
}

class GpuTest : public FolderTest {
protected:
  void SetUp() override {
    if (gpuCount() == 0)
      GTEST_SKIP() << "needs a GPU";
  }

  static bool isMock() { return gpuInfo().name == "sim"; }

  static Buffer<float> upload(const std::vector<float> &values,
                              MemoryKind kind = MemoryKind::Device) {
    Buffer<float> buffer(values.size(), kind);
    buffer.copyFrom(values);
    return buffer;
  }

  template <typename T>
  static std::vector<T> download(const Buffer<T> &buffer, StreamHandle stream = nullptr) {
    std::vector<T> values(buffer.size());
    buffer.copyTo(values, stream);
    return values;
  }
};

class CurrentContext {
public:
  CurrentContext() {
    EXPECT_EQ(cuda().devicePrimaryCtxRetain(&context, 0), CUDA_SUCCESS);
    EXPECT_EQ(cuda().ctxPushCurrent(context), CUDA_SUCCESS);
  }
  CurrentContext(const CurrentContext &) = delete;
  ~CurrentContext() { cuda().ctxPopCurrent(&context); }

private:
  CUcontext context = nullptr;
};

/// A graph captured in global mode, the strictest, as PyTorch captures.
class CapturedGraph {
public:
  CapturedGraph(StreamHandle stream, const std::function<void()> &enqueue) {
    CurrentContext context;
    EXPECT_EQ(cuda().streamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
    EXPECT_NO_THROW(enqueue());
    CUgraph graph = nullptr;
    EXPECT_EQ(cuda().streamEndCapture(stream, &graph), CUDA_SUCCESS);
    if (!graph)
      throw Error("the capture was ruined");
    EXPECT_EQ(cuda().graphInstantiateWithFlags(&instance, graph, 0), CUDA_SUCCESS);
    cuda().graphDestroy(graph);
  }
  CapturedGraph(const CapturedGraph &) = delete;
  ~CapturedGraph() {
    CurrentContext context;
    cuda().graphExecDestroy(instance);
  }

  void replay(StreamHandle stream) const {
    CurrentContext context;
    EXPECT_EQ(cuda().graphLaunch(instance, stream), CUDA_SUCCESS);
  }

private:
  CUgraphExec instance = nullptr;
};

} // namespace isaac::test

#endif // ISAAC_TEST_LIB_JIT_GPUFIXTURE_H
