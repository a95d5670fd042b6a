#include "Compiler/Partition.h"

#include "Compiler/Describe.h"
#include "Compiler/LargeStack.h"
#include "Compiler/Session.h"
#include "Compiler/Workspace.h"
#include "Transforms/Regions/Passes.h"
#include "dialect/CallOps.h"
#include "isaac/Error.h"

#include "llvm/ADT/StringMap.h"

namespace isaac {
namespace {

using namespace mlir;
using namespace mlir::isaac;
using Parameter = Signature::Parameter;

constexpr StringLiteral cutPass = "isaac-partition";

std::string openRegion(size_t number) {
  return ",isaac-region{number=" + std::to_string(number) + " passes={";
}
constexpr StringLiteral closeRegion = "}}";

/// Of an intermediate. Integers count as signed, which moves the same bits.
ElementType getElementType(Type type) {
  using enum ElementType;
  unsigned bits = type.getIntOrFloatBitWidth();
  if (isa<IntegerType>(type))
    return bits == 8 ? I8 : bits == 16 ? I16 : bits == 32 ? I32 : I64;
  if (bits == 8)
    return isa<Float8E5M2Type>(type) ? F8E5M2 : F8E4M3;
  return type.isBF16() ? BF16 : bits == 16 ? F16 : bits == 32 ? F32 : F64;
}

/// The kernel's symbols, and then its run-time strides.
std::vector<Signature::Symbol> getSymbols(const Signature &signature, const Problem &problem) {
  std::vector<Signature::Symbol> symbols = signature.symbols;
  for (Problem::StrideSymbol stride : problem.strideSymbols(signature))
    symbols.push_back({signature.parameters[stride.parameter].name + ".stride" +
                       std::to_string(stride.dimension)});
  return symbols;
}

class RegionReader {
public:
  RegionReader(Session &session, const Program &program, const Problem &problem)
      : session(session), whole(program), problem(problem),
        symbols(getSymbols(program.signature, problem)) {}

  /// `call` is the first that runs it.
  ::isaac::Region read(KernelOp kernel, const RegionCall &call) {
    std::string text;
    llvm::raw_string_ostream stream(text);
    kernel->print(stream, OpPrintingFlags().assumeVerified().useLocalScope().enableDebugInfo());
    ::isaac::Region region{
        .program = {.signature = {.name = kernel.getName().str(), .symbols = symbols},
                    .source = std::make_shared<const std::string>(std::move(text)),
                    .fileName = whole.fileName,
                    .canonicalText = printStructure(kernel),
                    .isRegion = true},
        .strides = std::vector<std::vector<Expr>>(call.arguments.size())};
    std::vector<Parameter> &parameters = region.program.signature.parameters;
    for (auto [number, argument] : llvm::enumerate(call.arguments)) {
      parameters.push_back({.name = "p" + std::to_string(number), .role = Parameter::Role::Scalar});
      if (argument.parameter)
        parameters.back().type = getType(*argument.parameter);
    }
    for (ArgumentOp argument : kernel.getOps<ArgumentOp>()) {
      unsigned number = argument.getParameter();
      describeTensor(argument, call.arguments[number].parameter.has_value(), parameters[number],
                     region.strides[number]);
    }
    return region;
  }

private:
  ElementType getType(unsigned number) const {
    const Parameter &parameter = whole.signature.parameters[number];
    return parameter.typeVariable
               ? problem.types.at(whole.signature.typeVariables[*parameter.typeVariable])
               : parameter.type;
  }

  /// By the view that is written, or else any.
  void describeTensor(ArgumentOp argument, bool hasType, Parameter &parameter,
                      std::vector<Expr> &strides) {
    BufferOp view;
    bool isRead = false, isWritten = false;
    for (Operation *buffer : argument->getUsers()) {
      isRead |= llvm::any_of(buffer->getUsers(), llvm::IsaPred<ReadOp>);
      if (!isWritten)
        view = cast<BufferOp>(buffer);
      isWritten |= llvm::any_of(buffer->getUsers(), llvm::IsaPred<ReturnOp>);
    }
    using enum Parameter::Role;
    parameter.role = !isWritten ? Input : isRead ? InOut : Output;
    if (!hasType)
      parameter.type = getElementType(view.getType().getElementType());
    for (auto [extent, stride] : llvm::zip(view.getExtents(), view.getStrides())) {
      parameter.shape.push_back(session.check(describeInteger(extent)));
      strides.push_back(session.check(describeInteger(stride)));
      if (isComplex(parameter.type))
        strides.back() = Expr::binary(Expr::Kind::FloorDiv, strides.back(), Expr::constant(2));
    }
  }

