#include "Search/Workload.h"

#include "Transforms/Analysis/LooseRows.h"
#include "Transforms/Launch/Staging.h"
#include "dialect/IndexedOps.h"

#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/Contraction.h"
#include "Transforms/Analysis/Filter.h"
#include "Transforms/Analysis/Gather.h"
#include "Transforms/Analysis/Maps.h"
#include "Transforms/Analysis/MatrixInstruction.h"
#include "Transforms/Analysis/Scalars.h"
#include "Transforms/Analysis/TmaAccess.h"
#include "Transforms/Analysis/UnalignedRows.h"
#include "Transforms/Analysis/Weight.h"
#include "llvm/ADT/SetVector.h"

#include <numeric>

namespace mlir::isaac {

double countAlong(SourceSet axes, ArrayRef<int64_t> shape) {
  double count = 1;
  for (; axes; axes &= axes - 1)
    count *= double(shape[llvm::countr_zero(axes)]);
  return count;
}

SourceSet toSet(ArrayRef<int64_t> axes) {
  SourceSet set = 0;
  for (int64_t axis : axes)
    set |= SourceSet(1) << axis;
  return set;
}

Sizes Workload::getPatch(const Side &side, const Choice &choice) const {
  Sizes patch = choice.sizes;
  for (auto [pixels, taps] : side.windows)
    patch[pixels] = getWindowSpan(patch[pixels], std::min(patch[pixels], extents[pixels]),
                                  std::exchange(patch[taps], 1) - 1);
  return patch;
}

double Workload::countPatch(const Side &side, const Choice &choice) const {
  return countAlong(toSet(side.axes) | toSet(product->depth), getPatch(side, choice));
}

double Workload::countTiles(SourceSet axes, ArrayRef<int64_t> shape) const {
  double count = 1;
  for (; axes; axes &= axes - 1)
    count *= double(
        llvm::divideCeilSigned(extents[llvm::countr_zero(axes)], shape[llvm::countr_zero(axes)]));
  return count;
}

bool Workload::isShallow() const {
  return product->depth.size() > 1 &&
         2 * extents[product->depth.front()] <= getInstructionDepth(product->operandType);
}

bool Workload::givesOperand(const Stream &stream, const Side &side) const {
  return stream.contiguous >= 0 && !(isShallow() && stream.contiguous == product->depth.front()) &&
         llvm::none_of(stream.dimensions, [&](SourceSet walkers) {
           return contains(walkers, stream.contiguous) && (walkers & toSet(side.axes)) &&
                  (walkers & toSet(product->depth));
         });
}

bool Workload::isReady(const Product &owner, const Side &side) const {
  return side.isPlain && llvm::all_of(side.streams, [&](size_t number) {
           const Stream &stream = streams[number];
           return stream.suitsTma && givesOperand(stream, side) &&
                  (stream.contiguous == owner.depth.front() ||
                   (stream.contiguous == side.axes.front() &&
                    owner.operandType.getIntOrFloatBitWidth() == 16));
         });
}

bool Workload::isCopiedByTma(const Product &owner, const Side &side, bool wgmma) const {
  return wgmma
             ? isReady(owner, side)
             : llvm::all_of(side.streams, [&](size_t number) { return streams[number].suitsTma; });
}

double Workload::countAccumulators() const {
  const Loop &loop = loops[product->loop];
  bool flushes = product->flush && countAlong(loop.ownAxes, extents) > double(product->flush);
  return double(loop.resultWords * (flushes ? 2 : 1));
}

double Workload::getBytes() const {
  double bytes = 0;
  for (const Stream &stream : streams)
    bytes += stream.isRepeat ? 0 : stream.bytes;
  return bytes;
}

double Workload::getBytes(const Side &side) const {
  double bytes = 0;
  for (size_t number : side.streams)
    bytes += streams[number].bytes;
  return bytes;
}

namespace {

/// Roughly the instructions of an op. Index arithmetic mostly folds into addresses.
double countInstructions(Operation *op) {
  if (op->getNumResults() != 1 || op->getNumRegions() ||
      isa<ReadOp, ProductOp, arith::ConstantOp, arith::BitcastOp, arith::TruncIOp, arith::ShRUIOp>(
          op))
    return 0;
  Type type = op->getResult(0).getType();
  double width = type.isF64() ? 2 : 1;
  if (auto builtin = dyn_cast<BuiltinOp>(op))
    return builtin.getApproximate()                                 ? 9
           : builtin.getFunction() > Builtin::Sigmoid               ? 2
           : builtin.getFunction() == Builtin::Gelu || type.isF64() ? 25 * width
                                                                    : 10;
  if (isa<WeightOp>(op))
    return type.isF32() ? 4 : 40;
  if (isa<arith::DivFOp>(op))
    return isApproximate(op) ? 2 : 9 * width;
  if (isa<math::ExpOp, math::Exp2Op, math::RsqrtOp>(op) && type.isF32())
    return isApproximate(op) ? 3 : 5;
  if (isa<math::MathDialect>(op->getDialect()) && !isa<math::FmaOp, math::AbsFOp>(op))
    return 20 * width;
  if (isa<FloorDivOp, FloorModOp>(op))
    return 3;
  return type.isInteger(64) && isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op) ? 0 : width;
}

/// Those of its instructions that the special-function unit takes, at an eighth of the rate.
double countFunctions(Operation *op) {
  if (isa<math::TanhOp>(op) ||
      (isa<BuiltinOp>(op) && cast<BuiltinOp>(op).getFunction() <= Builtin::Sigmoid))
    return 2;
  return isa<WeightOp, math::ExpOp, math::Exp2Op, math::RsqrtOp, math::SqrtOp, math::LogOp>(op);
}

int64_t countWords(TypeRange types) {
  return int64_t(types.size()) +
         llvm::count_if(types, [](Type type) { return type.getIntOrFloatBitWidth() > 32; });
}

/// A table stays in the cache or in shared memory, and its loads count as so many instructions.
constexpr double lookUpInstructions = 2.5;
/// Integers become floats at an eighth of the usual rate.
constexpr double conversionInstructions = 8;

/// Whether a bound only ends the last of the parts that a long loop is cut into.
bool endsParts(const IndexBound &bound) {
  auto moving =
      llvm::filter_to_vector(bound.form.terms, [](auto term) { return !isHostValue(term.first); });
  return moving.size() == 1 && (matchScaledIndex(moving[0].first) ||
                                (isWalker(moving[0].first) && std::abs(moving[0].second) > 1));
}

class Surveyor {
public:
  explicit Surveyor(LaunchOp launch) : axes(launch) {
    workload.extents.assign(axes.axes.size(), 1);
    SmallVector<Value> batch;
    for (ReduceOp reduce : launch.getOps<ReduceOp>())
      if (auto product = Contraction::match(reduce); product && getWeight(reduce))
        batch = product->getIndices(product->batch);
    for (auto [index, axis] : axes.axisOf) {
      dependences.addSource(index, axis);
      Interval range = analysis.getRange(getIndexExtent(index));
      workload.dynamicAxes |= SourceSet(range.min != range.max) << axis;
      auto parts = getIndexExtent(index).getDefiningOp<PartsOp>();
      workload.isCold |= bool(parts);
      // The JIT's ranges are at most fourfold. A loop over one counts at its end, as its parts do.
      int64_t usual = parts ? int64_t(parts.getUsual())
                            : std::min(std::max<int64_t>(8192, 4 * range.min), range.max);
      // A matrix fewer in a batch is a tile fewer, so its schedule must also suit the range's
      // start.
      if (range.min != range.max && llvm::is_contained(batch, index))
        usual = std::llround(std::sqrt(double(usual) * double(std::max<int64_t>(range.min, 1))));
      workload.extents[axis] = std::max(workload.extents[axis], usual);
    }
    for (LimitOp limit : launch.getOps<LimitOp>()) {
      int64_t &extent = workload.extents[axes.axisOf.lookup(limit.getIndex())];
      extent = std::clamp<int64_t>(int64_t(limit.getUsual()), 1, extent);
    }
    visit(launch, 0);
    constexpr double fewBytes = 10 << 20;
    workload.isCold &= workload.loops.size() == 2 && workload.loops[1].resultWords >= 4 &&
                       workload.getBytes() < fewBytes;
    workload.findNeighbours(launch);
    if (std::optional<UnalignedRows> rows = UnalignedRows::find(launch, axes, analysis))
      addRealigned(*rows);
  }

