#include "Tuner/Reference.h"

#include "Tuner/Stopwatch.h"
#include "isaac/Buffer.h"

#include <algorithm>
#include <cmath>
#include <sstream>

using namespace isaac;
using namespace isaac::driver;
using Number = std::complex<double>;

constexpr size_t firstSampleSize = 8;
constexpr size_t sampleGrowth = 4;
constexpr size_t maxPoisonedPositions = 8;
/// One element may be this many times further off than the whole may.
constexpr double worstElementFactor = 4;

static Number numberAt(ElementType type, const void *element) {
  return std::visit([](auto value) { return Number(value); }, loadElement(type, element));
}

static std::vector<Number> numbersAt(const TensorView &view, std::span<const int64_t> positions) {
  std::vector<Number> numbers;
  numbers.reserve(positions.size());
  for (int64_t position : positions)
    numbers.push_back(numberAt(view.type, static_cast<const std::byte *>(view.data) +
                                              byteOffsetOf(view, position)));
  return numbers;
}

Reference::Reference(const Program &program, const Binding &binding, Context &context,
                     size_t wanted, double seconds, std::stop_token stop)
    : binding(binding),
      kernel(std::in_place, program, program.isRegion ? Problem() : exactProblem(binding)),
      stop(std::move(stop)) {
  Stopwatch stopwatch;
  {
    RelaxedCapture relaxed(context.driver);
    Queue entered(context, CU_STREAM_PER_THREAD);
    std::shared_ptr<CUstream_st> stream = context.createStream();
    Queue queue(context, stream.get());
    Mirror mirror(binding, [&](unsigned i) { return binding.isRead(i); });
    inputs = allocate(mirror.bytes(), {MemoryKind::Host});
    for (const Mirror::Piece &piece : mirror.pieces())
      queue.copy(static_cast<std::byte *>(inputs.get()) + piece.offset, piece.original,
                 piece.bytes);
    queue.synchronize();
    addresses = mirror.addressesIn(inputs.get());
  }

  for (size_t size = firstSampleSize;; size *= sampleGrowth) {
    Stopwatch round;
    try {
      sampleResults(std::min(size, wanted));
    } catch (const HostKernel::Stopped &) {
      if (size == firstSampleSize)
        throw;
      break;
    }
    if (size >= wanted || stopwatch.seconds() + (sampleGrowth * round.seconds()) > seconds)
      break;
  }
}

Reference::Reference(const Binding &binding, std::vector<HostTensor> results, size_t wanted)
    : binding(binding), given(std::move(results)) {
  sampleResults(wanted);
}

void Reference::sampleResults(size_t size) {
  for (unsigned i = 0; i < binding.size(); ++i) {
    if (!binding.hasElements(i) || !binding.signature.parameters[i].isWritten())
      continue;
    std::vector<int64_t> positions = samplePositions(binding.slots[i].view->extents(), size);
    if (positions != samples[i].positions)
      samples[i] = {positions, compute(i, positions)};
  }
}

std::vector<Number> Reference::compute(unsigned parameter,
                                       std::span<const int64_t> positions) const {
  if (!kernel)
    return numbersAt(std::ranges::find(given, parameter, &HostTensor::parameter)->view, positions);
  ElementType type = binding.slots[parameter].view->type;
  std::vector<Number> values(positions.size());
  if (positions.empty())
    return values;
  std::vector<Number> elements(positions.size()); // Room for the widest type.
  kernel->sample({{addresses.data(), binding.size()}, binding.symbols()}, parameter, positions,
                 elements.data(), stop);
  for (size_t i = 0; i < positions.size(); ++i)
    values[i] =
        numberAt(type, reinterpret_cast<const std::byte *>(elements.data()) + (i * bytesOf(type)));
  return values;
}

static double toleranceOf(ElementType type) {
  switch (type) {
  case ElementType::F8E4M3:
  case ElementType::F8E5M2:
    return 6e-2;
  case ElementType::BF16:
    return 8e-3;
  case ElementType::F16:
    return 1e-3;
  case ElementType::F32:
  case ElementType::C64:
    return 2e-5;
  case ElementType::F64:
  case ElementType::C128:
    return 1e-11;
  default:
    return 0;
  }
}

double Reference::toleranceFor(ElementType type) const {
  // A kernel on narrow inputs often casts its intermediates to their type, and a value that is near
  // a tie may round either way.
  double tolerance = toleranceOf(type);
  for (unsigned i = 0; i < binding.size(); ++i)
    if (const TensorView *view = binding.slots[i].view)
      tolerance = std::max(tolerance,
                           std::min(toleranceOf(view->type), toleranceOf(ElementType::BF16)) / 2);
  return tolerance;
}

