#ifndef ISAAC_TRANSFORMS_PASSES_TD
#define ISAAC_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

class Isaac_Pass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::mlir::isaac::IsaacDialect"];
}

def LaunchOption : Option<"launch", "launch", "int", "-1",
                          "The launch to change, counted from 0; by default all">;

//===------------------------------------------------------------------------------------------===//
// Whole programs
//===------------------------------------------------------------------------------------------===//

def Normalize : Isaac_Pass<"isaac-normalize"> {
  let summary = "Gives each reduction a map of its own, and inlines the other maps";
  let description = [{
    A reduction's map has only the indices that it depends on, and equal ones become one. So the
    later passes see the same program however its statements were cut. A map too large to inline
    stays, which keeps a long program's compile time linear.

    A condition that makes a term the identity, or its weight `exp(-inf)`, becomes the reduction's filter,
    with plain bounds on the index. With `factor`, several factors make a chain of sums in the order that
    costs least, and a factor that is zero outside some bounds becomes a filter too.

    An index whose quotient picks a group becomes two, a tap that a window subtracts is walked
    backwards, and a sum of up to four terms that a wider reduction reads is written out.

    A sum whose terms vanish unless `(p - r) % stride == 0`, as in a transposed convolution, gets a
    quotient and a phase for `p`, and sums only the taps of that phase.
  }];
  let options = [
    Option<"sharesWindow", "share-window", "bool", "false",
           "Have the phases of the last such index read one window, even a wider one">,
    Option<"factor", "factor", "bool", "false",
           "Take the last of three or more factors out of the sums that don't change it">
  ];
}

def Recognize : Isaac_Pass<"isaac-recognize"> {
  let summary = "Finds matrix products, sums of exponentials and variances, from their index structure";
  let description = [{
    A sum of products whose factors each lack an index of the other, and are exact in a type that
    the tensor cores take, becomes a sum of `isaac.product`. The factors may come in any order; scales,
    block scales and zero points are taken out. With `online`, a factor
    `exp(x - max(x))` of a sum becomes an `isaac.weight`, and the squares about a mean are summed beside
    it as `moments`. Elsewhere a product and a sum are contracted to an FMA, and functions whose error a
    16-bit result hides are marked as approximate.
  }];
  let options = [
    Option<"products", "products", "bool", "true", "Use the tensor cores where they fit">,
    Option<"online", "online", "bool", "false", "Sum exponentials and squares about a running maximum or mean">
  ];
}

def Rewrite : Isaac_Pass<"isaac-rewrite"> {
  let summary = "Restates products and long reductions in forms that run faster";
  let description = [{
    `split-f32` writes each `f32` factor as three `bf16` pieces and keeps the six largest of their
    products. An element that then isn't finite is computed again by ordinary arithmetic.

    `band` spreads a depthwise filter of 16 or more taps over a banded matrix, which a whole row of up
    to 256 pixels is multiplied by. An element that then isn't finite is computed again too. The
    filter's gradient becomes sums along the diagonals of a product of whole rows.

    `fold-taps` makes the phases of a strided window part of the channels, which leaves a window of
    stride 1 over a deeper input. It is meant to be followed by `repack`.

    `taps-first` is for a filter's gradient, whose results have a window's taps. It puts the channels
    of that operand after its taps, and has `repack` store both operands with their channels last.

    `repack` stores an operand that TMA can't copy as it stands, with its prologue applied, in a
    form that it can. The copy is indexed by the operand's subscripts, so a convolution's input
    stays its own size. With `both`, results whose last index is a batch are stored with that first.

    Sums that one maximum weighs are then given one loop with it. `parts` cuts a reduction into pieces whose results go to memory and meet in a second launch.
  }];
  let options = [
    Option<"splitF32", "split-f32", "bool", "false", "Put f32 products on the tensor cores">,
    Option<"band", "band", "bool", "false", "Put large depthwise filters on the tensor cores">,
    Option<"foldsTaps", "fold-taps", "bool", "false", "Give strided windows the stride 1">,
    Option<"tapsFirst", "taps-first", "bool", "false", "Walk a product's channels faster than its taps">,
    Option<"repack", "repack", "Repack", "Repack::None", "The operands that may be repacked", [{
      llvm::cl::values(clEnumValN(Repack::None, "none", "neither"),
                       clEnumValN(Repack::Lhs, "lhs", "the one with the first index"),
                       clEnumValN(Repack::Rhs, "rhs", "the other"),
                       clEnumValN(Repack::Both, "both", "both"))}]>,
    ListOption<"parts", "parts", "int64_t", "The pieces of each reduction, in order; by default 1">
  ];
}

