#include "Compiler/CapturedErrors.h"

#include "llvm/Support/SaveAndRestore.h"
#include "llvm/Support/raw_ostream.h"

namespace isaac {
namespace {

/// `errs()` gives a file's stream, so this is one, though it never writes to the file.
class Capture : public llvm::raw_fd_ostream {
public:
  Capture() : raw_fd_ostream(fileno(stderr), /*shouldClose=*/false, /*unbuffered=*/true) {}

  std::string text;

private:
  void write_impl(const char *bytes, size_t size) override { text.append(bytes, size); }
};

thread_local Capture *current = nullptr;

} // namespace

// LLVM's option parsers have no hook for their errors, so the linker sends its calls here.
llvm::raw_fd_ostream &realErrs() asm("__real__ZN4llvm4errsEv");
llvm::raw_fd_ostream &wrappedErrs() asm("__wrap__ZN4llvm4errsEv");
llvm::raw_fd_ostream &wrappedErrs() { return current ? *current : realErrs(); }

std::string captureErrors(llvm::function_ref<void()> action) {
  Capture capture;
  llvm::SaveAndRestore scope(current, &capture);
  action();
  return capture.text;
}

} // namespace isaac
