// The pass, and the parts of the kernel that the host sees: symbols, scalars and buffers.
#include "Frontend/Frontend.h"
#include "Transforms/Analysis/Dependences.h"
#include "Transforms/Builders/Cleanup.h"
#include "Transforms/Specialize/Binding.h"
#include "Transforms/Specialize/Expressions.h"
#include "Transforms/Specialize/NarrowSums.h"
#include "Transforms/Specialize/Passes.h"
#include "llvm/ADT/StringMap.h"

namespace mlir::isaac {

#define GEN_PASS_DEF_SPECIALIZE
#include "Transforms/Specialize/Passes.h.inc"

namespace {

using ::isaac::Problem;
using ::isaac::Signature;

class KernelLowering {
public:
  KernelLowering(KernelOp kernel, Typing &typing, const Signature &signature,
                 const Problem &problem)
      : builder(kernel), expressions(builder, typing), typing(typing), signature(signature),
        problem(problem) {}

  LogicalResult lower(GenericKernelOp generic, ArrayRef<Problem::Value> symbols) {
    for (auto [number, symbol] : llvm::enumerate(generic.getOps<GenericSymbolOp>()))
      expressions.bindNumber(symbol, {buildSymbol(number, symbol.getName(), symbols[number])});
    for (auto [i, stride] : llvm::enumerate(problem.strideSymbols(signature))) {
      const std::string &name = signature.parameters[stride.parameter].name;
      runTimeStrides[{stride.parameter, stride.dimension}] =
          buildSymbol(symbols.size() + i, name + ".stride" + std::to_string(stride.dimension),
                      problem.tensor(name).strides[stride.dimension]);
    }
    lowerParameters(llvm::to_vector(generic.getOps<GenericParameterOp>()));
    for (GenericRequireOp require : generic.getOps<GenericRequireOp>())
      expressions.lowerRequirement(require);

    SmallVector<Value> values, buffers;
    for (Operation &op : *generic.getBody()) {
      if (!isStatement(&op))
        continue;
      builder.setLoc(op.getLoc());
      if (failed(expressions.lowerStatement(&op)))
        return failure();
      if (Value target = getStatementTarget(&op)) {
        values.append(expressions.getTensor(op.getResult(0)).parts);
        buffers.append(expressions.getTensor(target).parts);
      }
    }
    builder.setLoc(generic.getLoc());
    expressions.getFaults().keep(values, buffers);
    ReturnOp::create(builder, values, buffers);
    return success();
  }

private:
  Value buildSymbol(unsigned number, StringRef name, const Problem::Value &value) {
    if (value.isFixed())
      return builder.index(value.min);
    return SymbolOp::create(builder, number, name, value.divisor, value.min, value.max);
  }

  void lowerParameters(ArrayRef<GenericParameterOp> parameters) {
    // An input that is the very same view as a written tensor is read through that one's buffer.
    llvm::StringMap<unsigned> owners;
    for (auto [number, parameter] : llvm::enumerate(signature.parameters))
      for (const std::string &input : problem.tensor(parameter.name).sameAs)
        owners[input] = number;

    for (unsigned number = 0; number < parameters.size(); ++number) {
      GenericParameterOp parameter = parameters[number];
      builder.setLoc(parameter.getLoc());
      if (!isTensor(parameter)) {
        expressions.bindNumber(parameter, buildScalar(number, parameter));
        continue;
      }
      auto owner = owners.find(parameter.getName());
      unsigned viewed = owner == owners.end() ? number : owner->second;
      ElementType type = typing.getType(parameter);
      expressions.bindTensor(parameter, {buildBuffers(viewed, parameters[viewed], type), type});
    }
  }

  Parts buildScalar(unsigned number, GenericParameterOp parameter) {
    ElementType type = typing.resolve(parameter.getElementType()).value_or(ElementType::F32);
    Parts parts(isComplex(type) ? 2 : 1);
    for (auto [i, part] : llvm::enumerate(parts))
      part = ScalarOp::create(
          builder, getStoredType(builder.getContext(), type), number, parameter.getName(),
          isComplex(type) ? builder.getI32IntegerAttr(static_cast<int32_t>(i)) : nullptr);
    return buildLoad(builder, parts, type);
  }

  Parts buildBuffers(unsigned number, GenericParameterOp parameter, ElementType type) {
    const Problem::Tensor &tensor = problem.tensor(parameter.getName().str());
    SmallVector<Value> extents = expressions.lowerExtents(parameter.getExtents());
    Parts buffers(isComplex(type) ? 2 : 1);
    Value width = builder.index(static_cast<int64_t>(buffers.size()));

    SmallVector<Value> strides(extents.size());
    Value dense = builder.index(1);
    for (unsigned dimension : llvm::reverse(llvm::seq<unsigned>(extents.size()))) {
      Value stride = runTimeStrides.lookup({number, dimension});
      if (!stride)
        stride = tensor.strides.empty() ? dense : builder.index(tensor.strides[dimension].min);
      strides[dimension] = builder.make<arith::MulIOp>(stride, width);
      dense = builder.make<arith::MulIOp>(dense, extents[dimension]);
    }

    Value memory = builder.make<ArgumentOp>(number, parameter.getName(), tensor.alignment);
    auto arrayType = ArrayType::get(extents.size(), getStoredType(builder.getContext(), type));
    for (auto [offset, buffer] : llvm::enumerate(buffers))
      buffer = builder.make<BufferOp>(arrayType, memory, extents, strides, offset);
    return buffers;
  }

  KernelBuilder builder;
  ExpressionLowering expressions;
  Typing &typing;
  const Signature &signature;
  const Problem &problem;
  /// By parameter and dimension.
  DenseMap<std::pair<unsigned, unsigned>, Value> runTimeStrides;
};

struct SpecializePass : impl::SpecializeBase<SpecializePass> {
  using Base::Base;

  void runOnOperation() override {
    auto generics = llvm::to_vector(getOperation().getOps<GenericKernelOp>());
    auto chosen = llvm::filter_to_vector(generics, [&](GenericKernelOp generic) {
      return kernel.empty() || generic.getName() == kernel;
    });
    if (chosen.size() != 1) {
      InFlightDiagnostic error = emitError(getOperation().getLoc());
      if (kernel.empty())
        error << "the module has " << chosen.size() << " generic kernels; name one with 'kernel='";
      else
        error << "the module has no generic kernel named '" << kernel.getValue() << "'";
      return signalPassFailure();
    }
    if (failed(specialize(chosen.front())))
      return signalPassFailure();
    for (GenericKernelOp generic : generics)
      generic.erase();
  }

  LogicalResult specialize(GenericKernelOp generic) {
    std::string fault;
    std::optional<Problem> parsed = Problem::parse(problem.getValue(), fault);
    if (!parsed)
      return emitError(generic.getLoc()) << fault;
    FailureOr<Signature> signature = readSignature(generic);
    if (failed(signature))
      return failure();
    auto symbols = bindProblem(generic.getLoc(), *signature, *parsed);
    Typing typing(generic, parsed->types);
    if (failed(symbols) || failed(typing.infer()))
      return failure();

    OpBuilder builder(generic);
    auto result = KernelOp::create(builder, generic.getLoc(), generic.getName());
    if (failed(KernelLowering(result, typing, *signature, *parsed).lower(generic, *symbols))) {
      result.erase();
      return failure();
    }
    // The comparisons that were proved, the unread `let`s and what folding left behind.
    eraseDeadOps(result);
    if (narrowSums(result))
      eraseDeadOps(result);
    return success();
  }
};

} // namespace
} // namespace mlir::isaac