  Session &session;
  const Program &whole;
  const Problem &problem;
  std::vector<Signature::Symbol> symbols;
};

Plan alternateDirections(Plan plan) {
  bool isBackwards = false;
  for (Plan::Step &step : plan.steps) {
    bool next = isBackwards;
    for (Plan::Parameter &parameter : step.parameters)
      if (auto *direction = std::get_if<Plan::Direction>(&parameter)) {
        direction->isBackwards = isBackwards;
        next = !isBackwards;
      }
    isBackwards = next;
  }
  return plan;
}

} // namespace

Partition::Partition(const Program &program, const Problem &problem) {
  if (!program.isRegion)
    onLargeStack([&] {
      Session session(program, problem);
      session.run(cutPass);
      KernelOp kernel = *session.module().getOps<KernelOp>().begin();
      cut = !kernel.getOps<CallOp>().empty();
      if (!cut)
        return;
      std::vector<std::vector<Plan::Pointer>> arguments;
      frame = session.check<Plan>(describe(kernel, &arguments));
      llvm::StringMap<std::pair<size_t, KernelOp>> byName;
      for (auto [number, module] : llvm::enumerate(session.module().getOps<ModuleOp>()))
        byName[*module.getName()] = {number, *module.getOps<KernelOp>().begin()};
      RegionReader reader(session, program, problem);
      for (auto [op, pointers] : llvm::zip(kernel.getOps<CallOp>(), arguments)) {
        auto [number, region] = byName.at(op.getCallee());
        RegionCall &call = sequence.emplace_back(RegionCall{number, std::move(pointers)});
        for (NamedAttribute name : getCallersNames(op))
          call.names.emplace(name.getName().str(), cast<StringAttr>(name.getValue()).str());
        // The regions lie in the order of their first calls.
        if (number == distinct.size())
          distinct.push_back(reader.read(region, call));
      }
    });
  if (!cut)
    distinct.push_back({program, problem});
}

bool Partition::isCutBy(std::string_view schedule) {
  return StringRef(schedule).starts_with(cutPass);
}

std::string Partition::join(std::span<const std::string> schedules) const {
  if (!cut)
    return schedules.front();
  std::string text = cutPass.str();
  for (auto [number, schedule] : llvm::enumerate(schedules))
    text += openRegion(number) + schedule + closeRegion.str();
  return text;
}

std::optional<std::vector<std::string>> Partition::split(std::string_view schedule) const {
  StringRef rest = schedule;
  if (!rest.consume_front(cutPass))
    return cut ? std::nullopt : std::optional(std::vector{std::string(schedule)});
  std::vector<std::string> schedules;
  while (cut && rest.consume_front(openRegion(schedules.size()))) {
    StringRef own = rest.substr(0, rest.find(openRegion(schedules.size() + 1)));
    rest = rest.drop_front(own.size());
    if (!own.consume_back(closeRegion))
      break;
    schedules.push_back(own.str());
  }
  if (!cut)
    throw CompileError("invalid schedule: the kernel is too small to be cut into regions");
  if (!rest.empty() || schedules.size() != distinct.size())
    throw CompileError("invalid schedule: after isaac-partition it needs "
                       "'isaac-region{number=N passes={...}}' for each of " +
                       std::to_string(distinct.size()) + " regions, in order");
  return schedules;
}

Plan Partition::link(std::span<const Plan> plans) const {
  if (!cut)
    return alternateDirections(plans.front());
  Plan plan = frame;
  int64_t fixedScratch = 0;
  std::vector<Expr> scratch;
  for (const Plan &own : plans) {
    for (const Check &check : own.checks)
      if (!llvm::is_contained(plan.checks, check))
        plan.checks.push_back(check);
    if (own.workspaceBytes.isConstant())
      fixedScratch = std::max(fixedScratch, own.workspaceBytes.value);
    else if (!llvm::is_contained(scratch, own.workspaceBytes))
      scratch.push_back(own.workspaceBytes);
  }
  Expr most = Expr::constant(fixedScratch);
  for (Expr &bytes : scratch)
    most = Expr::binary(Expr::Kind::Max, std::move(most), std::move(bytes));
  plan.workspaceBytes = addOffsets(frame.workspaceBytes, most);

  for (const RegionCall &call : sequence) {
    auto bind = [&](Plan::Pointer &pointer) {
      Plan::Pointer base = pointer.parameter ? call.arguments[*pointer.parameter]
                                             : Plan::Pointer{std::nullopt, frame.workspaceBytes};
      pointer = {base.parameter, addOffsets(base.byteOffset, pointer.byteOffset)};
    };
    for (const Plan::Step &own : plans[call.region].steps) {
      Plan::Step &step = plan.steps.emplace_back(own);
      step.module = call.region;
      for (Plan::Parameter &parameter : step.parameters)
        if (auto *pointer = std::get_if<Plan::Pointer>(&parameter))
          bind(*pointer);
        else if (auto *map = std::get_if<Plan::TensorMap>(&parameter))
          bind(map->base);
        else if (auto *scalar = std::get_if<Plan::ScalarValue>(&parameter))
          scalar->parameter = *call.arguments[scalar->parameter].parameter;
    }
  }
  return alternateDirections(std::move(plan));
}

} // namespace isaac
