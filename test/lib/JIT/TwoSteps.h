// A kernel whose PTX and plan are written by hand, so that tests of the launcher depend on none of
// the compiler's choices.
#ifndef ISAAC_TEST_LIB_JIT_TWOSTEPS_H
#define ISAAC_TEST_LIB_JIT_TWOSTEPS_H

#include <filesystem>
#include <vector>

namespace isaac::test {

/// Writes an ahead-of-time file with `two_steps(x: f32[N], alpha: f32 = 1) -> (y: f32[N])`. Its
/// first launch puts `alpha * x` in the workspace, and its second adds 1 to that. Any N up to 2^24
/// and any stride of `x` and `y` will do. Both run `times` over, on `y` after the first.
std::filesystem::path writeTwoSteps(const std::filesystem::path &folder, int times = 1);

std::vector<float> expectedOfTwoSteps(std::vector<float> x, float alpha = 1);

} // namespace isaac::test

#endif // ISAAC_TEST_LIB_JIT_TWOSTEPS_H
