#include "Commands/Files.h"

#include "isaac/Error.h"

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/raw_ostream.h>

namespace isaac::commands {

std::string readFile(const std::string &path) {
  auto buffer = llvm::MemoryBuffer::getFileOrSTDIN(path);
  if (!buffer)
    throw Error("can't read " + path + ": " + buffer.getError().message());
  return (*buffer)->getBuffer().str();
}

void writeFile(const std::string &path, std::string_view bytes, bool append) {
  llvm::outs().flush();
  std::error_code error;
  llvm::raw_fd_ostream file(path, error,
                            append ? llvm::sys::fs::OF_Append : llvm::sys::fs::OF_None);
  if (!error) {
    file << bytes;
    file.flush();
    error = file.error();
    file.clear_error();
  }
  if (error)
    throw Error("can't write " + path + ": " + error.message());
}

} // namespace isaac::commands