  Workload workload;

private:
  /// The elements that a sliding range selects are those of a window.
  static void addSlide(Workload::Stream &stream, const Workload::Loop &loop) {
    if (!loop.slidingAxes || !(stream.axes & loop.ownAxes))
      return;
    int64_t stride = stream.strides[llvm::countr_zero(loop.ownAxes)];
    stream.axes |= loop.slidingAxes;
    for (int64_t axis : getMembers(loop.slidingAxes))
      stream.strides[axis] += loop.slide * stride;
    for (SourceSet &walkers : stream.dimensions)
      walkers |= stride && (walkers & loop.ownAxes) ? loop.slidingAxes : 0;
  }

  void addFilter(ReduceOp reduce, Workload::Loop &loop) {
    SmallVector<IndexBound> bounds = getFilterBounds(analysis, reduce);
    auto isOfIndices = [](const IndexBound &bound) {
      return llvm::all_of(bound.form.terms.keys(), isWalker);
    };
    bool isProduct = hasProduct(reduce);
    if (llvm::all_of(bounds, endsParts))
      return;
    // An index leaves half of a triangle, and a length that is read from memory a little more.
    loop.keptShare = isProduct ? 1 : 0.875;
    for (const IndexBound &bound : isProduct ? ArrayRef(bounds) : ArrayRef<IndexBound>()) {
      // The parts of a loop are as long together as the whole of it.
      SourceSet moving =
          dependences.get(llvm::filter_to_vector(bound.form.terms.keys(), [&](Value atom) {
            return isOfIndices(bound) || !isWalker(atom);
          }));
      if (!moving || endsParts(bound))
        continue;
      loop.keptShare *= isOfIndices(bound) ? 0.5 : bound.isUpper ? 0.7 : 0.4;
      loop.movingAxes |= moving, loop.isUneven = true;
      loop.isFromMemory |= !isOfIndices(bound);
    }
    const IndexBound *lower = llvm::find_if_not(bounds, std::mem_fn(&IndexBound::isUpper));
    const IndexBound *upper = llvm::find_if(bounds, std::mem_fn(&IndexBound::isUpper));
    if (lower == bounds.end() || upper == bounds.end())
      return;

    int64_t axis = llvm::countr_zero(loop.ownAxes), &extent = workload.extents[axis];
    SourceSet sliding = dependences.get(llvm::to_vector(lower->form.terms.keys()));
    LinearForm width = LinearForm(upper->form).add(lower->form, -1);
    // Ranges that are read from memory are taken to share out the extent, as a sparse matrix's do.
    auto share = int64_t(std::ceil(double(extent) / countAlong(sliding, workload.extents)));
    bool areSegments =
        !isOfIndices(*lower) && llvm::none_of(reduce.getOps<ReadOp>(), [&](ReadOp read) {
          SourceSet set = dependences.get(read.getSubscripts());
          return (set & sliding) && (set & loop.ownAxes);
        });
    if (!sliding || (!width.isConstant() && !areSegments))
      return;
    int64_t kept = std::clamp<int64_t>(
        width.isConstant() ? width.constant + upper->slack - lower->slack : share, 1, extent);
    if (isProduct) {
      if (width.isConstant())
        loop.keptShare = double(kept) / double(extent), loop.isUneven = false;
      else if (llvm::none_of(bounds, isOfIndices))
        loop.keptShare = std::min(double(kept + 64) / double(extent), 1.0);
    } else if (llvm::count(llvm::make_second_range(axes.axisOf), axis) == 1) {
      loop.keptShare = 1, loop.slidingAxes = sliding, loop.slide = share;
      extent = kept;
      workload.dynamicAxes |= loop.ownAxes;
    }
  }

