#include "dialect/GenericOps.h"

#include "dialect/Ops.h"
#include "isaac/ElementType.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace mlir::isaac;

/// `(%i < %n, ...) { ... }`
static ParseResult parseGenericScope(OpAsmParser &parser,
                                     SmallVectorImpl<OpAsmParser::UnresolvedOperand> &extents,
                                     Region &region) {
  SmallVector<OpAsmParser::Argument> indices;
  auto parseIndex = [&] {
    indices.emplace_back().type = parser.getBuilder().getNoneType();
    return failure(parser.parseArgument(indices.back()) || parser.parseLess() ||
                   parser.parseOperand(extents.emplace_back()));
  };
  return failure(parser.parseCommaSeparatedList(OpAsmParser::Delimiter::Paren, parseIndex) ||
                 parser.parseRegion(region, indices));
}

static void printGenericScope(OpAsmPrinter &printer, Operation *op, OperandRange extents,
                              Region &region) {
  printer << '(';
  llvm::interleaveComma(region.getArguments(), printer, [&](BlockArgument index) {
    printer << index << " < " << extents[index.getArgNumber()];
  });
  printer << ") ";
  printer.printRegion(region, /*printEntryBlockArgs=*/false);
}

#include "dialect/GenericEnums.cpp.inc"
#define GET_OP_CLASSES
#include "dialect/GenericOps.cpp.inc"

void IsaacDialect::registerGenericOps() {
  addOperations<
#define GET_OP_LIST
#include "dialect/GenericOps.cpp.inc"
      >();
}

unsigned mlir::isaac::getArity(Function function) {
  if (function == Function::Where)
    return 3;
  bool isUnary =
      function == Function::Neg || function == Function::Not || function >= Function::Abs;
  return isUnary ? 1 : 2;
}

std::optional<Function> mlir::isaac::findFunction(StringRef name) {
  std::optional<Function> function = symbolizeFunction(name);
  return function >= Function::Where ? function : std::nullopt;
}

bool mlir::isaac::isTensor(Value value) {
  if (auto parameter = value.getDefiningOp<GenericParameterOp>())
    return parameter.getRole() != ParameterRole::Scalar;
  return isStatement(value.getDefiningOp());
}

Value mlir::isaac::getStatementTarget(Operation *op) {
  if (auto define = dyn_cast<GenericDefineOp>(op))
    return define.getTarget();
  auto scatter = dyn_cast<GenericScatterOp>(op);
  return scatter ? scatter.getTarget() : Value();
}

StringRef mlir::isaac::getTensorName(Value tensor) {
  if (auto parameter = tensor.getDefiningOp<GenericParameterOp>())
    return parameter.getName();
  if (auto scatter = tensor.getDefiningOp<GenericScatterOp>())
    return scatter.getName();
  return tensor.getDefiningOp<GenericDefineOp>().getName();
}

OperandRange mlir::isaac::getTensorExtents(Value tensor) {
  if (auto parameter = tensor.getDefiningOp<GenericParameterOp>())
    return parameter.getExtents();
  if (auto scatter = tensor.getDefiningOp<GenericScatterOp>())
    return scatter.getShape();
  return tensor.getDefiningOp<GenericDefineOp>().getExtents();
}

//===------------------------------------------------------------------------------------------===//
// The kernel and its parameters
//===------------------------------------------------------------------------------------------===//

std::optional<unsigned> GenericKernelOp::findTypeVariable(StringRef name) {
  if (ArrayAttr variables = getTypeVariablesAttr())
    for (auto [number, variable] : llvm::enumerate(variables.getAsValueRange<StringAttr>()))
      if (variable == name)
        return number;
  return std::nullopt;
}

static LogicalResult verifyTypeName(const llvm::StringSet<> &types, Operation *op, StringRef name) {
  if (!types.contains(stripWide(name)) && !::isaac::parseElementType(stripWide(name)))
    return op->emitOpError("names the unknown type '") << name << "'";
  return success();
}

static LogicalResult verifyInsideKernel(llvm::StringSet<> &types, Operation *op) {
  if (!op->getName().getStringRef().starts_with("isaac.generic.") || isa<GenericKernelOp>(op))
    return op->emitOpError("can't be inside a generic kernel");
  bool takesTensor = isa<GenericReadOp, GenericBindOp>(op) || getStatementTarget(op);
  if (llvm::any_of(op->getOperands().drop_front(takesTensor ? 1 : 0), isTensor))
    return op->emitOpError("uses a tensor without reading it");
  if (auto parameter = dyn_cast<GenericParameterOp>(op))
    return verifyTypeName(types, op, parameter.getElementType());
  if (auto cast = dyn_cast<GenericCastOp>(op))
    return verifyTypeName(types, op, cast.getElementType());
  if (isa<GenericFromBitsOp, GenericToBitsOp>(op)) {
    auto format = cast<StringAttr>(*op->getInherentAttr("format"));
    return isPackedFormat(format) ? success() : verifyTypeName(types, op, format);
  }
  if (auto bind = dyn_cast<GenericBindOp>(op))
    types.insert(bind.getElementType());
  return success();
}

