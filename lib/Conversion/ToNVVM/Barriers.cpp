// Queues as rings of mbarriers, and the other ways in which threads wait for each other.

#include "Conversion/ToNVVM/Emitter.h"

#include "llvm/Support/FormatVariadic.h"

namespace mlir::isaac::nvvm {

void Emitter::fenceAsyncProxy() {
  NVVM::FenceProxyOp::create(
      *this, NVVM::ProxyKind::async_shared,
      NVVM::SharedSpaceAttr::get(getContext(), NVVM::SharedSpace::shared_cta));
}

void Emitter::lower(SyncOp op) {
  if (op.getFence())
    fenceAsyncProxy();
  if (op.getStores())
    when(isLeader(),
         [&] { NVVM::CpAsyncBulkWaitGroupOp::create(*this, *op.getStores(), getUnitAttr()); });
  if (op.getCluster()) {
    if (op.getRelaxed())
      NVVM::ClusterArriveRelaxedOp::create(*this, /*aligned=*/nullptr);
    else
      NVVM::ClusterArriveOp::create(*this, /*aligned=*/nullptr);
    NVVM::ClusterWaitOp::create(*this, /*aligned=*/nullptr);
  } else if (team.isWholeBlock) {
    NVVM::Barrier0Op::create(*this);
  } else {
    NVVM::BarrierOp::create(*this, Type(), arith::AddIOp::create(*this, team.number, i32(1)),
                            i32(team.threadCount), nullptr, Value());
  }
}

/// Each warpgroup has a named barrier, at which it meets the one before. Those of the teams are
/// below.
void Emitter::lower(TurnOp op) {
  constexpr int64_t firstBarrier = 8, warpgroup = 128;
  int64_t count = team.threadCount / warpgroup;
  Value number = arith::DivUIOp::create(*this, team.thread, i32(warpgroup));
  if (op.getPass())
    number =
        arith::RemUIOp::create(*this, arith::AddIOp::create(*this, number, i32(1)), i32(count));
  Value barrier = arith::AddIOp::create(*this, number, i32(firstBarrier));
  when(op.getStart() ? isEqual(number, i32(0)) : Value(), [&] {
    ptx(llvm::formatv("bar.{0} $0, {1};", op.getPass() ? "arrive" : "sync", 2 * warpgroup),
        barrier);
  });
}

void Emitter::lower(AwaitLaunchOp op) {
  NVVM::GriddepcontrolOp::create(*this, NVVM::GridDepActionKind::wait);
}

void Emitter::lower(AllowLaunchOp op) {
  NVVM::GriddepcontrolOp::create(*this, NVVM::GridDepActionKind::launch_dependents);
}

void Emitter::expectBytes(Value barrier, Value bytes) {
  ptx("mbarrier.arrive.expect_tx.shared.b64 _, [$0], $1;", {barrier, bytes});
}

void Emitter::waitForPhase(Value barrier, Value parity, StringRef ordering) {
  // A thread that may sleep for long spends no power on asking again.
  bool sleeps = capability >= 90;
  std::string test = llvm::formatv("mbarrier.{0}_wait.parity{1}.shared.b64 done, [$0], $1{2};",
                                   sleeps ? "try" : "test", ordering, sleeps ? ", 10000000" : "");
  ptx("{\n.reg .pred done;\nwait${:uid}:\n" + test + "\n@!done bra wait${:uid};\n}",
      {barrier, parity});
}

//===------------------------------------------------------------------------------------------===//
// Inboxes
//===------------------------------------------------------------------------------------------===//

Value Emitter::getBarrier(InboxOp inbox) {
  return advance(pointers.at(inbox), {}, inbox.getType().getBytes());
}

void Emitter::lower(InboxOp op) {
  pointers[op] = getSharedAddress(int64_t(*op.getOffset()));
  when(isLeader(), [&] {
    NVVM::MBarrierInitOp::create(*this, getBarrier(op), i32(1), Value());
    NVVM::FenceMbarrierInitOp::create(*this);
  });
}

void Emitter::lower(ReceiveOp op) {
  auto inbox = op.getInbox().getDefiningOp<InboxOp>();
  when(isLeader(), [&] { expectBytes(getBarrier(inbox), resize(inbox.getBytes(), 32)); });
  waitForPhase(getBarrier(inbox), i32(0), ".acquire.cluster");
}

//===------------------------------------------------------------------------------------------===//
// Queues
//===------------------------------------------------------------------------------------------===//

/// Set 0 says that a stage is free, and set `1 + team` that it is full for that team.
Value Emitter::getBarrier(QueueOp queue, Value stage, Value set) {
  Value number = arith::AddIOp::create(
      *this, arith::MulIOp::create(*this, set, i32(int64_t(queue.getStages()))), stage);
  return advance(sharedBase, arith::MulIOp::create(*this, number, i32(8)),
                 int64_t(*queue.getOffset()) + queue.getBarrierOffset());
}

Cursor &Emitter::getCursor(QueueOp queue) { return cursors[{queue, team.isProducer}]; }

Value Emitter::load(Value slot) { return LLVM::LoadOp::create(*this, getI32Type(), slot); }

void Emitter::lower(QueueOp op) {
  auto buildSlot = [&](Value initial) -> Value {
    Value slot;
    {
      // LLVM keeps only the entry block's slots in registers.
      InsertionGuard restore(*this);
      setInsertionPointAfterValue(sharedBase);
      slot = LLVM::AllocaOp::create(*this, getType<LLVM::LLVMPointerType>(), initial.getType(),
                                    i32(1));
    }
    LLVM::StoreOp::create(*this, initial, slot);
    return slot;
  };
  // A new barrier counts as having finished a phase of parity 1, so the producers start at once.
  for (bool isProducer : {false, true})
    cursors[{op, isProducer}] = {buildSlot(i32(0)), buildSlot(i32(0)),
                                 buildSlot(i32(isProducer ? -1 : 0)), buildSlot(sharedBase)};
  when(isLeader(), [&] {
    for (int64_t set = 0; set <= int64_t(op.getTeams()); ++set)
      for (int64_t stage = 0; stage < int64_t(op.getStages()); ++stage)
        NVVM::MBarrierInitOp::create(*this, getBarrier(op, i32(stage), i32(set)),
                                     i32(int64_t(set ? op.getProducers() + (op.getBytes() != 0)
                                                     : op.getConsumers() * op.getPeers())),
                                     Value());
    if (isInCluster)
      NVVM::FenceMbarrierInitOp::create(*this);
  });
}

void Emitter::step(QueueOp queue, Value slot) {
  Value next = arith::AddIOp::create(*this, load(slot), i32(1));
  LLVM::StoreOp::create(
      *this,
      arith::SelectOp::create(*this, isEqual(next, i32(int64_t(queue.getStages()))), i32(0), next),
      slot);
}

void Emitter::waitForStage(QueueOp queue, Value set, ValueRange tiles) {
  Cursor &cursor = getCursor(queue);
  Value stage = load(cursor.head), parities = load(cursor.parities);
  Value parity =
      arith::AndIOp::create(*this, arith::ShRUIOp::create(*this, parities, stage), i32(1));
  // A thread that waited but never arrived could be lapped, and then wait for a phase that is past.
  when(team.isProducer && !queue.getProducers() ? isLeader() : Value(),
       [&] { waitForPhase(getBarrier(queue, stage, set), parity); });
  LLVM::StoreOp::create(
      *this, arith::XOrIOp::create(*this, parities, arith::ShLIOp::create(*this, i32(1), stage)),
      cursor.parities);
  step(queue, cursor.head);

  SmallVector<int64_t> offsets = queue.getTileOffsets();
  Value start = advance(getSharedAddress(int64_t(*queue.getOffset())),
                        arith::MulIOp::create(*this, stage, i32(offsets.back())));
  for (auto [tile, offset] : llvm::zip(tiles, offsets))
    pointers[tile] = advance(start, {}, offset);
}

void Emitter::lower(AcquireOp op) {
  QueueOp queue = op.getQueueOp();
  Value full = getBarrier(queue, load(getCursor(queue).head),
                          arith::AddIOp::create(*this, resize(op.getTeam(), 32), i32(1)));
  LLVM::StoreOp::create(*this, full, getCursor(queue).filling);
  waitForStage(queue, i32(0), op.getTiles());
  if (queue.getBytes())
    when(isLeader(), [&] {
      if (op.getFence())
        fenceAsyncProxy();
      expectBytes(full, i32(int64_t(queue.getBytes())));
    });
}

void Emitter::lower(CommitOp op) {
  if (!op.getQueueOp().getProducers())
    return;
  Value full =
      LLVM::LoadOp::create(*this, sharedBase.getType(), getCursor(op.getQueueOp()).filling);
  if (op.getFence())
    fenceAsyncProxy();
  if (op.getCopies())
    ptx("cp.async.mbarrier.arrive.shared.b64 [$0];", full);
  ptx("mbarrier.arrive.shared.b64 _, [$0];", full);
}

void Emitter::lower(AwaitOp op) {
  waitForStage(op.getQueueOp(), arith::AddIOp::create(*this, resize(op.getTeam(), 32), i32(1)),
               op.getTiles());
  if (op.getFence())
    fenceAsyncProxy();
}

/// For each block that fills the queue, one lane speaks for its warp.
void Emitter::lower(ReleaseOp op) {
  QueueOp queue = op.getQueueOp();
  when(op.getCondition(), [&] {
    Value free = getBarrier(queue, load(getCursor(queue).tail), i32(0));
    Value lane = arith::RemUIOp::create(*this, team.thread, i32(32));
    Value speaks = arith::CmpIOp::create(*this, arith::CmpIPredicate::ult, lane,
                                         i32(int64_t(queue.getPeers())));
    if (op.getFence())
      fenceAsyncProxy();
    NVVM::SyncWarpOp::create(*this, i32(-1));
    if (queue.getPeers() == 1)
      ptx("@$1 mbarrier.arrive.shared.b64 _, [$0];", {free, speaks});
    else
      ptx("{\n.reg .b32 remote;\n@$1 mapa.shared::cluster.u32 remote, $0, $2;\n@$1 "
          "mbarrier.arrive.shared::cluster.b64 _, [remote];\n}",
          {free, speaks, lane});
    step(queue, getCursor(queue).tail);
  });
  // Only another team would wait for the stage meanwhile.
  if (queue.getTeams() > 1)
    keepAhead(op);
}

void Emitter::lower(SkipOp op) {
  Cursor &cursor = getCursor(op.getQueueOp());
  auto stages = int64_t(op.getQueueOp().getStages());
  Value count = resize(
      arith::RemUIOp::create(*this, op.getCount(),
                             arith::ConstantIntOp::create(*this, op.getCount().getType(), stages)),
      32);
  Value stage = arith::RemUIOp::create(
      *this, arith::AddIOp::create(*this, load(cursor.head), count), i32(stages));
  LLVM::StoreOp::create(*this, stage, cursor.head);
  LLVM::StoreOp::create(*this, stage, cursor.tail);
}

} // namespace mlir::isaac::nvvm
