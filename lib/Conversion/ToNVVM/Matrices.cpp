// The tensor cores' instructions, and the loads and stores that feed them.

#include "Conversion/ToNVVM/Emitter.h"

#include "Transforms/Analysis/Signedness.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::isaac::nvvm {

static NVVM::MMALayout getMatrixLayout(bool transpose) {
  return transpose ? NVVM::MMALayout::col : NVVM::MMALayout::row;
}

void Emitter::lower(LoadMatrixOp op) {
  unsigned count = op.getNumResults() * op.getType(0).getIntOrFloatBitWidth() / 32;
  Type type = count == 1 ? Type(getI32Type())
                         : LLVM::LLVMStructType::getLiteral(getContext(),
                                                            SmallVector<Type>(count, getI32Type()));
  Value loaded = NVVM::LdMatrixOp::create(
      *this, type, getAddress(op), count, getMatrixLayout(op.getTranspose()),
      getAttr<NVVM::LdStMatrixShapeAttr>(8, 8), NVVM::LdStMatrixEltType::B16);
  auto words = llvm::map_to_vector(llvm::seq<int64_t>(count), [&](int64_t number) -> Value {
    return count == 1 ? loaded : LLVM::ExtractValueOp::create(*this, loaded, number);
  });
  replace(op, unpack(words, op.getResultTypes()));
}

void Emitter::lower(StoreMatrixOp op) {
  NVVM::StMatrixOp::create(*this, getAddress(op), pack(op.getValues()),
                           getMatrixLayout(op.getTranspose()),
                           getAttr<NVVM::LdStMatrixShapeAttr>(8, 8), NVVM::LdStMatrixEltType::B16);
}

/// Addresses and offsets count 16 bytes, in fields of 14 bits at bits 0, 16 and 32. The swizzle is
/// at bit 62. A batch shares all but the displacement, which is one instruction if it is added in
/// 64 bits. LLVM would narrow that addition.
void Emitter::lower(DescriptorOp op) {
  uint64_t swizzle = 8 - llvm::Log2_64(op.getBase().getType().getSwizzle());
  Value address = LLVM::PtrToIntOp::create(*this, getI32Type(),
                                           advance(pointers.at(op.getBase()), op.getOffset()));
  Value start =
      arith::AndIOp::create(*this, arith::ShRUIOp::create(*this, address, i32(4)), i32(0x3fff));
  Value fields = arith::ConstantIntOp::create(
      *this, int64_t(op.getLeading() / 16 << 16 | op.getStride() / 16 << 32 | swizzle << 62), 64);
  Value first =
      arith::OrIOp::create(*this, arith::ExtUIOp::create(*this, getI64Type(), start), fields);
  replace(op, ptx(llvm::formatv("add.s64 $0, $1, {0};", int64_t(op.getDisplacement()) / 16), first,
                  getI64Type()));
}

/// Such as `k16.f32.bf16.bf16`, with `layouts` after the depth.
static std::string getTypeSuffix(MmaOp op, StringRef layouts = "") {
  Type type = op.getOperandType();
  StringRef operand = TypeSwitch<Type, StringRef>(type)
                          .Case([](Float8E4M3FNType) { return "e4m3"; })
                          .Case([](Float8E5M2Type) { return "e5m2"; })
                          .Case([](Float16Type) { return "f16"; })
                          .Case([](BFloat16Type) { return "bf16"; })
                          .Case([](Float32Type) { return "tf32"; })
                          .Case([](Float64Type) { return "f64"; })
                          .Default([](Type) { return "s8"; });
  auto [isLhsUnsigned, isRhsUnsigned] = Signedness::of(op);
  StringRef sum = type.isInteger() ? "s32" : type.isF64() ? "f64" : "f32";
  return llvm::formatv("k{0}{1}.{2}.{3}.{4}{5}", std::max(256 / type.getIntOrFloatBitWidth(), 8U),
                       layouts, sum, isLhsUnsigned ? "u8" : operand, isRhsUnsigned ? "u8" : operand,
                       op.getAsync() ? "" : ("." + sum).str());
}

