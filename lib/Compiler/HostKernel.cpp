#include "Compiler/HostKernel.h"

#include "Compiler/LargeStack.h"
#include "Compiler/Session.h"
#include "Conversion/ToLoops/ToLoops.h"
#include "Support/Parallel.h"
#include "Target/HostCode.h"
#include "dialect/Contains.h"
#include "dialect/TileOps.h"
#include "isaac/Error.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Threading.h"

#include <atomic>
#include <chrono>
#include <csetjmp>
#include <thread>

namespace isaac {
namespace {

namespace loops = mlir::isaac::loops;

using Memory = std::unique_ptr<void, llvm::FreeDeleter>;

/// The system maps a page only when it is touched, so a sample pays for only its part of a table.
Memory allocateZeroed(double bytes) {
  constexpr double addressSpace = 0x1p48;
  Memory memory(bytes < addressSpace ? std::calloc(size_t(bytes) + 1, 1) : nullptr);
  if (!memory)
    throw Error(llvm::formatv("the cpu device can't allocate {0:F0} bytes", bytes).str());
  return memory;
}

/// Covers 0 up to `count` in pieces. Threads start only once the work has proved worth them, and
/// end with it, so that the process may fork.
void forEachPiece(int64_t count, llvm::function_ref<void(int64_t, int64_t)> body) {
  constexpr int64_t piecesPerCore = 16;
  constexpr std::chrono::microseconds worthThreads(100);
  int64_t cores = llvm::hardware_concurrency().compute_thread_count();
  int64_t size = std::max<int64_t>(1, count / (cores * piecesPerCore));
  std::atomic<int64_t> next = 0;
  auto runPiece = [&] {
    int64_t begin = next.fetch_add(size);
    if (begin < count)
      body(begin, std::min(begin + size, count));
    return begin + size < count;
  };
  auto runRest = [&] {
    while (runPiece()) {
    }
  };

  auto deadline = std::chrono::steady_clock::now() + worthThreads;
  while (std::chrono::steady_clock::now() < deadline)
    if (!runPiece())
      return;
  std::vector<std::jthread> helpers;
  try {
    while (std::ssize(helpers) + 1 < std::min(cores, count))
      helpers.emplace_back(runRest);
  } catch (const std::system_error &) { // NOLINT(bugprone-empty-catch): fewer threads will do.
  }
  runRest();
}

/// Where a thread goes once its call is stopped. Compiled code owns nothing, so it is simply left.
struct Escape {
  std::jmp_buf place;
  const std::atomic<bool> &isStopped;
};
thread_local Escape *escape = nullptr;

// NOLINTBEGIN(modernize-avoid-setjmp-longjmp): no exception can pass through compiled code.
[[noreturn]] void abandon() { std::longjmp(escape->place, 1); }

void runUntilStopped(const std::atomic<bool> &isStopped, llvm::function_ref<void()> code) {
  Escape own = {.isStopped = isStopped};
  escape = &own;
  if (setjmp(own.place) == 0 && !isStopped)
    code();
  escape = nullptr;
}
// NOLINTEND(modernize-avoid-setjmp-longjmp)

void abandonIfStopped() {
  if (escape && escape->isStopped)
    abandon();
}

int64_t claimRow(int32_t *cell) {
  std::atomic_ref state(*cell);
  if (int32_t found = loops::Empty; state.compare_exchange_strong(found, loops::Claimed))
    return 1;
  // It polls, since a thread that is stopped never publishes its row.
  constexpr std::chrono::microseconds longestPause(1000);
  for (std::chrono::microseconds pause(1); state == loops::Claimed;
       pause = std::min(2 * pause, longestPause)) {
    abandonIfStopped();
    std::this_thread::sleep_for(pause);
  }
  return 0;
}

void publishRow(int32_t *cell) { std::atomic_ref(*cell).store(loops::Filled); }

/// A quicksort whose long parts go to all cores. No two entries may be equal.
void sortInParts(std::span<loops::Entry> entries, const Escape *caller) {
  constexpr size_t shortPart = 1 << 17, sampled = 63;
  if (entries.size() <= shortPart)
    return llvm::sort(entries);
  for (std::vector parts = {entries}; !parts.empty();) {
    std::vector<std::span<loops::Entry>> halves(2 * parts.size());
    forEachInParallel(parts.size(), [&](size_t number) {
      std::span<loops::Entry> part = parts[number];
      if (caller && caller->isStopped)
        return;
      if (part.size() <= shortPart)
        return llvm::sort(part);
      std::array<loops::Entry, sampled> sample;
      for (auto [i, entry] : llvm::enumerate(sample))
        entry = part[i * (part.size() / sampled)];
      llvm::sort(sample);
      auto high = std::ranges::partition(
          part, [pivot = sample[sampled / 2]](loops::Entry entry) { return entry < pivot; });
      halves[2 * number] = part.first(part.size() - high.size());
      halves[2 * number + 1] = high;
    });
    std::erase_if(halves, [](std::span<loops::Entry> half) { return half.empty(); });
    parts = std::move(halves);
  }
}

void sortEntries(loops::Entry *entries, int64_t count) {
  sortInParts({entries, size_t(count)}, escape);
  abandonIfStopped();
}

struct WrittenTensor {
  unsigned parameter;
  std::vector<Expr> shape;
  size_t elementBytes;
  loops::Compute *compute;
  loops::Assign *assign;
  loops::ListPoints *listPoints;

