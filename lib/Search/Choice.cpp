#include "Search/Choice.h"

#include <variant>

namespace mlir::isaac {
namespace {

constexpr StringLiteral tile = "isaac-tile", layouts = "isaac-assign-layouts",
                        promote = "isaac-promote-shared", pipeline = "isaac-pipeline";
constexpr std::array<StringLiteral, 3> stagings = {"none", "threads", "tma"};

/// Two numbers that are one option.
using Pair = std::array<int64_t Choice::*, 2>;

struct Option {
  StringLiteral pass, name;
  std::variant<Sizes Choice::*, int64_t Choice::*, bool Choice::*, Staging Choice::*, Pair> member;
};

/// In the order in which they are printed.
constexpr Option options[] = {
    {tile, "sizes", &Choice::sizes},
    {tile, "order", &Choice::tileOrder},
    {tile, "band", &Choice::band},
    {tile, "resident", &Choice::resident},
    {tile, "cluster", &Choice::cluster},
    {tile, "split", &Choice::split},
    {tile, "interleave", &Choice::interleave},
    {tile, "early-reads", &Choice::earlyReads},
    {tile, "prefetch", &Choice::prefetch},
    {tile, "lookahead", &Choice::lookahead},
    {tile, "realign", &Choice::realign},
    {layouts, "threads", &Choice::threads},
    {layouts, "runs", &Choice::runs},
    {layouts, "order", &Choice::threadOrder},
    {layouts, "wgmma", &Choice::wgmma},
    {layouts, "warps", Pair{&Choice::rowWarps, &Choice::columnWarps}},
    {layouts, "swap", &Choice::swap},
    {layouts, "shuffle", &Choice::shuffle},
    {layouts, "occupancy", &Choice::occupancy},
    {promote, "reads", &Choice::reads},
    {promote, "writes", &Choice::writes},
    {promote, "chunks", &Choice::chunks},
    {promote, "lhs-in-registers", &Choice::lhsInRegisters},
    {promote, "raw", &Choice::raw},
    {promote, "spans", &Choice::spans},
    {promote, "epilogue", &Choice::epilogue},
    {pipeline, "stages", &Choice::stages},
    {pipeline, "teams", &Choice::teams},
    {pipeline, "copiers", &Choice::copiers},
    {pipeline, "overlap", &Choice::overlap},
};

/// Any option's value is a list of numbers.
Sizes get(const Choice &choice, const Option &option) {
  return std::visit(
      llvm::makeVisitor([&](Sizes Choice::*list) { return choice.*list; },
                        [&](Pair pair) { return Sizes{choice.*pair[0], choice.*pair[1]}; },
                        [&](auto scalar) { return Sizes{int64_t(choice.*scalar)}; }),
      option.member);
}

void set(Choice &choice, const Option &option, const Sizes &values) {
  std::visit(llvm::makeVisitor(
                 [&](Sizes Choice::*list) { choice.*list = values; },
                 [&](Pair pair) { choice.*pair[0] = values[0], choice.*pair[1] = values.back(); },
                 [&]<typename T>(T Choice::*scalar) { choice.*scalar = T(values[0]); }),
             option.member);
}

/// The words for an option's values, or none if it is spelled with numbers.
ArrayRef<StringLiteral> getWords(const Option &option) {
  static constexpr std::array<StringLiteral, 2> truths = {"false", "true"};
  if (std::holds_alternative<bool Choice::*>(option.member))
    return truths;
  if (std::holds_alternative<Staging Choice::*>(option.member))
    return stagings;
  return {};
}

/// Sets the option that `setting`, as in "sizes=64,128", names.
LogicalResult parseSetting(StringRef pass, StringRef setting, Choice &choice) {
  auto [name, text] = setting.split('=');
  const Option *option = llvm::find_if(
      options, [&](const Option &known) { return known.pass == pass && known.name == name; });
  if (option == std::end(options))
    return success(name == "launch");
  Sizes values;
  ArrayRef<StringLiteral> words = getWords(*option);
  for (StringRef word : llvm::split(text, ',')) {
    if (const auto *known = llvm::find(words, word); known != words.end())
      values.push_back(known - words.begin());
    else if (!words.empty() || word.getAsInteger(10, values.emplace_back()))
      return failure();
  }
  set(choice, *option, values);
  return success();
}

} // namespace

PassText &PassText::add(StringRef name, const Twine &value, bool isDefault) {
  if (!isDefault)
    options += ((options.empty() ? "" : " ") + name + "=" + value).str();
  return *this;
}

PassText &PassText::list(StringRef name, ArrayRef<int64_t> values) {
  auto words = llvm::map_range(values, [](int64_t value) { return std::to_string(value); });
  return add(name, llvm::join(words, ","), values.empty());
}

std::string Choice::print(unsigned number) const {
  bool isStaged = wgmma || reads != Staging::None || writes != Staging::None;
  const Choice defaults;
  std::string text;
  for (StringRef pass : {tile, layouts, promote, pipeline}) {
    if ((pass == promote && !isStaged) || (pass == pipeline && !isPipelined()))
      continue;
    PassText printed = PassText(pass).add("launch", Twine(number));
    for (const Option &option : options) {
      if (option.pass != pass)
        continue;
      Sizes values = get(*this, option);
      if (values == get(defaults, option))
        continue;
      ArrayRef<StringLiteral> words = getWords(option);
      words.empty() ? printed.list(option.name, values)
                    : printed.add(option.name, words[values.front()]);
    }
    text += "," + printed.str();
  }
  return text;
}

size_t countDifferences(const Choice &lhs, const Choice &rhs) {
  size_t count = 0;
  for (const Option &option : options) {
    Sizes left = get(lhs, option), right = get(rhs, option);
    for (auto [a, b] : llvm::zip_longest(left, right))
      count += a != b;
  }
  return count;
}

std::optional<Schedule> Schedule::parse(StringRef text) {
  Schedule schedule{text.split(",isaac-tile").first.str()};
  for (StringRef rest = text.drop_front(schedule.variant.size()); rest.consume_front(",");) {
    auto [pass, settings] = rest.split('{');
    std::tie(settings, rest) = settings.split('}');
    if (pass == tile)
      schedule.choices.emplace_back();
    if (schedule.choices.empty())
      return std::nullopt;
    for (StringRef setting : llvm::split(settings, ' '))
      if (failed(parseSetting(pass, setting, schedule.choices.back())))
        return std::nullopt;
  }
  // Printing it again shows up whatever the reading above let pass.
  std::string printed = schedule.variant;
  for (auto [launch, choice] : llvm::enumerate(schedule.choices))
    printed += choice.print(launch);
  return printed == text ? std::optional(std::move(schedule)) : std::nullopt;
}

} // namespace mlir::isaac
