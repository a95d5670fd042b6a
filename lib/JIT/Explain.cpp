#include "isaac/CallPlan.h"

#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

#include <array>

using namespace isaac;

/// As in "34.4 GB".
static std::string withPrefix(double count, std::string_view unit) {
  constexpr std::array prefixes = {"", "k", "M", "G", "T", "P"};
  size_t step = 0;
  for (; count >= 999.5 && step + 1 < prefixes.size(); ++step)
    count /= 1000;
  return llvm::formatv("{0} {1}{2}", llvm::format("%.3g", count), prefixes[step], unit);
}

static std::string describe(size_t number, const LaunchReport &launch) {
  std::string text = "launch " + std::to_string(number) + ":";
  for (const std::string &name : launch.statements)
    text += (&name == launch.statements.data() ? " " : ", ") + name;
  text += llvm::formatv("\n  {0:F1} us predicted, {1}", launch.microseconds,
                        withPrefix(launch.operations, "op"));
  if (!launch.tensorCores.empty())
    text += " on the " + launch.tensorCores + " tensor cores";
  text += ", " + withPrefix(launch.bytes, "B") + " moved\n";
  if (!launch.whyNoTensorCores.empty())
    text += "  Its product isn't on the tensor cores because " + launch.whyNoTensorCores + ".\n";
  for (const LaunchReport::Store &store : launch.stores) {
    text += "  Stores " + store.name + " (" + withPrefix(store.bytes, "B") + ")";
    text += store.reason.empty() ? ".\n" : " in workspace because " + store.reason + ".\n";
  }
  for (const std::string &remark : launch.remarks)
    text += "  - " + remark + "\n";
  return text;
}

std::string isaac::explain(const CallPlan &plan) {
  std::string text =
      llvm::formatv("{0} launch{1}, {2:F1} us predicted, {3} of workspace\n", plan.launches.size(),
                    plan.launches.size() == 1 ? "" : "es", plan.microseconds,
                    withPrefix(static_cast<double>(plan.workspaceBytes), "B"));
  for (size_t number = 0; number < plan.launches.size(); ++number)
    text += describe(number, plan.launches[number]);
  return text + "schedule: " + plan.schedule + "\n";
}
