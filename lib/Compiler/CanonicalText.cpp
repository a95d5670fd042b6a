#include "Compiler/CanonicalText.h"

#include "Library/StockFiles.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using mlir::isaac::frontend::Token;

static bool endsStatement(const Token &token) {
  return token.kind == Token::Kind::LineEnd || token.kind == Token::Kind::FileEnd ||
         token.text == ";";
}

/// `kernel` and `fn` may also be names, but then no other name follows them.
static bool startsDefinition(ArrayRef<Token> tokens) {
  return tokens.size() > 1 && (tokens[0].text == "kernel" || tokens[0].text == "fn") &&
         tokens[1].kind == Token::Kind::Name;
}

/// By keyword and name, the tokens from that keyword up to the next definition.
using Definitions = DenseMap<std::pair<StringRef, StringRef>, ArrayRef<Token>>;

static Definitions findDefinitions(ArrayRef<Token> tokens) {
  Definitions definitions;
  for (size_t end = tokens.size(), start = end; start-- > 0;)
    if (startsDefinition(tokens.drop_front(start))) {
      definitions[{tokens[start].text, tokens[start + 1].text}] = tokens.slice(start, end - start);
      end = start;
    }
  return definitions;
}

static std::string spellKernel(const Definitions &definitions, StringRef kernel) {
  std::string text;
  llvm::SetVector<StringRef> names;
  auto append = [&](ArrayRef<Token> definition) {
    StringRef previous;
    bool statementEnded = false;
    for (const Token &token : definition) {
      if (endsStatement(token)) {
        statementEnded = true;
        continue;
      }
      if (statementEnded && previous != "{" && !llvm::is_contained({"{", "}", "->"}, token.text))
        text += "; ";
      text += token.text.str() + " ";
      if (token.kind == Token::Kind::Name)
        names.insert(token.text);
      previous = token.text;
      statementEnded = false;
    }
  };
  append(definitions.lookup({"kernel", kernel}));
  // NOLINTNEXTLINE(modernize-loop-convert): appending a function adds the names that it uses.
  for (size_t i = 0; i < names.size(); ++i)
    append(definitions.lookup({"fn", names[i]}));
  return text;
}

std::string mlir::isaac::canonicalText(ArrayRef<Token> tokens, StringRef kernel, ArrayAttr calls) {
  Definitions own = findDefinitions(tokens);
  std::string text = spellKernel(own, kernel);
  if (!calls)
    return text;
  for (StringRef callee : calls.getAsValueRange<StringAttr>()) {
    auto [fileName, name] = callee.split(':');
    if (name.empty())
      text += spellKernel(own, callee);
    for (const ::isaac::StockFile &stock : ::isaac::stockFiles()) {
      if (StringRef(stock.name) != fileName)
        continue;
      frontend::SourceFile file(stock.text, StringAttr::get(calls.getContext(), fileName));
      std::vector<Token> stockTokens = lex(file).value_or(std::vector<Token>());
      text += spellKernel(findDefinitions(stockTokens), name);
    }
  }
  return text;
}
