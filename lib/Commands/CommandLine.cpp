#include "Commands/CommandLine.h"

#include "Commands/Commands.h"

#include <llvm/Support/CommandLine.h>

namespace isaac::commands {

namespace cl = llvm::cl;

namespace {
/// Options register themselves with LLVM, so they exist only while the command runs.
struct Options {
  cl::SubCommand run{"run", "Run a kernel once, and print its speed"};
  cl::SubCommand tune{"tune", "Find and store the fastest schedule of each problem"};
  cl::SubCommand compile{"compile", "Write a kernel's IR, PTX, cubin or ahead-of-time archive"};
  cl::SubCommand bench{"bench", "Check and time a kernel over ranges of sizes"};
  cl::SubCommand list{"list", "Show the stock kernels, or whether one can run a problem"};
  cl::SubCommand cache{"cache", "List, export, merge or clear the cache"};
  cl::SubCommandGroup onKernel{&run, &tune, &compile, &bench};
  cl::SubCommandGroup running{&run, &tune, &bench};

  cl::opt<std::string> file{cl::Positional, cl::Required, cl::desc("<FILE or stock kernel>"),
                            cl::sub(onKernel)};
  cl::list<std::string> bindings{cl::Positional, cl::desc("[NAME=VALUE]..."), cl::sub(onKernel)};
  cl::opt<std::string> kernel{"kernel", cl::desc("Which of the file's kernels"),
                              cl::value_desc("NAME"), cl::sub(onKernel)};
  cl::list<std::string> dynamic{"dynamic", cl::desc("Pass this extent at launch"),
                                cl::value_desc("NAME[=MIN:MAX[:MULTIPLE]]"), cl::sub(onKernel)};
  cl::list<std::string> gradient{"gradient",
                                 cl::desc("Take the kernel's gradient, by these inputs"),
                                 cl::value_desc("NAME,..."),
                                 cl::ValueOptional,
                                 cl::CommaSeparated,
                                 cl::sub(onKernel)};
  cl::opt<std::string> problems{"problems",
                                cl::desc("A file with a problem's bindings on each line"),
                                cl::value_desc("FILE"),
                                cl::sub(tune),
                                cl::sub(compile),
                                cl::sub(bench)};
  cl::opt<std::string> schedule{"schedule",   cl::desc("Pin a schedule"), cl::value_desc("TEXT"),
                                cl::sub(run), cl::sub(compile),           cl::sub(bench)};
  cl::opt<bool> explain{"explain", cl::desc("Print what the compiler chose, and why"), cl::sub(run),
                        cl::sub(tune), cl::sub(compile)};
  cl::opt<Device> device{
      "device", cl::desc("Where to run"), cl::init(Device::Auto), cl::sub(running),
      cl::values(clEnumValN(Device::Cuda, "cuda", "The GPU (the default)"),
                 clEnumValN(Device::Sim, "sim", "The GPU's code, simulated and checked"),
                 clEnumValN(Device::Cpu, "cpu", "The reference, in plain loops"))};
  cl::opt<double> budget{"budget", cl::desc("Time for tuning each problem"),
                         cl::value_desc("SECONDS"), cl::sub(running)};
  cl::opt<bool> tuneFirst{"tune", cl::desc("Tune first"), cl::sub(run), cl::sub(bench)};

  cl::opt<bool> check{"check", cl::desc("Compare with the cpu device"), cl::sub(run)};
  cl::opt<std::string> out{"out", cl::desc("Write each output to DIR/NAME.npy"),
                           cl::value_desc("DIR"), cl::sub(run)};

  cl::opt<bool> exhaustive{"exhaustive", cl::desc("Time every schedule"), cl::sub(tune)};
  cl::opt<bool> force{"force", cl::desc("Search even where a result is stored"), cl::sub(tune)};
  cl::opt<std::string> csv{"csv", cl::desc("Add a row for every candidate"), cl::value_desc("FILE"),
                           cl::sub(tune)};

  cl::opt<std::string> arch{"arch", cl::desc("Such as sm_90a"), cl::value_desc("ARCH"),
                            cl::sub(compile)};
  cl::opt<std::string> output{"o", cl::desc("Where to write"), cl::value_desc("FILE"),
                              cl::init("-"), cl::sub(compile)};
  cl::opt<Emit> emit{
      "emit", cl::desc("What to write"), cl::init(Emit::Ptx), cl::sub(compile),
      cl::values(clEnumValN(Emit::Mlir, "mlir", "The IR after the schedule's passes"),
                 clEnumValN(Emit::Source, "source", "The source, as derived by --gradient"),
                 clEnumValN(Emit::Ptx, "ptx", "PTX (the default)"),
                 clEnumValN(Emit::Cubin, "cubin", "Machine code"),
                 clEnumValN(Emit::Schedule, "schedule", "The schedule that a call uses"),
                 clEnumValN(Emit::Archive, "archive", "A file for the small runtime library"))};