  bool isTable(Operation *op) {
    std::optional<Access> access = Access::of(op);
    std::optional<Gather> gather = access ? Gather::match(analysis, *access) : std::nullopt;
    return gather && gather->isTable;
  }

  /// An operand that is decoded takes few instructions, whatever its subscripts and shifts look
  /// like. TMA stages the boxes around its reads.
  void describeDecoding(Workload::Side &side, ArrayRef<Value> factors) {
    constexpr double pairInstructions = 1.6, opInstructions = 0.2;
    double work = 0;
    Dependences onData;
    for (auto [op, number] : streamOf)
      if (llvm::is_contained(side.streams, number)) {
        Workload::Stream &stream = workload.streams[number];
        stream.suitsTma |= !stream.shares.empty();
        // What a whole group shares is computed once for it.
        if (op->getResult(0).getType().isInteger() &&
            llvm::none_of(side.streams, [&](size_t other) {
              return workload.streams[other].bytes > 8 * stream.bytes;
            }))
          onData.addSource(op->getResult(0), 0);
      }
    SetVector<Value> slice(factors.begin(), factors.end());
    for (size_t next = 0; next < slice.size(); ++next)
      if (Operation *op = slice[next].getDefiningOp();
          op && !streamOf.contains(op) && onData.get(slice[next])) {
        work += isTable(op) ? lookUpInstructions : opInstructions * countInstructions(op);
        slice.insert_range(op->getOperands());
      }
    side.isDecoded =
        work > 0 && !side.isFed && factors.size() == 1 && factors[0].getType().isFloat();
    if (side.isDecoded)
      side.work = pairInstructions + work;
    // A row's one scale is loaded before the loop, and those among a block's codes come in their
    // box.
    llvm::erase_if(side.streams, [&, all = side.streams](size_t number) {
      const Workload::Stream &stream = workload.streams[number];
      if (side.isDecoded && !(stream.axes & workload.loops[stream.loop].ownAxes))
        return true;
      return !workload.streams[number].shares.empty() && llvm::any_of(all, [&](size_t other) {
        return memories[other] == memories[number] &&
               workload.streams[other].bytes > 8 * workload.streams[number].bytes;
      });
    });
  }

