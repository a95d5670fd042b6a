#include "Search/Terms.h"

#include "Search/Hardware.h"

#include <numeric>

namespace mlir::isaac {
namespace {

using Stream = Workload::Stream;

/// The elements of the tiles along `axes`, for each that lies within the extents.
double getPadding(const Workload &workload, SourceSet axes, const Choice &choice) {
  return workload.countTiles(axes, choice.sizes) * countAlong(axes, choice.sizes) /
         countAlong(axes, workload.extents);
}

//===------------------------------------------------------------------------------------------===//
// The ordinary cores
//===------------------------------------------------------------------------------------------===//

void addLimits(Terms &terms, const StreamEstimate &estimate) {
  const StreamEstimate::Limits &limits = estimate.limits;
  terms.addLog("time", estimate.microseconds);
  for (auto [name, limit] : {std::pair("issue", limits.issue),
                             {"l1", limits.l1},
                             {"l2", limits.l2},
                             {"starting", limits.starting},
                             {"waiting", limits.waiting},
                             {"merging", estimate.waves * estimate.tally.merging},
                             {"memory", limits.memory},
                             {"prefetching", limits.prefetching},
                             {"apart", limits.apart}})
    terms.add(name, limit / estimate.microseconds);
}

void addGrid(Terms &terms, const Gpu &gpu, const Choice &choice, const StreamEstimate &estimate) {
  double blocks = estimate.blocks / gpu.multiprocessors, waves = estimate.each / estimate.resident;
  terms.addLog("blocks", blocks);
  terms.add("balance", blocks / estimate.each);
  terms.addLog("waves", estimate.waves);
  terms.add("last wave", waves / std::ceil(waves));
  terms.addLog("resident warps", estimate.resident * estimate.warps);
  terms.addLog("split", double(choice.split));
  terms.add("is split", choice.split > 1);
  terms.add("large cluster", choice.split > 8);
  terms.add("prefetches", choice.prefetch > 0);
  terms.add("prefetched", std::min(double(choice.prefetch) / estimate.tally.steps, 1.0) / waves);
}

void addThreads(Terms &terms, const Workload &workload, const Choice &choice,
                const StreamEstimate &estimate) {
  SourceSet parallel = workload.loops.front().axes, inner = 0;
  for (const Workload::Loop &loop : workload.loops)
    inner |= loop.axes & ~parallel;
  terms.addLog("warps", estimate.warps);
  terms.add("idle lanes", 1 - estimate.threads / (32 * estimate.warps));
  terms.add("odd threads", !llvm::isPowerOf2_64(int64_t(estimate.threads)));
  terms.addLog("registers", estimate.registers);
  terms.add("register pressure", estimate.registers / estimate.availableRegisters);
  terms.addLog("own results", countAlong(parallel, estimate.own));
  terms.addLog("own terms", countAlong(inner, estimate.own));
  for (auto [padding, ragged, axes] : {std::tuple("result padding", "ragged results", parallel),
                                       {"term padding", "ragged terms", inner}}) {
    terms.addLog(padding, getPadding(workload, axes, choice));
    terms.add(ragged, getPadding(workload, axes, choice) > 1);
  }
  terms.addLog("code", estimate.tally.code);
  terms.addLog("steps", estimate.tally.steps);
  terms.add("loops", estimate.tally.steps > 1);
  terms.addLog("scopes", double(workload.loops.size()));
  terms.addLog("sharers", estimate.tally.sharers);
  terms.addLog("sharing warps", estimate.tally.sharingWarps);
}

void addAccesses(Terms &terms, const Workload &workload, const Choice &choice,
                 const StreamEstimate::Tally &tally) {
  double accesses = std::max(tally.accesses, 1.0), all = 1, written = 0, masked = 0;
  for (const Stream &stream : workload.streams) {
    all += stream.bytes;
    written += stream.isWrite ? stream.bytes : 0;
    masked += stream.isMasked ? stream.bytes : 0;
  }
  terms.add("written", written / all);
  terms.add("masked", masked / all);
  terms.add("reuses", workload.product.has_value());
  terms.add("early reads", choice.earlyReads);
  terms.add("staged reads", choice.reads != Staging::None);
  terms.add("staged writes", choice.writes != Staging::None);
  terms.add("spans", choice.spans);
  terms.add("pipelined", choice.isPipelined());
  terms.add("copiers", choice.copiers > 0);
  terms.addLog("access bytes", std::max(tally.accessBytes / accesses, 1.0));
  terms.addLog("accesses a step", 1 + tally.accesses / tally.steps);
  terms.addLog("lines an access", 1 + tally.lines / accesses);
  terms.addLog("read row", tally.readRowBytes);
  terms.addLog("written row", tally.writtenRowBytes);
}

//===------------------------------------------------------------------------------------------===//
// The tensor cores
//===------------------------------------------------------------------------------------------===//

void addLimits(Terms &terms, const ProductEstimate &estimate) {
  const ProductEstimate::Step &step = estimate.step;
  const ProductEstimate::Epilogue &epilogue = estimate.epilogue;
  const ProductEstimate::Overheads &overheads = estimate.overheads;
  double tiles = estimate.tilesInTurn, steps = tiles * estimate.steps;
  terms.addLog("time", estimate.microseconds);
  terms.addLog("step", step.total);
  for (auto [name, cycles] : {std::pair("tensor", steps * step.tensor),
                              {"shared memory", steps * step.sharedMemory},
                              {"issue", steps * step.issue},
                              {"serial", steps * step.serial},
                              {"l2", steps * step.l2},
                              {"thread copies", steps * step.threadCopies},
                              {"copy latency", steps * step.copyLatency},
                              {"epilogue issue", tiles * epilogue.issue},
                              {"epilogue l1", tiles * epilogue.l1},
                              {"epilogue waiting", tiles * epilogue.waiting},
                              {"set-up", overheads.setUp + overheads.filling},
                              {"prefetching", overheads.prefetching},
                              {"merging", overheads.merging},
                              {"memory", estimate.memory}})
    terms.add(name, cycles / cyclesPerMicrosecond / estimate.microseconds);
}

void addGrid(Terms &terms, const Gpu &gpu, const Choice &choice, const ProductEstimate &estimate) {
  terms.addLog("tiles in turn", estimate.tilesInTurn);
  terms.add("busy", estimate.busy);
  terms.add("balance", estimate.tiles / gpu.multiprocessors / estimate.each);
  terms.addLog("steps", estimate.steps);
  terms.addLog("stages", double(choice.stages));
  terms.add("two stages", choice.stages <= 2 && estimate.steps > double(choice.stages));
  terms.addLog("occupancy", double(choice.occupancy));
  terms.addLog("together", estimate.together);
  terms.add("room for next", estimate.each < double(choice.occupancy));
  terms.add("teams", choice.teams > 1);
  terms.add("cluster", choice.cluster > 1);
  terms.addLog("split", double(choice.split));
  terms.add("is split", choice.split > 1);
  terms.add("prefetches", choice.prefetch > 0);
  terms.add("prefetched", std::min(double(choice.prefetch) / estimate.steps, 1.0) *
                              estimate.together / estimate.each);
}

void addTile(Terms &terms, const Workload &workload, const Choice &choice,
             const ProductEstimate &estimate) {
  const Workload::Product &product = *workload.product;
  const ProductEstimate::Registers &registers = estimate.registers;
  terms.addLog("rows", estimate.rows);
  terms.addLog("columns", estimate.columns);
  terms.addLog("column alignment", double(std::gcd(int64_t(estimate.columns), 64)));
  terms.addLog("depth", estimate.depth * estimate.operandBytes);
  terms.addLog("taps", estimate.depth / double(choice.sizes[product.depth.front()]));
  terms.addLog("result padding", getPadding(workload, workload.loops.front().axes, choice));
  terms.addLog("depth padding", getPadding(workload, toSet(product.depth), choice));
  terms.addLog("warps", estimate.warps);
  terms.addLog("column warps", double(choice.columnWarps));
  terms.addLog("accumulators", registers.sums);
  terms.add("register pressure", registers.needed / registers.available);
  terms.addLog("spills", 1 + std::max(registers.needed - 0.9 * registers.available, 0.0));
  terms.add("copier pressure", registers.copierPressure);
  terms.addLog("operand bytes", estimate.operandBytes);
  terms.addLog("products", double(product.products));
  terms.add("flushes", product.flush > 0);
  terms.add("nested", product.loop > 1);
  terms.add("wgmma", choice.wgmma);
  terms.add("lhs in registers", choice.lhsInRegisters);
}

void addAccesses(Terms &terms, const Workload &workload, const Choice &choice,
                 const ProductEstimate::Copies &copies) {
  const Workload::Product &product = *workload.product;
  const Workload::Side *left = &product.lhs, *right = &product.rhs;
  if (choice.swap)
    std::swap(left, right);
  for (auto [name, side] : {std::pair("left transposed", left), {"right transposed", right}})
    terms.add(name, llvm::any_of(side->streams, [&](size_t number) {
                return workload.streams[number].contiguous != product.depth.front();
              }));
  terms.add("transposed write", llvm::any_of(workload.streams, [&](const Stream &stream) {
              return stream.isWrite && stream.contiguous != right->axes.front();
            }));
  terms.addLog("tma row", copies.rowBytes);
  terms.add("misalignment", copies.misalignment);
  terms.add("raw", choice.raw);
  terms.add("spans", choice.spans);
  terms.add("copiers", choice.copiers > 0);
  terms.addLog("loads in flight", 1 + copies.loadsInFlight);
  terms.add("early reads", choice.earlyReads);
  terms.add("staged epilogue", choice.epilogue);
  terms.add("tma writes", choice.writes == Staging::Tma);
  terms.add("thread writes", choice.writes == Staging::Threads);
  terms.addLog("chunks", double(choice.chunks));
}

} // namespace

Terms describe(const Workload &workload, const Gpu &gpu, const Choice &choice,
               const StreamEstimate &estimate) {
  Terms terms;
  addLimits(terms, estimate);
  addGrid(terms, gpu, choice, estimate);
  addThreads(terms, workload, choice, estimate);
  addAccesses(terms, workload, choice, estimate.tally);
  terms.add("realigns", choice.realign);
  terms.add("looks ahead", choice.lookahead > 0);
  terms.add("ragged share", estimate.raggedShare);
  return terms;
}

Terms describe(const Workload &workload, const Gpu &gpu, const Choice &choice,
               const ProductEstimate &estimate) {
  Terms terms;
  addLimits(terms, estimate);
  addGrid(terms, gpu, choice, estimate);
  addTile(terms, workload, choice, estimate);
  addAccesses(terms, workload, choice, estimate.copies);
  return terms;
}

} // namespace mlir::isaac
