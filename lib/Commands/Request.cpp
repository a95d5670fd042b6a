#include "Commands/Request.h"

#include "Commands/Files.h"
#include "Commands/ProblemFile.h"
#include "Compiler/Compiler.h"
#include "Execution/Serialize.h"
#include "isaac/Archive.h"
#include "isaac/Library.h"

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/raw_ostream.h>

#include <map>

namespace isaac::commands {

using llvm::StringRef;

std::string Job::title() const {
  return kernel.info().name + (bindings.empty() ? "" : " ") + toText(bindings);
}

std::vector<Job> Request::jobs() const {
  CompileOptions options = compile;
  options.fileName = file;
  std::shared_ptr<const std::string> source;
  if (!llvm::sys::fs::is_regular_file(file))
    if (std::optional<Operation> stock = Library().find(file)) {
      source = stock->source;
      options.fileName = stock->fileName;
      options.name = compile.name.empty() ? stock->name : compile.name;
    }
  if (!source && file != "-" && !StringRef(file).contains('.') && !llvm::sys::fs::exists(file))
    throw Error("'" + file + "' is neither a file nor a stock kernel; 'isaac list' shows those");
  if (!source)
    source = std::make_shared<const std::string>(readFile(file));
  if (hasHeader(*source))
    source = nullptr;

  std::string usualName = options.name;
  std::map<std::string, Kernel> kernels;
  std::vector<Job> all;
  for (Bindings &line : problemFile.empty() ? std::vector<Bindings>{bindings}
                                            : readProblemFile(problemFile, bindings)) {
    // `kernel` is a keyword, so no parameter can have that name.
    const Binding *name = findBinding(line, "kernel");
    options.name = name ? name->value : usualName;
    std::erase_if(line, [](const Binding &binding) { return binding.name == "kernel"; });
    if (!kernels.contains(options.name)) {
      Kernel own =
          source ? isaac::compile(*source, options) : load(file, {options.name, options.device});
      kernels.emplace(options.name, gradient ? own.gradient(*gradient) : own);
    }
    const Kernel &kernel = kernels.at(options.name);
    auto text = gradient ? std::make_shared<const std::string>(kernel.source()) : source;
    for (Bindings &problem : expand(line, kernel.info()))
      all.push_back(
          {kernel, text, std::move(problem), !gradient && isDialectFile(options.fileName)});
  }
  return all;
}

Job Request::onlyJob() const {
  std::vector<Job> all = jobs();
  if (all.size() != 1)
    throw UsageError("this takes one problem, not " + std::to_string(all.size()) +
                     "; lists and ranges are for bench, tune and --emit archive");
  return all.front();
}

std::vector<std::string> Request::inputFiles(const std::vector<Job> &jobs) const {
  std::vector<std::string> files = {file, problemFile};
  for (const Job &job : jobs)
    for (const Binding &binding : job.bindings)
      if (findTensor(job.kernel.info(), binding.name))
        files.push_back(binding.value);
  return files;
}

std::string describe(Device device) {
  return device == Device::Cuda ? gpuInfo().name : std::string(nameOf(device));
}

void report(const std::exception &error, const std::string &context) {
  llvm::outs().flush();
  StringRef message = error.what();
  if (dynamic_cast<const std::bad_alloc *>(&error))
    message = "out of memory";
  if (!context.empty() || !message.split('\n').first.contains("error: "))
    llvm::errs() << "isaac: error: " << context << (context.empty() ? "" : ": ");
  llvm::errs() << message.rtrim() << '\n';
}

} // namespace isaac::commands