  /// A read that is masked by a filter such as `j <= i` fetches a triangle.
  double getReadShare(const Access &access, SourceSet walked) {
    auto reduce = dyn_cast<ReduceOp>(access.op->getParentOp());
    SmallVector<IndexBound> bounds =
        reduce && access.mask ? getFilterBounds(analysis, reduce) : SmallVector<IndexBound>();
    if (bounds.size() != 1 || bounds[0].form.terms.size() != 1 ||
        !isWalker(bounds[0].form.terms.front().first) || endsParts(bounds[0]))
      return 1;
    SourceSet corner =
        dependences.get(ValueRange{bounds[0].form.terms.front().first, reduce.getIndices()[0]});
    return (walked & corner) == corner && dependences.get(access.mask) == corner ? 0.5 : 1;
  }

  void addStream(const Access &access, size_t loop) {
    Workload::Stream stream{access.isWrite(), access.getElementBytes(),
                            dependences.get(access.subscripts), Sizes(workload.getRank())};
    for (auto [index, stride] : access.estimateAddress(analysis).terms) {
      if (!axes.axisOf.contains(index))
        continue;
      int64_t axis = axes.axisOf[index];
      stream.strides[axis] = std::abs(stride);
      stream.backwardAxes |= SourceSet(stride < 0) << axis;
      if (stride == 1 &&
          (stream.contiguous < 0 || workload.extents[axis] > workload.extents[stream.contiguous])) {
        stream.contiguous = axis;
        stream.width = access.estimateVectorWidth(analysis, index);
      }
    }
    for (Value subscript : access.subscripts)
      if (SourceSet walkers = dependences.get(subscript))
        stream.dimensions.push_back(walkers);
    for (Value subscript : access.subscripts)
      for (auto [index, factor] : analysis.getForm(subscript).terms)
        stream.isStrided |= factor > 1 && factor <= 8;
    StringRef reason;
    std::optional<TmaAccess> box = matchTma(analysis, access, reason);
    stream.suitsTma = box.has_value(), stream.pageRows = box ? box->pageRows : 0;
    if (std::optional<LooseRows> rows =
            stream.suitsTma ? std::nullopt : LooseRows::match(analysis, access)) {
      stream.looseSlack = rows->getSlack();
      stream.looseAxes = dependences.get(llvm::to_vector(rows->place.terms.keys()));
    }
    if (std::optional<Gather> gather = Gather::match(analysis, access)) {
      stream.shares.assign(workload.getRank(), 1);
      for (auto [index, share] : gather->shares)
        stream.shares[axes.axisOf.lookup(index)] = share;
    }
    stream.isMasked = bool(access.mask);
    stream.isArgument = bool(access.buffer.getMemory().getDefiningOp<ArgumentOp>());
    stream.loop = loop;
    addSlide(stream, workload.loops[loop]);
    stream.bytes = stream.getFootprint(workload.extents) * double(stream.elementBytes) *
                   getReadShare(access, stream.axes);
    // What is picked by a key may be the same.
    auto size = double(stream.elementBytes);
    for (Value extent : access.buffer.getExtents())
      size *= double(analysis.getRange(extent).max);
    stream.bytes = std::min(stream.bytes, size);
    auto start = double(access.estimateAddress(analysis).constant);
    for (auto [other, memory, otherStart] : llvm::zip(workload.streams, memories, starts)) {
      bool walksAlike = other.strides == stream.strides;
      // Two chunks of one tensor have no element in common.
      bool isOtherChunk =
          walksAlike && std::abs(start - otherStart) * double(stream.elementBytes) >= stream.bytes;
      if (stream.isWrite || memory != access.buffer.getMemory() || isOtherChunk)
        continue;
      stream.isRepeat |= walksAlike && (other.loop != loop || access.buffer.getOffset() == 0);
      stream.isTwin = true;
    }
    stream.isTwin &= !stream.isRepeat;
    streamOf[access.op] = workload.streams.size();
    workload.streams.push_back(stream);
    memories.push_back(access.buffer.getMemory());
    starts.push_back(start);
  }

