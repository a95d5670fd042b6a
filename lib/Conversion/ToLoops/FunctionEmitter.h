// Writes one host function from pieces of a kernel.
#ifndef ISAAC_CONVERSION_TOLOOPS_FUNCTIONEMITTER_H
#define ISAAC_CONVERSION_TOLOOPS_FUNCTIONEMITTER_H

#include "Conversion/Scalars/ScalarBuilder.h"
#include "Conversion/ToLoops/Reuse.h"
#include "dialect/IndexedOps.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::isaac::loops {

using Values = SmallVector<Value>;

/// What the functions of one kernel share.
struct KernelState {
  explicit KernelState(KernelOp kernel) : kernel(kernel), reuse(kernel) {}

  KernelOp kernel;
  Reuse reuse;
  DenseMap<Operation *, LLVM::LLVMFuncOp> mapFunctions;
};

/// The addresses of the parts of a table's row.
struct Row {
  Value count;
  Value entries;
};

class FunctionEmitter : public ScalarBuilder {
public:
  /// Starts a function that takes the frame and then `arguments`.
  FunctionEmitter(KernelState &state, StringRef name, Type result, ArrayRef<Type> arguments);

  /// Emits the function that gives the elements of `map` at its arguments.
  static void emitMapFunction(KernelState &state, MapOp map);

  ValueRange getArguments() { return function.getArguments().drop_front(); }

  /// The function's copy of a value of the kernel. What lies directly in the kernel is copied when
  /// it is first asked for.
  Value lookup(Value value);
  void bind(Value index, Value value) { copies.map(index, value); }
  void emit(Operation *op);
  /// Gives what the block yields.
  Values emitBlock(Block &block);
  /// The row-major position of the present values of `indices`.
  Value flatten(ValueRange indices);

  /// The row of `op` for the present indices. The first thread to need it runs `fill`.
  Row obtainRow(Operation *op, function_ref<void(Row)> fill);
  void sortEntries(Value entries, Value count);
  /// The size of a cell of `table`, as an `i64` or an `f64`.
  Value measureCell(const Table &table, Type type);

  /// The elements of all the results of a map, or the one of a buffer.
  Values readArrays(Operation *source, ValueRange subscripts);
  Value getElementAddress(BufferOp buffer, ValueRange subscripts);

  Value constant(int64_t value) { return make<arith::ConstantIntOp>(value, 64); }
  /// `base + index * bytes`.
  Value offset(Value base, Value index, int64_t bytes);
  Value load(Type type, Value address);
  void store(Value value, Value address);

  Values buildIf(Value condition, TypeRange types, function_ref<Values()> ifTrue,
                 function_ref<Values()> ifFalse);
  Values buildLoop(Value begin, Value end, ValueRange initial,
                   function_ref<Values(Value, ValueRange)> body);

private:
  Values emitScope(IndexScope scope);
  Value findCell(const Table &table);
  /// Runs `compute`, unless `op` has a table that already holds the answer.
  Values remember(Operation *op, TypeRange types, function_ref<Values()> compute);
  /// Runs `compute` where `condition` holds or is null, and gives zeros elsewhere.
  Values guard(Value condition, TypeRange types, function_ref<Values()> compute);
  Value callHost(size_t fieldOffset, Type result, ValueRange arguments);
  void abandonIfStopped();
  Value loadFromFrame(size_t fieldOffset, int64_t index, Type type);

  Value toStorage(Value value);
  Value fromStorage(Value value, Type type);

  KernelState &state;
  LLVM::LLVMFuncOp function;
  IRMapping copies;
  /// Copies of what lies directly in the kernel go before this op, where they dominate all uses.
  Operation *endOfPrologue = nullptr;
};

} // namespace mlir::isaac::loops

#endif // ISAAC_CONVERSION_TOLOOPS_FUNCTIONEMITTER_H
