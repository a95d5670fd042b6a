// Tiles in shared memory, and the copies and barriers around them.

#ifndef ISAAC_SHAREDOPS_TD
#define ISAAC_SHAREDOPS_TD

include "dialect/Bases.td"
include "dialect/Layouts.td"

def Isaac_AllocOp : Isaac_Op<"alloc"> {
  let summary = "A tile of shared memory, at the byte `offset` that isaac-allocate-shared gives it";
  let arguments = (ins OptionalAttr<I64Attr>:$offset);
  let results = (outs Res<Isaac_SharedType, "", [MemAlloc]>:$result);
  let assemblyFormat = "(`at` $offset^)? attr-dict `:` qualified(type($result))";
}

def Isaac_ViewOp : Isaac_Op<"view", [Pure]> {
  let summary = "The memory of a shared tile, as a tile along other axes";
  let description = "It lets one copy of a tile serve two products.";
  let arguments = (ins Isaac_SharedType:$source);
  let results = (outs Isaac_SharedType:$result);
  let assemblyFormat = [{
    $source attr-dict `:` qualified(type($source)) `->` qualified(type($result))
  }];
}

def Isaac_PutOp : Isaac_Op<"put", [AttrSizedOperandSegments]> {
  let summary = "The threads store their parts of a tile in shared memory, wherever the mask holds";
  let description = [{
    Each element goes to its own place in the shared tile or, with `offsets`, that many elements from
    the tile's start, before the swizzle. An `async` put of a plain read may go by `cp.async`, which
    `isaac.commit` awaits.
  }];
  let arguments = (ins Isaac_Tile:$value, Arg<Isaac_SharedType, "", [MemWrite]>:$shared,
                       Optional<StaticShapeTensorOf<[I64]>>:$offsets,
                       Optional<StaticShapeTensorOf<[I1]>>:$mask, UnitAttr:$async);
  let assemblyFormat = [{
    (`async` $async^)? $value `,` $shared (`[` $offsets^ `]`)? (`if` $mask^)? attr-dict
    `:` type($value) `,` qualified(type($shared)) (`at` type($offsets)^)? (`if` type($mask)^)?
  }];
  let hasVerifier = 1;
}

def Isaac_GetOp : Isaac_Op<"get"> {
  let summary = "The threads load their parts of a tile from shared memory";
  let description = "`offsets` are as for `isaac.put`.";
  let arguments = (ins Arg<Isaac_SharedType, "", [MemRead]>:$shared,
                       Optional<StaticShapeTensorOf<[I64]>>:$offsets);
  let results = (outs Isaac_Tile:$result);
  let assemblyFormat = [{
    $shared (`[` $offsets^ `]`)? attr-dict `:` qualified(type($shared)) (`at` type($offsets)^)?
    `->` type($result)
  }];
  let hasVerifier = 1;
}

//===------------------------------------------------------------------------------------------===//
// TMA
//===------------------------------------------------------------------------------------------===//

def Isaac_TensorMapOp : Isaac_Op<"tensor_map", [Pure, HasParent<"KernelOp">]> {
  let summary = "Tells TMA how to copy boxes of a buffer";
  let description = [{
    `dims` picks and orders the buffer's dimensions, innermost first. A copy takes every `steps`-th
    element of a `box`. With `tf32` it rounds what it loads.

    ```mlir
    %map = isaac.tensor_map %a dims [1, 0] box [64, 128] steps [1, 1] swizzle 128 : !isaac.array<2, bf16>
    ```
  }];
  let arguments = (ins Isaac_ArrayType:$buffer, DenseI64ArrayAttr:$dims, DenseI64ArrayAttr:$box,
                       DenseI64ArrayAttr:$steps, I64Attr:$swizzle, UnitAttr:$tf32);
  let results = (outs Isaac_TensorMapType:$result);
  let assemblyFormat = [{
    $buffer `dims` $dims `box` $box `steps` $steps `swizzle` $swizzle (`tf32` $tf32^)? attr-dict
    `:` qualified(type($buffer))
  }];
  let extraClassDeclaration = [{
    /// What one copy moves.
    int64_t getBoxBytes();
  }];
  let hasVerifier = 1;
}

