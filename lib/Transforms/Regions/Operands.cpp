// Sees to it that what passes between regions is no wider than it has to be.
//
// A program is cut only between maps. In `sum(bf16(gelu(h[m, k])) * w[n, k] for k)` the best place
// lies inside one: the product that gives `h` should store the rounded factor, and not `h` itself.

#include "Transforms/Analysis/Maps.h"
#include "Transforms/Builders/Cleanup.h"
#include "Transforms/Builders/Cloner.h"
#include "Transforms/Regions/Steps.h"
#include "mlir/IR/Matchers.h"

namespace mlir::isaac {

/// The 16-bit type that holds `value` exactly, if it picks among such numbers and constants.
static FloatType findExactType(Value value) {
  SetVector<Value> slice;
  slice.insert(value);
  FloatType type;
  SmallVector<APFloat> constants;
  for (size_t next = 0; next < slice.size(); ++next) {
    Operation *op = slice[next].getDefiningOp();
    if (APFloat constant(0.0F); matchPattern(slice[next], m_ConstantFloat(&constant)))
      constants.push_back(constant);
    else if (isa<arith::SelectOp, arith::MaximumFOp, arith::MinimumFOp, arith::NegFOp>(op))
      slice.insert_range(op->getOperands().drop_front(isa<arith::SelectOp>(op)));
    else if (isa<arith::ExtFOp>(op) && (!type || type == op->getOperand(0).getType()))
      type = cast<FloatType>(op->getOperand(0).getType());
    else
      return nullptr;
  }
  auto isExact = [&](APFloat constant) {
    bool losesBits = false;
    constant.convert(type.getFloatSemantics(), APFloat::rmNearestTiesToEven, &losesBits);
    return !losesBits;
  };
  return type && type.getWidth() == 16 && llvm::all_of(constants, isExact) ? type : nullptr;
}

void narrowElements(KernelOp kernel) {
  for (MapOp map : kernel.getOps<MapOp>()) {
    Value element = getElements(map)[0], array = map.getResult(0);
    FloatType type = element.getType().isF32() ? findExactType(element) : nullptr;
    if (!type || !llvm::all_of(array.getUsers(), llvm::IsaPred<ReadOp>))
      continue;
    OpBuilder builder(&map.getBlock().back());
    map.getBlock().back().setOperand(0,
                                     arith::TruncFOp::create(builder, map.getLoc(), type, element));
    array.setType(ArrayType::get(map.getExtents().size(), type));
    for (Operation *read : array.getUsers()) {
      builder.setInsertionPointAfter(read);
      read->getResult(0).setType(type);
      auto wide =
          arith::ExtFOp::create(builder, read->getLoc(), element.getType(), read->getResult(0));
      read->getResult(0).replaceAllUsesExcept(wide, wide);
    }
  }
}

/// Whether `value` is a formula of some map's elements, which it takes at plain indices.
static bool isFormulaOfMaps(Value value) {
  SetVector<Value> slice;
  slice.insert(value);
  bool readsMap = false;
  for (size_t next = 0; next < slice.size(); ++next) {
    Operation *op = slice[next].getDefiningOp();
    if (!op || isHostValue(slice[next]))
      continue;
    if (op->getNumRegions())
      return false;
    if (auto read = dyn_cast<ReadOp>(op)) {
      if (llvm::any_of(read.getSubscripts(),
                       [](Value at) { return !getIndexExtent(at) && !isHostValue(at); }))
        return false;
      readsMap |= bool(read.getArray().getDefiningOp<MapOp>());
    }
    slice.insert_range(op->getOperands());
  }
  return readsMap;
}

void separateOperands(KernelOp kernel) {
  FoldingBuilder builder(&kernel.getBody()->front());
  for (MapOp map : llvm::to_vector(kernel.getOps<MapOp>()))
    for (ReduceOp reduce : map.getOps<ReduceOp>()) {
      SmallVector<Value> indices = getEnclosingIndices(&reduce.getBlock().back());
      Dependences dependences(indices);
      SourceSet ofTerms = dependences.get(reduce.getTerms());
      for (auto rounding : llvm::to_vector(reduce.getOps<arith::TruncFOp>())) {
        SourceSet own = dependences.get(rounding.getResult());
        bool isFactor = llvm::any_of(rounding->getUsers(), [&](Operation *widening) {
          return llvm::any_of(widening->getUsers(), [&](Operation *user) {
            return isa<arith::MulFOp>(user) && dependences.get(user->getResults()) != own;
          });
        });
        if (!isFactor || own == ofTerms || !isFormulaOfMaps(rounding))
          continue;
        auto used =
            llvm::map_to_vector(getMembers(own), [&](int64_t number) { return indices[number]; });
        builder.setInsertionPoint(rounding);
        builder.setLoc(rounding.getLoc());
        MapOp factor =
            buildMap(builder, llvm::map_to_vector(used, getIndexExtent), [&](ValueRange places) {
              return SmallVector{Cloner(builder, used, places).clone(rounding.getResult())};
            });
        rounding.replaceAllUsesWith(builder.read(factor.getResult(0), used));
      }
    }
  mergeEqualOps(kernel);
}

} // namespace mlir::isaac