def Fuse : Isaac_Pass<"isaac-fuse"> {
  let summary = "Groups maps into launches";
  let description = [{
    A map joins the launch of a reduction that it reads at its own indices, and maps of one shape
    that read the same memory join each other. What one launch needs of another goes through
    workspace. Indices that every access walks as one are then collapsed into one, and a filter
    on indices masks the reads that it drops.

    With `partials`, a reduction rides in a launch that computes its terms or reads the same memory,
    along whichever indices. Each tile gives an `isaac.partial`, and a small launch combines those.
  }];
  let options = [
    Option<"rows", "rows", "bool", "true", "Write a row in the launch that reduces it">,
    Option<"nest", "nest", "bool", "true", "Compute a reduction inside the one that consumes it">,
    Option<"chain", "chain", "bool", "false",
           "Compute a product again in each reduction that consumes it, even in another product">,
    Option<"partials", "partials", "bool", "false",
           "Reduce each tile in the launch that has the terms at hand, and the parts in another">
  ];
}

//===------------------------------------------------------------------------------------------===//
// Launches
//===------------------------------------------------------------------------------------------===//

def Tile : Isaac_Pass<"isaac-tile"> {
  let summary = "Cuts a launch into tiles, with a loop over them for each reduction";
  let description = [{
    A launch's axes are its own indices, then those of the reductions and `isaac.each` inside it,
    then those inside them. Every scalar becomes a tile with the axes' `sizes` along those that it
    depends on. A loop of one step is left out, so a row that fits one tile is read once. Long
    floating-point sums get several levels of loops, each with its own partial sums.

    A tile that overhangs an extent is masked. But on a GPU with TMA, a product's last tile moves back
    to overlap the one before, if the launch doesn't read what it writes and vectors stay aligned.

    A product's loop leaves out the steps that its filter rules out, and masks only those that it cuts.
    The tiles with the longest loops start first. Any other launch that touches over a quarter of the
    L2 cache takes its tiles forwards or backwards, as `isaac.direction` says.

    An `isaac.partial` gets a part for each tile. But without a product, a `resident` block whose tiles
    all have the same results keeps those in its registers, and gives one part.

    `realign` follows the rows of the launch's largest access, or write among equals. A row's tiles then
    cover up to a vector more than its extent.
  }];
  let options = [
    LaunchOption,
    ListOption<"sizes", "sizes", "int64_t", "The tile's size along each axis">,
    ListOption<"order", "order", "int64_t",
               "The launch's own axes, as blocks walk them, fastest first; by default backwards">,
    Option<"band", "band", "int64_t", "0",
           "Turn to the second of those axes after this many tiles, to reuse the L2 cache">,
    Option<"resident", "resident", "int64_t", "0",
           "Start this many blocks a multiprocessor, which loop over the tiles; 0 starts one a tile">,
    Option<"cluster", "cluster", "int64_t", "1", "Cluster this many neighbouring tiles">,
    Option<"split", "split", "int64_t", "1", "Share each tile's reductions among a cluster this large">,
    Option<"interleave", "interleave", "int64_t", "0",
           "Deal a row that a split holds at once to its blocks in pieces this long; 0 gives each one piece">,
    Option<"earlyReads", "early-reads", "bool", "false",
           "Start the reads that follow a reduction before it">,
    Option<"prefetch", "prefetch", "int64_t", "0",
           "Prefetch this many steps' reads while the previous launch is still running">,
    Option<"lookahead", "lookahead", "int64_t", "0",
           "Prefetch the first reads of the block, or a resident block's tile, this many later">,
    Option<"realign", "realign", "bool", "false",
           "Start the tiles of each unaligned row at the aligned address before it">
  ];
}

def AssignLayouts : Isaac_Pass<"isaac-assign-layouts"> {
  let summary = "Decides which thread holds each element of each tile";
  let description = [{
    In a launch with an `isaac.gemm`, each tile takes one of the layouts of its matrix instruction, by
    the axes that it spans. Where a tile has several matrices of a batch, each gets `warps` of its own.
    Any other launch has one layout for all its tiles, given by `threads`, `runs` and `order`.
  }];
  let options = [
    LaunchOption,
    ListOption<"threads", "threads", "int64_t", "The threads along each axis">,
    ListOption<"runs", "runs", "int64_t", "A thread's consecutive elements along each axis">,
    ListOption<"order", "order", "int64_t",
               "The axes as threads walk them, fastest first; by default backwards">,
    Option<"wgmma", "wgmma", "bool", "false", "Multiply by wgmma rather than mma.sync">,
    ListOption<"warps", "warps", "int64_t", "A product's warps along its rows and its columns">,
    Option<"swap", "swap", "bool", "false", "Swap a product's operands, and so its rows and columns">,
    Option<"shuffle", "shuffle", "bool", "false",
           "Deal a product's rows to the lanes so that 8-byte loads of operands meet no bank twice">,
    Option<"occupancy", "occupancy", "int64_t", "1", "Leave registers for this many blocks at once">
  ];
}

