#include "Transforms/Launch/Gathers.h"

#include "Transforms/Analysis/Conditions.h"
#include "Transforms/Analysis/Gather.h"
#include "Transforms/Analysis/TmaBuffer.h"
#include "dialect/SharedOps.h"

#include <list>
#include <numeric>

namespace mlir::isaac {
namespace {

constexpr int64_t maxBoxSide = 256, maxBoxBytes = 64 << 10;

/// A subscript as what all of a tile has in common, and what each position adds to that.
struct Side {
  LinearForm corner, walk;
};

/// How many low bits of `value` its users look at.
int64_t countUsedBits(Value value) {
  int64_t most = 0;
  for (Operation *user : value.getUsers()) {
    std::optional<int64_t> constant =
        user->getNumOperands() == 2 ? matchInteger(user->getOperand(1)) : std::nullopt;
    int64_t used = getElementTypeOrSelf(value).getIntOrFloatBitWidth();
    if (isa<arith::AndIOp>(user) && constant)
      used = llvm::bit_width(uint64_t(*constant));
    else if (isa<arith::ShLIOp>(user) && constant)
      used -= *constant;
    else if (isa<arith::TruncIOp>(user))
      used = countUsedBits(user->getResult(0));
    most = std::max(most, used);
  }
  return most;
}

/// What one TMA copy fetches.
struct Box {
  /// Grows along the rows to take in `other`, and gives where that starts in them. Fails if the two
  /// differ otherwise, lie apart, or make too long a row.
  std::optional<int64_t> absorb(const Box &other) {
    int64_t first = other.start.constant - start.constant;
    if (buffer != other.buffer || element != other.element ||
        user->getBlock() != other.user->getBlock() || !llvm::equal(origin, other.origin) ||
        !isSameForm({start.terms}, {other.start.terms}) ||
        !llvm::equal(llvm::drop_begin(sizes), llvm::drop_begin(other.sizes)) || first < 0 ||
        first > sizes[0] || first + other.sizes[0] > maxBoxSide)
      return std::nullopt;
    user = other.user->isBeforeInBlock(user) ? other.user : user;
    sizes[0] = std::max(sizes[0], first + other.sizes[0]);
    return first;
  }

  Value buffer;
  /// The first read that needs it.
  Operation *user = nullptr;
  SmallVector<int64_t> sizes;
  /// Along the rows, and then along the other dimensions.
  LinearForm start;
  SmallVector<Value> origin;
  /// As the threads take its elements.
  Type element;
  Value shared;
};

class GatherStager {
public:
  GatherStager(TileBuilder &builder, const Access &access, SmallVector<int64_t> dims)
      : access(access), builder(builder), analysis(builder.analysis), dims(std::move(dims)),
        bytes(access.getElementBytes()) {}

  /// The least box for the read.
  std::optional<Box> plan();
  /// Its elements start `first` places into the rows of `box`.
  void stage(Box &box, int64_t first);

  Access access;

private:
  Side split(Value subscript);
  Side splitDivision(Operation *op, int64_t divisor);
  LogicalResult findFields(Value value);
  Value load(const Box &box);
  Value get(Value shared, Value places);

