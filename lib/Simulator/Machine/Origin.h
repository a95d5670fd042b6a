#ifndef ISAAC_SIMULATOR_MACHINE_ORIGIN_H
#define ISAAC_SIMULATOR_MACHINE_ORIGIN_H

#include "Simulator/Fault.h"
#include "Simulator/Machine/Lanes.h"

#include <string>

namespace isaac::sim {

class Warp;

/// The threads and the PTX line that something came from.
struct Origin {
  const Warp *warp;
  LaneMask lanes;
  unsigned line;
};

/// "block 3, thread 40, PTX line 120: st.shared.b32 [%r1], %r2;"
std::string describe(const Origin &origin);
[[noreturn]] void fail(const Origin &origin, CUresult code, const std::string &what);

} // namespace isaac::sim

#endif // ISAAC_SIMULATOR_MACHINE_ORIGIN_H