  int64_t countElements(std::span<const int64_t> symbols) const {
    Expr count = Expr::constant(1);
    for (const Expr &extent : shape) {
      if (extent.evaluate(symbols) == 0)
        return 0;
      count = count * extent;
    }
    return count.evaluate(symbols);
  }
};

struct CompiledKernel {
  std::unique_ptr<HostCode> code;
  std::vector<WrittenTensor> written;
  std::vector<std::string> checkMessages;
  size_t tableCount = 0;
};

/// One call, past its checks and with its tables.
class Call {
public:
  Call(const CompiledKernel &kernel, const HostKernel::Arguments &arguments)
      : frame{arguments.parameters.data(),
              arguments.symbols.data(),
              nullptr,
              claimRow,
              publishRow,
              sortEntries,
              abandon,
              false} {
    std::vector<double> sizes(kernel.tableCount);
    int64_t broken = kernel.code->find<loops::Prepare>(loops::prepareName)(&frame, sizes.data());
    if (broken >= 0)
      throw ArgumentError(kernel.checkMessages[broken]);
    for (double bytes : sizes)
      addresses.push_back(tables.emplace_back(allocateZeroed(bytes)).get());
    frame.tables = addresses.data();
  }

  void run(loops::Compute *function, int64_t count, void *values,
           const int64_t *positions = nullptr) const {
    forEachPiece(count, [&](int64_t begin, int64_t end) {
      runUntilStopped(frame.isStopped, [&] { function(&frame, begin, end, values, positions); });
    });
    if (frame.isStopped)
      throw HostKernel::Stopped();
  }

  void stop() { frame.isStopped = true; }

  void checkIndices(const CompiledKernel &kernel) const {
    auto *findFault = kernel.code->find<loops::FindFault>(loops::findFaultName);
    if (findFault && findFault(&frame) != 0)
      throw ArgumentError("a 'checked' index is out of bounds");
  }

