// Emits a kernel's parameters and statements, with the kernels that it calls inlined.

#ifndef ISAAC_FRONTEND_KERNELIMPORTER_H
#define ISAAC_FRONTEND_KERNELIMPORTER_H

#include "Frontend/ExpressionImporter.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::isaac::frontend {

class KernelImporter {
public:
  KernelImporter(Sources &sources, GenericKernelOp kernel)
      : sources(sources), kernel(kernel), expressions(sources, kernel),
        builder(OpBuilder::atBlockEnd(kernel.getBody())) {}

  LogicalResult importKernel(const KernelSyntax &syntax);
  /// Finds the faults of a function that nothing calls.
  LogicalResult checkFunction(const FunctionSyntax &function);

private:
  class Call;
  using Loop = ExpressionImporter::Loop;

  InFlightDiagnostic error(const Token &name);

  LogicalResult importSignature(const KernelSyntax &syntax);
  LogicalResult importTypeVariables(const KernelSyntax &syntax);
  Value createSymbol(const Token &name, IntegerAttr position, IntegerAttr defaultValue);
  LogicalResult importConst(const ParameterSyntax &parameter, size_t position);
  LogicalResult importParameter(const ParameterSyntax &parameter);

  LogicalResult importBody(const KernelSyntax &syntax);
  LogicalResult importStatement(const StatementSyntax &statement);
  LogicalResult importRequirement(const StatementSyntax &statement);
  /// Null if there is a fault.
  Value findTarget(const Token &name, size_t rank);
  LogicalResult importDefinition(const StatementSyntax &statement, Value target);
  LogicalResult importScatter(const StatementSyntax &statement, Value target);
  /// From now on `name` means the result of `statement`, which assigns it.
  void finishAssignment(const Token &name, Operation *statement);
  /// A statement that takes each element of `tensor`, through a cast if `type` isn't empty.
  GenericDefineOp createCopy(Location loc, Value tensor, Value target, StringRef type);

  bool isCall(const StatementSyntax &statement);
  LogicalResult importCall(const StatementSyntax &statement);

  Sources &sources;
  GenericKernelOp kernel;
  ExpressionImporter expressions;
  OpBuilder builder;
  size_t statements = 0;
  /// The kernel itself, and then those being inlined.
  SmallVector<const KernelSyntax *> callers;
  llvm::SetVector<Attribute> called;
  /// Each stands for an output of an inlined kernel until that is assigned.
  DenseSet<Value> inlinedOutputs;
};

/// The names in `extent` that it could be solved for: those under nothing but `+`, `-` and `*`.
SmallVector<const Node *> findSolvableNames(const Node &extent);

} // namespace mlir::isaac::frontend

#endif // ISAAC_FRONTEND_KERNELIMPORTER_H
