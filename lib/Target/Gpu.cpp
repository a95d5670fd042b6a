#include "Target/Gpu.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

namespace isaac {
namespace {

constexpr int64_t kib = 1024;

// In order of capability. The parts are the A100, RTX 3090, RTX 4090, H100 SXM, B200 and RTX 5090.
// clang-format off
constexpr std::array<Gpu, 6> gpus{{
  // arch     cap  SMs  threads  block      SM         L2   GB/s  wgmma  TMA    cluster dependent
  {"sm_80",    80, 108, 2048,    163 * kib, 164 * kib,  40, 2039, false, false,  1,     false},
  {"sm_86",    86,  82, 1536,     99 * kib, 100 * kib,   6,  936, false, false,  1,     false},
  {"sm_89",    89, 128, 1536,     99 * kib, 100 * kib,  72, 1008, false, false,  1,     false},
  {"sm_90a",   90, 132, 2048,    227 * kib, 228 * kib,  50, 3352, true,  true,  16,     true},
  {"sm_100",  100, 148, 2048,    227 * kib, 228 * kib, 126, 8000, false, true,  16,     true},
  {"sm_120",  120, 170, 1536,     99 * kib, 100 * kib,  96, 1792, false, true,   8,     true},
}};
// clang-format on

/// What a name can say of a part, in its order.
constexpr std::array partCounts{&Gpu::multiprocessors, &Gpu::maxClusterSize,
                                &Gpu::memoryGBPerSecond, &Gpu::l2MiB};

int getLimit(const Gpu &architecture, int Gpu::*count) {
  if (count == &Gpu::maxClusterSize)
    return architecture.maxClusterSize;
  return count == &Gpu::memoryGBPerSecond ? 1'000'000 : 4096;
}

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
  Gpu row = findArchitecture(arch).value_or(Gpu());
  std::string name(arch), pending;
  for (int Gpu::*count : partCounts) {
    pending += ":" + std::to_string(this->*count);
    if (this->*count != row.*count)
      name += std::exchange(pending, "");
  }
  return name;
}

std::span<const Gpu> knownGpus() { return gpus; }

const Gpu &defaultGpu() { return *std::ranges::find(gpus, "sm_90a", &Gpu::arch); }

std::optional<Gpu> findGpu(std::string_view name) {
  size_t colon = name.find(':');
  std::optional<Gpu> gpu = findArchitecture(name.substr(0, colon));
  if (!gpu || colon == std::string_view::npos)
    return gpu;
  name.remove_prefix(colon);
  for (int Gpu::*count : partCounts)
    if (!name.empty() && !takeCount(name, getLimit(*gpu, count), *gpu.*count))
      return std::nullopt;
  return name.empty() ? gpu : std::nullopt;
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