  cl::opt<bool> launches{"launches", cl::desc("Give each launch's measured and predicted time"),
                         cl::sub(bench)};
  cl::opt<Format> format{"format", cl::desc("How to print"), cl::init(Format::Table),
                         cl::sub(bench),
                         cl::values(clEnumValN(Format::Table, "table", "Columns (the default)"),
                                    clEnumValN(Format::Csv, "csv", "CSV"),
                                    clEnumValN(Format::Json, "json", "A JSON array"))};

  cl::list<std::string> listed{cl::Positional, cl::desc("[FILE]... [KERNEL [NAME=VALUE]...]"),
                               cl::sub(list)};
  cl::list<std::string> action{cl::Positional, cl::sub(cache),
                               cl::desc("list | export [FILE] | merge FILE... | clear")};
  cl::opt<bool> all{"all", cl::desc("Clear the tuning results too"), cl::sub(cache)};
};
} // namespace

static Device chooseDevice(const Options &options) {
  if (options.compile)
    return gpuCount() ? Device::Cuda : Device::Sim;
  if (options.device != Device::Auto)
    return options.device;
  if (gpuCount())
    return Device::Cuda;
  if (!options.run)
    throw Error("no NVIDIA GPU or driver was found; --device sim checks kernels without one");
  llvm::errs() << "isaac: no GPU was found, so this runs on the cpu device\n";
  return Device::Cpu;
}

static Request readRequest(const Options &options) {
  std::optional<double> budget;
  if (options.budget.getNumOccurrences())
    budget = options.budget.getValue();
  if (budget && !(*budget > 0))
    throw UsageError("--budget must be a positive number of seconds");
  if (options.tuneFirst && !options.schedule.empty())
    throw UsageError("--tune chooses a schedule, so --schedule can't go with it");
  Request request = {
      .file = options.file,
      .bindings = parseBindings({options.bindings.begin(), options.bindings.end()}),
      .problemFile = options.problems,
      .compile = {.name = options.kernel, .adaptExtents = false},
      .tune = {.budgetSeconds = budget, .exhaustive = options.exhaustive, .force = options.force},
      .schedule = options.schedule,
      .explain = options.explain};
  for (const std::string &extent : options.dynamic)
    request.compile.runtimeExtents.push_back(parseExtentRange(extent));
  if (options.gradient.getNumOccurrences())
    std::erase(request.gradient.emplace(options.gradient.begin(), options.gradient.end()), "");
  request.compile.device = chooseDevice(options);
  return request;
}

static bool dispatch(const Options &options) {
  if (options.run)
    return run(readRequest(options), {options.tuneFirst, options.check, options.out});
  if (options.tune)
    return tune(readRequest(options), options.csv);
  if (options.compile)
    return compile(readRequest(options), {options.emit, options.arch, options.output});
  if (options.bench)
    return bench(readRequest(options), {options.tuneFirst, options.launches, options.format});
  if (options.list)
    return list({options.listed.begin(), options.listed.end()});
  if (options.cache)
    return cache({options.action.begin(), options.action.end()}, options.all);
  throw UsageError("expected run, tune, compile, bench, list or cache; see isaac --help");
}

} // namespace isaac::commands

int isaac::commandMain(int argc, char **argv) {
  using namespace commands;
  // The options of LLVM's own passes are no part of this command.
  cl::HideUnrelatedOptions(llvm::ArrayRef<const cl::OptionCategory *>());
  Options options;
  cl::SetVersionPrinter([](llvm::raw_ostream &out) { out << "ISAAC " ISAAC_VERSION "\n"; });
  if (!cl::ParseCommandLineOptions(argc, argv, "a compiler for GPU kernels\n", &llvm::errs()))
    return 2;

  int status = 1;
  try {
    status = dispatch(options) ? 0 : 1;
  } catch (const UsageError &error) {
    report(error);
    status = 2;
  } catch (const std::exception &error) {
    report(error);
  }
  llvm::outs().flush();
  if (std::error_code error = llvm::outs().error()) {
    llvm::outs().clear_error();
    report(Error("can't write the output: " + error.message()));
    return 1;
  }
  return status;
}
