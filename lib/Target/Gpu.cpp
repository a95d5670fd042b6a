#include "Target/Gpu.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace isaac {
namespace {

constexpr int64_t kib = 1024;
constexpr int64_t mib = 1024 * kib;
constexpr int maxMultiprocessors = 4096;

// In order of capability. The parts are the A100, RTX 3090, RTX 4090, H100 SXM, B200 and RTX 5090.
// clang-format off
constexpr std::array<Gpu, 6> gpus{{
  // arch     cap  SMs  threads  block      SM         L2         bytes/s  wgmma  TMA    cluster dependent
  {"sm_80",    80, 108, 2048,    163 * kib, 164 * kib,  40 * mib, 2.0e12,  false, false,  1,     false},
  {"sm_86",    86,  82, 1536,     99 * kib, 100 * kib,   6 * mib, 0.9e12,  false, false,  1,     false},
  {"sm_89",    89, 128, 1536,     99 * kib, 100 * kib,  72 * mib, 1.0e12,  false, false,  1,     false},
  {"sm_90a",   90, 132, 2048,    227 * kib, 228 * kib,  50 * mib, 3.0e12,  true,  true,  16,     true},
  {"sm_100",  100, 148, 2048,    227 * kib, 228 * kib, 126 * mib, 8.0e12,  false, true,  16,     true},
  {"sm_120",  120, 170, 1536,     99 * kib, 100 * kib,  96 * mib, 1.8e12,  false, true,   8,     true},
}};
// clang-format on

std::optional<Gpu> findArchitecture(std::string_view arch) {
  const auto *row = std::ranges::find(gpus, arch, &Gpu::arch);
  return row == gpus.end() ? std::nullopt : std::optional(*row);
}

/// Takes a number from 1 to `most`, with the colon before it, off the front of `text`.
bool takeCount(std::string_view &text, int most, int &count) {
  if (!text.starts_with(':'))
    return false;
  auto [stop, error] = std::from_chars(text.data() + 1, text.data() + text.size(), count);
  text.remove_prefix(stop - text.data());
  return error == std::errc() && count >= 1 && count <= most;
}

} // namespace

std::string Gpu::name() const {
  std::optional<Gpu> row = findArchitecture(arch);
  std::string part = std::string(arch) + ":" + std::to_string(multiprocessors);
  if (!row || row->maxClusterSize != maxClusterSize)
    return part + ":" + std::to_string(maxClusterSize);
  return row->multiprocessors == multiprocessors ? std::string(arch) : part;
}

std::span<const Gpu> knownGpus() { return gpus; }

const Gpu &defaultGpu() { return *std::ranges::find(gpus, "sm_90a", &Gpu::arch); }

std::optional<Gpu> findGpu(std::string_view name) {
  size_t colon = name.find(':');
  std::optional<Gpu> gpu = findArchitecture(name.substr(0, colon));
  if (!gpu || colon == std::string_view::npos)
    return gpu;
  name.remove_prefix(colon);
  bool isValid = takeCount(name, maxMultiprocessors, gpu->multiprocessors) &&
                 (name.empty() || takeCount(name, gpu->maxClusterSize, gpu->maxClusterSize));
  return isValid && name.empty() ? gpu : std::nullopt;
}

std::optional<Gpu> findGpu(int major, int minor) {
  // A cubin runs on later minor versions of its major one, unless its name ends in "a".
  std::optional<Gpu> best;
  for (const Gpu &gpu : gpus) {
    int builtFor = gpu.capability % 10;
    bool runs = gpu.arch.ends_with('a') ? builtFor == minor : builtFor <= minor;
    if (gpu.capability / 10 == major && runs)
      best = gpu;
  }
  // The driver assembles this PTX for any later GPU, and none of those has less shared memory.
  return best || major < 9 ? best : findArchitecture("sm_86");
}

std::string describeUnknownGpu(std::string_view name) {
  std::string message = "unknown GPU '" + std::string(name) + "'; the known ones are";
  for (const Gpu &gpu : gpus)
    message.append(" ").append(gpu.arch);
  return message;
}

} // namespace isaac
