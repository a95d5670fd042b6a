#include "Compiler/Report.h"

#include "Compiler/BestGuess.h"
#include "Compiler/Describe.h"
#include "Compiler/LargeStack.h"
#include "Compiler/Partition.h"
#include "Compiler/Session.h"
#include "Search/Cost.h"
#include "Support/Parallel.h"
#include "Target/ModuleGpu.h"
#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/Statements.h"
#include "Transforms/Indexed/Primitives.h"
#include "isaac/Error.h"

#include "Transforms/Analysis/Maps.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringMap.h"

namespace isaac {
namespace {

using namespace mlir;
using namespace mlir::isaac;

/// What a launch takes whatever its work.
constexpr double launchMicroseconds = 1.5;

template <typename T>
void appendNew(std::vector<T> &list, const T &item) {
  if (!llvm::is_contained(list, item))
    list.push_back(item);
}

std::vector<std::string> findStatements(Operation *launch) {
  llvm::SetVector<StringRef> names;
  launch->getRegion(0).walk([&](Operation *op) {
    // Index arithmetic is shared among statements.
    if (op->getNumResults() != 1 || !op->getResult(0).getType().isInteger(64) || isa<ReadOp>(op))
      names.insert(getStatementName(op->getLoc()));
  });
  names.remove("");
  return {names.begin(), names.end()};
}

/// Counts each floating-point op and each term of a reduction, but no conversion.
double countOperations(LaunchOp launch, const Workload &workload) {
  Dependences dependences;
  LaunchAxes axes(launch);
  for (auto [index, axis] : axes.axisOf)
    dependences.addSource(index, axis);
  double keptShare = 1, count = 0;
  for (const Workload::Loop &loop : workload.loops)
    keptShare = std::min(keptShare, loop.keptShare);
  launch.walk<WalkOrder::PreOrder>([&](Operation *op) {
    auto reduce = dyn_cast<ReduceOp>(op);
    if (reduce && reduce.getGuard())
      return WalkResult::skip();
    double share = reduce || op->getParentOfType<ReduceOp>() ? keptShare : 1;
    auto add = [&](SourceSet set) { count += share * countAlong(set, workload.extents); };
    if (reduce)
      for (Value term : reduce.getTerms())
        add(dependences.get(term) | dependences.get(reduce.getIndices()));
    else if (op->getNumResults() == 1 && !isa<ReadOp, CastOpInterface, arith::SelectOp>(op) &&
             (isa<ProductOp>(op) || isa<FloatType>(op->getResult(0).getType())))
      add(dependences.get(op->getResult(0)));
    return WalkResult::advance();
  });
  return count;
}

std::string spellOperandType(Type type) {
  if (isa<Float8E4M3FNType, Float8E5M2Type>(type))
    return isa<Float8E4M3FNType>(type) ? "f8e4m3" : "f8e5m2";
  std::string name;
  llvm::raw_string_ostream(name) << type;
  return type.isF32() ? "tf32" : name;
}

std::string explainOrdinaryCores(LaunchOp launch, const Workload::Product &product) {
  bool multiplies = false;
  launch.walk([&](ReduceOp reduce) {
    multiplies |= !reduce.getOps<arith::MulFOp>().empty() ||
                  (isa<IntegerType>(reduce.getType(0)) && !reduce.getOps<arith::MulIOp>().empty());
    multiplies &= llvm::is_contained(reduce.getCombiners(), Combiner::Sum);
  });
  if (!multiplies)
    return "it is no sum of products";
  if (isa<IntegerType>(product.operandType))
    return "its factors don't fit 8 bits, or the ordinary cores are expected to be faster";
  return "its factors aren't exact in 16 bits, or the ordinary cores are expected to be faster";
}

std::string explainStore(const Access &write) {
  llvm::SetVector<Operation *> readers;
  bool isTerm = false, isOperand = false;
  for (Operation *view : write.buffer.getMemory().getUsers())
    for (Operation *user : view->getUsers())
      if (auto reader = user->getParentOfType<LaunchOp>(); reader && isa<ReadOp>(user)) {
        readers.insert(reader);
        auto reduce = user->getParentOfType<ReduceOp>();
        isTerm |= bool(reduce);
        isOperand |= reduce && !reduce.getOps<ProductOp>().empty();
      }
  if (isOperand)
    return "a product reads each element many times";
  if (readers.size() > 1)
    return "several launches read it";
  return isTerm ? "a reduction needs elements that several blocks compute"
                : "its reader walks other indices, or waits for another launch";
}

/// Follows a kernel through the passes, and notes what only some stage shows of its launches.
class Surveyor {
public:
  Surveyor(const Gpu &gpu, StringRef schedule) : gpu(gpu), parsed(Schedule::parse(schedule)) {}

