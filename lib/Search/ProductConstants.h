// The constants of the model in ProductCost.cpp.

#ifndef ISAAC_SEARCH_PRODUCTCONSTANTS_H
#define ISAAC_SEARCH_PRODUCTCONSTANTS_H

namespace mlir::isaac::product_constants {

// Times are in cycles. docs/cost-model.md says where the constants come from.

/// A launch's start, and what is left of it if its blocks fit beside those of the one before.
constexpr double setUpTime = 1300, earlySetUpTime = 999;
/// However little it does, a launch waits for its barriers, a tensor map and one copy in turn.
constexpr double shortestTime = 1900;
/// What it adds: for each warp that multiplies or copies, for an operand in registers, and for
/// spans.
constexpr double warpSetUpTime = 69, copierSetUpTime = 12.8, registerSetUpTime = 100,
                 spanSetUpTime = 394;
/// To fetch the code of a matrix instruction.
constexpr double codeTime = 15.3;
/// What nothing overlaps of the first step's copies, and of the last step's products.
constexpr double rampShare = 0.123, drainShare = 0.23;
/// The same of the shorter of a step's copies and its products.
constexpr double fillShare = 0.099;
/// What the first step adds: of its serial work, whose code is cold, and for each of its bytes.
constexpr double coldShare = 0.09, firstByteTime = 0.0033;
/// What the first copies lose: for each block that asks for the same tile, and if their rows start
/// inside cache lines.
constexpr double readerTime = 1.73, misalignedSetUpTime = 352;
/// What is left of the start behind a launch of the same call, and what copiers' prefetches then
/// cost.
constexpr double handedSetUpShare = 0.28, latePrefetchFactor = 3.6;
/// What a later wave of blocks takes to start, and what it repeats of the filling and the merging.
constexpr double waveTime = 1050, waveShare = 0.63;
/// For each of a thread's loads before the loop.
constexpr double residentLoadTime = 6.4;
/// What the tiles lose where clusters that start early spread unevenly.
constexpr double unevenShare = 0.053;
/// What a prefetch leaves of a launch's start, and what a byte adds that every block stages before
/// its loop.
constexpr double prefetchedShare = 0.36, residentByteTime = 0.021;
/// What a prefetched line takes, beside one of a launch on the ordinary cores.
constexpr double prefetchShare = 1.65;
/// What shows of the shorter of a step's copies and its products: always, and with a single stage.
constexpr double apartShare = 0.025, oneStageShare = 0.28;
/// The stages that aren't in flight: the one being read, and for a while the one before it.
constexpr double busyStages = 1.65;
/// What is in flight at least, and where copiers hold their loads in registers.
constexpr double leastStages = 0.6, leastCopierStages = 0.86;
/// What shows of the lesser limits: of the products, of the copies, and of a whole step.
constexpr double multiplyLimitsShare = 0.59, copyLimitsShare = 0.62, stepLimitsShare = 1.65;
/// The same of a launch, and of one whose tiles share a multiprocessor and are all copied by TMA.
constexpr double loneLimitsShare = 1.27, sharedLimitsShare = 0.79;
/// How much longer a tile takes for sharing its multiprocessor: with other blocks, and with
/// another team.
constexpr double sharingFactor = 1.43, teamFactor = 1.15;
/// What a loop loses of the time that another tile's epilogue takes in the L1 cache, and if threads
/// copy its operands.
constexpr double hiddenStoreShare = 0.091, copiedStoreShare = 0.32;
/// From one wgmma of a warpgroup to its next, however narrow.
constexpr double wgmmaTime = 13.9;
/// The blocks of a split exchange their partial results: in all, for each block and each word.
constexpr double clusterLatency = 359, memberTime = 26, mergedWordTime = 0.23;
/// What a step loses in a cluster of more than two, whose blocks crowd into a part of the GPU.
constexpr double crowdedShare = 0.0191;
/// What two blocks that share their copies lose in waiting for each other, at first and each step.
constexpr double pairSetUpTime = 1120, pairStepTime = 29;

/// What a step costs that nothing overlaps, with one warpgroup and with more that take turns: in
/// itself, if it computes an operand, and for each cycle of its other instructions.
constexpr double loneStepTime = 14.2, loneOperandTime = 185, loneIssueFactor = 0.39;
constexpr double stepTime = 14, operandTime = 120, issueFactor = 0.093;
/// What mma.sync loses where each scheduler has one warp, which waits for its own loads.
constexpr double loneWarpShare = 0.3;
/// What it waits at each step for its first operands.
constexpr double syncStepTime = 46;
/// For an operation on one element of an operand. Then the operations that load one, and that
/// convert a raw one.
constexpr double elementTime = 0.0138, operandOperations = 0.26, rawOperations = 3.4;
/// The operations that flush one sum.
constexpr double flushOperations = 0.7;
/// For an operation in a step that decodes, and what its warpgroup waits for its loads and its last
/// wgmma.
constexpr double decodingTime = 0.0107, decodingLatency = 319;
/// What a flush waits for the last wgmma, and for block scales.
constexpr double flushLatency = 33, scaleLatency = 141;
/// What a warp takes from the L1 cache to load a block scale for each thread.
constexpr double scaleLoadTime = 4.9;
/// The lanes that load each scale of a decoded operand.
constexpr double scaleLanes = 4;
/// For a byte of shared memory that the tensor cores read, and for one that TMA writes.
constexpr double operandByteTime = 0.0075, copiedByteTime = 0.00089;

/// What device memory loses: of a large tensor that several tiles read, and by idle
/// multiprocessors.
constexpr double rereadShare = 0.069, idleShare = 0.107;
/// What it loses at the end of each of a tile's rows.
constexpr double memoryRowBytes = 6.5;
/// What a byte counts as there that an earlier launch has written.
constexpr double handedShare = 0.54;
/// What it loses for each byte that every multiprocessor takes from the L2 cache meanwhile.
constexpr double contendedByteTime = 0.00072;
/// What a multiprocessor can take from device memory in a cycle.
constexpr double memoryRate = 43;
/// What a multiprocessor can take from the L2 cache in a cycle: alone, and when all do.
constexpr double l2Rate = 116, sharedL2Rate = 112;
/// For a byte that it writes there when all do, and for one that must first make room.
constexpr double writtenByteTime = 0.0182, evictingByteTime = 0.023;
/// What TMA takes for a box and for each of its rows, and more if they are misaligned or skip some.
constexpr double boxTime = 63, rowTime = 0.86, misalignedRowTime = 0.28, stridedRowTime = 0.179;
/// For a loose row or a line of one, and to prefetch such a row.
constexpr double looseRowTime = 2.3, prefetchedRowTime = 0.58;
/// For each run of evenly spaced rows in a box.
constexpr double runTime = 1.73;
/// For a row that TMA fills up with zeros, and for one that it fills whole.
constexpr double paddedRowTime = 2.9, filledRowTime = 0.46;
/// For one that lies between those of two taps.
constexpr double emptyRowTime = 2.1;
/// What the L2 cache sends: more for misaligned rows, less for a multicast, and around loose rows
/// and spans.
constexpr double misalignedShare = 2.2, multicastShare = 0.72, looseFactor = 1.17,
                 spanFactor = 1.47;
/// A copier's instructions: for a vector, a transposed element, a mask and an operation of the
/// source.
constexpr double vectorInstructions = 5.4, transposeInstructions = 2.8, maskInstructions = 1.63,
                 workInstructions = 1.34;
/// For a step of a warp that copies, and for each of its instructions.
constexpr double copierStepTime = 40, copierInstructionTime = 1.26;
/// What each of those instructions takes from the warps that multiply: in a plain copy, and in one
/// that computes, with one warpgroup and with more.
constexpr double stolenIssueTime = 0.141, loneStolenWorkTime = 0.113, stolenWorkTime = 0.112;
/// What it takes of the slots in which they issue.
constexpr double sharedIssueTime = 0.055;
/// What the L2 cache sends past the ends of a row that threads copy, and of rows that join up.
constexpr double rowEndBytes = 61, spanEndBytes = 143;
/// What a byte between the elements of such a row counts as.
constexpr double gapShare = 0.55;
/// What threads take to copy: for an instruction of a warp, and for a cache line.
constexpr double copyInstructionTime = 0.091, copyLineTime = 0.155;
/// For a warp to take an element of each thread from a span.
constexpr double spanElementTime = 0.24;
/// What a byte of a span that cp.async writes holds up the products.
constexpr double spanByteTime = 0.0109;
/// For a byte by cp.async whose rows lie differently in the lines of global and shared memory.
constexpr double asyncByteTime = 0.0112;
/// The same where the pieces pass through an L1 cache that shared memory has left too small.
constexpr double starvedByteTime = 0.045;
/// The same for any byte from device memory.
constexpr double waitingByteTime = 0.075;
/// The same for a byte that copiers load into their registers.
constexpr double heldByteTime = 0.0111;
/// The same for gathered rows, which stay there whole. Then what is left of the waste at their
/// ends.
constexpr double gatheredByteTime = 0.39, gatheredEndShare = 0.184;
/// The latency of TMA and of a warp's own loads, and the part of a copy's time in the L2 cache that
/// adds to it.
constexpr double tmaLatency = 944, threadCopyLatency = 477, queuedShare = 0.42;
/// What a copier waits for its loads.
constexpr double copierLatency = 358;
/// What it waits again for a read that several of an operand's elements share.
constexpr double broadcastLatency = 150;
/// The loads that a thread which copies can keep in registers.
constexpr double maxLoadsInFlight = 96;

constexpr double epilogueLatency = 57, barrierLatency = 132;
/// An epilogue's instructions a cycle: of a multiprocessor, and of one warp alone.
constexpr double epilogueRate = 2.9, epilogueWarpRate = 0.53;
/// What is left of their time where two epilogues run at once.
constexpr double sharedIssueShare = 0.7;
/// Its instructions for a stored element: by TMA, from spans, and by threads, which add some for
/// each vector.
constexpr double tmaStoreInstructions = 0.29, spanStoreInstructions = 9,
                 threadStoreInstructions = 0.46, storedVectorInstructions = 2.1;
/// What TMA takes to store a row, and threads to store directly, beside a load.
constexpr double storedRowFactor = 1.43, directStoreFactor = 1.91;
/// For a byte that leaves shared memory: by TMA and by threads. Then for a row that ends inside a
/// sector: in its multiprocessor, and in the L2 cache that all share.
constexpr double tmaStoreByteTime = 0.0163, threadStoreByteTime = 0.052, shortStoreTime = 0.52,
                 partialRowTime = 0.037;
/// What the L2 cache loses for each store of a warp that starts and ends inside sectors.
constexpr double narrowStoreTime = 0.0114;
/// What the last tiles' stores of those two kinds add to the launch.
constexpr double lastStoresShare = 0.179;
/// What a load costs whose lanes share their elements, beside one whose lanes don't.
constexpr double repeatedLoadShare = 0.5;
/// The registers of a copier: for addresses, and for each word that it copies, computes with, or
/// gathers alone to compute with.
constexpr double copierRegisters = 12, copiedWordRegisters = 1.63, computedWordRegisters = 2.2,
                 gatheredWordRegisters = 3.2;
/// The registers for each word of an operand that is picked from spans, and of an epilogue's loads.
constexpr double spanWordRegisters = 1.2, loadedWordRegisters = 0.99;
/// The same for a word whose halves are loaded apart, as in a first layer.
constexpr double shallowWordRegisters = 1.69;
/// Those of a thread that multiplies, for its addresses and counters.
constexpr double ownRegisters = 23;
/// For each register that a warp lacks at a step that picks from spans.
constexpr double spanSpillTime = 2.1;
/// For each register that a warp lacks: at each step, in the epilogue, and in a copier.
constexpr double stepSpillTime = 0.57, epilogueSpillTime = 6.1, copierSpillTime = 8.9;

} // namespace mlir::isaac::product_constants

#endif // ISAAC_SEARCH_PRODUCTCONSTANTS_H
