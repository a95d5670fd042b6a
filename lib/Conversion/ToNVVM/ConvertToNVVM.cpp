#include "Conversion/Passes.h"
#include "Conversion/ToNVVM/Emitter.h"
#include "Conversion/ToNVVM/Lanes.h"
#include "Conversion/ToNVVM/Parameters.h"
#include "Target/ModuleGpu.h"
#include "dialect/Contains.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/Support/SaveAndRestore.h"

namespace mlir::isaac {
#define GEN_PASS_DEF_CONVERTTONVVM
#include "Conversion/Passes.h.inc"

namespace {

constexpr StringLiteral sharedMemoryName = "shared_memory";

/// Turns a grid into a kernel function.
class GridConverter {
public:
  GridConverter(GridOp grid, const ::isaac::Gpu &gpu)
      : grid(grid), emitter(grid.getLoc(), grid.getContext()) {
    emitter.capability = gpu.capability;
    emitter.isInCluster = grid.getClusterSize() > 1;
    std::optional<int64_t> clusters = getConstantIntValue(grid.getExtents().front());
    blocksAreAlone = clusters && *clusters * grid.getClusterSize() <= gpu.multiprocessors;
  }

  LogicalResult convert() {
    buildFunction();
    Block &body = grid.getBlock(), &entry = function.getBody().front();
    visitUsedValuesDefinedAbove(grid.getRegion(),
                                [&](OpOperand *use) { use->set(import(use->get())); });
    Value block = NVVM::BlockIdXOp::create(emitter, emitter.getI32Type());
    Value size = emitter.i32(grid.getClusterSize());
    emitter.team = {emitter.i32(0), buildThreadNumber(), grid.getThreadCount()};
    bindIndices(body, {arith::DivUIOp::create(emitter, block, size),
                       arith::RemUIOp::create(emitter, block, size), emitter.team.thread});
    entry.getOperations().splice(entry.end(), body.getOperations());
    LLVM::ReturnOp::create(emitter, ValueRange());
    if (failed(lowerBlock(entry)))
      return failure();
    for (Operation *op : llvm::reverse(lowered))
      op->erase();
    return success();
  }

private:
  Type getParameterType(Operation *parameter) {
    if (auto scalar = dyn_cast<ScalarOp>(parameter)) {
      Type bits = emitter.getIntegerType(scalar.getType().getIntOrFloatBitWidth());
      return scalar.getPart() ? VectorType::get(2, bits) : bits;
    }
    if (isa<SymbolOp, DirectionOp>(parameter))
      return emitter.getI64Type();
    return emitter.getType<LLVM::LLVMPointerType>(
        isa<TensorMapOp>(parameter) ? 0 : unsigned(NVVM::NVVMMemorySpace::Global));
  }

  void buildFunction() {
    SmallVector<Operation *> parameters = getLaunchParameters(grid);
    auto types =
        llvm::map_to_vector(parameters, [&](Operation *op) { return getParameterType(op); });
    emitter.setInsertionPoint(grid->getParentOp());
    function = LLVM::LLVMFuncOp::create(
        emitter, grid.getEntry(),
        LLVM::LLVMFunctionType::get(emitter.getType<LLVM::LLVMVoidType>(), types));
    function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(), emitter.getUnitAttr());
    function->setAttr(NVVM::NVVMDialect::getMaxntidAttrName(),
                      emitter.getDenseI32ArrayAttr({int32_t(grid.getThreadCount())}));
    // Told that one block is enough, the assembler spends registers on loading far ahead. That pays
    // in a loop. Straight code is better off where it weighs them against the blocks that fit, if
    // there are more to fit.
    if (blocksAreAlone || grid.getOccupancy() > 1 || containsOp<scf::ForOp>(grid) ||
        containsOp<WarpsOp>(grid) || containsOp<MmaOp>(grid))
      function->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                        emitter.getI32IntegerAttr(int32_t(grid.getOccupancy())));
    emitter.setInsertionPointToEnd(function.addEntryBlock(emitter));
    emitter.sharedBase = LLVM::AddressOfOp::create(
        emitter, emitter.getType<LLVM::LLVMPointerType>(unsigned(NVVM::NVVMMemorySpace::Shared)),
        sharedMemoryName);

