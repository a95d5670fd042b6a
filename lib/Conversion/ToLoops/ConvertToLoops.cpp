#include "Conversion/Passes.h"
#include "Conversion/ToLoops/FunctionEmitter.h"
#include "Conversion/ToLoops/ToLoops.h"

#include "llvm/ADT/MapVector.h"

namespace mlir::isaac {
#define GEN_PASS_DEF_CONVERTTOLOOPS
#include "Conversion/Passes.h.inc"

namespace loops {
namespace {

/// A real tensor is one part, and a complex one two.
struct Part {
  OpResult value;
  BufferOp buffer;
};

LogicalResult verifyUnscheduled(KernelOp kernel) {
  WalkResult result = kernel.getRegion().walk<WalkOrder::PreOrder>([](Operation *op) -> WalkResult {
    auto isTile = [](Type type) { return isa<ShapedType>(type); };
    bool isArithmetic = isa_and_nonnull<arith::ArithDialect, math::MathDialect>(op->getDialect()) &&
                        !llvm::any_of(op->getResultTypes(), llvm::IsaPred<ArrayType, MemoryType>);
    bool isKnown =
        isArithmetic ||
        isa<SymbolOp, ScalarOp, ArgumentOp, BufferOp, RequireOp, MapOp, ReduceOp, YieldOp, ReadOp,
            ReturnOp, BuiltinOp, FloorDivOp, FloorModOp, ScatterOp, RankOp, TrapOp, WorkspaceOp>(
            op);
    if (!isKnown || llvm::any_of(op->getResultTypes(), isTile))
      return op->emitOpError("can't run on the host, which takes a kernel before its schedule");
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

void emitPrepare(KernelState &state) {
  Builder types(state.kernel);
  FunctionEmitter b(state, prepareName, types.getI64Type(),
                    {LLVM::LLVMPointerType::get(types.getContext())});
  for (auto [number, table] : llvm::enumerate(state.reuse.getTables())) {
    Value bytes = b.measureCell(table, b.getF64Type());
    for (Value index : table.indices)
      bytes =
          b.mul(bytes, b.make<arith::SIToFPOp>(b.getF64Type(), b.lookup(getIndexExtent(index))));
    b.store(bytes, b.offset(b.getArguments()[0], b.constant(int64_t(number)), sizeof(double)));
  }

  SmallVector<Attribute> messages;
  Value firstBroken = b.constant(-1);
  for (RequireOp require : llvm::reverse(state.kernel.getBody()->getOps<RequireOp>())) {
    firstBroken = b.select(b.lookup(require.getCondition()), firstBroken,
                           b.constant(int64_t(messages.size())));
    messages.push_back(require.getMessageAttr());
  }
  LLVM::ReturnOp::create(b, firstBroken);

  Operation *module = state.kernel->getParentOp();
  module->setAttr(checksAttributeName, b.getArrayAttr(messages));
  module->setAttr(tablesAttributeName,
                  b.getI64IntegerAttr(int64_t(state.reuse.getTables().size())));
}

/// Emits a function of the type `Compute`. `visit` gets an element's subscripts, and the addresses
/// of its parts among the values.
void emitElementLoop(KernelState &state, StringRef name, ArrayRef<Part> parts,
                     function_ref<void(FunctionEmitter &, ValueRange, ValueRange)> visit) {
  MLIRContext *context = state.kernel.getContext();
  Type i64 = IntegerType::get(context, 64);
  Type pointer = LLVM::LLVMPointerType::get(context);
  FunctionEmitter b(state, name, LLVM::LLVMVoidType::get(context), {i64, i64, pointer, pointer});
  Value values = b.getArguments()[2];
  Value positions = b.getArguments()[3];
  BufferOp first = parts.front().buffer;
  int64_t partBytes = first.getType().getElementType().getIntOrFloatBitWidth() / 8;
  Value isSample =
      b.make<LLVM::ICmpOp>(LLVM::ICmpPredicate::ne, positions, b.make<LLVM::ZeroOp>(pointer));

  b.buildLoop(b.getArguments()[0], b.getArguments()[1], {}, [&](Value i, ValueRange) {
    Value position = b.buildIf(
        isSample, i64, [&] { return Values{b.load(i64, b.offset(positions, i, sizeof(int64_t)))}; },
        [&] { return Values{i}; })[0];
    Values subscripts;
    for (Value extent : llvm::reverse(first.getExtents())) {
      subscripts.insert(subscripts.begin(), b.make<arith::RemUIOp>(position, b.lookup(extent)));
      position = b.make<arith::DivUIOp>(position, b.lookup(extent));
    }
    Value element = b.offset(values, i, partBytes * int64_t(parts.size()));
    Values addresses;
    for (Part part : parts)
      addresses.push_back(
          b.offset(element, b.constant(int64_t(part.buffer.getOffset())), partBytes));
    visit(b, subscripts, addresses);
    return Values();
  });
  LLVM::ReturnOp::create(b, ValueRange());
}

/// The scatter whose points name the only elements of `part` that change, if there is one.
ScatterOp findUpdate(Part part) {
  auto map = cast<MapOp>(part.value.getOwner());
  Value element = map.getBlock().getTerminator()->getOperand(part.value.getResultNumber());
  auto choice = element.getDefiningOp<arith::SelectOp>();
  auto old = choice ? choice.getFalseValue().getDefiningOp<ReadOp>() : nullptr;
  if (!old || old.getArray() != part.buffer || old.getMask() ||
      !llvm::equal(old.getSubscripts(), map.getIndices()))
    return nullptr;
  return choice.getCondition().getDefiningOp<ScatterOp>();
}

void emitListPoints(KernelState &state, unsigned parameter, ScatterOp scatter) {
  Builder types(state.kernel);
  Type i64 = types.getI64Type(), pointer = LLVM::LLVMPointerType::get(types.getContext());
  FunctionEmitter b(state, pointsName(parameter), i64, pointer);
  Value positions = b.getArguments()[0], points = b.constant(1);
  for (Value extent : scatter.getExtents())
    points = b.mul(points, b.lookup(extent));

  auto append = [&](Value point, ValueRange count) {
    for (Value index : llvm::reverse(scatter.getIndices())) {
      b.bind(index, b.make<arith::RemUIOp>(point, b.lookup(getIndexExtent(index))));
      point = b.make<arith::DivUIOp>(point, b.lookup(getIndexExtent(index)));
    }
    Value mask = b.emitBlock(scatter.getBlock()).back();
    for (auto [place, subscript] : llvm::zip_equal(scatter.getPlace(), scatter.getSubscripts()))
      b.bind(place, b.lookup(subscript));
    b.store(b.flatten(scatter.getPlace()), b.offset(positions, count[0], sizeof(int64_t)));
    return Values{b.add(count[0], b.resize(mask, i64))};
  };
  Value lists =
      b.make<LLVM::ICmpOp>(LLVM::ICmpPredicate::ne, positions, b.make<LLVM::ZeroOp>(pointer));
  LLVM::ReturnOp::create(
      b, b.buildIf(
             lists, i64, [&] { return b.buildLoop(b.constant(0), points, b.constant(0), append); },
             [&] { return Values{points}; }));
}

/// `traps` are maps of rank 0.
void emitFindFault(KernelState &state, ValueRange traps) {
  Type i64 = IntegerType::get(state.kernel.getContext(), 64);
  FunctionEmitter b(state, findFaultName, i64, {});
  Value found = b.constant(0);
  for (Value trap : traps)
    found = b.add(found, b.resize(b.readArrays(trap.getDefiningOp(), {})[0], i64));
  LLVM::ReturnOp::create(b, found);
}

void emitWrittenParameter(KernelState &state, unsigned parameter, ArrayRef<Part> parts) {
  if (ScatterOp scatter = findUpdate(parts.front());
      scatter && llvm::all_of(parts, [&](Part part) { return findUpdate(part) == scatter; }))
    emitListPoints(state, parameter, scatter);
  auto compute = [&](FunctionEmitter &b, ValueRange subscripts, ValueRange addresses) {
    DenseMap<Operation *, Values> elements;
    for (auto [part, address] : llvm::zip_equal(parts, addresses)) {
      Values &results = elements[part.value.getOwner()];
      if (results.empty())
        results = b.readArrays(part.value.getOwner(), subscripts);
      b.store(results[part.value.getResultNumber()], address);
    }
  };
  auto assign = [&](FunctionEmitter &b, ValueRange subscripts, ValueRange addresses) {
    for (auto [part, address] : llvm::zip_equal(parts, addresses)) {
      BufferOp buffer = part.buffer;
      b.store(b.load(buffer.getType().getElementType(), address),
              b.getElementAddress(buffer, subscripts));
    }
  };
  emitElementLoop(state, computeName(parameter), parts, compute);
  emitElementLoop(state, assignName(parameter), parts, assign);
}

void convertKernel(KernelOp kernel) {
  KernelState state(kernel);
  for (MapOp map : kernel.getOps<MapOp>())
    FunctionEmitter::emitMapFunction(state, map);
  emitPrepare(state);

  auto assignments = cast<ReturnOp>(kernel.getBody()->getTerminator());
  llvm::MapVector<unsigned, SmallVector<Part>> written;
  Values traps;
  for (auto [value, array] : llvm::zip_equal(assignments.getValues(), assignments.getBuffers())) {
    auto buffer = array.getDefiningOp<BufferOp>();
    if (auto argument = buffer.getMemory().getDefiningOp<ArgumentOp>())
      written[argument.getParameter()].push_back({cast<OpResult>(value), buffer});
    else
      traps.push_back(value);
  }
  if (!traps.empty())
    emitFindFault(state, traps);
  for (auto &[parameter, parts] : written)
    emitWrittenParameter(state, parameter, parts);
  kernel.erase();
}

} // namespace
} // namespace loops

namespace {

struct ConvertToLoops : impl::ConvertToLoopsBase<ConvertToLoops> {
  void runOnOperation() override {
    Block &body = *getOperation().getBody();
    auto kernel = llvm::hasSingleElement(body) ? dyn_cast<KernelOp>(body.front()) : nullptr;
    if (!kernel) {
      emitError(getOperation().getLoc()) << "expected one specialised kernel and nothing else";
      return signalPassFailure();
    }
    if (failed(loops::verifyUnscheduled(kernel)))
      return signalPassFailure();
    loops::convertKernel(kernel);
  }
};

} // namespace
} // namespace mlir::isaac