  /// The positions that a scatter changes, if they are fewer than the tensor's `elements`.
  std::optional<std::vector<int64_t>> findChanges(const WrittenTensor &tensor,
                                                  int64_t elements) const {
    int64_t points = tensor.listPoints ? tensor.listPoints(&frame, nullptr) : elements;
    if (points < 0 || points >= elements)
      return std::nullopt;
    std::vector<int64_t> positions(points + 1);
    positions.resize(tensor.listPoints(&frame, positions.data()));
    std::ranges::sort(positions);
    positions.erase(llvm::unique(positions), positions.end());
    return positions;
  }

private:
  loops::Frame frame;
  std::vector<Memory> tables;
  std::vector<void *> addresses;
};

} // namespace

struct HostKernel::State : CompiledKernel {};

HostKernel::HostKernel(const Program &program, const Problem &problem)
    : state(std::make_unique<State>()) {
  onLargeStack([&] {
    Session session(program, problem);
    if (mlir::isaac::containsOp<mlir::isaac::LaunchOp>(session.module()) ||
        mlir::isaac::containsOp<mlir::isaac::GridOp>(session.module()))
      throw CompileError(
          program.fileName +
          " has been scheduled for a GPU, so the cpu device can neither run nor check it");
    session.run("convert-isaac-to-loops");
    mlir::ModuleOp module = session.module();
    for (llvm::StringRef message :
         module->getAttrOfType<mlir::ArrayAttr>(loops::checksAttributeName)
             .getAsValueRange<mlir::StringAttr>())
      state->checkMessages.push_back(message.str());
    state->tableCount =
        module->getAttrOfType<mlir::IntegerAttr>(loops::tablesAttributeName).getInt();
    session.check(loops::lowerToLlvm(module));
    state->code = HostCode::compile(module);
    session.check(mlir::success(state->code != nullptr));
  });

  const Signature &signature = program.signature;
  for (auto [number, parameter] : llvm::enumerate(signature.parameters)) {
    if (!parameter.isWritten())
      continue;
    ElementType type = parameter.typeVariable
                           ? problem.types.at(signature.typeVariables[*parameter.typeVariable])
                           : parameter.type;
    state->written.push_back({unsigned(number), parameter.shape, bytesOf(type),
                              state->code->find<loops::Compute>(loops::computeName(number)),
                              state->code->find<loops::Assign>(loops::assignName(number)),
                              state->code->find<loops::ListPoints>(loops::pointsName(number))});
  }
  // An inout that is left as it is may have no assignment.
  std::erase_if(state->written, [](const WrittenTensor &tensor) { return !tensor.compute; });
}

HostKernel::HostKernel(HostKernel &&) noexcept = default;
HostKernel &HostKernel::operator=(HostKernel &&) noexcept = default;
HostKernel::~HostKernel() = default;

void HostKernel::run(const Arguments &arguments) const {
  Call call(*state, arguments);
  call.checkIndices(*state);
  // No argument changes until every new value is known.
  struct Update {
    int64_t count;
    /// Empty where they are all the tensor's.
    std::vector<int64_t> positions;
    Memory values;

    const int64_t *getPositions() const { return positions.empty() ? nullptr : positions.data(); }
  };
  std::vector<Update> updates;
  for (const WrittenTensor &tensor : state->written) {
    Update &update = updates.emplace_back(tensor.countElements(arguments.symbols));
    if (auto changes = call.findChanges(tensor, update.count))
      update = {std::ssize(*changes), std::move(*changes)};
    update.values = allocateZeroed(double(update.count) * double(tensor.elementBytes));
    call.run(tensor.compute, update.count, update.values.get(), update.getPositions());
  }
  for (auto [tensor, update] : llvm::zip_equal(state->written, updates))
    call.run(tensor.assign, update.count, update.values.get(), update.getPositions());
}

void HostKernel::sample(const Arguments &arguments, unsigned parameter,
                        std::span<const int64_t> positions, void *values,
                        const std::stop_token &stop) const {
  auto tensor = std::ranges::find(state->written, parameter, &WrittenTensor::parameter);
  if (tensor == state->written.end())
    throw ArgumentError("the kernel doesn't write parameter " + std::to_string(parameter));
  int64_t count = tensor->countElements(arguments.symbols);
  if (llvm::any_of(positions, [&](int64_t position) { return position < 0 || position >= count; }))
    throw ArgumentError("a sampled position lies outside its tensor");
  Call call(*state, arguments);
  std::stop_callback onStop(stop, [&] { call.stop(); });
  call.run(tensor->compute, std::ssize(positions), values, positions.data());
}

} // namespace isaac
