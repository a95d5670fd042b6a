// Any bytes must give either an error or a kernel that answers each question or refuses it. The
// code in an archive is trusted, and isn't run.
#include "Execution/Serialize.h"
#include "isaac/Archive.h"

#include <fstream>

#include <sys/mman.h>

using namespace isaac;

/// Asks what a call would need, with each extent and type of the problem.
static void probe(const Kernel &kernel, const Problem &problem) {
  std::vector<Argument> bindings;
  bindings.reserve(problem.types.size() + problem.symbols.size());
  for (const auto &[name, type] : problem.types)
    bindings.push_back(named(name, type));
  for (const auto &[name, value] : problem.symbols)
    bindings.push_back(named(name, value.min));
  std::vector<TensorView> tensors = kernel.tensorsFor(bindings);
  auto tensor = tensors.begin();
  for (const ParameterInfo &parameter : kernel.info().parameters) {
    if (parameter.kind == ParameterInfo::Kind::Scalar)
      bindings.push_back(named(parameter.name, 1));
    else if (parameter.kind != ParameterInfo::Kind::Const)
      bindings.push_back(named(parameter.name, *tensor++));
  }
  kernel.problem(bindings);
  kernel.workspaceBytes(bindings);
  kernel.emit(Artifact::Ptx, bindings);
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  static const std::string path = "/proc/self/fd/" + std::to_string(memfd_create("archive", 0));
  // The checksum would stop nearly every input at the door.
  std::string bytes(data, size);
  const size_t headerBytes = addHeader("").size();
  if (size >= headerBytes)
    bytes = addHeader(bytes.substr(headerBytes));
  std::ofstream(path, std::ios::binary) << bytes;
  try {
    for (const detail::ArchiveContents::Entry &entry : readArchive(bytes).kernels) {
      Kernel kernel = load(path, {.name = entry.signature.name, .device = Device::Sim});
      for (const Binary &binary : entry.binaries)
        probe(kernel, binary.problem);
    }
  } catch (const Error &) {
    return 0;
  }
  return 0;
}
