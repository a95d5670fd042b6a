// Chains of inline PTX instructions that add into the same registers, as a step's `wgmma`s do.
//
// LLVM takes each such instruction to define up to 128 registers anew, and its time grows with the
// square of a chain's length. So the instructions inside a chain are shown to it without those
// registers, which are written back into the PTX.
#ifndef ISAAC_TARGET_ACCUMULATIONS_H
#define ISAAC_TARGET_ACCUMULATIONS_H

#include <optional>
#include <string>
#include <string_view>

namespace llvm {
class Module;
} // namespace llvm

namespace isaac {

/// Leaves the sums only to the first and the last instruction of each chain.
void hideAccumulations(llvm::Module &module);

/// Completes the PTX of such a module. Gives nothing if a chain's two ends got different registers.
std::optional<std::string> restoreAccumulations(std::string_view ptx);

} // namespace isaac

#endif // ISAAC_TARGET_ACCUMULATIONS_H
