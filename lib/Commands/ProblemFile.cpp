#include "Commands/ProblemFile.h"

#include "Commands/Files.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/JSON.h>

namespace isaac::commands {

using llvm::StringRef;

namespace {
/// A table, as a spreadsheet saves it.
class Table {
public:
  explicit Table(StringRef header) {
    if (size_t position = header.find_first_of(",;\t"); position != StringRef::npos)
      separator = header[position];
    names = cellsOf(header);
    for (const std::string &name : names)
      if (StringRef(name).contains(' '))
        throw UsageError("expected NAME=VALUE words or a row of names, not '" + name + "'");
  }

  /// A NAME=VALUE word for each cell that isn't empty.
  std::vector<std::string> wordsOf(StringRef row) const {
    std::vector<std::string> words;
    for (auto [column, cell] : llvm::enumerate(cellsOf(row))) {
      if (cell.empty())
        continue;
      if (column >= names.size() || names[column].empty())
        throw UsageError("the column of '" + cell + "' has no name in the first row");
      if (cell.front() == '#')
        throw UsageError("'" + cell + "' is a spreadsheet's error, or a comment within the table");
      // It would be taken for a list. Only a layout's name has a dot.
      if (StringRef(cell).contains(',') && !StringRef(names[column]).contains('.'))
        throw UsageError("'" + cell +
                         "' has a comma; a cell holds one value or range, with a decimal point and "
                         "no separator of thousands");
      // A column of whole numbers that has gaps is often saved as 16.0.
      auto [whole, fraction] = StringRef(cell).split('.');
      bool isWhole =
          !whole.empty() && llvm::all_of(whole, llvm::isDigit) && fraction.trim('0').empty();
      words.push_back(names[column] + "=" + (isWhole ? whole.str() : cell));
    }
    return words;
  }

private:
  std::vector<std::string> cellsOf(StringRef row) const {
    std::vector<std::string> cells(1);
    bool isQuoted = false;
    for (char character : row) {
      if (character == '"')
        isQuoted = !isQuoted;
      else if (character == separator && !isQuoted)
        cells.emplace_back();
      else
        cells.back() += character;
    }
    if (isQuoted)
      throw UsageError("a quotation mark isn't closed on its line");
    for (std::string &cell : cells)
      cell = StringRef(cell).trim().str();
    return cells;
  }

  char separator = ',';
  std::vector<std::string> names;
};
} // namespace

static std::vector<std::string> wordsOfLine(StringRef line) {
  llvm::SmallVector<StringRef> words;
  llvm::SplitString(line, words);
  for (StringRef word : words)
    if (word.starts_with('"') || word.substr(word.find_first_of(",;")).contains('='))
      throw UsageError("in '" + word.str() +
                       "': part the bindings by spaces, or put their names in a first row");
  return {words.begin(), words.end()};
}

std::vector<Bindings> readProblemFile(const std::string &path, const Bindings &common) {
  std::string contents = readFile(path);
  StringRef text = contents;
  text.consume_front("\xEF\xBB\xBF");
  if (text.contains('\0') || !llvm::json::isUTF8(text))
    throw Error(path + " is not UTF-8 text");
  std::vector<Bindings> problems;
  std::optional<Table> table;
  unsigned number = 0;
  for (StringRef line : llvm::split(text, text.contains('\n') ? '\n' : '\r')) {
    ++number;
    if (!table)
      line = line.split('#').first;
    bool namesSeparator =
        number == 1 && line.starts_with("sep=") && line.drop_front(4).trim(",;\t\r").empty();
    // A spreadsheet's empty row is all separators.
    if (namesSeparator || line.trim(" \t\r,;\"").empty())
      continue;
    try {
      if (!table && problems.empty() && !line.contains('='))
        table.emplace(line);
      else
        problems.push_back(parseBindings(table ? table->wordsOf(line) : wordsOfLine(line)));
    } catch (const UsageError &error) {
      throw Error(path + ":" + std::to_string(number) + ": " + error.what());
    }
  }
  if (problems.empty())
    throw Error(path + " holds no problem");
  for (Bindings &problem : problems)
    for (const Binding &binding : common)
      if (!findBinding(problem, binding.name))
        problem.push_back(binding);
  return problems;
}

} // namespace isaac::commands
