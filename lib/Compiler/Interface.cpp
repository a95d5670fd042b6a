#include "Compiler/Interface.h"

#include "Compiler/Describe.h"
#include "dialect/CallOps.h"
#include "dialect/Contains.h"
#include "dialect/IndexAnalysis.h"
#include "dialect/SharedOps.h"
#include "dialect/ThreadOps.h"
#include "isaac/Tensor.h"

#include "mlir/Support/DebugStringHelper.h"
#include "llvm/ADT/StringSet.h"

#include <map>

namespace mlir::isaac {
namespace {

using ::isaac::ElementType;
using ::isaac::Problem;
using Parameter = ::isaac::Signature::Parameter;
using Role = Parameter::Role;

bool writes(OpOperand &use) {
  Operation *user = use.getOwner();
  if (auto end = dyn_cast<ReturnOp>(user))
    return use.getOperandNumber() >= end.getValues().size();
  return isa<WriteOp, TmaStoreOp>(user) || hasEffect<MemoryEffects::Write>(user, use.get());
}

Role findRole(KernelOp kernel, ArrayRef<Operation *> arguments) {
  // The first statements or launches that do each.
  Operation *firstRead = nullptr, *firstWrite = nullptr;
  for (SmallVector<Operation *> views(arguments); !views.empty();)
    for (OpOperand &use : views.pop_back_val()->getUses()) {
      Operation *user = kernel.getBody()->findAncestorOpInBlock(*use.getOwner());
      Operation *&first = writes(use) ? firstWrite : firstRead;
      if (isa<BufferOp, TensorMapOp>(user))
        views.push_back(user);
      else if (!first || user->isBeforeInBlock(first))
        first = user;
    }
  if (!firstWrite)
    return Role::Input;
  return firstRead && !firstWrite->isBeforeInBlock(firstRead) ? Role::InOut : Role::Output;
}

FailureOr<ElementType> toElementType(Operation *op, Type type, bool isComplex) {
  std::string name = debugString(type);
  if (isComplex)
    name = type.isF64() ? "c128" : type.isF32() ? "c64" : "";
  else if (isa<Float8E4M3FNType, Float8E5M2Type>(type))
    name = isa<Float8E5M2Type>(type) ? "f8e5m2" : "f8e4m3";
  if (std::optional<ElementType> element = ::isaac::parseElementType(name))
    return *element;
  return op->emitError() << "no argument can have elements of the type " << type;
}

class InterfaceReader {
public:
  explicit InterfaceReader(KernelOp kernel) : kernel(kernel) {}

  FailureOr<KernelInterface> read() {
    result.signature.name = kernel.getName();
    std::map<unsigned, SmallVector<Operation *>> byNumber;
    for (Operation &op : *kernel.getBody()) {
      if (auto argument = dyn_cast<ArgumentOp>(op))
        byNumber[argument.getParameter()].push_back(&op);
      else if (auto scalar = dyn_cast<ScalarOp>(op))
        byNumber[scalar.getParameter()].push_back(&op);
    }
    SmallVector<std::pair<Role, ArrayRef<Operation *>>> parameters, outputs;
    for (const auto &[number, ops] : byNumber) {
      if (!llvm::all_equal(llvm::map_range(ops, std::mem_fn(&Operation::getName))))
        return ops.back()->emitError() << "parameter " << number << " is a tensor and a scalar";
      Role role = isa<ScalarOp>(ops.front()) ? Role::Scalar : findRole(kernel, ops);
      (role == Role::Output ? outputs : parameters).emplace_back(role, ops);
    }
    llvm::append_range(parameters, outputs);

    // A plan has the extents first, and then the strides in the parameters' order.
    for (SymbolOp symbol : kernel.getOps<SymbolOp>())
      if (!isStride(symbol))
        addExtent(symbol);
    symbolCount = result.signature.symbols.size();
    for (auto [role, ops] : parameters)
      if (failed(role == Role::Scalar ? addScalar(ops) : addTensor(role, ops)))
        return failure();
    for (SymbolOp symbol : kernel.getOps<SymbolOp>())
      if (isStride(symbol) && !symbol->use_empty() && !strides.contains(symbol))
        return symbol.emitError("this is the stride of no tensor's first buffer");
    return std::move(result);
  }

private:
  static bool isStride(SymbolOp symbol) { return symbol.getName().contains('.'); }

