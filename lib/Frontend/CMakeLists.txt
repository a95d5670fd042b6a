isaac_add_library(frontend MLIR
  Calls.cpp
  ExpressionImporter.cpp
  Frontend.cpp
  Importer.cpp
  KernelImporter.cpp
  Lexer.cpp
  Literals.cpp
  Parser.cpp
  SignatureReader.cpp
  Sources.cpp
  Typing.cpp)
