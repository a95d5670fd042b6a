#include "Transforms/Analysis/Access.h"

#include "Transforms/Analysis/Conditions.h"
#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/TmaBuffer.h"
#include "dialect/ThreadOps.h"
#include "dialect/TileOps.h"

#include <numeric>

namespace mlir::isaac {

std::optional<Access> Access::of(Operation *op) {
  auto describe = [](auto access, Value value) -> std::optional<Access> {
    auto buffer = access.getArray().template getDefiningOp<BufferOp>();
    if (!buffer)
      return std::nullopt;
    return Access{access, buffer, access.getSubscripts(), access.getMask(), value};
  };
  if (auto read = dyn_cast_or_null<ReadOp>(op))
    return describe(read, read.getResult());
  if (auto write = dyn_cast_or_null<WriteOp>(op))
    return describe(write, write.getValue());
  return std::nullopt;
}

int64_t Access::getElementBytes() const {
  return buffer.getType().getElementType().getIntOrFloatBitWidth() / 8;
}

int64_t Access::getAlignment() const {
  auto argument = buffer.getMemory().getDefiningOp<ArgumentOp>();
  return argument ? int64_t(argument.getAlignment()) : 16;
}

int64_t Access::getWidestVector(LinearForm &address) const {
  int64_t bytes = std::min<int64_t>(getAlignment(), 16);
  for (Value atom : llvm::to_vector(address.terms.keys()))
    if (auto skew = atom.getDefiningOp<MisalignmentOp>();
        skew && skew.getMemory() == buffer.getMemory() &&
        int64_t(skew.getBytes()) == getElementBytes()) {
      address.add(atom, 1);
      bytes = 16;
      break;
    }
  return std::max<int64_t>(bytes / getElementBytes(), 1);
}

LinearForm buildMisalignment(SharingBuilder &builder, const Access &access) {
  if (access.getAlignment() % 16 == 0)
    return {};
  return LinearForm().add(
      builder.make<MisalignmentOp>(access.buffer.getMemory(), access.getElementBytes()), 1);
}

StringRef getBufferName(BufferOp buffer) {
  auto argument = buffer.getMemory().getDefiningOp<ArgumentOp>();
  return argument ? argument.getName() : "workspace";
}

bool isWalker(Value atom) {
  if (auto index = dyn_cast<BlockArgument>(atom))
    return isa<MapOp, ReduceOp, LaunchOp, EachOp>(index.getOwner()->getParentOp());
  return isa<IotaOp>(atom.getDefiningOp());
}

LinearForm Access::estimateAddress(IndexAnalysis &analysis) const {
  constexpr int64_t largeOdd = 65537;
  LinearForm address{{}, int64_t(buffer.getOffset())};
  for (auto [subscript, stride] : llvm::zip(subscripts, buffer.getStrides())) {
    int64_t step = matchInteger(stride).value_or(analysis.getDivisor(stride) % largeOdd * largeOdd);
    LinearForm form = analysis.getForm(subscript);
    address.add({{}, form.constant}, step);
    for (auto [atom, factor] : form.terms) {
      auto division = atom.getDefiningOp<FloorDivOp>();
      LinearForm walk = division ? analysis.getForm(division.getLhs()) : LinearForm().add(atom, 1);
      address.add(LinearForm().add(walk, factor), step);
    }
  }
  return address;
}

int64_t Access::estimateVectorWidth(IndexAnalysis &analysis, Value walker) const {
  LinearForm address = estimateAddress(analysis);
  if (address.terms.lookup(walker) != 1)
    return 1;
  address.terms.erase(walker);
  int64_t widest = getWidestVector(address);
  return std::gcd(analysis.getDivisor(address), widest);
}

bool isTf32(Value value) {
  auto rounding = value.getDefiningOp<BuiltinOp>();
  return rounding && rounding.getFunction() == Builtin::Tf32;
}

bool isApproximate(Operation *op) {
  auto fast = dyn_cast<arith::ArithFastMathInterface>(op);
  return fast && fast.getFastMathFlagsAttr() &&
         arith::bitEnumContainsAny(fast.getFastMathFlagsAttr().getValue(),
                                   arith::FastMathFlags::afn);
}

Value stripConversions(Value value) {
  Operation *op = value.getDefiningOp();
  bool converts = isa_and_nonnull<arith::ExtFOp, arith::TruncFOp, arith::ExtSIOp, arith::ExtUIOp,
                                  arith::SIToFPOp, arith::UIToFPOp>(op);
  return converts || isTf32(value) ? stripConversions(op->getOperand(0)) : value;
}

ReadOp getPlainRead(Value operand) {
  if (isTf32(operand))
    operand = operand.getDefiningOp()->getOperand(0);
  return operand.getDefiningOp<ReadOp>();
}

//===------------------------------------------------------------------------------------------===//
// TMA
//===------------------------------------------------------------------------------------------===//

/// An index that takes steps longer than TMA's can only be the same throughout a tile.
static bool walksBox(std::pair<Value, int64_t> term) {
  return isWalker(term.first) && (term.second <= 8 || !isa<BlockArgument>(term.first));
}

/// Whether `atom` picks one matrix of a batch of products. A tile has only one of those.
static bool isOfBatch(Value atom) {
  auto reduce = dyn_cast<ReduceOp>(atom.getParentBlock()->getParentOp());
  std::optional<Contraction> product = reduce ? Contraction::match(reduce) : std::nullopt;
  return product && product->isRaised() &&
         !(Dependences(product->indices).get(atom) & ~product->batch);
}

bool isBox(ArrayRef<LinearForm> subscripts, bool isTiled) {
  DenseSet<std::pair<Value, int64_t>> seen;
  for (const LinearForm &subscript : subscripts)
    for (auto [atom, factor] : subscript.terms) {
      if (!isWalker(atom)) {
        if (isTiled ? isa<RankedTensorType>(atom.getType())
                    : !isHostValue(atom) && !isOfBatch(atom))
          return false;
        continue;
      }
      auto iota = atom.getDefiningOp<IotaOp>();
      if (!seen.insert(iota ? std::pair(Value(), iota.getAxis()) : std::pair(atom, 0UL)).second ||
          (isTiled && (factor > 8 || factor < 0)))
        return false;
    }
  return true;
}

std::optional<TmaAccess> matchTma(IndexAnalysis &analysis, const Access &access,
                                  StringRef &reason) {
  auto refuse = [&](StringRef why) {
    reason = why;
    return std::nullopt;
  };
  int64_t perPiece = 16 / access.getElementBytes();
  OperandRange extents = access.buffer.getExtents();
  TmaAccess box{getTmaDimensions(analysis, access, reason)};
  if (box.dims.empty())
    return std::nullopt;
  for (int64_t dim : box.dims)
    box.subscripts.push_back(analysis.getForm(access.subscripts[dim]));
  if (!isBox(box.subscripts, isa<RankedTensorType>(access.value.getType())))
    return refuse("its subscripts don't make a box");

  LinearForm start = box.subscripts.front();
  auto *walker = llvm::find_if(start.terms,
                               [](auto term) { return isWalker(term.first) && term.second == 1; });
  if (walker == start.terms.end())
    return refuse("no index walks its contiguous dimension");
  start.terms.erase(walker);
  if (analysis.getDivisor(start) % perPiece != 0 || llvm::any_of(start.terms, walksBox))
    return refuse("its rows don't start on multiples of 16 bytes");
  if (access.isWrite() && analysis.getDivisor(extents[box.dims.front()]) % perPiece != 0)
    return refuse("its rows don't end on multiples of 16 bytes");
  auto isPlainStore = [&](const LinearForm &subscript) {
    auto isTile = [](Value atom) { return isa<RankedTensorType>(atom.getType()); };
    return analysis.getRange(subscript).min >= 0 &&
           llvm::count_if(subscript.terms.keys(), isTile) <= 1;
  };
  if (access.isWrite() && !llvm::all_of(box.subscripts, isPlainStore))
    return refuse("its box may start before the tensor, or have gaps");
  if (!llvm::all_of(getConjuncts(access.mask), [&](Value condition) {
        return isBoundsCheck(analysis, access, box.dims, condition);
      }))
    return refuse("it has a mask other than its bounds");
  return box;
}

} // namespace mlir::isaac
