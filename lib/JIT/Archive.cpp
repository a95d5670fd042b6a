#include "isaac/Archive.h"

#include "Execution/Files.h"
#include "Execution/Serialize.h"
#include "JIT/KernelImpl.h"
#include "JIT/Memo.h"

using namespace isaac;
using namespace isaac::driver;
using detail::ArchiveContents;

ArchiveWriter::ArchiveWriter() : contents(std::make_shared<ArchiveContents>()) {}

void ArchiveWriter::add(const Kernel &kernel, List<Argument> arguments, List<TensorView> outputs,
                        const EmitOptions &options) {
  detail::KernelImpl &impl = *kernel.impl;
  const Signature &signature = impl.binder.signature;
  Binary binary = *impl.binaryFor(
      {impl.binder, impl.device, arguments, outputs, Request::Needs::Layouts}, options);

  auto entry = std::ranges::find(contents->kernels, signature.name,
                                 [](const auto &known) { return known.signature.name; });
  if (entry == contents->kernels.end())
    entry = contents->kernels.insert(entry, {signature, impl.fingerprint(), {}});
  if (entry->program != impl.fingerprint())
    throw ArgumentError("the archive already has another kernel named '" + signature.name + "'");
  std::erase_if(entry->binaries, [&](const Binary &old) {
    return old.problem == binary.problem && old.capability == binary.capability;
  });
  entry->binaries.push_back(std::move(binary));
}

void ArchiveWriter::write(const std::filesystem::path &file) const {
  replaceFile(file, serialize(*contents));
}

namespace {

/// A kernel whose variants were all compiled ahead of time.
class ArchivedKernel final : public detail::KernelImpl {
public:
  ArchivedKernel(ArchiveContents::Entry entry, Device device)
      : KernelImpl(std::move(entry.signature), device), program(std::move(entry.program)) {
    // The most specialised come first, since the first that fits is used.
    std::ranges::sort(entry.binaries, {}, [](const Binary &binary) {
      double values = 1;
      for (const auto &[name, value] : binary.problem.symbols)
        values *=
            static_cast<double>(value.max - value.min) / static_cast<double>(value.divisor) + 1;
      return std::pair(values, binary.problem.tensors.size());
    });
    for (Binary &binary : entry.binaries)
      binaries.push_back(std::make_shared<const Binary>(std::move(binary)));
  }

  std::string fingerprint() const override { return program; }

  std::shared_ptr<const Binary> binaryFor(const Request &request,
                                          const EmitOptions &options) override {
    if (device != Device::Cuda || !Driver::tryCuda())
      return binaries[choose(request.binding, nullptr, options.schedule)];
    Queue queue = request.placement.enter(CU_STREAM_PER_THREAD);
    return binaries[choose(request.binding, &queue.context(), options.schedule)];
  }

private:
  std::shared_ptr<const Runnable> prepare(const Binding &binding, const Queue *queue,
                                          std::string_view schedule) override {
    size_t index = choose(binding, device == Device::Cuda ? &queue->context() : nullptr, schedule);
    return variants.get(std::to_string(queue->context().id) + " " + std::to_string(index), [&] {
      return std::make_shared<const Executable>(binder.signature, *binaries[index], *queue);
    });
  }

  /// Without a context it takes code for any GPU.
  size_t choose(const Binding &binding, Context *context, std::string_view schedule) const {
    int capability = context ? context->driver.describe(context->gpu).computeCapability : 0;
    std::string known;
    for (size_t i = 0; i < binaries.size(); ++i) {
      const Binary &binary = *binaries[i];
      // A cubin runs on the later minor versions of its major one.
      bool runs = capability == 0 ||
                  (binary.capability / 10 == capability / 10 && binary.capability <= capability);
      int cluster = 1;
      for (const Plan::Step &step : binary.plan.steps)
        cluster = std::max(cluster, static_cast<int>(step.clusterSize));
      bool fits = !context || cluster == 1 || cluster <= context->share().maxClusterSize;
      if (runs && fits && admits(binary.problem, binding) &&
          (schedule.empty() || schedule == binary.schedule))
        return i;
      known += "\n  " + binary.problem.str() + " on sm_" + std::to_string(binary.capability);
      if (!fits)
        known += ", whose clusters of " + std::to_string(cluster) + " blocks are too large here";
    }
    binder.fail("nothing was compiled ahead of time for " + exactProblem(binding).str() +
                (capability ? " on sm_" + std::to_string(capability) : "") +
                (schedule.empty() ? "" : " with that schedule") + "; there is code for" + known);
  }

  std::string program;
  std::vector<std::shared_ptr<const Binary>> binaries;
  Memo<Runnable> variants{SIZE_MAX};
};

} // namespace

static ArchiveContents readContents(const std::filesystem::path &file) {
  if (std::error_code ignored; exists(file, ignored) && !is_regular_file(file, ignored))
    throw Error("can't read " + file.string() + ": it isn't a file");
  std::string bytes = readFile(file);
  try {
    return readArchive(bytes);
  } catch (const Error &error) {
    throw Error(file.string() + " " + error.what());
  }
}

std::vector<ArchivedVariant> isaac::listArchive(const std::filesystem::path &file) {
  std::vector<ArchivedVariant> variants;
  for (const ArchiveContents::Entry &entry : readContents(file).kernels)
    for (const Binary &binary : entry.binaries)
      variants.push_back({entry.signature.name, binary.problem.str(), binary.capability,
                          binary.plan.steps.size()});
  return variants;
}

Kernel isaac::load(const std::filesystem::path &file, const LoadOptions &options) {
  if (options.device == Device::Cpu)
    throw ArgumentError("kernels that were compiled ahead of time run on 'cuda' or 'sim'");
  ArchiveContents contents = readContents(file);
  std::vector<std::string> names;
  names.reserve(contents.kernels.size());
  for (const ArchiveContents::Entry &entry : contents.kernels)
    names.push_back(entry.signature.name);
  ArchiveContents::Entry &entry = contents.kernels[pickKernel(names, options.name, file.string())];
  return Kernel(std::make_shared<ArchivedKernel>(
      std::move(entry), options.device == Device::Sim ? Device::Sim : Device::Cuda));
}
