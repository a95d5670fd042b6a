#include "Commands/Files.h"

#include "Commands/Bindings.h"
#include "Execution/Files.h"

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

void writeFile(const std::string &path, std::string_view bytes) {
  if (path == "-")
    appendToFile(path, bytes);
  else
    replaceFile(path, bytes);
}

void appendToFile(const std::string &path, std::string_view bytes) {
  llvm::outs().flush();
  std::error_code error;
  llvm::raw_fd_ostream file(path, error, llvm::sys::fs::OF_Append);
  if (!error) {
    file << bytes;
    file.flush();
    error = file.error();
    file.clear_error();
  }
  if (error)
    throw Error("can't write " + path + ": " + error.message());
}

void refuseToOverwrite(const std::string &output, const std::vector<std::string> &inputs) {
  if (output == "-" || !llvm::sys::fs::is_regular_file(output))
    return;
  for (const std::string &input : inputs)
    if (llvm::sys::fs::equivalent(output, input == "-" ? "/dev/stdin" : input))
      throw UsageError("writing " + output + " would overwrite " + input +
                       ", which this command reads");
}

} // namespace isaac::commands
