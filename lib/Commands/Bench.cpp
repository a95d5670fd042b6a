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

constexpr std::array<Figure, 5> figures = {{{"microseconds", "time (us)", "%.2f"},
                                            {"tflops", "TFLOP/s", "%.4g"},
                                            {"gbytes_per_second", "GB/s", "%.4g"},
                                            {"roofline_share", "roofline", "%.2f"},
                                            {"relative_error", "error", "%.1e"}}};

struct Row {
  /// In the order of `figures`.
  std::array<std::optional<double>, figures.size()> values;
  bool passed = false;
};

/// Prints each row as it comes, so that a sweep that is stopped keeps what it has.
class Report {
public:
  Report(Format format, const std::vector<Job> &jobs) : format(format) {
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
    for (const Figure &figure : figures)
      cells.emplace_back(format == Format::Csv ? figure.key : figure.heading);
    cells.emplace_back("check");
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
    for (auto [figure, value] : llvm::zip(figures, row.values)) {
      llvm::raw_string_ostream cell(cells.emplace_back());
      if (value)
        cell << llvm::format(figure.format, *value);
    }
    cells.emplace_back(row.passed ? "passed" : "failed");
    printCells(cells);
  }

  void finish() { out << (format == Format::Json ? "\n]\n" : ""); }

private:
  static llvm::json::Value toJson(const Job &job, const Row &row) {
    llvm::json::Object bindings;
    for (const auto &[name, value] : job.bindings) {
      if (int64_t integer = 0; llvm::to_integer(value, integer, 10))
        bindings[name] = integer;
      else
        bindings[name] = llvm::json::isUTF8(value) ? value : llvm::json::fixUTF8(value);
    }
    llvm::json::Object object{{"kernel", job.kernel.info().name},
                              {"bindings", std::move(bindings)},
                              {"check", row.passed ? "passed" : "failed"}};
    for (auto [figure, value] : llvm::zip(figures, row.values))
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
  llvm::raw_ostream &out = llvm::outs();
  std::vector<std::string> names;
  size_t titleWidth = std::string_view("kernel").size();
  size_t rows = 0;
};
} // namespace

bool bench(const Request &request, bool tuneFirst, Format format) {
  std::vector<Job> jobs = request.jobs();
  Report table(format, jobs);
  CallOptions call = {.schedule = request.schedule};
  bool succeeded = forEachJob(jobs, [&](const Job &job) {
    Workload workload(job);
    workload.allocate();
    if (tuneFirst && job.kernel.device() != Device::Cpu)
      tuneWithProgress(job, workload, request.tune);
    CheckResult check = job.kernel.check(workload.arguments(), workload.outputs(), call);
    Row row = {.passed = check.passed};
    if (std::optional<Speed> speed = measureSpeed(job, workload, call))
      row.values = {speed->microseconds, speed->teraOperationsPerSecond, speed->gigabytesPerSecond,
                    speed->shareOfRoofline};
    row.values.back() = check.relativeError;
    table.add(job, row);
    if (!check.passed)
      throw Error("check failed: " + check.message);
    return true;
  });
  table.finish();
  return succeeded;
}

} // namespace isaac::commands
