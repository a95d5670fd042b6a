#include "Execution/Problem.h"

#include "Execution/Signature.h"

#include <bit>
#include <charconv>
#include <set>

using namespace isaac;

const Problem::Tensor &Problem::tensor(const std::string &name) const {
  static const Tensor dense;
  auto found = tensors.find(name);
  return found == tensors.end() ? dense : found->second;
}

std::vector<Problem::StrideSymbol> Problem::strideSymbols(const Signature &signature) const {
  std::vector<StrideSymbol> result;
  for (unsigned parameter = 0; parameter < signature.parameters.size(); ++parameter) {
    const std::vector<Value> &strides = tensor(signature.parameters[parameter].name).strides;
    for (unsigned dimension = 0; dimension < strides.size(); ++dimension)
      if (!strides[dimension].isFixed())
        result.push_back({parameter, dimension});
  }
  return result;
}

static std::string print(const Problem::Value &value) {
  std::string text = std::to_string(value.min);
  if (value.isFixed())
    return text;
  text += ".." + std::to_string(value.max);
  return value.divisor == 1 ? text : text + "/" + std::to_string(value.divisor);
}

std::string Problem::str() const {
  std::string text;
  for (const auto &[name, type] : types)
    text.append(" ").append(name).append("=").append(nameOf(type));
  for (const auto &[name, value] : symbols)
    text += " " + name + "=" + print(value);
  for (const auto &[name, layout] : tensors) {
    for (size_t i = 0; i < layout.strides.size(); ++i)
      text += (i == 0 ? " " + name + ".strides=" : ":") + print(layout.strides[i]);
    if (layout.alignment != maxAlignment)
      text += " " + name + ".align=" + std::to_string(layout.alignment);
    for (size_t i = 0; i < layout.sameAs.size(); ++i)
      text += (i == 0 ? " " + name + ".same=" : ":") + layout.sameAs[i];
  }
  return text.empty() ? text : text.substr(1);
}

/// Takes the text up to the separator off the front of `text`, and drops the separator.
static std::string_view takeUntil(std::string_view &text, std::string_view separator) {
  std::string_view front = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), front.size() + separator.size()));
  return front;
}

static std::optional<int64_t> parseInteger(std::string_view text) {
  int64_t value = 0;
  auto [end, status] = std::from_chars(text.begin(), text.end(), value);
  if (status != std::errc() || end != text.end())
    return std::nullopt;
  return value;
}

static std::optional<Problem::Value> parseValue(std::string_view text) {
  if (auto fixed = parseInteger(text))
    return Problem::Value::fixed(*fixed);
  auto min = parseInteger(takeUntil(text, ".."));
  auto max = parseInteger(takeUntil(text, "/"));
  auto divisor = text.empty() ? 1 : parseInteger(text);
  if (!min || !max || !divisor || *min > *max || *divisor < 1)
    return std::nullopt;
  return *min == *max ? Problem::Value::fixed(*min) : Problem::Value{*min, *max, *divisor};
}

/// Returns what was expected, or nothing where the text is right.
static std::string_view parseProperty(Problem::Tensor &tensor, std::string_view property,
                                      std::string_view text) {
  if (property == "strides") {
    while (!text.empty()) {
      auto stride = parseValue(takeUntil(text, ":"));
      if (!stride)
        return "strides such as 64:1 or 64..4096/8:1";
      tensor.strides.push_back(*stride);
    }
  } else if (property == "align") {
    auto bytes = static_cast<uint64_t>(parseInteger(text).value_or(0));
    if (!std::has_single_bit(bytes))
      return "a power of two";
    tensor.alignment = std::min<uint64_t>(bytes, Problem::maxAlignment);
  } else if (property == "same") {
    while (!text.empty())
      tensor.sameAs.emplace_back(takeUntil(text, ":"));
  } else {
    return "'strides', 'align' or 'same' after the dot";
  }
  return {};
}

static std::string_view parseBinding(Problem &problem, std::string_view key,
                                     std::string_view text) {
  std::string name(takeUntil(key, "."));
  if (name.empty() || text.empty())
    return "NAME=VALUE";
  if (!key.empty())
    return parseProperty(problem.tensors[name], key, text);
  if (auto type = parseElementType(text))
    problem.types[name] = *type;
  else if (auto value = parseValue(text))
    problem.symbols[name] = *value;
  else
    return "an element type, an integer, or a range such as 16..4096/16";
  return {};
}

std::optional<Problem> Problem::parse(std::string_view text, std::string &error) {
  Problem problem;
  std::set<std::string_view> seen;
  while (!text.empty()) {
    std::string_view binding = takeUntil(text, " ");
    if (binding.empty())
      continue;
    std::string_view value = binding;
    std::string_view key = takeUntil(value, "=");
    std::string_view expected =
        seen.insert(key).second ? parseBinding(problem, key, value) : "each name only once";
    if (!expected.empty()) {
      error = "in '" + std::string(binding) + "', expected " + std::string(expected);
      return std::nullopt;
    }
  }
  std::erase_if(problem.tensors, [](const auto &entry) { return entry.second == Tensor(); });
  return problem;
}
