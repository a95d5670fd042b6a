#include "Compiler/ReadableText.h"

#include "Transforms/Analysis/Statements.h"
#include "dialect/SharedOps.h"
#include "dialect/TileOps.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

#include <map>

namespace mlir::isaac {
namespace {

/// The passes leave the constants that they tried, and each makes its own.
void tidyConstants(KernelOp kernel) {
  DenseMap<Attribute, Value> known;
  std::multimap<int64_t, Operation *> byValue;
  for (auto constant : llvm::make_early_inc_range(kernel.getOps<arith::ConstantOp>())) {
    if (!constant->use_empty()) {
      auto [first, isNew] = known.try_emplace(constant.getValue(), constant);
      if (isNew) {
        byValue.emplace(getConstantIntValue(first->second).value_or(INT64_MAX), constant);
        continue;
      }
      constant.replaceAllUsesWith(first->second);
    }
    constant.erase();
  }
  for (Operation *constant : llvm::make_second_range(llvm::reverse(byValue)))
    constant->moveBefore(&kernel.getBody()->front());
}

/// Empty for an op whose results keep their numbers. Its operands have their names already.
std::string nameOf(Operation *op) {
  auto ofOperand = [&] { return getStatementName(op->getOperand(0).getLoc()).str(); };
  return llvm::TypeSwitch<Operation *, std::string>(op)
      .Case([](ArgumentOp argument) { return argument.getName().str() + "_memory"; })
      .Case([&](BufferOp) { return llvm::StringRef(ofOperand()).rsplit("_memory").first.str(); })
      .Case([&](TensorMapOp) { return ofOperand() + "_map"; })
      .Case<AcquireOp, AwaitOp>([](auto) { return "stage"; })
      .Case<AllocOp, GemmOp, InboxOp, QueueOp, WorkspaceOp>(
          [&](auto) { return op->getName().stripDialect().str(); })
      .Default([](auto) { return ""; });
}

SmallVector<StringRef> namesOfArguments(Operation *op) {
  if (isa<GridOp>(op))
    return {"cluster", "rank", "thread"};
  if (isa<WarpsOp>(op))
    return {"team", "member"};
  if (isa<scf::ForOp>(op))
    return {"i"};
  return {};
}

} // namespace

std::string printReadably(ModuleOp module) {
  module.walk(tidyConstants);
  Location unknown = UnknownLoc::get(module.getContext());
  auto named = [&](StringRef name) -> Location {
    return name.empty() ? unknown : NameLoc::get(StringAttr::get(module.getContext(), name));
  };
  module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    op->setLoc(named(nameOf(op)));
    SmallVector<StringRef> names = namesOfArguments(op);
    for (Region &region : op->getRegions())
      for (Block &block : region)
        for (auto [number, argument] : llvm::enumerate(block.getArguments()))
          argument.setLoc(named(number < names.size() ? names[number] : ""));
  });
  std::string text;
  llvm::raw_string_ostream stream(text);
  module->print(stream, OpPrintingFlags().printNameLocAsPrefix());
  return text;
}

} // namespace mlir::isaac
