// `isaac list` and `isaac cache`.
#include "Commands/CallData.h"
#include "Commands/Commands.h"
#include "Commands/Files.h"
#include "Execution/Serialize.h"
#include "Tuner/Tables.h"
#include "isaac/Archive.h"
#include "isaac/Cache.h"
#include "isaac/Library.h"

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/FormatVariadic.h>

namespace isaac::commands {

static void printFit(const Job &job) {
  CallData data(job);
  size_t bytes = job.kernel.workspaceBytes(data.arguments(), data.outputs());
  llvm::outs() << "can run " << toText(job.bindings) << ", with " << bytes
               << " bytes of workspace\n";
  for (const CallData::Tensor &tensor : data.tensors())
    llvm::outs() << "  " << tensor.declaration() << '\n';
}

static void printVariants(const std::string &archive) {
  std::string kernel;
  for (const ArchivedVariant &variant : listArchive(archive)) {
    if (std::exchange(kernel, variant.kernel) != variant.kernel)
      llvm::outs() << signatureOf(load(archive, {kernel}).info()) << '\n';
    llvm::outs() << llvm::formatv("  {0} on sm_{1}, in {2} launch{3}\n", variant.problem,
                                  variant.computeCapability, variant.launches,
                                  variant.launches == 1 ? "" : "es");
  }
}

bool list(const std::vector<std::string> &words) {
  Library library({.device = gpuCount() ? Device::Cuda : Device::Sim});
  std::vector<std::string> names;
  std::vector<std::string> bindings;
  size_t archives = 0;
  for (const std::string &word : words) {
    if (llvm::is_contained(word, '=')) {
      bindings.push_back(word);
    } else if (!llvm::is_contained(word, '.') && !llvm::sys::fs::is_regular_file(word)) {
      names.push_back(word);
    } else if (std::string contents = readFile(word); hasHeader(contents)) {
      printVariants(word);
      ++archives;
    } else {
      library.append(contents, word);
    }
  }
  if (names.empty() && !bindings.empty())
    throw UsageError("name the kernel that the bindings are for");

  if (names.empty() && (archives == 0 || archives < words.size()))
    for (const Operation &operation : library.operations())
      llvm::outs() << llvm::formatv("{0,-20} {1}\n", operation.name, operation.description);
  for (const std::string &name : names) {
    Kernel kernel = library[name];
    Operation operation = library.find(name).value_or(Operation());
    llvm::outs() << signatureOf(kernel.info()) << '\n' << operation.description << '\n';
    if (!bindings.empty())
      printFit({kernel, operation.source, parseBindings(bindings)});
  }
  return true;
}

static void printContents(const Cache &store) {
  std::vector<TuningRecord> records = store.list();
  for (const TuningRecord &record : records)
    llvm::outs() << llvm::formatv("{0} {1} on {2}: {3:F2} us\n  {4}\n", record.kernel,
                                  record.problem, record.gpu, record.microseconds, record.schedule);
  Cache::Usage usage = store.usage();
  llvm::outs() << llvm::formatv(
      "{0} tuning results and {1} binaries ({2:F1} MB) in {3}\n", records.size(), usage.binaries,
      static_cast<double>(usage.bytes) / 1e6, defaultCacheDirectory().string());
}

static void merge(const Cache &store, const std::string &file) {
  std::string exported = readFile(file);
  try {
    size_t taken = store.merge(exported);
    llvm::outs() << "took " << taken << " tuning results from " << file << '\n';
  } catch (const Error &error) {
    throw Error("can't merge " + file + ": " + error.what());
  }
}

bool cache(const std::vector<std::string> &words, bool all) {
  Cache store;
  std::string action = words.empty() ? "" : words.front();
  if (action == "list" && words.size() == 1) {
    printContents(store);
  } else if (action == "export" && words.size() <= 2) {
    std::string file = words.size() == 2 ? words.back() : "-";
    refuseToOverwrite(file, {defaultCacheDirectory() / resultsFile.name});
    writeFile(file, store.exportResults());
  } else if (action == "merge" && words.size() >= 2) {
    for (const std::string &file : llvm::drop_begin(words))
      merge(store, file);
  } else if (action == "clear" && words.size() == 1) {
    store.clearBinaries();
    if (all)
      store.clearResults();
    llvm::outs() << (all ? "cleared the binaries and the tuning results\n"
                         : "cleared the binaries; --all clears the tuning results too\n");
  } else {
    throw UsageError("expected: isaac cache list | export [FILE] | merge FILE... | clear [--all]");
  }
  return true;
}

} // namespace isaac::commands