  void addRealigned(const UnalignedRows &rows) {
    Workload moved = workload;
    moved.realignedAxis = rows.axis;
    moved.extents[rows.axis] += rows.mostSkew;
    const Workload::Stream &guide = workload.streams[streamOf.lookup(rows.guide.op)];
    bool widens = false;
    for (auto [op, number] : streamOf) {
      Workload::Stream &stream = moved.streams[number];
      if (stream.contiguous != rows.axis)
        continue;
      Access access = *Access::of(op);
      int64_t width = 16 / stream.elementBytes;
      bool liesAlike =
          (access.buffer.getMemory() == rows.guide.buffer.getMemory() ||
           std::gcd(access.getAlignment(), rows.guide.getAlignment()) % 16 == 0) &&
          llvm::all_of_zip(stream.strides, guide.strides,
                           [&](int64_t own, int64_t other) { return (own - other) % width == 0; });
      // Accesses keep what alignment they have in common with the guide.
      int64_t kept = std::gcd(stream.width, rows.width - rows.mostSkew);
      if (!liesAlike && !stream.isWrite && isWorthShifting(kept, width, stream.elementBytes))
        stream.unshiftedWidth = kept;
      int64_t before =
          std::exchange(stream.width, liesAlike || stream.unshiftedWidth ? width : kept);
      widens |= stream.width > before && stream.bytes * 8 > workload.getBytes();
    }
    // In a shorter row, the spare elements cost more than wide accesses save.
    if (widens && workload.extents[rows.axis] >= 4 * rows.width && !workload.product &&
        workload.partials.empty())
      workload.realigned.push_back(std::move(moved));
  }

  Workload::Side describeSide(ArrayRef<Value> factors, SourceSet own) {
    Workload::Side side{llvm::to_vector<8>(llvm::reverse(getMembers(own))),
                        int64_t(factors.size())};
    side.isPlain = llvm::all_of(factors, [](Value factor) { return bool(getPlainRead(factor)); });
    SetVector<Value> slice(factors.begin(), factors.end());
    for (size_t next = 0; next < slice.size(); ++next) {
      Operation *op = slice[next].getDefiningOp();
      if (auto stream = streamOf.find(op); stream != streamOf.end())
        side.streams.push_back(stream->second);
      else if (op && !isHostValue(slice[next]) && !op->getNumRegions())
        side.work += countInstructions(op), slice.insert_range(op->getOperands());
      side.isFed |= isa_and_nonnull<ReduceOp, WeightOp>(op);
    }
    // An index that counts the parts of another is too coarse for a tile.
    for (size_t number : side.streams)
      for (const Workload::Stream &stream = workload.streams[number];
           SourceSet walkers : stream.dimensions)
        if (SmallVector<int64_t> shared = getMembers(walkers & own); shared.size() == 2)
          llvm::erase(side.axes, shared[stream.strides[shared[1]] > stream.strides[shared[0]]]);
    return side;
  }