LogicalResult GenericKernelOp::verifyRegions() {
  llvm::StringSet<> names;
  for (Operation &op : *getBody())
    if (isa<GenericSymbolOp, GenericParameterOp>(op) &&
        !names.insert(cast<StringAttr>(*op.getInherentAttr("name"))).second)
      return op.emitOpError("repeats a name");
  llvm::StringSet<> types;
  if (ArrayAttr variables = getTypeVariablesAttr())
    types.insert_range(variables.getAsValueRange<StringAttr>());
  WalkResult result =
      getBody()->walk([&](Operation *op) -> WalkResult { return verifyInsideKernel(types, op); });
  return failure(result.wasInterrupted());
}

void GenericSymbolOp::getAsmResultNames(OpAsmSetValueNameFn setName) { setName(*this, getName()); }

LogicalResult GenericSymbolOp::verify() {
  if (getDefaultValue() && !getPosition())
    return emitOpError("may have a default only if it is a const");
  return success();
}

void GenericParameterOp::getAsmResultNames(OpAsmSetValueNameFn setName) {
  setName(*this, getName());
}

LogicalResult GenericParameterOp::verify() {
  if (getRole() == ParameterRole::Scalar ? !getExtents().empty() : getDefaultValue() != nullptr)
    return emitOpError("may have extents only as a tensor, and a default only as a scalar");
  auto assignments = llvm::count_if((*this)->getUsers(), isStatement);
  if (isWritten() && assignments != 1)
    return emitOpError("must be assigned once");
  return success();
}

//===------------------------------------------------------------------------------------------===//
// Statements and expressions
//===------------------------------------------------------------------------------------------===//

static LogicalResult verifyGenericScope(Operation *op, OperandRange extents) {
  Block &block = op->getRegion(0).front();
  if (!llvm::equal(block.getArgumentTypes(), extents.getTypes()))
    return op->emitOpError("needs one index for each extent");
  if (block.empty() || !isa<GenericYieldOp>(block.back()))
    return op->emitOpError("must end in 'isaac.generic.yield'");
  return success();
}

void GenericDefineOp::getAsmResultNames(OpAsmSetValueNameFn setName) { setName(*this, getName()); }

LogicalResult GenericDefineOp::verifyRegions() {
  if (Value target = getTarget()) {
    auto parameter = target.getDefiningOp<GenericParameterOp>();
    if (!parameter || !parameter.isWritten() || !llvm::equal(parameter.getExtents(), getExtents()))
      return emitOpError("must assign the whole of an output or an inout");
  }
  return verifyGenericScope(*this, getExtents());
}

void GenericScatterOp::getAsmResultNames(OpAsmSetValueNameFn setName) { setName(*this, getName()); }

Value GenericScatterOp::getFilter() { return cast<GenericYieldOp>(getBody()->back()).getFilter(); }

OperandRange GenericScatterOp::getSubscripts() {
  return cast<GenericYieldOp>(getBody()->back()).getSubscripts();
}

bool GenericScatterOp::keepsOldValues() {
  auto parameter = getTarget() ? getTarget().getDefiningOp<GenericParameterOp>() : nullptr;
  return parameter && parameter.getRole() == ParameterRole::InOut;
}

LogicalResult GenericScatterOp::verifyRegions() {
  if (Value target = getTarget()) {
    auto parameter = target.getDefiningOp<GenericParameterOp>();
    if (!parameter || !parameter.isWritten() || !llvm::equal(parameter.getExtents(), getShape()))
      return emitOpError("must go into an output or an inout of its shape");
  }
  if (getUpdate() == Update::Assign && !keepsOldValues())
    return emitOpError("can assign only to an inout");
  if (failed(verifyGenericScope(*this, getExtents())))
    return failure();
  if (getSubscripts().size() != getShape().size())
    return emitOpError("needs one subscript for each dimension");
  return success();
}

LogicalResult GenericBindOp::verify() {
  return isTensor(getTensor()) ? success() : emitOpError("needs a tensor");
}

Value GenericReduceOp::getTerm() { return cast<GenericYieldOp>(getBody()->back()).getValue(); }

Value GenericReduceOp::getFilter() { return cast<GenericYieldOp>(getBody()->back()).getFilter(); }

LogicalResult GenericReduceOp::verifyRegions() {
  if (getExtents().empty() || ((givesIndex() || getRank()) && getExtents().size() != 1))
    return emitOpError("has the wrong number of indices");
  if (takesRank(getKind()) != (getRank() != nullptr))
    return emitOpError("has a rank only and always as 'top' or 'argtop'");
  return verifyGenericScope(*this, getExtents());
}

LogicalResult GenericYieldOp::verify() {
  if (getFilter() && isa<GenericDefineOp>((*this)->getParentOp()))
    return emitOpError("may have a filter only in a reduction or a scatter");
  if (!getSubscripts().empty() && !isa<GenericScatterOp>((*this)->getParentOp()))
    return emitOpError("may have subscripts only in a scatter");
  return success();
}

LogicalResult GenericApplyOp::verify() {
  if (getArguments().size() != getArity(getFunction()))
    return emitOpError("needs ") << getArity(getFunction()) << " operands";
  return success();
}

LogicalResult GenericReadOp::verify() {
  auto parameter = getTensor().getDefiningOp<GenericParameterOp>();
  if (!isTensor(getTensor()) || (parameter && parameter.getRole() == ParameterRole::Output))
    return emitOpError("needs an input, an inout or a statement's result");
  if (getSubscripts().size() != getTensorExtents(getTensor()).size())
    return emitOpError("needs one subscript for each dimension");
  return success();
}
