#include "Compiler/Compiler.h"

#include "Compiler/CanonicalText.h"
#include "Compiler/Describe.h"
#include "Compiler/Interface.h"
#include "Compiler/LargeStack.h"
#include "Compiler/Partition.h"
#include "Compiler/ReadableText.h"
#include "Compiler/Session.h"
#include "Frontend/Frontend.h"
#include "Search/SearchSpace.h"
#include "Target/ModuleGpu.h"
#include "Target/Ptx.h"
#include "dialect/Ops.h"
#include "isaac/Error.h"

#include <mutex>

namespace isaac {
namespace {

Plan describeLaunches(Session &session) {
  auto kernels = session.module().getOps<mlir::isaac::KernelOp>();
  return session.check<Plan>(mlir::isaac::describe(*kernels.begin()));
}

/// Takes a specialised kernel up to `stage`, and gives its plan if that is the last.
Plan lower(Session &session, const Gpu &gpu, const std::string &schedule, Stage stage) {
  setGpu(session.module(), gpu);
  if (stage >= Stage::Scheduled)
    session.runSchedule(schedule);
  if (stage >= Stage::PerThread)
    session.run("isaac-lower");
  if (stage < Stage::Nvvm)
    return {};
  Plan plan = describeLaunches(session);
  session.run("convert-isaac-to-nvvm");
  return plan;
}

std::vector<Program> readDialect(Session &session, const std::shared_ptr<const std::string> &source,
                                 const std::string &fileName) {
  std::vector<Program> programs;
  for (mlir::Operation &op : *session.module().getBody()) {
    Program program = {.source = source, .fileName = fileName};
    if (auto generic = mlir::dyn_cast<mlir::isaac::GenericKernelOp>(op)) {
      program.signature = session.check(mlir::isaac::readSignature(generic));
    } else if (auto kernel = mlir::dyn_cast<mlir::isaac::KernelOp>(op)) {
      mlir::isaac::KernelInterface found = session.check(mlir::isaac::adoptInterface(kernel));
      program.signature = std::move(found.signature);
      program.problem = std::move(found.problem);
    } else {
      session.check(op.emitError("expected a kernel of ISAAC's dialect"));
    }
    llvm::raw_string_ostream text(program.canonicalText);
    op.print(text, mlir::OpPrintingFlags().useLocalScope());
    programs.push_back(std::move(program));
  }
  return programs;
}

} // namespace

std::vector<Program> parsePrograms(std::string source, const std::string &fileName) {
  auto shared = std::make_shared<const std::string>(std::move(source));
  return onLargeStack([&] {
    Session session(shared, fileName);
    if (isDialectFile(fileName))
      return readDialect(session, shared, fileName);
    std::vector<Program> programs;
    for (auto kernel : session.module().getOps<mlir::isaac::GenericKernelOp>())
      programs.push_back({session.check(mlir::isaac::readSignature(kernel)), shared, fileName});
    mlir::isaac::frontend::SourceFile file(
        *shared, mlir::StringAttr::get(session.module().getContext(), fileName));
    auto tokens = session.check(mlir::isaac::frontend::lex(file));
    for (auto [program, kernel] :
         llvm::zip(programs, session.module().getOps<mlir::isaac::GenericKernelOp>()))
      program.canonicalText = mlir::isaac::canonicalText(
          tokens, program.signature.name,
          kernel->getAttrOfType<mlir::ArrayAttr>(mlir::isaac::callsAttributeName));
    return programs;
  });
}

struct Schedules::State {
  State(const Program &program, const Problem &problem, const Gpu &gpu)
      : session(program, problem), space(targeted(session.module(), gpu)) {}

  static mlir::ModuleOp targeted(mlir::ModuleOp module, const Gpu &gpu) {
    setGpu(module, gpu);
    return module;
  }

  Session session;
  mlir::isaac::SearchSpace space;
  /// The context serves one thread at a time.
  std::mutex mutex;
};

Schedules::Schedules(const Program &program, const Problem &problem, const Gpu &gpu)
    : state(onLargeStack([&] { return std::make_unique<State>(program, problem, gpu); })) {}
Schedules::Schedules(Schedules &&) noexcept = default;
Schedules &Schedules::operator=(Schedules &&) noexcept = default;
Schedules::~Schedules() = default;

std::vector<Candidate> Schedules::ranked(size_t most) const {
  std::scoped_lock lock(state->mutex);
  std::vector<Candidate> candidates = onLargeStack([&] { return state->space.ranked(most); });
  state->session.check(mlir::success(!candidates.empty()));
  return candidates;
}

std::vector<Candidate> Schedules::all() const {
  std::scoped_lock lock(state->mutex);
  return onLargeStack([&] { return state->space.all(); });
}

std::vector<Candidate> Schedules::neighbours(const std::string &schedule) const {
  std::scoped_lock lock(state->mutex);
  return onLargeStack([&] { return state->space.neighbours(schedule); });
}

GpuCode compileForGpu(const Program &program, const Problem &problem, const Gpu &gpu,
                      const std::string &schedule) {
  return onLargeStack([&]() -> GpuCode {
    Session session(program, problem);
    Plan plan = lower(session, gpu, schedule, Stage::Nvvm);
    std::string ptx = session.check(translateToPtx(session.module()));
    return {std::move(ptx), std::move(plan), session.takeRemarks()};
  });
}

std::string emitMlir(const Program &program, const Problem &problem, const Gpu &gpu,
                     const std::string &schedule, Stage stage) {
  std::optional<std::vector<std::string>> ofRegions;
  if (Partition::isCutBy(schedule) && stage > Stage::Specialized)
    ofRegions = Partition(program, problem).split(schedule);
  return onLargeStack([&] {
    Session session(program, problem);
    if (ofRegions) {
      setGpu(session.module(), gpu);
      session.run("isaac-partition");
      for (auto [region, own] : llvm::zip(session.module().getOps<mlir::ModuleOp>(), *ofRegions)) {
        session.enter(region);
        lower(session, gpu, own, stage);
      }
      session.enter(nullptr);
    } else {
      lower(session, gpu, schedule, stage);
    }
    return mlir::isaac::printReadably(session.module());
  });
}

std::optional<Assembly> assemble(const std::string &ptx, const Gpu &gpu,
                                 const std::stop_token &stop) {
  std::optional<Assembly> assembly = runAssembler(ptx, gpu, stop);
  if (assembly && assembly->cubin.empty())
    throw CompileError("ptxas refused the kernel:\n" + assembly->log);
  return assembly;
}

} // namespace isaac
