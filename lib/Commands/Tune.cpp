#include "Commands/Tune.h"

#include "Commands/Commands.h"
#include "Commands/Files.h"

#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/FormatVariadic.h>

namespace isaac::commands {

TuneResult tuneWithProgress(const Job &job, const CallData &data, TuneOptions options) {
  constexpr const char *eraseLine = "\r\033[K";
  bool isShown = llvm::errs().is_displayed();
  size_t tried = 0;
  double best = 0;
  options.onTrial = [&](const Trial &trial) {
    if (trial.status == Trial::Status::Timed && (best == 0 || trial.microseconds < best))
      best = trial.microseconds;
    if (isShown)
      llvm::errs() << eraseLine << "tuning: " << ++tried << " tried"
                   << (best > 0 ? llvm::formatv(", best {0:F2} us", best).str() : "");
  };
  llvm::scope_exit clear([&] { llvm::errs() << (tried ? eraseLine : ""); });
  llvm::outs().flush();
  return job.kernel.tune(data.arguments(), data.outputs(), options);
}

std::string summarize(const TuneResult &result) {
  std::string text = result.trials.empty()
                         ? "already tuned"
                         : llvm::formatv("tried {0} schedules", result.trials.size()).str();
  if (result.microseconds > 0)
    text += llvm::formatv(", best {0:F2} us", result.microseconds);
  return text;
}

bool forEachJob(const std::vector<Job> &jobs, const std::function<bool(const Job &)> &action) {
  bool succeeded = true;
  for (const Job &job : jobs) {
    try {
      succeeded &= action(job);
    } catch (const DriverError &error) {
      // The GPU may be unusable from here on.
      report(error, job.title());
      return false;
    } catch (const Error &error) {
      report(error, jobs.size() == 1 ? "" : job.title());
      succeeded = false;
    }
    llvm::outs().flush();
  }
  return succeeded;
}

/// Makes the file ready for more rows, after those of earlier runs.
static void startCsv(const std::string &file) {
  std::string header = toCsv("", {});
  std::string contents = file != "-" && llvm::sys::fs::is_regular_file(file) ? readFile(file) : "";
  llvm::StringRef text = contents;
  text.consume_front("\xEF\xBB\xBF");
  if (text.empty())
    appendToFile(file, header);
  else if (text.split('\n').first.rtrim() != llvm::StringRef(header).rtrim())
    throw Error("can't add trials to " + file + ", whose first line isn't " + header);
  else if (!text.ends_with("\n"))
    appendToFile(file, "\n");
}

bool tune(const Request &request, const std::string &csvFile) {
  if (request.compile.device == Device::Cpu)
    throw UsageError("the cpu device has no schedules to tune");
  std::vector<Job> jobs = request.jobs();
  if (!csvFile.empty())
    startCsv(csvFile);
  llvm::raw_ostream &out = csvFile == "-" ? llvm::errs() : llvm::outs();
  return forEachJob(jobs, [&](const Job &job) {
    CallData data(job);
    data.allocate();
    TuneResult result = tuneWithProgress(job, data, request.tune);
    out << job.title() << ": " << summarize(result) << "\n  " << result.schedule << '\n';
    if (request.explain)
      out << job.kernel.emit(Artifact::Remarks, data.arguments(), data.outputs());
    if (!csvFile.empty())
      appendToFile(csvFile, toCsv(job.kernel.info().name, result, /*header=*/false));
    return true;
  });
}

} // namespace isaac::commands
