#include "Conversion/ToLoops/FunctionEmitter.h"

#include "Conversion/Scalars/SmallFloats.h"
#include "Conversion/ToLoops/ToLoops.h"

#include "llvm/ADT/TypeSwitch.h"

namespace mlir::isaac::loops {
namespace {

/// Small floats are held as integers, since LLVM has either no type or no instructions for them.
Type getStorageType(Type type) {
  return isSmallFloat(type) ? IntegerType::get(type.getContext(), type.getIntOrFloatBitWidth())
                            : type;
}

Type getPointerType(MLIRContext *context) { return LLVM::LLVMPointerType::get(context); }

TypeRange getYieldedTypes(IndexScope scope) {
  return scope.getBlock().getTerminator()->getOperands().getTypes();
}

} // namespace

FunctionEmitter::FunctionEmitter(KernelState &state, StringRef name, Type result,
                                 ArrayRef<Type> arguments)
    : ScalarBuilder(state.kernel.getLoc(), state.kernel), state(state) {
  SmallVector<Type> types{getPointerType(context)};
  llvm::append_range(types, arguments);
  function = LLVM::LLVMFuncOp::create(*this, name, LLVM::LLVMFunctionType::get(result, types));
  function.setNoUnwind(true);
  setInsertionPointToStart(function.addEntryBlock(*this));
  endOfPrologue = constant(0).getDefiningOp();
}

void FunctionEmitter::emitMapFunction(KernelState &state, MapOp map) {
  TypeRange types = getYieldedTypes(map);
  Type tuple = LLVM::LLVMStructType::getLiteral(map.getContext(),
                                                llvm::map_to_vector(types, getStorageType));
  FunctionEmitter emitter(state, "map" + std::to_string(state.mapFunctions.size()), tuple,
                          llvm::to_vector(map.getBlock().getArgumentTypes()));
  emitter.function.setLinkage(LLVM::Linkage::Internal);
  // LLVM inlines in the module's order. With callers first, a chain of maps is copied only once.
  emitter.function->moveBefore(&state.kernel->getBlock()->front());
  emitter.function.setAlwaysInline(state.reuse.isInlined(map));
  emitter.copies.map(map.getIndices(), emitter.getArguments());
  Values elements = emitter.remember(map, types, [&] { return emitter.emitBlock(map.getBlock()); });
  Value result = emitter.make<LLVM::PoisonOp>(tuple);
  for (auto [position, element] : llvm::enumerate(elements))
    result =
        emitter.make<LLVM::InsertValueOp>(result, emitter.toStorage(element), int64_t(position));
  LLVM::ReturnOp::create(emitter, result);
  state.mapFunctions[map] = emitter.function;
}

Value FunctionEmitter::lookup(Value value) {
  if (Value copy = copies.lookupOrNull(value))
    return copy;
  // While the prologue is itself being written, what it needs goes before the op at work.
  Operation *op = value.getDefiningOp();
  InsertionGuard restore(*this);
  Operation *outerEnd = endOfPrologue;
  setInsertionPoint(outerEnd);
  endOfPrologue = constant(0).getDefiningOp();
  emit(op);
  endOfPrologue = outerEnd;
  return copies.lookup(value);
}

Value FunctionEmitter::toStorage(Value value) {
  return isSmallFloat(value.getType()) ? bitsOf(value) : value;
}

Value FunctionEmitter::fromStorage(Value value, Type type) {
  return isSmallFloat(type) ? make<arith::BitcastOp>(type, value) : value;
}

Value FunctionEmitter::offset(Value base, Value index, int64_t bytes) {
  return make<LLVM::GEPOp>(base.getType(), getI8Type(), base, mul(index, constant(bytes)));
}

Value FunctionEmitter::load(Type type, Value address) {
  return fromStorage(make<LLVM::LoadOp>(getStorageType(type), address, /*alignment=*/1), type);
}

void FunctionEmitter::store(Value value, Value address) {
  LLVM::StoreOp::create(*this, toStorage(value), address, /*alignment=*/1);
}

Value FunctionEmitter::loadFromFrame(size_t fieldOffset, int64_t index, Type type) {
  auto loadInvariant = [&](Type loaded, Value address) {
    auto op = LLVM::LoadOp::create(*this, loaded, address);
    op.setInvariant(true);
    return op.getResult();
  };
  Value frame = function.getArgument(0);
  Value array = loadInvariant(frame.getType(), offset(frame, constant(int64_t(fieldOffset)), 1));
  return loadInvariant(type, offset(array, constant(index), sizeof(int64_t)));
}

Values FunctionEmitter::buildIf(Value condition, TypeRange types, function_ref<Values()> ifTrue,
                                function_ref<Values()> ifFalse) {
  auto branch = scf::IfOp::create(*this, types, condition, /*addThenBlock=*/true,
                                  /*addElseBlock=*/true);
  InsertionGuard restore(*this);
  setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(*this, ifTrue());
  setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(*this, ifFalse());
  return branch.getResults();
}

Values FunctionEmitter::buildLoop(Value begin, Value end, ValueRange initial,
                                  function_ref<Values(Value, ValueRange)> body) {
  auto loop = scf::ForOp::create(*this, begin, end, constant(1), initial,
                                 [](OpBuilder &, Location, Value, ValueRange) {});
  InsertionGuard restore(*this);
  setInsertionPointToStart(loop.getBody());
  Values carried = body(loop.getInductionVar(), loop.getRegionIterArgs());
  abandonIfStopped();
  scf::YieldOp::create(*this, carried);
  return loop.getResults();
}

Values FunctionEmitter::guard(Value condition, TypeRange types, function_ref<Values()> compute) {
  if (!condition)
    return compute();
  return buildIf(lookup(condition), types, compute, [&]() -> Values {
    return llvm::map_to_vector(
        types, [&](Type type) { return make<arith::ConstantOp>(getZeroAttr(type)); });
  });
}

Value FunctionEmitter::getElementAddress(BufferOp buffer, ValueRange subscripts) {
  Value index = constant(int64_t(buffer.getOffset()));
  for (auto [subscript, stride] : llvm::zip_equal(subscripts, buffer.getStrides()))
    index = add(index, mul(subscript, lookup(stride)));
  unsigned bits = buffer.getType().getElementType().getIntOrFloatBitWidth();
  return offset(lookup(buffer.getMemory()), index, int64_t(llvm::divideCeil(bits, 8)));
}

Values FunctionEmitter::readArrays(Operation *source, ValueRange subscripts) {
  if (auto buffer = dyn_cast<BufferOp>(source))
    return {load(buffer.getType().getElementType(), getElementAddress(buffer, subscripts))};
  Values operands{function.getArgument(0)};
  llvm::append_range(operands, subscripts);
  Value tuple = LLVM::CallOp::create(*this, state.mapFunctions.at(source), operands).getResult();
  Values elements;
  for (auto [position, type] : llvm::enumerate(getYieldedTypes(cast<MapOp>(source))))
    elements.push_back(fromStorage(make<LLVM::ExtractValueOp>(tuple, int64_t(position)), type));
  return elements;
}

Value FunctionEmitter::flatten(ValueRange indices) {
  Value position = constant(0);
  for (Value index : indices)
    position = add(mul(position, lookup(getIndexExtent(index))), lookup(index));
  return position;
}

Value FunctionEmitter::measureCell(const Table &table, Type type) {
  bool isReal = type.isF64();
  auto convert = [&](Value value) { return isReal ? make<arith::SIToFPOp>(type, value) : value; };
  Value bytes = convert(constant(table.getCellBytes()));
  if (table.entryBytes == 0)
    return bytes;
  Value one = convert(constant(1)), entries = one, capacity = convert(constant(table.capacity));
  for (Value extent : table.rowExtents)
    entries = mul(entries, convert(lookup(extent)));
  entries = add(select(less(capacity, entries), capacity, entries), one);
  return add(bytes, mul(entries, convert(constant(table.entryBytes))));
}

Value FunctionEmitter::findCell(const Table &table) {
  Value cells = loadFromFrame(offsetof(Frame, tables), &table - state.reuse.getTables().data(),
                              getPointerType(context));
  return offset(cells, mul(flatten(table.indices), measureCell(table, getI64Type())), 1);
}

// Threads that find a cell unfinished each compute the value, and the one that claims it stores it.
Values FunctionEmitter::remember(Operation *op, TypeRange types, function_ref<Values()> compute) {
  const Table *table = state.reuse.findResults(op);
  if (!table)
    return compute();

  Value cell = findCell(*table);
  auto slot = [&](size_t result) {
    return offset(cell, constant(int64_t(result) + 1), table->getSlotBytes());
  };
  auto stateValue = [&](CellState value) { return make<arith::ConstantIntOp>(value, 8); };

  auto fetch = [&] {
    Values values;
    for (auto [result, type] : llvm::enumerate(types))
      values.push_back(load(type, slot(result)));
    return values;
  };
  auto publish = [&](ValueRange values) {
    for (auto [result, value] : llvm::enumerate(values))
      store(value, slot(result));
    LLVM::StoreOp::create(*this, stateValue(Filled), cell, /*alignment=*/1)
        .setOrdering(LLVM::AtomicOrdering::release);
    return Values();
  };
  auto fill = [&] {
    Values values = compute();
    Value claim = make<LLVM::AtomicCmpXchgOp>(cell, stateValue(Empty), stateValue(Claimed),
                                              LLVM::AtomicOrdering::monotonic,
                                              LLVM::AtomicOrdering::monotonic);
    buildIf(
        make<LLVM::ExtractValueOp>(claim, 1), {}, [&] { return publish(values); },
        [] { return Values(); });
    return values;
  };
  auto cellState = LLVM::LoadOp::create(*this, getI8Type(), cell, /*alignment=*/1);
  cellState.setOrdering(LLVM::AtomicOrdering::acquire);
  return buildIf(equal(cellState, stateValue(Filled)), types, fetch, fill);
}

Value FunctionEmitter::callHost(size_t fieldOffset, Type result, ValueRange arguments) {
  Value frame = function.getArgument(0);
  Values operands{load(frame.getType(), offset(frame, constant(int64_t(fieldOffset)), 1))};
  llvm::append_range(operands, arguments);
  auto type = LLVM::LLVMFunctionType::get(result ? result : LLVM::LLVMVoidType::get(context),
                                          llvm::to_vector(arguments.getTypes()));
  return LLVM::CallOp::create(*this, type, operands).getResult();
}

void FunctionEmitter::abandonIfStopped() {
  Value flag = offset(function.getArgument(0), constant(offsetof(Frame, isStopped)), 1);
  auto isStopped = LLVM::LoadOp::create(*this, getI8Type(), flag, /*alignment=*/1);
  isStopped.setOrdering(LLVM::AtomicOrdering::monotonic);
  auto abandon = [&] {
    callHost(offsetof(Frame, abandon), {}, {});
    // Otherwise LLVM would take the call to change all memory, and hoist nothing.
    using enum LLVM::ModRefInfo;
    cast<LLVM::CallOp>(*std::prev(getInsertionPoint()))
        .setMemoryEffectsAttr(LLVM::MemoryEffectsAttr::get(context, NoModRef, NoModRef, ModRef,
                                                           NoModRef, NoModRef, NoModRef));
    return Values();
  };
  buildIf(equal(isStopped, integer(isStopped, 0)), {}, [] { return Values(); }, abandon);
}

void FunctionEmitter::sortEntries(Value entries, Value count) {
  callHost(offsetof(Frame, sort), {}, {entries, count});
}

Row FunctionEmitter::obtainRow(Operation *op, function_ref<void(Row)> fill) {
  Value cell = findCell(*state.reuse.findRow(op));
  Row row{offset(cell, constant(1), sizeof(int64_t)), offset(cell, constant(2), sizeof(int64_t))};
  auto skip = [] { return Values(); };
  auto fillOnce = [&] {
    Value isOwn = equal(callHost(offsetof(Frame, claimRow), getI64Type(), cell), constant(1));
    auto fillAndPublish = [&] {
      fill(row);
      callHost(offsetof(Frame, publishRow), {}, cell);
      return Values();
    };
    return buildIf(isOwn, {}, fillAndPublish, skip);
  };
  auto cellState = LLVM::LoadOp::create(*this, getI32Type(), cell, /*alignment=*/sizeof(int32_t));
  cellState.setOrdering(LLVM::AtomicOrdering::acquire);
  buildIf(equal(cellState, integer(cellState, Filled)), {}, skip, fillOnce);
  return row;
}

Values FunctionEmitter::emitBlock(Block &block) {
  for (Operation &op : block.without_terminator())
    emit(&op);
  return llvm::map_to_vector(block.getTerminator()->getOperands(),
                             [&](Value value) { return lookup(value); });
}

void FunctionEmitter::emit(Operation *op) {
  TypeRange types = op->getResultTypes();
  auto parameterAddress = [&](unsigned parameter) {
    return loadFromFrame(offsetof(Frame, parameters), parameter, getPointerType(context));
  };
  Values results =
      llvm::TypeSwitch<Operation *, Values>(op)
          .Case([&](SymbolOp symbol) -> Values {
            return {loadFromFrame(offsetof(Frame, symbols), symbol.getNumber(), types[0])};
          })
          .Case([&](ArgumentOp argument) -> Values {
            return {parameterAddress(argument.getParameter())};
          })
          .Case([&](ScalarOp scalar) -> Values {
            Value part = constant(scalar.getPart().value_or(0));
            return {load(types[0], offset(parameterAddress(scalar.getParameter()), part,
                                          types[0].getIntOrFloatBitWidth() / 8))};
          })
          .Case([&](ReadOp read) {
            return guard(read.getMask(), types, [&]() -> Values {
              auto array = cast<OpResult>(read.getArray());
              Values subscripts = llvm::map_to_vector(read.getSubscripts(),
                                                      [&](Value value) { return lookup(value); });
              return {readArrays(array.getOwner(), subscripts)[array.getResultNumber()]};
            });
          })
          .Case([&](ReduceOp reduce) {
            return guard(reduce.getGuard(), types, [&] {
              return remember(reduce, types, [&] { return emitScope(reduce); });
            });
          })
          .Case<ScatterOp, RankOp>([&](IndexScope scope) {
            return remember(op, types, [&] { return emitScope(scope); });
          })
          .Case([&](TrapOp trap) -> Values { return {lookup(trap.getFailed())}; })
          .Default([&](Operation *) -> Values {
            for (Value operand : op->getOperands())
              lookup(operand);
            return clone(*op, copies)->getResults();
          });
  copies.map(op->getResults(), results);
}

} // namespace mlir::isaac::loops