/// No register that a batch reads may change once it has begun, and LLVM doesn't know that. Passing
/// them through an empty instruction with side effects keeps their computation before the fence. An
/// operand that is computed later gets a fence of its own.
void Emitter::beginBatch(MmaOp first) {
  auto pin = [&](ValueRange values) { return ptx("", {}, values.getTypes(), values); };
  // LLVM may compute an operand before the wait that frees its registers, but can't move a copy.
  auto copy = [&](Value word) { return ptx("mov.b32 $0, $1;", word, word.getType()).front(); };
  auto isLater = [&](Value element) {
    Operation *source = element.getDefiningOp();
    return source && source->getBlock() == first->getBlock() && first->isBeforeInBlock(source);
  };
  SmallVector<MmaOp> pinned;
  bool isOwn = true;
  for (Operation *op = first; op && !isa<GemmWaitOp>(op); op = op->getNextNode()) {
    isOwn &= !isa<GemmCommitOp>(op);
    auto mma = dyn_cast<MmaOp>(op);
    if (!mma)
      continue;
    if (mma.getLhs().size() > 1 && llvm::any_of(mma.getLhs(), isLater))
      break;
    auto *same = llvm::find_if(
        pinned, [&](MmaOp other) { return llvm::equal(other.getLhs(), mma.getLhs()); });
    SmallVector<Value> words;
    if (mma.getLhs().size() > 1 && !batch.contains(mma))
      words =
          same != pinned.end() ? batch[*same] : llvm::map_to_vector<6>(pack(mma.getLhs()), copy);
    batch.try_emplace(mma, words);
    pinned.push_back(mma);
    if (isOwn && !mma.getAccumulator().empty() &&
        !mma.getAccumulator().front().getDefiningOp<MmaOp>() &&
        !isa<BlockArgument>(mma.getAccumulator().front()))
      mma.getAccumulatorMutable().assign(pin(mma.getAccumulator()));
  }
  NVVM::WgmmaFenceAlignedOp::create(*this);
}

void Emitter::lowerWgmma(MmaOp op) {
  if (!std::exchange(isInBatch, true) || !batch.contains(op))
    beginBatch(op);
  SmallVector<Value> inputs = batch[op];
  size_t count = op.getNumResults();
  bool hasLhsInRegisters = !inputs.empty();
  std::string lhs = listOperands(count, hasLhsInRegisters ? inputs.size() : 1);
  if (!hasLhsInRegisters)
    inputs.push_back(op.getLhs().front());
  inputs.push_back(op.getRhs().front());
  std::string text = llvm::formatv("wgmma.mma_async.sync.aligned.m64n{0}{1} {{{2}}, {3}, ${4}, {5}",
                                   2 * count, getTypeSuffix(op), listOperands(0, count),
                                   hasLhsInRegisters ? "{" + lhs + "}" : lhs,
                                   count + inputs.size() - 1, op.getAccumulator().empty() ? 0 : 1);
  // The sign goes on the right operand: where ptxas 13.0 copies the registers of a negated left
  // one, it negates them as integers.
  if (!op.getOperandType().isInteger())
    text += op.getNegate() ? ", 1, -1" : ", 1, 1";
  if (op.getOperandType().getIntOrFloatBitWidth() == 16) {
    if (!hasLhsInRegisters)
      text += op.getTransposeLhs() ? ", 1" : ", 0";
    text += op.getTransposeRhs() ? ", 1" : ", 0";
  }
  replace(op, ptx(text + ";", inputs, op.getResultTypes(), op.getAccumulator()));
}

void Emitter::lower(MmaOp op) {
  if (op.getAsync())
    return lowerWgmma(op);
  SmallVector<Value> lhs = op.getLhs(), rhs = op.getRhs(), sums = op.getAccumulator();
  if (op.getNegate())
    for (Value &element : rhs)
      element = arith::NegFOp::create(*this, element);
  if (sums.empty())
    sums.assign(4, arith::ConstantOp::create(*this, getZeroAttr(op.getType(0))));
  if (!op.getOperandType().isF64())
    lhs = pack(lhs), rhs = pack(rhs);
  if (!op.getOperandType().isF64() || capability >= 90) {
    lhs.append(rhs);
    return replace(op, ptx("mma.sync.aligned.m16n8" + getTypeSuffix(op, ".row.col") +
                               " {$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$0, $1, $2, $3};",
                           lhs, op.getResultTypes(), sums));
  }
  // Before sm_90, f64 has only the instruction for a quarter of that.
  for (size_t quarter = 0; quarter < 4; ++quarter) {
    MutableArrayRef<Value> pair = MutableArrayRef(sums).slice(quarter % 2 * 2, 2);
    llvm::copy(
        ptx("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {$0, $1}, {$2}, {$3}, {$0, $1};",
            {lhs[quarter], rhs[quarter / 2]}, ValueRange(pair).getTypes(), pair),
        pair.begin());
  }
  replace(op, sums);
}

void Emitter::endBatch() {
  if (std::exchange(isInBatch, false))
    NVVM::WgmmaGroupSyncAlignedOp::create(*this);
}

void Emitter::lower(GemmCommitOp op) { endBatch(); }

void Emitter::lower(GemmWaitOp op) {
  endBatch();
  batch.clear();
  // ptxas would move the wait ahead of the work that should hide it.
  std::string before = op.getLate() ? getSchedulingFence() : "";
  // Nothing may read the accumulators before this.
  replace(op, ptx(llvm::formatv("{0}wgmma.wait_group.sync.aligned {1};", before, op.getPending()),
                  {}, op.getResultTypes(), op.getAccumulators()));
}

} // namespace mlir::isaac::nvvm