  void describeFeeding(ReduceOp reduce, Workload::Product &product) {
    SourceSet own = toSet(axes.getAxes(reduce.getIndices())),
              ofStates = dependences.get(reduce.getTerms().drop_front(product.sums));
    for (Workload::Side *side : {&product.lhs, &product.rhs}) {
      side->isFed |= bool(ofStates & toSet(side->axes));
      for (Operation &op : reduce.getBlock()) {
        SourceSet set = op.getNumResults() == 1 ? dependences.get(op.getResult(0)) : 0;
        // Most steps have no masks.
        if (!side->isFed || !(set & own) || !(set & toSet(side->axes)) ||
            isa<arith::SelectOp, arith::CmpIOp, arith::AndIOp>(op))
          continue;
        product.fedWork += isa<arith::TruncFOp>(op) ? 0.5 : countInstructions(&op);
        product.fedFunctions += countFunctions(&op);
      }
    }
    product.fedWork += double(reduce.getNumResults() - product.sums);
    product.isWeighed = getWeight(reduce);
  }

  void addProduct(ReduceOp reduce, size_t loop) {
    Workload::Product product;
    SmallVector<Value> lhs, rhs;
    SourceSet own = workload.loops[loop].ownAxes;
    if (std::optional<Contraction> contraction = Contraction::match(reduce)) {
      lhs = contraction->getFactors(/*left=*/true), rhs = contraction->getFactors(/*left=*/false);
      product.isRaised = contraction->isRaised();
      product.sums = int64_t(contraction->sums.size());
      product.depthLimit = contraction->getDepthLimit();
      for (ArrayRef<SignedProduct> sum : contraction->sums)
        product.products += int64_t(sum.size());
      if (product.isRaised) {
        product.flush = int64_t(cast<ProductOp>(contraction->sums[0][0].op).getFlush());
        product.needsWholeDepth = needsWholeDepth(*contraction);
      }
    } else {
      // Other combiners reuse their reads just as well, if each lacks an axis of another.
      for (ReadOp read : reduce.getOps<ReadOp>()) {
        SourceSet set = dependences.get(read.getResult());
        if ((set & own) == own && (lhs.empty() || set == dependences.get(lhs)))
          lhs.push_back(read);
        else if ((set & own) == own)
          rhs.push_back(read);
      }
      product.sums = product.products = reduce.getNumResults();
    }
    SourceSet left = dependences.get(lhs), right = dependences.get(rhs);
    bool hasFeeder = product.isRaised && !getUnguardedReductions(reduce).empty();
    if (!(left & ~right) || !(right & ~left) ||
        (workload.product && workload.product->isRaised && !hasFeeder))
      return;
    if (hasFeeder && (workload.feeder = workload.product) &&
        (toSet(workload.feeder->lhs.axes) & own))
      std::swap(workload.feeder->lhs, workload.feeder->rhs);
    product.lhs = describeSide(lhs, left & ~right);
    product.rhs = describeSide(rhs, right & ~left);
    if (product.isRaised)
      describeDecoding(product.lhs, lhs), describeDecoding(product.rhs, rhs),
          describeFeeding(reduce, product);
    else
      product.lhs.isFed = product.rhs.isFed = false;
    product.operandType = lhs.front().getType();
    product.loop = loop;
    product.depth = llvm::to_vector<8>(llvm::reverse(getMembers(own)));
    auto merit = [&](int64_t axis) {
      auto isContiguous = [&](const Workload::Stream &stream) {
        size_t number = &stream - workload.streams.data();
        return stream.contiguous == axis && stream.suitsTma &&
               (llvm::is_contained(product.lhs.streams, number) ||
                llvm::is_contained(product.rhs.streams, number));
      };
      // TMA gives no zeros where the summed axis of a window ends.
      bool isRaggedWindow = workload.extents[axis] % 16 != 0 &&
                            llvm::any_of(workload.streams, [&](const Workload::Stream &stream) {
                              return llvm::any_of(stream.dimensions, [&](SourceSet walkers) {
                                return contains(walkers, axis) && (walkers & ~own);
                              });
                            });
      return std::tuple(llvm::count_if(workload.streams, isContiguous),
                        !isRaggedWindow && workload.extents[axis] >= 16, workload.extents[axis]);
    };
    auto *inner =
        llvm::max_element(product.depth, [&](int64_t a, int64_t b) { return merit(a) < merit(b); });
    std::rotate(product.depth.begin(), inner, inner + 1);
    for (Workload::Side *side : {&product.lhs, &product.rhs})
      for (int64_t pixels : side->axes)
        for (int64_t taps : llvm::drop_begin(product.depth))
          if (llvm::all_of(side->streams, [&](size_t stream) {
                return workload.streams[stream].strides[pixels] ==
                       workload.streams[stream].strides[taps];
              }))
            side->windows.emplace_back(pixels, taps);
    workload.product = product;
  }