  void runBefore(StringRef pass, ModuleOp module) {
    KernelOp kernel = *module.getOps<KernelOp>().begin();
    if (pass == "isaac-tile" && reports.empty())
      for (auto [number, launch] : llvm::enumerate(kernel.getOps<LaunchOp>()))
        survey(launch,
               parsed && number < parsed->choices.size() ? &parsed->choices[number] : nullptr);
    if (pass == "isaac-merge-grids")
      for (GridOp grid : kernel.getOps<GridOp>()) {
        entries.push_back(grid.getEntry().str());
        // The first grid of a primitive has what the others leave of its time.
        if (auto first = reports.find(grid.getEntry().rsplit(laterGridInfix).first);
            first != reports.end() && !reports.contains(grid.getEntry()))
          first->second.microseconds -= launchMicroseconds;
        reports.try_emplace(grid.getEntry(), LaunchReport{.statements = findStatements(grid),
                                                          .microseconds = launchMicroseconds});
      }
  }

  /// A step has the entry of the first of the grids that were merged into it.
  std::vector<LaunchReport> finish(const Plan &plan, ArrayRef<std::string> remarks) {
    for (const std::function<void()> &predict : predictions)
      predict();
    std::vector<LaunchReport> launches;
    for (const std::string &entry : entries) {
      LaunchReport &report = reports[entry];
      for (StringRef remark : remarks)
        if (remark.consume_front(entry + " ") || remark.consume_front(entry + ": "))
          report.remarks.push_back(remark.str());
      if (launches.size() < plan.steps.size() && plan.steps[launches.size()].entry == entry)
        launches.push_back(std::move(report));
      else
        merge(launches.back(), report);
    }
    return launches;
  }

private:
  static void merge(LaunchReport &into, const LaunchReport &from) {
    for (const std::string &name : from.statements)
      appendNew(into.statements, name);
    into.operations += from.operations;
    into.bytes += from.bytes;
    into.microseconds += from.microseconds;
    llvm::append_range(into.stores, from.stores);
    llvm::append_range(into.remarks, from.remarks);
  }

  /// The hardware models take a value for each axis, where the passes have defaults.
  static bool canPrice(const Workload &workload, const Choice &choice) {
    size_t rank = workload.getRank();
    if (choice.sizes.size() != rank)
      return false;
    return usesTensorCores(workload) ? choice.rowWarps > 0
                                     : choice.threads.size() == rank && choice.runs.size() == rank;
  }

  void survey(LaunchOp launch, const Choice *choice) {
    Workload workload = Workload::of(launch);
    LaunchReport &report = reports[launch.getEntry()];
    report = {.statements = findStatements(launch),
              .operations = countOperations(launch, workload),
              .bytes = workload.getBytes()};
    if (usesTensorCores(workload))
      report.tensorCores = spellOperandType(workload.product->operandType);
    else if (workload.product)
      report.whyNoTensorCores = explainOrdinaryCores(launch, *workload.product);
    auto writes =
        llvm::make_filter_range(workload.streams, std::mem_fn(&Workload::Stream::isWrite));
    auto stream = writes.begin();
    launch.walk([&](WriteOp op) {
      Access write = *Access::of(op);
      auto argument = write.buffer.getMemory().getDefiningOp<ArgumentOp>();
      report.stores.push_back({getStatementName(op.getLoc()).str(),
                               stream == writes.end() ? 0 : (stream++)->bytes,
                               argument ? "" : explainStore(write),
                               argument ? std::optional(argument.getParameter()) : std::nullopt});
    });
    if (getPrimitive(launch)) {
      PrimitiveCost cost = predictPrimitive(launch, gpu);
      report.microseconds = cost.microseconds, report.bytes = cost.bytes;
      return;
    }
    predictions.push_back([&report, this, workload = std::move(workload), choice] {
      report.microseconds = choice && canPrice(workload, *choice)
                                ? modelLaunch(workload, gpu, *choice).value_or(INFINITY)
                                : INFINITY;
      if (!std::isfinite(report.microseconds))
        report.microseconds = launchMicroseconds + boundLaunch(workload, gpu);
    });
  }

