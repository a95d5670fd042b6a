#include "Compiler/HostKernel.h"

#include "Compiler/LargeStack.h"
#include "Compiler/Session.h"
#include "Conversion/ToLoops/ToLoops.h"
#include "Target/HostCode.h"
#include "isaac/Error.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Threading.h"

#include <atomic>
#include <chrono>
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

struct WrittenTensor {
  unsigned parameter;
  std::vector<Expr> shape;
  size_t elementBytes;
  loops::Compute *compute;
  loops::Assign *assign;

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
      : frame{arguments.parameters.data(), arguments.symbols.data(), nullptr} {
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
      function(&frame, begin, end, values, positions);
    });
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
                              state->code->find<loops::Assign>(loops::assignName(number))});
  }
  // An inout that is left as it is may have no assignment.
  std::erase_if(state->written, [](const WrittenTensor &tensor) { return !tensor.compute; });
}

HostKernel::HostKernel(HostKernel &&) noexcept = default;
HostKernel &HostKernel::operator=(HostKernel &&) noexcept = default;
HostKernel::~HostKernel() = default;

void HostKernel::run(const Arguments &arguments) const {
  Call call(*state, arguments);
  // No argument changes until every new value is known.
  std::vector<Memory> values;
  for (const WrittenTensor &tensor : state->written) {
    int64_t count = tensor.countElements(arguments.symbols);
    values.push_back(allocateZeroed(double(count) * double(tensor.elementBytes)));
    call.run(tensor.compute, count, values.back().get());
  }
  for (auto [tensor, memory] : llvm::zip_equal(state->written, values))
    call.run(tensor.assign, tensor.countElements(arguments.symbols), memory.get());
}

void HostKernel::sample(const Arguments &arguments, unsigned parameter,
                        std::span<const int64_t> positions, void *values) const {
  auto tensor = std::ranges::find(state->written, parameter, &WrittenTensor::parameter);
  if (tensor == state->written.end())
    throw ArgumentError("the kernel doesn't write parameter " + std::to_string(parameter));
  int64_t count = tensor->countElements(arguments.symbols);
  if (llvm::any_of(positions, [&](int64_t position) { return position < 0 || position >= count; }))
    throw ArgumentError("a sampled position lies outside its tensor");
  Call(*state, arguments).run(tensor->compute, std::ssize(positions), values, positions.data());
}

} // namespace isaac
