#include "Commands/Roofline.h"

#include "Compiler/Compiler.h"

#include <algorithm>

namespace isaac::commands {

double Work::totalOperations() const {
  double total = 0;
  for (auto [unit, count] : operations)
    total += count;
  return total;
}

Work countWork(const Job &job, const CallData &data) {
  if (job.isDialect) {
    Work work = {.bytes = data.bytesMoved()};
    for (const LaunchReport &launch : job.kernel.plan(data.arguments(), data.outputs()).launches)
      work.operations[Unit::Scalar] += launch.operations;
    return work;
  }
  const std::string &name = job.kernel.info().name;
  Kernel fixed = compile(*job.source, {.name = name, .device = Device::Cpu, .useCache = false});
  auto withoutData = [](TensorView view) {
    return TensorView(nullptr, view.type, {view.shape.data(), view.rank}, {}, {MemoryKind::Host});
  };
  std::vector<Argument> arguments = data.arguments();
  for (Argument &argument : arguments)
    if (auto *view = std::get_if<TensorView>(&argument.value))
      *view = withoutData(*view);
  std::string error;
  std::optional<Problem> problem = Problem::parse(fixed.problem(arguments), error);
  if (!problem)
    throw Error(error);
  std::vector<Program> programs = parsePrograms(*job.source, "");
  auto program =
      std::ranges::find_if(programs, [&](const Program &p) { return p.signature.name == name; });
  return {countOperations(*program, *problem), data.bytesMoved()};
}

/// Dense operations of one multiprocessor in one cycle, in the order of Unit. An f32 product is
/// taken as FMA or as six 16-bit products, whichever is faster.
static std::optional<std::array<double, 6>> peaksOf(int capability) {
  switch (capability) {
  case 80:
    return {{128, 4096, 2048, 1024, 2048.0 / 6, 128}};
  case 86:
  case 89:
    return {{256, 2048, 1024, 512, 256, 4}};
  case 90:
    return {{256, 8192, 4096, 2048, 4096.0 / 6, 256}};
  default:
    return std::nullopt;
  }
}

std::optional<double> rooflineMicroseconds(const Work &work, const GpuInfo &gpu) {
  auto peaks = peaksOf(gpu.computeCapability);
  if (!peaks || gpu.clockGHz <= 0 || gpu.memoryGBPerSecond <= 0)
    return std::nullopt;
  double nanoseconds = work.bytes / gpu.memoryGBPerSecond;
  for (auto [unit, count] : work.operations) {
    double perNanosecond = (*peaks)[static_cast<size_t>(unit)] * gpu.multiprocessors * gpu.clockGHz;
    nanoseconds = std::max(nanoseconds, count / perNanosecond);
  }
  return nanoseconds / 1e3;
}

std::optional<Speed> measureSpeed(const Job &job, const CallData &data,
                                  const CallOptions &options) {
  if (job.kernel.device() == Device::Sim || !job.source)
    return std::nullopt;
  double microseconds = job.kernel.time(data.arguments(), data.outputs(), options);
  if (microseconds <= 0)
    return Speed{};
  Work work = countWork(job, data);
  Speed speed = {microseconds, work.totalOperations() / microseconds / 1e6,
                 work.bytes / microseconds / 1e3};
  if (job.kernel.device() == Device::Cuda && !job.isDialect)
    if (std::optional<double> floor = rooflineMicroseconds(work, gpuInfo()))
      speed.shareOfRoofline = *floor / microseconds;
  return speed;
}

} // namespace isaac::commands