  TileBuilder &builder;
  IndexAnalysis &analysis;
  SmallVector<int64_t> dims;
  int64_t bytes;
  /// Of each position in the least box, along each dimension.
  SmallVector<LinearForm, 0> walks;
  SmallVector<arith::ShRSIOp> fields;
};

Side GatherStager::split(Value subscript) {
  LinearForm form = builder.form(subscript);
  Side side{{{}, form.constant}, {}};
  for (auto [atom, factor] : form.terms) {
    Operation *op = atom.getDefiningOp();
    int64_t divisor = isa_and_nonnull<FloorDivOp, FloorModOp>(op)
                          ? matchInteger(op->getOperand(1)).value_or(0)
                          : 0;
    if (getShape(atom).empty()) {
      side.corner.add(atom, factor);
    } else if (divisor > 0 && analysis.getRange(op->getOperand(0)).isWithin(INT32_MIN, INT32_MAX)) {
      Side part = splitDivision(op, divisor);
      side.corner.add(part.corner, factor), side.walk.add(part.walk, factor);
    } else {
      side.walk.add(atom, factor);
    }
  }
  return side;
}

Side GatherStager::splitDivision(Operation *op, int64_t divisor) {
  auto [start, walk] = split(op->getOperand(0));
  Value corner = builder.materialize(start), by = builder.index(divisor);
  Value quotient = builder.floorDiv(corner, divisor), remainder = builder.floorMod(corner, divisor);
  bool isQuotient = isa<FloorDivOp>(op);
  // The tile may lie within one group.
  if (analysis.getRange(walk).isWithin(0, std::gcd(analysis.getDivisor(start), divisor) - 1))
    return isQuotient ? Side{builder.form(quotient), {}} : Side{builder.form(remainder), walk};
  Value places = builder.sum(walk.add(builder.form(remainder)));
  return isQuotient
             ? Side{builder.form(quotient), builder.form(builder.apply<FloorDivOp>({places, by}))}
             : Side{{}, builder.form(builder.apply<FloorModOp>({places, by}))};
}

std::optional<Box> GatherStager::plan() {
  builder.setInsertionPoint(access.op);
  Box box{access.buffer, access.op};
  for (int64_t dim : dims) {
    auto [corner, walk] = split(access.subscripts[dim]);
    Interval range = analysis.getRange(walk);
    if (!range.isWithin(-maxBoxSide, maxBoxSide))
      return std::nullopt;
    corner.constant += range.min, walk.constant -= range.min;
    int64_t length = range.max - range.min + 1;
    Value start = builder.materialize(corner);
    // A row is whole pieces of 16 bytes.
    if (int64_t piece = 16 / bytes; walks.empty()) {
      int64_t step = std::gcd(analysis.getDivisor(LinearForm{corner.terms}), piece);
      length =
          int64_t(llvm::alignTo(length + piece - step + llvm::mod(corner.constant, step), piece));
      walk.add(builder.form(builder.floorMod(start, piece)));
      box.start.add(builder.form(builder.floorDiv(start, piece)), piece);
    } else {
      box.origin.push_back(start);
    }
    walks.push_back(walk);
    box.sizes.push_back(length);
  }
  if (*llvm::max_element(box.sizes) > maxBoxSide || countElements(box.sizes) * bytes > maxBoxBytes)
    return std::nullopt;
  box.element = bytes > 1 && succeeded(findFields(access.value))
                    ? builder.getI8Type()
                    : getElementTypeOrSelf(access.value);
  return box;
}

/// Finds the shifts that take fields out of `value`, if it has no other use and no field straddles
/// two bytes.
LogicalResult GatherStager::findFields(Value value) {
  return success(llvm::all_of(value.getUsers(), [&](Operation *user) {
    if (isa<arith::ExtSIOp, arith::ExtUIOp>(user))
      return succeeded(findFields(user->getResult(0)));
    auto shift = dyn_cast<arith::ShRSIOp>(user);
    if (!shift || shift.getLhs() != value || !getElementTypeOrSelf(value).isInteger(64))
      return false;
    fields.push_back(shift);
    return analysis.getRange(shift.getRhs()).isWithin(0, 8 * bytes - 1) &&
           countUsedBits(shift) <= std::gcd<int64_t>(analysis.getDivisor(shift.getRhs()), 8);
  }));
}

Value GatherStager::load(const Box &box) {
  OpBuilder::InsertionGuard restore(builder);
  int64_t rowBytes = box.sizes[0] * bytes, rows = countElements(box.sizes) / box.sizes[0];
  int64_t swizzle = rows > 1 && llvm::is_contained({32, 64, 128}, rowBytes) ? rowBytes : 0;
  builder.setInsertionPoint(access.op->getParentOfType<GridOp>());
  Value map =
      builder.make<TensorMapOp>(builder.getType<TensorMapType>(), box.buffer, dims, box.sizes,
                                SmallVector<int64_t>(dims.size(), 1), swizzle, /*tf32=*/false);
  builder.setInsertionPoint(box.user);
  SmallVector<Value> origin{builder.materialize(box.start)};
  origin.append(box.origin);
  builder.leaveLoops(origin);
  int64_t row = rowBytes * 8 / box.element.getIntOrFloatBitWidth();
  auto type = builder.getType<SharedType>(RankedTensorType::get({rows, row}, box.element),
                                          ArrayRef<int64_t>{row, 1}, swizzle,
                                          swizzle ? int64_t(llvm::alignTo(rows, 8)) * row : 0);
  Value shared = AllocOp::create(builder, type, /*offset=*/nullptr);
  TmaLoadOp::create(builder, map, origin, shared, builder.index(0), /*queue=*/nullptr,
                    /*multicast=*/false);
  return shared;
}

Value GatherStager::get(Value shared, Value places) {
  auto tile = cast<RankedTensorType>(access.value.getType());
  Type element = cast<SharedType>(shared.getType()).getTile().getElementType();
  SmallVector<Value> both = builder.unify({places, access.value});
  Value mask,
      elements = GetOp::create(builder, tile.clone(getShape(both[0]), element), shared, both[0]);
  for (Value condition : getConjuncts(access.mask))
    if (!isBoundsCheck(analysis, access, dims, condition))
      mask = builder.both(mask, condition);
  return builder.choose(mask, elements, builder.zero(element));
}

void GatherStager::stage(Box &box, int64_t first) {
  builder.setInsertionPoint(access.op);
  if (!box.shared)
    box.shared = load(box);
  LinearForm offsets{{}, first};
  for (auto [side, walk] : llvm::enumerate(walks))
    offsets.add(walk, countElements(ArrayRef(box.sizes).take_front(side)));
  if (box.element == getElementTypeOrSelf(access.value))
    return access.value.replaceAllUsesWith(get(box.shared, builder.sum(offsets)));
  // Lanes that share a word each load their own byte of it, after which their shifts are constants.
  Value eight = builder.index(8);
  for (arith::ShRSIOp field : fields) {
    builder.setInsertionPoint(field);
    Value number = builder.apply<FloorDivOp>({field.getRhs(), eight});
    Value byte = get(box.shared, builder.sum(builder.form(number).add(offsets, bytes)));
    byte =
        builder.make<arith::ExtUIOp>(withElementType(byte.getType(), builder.getI64Type()), byte);
    field.replaceAllUsesWith(
        builder.apply<arith::ShRSIOp>({byte, builder.apply<FloorModOp>({field.getRhs(), eight})}));
  }
}

/// `reads`, and those behind the subscripts of tables.
SmallVector<ReadOp> addTableSubscripts(IndexAnalysis &analysis, ArrayRef<ReadOp> reads) {
  SetVector<ReadOp, SmallVector<ReadOp>> all;
  for (ReadOp read : reads) {
    if (read.getSubscripts().size() == 1 &&
        analysis.getRange(read.getSubscripts()[0]).isWithin(0, Gather::maxTable - 1))
      all.insert_range(getSourceReads(read.getSubscripts()[0]));
    all.insert(read);
  }
  return all.takeVector();
}

} // namespace

SmallVector<ReadOp> stageGathers(TileBuilder &builder, ArrayRef<ReadOp> reads,
                                 function_ref<void(const Access &)> onStaged) {
  auto isIrregular = [&](Value subscript) {
    LinearForm form = builder.form(subscript);
    return llvm::any_of(form.terms.keys(),
                        [](Value atom) { return !getShape(atom).empty() && !isWalker(atom); });
  };
  SmallVector<ReadOp> gathers, others;
  StringRef reason;
  for (ReadOp read : addTableSubscripts(builder.analysis, reads)) {
    Access access = *Access::of(read);
    bool suits = llvm::any_of(access.subscripts, isIrregular) && access.getElementBytes() <= 8 &&
                 !getTmaDimensions(builder.analysis, access, reason).empty() &&
                 Relayout::isRecomputable(read);
    (suits ? gathers : others).push_back(read);
  }
  // In the program's order, later reads share the corners that were built for earlier ones.
  if (llvm::all_equal(llvm::map_range(gathers, [](ReadOp read) { return read->getBlock(); })))
    llvm::sort(gathers, [](ReadOp a, ReadOp b) { return a->isBeforeInBlock(b); });

  struct Plan {
    GatherStager stager;
    Box own;
    size_t box = 0;
    int64_t first = 0;
  };
  std::list<Plan> plans;
  for (ReadOp read : gathers) {
    Access access = *Access::of(read);
    GatherStager stager(builder, access, getTmaDimensions(builder.analysis, access, reason));
    if (std::optional<Box> box = stager.plan())
      plans.push_back({std::move(stager), std::move(*box)});
    else
      others.push_back(read);
  }
  plans.sort(
      [](const Plan &a, const Plan &b) { return a.own.start.constant < b.own.start.constant; });
  SmallVector<Box, 0> boxes;
  for (Plan &plan : plans) {
    std::optional<int64_t> first;
    while (plan.box < boxes.size() && !(first = boxes[plan.box].absorb(plan.own)))
      ++plan.box;
    plan.first = first.value_or(0);
    if (!first)
      boxes.push_back(plan.own);
  }
  // A table goes first, while its subscripts are still the values that it was planned with.
  plans.sort([](const Plan &a, const Plan &b) { return a.own.sizes.size() < b.own.sizes.size(); });
  for (Plan &plan : plans) {
    plan.stager.stage(boxes[plan.box], plan.first);
    onStaged(plan.stager.access);
  }
  return others;
}

} // namespace mlir::isaac
