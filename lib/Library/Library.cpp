#include "isaac/Library.h"

#include "Library/StockFiles.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <sstream>

namespace isaac {

/// The comment lines just above each kernel, joined, by the kernel's name.
static std::map<std::string, std::string> readDescriptions(const std::string &source) {
  std::map<std::string, std::string> descriptions;
  std::istringstream lines(source);
  std::string comment;
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line.starts_with('#') ? line.substr(1) : line);
    std::string word;
    if (line.starts_with('#')) {
      while (words >> word)
        comment += (comment.empty() ? "" : " ") + word;
      continue;
    }
    if (words >> word && word == "kernel" && words >> word)
      descriptions[word.substr(0, word.find_first_of("<("))] = comment;
    comment.clear();
  }
  return descriptions;
}

static std::vector<Operation> readOperations(std::string_view text, std::string_view fileName) {
  auto source = std::make_shared<const std::string>(text);
  auto descriptions = readDescriptions(*source);
  std::vector<Operation> operations;
  for (const std::string &name : kernelNames(text, fileName))
    operations.push_back({name, descriptions[name], std::string(fileName), source});
  return operations;
}

static const std::vector<Operation> &stockOperations() {
  static const std::vector<Operation> stock = [] {
    std::vector<Operation> all;
    for (auto [fileName, text] : stockFiles())
      std::ranges::move(readOperations(text, fileName), std::back_inserter(all));
    return all;
  }();
  return stock;
}

struct Library::State {
  CompileOptions options;
  std::mutex mutex;
  std::vector<Operation> operations = stockOperations();
  std::map<std::string, Kernel, std::less<>> kernels;

  const Operation *find(std::string_view name) const {
    auto found = std::ranges::find(operations, name, &Operation::name);
    return found == operations.end() ? nullptr : &*found;
  }
};

Library::Library(CompileOptions options) : state(std::make_shared<State>()) {
  state->options = std::move(options);
}

std::vector<Operation> Library::operations() const {
  std::scoped_lock lock(state->mutex);
  return state->operations;
}

std::optional<Operation> Library::find(std::string_view name) const {
  std::scoped_lock lock(state->mutex);
  const Operation *operation = state->find(name);
  return operation ? std::optional(*operation) : std::nullopt;
}

Kernel Library::operator[](std::string_view name) const {
  std::scoped_lock lock(state->mutex);
  if (auto found = state->kernels.find(name); found != state->kernels.end())
    return found->second;
  const Operation *operation = state->find(name);
  if (!operation)
    throw ArgumentError("the library has no kernel '" + std::string(name) + "'");
  CompileOptions options = state->options;
  options.name = operation->name;
  options.fileName = operation->fileName;
  return state->kernels.emplace(name, compile(*operation->source, options)).first->second;
}

void Library::append(std::string_view source, std::string_view fileName) {
  std::vector<Operation> added = readOperations(source, fileName);
  std::scoped_lock lock(state->mutex);
  for (const Operation &operation : added)
    if (const Operation *old = state->find(operation.name);
        old && std::ranges::count(stockOperations(), old->source, &Operation::source) == 0)
      throw ArgumentError("the library already has a kernel '" + old->name + "', from " +
                          old->fileName);
  // A program's own kernels hide the stock ones, of which a new version may bring more.
  for (const Operation &operation : added) {
    std::erase_if(state->operations,
                  [&](const Operation &old) { return old.name == operation.name; });
    state->kernels.erase(operation.name);
  }
  std::ranges::move(added, std::back_inserter(state->operations));
}

std::optional<std::string> whyNot(const Kernel &kernel, List<Argument> arguments,
                                  List<TensorView> outputs) {
  try {
    // Some faults, such as a read out of bounds, show only when the kernel is specialised.
    kernel.workspaceBytes(arguments, outputs);
    return std::nullopt;
  } catch (const Error &error) {
    return error.what();
  }
}

} // namespace isaac