    for (auto [parameter, argument] : llvm::zip(parameters, function.getArguments())) {
      Value value = argument, old = parameter->getResult(0);
      if (auto scalar = dyn_cast<ScalarOp>(parameter); scalar && scalar.getPart())
        value = LLVM::ExtractElementOp::create(emitter, value, emitter.i32(*scalar.getPart()));
      if (isa<TensorMapOp>(parameter)) {
        unsigned number = argument.getArgNumber();
        function.setArgAttr(number, LLVM::LLVMDialect::getByValAttrName(),
                            TypeAttr::get(LLVM::LLVMArrayType::get(emitter.getI8Type(), 128)));
        function.setArgAttr(number, LLVM::LLVMDialect::getAlignAttrName(),
                            emitter.getI64IntegerAttr(64));
        function.setArgAttr(number, NVVM::NVVMDialect::getGridConstantAttrName(),
                            emitter.getUnitAttr());
        Value thread = NVVM::ThreadIdXOp::create(emitter, emitter.getI32Type());
        emitter.ptx("@$1 prefetch.tensormap [$0];",
                    {value, emitter.isEqual(thread, emitter.i32(0))});
      }
      if (old.getType().isIntOrFloat()) {
        imported.map(old, emitter.bitcast(value, old.getType()));
      } else {
        imported.map(old, old);
        emitter.pointers[old] = value;
      }
    }
  }

  Value import(Value value) {
    if (!imported.contains(value)) {
      for (Value operand : value.getDefiningOp()->getOperands())
        import(operand);
      emitter.clone(*value.getDefiningOp(), imported);
    }
    return imported.lookup(value);
  }

  /// With roles, the warp's number comes from one lane, so that ptxas knows what follows from it to
  /// be the same in all lanes, as wgmma's descriptors must be.
  Value buildThreadNumber() {
    Value thread = NVVM::ThreadIdXOp::create(emitter, emitter.getI32Type());
    if (grid.getOps<WarpsOp>().empty())
      return thread;
    Value warp =
        NVVM::ShflOp::create(emitter, emitter.getI32Type(), emitter.i32(-1),
                             arith::ShRUIOp::create(emitter, thread, emitter.i32(5)),
                             emitter.i32(0), emitter.i32(31), NVVM::ShflKind::idx, nullptr);
    // Warps go to the four schedulers in turn. Of two, the first would only ever get half of those.
    if (grid.getThreadCount() == 64) {
      Value block = NVVM::BlockIdXOp::create(emitter, emitter.getI32Type());
      Value hash = arith::MulIOp::create(emitter, block, emitter.i32(int32_t(0x9e3779b1)));
      warp = arith::XOrIOp::create(emitter, warp,
                                   arith::ShRUIOp::create(emitter, hash, emitter.i32(31)));
    }
    Value first = arith::ShLIOp::create(
        emitter, arith::AndIOp::create(emitter, warp, emitter.i32(31)), emitter.i32(5));
    return arith::OrIOp::create(emitter, first,
                                arith::AndIOp::create(emitter, thread, emitter.i32(31)));
  }

  void bindIndices(Block &body, ValueRange numbers) {
    for (auto [index, number] : llvm::zip(body.getArguments(), numbers))
      index.replaceAllUsesWith(arith::ExtUIOp::create(emitter, index.getType(), number));
  }

  /// ptxas honours setmaxnreg only where the roles are the branches of one if-else.
  LogicalResult lowerRoles(WarpsOp warps, int64_t firstThread) {
    llvm::SaveAndRestore outer(emitter.team);
    auto next = dyn_cast_or_null<WarpsOp>(warps->getNextNode());
    int64_t count = warps.getThreadCount(), end = firstThread + warps.getTeamCount() * count;
    Value thread = emitter.team.thread,
          all = arith::ConstantOp::create(emitter, emitter.getBoolAttr(true));
    auto branch = scf::IfOp::create(
        emitter,
        next ? arith::CmpIOp::create(emitter, arith::CmpIPredicate::ult, thread, emitter.i32(end))
             : all,
        /*withElseRegion=*/bool(next));
    if (next) {
      emitter.setInsertionPoint(branch.elseBlock()->getTerminator());
      if (failed(lowerRoles(next, end)))
        return failure();
    }
    emitter.setInsertionPoint(branch.thenYield());
    if (int64_t registers = warps.getRegisters())
      NVVM::SetMaxRegisterOp::create(emitter, registers,
                                     registers * grid.getThreadCount() > 65536
                                         ? NVVM::SetMaxRegisterAction::increase
                                         : NVVM::SetMaxRegisterAction::decrease);
    thread = arith::SubIOp::create(emitter, thread, emitter.i32(firstThread));
    emitter.team = {warps.getTeamCount() == 1
                        ? emitter.i32(0)
                        : arith::DivUIOp::create(emitter, thread, emitter.i32(count)),
                    arith::RemUIOp::create(emitter, thread, emitter.i32(count)),
                    count,
                    int64_t(warps.getTeamBytes()),
                    /*isWholeBlock=*/false,
                    isProducer(warps)};
    bindIndices(warps.getBlock(), {emitter.team.number, emitter.team.thread});
    branch.thenBlock()->getOperations().splice(branch.thenYield()->getIterator(),
                                               warps.getBlock().getOperations());
    lowered.push_back(warps);
    return lowerBlock(*branch.thenBlock());
  }

