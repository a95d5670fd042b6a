#include "Transforms/Program/StridedTaps.h"

#include "Transforms/Analysis/Access.h"

#include <numeric>

namespace mlir::isaac {

/// Windows are found by trying every phase and tap.
constexpr int64_t maxStride = 64, maxTaps = 1024, maxOffset = 1 << 20;

std::optional<StridedTaps> StridedTaps::match(IndexAnalysis &analysis, arith::CmpIOp comparison) {
  if (!llvm::is_contained({arith::CmpIPredicate::eq, arith::CmpIPredicate::ne},
                          comparison.getPredicate()) ||
      !comparison.getLhs().getType().isInteger(64))
    return std::nullopt;
  LinearForm difference =
      analysis.getForm(comparison.getLhs()).add(analysis.getForm(comparison.getRhs()), -1);

  // Modulo the stride, a remainder is its dividend and a multiple of the stride is nothing.
  StridedTaps found;
  LinearForm sum{{}, difference.constant};
  for (auto [atom, factor] : difference.terms) {
    Operation *op = atom.getDefiningOp();
    if (!isa_and_nonnull<FloorDivOp, FloorModOp>(op)) {
      sum.add(atom, factor);
      continue;
    }
    int64_t divisor = matchInteger(op->getOperand(1)).value_or(0);
    if (divisor < 2 || divisor > maxStride || (found.stride && found.stride != divisor) ||
        factor < -maxStride || factor > maxStride ||
        (isa<FloorDivOp>(op) && factor % divisor != 0) ||
        !analysis.getRange(op->getOperand(0)).isWithin(llvm::minIntN(56), llvm::maxIntN(56)))
      return std::nullopt;
    found.stride = divisor;
    if (isa<FloorModOp>(op))
      sum.add(analysis.getForm(op->getOperand(0)), factor);
  }

  for (Value atom : sum.terms.keys()) {
    Value &role = atom.getParentBlock() == comparison->getBlock() ? found.tap : found.pixel;
    if (!isWalker(atom) || std::exchange(role, atom))
      return std::nullopt;
  }
  int64_t sign = sum.terms.lookup(found.pixel);
  if (found.tap)
    found.taps = analysis.getRange(getIndexExtent(found.tap)).max;
  auto isSmall = [](int64_t n) { return Interval{n, n}.isWithin(-maxOffset, maxOffset); };
  if (!found.stride || (sign != 1 && sign != -1) || found.taps < 1 || found.taps > maxTaps ||
      !isSmall(sum.constant) || !isSmall(sum.terms.lookup(found.tap)))
    return std::nullopt;
  found.dilation = sign * sum.terms.lookup(found.tap);
  found.offset = sign * sum.constant;
  return found;
}

Window StridedTaps::findWindow(bool isShared) const {
  // Each tap has one phase, in which it reads so far from the quotient.
  auto locate = [&](int64_t shift, int64_t number) {
    int64_t sum = dilation * number + offset - shift;
    return std::pair(llvm::mod(-sum, stride), llvm::divideCeilSigned(sum, stride));
  };
  auto fit = [&](int64_t shift, int64_t slide) {
    auto places = llvm::map_to_vector(llvm::seq(taps), [&](int64_t number) {
      auto [phase, distance] = locate(shift, number);
      return distance - slide * phase;
    });
    auto [first, last] = std::ranges::minmax(places);
    int64_t step = 0;
    for (int64_t place : places)
      step = std::gcd(step, place - first);
    step = std::max<int64_t>(step, 1);
    return Window{shift, first, slide, step, (last - first) / step + 1};
  };

  SmallVector<Window> windows{fit(0, 0)};
  if (isShared)
    return windows.front();
  // A slide keeps the phases out of one tile. A shift adds a quotient and misaligns the writes.
  for (int64_t slide : {int64_t(1), (1 + dilation) / 2, (1 - dilation) / 2})
    if (stride == 2)
      windows.push_back(fit(0, slide));
  for (int64_t shift = 1; shift < stride; ++shift)
    windows.push_back(fit(shift, 0));
  return *std::ranges::min_element(windows, {}, &Window::taps);
}

void respellShiftsAndMasks(KernelOp kernel) {
  kernel.walk([](Operation *op) {
    if (!isa<arith::AndIOp, arith::ShRSIOp>(op) || !isa<ReduceOp>(op->getParentOp()))
      return;
    int64_t bits = matchInteger(op->getOperand(1)).value_or(0);
    if (bits < 1 || bits >= maxStride)
      return;
    bool isMask = isa<arith::AndIOp>(op);
    uint64_t divisor = isMask ? bits + 1 : uint64_t(1) << bits;
    LinearForm sum = IndexAnalysis().getForm(op->getOperand(0));
    if (!llvm::isPowerOf2_64(divisor) || divisor > maxStride || sum.terms.size() != 2 ||
        !llvm::all_of(sum.terms.keys(), isWalker))
      return;
    IRRewriter rewriter(op);
    Value stride = arith::ConstantIntOp::create(rewriter, op->getLoc(), int64_t(divisor), 64);
    if (isMask)
      rewriter.replaceOpWithNewOp<FloorModOp>(op, op->getOperand(0), stride);
    else
      rewriter.replaceOpWithNewOp<FloorDivOp>(op, op->getOperand(0), stride);
  });
}

} // namespace mlir::isaac
