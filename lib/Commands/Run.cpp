// `isaac run` and `isaac compile`.
#include "Commands/Commands.h"
#include "Commands/Files.h"
#include "Commands/Roofline.h"
#include "Commands/Tune.h"
#include "isaac/Archive.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/FormatVariadic.h>

namespace isaac::commands {

static void printSpeed(const Speed &speed) {
  llvm::outs() << llvm::formatv("speed: {0:F2} us", speed.microseconds);
  if (speed.teraOperationsPerSecond > 0)
    llvm::outs() << llvm::format(", %.4g TFLOP/s", speed.teraOperationsPerSecond);
  llvm::outs() << llvm::format(", %.4g GB/s", speed.gigabytesPerSecond);
  if (speed.shareOfRoofline)
    llvm::outs() << llvm::formatv(", {0:P0} of the roofline", *speed.shareOfRoofline);
  llvm::outs() << '\n';
}

/// Results that are saved mustn't come from random values where the user meant to give real ones.
static void refuseForgottenTensors(const Job &job, const CallData &data) {
  std::vector<std::string> random = data.randomInputs();
  auto forgotten = llvm::find_if(
      random, [&](const std::string &name) { return !findBinding(job.bindings, name); });
  if (data.readsFiles() && forgotten != random.end())
    throw ArgumentError(llvm::formatv("'{0}' has no file, so the saved results would come from "
                                      "random values; give {0}=FILE.npy, or {0}=random",
                                      *forgotten)
                            .str());
}

bool run(const Request &request, const RunOptions &options) {
  Job job = request.onlyJob();
  const Kernel &kernel = job.kernel;
  CallData data(job);
  if (!options.outputFolder.empty()) {
    refuseForgottenTensors(job, data);
    if (std::error_code error = llvm::sys::fs::create_directories(options.outputFolder))
      throw Error("can't create " + options.outputFolder + ": " + error.message());
  }
  data.allocate();
  std::vector<Argument> arguments = data.arguments();
  std::vector<TensorView> outputs = data.outputs();
  CallOptions call = {.schedule = request.schedule};

  llvm::outs() << job.title() << " on " << describe(kernel.device()) << '\n';
  if (std::vector<std::string> random = data.randomInputs(); !random.empty())
    llvm::outs() << "random: " << llvm::join(random, ", ") << '\n';
  if (options.tune && kernel.device() != Device::Cpu) {
    TuneResult result = tuneWithProgress(job, data, request.tune);
    llvm::outs() << "tuning: " << summarize(result) << '\n';
  }
  if (request.explain)
    llvm::outs() << kernel.emit(Artifact::Remarks, arguments, outputs, {request.schedule});

  // These come first because the real call changes the inout tensors.
  CheckResult check = options.check ? kernel.check(arguments, outputs, call) : CheckResult();
  std::optional<Speed> speed = measureSpeed(job, data, call);
  kernel(arguments, outputs, call);
  if (kernel.device() == Device::Cuda)
    synchronize();

  for (const CallData::Tensor &tensor : data.tensors()) {
    if (!tensor.isWritten())
      continue;
    std::string path;
    if (!options.outputFolder.empty()) {
      path = std::filesystem::path(options.outputFolder) / (tensor.parameter->name + ".npy");
      writeNpy(path, data.download(tensor));
    }
    llvm::outs() << tensor.declaration() << (path.empty() ? "" : " in ") << path << '\n';
  }
  if (speed)
    printSpeed(*speed);
  if (!check.passed)
    throw Error("check failed: " + check.message);
  if (options.check)
    llvm::outs() << llvm::format("check passed: relative error %.1e", check.relativeError)
                 << " against the cpu device, over " << check.compared << " of " << check.elements
                 << " elements\n";
  return true;
}

static void writeArchive(const Request &request, const std::string &file, const EmitOptions &emit) {
  if (file == "-")
    throw UsageError("--emit archive needs -o FILE");
  ArchiveWriter archive;
  std::vector<Job> jobs = request.jobs();
  refuseToOverwrite(file, request.inputFiles(jobs));
  for (const Job &job : jobs) {
    CallData data(job);
    archive.add(job.kernel, data.arguments(), data.outputs(), emit);
  }
  archive.write(file);
}

bool compile(const Request &request, const CompileCommandOptions &options) {
  EmitOptions emit = {request.schedule, options.arch};
  if (options.emit == Emit::Archive) {
    writeArchive(request, options.outputFile, emit);
    return true;
  }
  if (options.emit == Emit::Cubin && options.outputFile == "-" && llvm::outs().is_displayed())
    throw UsageError("a cubin is not for the terminal; give -o FILE");

  Job job = request.onlyJob();
  refuseToOverwrite(options.outputFile, request.inputFiles({job}));
  if (options.emit == Emit::Source) {
    writeFile(options.outputFile, job.kernel.source());
    return true;
  }
  CallData data(job);
  auto produce = [&](Artifact artifact) {
    return job.kernel.emit(artifact, data.arguments(), data.outputs(), emit);
  };
  if (request.explain)
    llvm::errs() << produce(Artifact::Remarks);
  if (options.emit == Emit::Schedule) {
    writeFile(options.outputFile,
              job.kernel.plan(data.arguments(), data.outputs(), emit).schedule + "\n");
    return true;
  }
  constexpr std::array artifacts = {Artifact::Mlir, Artifact::Ptx, Artifact::Cubin};
  writeFile(options.outputFile, produce(artifacts[static_cast<size_t>(options.emit)]));
  return true;
}

} // namespace isaac::commands
