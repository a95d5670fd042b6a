#include "Commands/Commands.h"
#include "Commands/Roofline.h"
#include "Commands/Tune.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/JSON.h>

namespace isaac::commands {

namespace {
struct Figure {
  llvm::StringLiteral key;
  llvm::StringLiteral heading;
  const char *format;
};

/// The figures of a row, and the name of the text after them.
struct Columns {
  std::array<Figure, 5> figures;
  llvm::StringLiteral last;
};

constexpr Columns callColumns = {{{{"microseconds", "time (us)", "%.2f"},
                                   {"tflops", "TFLOP/s", "%.4g"},
                                   {"gbytes_per_second", "GB/s", "%.4g"},
                                   {"roofline_share", "roofline", "%.2f"},
                                   {"relative_error", "error", "%.1e"}}},
                                 "check"};

constexpr Columns launchColumns = {{{{"launch", "launch", "%.0f"},
                                     {"microseconds", "time (us)", "%.2f"},
                                     {"predicted_microseconds", "predicted", "%.2f"},
                                     {"tflops", "TFLOP/s", "%.4g"},
                                     {"gbytes_per_second", "GB/s", "%.4g"}}},
                                   "statements"};

struct Row {
  std::array<std::optional<double>, 5> values;
  std::string last;
};

/// Prints each row as it comes, so that a sweep that is stopped keeps what it has.
class Table {
public:
  Table(Format format, const Columns &columns, const std::vector<Job> &jobs)
      : format(format), columns(columns) {
    for (const Job &job : jobs) {
      titleWidth = std::max(titleWidth, job.title().size());
      for (const Binding &binding : job.bindings)
        if (!llvm::is_contained(names, binding.name))
          names.push_back(binding.name);
    }
    if (format == Format::Json) {
      out << '[';
      return;
    }
    std::vector<std::string> cells = {"kernel"};
    if (format == Format::Csv)
      llvm::append_range(cells, names);
    for (const Figure &figure : columns.figures)
      cells.emplace_back(format == Format::Csv ? figure.key : figure.heading);
    cells.emplace_back(columns.last);
    printCells(cells);
  }

  void add(const Job &job, const Row &row) {
    if (format == Format::Json) {
      out << (rows++ ? ",\n " : "\n ") << toJson(job, row);
      return;
    }
    std::vector<std::string> cells = {format == Format::Csv ? job.kernel.info().name : job.title()};
    if (format == Format::Csv)
      for (const std::string &name : names) {
        const Binding *binding = findBinding(job.bindings, name);
        cells.push_back(binding ? binding->value : "");
      }
    for (auto [figure, value] : llvm::zip(columns.figures, row.values)) {
      llvm::raw_string_ostream cell(cells.emplace_back());
      if (value)
        cell << llvm::format(figure.format, *value);
    }
    cells.emplace_back(row.last);
    printCells(cells);
  }

  void finish() { out << (format == Format::Json ? "\n]\n" : ""); }

private:
  llvm::json::Value toJson(const Job &job, const Row &row) const {
    llvm::json::Object bindings;
    for (const auto &[name, value] : job.bindings) {
      if (int64_t integer = 0; llvm::to_integer(value, integer, 10))
        bindings[name] = integer;
      else
        bindings[name] = llvm::json::isUTF8(value) ? value : llvm::json::fixUTF8(value);
    }
    llvm::json::Object object{{"kernel", job.kernel.info().name},
                              {"bindings", std::move(bindings)},
                              {columns.last, row.last}};
    for (auto [figure, value] : llvm::zip(columns.figures, row.values))
      object[figure.key] = value && std::isfinite(*value) ? value : std::nullopt;
    return object;
  }

  /// A spreadsheet would run a cell that starts like a formula, so a quote goes before it.
  static std::string csvCell(const std::string &text) {
    bool isFormula = text.find_first_of("=+-@\t\r") == 0 && !parseScalar(text);
    if (!isFormula && text.find_first_of(",\"\r\n") == std::string::npos)
      return text;
    return (isFormula ? "\"'" : "\"") + llvm::join(llvm::split(text, '"'), "\"\"") + '"';
  }

  void printCells(const std::vector<std::string> &cells) {
    if (format == Format::Csv) {
      llvm::interleave(llvm::map_range(cells, csvCell), out, ",");
    } else {
      out << llvm::left_justify(cells.front(), titleWidth);
      for (const std::string &cell : llvm::drop_begin(cells))
        out << ' ' << llvm::right_justify(cell.empty() ? "-" : cell.c_str(), 10);
    }
    out << '\n';
  }

  Format format;
  const Columns &columns;
  llvm::raw_ostream &out = llvm::outs();
  std::vector<std::string> names;
  size_t titleWidth = std::string_view("kernel").size();
  size_t rows = 0;
};
} // namespace

static void benchCall(const Job &job, const CallData &data, const CallOptions &call, Table &table) {
  bool canCheck = job.kernel.device() != Device::Cpu &&
                  llvm::any_of(data.tensors(), [](const CallData::Tensor &tensor) {
                    return tensor.isWritten() && tensor.view.size() > 0;
                  });
  CheckResult check;
  try {
    if (canCheck)
      check = job.kernel.check(data.arguments(), data.outputs(), call);
  } catch (const CompileError &) {
    if (!job.isDialect)
      throw;
    // The cpu device can't run IR that has been scheduled. Any other refusal comes again here.
    job.kernel.workspaceBytes(data.arguments(), data.outputs(), call.schedule);
    canCheck = false;
  }
  Row row = {.last = "skipped"};
  if (std::optional<Speed> speed = measureSpeed(job, data, call))
    row.values = {speed->microseconds, speed->teraOperationsPerSecond, speed->gigabytesPerSecond,
                  speed->shareOfRoofline};
  if (canCheck) {
    row.values.back() = check.relativeError;
    row.last = check.passed ? "passed" : "failed";
  }
  table.add(job, row);
  if (!check.passed)
    throw Error("check failed: " + check.message);
}

static void benchLaunches(const Job &job, const CallData &data, const CallOptions &call,
                          Table &table) {
  CallPlan plan = job.kernel.plan(data.arguments(), data.outputs(), {call.schedule});
  std::vector<double> times(plan.launches.size());
  if (job.kernel.device() != Device::Sim)
    times = job.kernel.timeLaunches(data.arguments(), data.outputs(), {.schedule = plan.schedule});
  for (auto [number, launch, time] : llvm::enumerate(plan.launches, times)) {
    Row row = {{static_cast<double>(number), std::nullopt, launch.microseconds},
               llvm::join(launch.statements, " ")};
    if (time > 0)
      row.values = {row.values[0], time, launch.microseconds, launch.operations / time / 1e6,
                    launch.bytes / time / 1e3};
    table.add(job, row);
  }
}

bool bench(const Request &request, const BenchOptions &options) {
  std::vector<Job> jobs = request.jobs();
  Table table(options.format, options.launches ? launchColumns : callColumns, jobs);
  bool succeeded = forEachJob(jobs, [&](const Job &job) {
    CallData data(job);
    data.allocate();
    if (options.tune && job.kernel.device() != Device::Cpu)
      tuneWithProgress(job, data, request.tune);
    (options.launches ? benchLaunches : benchCall)(job, data, {.schedule = request.schedule},
                                                   table);
    return true;
  });
  table.finish();
  return succeeded;
}

} // namespace isaac::commands
