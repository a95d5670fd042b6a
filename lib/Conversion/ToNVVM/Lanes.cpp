#include "Conversion/ToNVVM/Lanes.h"

#include "dialect/LaneOps.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::isaac::nvvm {

template <typename Op>
static Value getAddress(Emitter &emitter, Op op) {
  return emitter.advance(emitter.pointers.at(op.getBase()), op.getOffset());
}

static SmallVector<Value> lowerFetchAdd(Emitter &emitter, FetchAddOp op) {
  StringRef space = isa<MemoryType>(op.getBase().getType()) ? "global" : "shared";
  unsigned bits = op.getType().getIntOrFloatBitWidth();
  Value zero = arith::ConstantIntOp::create(emitter, 0, bits);
  SmallVector<Value> inputs{getAddress(emitter, op), op.getValue(), op.getMask()};
  if (!op->use_empty())
    return emitter.ptx(llvm::formatv("@$3 atom.{0}.add.u{1} $0, [$1], $2;", space, bits), inputs,
                       op.getType(), zero);
  emitter.ptx(llvm::formatv("@$2 red.{0}.add.u{1} [$0], $1;", space, bits), inputs);
  return {zero};
}

bool lowerLaneOp(Emitter &emitter, Operation *op) {
  using Results = std::optional<SmallVector<Value>>;
  Type word = emitter.getI32Type();
  Results results =
      TypeSwitch<Operation *, Results>(op)
          .Case([&](LaneValueOp fetch) {
            return SmallVector<Value>{NVVM::ShflOp::create(
                emitter, word, emitter.i32(-1), fetch.getValue(), fetch.getLane(), emitter.i32(31),
                NVVM::ShflKind::idx, nullptr)};
          })
          .Case([&](BallotOp vote) {
            return SmallVector<Value>{NVVM::VoteSyncOp::create(
                emitter, word, emitter.i32(-1), vote.getCondition(), NVVM::VoteSyncKind::ballot)};
          })
          .Case([&](CountBitsOp count) {
            return SmallVector<Value>{LLVM::CtPopOp::create(emitter, count.getBits())};
          })
          .Case([&](FetchAddOp add) { return lowerFetchAdd(emitter, add); })
          .Case([&](PublishOp publish) {
            return emitter.ptx("st.relaxed.gpu.global.b64 [$0], $1;",
                               {getAddress(emitter, publish), publish.getValue()});
          })
          .Case([&](ObserveOp observe) {
            return emitter.ptx("ld.relaxed.gpu.global.b64 $0, [$1];", getAddress(emitter, observe),
                               observe.getType());
          })
          .Default([](Operation *) { return std::nullopt; });
  if (results)
    op->replaceAllUsesWith(*results);
  return results.has_value();
}

} // namespace mlir::isaac::nvvm
