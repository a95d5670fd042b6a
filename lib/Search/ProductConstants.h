// The constants of the model in ProductCost.cpp.

#ifndef ISAAC_SEARCH_PRODUCTCONSTANTS_H
#define ISAAC_SEARCH_PRODUCTCONSTANTS_H

namespace mlir::isaac::product_constants {

// Times are in cycles. docs/cost-model.md says where the constants come from.

/// A launch's start, and what is left of it if its blocks fit beside those of the one before.
constexpr double setUpTime = 1400, earlySetUpTime = 1200;
/// What it adds: for each warp that multiplies or copies, for an operand in registers, and for
/// spans.
constexpr double warpSetUpTime = 71, copierSetUpTime = 19, registerSetUpTime = 120,
                 spanSetUpTime = 530;
/// To fetch the code of a matrix instruction.
constexpr double codeTime = 4.9;
/// What nothing overlaps of the first step's copies, and of the last step's products.
constexpr double rampShare = 0.14, drainShare = 0.14;
/// What a prefetch leaves of a launch's start, and what a byte adds that every block stages before
/// its loop.
constexpr double prefetchedShare = 0.65, residentByteTime = 0.053;
/// What a prefetched line takes, beside one of a launch on the ordinary cores.
constexpr double prefetchShare = 1.46;
/// What shows of the shorter of a step's copies and its products: always, and with a single stage.
constexpr double apartShare = 0.034, oneStageShare = 0.28;
/// The stages that aren't in flight: the one being read, and for a while the one before it.
constexpr double busyStages = 1.8;
/// How much longer a tile takes for sharing its multiprocessor.
constexpr double sharingFactor = 1.49;
/// From one wgmma of a warpgroup to its next, however narrow.
constexpr double wgmmaTime = 15;
/// The blocks of a split exchange their partial results: in all, for each block and each word.
constexpr double clusterLatency = 260, memberTime = 29, mergedWordTime = 0.32;
/// What a step loses in a cluster of more than two, whose blocks crowd into a part of the GPU.
constexpr double crowdedShare = 0.037;
/// What two blocks that share their copies lose in waiting for each other, at first and each step.
constexpr double pairSetUpTime = 1200, pairStepTime = 18;

/// What a step costs that nothing overlaps, with one warpgroup and with more that take turns: in
/// itself, if it computes an operand, and for each cycle of its other instructions.
constexpr double loneStepTime = 19, loneOperandTime = 320, loneIssueFactor = 0.39;
constexpr double stepTime = 13, operandTime = 160, issueFactor = 0.17;
/// What mma.sync loses where each scheduler has one warp, which waits for its own loads.
constexpr double loneWarpShare = 0.3;
/// For an operation on one element of an operand. Then the operations that load one, and that
/// convert a raw one.
constexpr double elementTime = 0.016, operandOperations = 0.25, rawOperations = 3.5;
/// For an operation in a step that decodes, and what its warpgroup waits for its loads and its last
/// wgmma.
constexpr double decodingTime = 0.0105, decodingLatency = 250;
/// What a warp takes from the L1 cache to load a block scale for each thread.
constexpr double scaleLoadTime = 6;
/// The lanes that load each scale of a decoded operand.
constexpr double scaleLanes = 4;
/// For a byte of shared memory that the tensor cores read, and for one that TMA writes.
constexpr double operandByteTime = 0.0072, copiedByteTime = 0.001;

/// What device memory loses: of a large tensor that several tiles read, and by idle
/// multiprocessors.
constexpr double rereadShare = 0.089, idleShare = 0.09;
/// What a multiprocessor can take from the L2 cache in a cycle.
constexpr double l2Rate = 92;
/// What TMA takes for a box and for each of its rows, and more if they are misaligned or skip some.
constexpr double boxTime = 51, rowTime = 1.23, misalignedRowTime = 0.66, stridedRowTime = 0.21;
/// For a row that TMA fills up with zeros, and for one that it fills whole.
constexpr double paddedRowTime = 2.5, filledRowTime = 0.56;
/// What the L2 cache sends: more for misaligned rows, less for a multicast, and around loose rows
/// and spans.
constexpr double misalignedShare = 1.45, multicastShare = 0.69, looseFactor = 1.2,
                 spanFactor = 1.41;
/// A copier's instructions: for a vector, a transposed element, a mask and an operation of the
/// source.
constexpr double vectorInstructions = 7.4, transposeInstructions = 2.7, maskInstructions = 2.7,
                 workInstructions = 1.5;
/// For a step of a warp that copies, and for each of its instructions.
constexpr double copierStepTime = 44, copierInstructionTime = 1.11;
/// What the L2 cache sends past the ends of a row that threads copy.
constexpr double rowEndBytes = 190;
/// What each of those instructions takes from the warps that multiply.
constexpr double stolenIssueTime = 0.22;
/// What threads take to copy: for an instruction of a warp, and for a cache line.
constexpr double copyInstructionTime = 0.07, copyLineTime = 0.16;
/// For a warp to take an element of each thread from a span.
constexpr double spanElementTime = 0.45;
/// For a byte by cp.async whose rows lie differently in the lines of global and shared memory.
constexpr double asyncByteTime = 0.019;
/// The same where the pieces pass through an L1 cache that shared memory has left too small.
constexpr double starvedByteTime = 0.059;
/// The same for any byte from device memory.
constexpr double waitingByteTime = 0.13;
/// A copy's latency, and the part of its own time in the L2 cache that adds to it.
constexpr double tmaLatency = 1100, threadCopyLatency = 670, queuedShare = 0.37;
/// The loads that a thread which copies can keep in registers.
constexpr double maxLoadsInFlight = 96;

constexpr double epilogueLatency = 52, barrierLatency = 140;
/// An epilogue's instructions a cycle: of a multiprocessor, and of one warp alone.
constexpr double epilogueRate = 2.4, epilogueWarpRate = 0.62;
/// Its instructions for a stored element: by TMA, from spans, and by threads, which add some for
/// each vector.
constexpr double tmaStoreInstructions = 0.3, spanStoreInstructions = 6.6,
                 threadStoreInstructions = 0.48, storedVectorInstructions = 2.5;
/// What TMA takes to store a row, and threads to store directly, beside a load.
constexpr double storedRowFactor = 1.49, directStoreFactor = 2.9;
/// For a byte that leaves shared memory: by TMA and by threads. Then for a row that ends inside a
/// sector: in its multiprocessor, and in the L2 cache that all share.
constexpr double tmaStoreByteTime = 0.023, threadStoreByteTime = 0.035, shortStoreTime = 0.8,
                 partialRowTime = 0.084;
/// What the L2 cache loses for each store of a warp that starts and ends inside sectors.
constexpr double narrowStoreTime = 0.014;
/// What a load costs whose lanes share their elements, beside one whose lanes don't.
constexpr double repeatedLoadShare = 0.44;
/// The registers of a copier: for addresses, and for each word that it copies or computes with.
constexpr double copierRegisters = 12, copiedWordRegisters = 0.93, computedWordRegisters = 2.9;
/// The registers for each word of an operand that is picked from spans, and of an epilogue's loads.
constexpr double spanWordRegisters = 1.6, loadedWordRegisters = 0.85;
/// For each register that a warp lacks: at each step, in the epilogue, and in a copier.
constexpr double stepSpillTime = 0.78, epilogueSpillTime = 6.9, copierSpillTime = 5.9;

} // namespace mlir::isaac::product_constants

#endif // ISAAC_SEARCH_PRODUCTCONSTANTS_H