  static Problem::Value getRange(SymbolOp symbol) {
    return {int64_t(symbol.getMin()), int64_t(symbol.getMax()), int64_t(symbol.getDivisor())};
  }

  void addExtent(SymbolOp symbol) {
    auto &symbols = result.signature.symbols;
    std::string name = symbol.getName().str();
    if (result.problem.symbols.emplace(name, getRange(symbol)).second)
      symbols.push_back({name});
    symbol.setNumber(std::ranges::find(symbols, name, &::isaac::Signature::Symbol::name) -
                     symbols.begin());
  }

  LogicalResult add(Operation *op, Parameter parameter, FailureOr<ElementType> type) {
    if (failed(type))
      return failure();
    if (!names.insert(parameter.name).second)
      return op->emitError() << "two parameters are named '" << parameter.name << "'";
    parameter.type = *type;
    result.signature.parameters.push_back(std::move(parameter));
    return success();
  }

  LogicalResult addScalar(ArrayRef<Operation *> ops) {
    for (Operation *op : ops)
      cast<ScalarOp>(op).setParameter(result.signature.parameters.size());
    auto scalar = cast<ScalarOp>(ops.front());
    return add(scalar, {scalar.getName().str(), Role::Scalar},
               toElementType(scalar, scalar.getType(), scalar.getPart().has_value()));
  }

  LogicalResult addTensor(Role role, ArrayRef<Operation *> ops) {
    auto argument = cast<ArgumentOp>(ops.front());
    for (Operation *op : ops)
      cast<ArgumentOp>(op).setParameter(result.signature.parameters.size());
    auto buffers = llvm::filter_to_vector(kernel.getOps<BufferOp>(), [&](BufferOp buffer) {
      return llvm::is_contained(ops, buffer.getMemory().getDefiningOp());
    });
    if (buffers.empty() || buffers.front().getExtents().size() > ::isaac::TensorView::maxRank)
      return argument.emitError("an argument needs a buffer, of a rank that a tensor can have");
    BufferOp buffer = buffers.front();
    bool isComplex = llvm::any_of(buffers, [](BufferOp each) { return each.getOffset() == 1; });

    Parameter parameter{argument.getName().str(), role};
    Problem::Tensor layout{
        .alignment = unsigned(std::min<uint64_t>(argument.getAlignment(), Problem::maxAlignment))};
    bool isDense = false;
    for (auto [extent, stride] : llvm::zip(buffer.getExtents(), buffer.getStrides())) {
      FailureOr<::isaac::Expr> size = describeInteger(extent);
      if (failed(size))
        return failure();
      parameter.shape.push_back(std::move(*size));
      auto symbol = stride.getDefiningOp<SymbolOp>();
      if (std::optional<int64_t> constant = matchInteger(stride)) {
        layout.strides.push_back(Problem::Value::fixed(*constant / (isComplex ? 2 : 1)));
      } else if (symbol && isStride(symbol)) {
        layout.strides.push_back(getRange(symbol));
        symbol.setNumber(symbolCount++);
        strides.insert(symbol);
      } else {
        // Only a dense tensor's strides are computed.
        isDense = true;
      }
    }
    if (isDense)
      layout.strides.clear();
    result.problem.tensors[parameter.name] = std::move(layout);
    return add(buffer, std::move(parameter),
               toElementType(buffer, buffer.getType().getElementType(), isComplex));
  }

  KernelOp kernel;
  KernelInterface result;
  unsigned symbolCount = 0;
  llvm::StringSet<> names;
  DenseSet<Operation *> strides;
};

} // namespace

FailureOr<KernelInterface> adoptInterface(KernelOp kernel) {
  if (containsOp<LoadOp>(kernel) || containsOp<StoreOp>(kernel))
    return kernel.emitError("this has been through isaac-lower; give the IR from before that");
  if (containsOp<CallOp>(kernel))
    return kernel.emitError("this has been cut into regions; give the IR from before that");
  return InterfaceReader(kernel).read();
}

} // namespace mlir::isaac
