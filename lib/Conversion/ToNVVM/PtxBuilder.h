// Builds values in the words that PTX's registers hold, and instructions from their text.

#ifndef ISAAC_CONVERSION_TONVVM_PTXBUILDER_H
#define ISAAC_CONVERSION_TONVVM_PTXBUILDER_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace mlir::isaac::nvvm {

class PtxBuilder : public ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  Value i32(int64_t value) { return arith::ConstantIntOp::create(*this, value, 32); }
  /// Truncates or sign-extends.
  Value resize(Value integer, unsigned bits);
  Value bitcast(Value value, Type type);
  Value isEqual(Value lhs, Value rhs);
  /// One word of at least 16 bits, which holds the `elements` as they are.
  Value packWord(ValueRange elements);
  SmallVector<Value> unpack(ValueRange words, TypeRange elements);
  /// An instruction that the NVVM dialect lacks, or has only without a predicate. `$0` and on are
  /// the results and then the `inputs`. The results start as `initial`, if that is given.
  SmallVector<Value> ptx(const Twine &text, ValueRange inputs, TypeRange results = {},
                         ValueRange initial = {});
  /// `$first, $first + 1, ...`
  static std::string listOperands(size_t first, size_t count);
  /// PTX that does nothing, and across which ptxas moves no instruction.
  static std::string getSchedulingFence();
  void when(Value condition, function_ref<void()> build);

  int capability = 0;
};

} // namespace mlir::isaac::nvvm

#endif // ISAAC_CONVERSION_TONVVM_PTXBUILDER_H