  Gpu gpu;
  std::optional<Schedule> parsed;
  llvm::StringMap<LaunchReport> reports;
  /// Of the grids before they are merged.
  std::vector<std::string> entries;
  /// They wait until the passes have accepted the choices. A choice that the cost model can't price
  /// gets the roofline's time.
  std::vector<std::function<void()>> predictions;
};

Report reportSchedule(const Program &program, const Problem &problem, const Gpu &gpu,
                      const std::string &schedule) {
  Session session(program, problem);
  setGpu(session.module(), gpu);
  Surveyor surveyor(gpu, schedule);
  session.beforeEachPass = [&](StringRef pass) { surveyor.runBefore(pass, session.module()); };
  session.runSchedule(schedule);
  session.run("isaac-lower");
  Plan plan = session.check<Plan>(describe(*session.module().getOps<KernelOp>().begin()));
  return {schedule, surveyor.finish(plan, session.takeRemarks()), std::move(plan.workspaceBytes)};
}

Report reportWhole(const Program &program, const Problem &problem, const Gpu &gpu,
                   const std::string &schedule) {
  auto report = [&](const std::string &chosen) {
    return onLargeStack([&] { return reportSchedule(program, problem, gpu, chosen); });
  };
  return schedule.empty() ? withBestGuess(program, problem, gpu, report) : report(schedule);
}

/// Puts a region's launch in the terms of the kernel that calls it.
LaunchReport translate(LaunchReport launch, const RegionCall &call) {
  auto rename = [&](std::string_view name) {
    auto found = call.names.find(name);
    return found == call.names.end() ? std::string(name) : found->second;
  };
  for (const std::string &name : std::exchange(launch.statements, {}))
    appendNew(launch.statements, rename(name));
  for (LaunchReport::Store &store : launch.stores) {
    store.name = rename(store.name);
    if (store.parameter)
      store.parameter = call.arguments[*store.parameter].parameter;
    if (!store.parameter && store.reason.empty())
      store.reason = "a later region reads it";
  }
  for (std::string &remark : launch.remarks)
    if (size_t start = remark.find("'p"); start != std::string::npos) {
      size_t length = remark.find('\'', start + 1) + 1 - start;
      remark.replace(start, length, rename(remark.substr(start, length)));
    }
  return launch;
}

} // namespace

Report reportLaunches(const Program &program, const Problem &problem, const Gpu &gpu,
                      const std::string &schedule) {
  Partition partition(program, problem);
  std::span<const ::isaac::Region> regions = partition.regions();
  std::optional<std::vector<std::string>> schedules =
      schedule.empty() ? std::vector<std::string>(regions.size()) : partition.split(schedule);
  if (!schedules || !partition.isCut())
    return reportWhole(program, problem, gpu, schedule);

  std::vector<Report> reports(regions.size());
  std::vector<Plan> plans(regions.size());
  forEachInParallel(regions.size(), [&](size_t number) {
    std::string &own = (*schedules)[number];
    reports[number] = reportWhole(regions[number].program, regions[number].problem, gpu, own);
    own = reports[number].schedule;
    plans[number].workspaceBytes = reports[number].workspaceBytes;
  });
  Report report{partition.join(*schedules), {}, partition.link(plans).workspaceBytes};
  for (const RegionCall &call : partition.calls())
    for (const LaunchReport &launch : reports[call.region].launches)
      report.launches.push_back(translate(launch, call));
  return report;
}

} // namespace isaac
