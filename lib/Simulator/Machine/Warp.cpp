#include "Simulator/Machine/Machine.h"

namespace isaac::sim {

Warp::Warp(Block &block, unsigned index)
    : block(block), cluster(block.cluster), launch(cluster.launch), index(index),
      local(size_t{launch.kernel.program.localBytes} * warpSize),
      registers(launch.kernel.program.slotCount) {
  std::ranges::fill(std::as_writable_bytes(std::span(registers)), poison);
  for (auto [slot, bits] : launch.kernel.program.constants)
    registers[slot].fill(bits);
}

void Warp::start() {
  static_cast<WarpState &>(*this) = {};
  uint32_t blockThreads = volume(launch.threads);
  live = allLanes >> (warpSize - std::min(warpSize, blockThreads - index * warpSize));
  paths = {{0, live}};
  passedGridWait = launch.isDependent ? 0 : allLanes;
  agent = cluster.agents.add(Agents::Kind::Warp, this, threadAgents.data());
  threadAgents.fill(noAgent);

  const ptx::LaunchBounds &bounds = launch.kernel.bounds;
  uint32_t fairShare = 65536 / alignTo(blockThreads, warpSize) / bounds.minBlocks;
  registerCount = std::min(alignTo(bounds.maxRegisters, 8), fairShare / 8 * 8);
  std::ranges::fill(local, poison);
  for (const SpecialRegister &special : launch.kernel.program.specials)
    registers[special.slot] = readSpecialRegister(special, *this);
}

void Warp::exit(LaneMask lanes) {
  live &= ~lanes;
  if (!live)
    block.noteExit(*this);
}

/// Merges the paths that have met. The earliest one runs next, so that it catches the others up.
Path *Warp::choosePath() {
  std::erase_if(paths, [](const Path &path) { return !path.lanes; });
  if (paths.size() > 1) {
    std::ranges::sort(paths, {}, &Path::pc);
    for (size_t i = paths.size() - 1; i > 0; --i) {
      if (paths[i].pc != paths[i - 1].pc)
        continue;
      paths[i - 1] = {paths[i].pc, paths[i].lanes | paths[i - 1].lanes};
      paths.erase(paths.begin() + static_cast<ptrdiff_t>(i));
    }
  }
  auto runnable = std::ranges::find(paths, false, &Path::isBlocked);
  return runnable == paths.end() ? nullptr : &*runnable;
}

/// Runs a path until it branches, blocks or meets the next path.
bool Warp::advance(Path &path, unsigned &branches) {
  const Instruction *code = launch.kernel.code.data();
  const uint32_t start = path.pc, stop = &path == &paths.back() ? UINT32_MAX : (&path)[1].pc;
  // Splits off threads that go on from elsewhere. This invalidates `path`.
  auto fork = [&](LaneMask lanes, uint32_t pc, bool isBlocked) {
    path.lanes &= ~lanes;
    paths.push_back({pc, lanes, isBlocked});
  };

  for (; path.pc != stop; ++path.pc) {
    const Instruction &instruction = code[path.pc];
    LaneMask lanes = path.lanes;
    if (instruction.guard) {
      LaneMask set = trueLanes(registers[*instruction.guard]);
      lanes &= instruction.guardIsNegated ? ~set : set;
      if (!lanes)
        continue;
    }
    line = instruction.line;
    LaneMask blocked = instruction.mayBlock ? lanes & ~instruction.ready(*this, lanes) : 0;
    if (blocked) {
      uint32_t pc = path.pc++;
      bool hasMoved = pc != start || blocked != path.lanes;
      if (blocked != lanes)
        instruction.execute(*this, lanes & ~blocked);
      fork(blocked, pc, true);
      return hasMoved;
    }
    if (inFlight.any())
      inFlight.check(instruction, origin(lanes));
    if (instruction.flow == Instruction::Flow::Next) {
      instruction.execute(*this, lanes);
      continue;
    }
    ++path.pc;
    if (instruction.flow == Instruction::Flow::Branch) {
      --branches;
      fork(lanes, instruction.target, false);
    } else {
      path.lanes &= ~lanes;
      exit(lanes);
    }
    break;
  }
  return true;
}

bool Warp::run(unsigned branches) {
  for (Path &path : paths)
    path.isBlocked = false;
  bool hasRun = false;
  while (branches) {
    Path *path = choosePath();
    if (!path)
      break;
    hasRun |= advance(*path, branches);
  }
  return hasRun;
}

} // namespace isaac::sim