def Isaac_TmaLoadOp : Isaac_Op<"tma_load", [AttrSizedOperandSegments]> {
  let summary = "Copies a box to a byte `offset` in a shared tile, with zeros where it is out of bounds";
  let description = [{
    isaac-pipeline gives it a `queue`, whose stage it helps to fill. With `multicast`, the box lands
    in every block of the cluster.
  }];
  let arguments = (ins Isaac_TensorMapType:$map, Variadic<AnySignlessInteger>:$origin,
                       Arg<Isaac_SharedType, "", [MemWrite]>:$shared, AnySignlessInteger:$offset,
                       Optional<Isaac_QueueType>:$queue, UnitAttr:$multicast);
  let assemblyFormat = [{
    (`multicast` $multicast^)? $map `[` $origin `]` `to` $shared `[` $offset `]` attr-dict
    `:` type($origin) `to` qualified(type($shared)) `,` type($offset)
    (`in` $queue^ `:` qualified(type($queue)))?
  }];
  let hasVerifier = 1;
}

def Isaac_TmaStoreOp : Isaac_Op<"tma_store"> {
  let summary = "Starts to copy a box from a byte `offset` in a shared tile, less what is out of bounds";
  let arguments = (ins Isaac_SharedType:$shared, I64Attr:$offset, Isaac_TensorMapType:$map,
                       Variadic<AnySignlessInteger>:$origin);
  let assemblyFormat = [{
    $shared `[` $offset `]` `to` $map `[` $origin `]` attr-dict
    `:` qualified(type($shared)) `to` type($origin)
  }];
  let hasVerifier = 1;
}

def Isaac_TmaPrefetchOp : Isaac_Op<"tma_prefetch"> {
  let summary = "Asks for a box to be brought into the L2 cache";
  let description = "It changes no value, so it may run before the previous launch has finished.";
  let arguments = (ins Isaac_TensorMapType:$map, Variadic<AnySignlessInteger>:$origin);
  let assemblyFormat = "$map `[` $origin `]` attr-dict `:` type($origin)";
  let hasVerifier = 1;
}

//===------------------------------------------------------------------------------------------===//
// Queues
//===------------------------------------------------------------------------------------------===//

def Isaac_QueueOp : Isaac_Op<"queue", [HasParent<"GridOp">]> {
  let summary = "A ring of stages that producer warps fill and consumer warps drain, in order";
  let description = [{
    A stage is full once `bytes` have come by TMA and `producers` threads have committed it. It is
    free again once `consumers` warps have released it, in each of `peers` blocks. Each stage goes
    to one of `teams`. Every thread keeps its own place in the ring. A `main` queue is one whose
    length is an option of the schedule.
  }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntMinValue<1>, IntMaxValue<32>]>:$stages,
                       I64Attr:$bytes, I64Attr:$producers, I64Attr:$consumers, I64Attr:$teams,
                       I64Attr:$peers, OptionalAttr<I64Attr>:$offset, UnitAttr:$main);
  let results = (outs Isaac_QueueType:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
  let extraClassDeclaration = [{
    /// Where each tile starts in a stage, and last the size of a stage.
    SmallVector<int64_t> getTileOffsets();
    int64_t getAlignment();
    /// The barriers follow the stages: one for "free", and one for each team's "full", a stage.
    int64_t getBarrierOffset() { return getTileOffsets().back() * getStages(); }
    int64_t getTotalBytes() { return getBarrierOffset() + 8 * getStages() * (getTeams() + 1); }
  }];
}

class Isaac_QueueUserOp<string mnemonic> : Isaac_Op<mnemonic> {
  let extraClassDeclaration = [{
    QueueOp getQueueOp();
  }];
  let extraClassDefinition = [{
    QueueOp $cppClass::getQueueOp() { return getQueue().getDefiningOp<QueueOp>(); }
  }];
  let hasVerifier = 1;
}

class Isaac_StageOp<string mnemonic> : Isaac_QueueUserOp<mnemonic> {
  let arguments = (ins Isaac_QueueType:$queue, AnySignlessInteger:$team, UnitAttr:$fence);
  let results = (outs Variadic<Isaac_SharedType>:$tiles);
  let assemblyFormat = [{
    $queue `team` $team attr-dict `:` custom<Stage>(type($queue), type($tiles)) `,` type($team)
  }];
}

def Isaac_AcquireOp : Isaac_StageOp<"acquire"> {
  let summary = "A producer waits for the next stage to be free, to fill it for a team";
  let description = "`fence` orders the consumers' reads of it before the TMA copies that follow.";
}

def Isaac_CommitOp : Isaac_QueueUserOp<"commit"> {
  let summary = "A producer hands over the stage that it acquired";
  let description = "`fence` makes what the threads put there visible to wgmma.";
  let arguments = (ins Isaac_QueueType:$queue, UnitAttr:$fence, UnitAttr:$copies);
  let assemblyFormat = "$queue attr-dict `:` qualified(type($queue))";
}