  LogicalResult lowerBlock(Block &block) {
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
      emitter.setLoc(op->getLoc());
      emitter.setInsertionPoint(op);
      LogicalResult result =
          TypeSwitch<Operation *, LogicalResult>(op)
              .Case<AllocOp, LoadOp, StoreOp, SendOp, MisalignmentOp, InboxOp, ReceiveOp, CopyOp,
                    PrefetchOp, ShiftOp, ShuffleOp, TmaLoadOp, TmaStoreOp, TmaPrefetchOp, QueueOp,
                    AcquireOp, CommitOp, AwaitOp, ReleaseOp, SkipOp, SyncOp, AwaitLaunchOp,
                    AllowLaunchOp, LoadMatrixOp, StoreMatrixOp, DescriptorOp, MmaOp, GemmWaitOp,
                    GemmCommitOp, ViewOp, TurnOp>([&](auto typed) {
                emitter.lower(typed);
                lowered.push_back(op);
                return success();
              })
              .Case([&](WarpsOp warps) {
                return llvm::is_contained(lowered, op) ? success() : lowerRoles(warps, 0);
              })
              .Default([&](Operation *) {
                if (nvvm::lowerLaneOp(emitter, op))
                  lowered.push_back(op);
                return success(llvm::all_of(op->getRegions(), [&](Region &region) {
                  return region.empty() || succeeded(lowerBlock(region.front()));
                }));
              });
      if (failed(result))
        return failure();
    }
    return success();
  }

  GridOp grid;
  /// Whether each block has a multiprocessor to itself.
  bool blocksAreAlone = false;
  nvvm::Emitter emitter;
  LLVM::LLVMFuncOp function;
  IRMapping imported;
  /// Erased last, because what is lowered later still names their results.
  SmallVector<Operation *> lowered;
};

LogicalResult checkLowered(KernelOp kernel) {
  WalkResult walk = kernel.walk<WalkOrder::PreOrder>([](Operation *op) -> WalkResult {
    auto tile = dyn_cast<AllocOp>(op);
    auto queue = dyn_cast<QueueOp>(op);
    auto inbox = dyn_cast<InboxOp>(op);
    auto load = dyn_cast<TmaLoadOp>(op);
    if (isa<MapOp, LaunchOp>(op))
      return op->emitError(
          "the kernel has no schedule yet: run isaac-fuse, isaac-tile and isaac-assign-layouts");
    if (isa<ReadOp, WriteOp, ReduceOp>(op) ||
        llvm::any_of(op->getResultTypes(), llvm::IsaPred<RankedTensorType>) ||
        (tile && !tile.getOffset()) || (queue && !queue.getOffset()) ||
        (inbox && !inbox.getOffset()) || (load && !load.getQueue().getDefiningOp<QueueOp>()))
      return op->emitOpError("must go through isaac-lower first");
    return success();
  });
  return failure(walk.wasInterrupted());
}

struct ConvertToNVVMPass : impl::ConvertToNVVMBase<ConvertToNVVMPass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<IsaacDialect, cf::ControlFlowDialect, LLVM::LLVMDialect, NVVM::NVVMDialect>();
  }

  LogicalResult convert(ModuleOp module) {
    FailureOr<::isaac::Gpu> gpu = ::isaac::getGpu(module);
    if (failed(gpu))
      return failure();
    OpBuilder builder = OpBuilder::atBlockBegin(module.getBody());
    LLVM::GlobalOp::create(builder, module.getLoc(),
                           LLVM::LLVMArrayType::get(builder.getI8Type(), 0), /*isConstant=*/false,
                           LLVM::Linkage::External, sharedMemoryName, Attribute(),
                           /*alignment=*/1024, unsigned(NVVM::NVVMMemorySpace::Shared));
    for (KernelOp kernel : llvm::make_early_inc_range(module.getOps<KernelOp>())) {
      if (failed(checkLowered(kernel)))
        return failure();
      for (GridOp grid : kernel.getOps<GridOp>())
        if (failed(GridConverter(grid, *gpu).convert()))
          return failure();
      kernel.erase();
    }
    OpPassManager scalars(ModuleOp::getOperationName());
    scalars.addPass(createLowerScalars());
    if (failed(runPipeline(scalars, module)))
      return failure();

    LLVMTypeConverter types(&getContext());
    RewritePatternSet patterns(&getContext());
    populateSCFToControlFlowConversionPatterns(patterns);
    arith::populateArithToLLVMConversionPatterns(types, patterns);
    cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
    LLVMConversionTarget target(getContext());
    target.addLegalOp<ModuleOp>();
    target.addLegalDialect<NVVM::NVVMDialect>();
    return applyFullConversion(module, target, std::move(patterns));
  }

  void runOnOperation() override {
    if (failed(convert(getOperation())))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::isaac