  /// Gives the instructions for each term.
  double addPartial(PartialOp op, SourceSet around) {
    SourceSet kept = dependences.get(op.getSubscripts());
    workload.partials.push_back(
        {kept, around & ~kept, countWords(op.getTerms().getTypes()), CarryingTiles(op, axes)});
    return double(op.getTerms().size()) + (op.getRate() ? 3 : 0);
  }

  void visit(IndexScope scope, SourceSet outer) {
    size_t number = workload.loops.size();
    SourceSet own = toSet(axes.getAxes(scope.getIndices()));
    workload.loops.push_back({outer | own, own});
    if (auto reduce = dyn_cast<ReduceOp>(*scope))
      addFilter(reduce, workload.loops.back());
    llvm::SmallMapVector<SourceSet, double, 4> work;
    for (Operation &op : scope.getBlock()) {
      auto inner = dyn_cast<IndexScope>(op);
      if (isTable(&op))
        work[dependences.get(op.getResult(0))] += lookUpInstructions;
      else if (std::optional<Access> access = Access::of(&op))
        addStream(*access, number);
      else if (auto partial = dyn_cast<PartialOp>(op))
        work[outer | own] += addPartial(partial, outer | own);
      else if (inner && (inner.getIndices().empty() || axes.axisOf.contains(inner.getIndices()[0])))
        visit(inner, outer | own);
      else if (double count = countInstructions(&op))
        work[dependences.get(op.getResult(0))] +=
            isa<arith::SIToFPOp, arith::UIToFPOp>(op) ? conversionInstructions : count;
    }
    if (auto reduce = dyn_cast<ReduceOp>(*scope)) {
      workload.loops[number].resultWords = countWords(reduce.getResultTypes());
      bool fusesProducts = !getProducts(reduce.getTerms()[0]).empty();
      bool isWide = reduce.getType(0).getIntOrFloatBitWidth() > 32;
      double &combining = workload.loops[number].combining;
      for (Combiner combiner : reduce.getCombiners()) {
        bool compares = combiner == Combiner::Max || combiner == Combiner::Min;
        combining += combiner >= Combiner::ArgMax || (compares && isWide) ? 4
                     : fusesProducts                                      ? 0
                                                                          : 1;
      }
      // A running maximum rescales the sums at each step.
      combining += getWeight(reduce) && !hasProduct(reduce) ? 3 : 0;
      work[outer | own] += combining;

      addProduct(reduce, number);
    }
    workload.loops[number].work.assign(work.begin(), work.end());
  }

  LaunchAxes axes;
  IndexAnalysis analysis;
  Dependences dependences;
  /// For each stream: its memory, and the constant in its address.
  SmallVector<Value> memories;
  SmallVector<double> starts;
  DenseMap<Operation *, size_t> streamOf;
};

} // namespace

Workload Workload::of(LaunchOp launch) { return Surveyor(launch).workload; }

} // namespace mlir::isaac
