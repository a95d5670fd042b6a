#ifndef ISAAC_COMPILER_BESTGUESS_H
#define ISAAC_COMPILER_BESTGUESS_H

#include "Compiler/Compiler.h"
#include "isaac/Error.h"

namespace isaac {

/// What `use` gives for the best schedule of which it throws no CompileError.
template <typename Use>
auto withBestGuess(const Program &program, const Problem &problem, const Gpu &gpu, Use use) {
  std::exception_ptr firstRefusal;
  Schedules schedules(program, problem, gpu);
  // The first is nearly always enough, and much quicker to find than the rest.
  std::vector<Candidate> candidates = schedules.ranked(1);
  for (size_t next = 0; next < candidates.size(); ++next) {
    try {
      return use(candidates[next].schedule);
    } catch (const CompileError &) {
      if (!firstRefusal) {
        firstRefusal = std::current_exception();
        candidates = schedules.ranked();
      }
    }
  }
  std::rethrow_exception(firstRefusal);
}

} // namespace isaac

#endif // ISAAC_COMPILER_BESTGUESS_H
