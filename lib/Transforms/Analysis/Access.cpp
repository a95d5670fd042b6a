#include "Transforms/Analysis/Access.h"

#include "Transforms/Analysis/Dependences.h"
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

StringRef getBufferName(BufferOp buffer) {
  auto argument = buffer.getMemory().getDefiningOp<ArgumentOp>();
  return argument ? argument.getName() : "workspace";
}

bool isWalker(Value atom) {
  if (auto index = dyn_cast<BlockArgument>(atom))
    return isa<MapOp, ReduceOp, LaunchOp, EachOp>(index.getOwner()->getParentOp());
  return isa<IotaOp>(atom.getDefiningOp());
}

arith::MulIOp matchScaledIndex(Value atom) {
  auto scaled = atom.getDefiningOp<arith::MulIOp>();
  return scaled && getIndexExtent(scaled.getLhs()) && isHostValue(scaled.getRhs()) ? scaled
                                                                                   : nullptr;
}

LinearForm Access::estimateAddress(IndexAnalysis &analysis) const {
  constexpr int64_t largeOdd = 65537;
  auto estimate = [&](Value stride) {
    return matchInteger(stride).value_or(analysis.getDivisor(stride) % largeOdd * largeOdd);
  };
  auto getWalk = [&](Value atom) -> LinearForm {
    if (arith::MulIOp scaled = matchScaledIndex(atom))
      return LinearForm().add(scaled.getLhs(), estimate(scaled.getRhs()));
    if (auto division = atom.getDefiningOp<FloorDivOp>())
      return analysis.getForm(division.getLhs());
    return LinearForm().add(atom, 1);
  };
  LinearForm address{{}, int64_t(buffer.getOffset())};
  for (auto [subscript, stride] : llvm::zip(subscripts, buffer.getStrides())) {
    int64_t step = estimate(stride);
    LinearForm form = analysis.getForm(subscript);
    address.add({{}, form.constant}, step);
    for (auto [atom, factor] : form.terms)
      address.add(LinearForm().add(getWalk(atom), factor), step);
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

bool Access::isScatteredBy(IndexAnalysis &analysis, Value condition) const {
  LinearForm address = estimateAddress(analysis);
  auto isAlongVector = [&](Value walker) {
    return llvm::any_of(address.terms, [&](auto term) {
      auto own = term.first.template getDefiningOp<IotaOp>(),
           other = walker.getDefiningOp<IotaOp>();
      return term.second == 1 && isWalker(term.first) &&
             (own && other ? own.getAxis() == other.getAxis() : term.first == walker);
    });
  };
  llvm::SmallSetVector<Value, 16> slice;
  slice.insert(condition);
  for (size_t next = 0; next < slice.size(); ++next) {
    Operation *source = slice[next].getDefiningOp();
    std::optional<Access> read = source ? Access::of(source) : std::nullopt;
    if (read && llvm::any_of(read->estimateAddress(analysis).terms.keys(), isAlongVector))
      return true;
    if (source && !read && !isHostValue(slice[next]))
      slice.insert_range(source->getOperands());
  }
  return false;
}

} // namespace mlir::isaac