def PromoteShared : Isaac_Pass<"isaac-promote-shared"> {
  let summary = "Stages reads and writes in shared memory";
  let description = [{
    The operands of wgmma are always staged. So are, on request, reads that several threads need in
    a loop, reads across the grain of the layout, and writes. What TMA can't copy, the threads do.
    A TMA load that a whole cluster needs is shared out and multicast. Either way a window is staged as
    one patch that serves all its taps, and what a loop doesn't change is staged before it.
  }];
  defvar copies = [{
    llvm::cl::values(clEnumValN(Staging::None, "none", "straight from or to global memory"),
                     clEnumValN(Staging::Threads, "threads", "copied by the threads"),
                     clEnumValN(Staging::Tma, "tma", "copied by TMA"))}];
  let options = [
    LaunchOption,
    Option<"reads", "reads", "Staging", "Staging::None", "How reads are staged", copies>,
    Option<"writes", "writes", "Staging", "Staging::None", "How writes are staged", copies>,
    Option<"chunks", "chunks", "int64_t", "1", "Write a tile in this many pieces, through two buffers">,
    Option<"lhsInRegisters", "lhs-in-registers", "bool", "false",
           "Stage what wgmma's left operand reads, and compute it in registers">,
    Option<"raw", "raw", "bool", "false",
           "Stage by TMA what the operands that the threads compute read">,
    Option<"spans", "spans", "bool", "false",
           "Move unaligned rows as the aligned spans of memory that hold them">,
    Option<"epilogue", "epilogue", "bool", "false",
           "Stage by TMA the whole tiles that a product's epilogue reads">
  ];
}

def Pipeline : Isaac_Pass<"isaac-pipeline"> {
  let summary = "Moves the copies into shared memory to producer warps, which run ahead";
  let description = [{
    Producers and consumers each get a copy of the loops, and meet in a queue. A wgmma stays in
    flight while the next stage is awaited. With two `teams`, the consumers take tiles in turns, so
    that one's epilogue hides behind the other's products.

    A left operand that is computed in registers hides behind products too. That of a lone product is
    computed in slices, and otherwise the warpgroups take turns to start theirs.

    With `overlap`, a product that another feeds runs a step late, beside the work that gives its next
    operand, and the warpgroups take turns to start their products.
  }];
  let options = [
    LaunchOption,
    Option<"stages", "stages", "int64_t", "2", "The length of the queue">,
    Option<"teams", "teams", "int64_t", "1", "The copies of the consumer warps">,
    Option<"copiers", "copiers", "int64_t", "0",
           "The producer warps that take over the threads' copies; with 0 only TMA's move">,
    Option<"overlap", "overlap", "bool", "false", "Compute a fed operand while the tensor cores work">
  ];
}

//===------------------------------------------------------------------------------------------===//
// Lowering, which has no choices left
//===------------------------------------------------------------------------------------------===//

def Vectorize : Isaac_Pass<"isaac-vectorize"> {
  let summary = "Turns tiles into each thread's elements, and its accesses into the widest possible";
  let description = [{
    Elements that are consecutive in memory, aligned, and under one mask share an access, and an
    element that a window reads twice is loaded once. Products become matrix instructions, and
    merges become shuffles and exchanges through shared memory.

    In a tensor of one dimension, a run that may start anywhere is read as the aligned vectors around
    it. Exact `f32` quotients with one divisor share its reciprocal.
  }];
}

def Prefetch : Isaac_Pass<"isaac-prefetch"> {
  let summary = "Has the first blocks ask for their first reads before they wait for their turn";
  let description = [{
    A dependent launch starts while the previous one still runs, and may read nothing until that
    has finished. Bringing lines into the L2 cache observes no value, so it needn't wait. With
    `lookahead`, each block also asks for the first reads of a later one.
  }];
}

def MergeGrids : Isaac_Pass<"isaac-merge-grids"> {
  let summary = "Runs independent neighbouring launches as one";
}

def AllocateShared : Isaac_Pass<"isaac-allocate-shared"> {
  let summary = "Places queues and tiles in shared memory, reusing what is no longer live";
}

def InsertSync : Isaac_Pass<"isaac-insert-sync"> {
  let summary = "Orders accesses to shared memory with barriers and fences, and launches with waits";
}

def NarrowIndices : Isaac_Pass<"isaac-narrow-indices"> {
  let summary = "Computes in 32 bits the integers that are known to fit";
}

#endif // ISAAC_TRANSFORMS_PASSES_TD
