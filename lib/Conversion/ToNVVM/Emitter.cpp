#include "Conversion/ToNVVM/Emitter.h"

#include "Conversion/ToNVVM/Pairs.h"

namespace mlir::isaac::nvvm {

Value Emitter::advance(Value pointer, Value offset, int64_t displacement) {
  bool isShared = pointer.getType() == sharedBase.getType();
  auto add = [&](Value bytes) {
    pointer = LLVM::GEPOp::create(*this, pointer.getType(), getI8Type(), pointer,
                                  resize(bytes, isShared ? 32 : 64));
  };
  if (offset)
    add(offset);
  if (displacement)
    add(arith::ConstantIntOp::create(*this, displacement, 64));
  return pointer;
}

Value Emitter::getSharedAddress(int64_t offset) { return advance(sharedBase, {}, offset); }

SmallVector<Value> Emitter::pack(ValueRange elements) {
  unsigned bits = elements.front().getType().getIntOrFloatBitWidth();
  if (bits > 64)
    return unpack(elements, {getI64Type(), getI64Type()});
  auto perWord = std::clamp<size_t>(32 / bits, 1, elements.size());
  SmallVector<Value> words;
  for (; !elements.empty(); elements = elements.drop_front(perWord)) {
    Value pair = perWord == 2 ? decodePair(*this, elements[0], elements[1]) : nullptr;
    words.push_back(pair ? pair : packWord(elements.take_front(perWord)));
  }
  return words;
}

void Emitter::keepAhead(Operation *op) {
  // About what a fence takes, and a function such as `exp`.
  constexpr int fenceInstructions = 32, functionInstructions = 8;
  int instructions = 0;
  for (Operation *next = op->getNextNode();
       next && !isa<AwaitOp, ReleaseOp, MmaOp, TmaStoreOp>(next); next = next->getNextNode())
    if (next->hasTrait<OpTrait::Elementwise>() && !isa<arith::TruncFOp>(next) &&
        llvm::any_of(next->getOperandTypes(), llvm::IsaPred<FloatType>))
      instructions +=
          isa<BuiltinOp, math::ExpOp, math::TanhOp, math::ErfOp>(next) ? functionInstructions : 1;
  if (instructions > fenceInstructions)
    ptx(getSchedulingFence(), {});
}

} // namespace mlir::isaac::nvvm