static std::vector<int64_t> findPoison(const TensorView &view) {
  size_t bytes = bytesOf(view.type);
  int64_t rowLength = view.rank == 0 ? 1 : view.shape[view.rank - 1];
  int64_t step = view.rank == 0 ? 0 : view.strides[view.rank - 1] * static_cast<int64_t>(bytes);
  std::vector<int64_t> positions;
  for (int64_t row = 0, size = view.size(); row < size; row += rowLength) {
    const uint8_t *first = static_cast<const uint8_t *>(view.data) + byteOffsetOf(view, row);
    for (int64_t i = 0; i < rowLength; ++i) {
      const uint8_t *element = first + (i * step);
      if (*element != Bench::poison || !std::all_of(element, element + bytes, [](uint8_t byte) {
            return byte == Bench::poison;
          }))
        continue;
      positions.push_back(row + i);
      if (positions.size() == maxPoisonedPositions)
        return positions;
    }
  }
  return positions;
}

namespace {

/// Gathers the differences between results and their references.
struct Differences {
  double squaredError = 0;
  double squaredReference = 0;
  double largestReference = 0;
  double largestError = 0;
  size_t unequal = 0;
  size_t worst = 0;

  Differences(std::span<const Number> actual, std::span<const Number> expected) {
    auto same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
    for (Number value : expected)
      if (std::isfinite(std::abs(value)))
        largestReference = std::max(largestReference, std::abs(value));
    // Scaled, so that the squares neither overflow nor vanish.
    double scale = largestReference > 0 ? largestReference : 1;
    for (size_t i = 0; i < actual.size(); ++i) {
      if (std::isfinite(std::abs(expected[i])))
        squaredReference += std::norm(expected[i] / scale);
      if (same(actual[i].real(), expected[i].real()) && same(actual[i].imag(), expected[i].imag()))
        continue;
      double error = std::abs(actual[i] - expected[i]) / scale;
      error = std::isnan(error) ? INFINITY : error;
      ++unequal;
      squaredError += error * error;
      if (error > largestError) {
        largestError = error;
        worst = i;
      }
    }
  }

  double relativeError() const { return std::sqrt(squaredError / std::max(squaredReference, 1.0)); }
};

} // namespace

static std::string describeElement(const TensorView &view, int64_t position, Number actual,
                                   Number expected) {
  std::vector<int64_t> index(view.rank);
  for (unsigned i = view.rank; i-- > 0; position /= view.shape[i])
    index[i] = position % view.shape[i];
  std::ostringstream text;
  text.precision(9);
  text << formatShape(index) << " is ";
  if (isComplex(view.type))
    text << actual << ", but the reference gives " << expected;
  else
    text << actual.real() << ", but the reference gives " << expected.real();
  return text.str();
}

CheckResult Reference::compare(std::span<const HostTensor> results, double slack) const {
  CheckResult verdict;
  for (const auto &[parameter, memory, view] : results) {
    auto [positions, expected] = samples.at(parameter);
    verdict.compared += static_cast<int64_t>(positions.size());
    verdict.elements += view.size();
    if (static_cast<int64_t>(positions.size()) < view.size()) {
      std::vector<int64_t> poisoned = findPoison(view);
      std::ranges::copy(poisoned, std::back_inserter(positions));
      std::ranges::copy(compute(parameter, poisoned), std::back_inserter(expected));
    }
    std::vector<Number> actual = numbersAt(view, positions);

    Differences differences(actual, expected);
    double tolerance = slack * toleranceFor(view.type);
    bool passed = false;
    if (isFloat(view.type) || isComplex(view.type)) {
      verdict.relativeError = std::max(verdict.relativeError, differences.relativeError());
      passed = differences.relativeError() <= tolerance &&
               differences.largestError <= worstElementFactor * tolerance;
    } else {
      // An integer that comes from floats, as an argmax does, may differ at a near tie.
      passed = static_cast<double>(differences.unequal) <=
               tolerance * static_cast<double>(actual.size());
    }
    if (!passed && verdict.passed) {
      size_t worst = differences.worst;
      verdict.passed = false;
      verdict.message = binding.signature.parameters[parameter].name +
                        describeElement(view, positions[worst], actual[worst], expected[worst]);
    }
  }
  return verdict;
}
