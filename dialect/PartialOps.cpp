#include "dialect/PartialOps.h"

#include "dialect/Combiner.h"
#include "dialect/Definitions.h"
#include "dialect/Syntax.h"

using namespace mlir;
using namespace mlir::isaac;

#define GET_OP_CLASSES
#include "dialect/PartialOps.cpp.inc"

void isaac::registerPartialOps(Dialect &dialect) { registerOps<PartsOp, PartialOp>(dialect); }

static PartsOp findParts(Value array) {
  auto buffer = array.getDefiningOp<BufferOp>();
  return buffer && !buffer.getExtents().empty() ? buffer.getExtents()[0].getDefiningOp<PartsOp>()
                                                : nullptr;
}

PartsOp PartialOp::getParts() { return findParts(getBuffers().front()); }

LogicalResult PartialOp::verify() {
  if (!isa<LaunchOp, EachOp>((*this)->getParentOp()))
    return emitOpError("must be in an 'isaac.launch' or an 'isaac.each'");
  if (getTerms().empty() || getTerms().size() != getBuffers().size())
    return emitOpError("needs terms, and a buffer for each");
  for (auto [term, buffer] : llvm::zip(getTerms(), getBuffers())) {
    if (!findParts(buffer) || findParts(buffer) != getParts())
      return emitOpError("needs buffers whose first extent is one 'isaac.parts'");
    if (buffer.getType() != ArrayType::get(getSubscripts().size() + 1, term.getType()))
      return emitOpError("needs buffers of its terms' types, with one more dimension than it has "
                         "subscripts");
  }
  for (Operation *buffer : getParts()->getUsers())
    for (Operation *user : buffer->getUsers())
      if (isa<PartialOp>(user) && user != *this)
        return emitOpError("can't share its parts with another");
  if (failed(verifyCombiners(*this, getKindsAttr(), getTerms().getTypes())))
    return failure();
  SmallVector<Combiner> weighed(getTerms().size(), Combiner::Sum);
  weighed.front() = Combiner::Max;
  if (getRate() && (unpackCombiners(getKindsAttr()) != weighed ||
                    !llvm::all_equal(getTerms().getTypes()) || !getTerms()[0].getType().isF32()))
    return emitOpError("with a rate needs a maximum and then sums, all of f32");
  return success();
}