def Isaac_AwaitOp : Isaac_StageOp<"await"> {
  let summary = "A consumer waits for the next stage to be full";
  let description = "`fence` makes what `cp.async` brought visible to wgmma.";
}

def Isaac_ReleaseOp : Isaac_QueueUserOp<"release"> {
  let summary = "A consumer frees the oldest stage that it holds, if the condition holds";
  let description = "`fence` orders the threads' own reads of it before the TMA copy that refills it.";
  let arguments = (ins Isaac_QueueType:$queue, Optional<I1>:$condition, UnitAttr:$fence);
  let assemblyFormat = "$queue (`if` $condition^)? attr-dict `:` qualified(type($queue))";
}

def Isaac_SkipOp : Isaac_QueueUserOp<"skip"> {
  let summary = "A consumer passes over stages that go to other teams";
  let arguments = (ins Isaac_QueueType:$queue, AnySignlessInteger:$count);
  let assemblyFormat = "$queue `,` $count attr-dict `:` qualified(type($queue)) `,` type($count)";
}

//===------------------------------------------------------------------------------------------===//
// Inboxes
//===------------------------------------------------------------------------------------------===//

def Isaac_InboxOp : Isaac_Op<"inbox", [HasParent<"GridOp">]> {
  let summary = "Shared memory to which the cluster's blocks send so many `bytes` in all, once";
  let description = "The bytes signal their own arrival, so an exchange needs no barrier and no fence.";
  let arguments = (ins AnySignlessInteger:$bytes, OptionalAttr<I64Attr>:$offset);
  let results = (outs Res<Isaac_SharedType, "", [MemAlloc]>:$result);
  let assemblyFormat = [{
    $bytes (`at` $offset^)? attr-dict `:` type($bytes) `,` qualified(type($result))
  }];
  let extraClassDeclaration = [{
    /// The barrier follows the contents.
    int64_t getTotalBytes() { return getType().getBytes() + 8; }
  }];
}

def Isaac_ReceiveOp : Isaac_Op<"receive"> {
  let summary = "Waits until an inbox has all its bytes";
  let arguments = (ins Isaac_SharedType:$inbox);
  let assemblyFormat = "$inbox attr-dict `:` qualified(type($inbox))";
  let hasVerifier = 1;
}

//===------------------------------------------------------------------------------------------===//
// Barriers
//===------------------------------------------------------------------------------------------===//

def Isaac_SyncOp : Isaac_Op<"sync"> {
  let summary = "A barrier for the threads of a team or a block, or of the whole `cluster`";
  let description = [{
    With `fence`, TMA and wgmma see what the threads stored before it. With `stores`, all but that
    many of the latest TMA stores have finished reading shared memory. A `relaxed` one orders only the
    setting up of queues and inboxes, which spares it a wait for all the thread's writes.
  }];
  let arguments = (ins UnitAttr:$cluster, UnitAttr:$fence, OptionalAttr<I64Attr>:$stores,
                       UnitAttr:$relaxed);
  let assemblyFormat = [{
    oilist(`cluster` $cluster | `relaxed` $relaxed | `fence` $fence | `stores` $stores) attr-dict
  }];
}

def Isaac_TurnOp : Isaac_Op<"turn"> {
  let summary = "A warpgroup waits for its turn at the tensor cores, or with `pass` gives it to the next";
  let description = [{
    The warpgroups of a team take turns in order. Each passes before any waits, with `start`, which
    gives the first its turn.
  }];
  let arguments = (ins UnitAttr:$pass, UnitAttr:$start);
  let assemblyFormat = "oilist(`pass` $pass | `start` $start) attr-dict";
  let extraClassDeclaration = [{
    /// Whether products follow, and then a pass.
    bool isWait() { return !getPass() && !getStart(); }
  }];
}

def Isaac_AwaitLaunchOp : Isaac_Op<"await_launch"> {
  let summary = "Waits for the stream's previous kernel. Later waits of a thread cost next to nothing";
  let assemblyFormat = "attr-dict";
}

def Isaac_AllowLaunchOp : Isaac_Op<"allow_launch"> {
  let summary = "Lets the stream's next kernel start to set up, once a thread of each block has";
  let assemblyFormat = "attr-dict";
}

#endif // ISAAC_SHAREDOPS_TD
