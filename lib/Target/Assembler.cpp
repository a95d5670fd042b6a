#include "Target/Assembler.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Object/ELF.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"

#include <csignal>
#include <dlfcn.h>
#include <mutex>
#include <sys/wait.h>

using namespace llvm;

namespace isaac {
namespace {

class TemporaryFile {
public:
  explicit TemporaryFile(StringRef suffix, StringRef contents = "") {
    int descriptor = -1;
    if (sys::fs::createTemporaryFile("isaac", suffix, descriptor, path))
      return;
    remover.setFile(path);
    raw_fd_ostream stream(descriptor, /*shouldClose=*/true);
    stream << contents;
    stream.close();
    written = !stream.has_error();
    stream.clear_error();
  }

  explicit operator bool() const { return written; }
  StringRef name() const { return path; }

  std::string read() const {
    auto buffer = MemoryBuffer::getFile(path);
    return buffer ? (*buffer)->getBuffer().str() : std::string();
  }

private:
  SmallString<128> path;
  FileRemover remover;
  bool written = false;
};

struct Finished {
  int status;
  std::string output;
};

/// Kills the process once `stop` is requested. Gives nothing if it can't start, or if someone else
/// ends it, which says nothing of its input.
std::optional<Finished> execute(ArrayRef<StringRef> command, const std::stop_token &stop = {}) {
  TemporaryFile output("log");
  if (!output)
    return std::nullopt;
  sys::ProcessInfo process = sys::ExecuteNoWait(command.front(), command, std::nullopt,
                                                {StringRef(), output.name(), output.name()});
  if (process.Pid == sys::ProcessInfo::InvalidPid)
    return std::nullopt;
  siginfo_t ending{};
  {
    // Until the process is reaped, no other can have its number.
    std::stop_callback end(stop, [&] { kill(process.Pid, SIGKILL); });
    sys::RetryAfterSignal(-1, waitid, P_PID, process.Pid, &ending, WEXITED | WNOWAIT);
  }
  int status = sys::Wait(process, /*SecondsToWait=*/std::nullopt).ReturnCode;
  bool wasEnded = ending.si_code != CLD_EXITED && !stop.stop_requested() &&
                  !is_contained({SIGSEGV, SIGABRT, SIGFPE, SIGILL}, ending.si_status);
  if (status == -1 || wasEnded)
    return std::nullopt;
  return Finished{status, output.read()};
}

std::vector<std::string> placesOfPtxas() {
  std::vector<std::string> places;
  if (std::optional<std::string> home = sys::Process::GetEnv("CUDA_HOME"))
    places.push_back(*home + "/bin/ptxas");
  // NVIDIA's wheel, where this library lies in a Python package beside it.
  if (Dl_info library{}; dladdr(reinterpret_cast<void *>(&placesOfPtxas), &library))
    for (const char *up : {"/..", "/../.."})
      places.push_back(
          (sys::path::parent_path(library.dli_fname) + up + "/nvidia/cu13/bin/ptxas").str());
  if (ErrorOr<std::string> onPath = sys::findProgramByName("ptxas"))
    places.push_back(*onPath);
  places.emplace_back("/usr/local/cuda/bin/ptxas");
  return places;
}

struct Ptxas {
  std::optional<std::string> path;
  /// Whether each candidate has answered.
  bool isSettled = false;
};

/// An older ptxas can't read our PTX, and a newer one's cubins need a newer driver.
Ptxas findPtxas() {
  static std::mutex mutex;
  static Ptxas found;
  std::lock_guard lock(mutex);
  if (found.isSettled)
    return found;
  bool allAnswered = true;
  for (const std::string &path : placesOfPtxas()) {
    if (!sys::fs::can_execute(path))
      continue;
    std::optional<Finished> version = execute({path, "--version"});
    if (version && StringRef(version->output).contains("release 13."))
      return found = {path, true};
    // On a full disk it seems to say nothing.
    allAnswered &= version && !version->output.empty();
  }
  return found = {std::nullopt, allAnswered};
}

/// ptxas reports success even where a full disk cut its output short.
bool isWhole(StringRef cubin) {
  Expected<object::ELF64LEFile> file = object::ELF64LEFile::create(cubin);
  return !errorToBool(file.takeError()) && !errorToBool(file->sections().takeError()) &&
         !errorToBool(file->program_headers().takeError());
}

/// The 12 of "…, 12 bytes spill stores, …", or 0.
int numberBefore(StringRef line, StringRef unit) {
  size_t end = line.find(unit);
  if (end == StringRef::npos)
    return 0;
  int number = 0;
  to_integer(line.take_front(end).rsplit(' ').second, number, 10);
  return number;
}

} // namespace

AssemblerReport AssemblerReport::parse(std::string_view log) {
  AssemblerReport report;
  for (StringRef line : split(log, '\n')) {
    if (size_t note = line.find("(C75"); note != StringRef::npos) {
      report.performanceNotes.push_back(line.substr(note).str());
      continue;
    }
    report.registers = std::max(report.registers, numberBefore(line, " registers"));
    report.spilledBytes = std::max(report.spilledBytes, numberBefore(line, " bytes spill stores"));
  }
  return report;
}

const std::string &toolchainIdentity() {
  static const std::string identity = [] {
    std::vector<std::string> files = placesOfPtxas();
    // An executable's own name may be relative, or not a path at all.
    Dl_info library{};
    dladdr(reinterpret_cast<void *>(&placesOfPtxas), &library);
    bool isLibrary = library.dli_fname && StringRef(library.dli_fname).contains(".so");
    files.emplace_back(isLibrary ? library.dli_fname : "/proc/self/exe");
    std::string text;
    for (const std::string &file : files)
      if (sys::fs::file_status status; !sys::fs::status(file, status))
        text += std::to_string(status.getSize()) + "@" +
                std::to_string(status.getLastModificationTime().time_since_epoch().count()) + " ";
    return text;
  }();
  return identity;
}

std::optional<Assembly> runAssembler(const std::string &ptx, const Gpu &gpu,
                                     const std::stop_token &stop) {
  std::optional<std::string> ptxas = findPtxas().path;
  if (!ptxas)
    return std::nullopt;
  TemporaryFile input("ptx", ptx);
  TemporaryFile cubin("cubin");
  if (!input || !cubin)
    return std::nullopt;
  SmallVector<StringRef> command = {*ptxas,          "--verbose",  "--gpu-name", gpu.arch,
                                    "--output-file", cubin.name(), input.name()};
  if (wantsLineInfo())
    command.push_back("--generate-line-info");
  // Each launch then has a thread of its own.
  constexpr size_t maxThreads = 8;
  size_t launches = StringRef(ptx).count(".entry ");
  std::string threads = std::to_string(std::min(launches, maxThreads));
  if (launches > 1)
    command.append({"--split-compile", threads});
  std::optional<Finished> run = execute(command, stop);
  if (!run)
    return std::nullopt;
  std::string code = run->status == 0 ? cubin.read() : std::string();
  StringRef log = run->output;
  bool lackedRoom = run->status == 0 ? !isWhole(code)
                                     : log.contains("could not be opened") ||
                                           log.contains("Memory allocation failure");
  if (lackedRoom)
    return std::nullopt;
  return Assembly{std::move(code), run->output, AssemblerReport::parse(run->output)};
}

bool wantsLineInfo() {
  std::string value = sys::Process::GetEnv("ISAAC_LINE_INFO").value_or("");
  return !value.empty() && value != "0";
}

bool mayHaveAssembler() {
  Ptxas ptxas = findPtxas();
  return ptxas.path || !ptxas.isSettled;
}

} // namespace isaac
