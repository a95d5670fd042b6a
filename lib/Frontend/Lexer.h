// Splits source text into tokens.

#ifndef ISAAC_FRONTEND_LEXER_H
#define ISAAC_FRONTEND_LEXER_H

#include "mlir/IR/Location.h"
#include "llvm/ADT/StringRef.h"

#include <vector>

namespace mlir::isaac::frontend {

/// A place in the source. Both count from 1, and columns count characters rather than bytes.
struct Position {
  unsigned line = 1;
  unsigned column = 1;
};

struct Token {
  enum class Kind : uint8_t { Name, Keyword, Integer, Float, Punctuation, LineEnd, FileEnd };

  Kind kind;
  StringRef text;
  Position position;
};

/// The text of a source file, less any byte-order mark, and the name that errors give it.
class SourceFile {
public:
  SourceFile(StringRef text, StringAttr name);

  StringRef getText() const { return text; }
  MLIRContext *getContext() const { return name.getContext(); }
  Location locate(Position position) const;
  InFlightDiagnostic error(Position position) const;
  /// From now on every place is given as `call`, since the user has no copy of this file.
  void attributeTo(Location call) { caller = call; }

private:
  StringRef text;
  StringAttr name;
  LocationAttr caller;
};

/// Takes the first line off `text` and returns it without its LF, CRLF or CR.
StringRef takeLine(StringRef &text);

/// The file's tokens, the last of which is a FileEnd. Lines that end inside brackets are joined.
FailureOr<std::vector<Token>> lex(const SourceFile &file);

} // namespace mlir::isaac::frontend

#endif // ISAAC_FRONTEND_LEXER_H
