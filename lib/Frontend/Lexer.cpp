#include "Frontend/Lexer.h"

#include "Frontend/Limits.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/FormatVariadic.h"

#include <array>

namespace mlir::isaac::frontend {
namespace {

/// Longer spellings come before their prefixes.
constexpr std::array<llvm::StringLiteral, 30> punctuation = {
    "**", "//", "<<", ">>", "<=", ">=", "==", "!=", "->", "+=", "+", "-", "*", "/", "%",
    "<",  ">",  "&",  "|",  "^",  "=",  "(",  ")",  "[",  "]",  "{", "}", ",", ":", ";"};

/// Words such as `kernel` and `let` are special only where they start something, so they stay
/// free as names.
constexpr std::array<llvm::StringLiteral, 5> keywords = {"and", "or", "not", "for", "if"};

bool isNameCharacter(char c) { return llvm::isAlnum(c) || c == '_'; }

/// Takes letters and dots too, so that `1.2.3` and `2x` are each reported as one bad number.
Token scanNumber(StringRef rest, Position position) {
  bool isHex = rest.starts_with_insensitive("0x");
  size_t size = 1;
  for (; size < rest.size(); ++size) {
    char c = rest[size];
    bool isExponentSign = !isHex && (c == '+' || c == '-') && llvm::toLower(rest[size - 1]) == 'e';
    if (!isNameCharacter(c) && c != '.' && !isExponentSign)
      break;
  }
  StringRef text = rest.take_front(size);
  bool isFloat = !isHex && text.find_first_of(".eE") != StringRef::npos;
  return {isFloat ? Token::Kind::Float : Token::Kind::Integer, text, position};
}

std::optional<Token> scanToken(StringRef rest, Position position) {
  if (llvm::isDigit(rest[0]) || (rest[0] == '.' && rest.size() > 1 && llvm::isDigit(rest[1])))
    return scanNumber(rest, position);
  if (StringRef word = rest.take_while(isNameCharacter); !word.empty()) {
    bool isKeyword = llvm::is_contained(keywords, word);
    return Token{isKeyword ? Token::Kind::Keyword : Token::Kind::Name, word, position};
  }
  for (StringRef spelling : punctuation)
    if (rest.starts_with(spelling))
      return Token{Token::Kind::Punctuation, rest.take_front(spelling.size()), position};
  return std::nullopt;
}

LogicalResult reportCharacter(const SourceFile &file, StringRef rest, Position position) {
  if (llvm::isPrint(rest[0]))
    return file.error(position) << "unexpected character '" << rest.take_front() << "'";
  const auto *bytes = rest.bytes_begin();
  llvm::UTF32 code = 0;
  if (rest[0] == '\0' || llvm::convertUTF8Sequence(&bytes, rest.bytes_end(), &code,
                                                   llvm::strictConversion) != llvm::conversionOK)
    return file.error(position) << "the source is not UTF-8 text; save it as UTF-8";
  return file.error(position) << llvm::formatv(
             "unexpected character U+{0:X-4}; outside comments the source must be ASCII", code);
}

} // namespace

SourceFile::SourceFile(StringRef text, StringAttr name) : text(text), name(name) {
  this->text.consume_front("\xEF\xBB\xBF");
}

Location SourceFile::locate(Position position) const {
  if (caller)
    return caller;
  return FileLineColLoc::get(name, position.line, position.column);
}

InFlightDiagnostic SourceFile::error(Position position) const {
  return emitError(locate(position));
}

StringRef takeLine(StringRef &text) {
  StringRef line = text.take_until([](char c) { return c == '\n' || c == '\r'; });
  text = text.drop_front(line.size());
  text.consume_front("\r");
  text.consume_front("\n");
  return line;
}

FailureOr<std::vector<Token>> lex(const SourceFile &file) {
  StringRef text = file.getText();
  if (text.size() > limits::sourceBytes)
    return file.error({}) << "the source has " << text.size() << " bytes, over the limit of "
                          << limits::sourceBytes;

  std::vector<Token> tokens;
  Position end;
  int openBrackets = 0;
  for (unsigned lineNumber = 1; !text.empty(); ++lineNumber) {
    StringRef line = takeLine(text).split('#').first.rtrim();
    auto positionOf = [&](StringRef rest) {
      return Position{lineNumber, static_cast<unsigned>(line.size() - rest.size() + 1)};
    };
    if (line.empty())
      continue;
    for (StringRef rest = line.ltrim(); !rest.empty();) {
      std::optional<Token> token = scanToken(rest, positionOf(rest));
      if (!token)
        return reportCharacter(file, rest, positionOf(rest));
      if (token->text == "(" || token->text == "[")
        ++openBrackets;
      else if (token->text == ")" || token->text == "]")
        --openBrackets;
      tokens.push_back(*token);
      rest = rest.drop_front(token->text.size()).ltrim();
    }
    end = positionOf("");
    if (openBrackets <= 0)
      tokens.push_back({Token::Kind::LineEnd, "", end});
  }
  tokens.push_back({Token::Kind::FileEnd, "", end});
  return tokens;
}

} // namespace mlir::isaac::frontend
