// Reads and writes of global and shared memory, as the widest accesses that are provably right.

#include "Transforms/Analysis/Access.h"
#include "Transforms/Analysis/Conditions.h"
#include "Transforms/Analysis/Dependences.h"
#include "Transforms/Analysis/Scalars.h"
#include "Transforms/Thread/Unroller.h"

#include <map>
#include <numeric>

namespace mlir::isaac {
namespace {

/// An offset that varies, and one that doesn't and so can go in the instruction.
struct Address {
  Value offset;
  int64_t constant = 0;
};

Address splitAddress(FoldingBuilder &builder, LinearForm form) {
  builder.analysis.recombine(form);
  int64_t constant = std::exchange(form.constant, 0);
  return {builder.materialize(form), constant};
}

/// One access.
struct Vector {
  /// In elements.
  Address address;
  /// None, one for all its elements, or one for each.
  SmallVector<Value, 1> masks;
  /// For each of its elements, the registers that are it: several, where a window overlaps itself.
  SmallVector<SmallVector<Position, 1>> lanes;
};

using Locate = function_ref<std::pair<LinearForm, Value>(const Position &)>;

/// Covers the registers with aligned vectors, given the address and mask of each.
SmallVector<Vector, 0> formVectors(FoldingBuilder &builder, ArrayRef<Position> registers,
                                   int64_t widest, Locate locate) {
  llvm::MapVector<std::pair<Value, Value>, std::map<int64_t, SmallVector<Position, 1>>> families;
  for (const Position &reg : registers) {
    auto [form, mask] = locate(reg);
    Address address = splitAddress(builder, form);
    families[{address.offset, mask}][address.constant].push_back(reg);
  }
  SmallVector<Vector, 0> vectors;
  for (auto &[family, members] : families) {
    int64_t aligned = std::gcd(widest, builder.analysis.getDivisor(family.first));
    for (auto next = members.begin(); next != members.end();) {
      int64_t width = std::gcd(aligned, next->first);
      while (!llvm::all_of(llvm::seq(width),
                           [&](int64_t lane) { return members.contains(next->first + lane); }))
        width /= 2;
      Vector &vector = vectors.emplace_back(Vector{{family.first, next->first}});
      if (family.second)
        vector.masks = {family.second};
      for (; width > 0; --width)
        vector.lanes.push_back(next++->second);
    }
  }
  return vectors;
}

void setLanes(Unroller &unroller, Value tile, const Vector &vector, ValueRange values) {
  for (auto [lane, value] : llvm::zip(vector.lanes, values))
    for (const Position &reg : lane)
      unroller.set(tile, reg, value);
}

SmallVector<Value> getLanes(Unroller &unroller, Value tile, const Vector &vector) {
  return llvm::map_to_vector(vector.lanes,
                             [&](auto &lane) { return unroller.get(tile, lane.front()); });
}

SmallVector<Type> getLaneTypes(Value tile, const Vector &vector) {
  return SmallVector<Type>(vector.lanes.size(), getElementTypeOrSelf(tile));
}

//===------------------------------------------------------------------------------------------===//
// Global memory
//===------------------------------------------------------------------------------------------===//

bool isNever(const Vector &vector) { return !vector.masks.empty() && isZero(vector.masks.front()); }

/// The aligned vector of `width` elements that a row's ends cut into these `pieces`, if they are
/// that.
std::optional<Vector> joinPieces(FoldingBuilder &builder, MutableArrayRef<Vector> pieces,
                                 int64_t width) {
  llvm::stable_sort(pieces,
                    [](auto &a, auto &b) { return a.address.constant < b.address.constant; });
  Vector whole{pieces.front().address};
  for (const Vector &piece : pieces) {
    if (piece.address.constant != whole.address.constant + int64_t(whole.lanes.size()) ||
        isNever(piece))
      return std::nullopt;
    // Masks that are read from memory may disagree anywhere, and bounds do so in few vectors.
    Value mask =
        piece.masks.empty() ? builder.constant(builder.getBoolAttr(true)) : piece.masks.front();
    for (Value condition : getConjuncts(mask))
      if (!getConditionForm(builder.analysis, condition) && !whole.masks.empty() &&
          !implies(builder.analysis, getConjuncts(whole.masks.back()), condition))
        return std::nullopt;
    whole.masks.append(piece.lanes.size(), mask);
    whole.lanes.append(piece.lanes);
  }
  if (pieces.size() == 1 || int64_t(whole.lanes.size()) != width || width < 4)
    return std::nullopt;
  return whole;
}

/// Their addresses come back in bytes.
SmallVector<Vector, 0> formGlobalVectors(Unroller &unroller, const Access &access,
                                         Value guard = {}) {
  FoldingBuilder &builder = unroller.builder;
  auto getAddress = [&](const Position &reg) {
    LinearForm address{{}, int64_t(access.buffer.getOffset())};
    for (auto [subscript, stride] : llvm::zip(access.subscripts, access.buffer.getStrides()))
      address.add(builder.form(builder.mul(unroller.get(subscript, reg), stride)));
    return address;
  };
  // Vectors are formed from the aligned address at or before the memory's start.
  ArrayRef<Position> registers = unroller.getRegisters(access.value);
  LinearForm skew = getAddress(registers.front());
  int64_t widest = access.getWidestVector(skew), bytes = access.getElementBytes();
  skew.add(getAddress(registers.front()), -1);
  auto locate = [&](const Position &reg) {
    return std::pair(getAddress(reg).add(skew),
                     builder.conjoin(guard, unroller.get(access.mask, reg)));
  };
  auto getWidth = [&](Value offset) {
    return std::gcd(widest, builder.analysis.getDivisor(offset));
  };
  llvm::MapVector<std::pair<Value, int64_t>, SmallVector<Vector, 0>> aligned;
  for (Vector &vector : formVectors(builder, registers, widest, locate)) {
    auto [offset, constant] = vector.address;
    aligned[{offset, llvm::divideFloorSigned(constant, getWidth(offset))}].push_back(
        std::move(vector));
  }

  SmallVector<Vector, 0> vectors;
  for (auto &[place, pieces] : aligned) {
    std::optional<Vector> whole = joinPieces(builder, pieces, getWidth(place.first));
    for (Vector &vector : whole ? MutableArrayRef(*whole) : MutableArrayRef(pieces)) {
      vector.address = {
          builder.mul(builder.materialize(builder.form(place.first).add(skew, -1)), bytes),
          vector.address.constant * bytes};
      vectors.push_back(std::move(vector));
    }
  }
  return vectors;
}

void loadVector(Unroller &unroller, const Access &access, const Vector &vector) {
  FoldingBuilder &builder = unroller.builder;
  SmallVector<Type> types = getLaneTypes(access.value, vector);
  SmallVector<Value> values(types.size(), builder.zero(types.front()));
  if (!isNever(vector))
    values = LoadOp::create(builder, types, access.buffer.getMemory(), vector.address.offset,
                            vector.address.constant, vector.masks)
                 .getValues();
  setLanes(unroller, access.value, vector, values);
}

/// The `isaac.share` among the conditions of `mask`, or null.
Value findShare(Value mask) {
  for (Value condition : getConjuncts(mask))
    if (condition.getDefiningOp<ShareOp>())
      return condition;
  return nullptr;
}

/// Scalar code that walks a row loads the whole vector around each element. ptxas unrolls the loop,
/// and is left with one load for each vector.
LogicalResult loadAroundElement(Unroller &unroller, const Access &access) {
  FoldingBuilder &builder = unroller.builder;
  auto reduce = dyn_cast<ReduceOp>(access.op->getParentOp());
  if (!reduce || reduce.getIndices().size() != 1 || !isa<ReduceOp>(reduce->getParentOp()))
    return failure();
  Value index = reduce.getIndices().front(), step = unroller.get(index);
  int64_t bytes = access.getElementBytes(), width = 16 / bytes;
  Vector own = formGlobalVectors(unroller, access).front();
  LinearForm start = builder.form(own.address.offset)
                         .add({{}, own.address.constant})
                         .add(builder.form(step), -bytes);
  if (matchInteger(reduce.getExtents()[0]).value_or(1) % width != 0 ||
      access.getAlignment() % 16 != 0 || builder.analysis.getDivisor(start) % 16 != 0 ||
      Dependences(llvm::to_vector(builder.form(step).terms.keys()))
          .get(llvm::to_vector(start.terms.keys())) ||
      Dependences(index).get(access.mask))
    return failure();
  Address address =
      splitAddress(builder, start.add(builder.form(builder.floorDiv(step, width)), 16));
  auto load =
      LoadOp::create(builder, SmallVector<Type>(width, access.value.getType()),
                     access.buffer.getMemory(), address.offset, address.constant, own.masks);
  unroller.set(
      access.value, {},
      unroller.pick(llvm::to_vector_of<Value>(load.getValues()), builder.floorMod(step, width)));
  return success();
}

//===------------------------------------------------------------------------------------------===//
// Shared memory
//===------------------------------------------------------------------------------------------===//

/// From elements to swizzled bytes. What the XOR can't change stays constant.
Address swizzle(FoldingBuilder &builder, SharedType shared, Address address) {
  Value offset = builder.mul(address.offset, shared.getElementBytes());
  int64_t constant = address.constant * shared.getElementBytes(), span = shared.getSwizzle();
  if (!span)
    return {offset, constant};
  int64_t inPattern = llvm::mod(constant, 8 * span);
  // Nor can it change bytes that stay within their piece of 16.
  LinearForm within;
  for (LinearForm form = builder.form(offset); auto [atom, factor] : form.terms)
    if (builder.analysis.getDivisor(LinearForm().add(atom, factor)) % 16 != 0)
      within.add(atom, factor);
  inPattern -= builder.analysis.getRange(within).isWithin(0, 15 - inPattern % 16)
                   ? inPattern % 16
                   : inPattern % std::gcd<int64_t>(16, builder.analysis.getDivisor(offset));
  offset = builder.add(offset, inPattern);
  Value row = builder.make<arith::ShRSIOp>(offset, builder.index(3));
  return {builder.make<arith::XOrIOp>(offset,
                                      builder.make<arith::AndIOp>(row, builder.index(span - 16))),
          constant - inPattern};
}

/// An `isaac.put` or an `isaac.get`.
struct SharedAccess {
  SharedType shared;
  Value tile, offsets, mask;
};

SmallVector<Vector, 0> formSharedVectors(Unroller &unroller, const SharedAccess &access,
                                         ArrayRef<Position> registers, Value guard = {}) {
  FoldingBuilder &builder = unroller.builder;
  SmallVector<LinearForm> origin =
      unroller.getOrigin(getLayout(access.tile), getShape(access.tile), unroller.thread);
  auto locate = [&](const Position &reg) {
    return std::pair(access.offsets ? builder.form(unroller.get(access.offsets, reg))
                                    : getSharedOffset(builder, access.shared, origin, reg),
                     builder.conjoin(guard, unroller.get(access.mask, reg)));
  };
  SmallVector<Vector, 0> vectors =
      formVectors(builder, registers, 16 / access.shared.getElementBytes(), locate);
  llvm::erase_if(vectors, isNever);
  for (Vector &vector : vectors)
    vector.address = swizzle(builder, access.shared, vector.address);
  return vectors;
}

/// ldmatrix and stmatrix move 8 rows of 16 bytes, of which each four lanes hold one row, or with
/// `transpose` two columns. They suit any layout and shared tile that happen to agree with that.
class MatrixAccess {
public:
  MatrixAccess(Unroller &unroller, SharedType shared, Value tile)
      : unroller(unroller), shared(shared), tile(tile), layout(getLayout(tile)),
        packing(4 / shared.getElementBytes()) {}

  /// The accesses that cover `registers`, or none if these instructions don't suit.
  SmallVector<Vector, 0> formVectors(ArrayRef<Position> registers) {
    if (layout.getThreadCount() % 32 != 0 || unroller.threadCount % 32 != 0 || packing == 0 ||
        layout.getModes().front().stride != packing || layout.getModes().front().extent > 4 ||
        getShape(tile)[getAxis()] == 1)
      return {};
    auto words = llvm::filter_to_vector(
        registers, [&](const Position &reg) { return reg[getAxis()] % packing == 0; });
    // A left operand's registers must lie side by side with its rows fastest.
    if (llvm::any_of(tile.getUses(), [](OpOperand &use) {
          auto gemm = dyn_cast<GemmOp>(use.getOwner());
          return gemm && &use == &gemm.getLhsMutable();
        }))
      llvm::stable_sort(words, [&](auto &a, auto &b) { return a[getAxis()] < b[getAxis()]; });
    transpose = packing == 2 && !agrees(words.front());
    if (!llvm::all_of(words, [&](const Position &word) { return agrees(word); }))
      return {};
    SmallVector<Vector, 0> vectors;
    for (ArrayRef<Position> rest = words; !rest.empty();) {
      size_t count = rest.size() >= 4 && rest[0] + rest[3] == rest[1] + rest[2]
                         ? 4
                         : std::min<size_t>(rest.size(), 2);
      vectors.push_back(buildVector(rest.take_front(count)));
      rest = rest.drop_front(count);
    }
    return vectors;
  }

  bool transpose = false;

private:
  int64_t getAxis() const { return layout.getModes().front().axis; }

  bool agrees(const Position &word) const {
    auto offset = [&](int64_t thread, int64_t element) {
      Position position = layout.getOrigin(thread, getShape(tile)) + word;
      position[getAxis()] += element;
      return shared.getOffset(position);
    };
    for (int64_t lane = 0; lane < 32; ++lane)
      for (int64_t element : {int64_t(0), packing - 1}) {
        int64_t row = transpose ? offset(lane % 4, element) : offset(lane / 4 * 4, 0);
        if (row % (4 * packing) != 0 ||
            offset(lane, element) != row + (transpose ? lane / 4 : lane % 4 * packing + element))
          return false;
      }
    return llvm::all_of(llvm::seq(layout.getThreadCount() / 32),
                        [&](int64_t warp) { return offset(32 * warp, 0) % (4 * packing) == 0; });
  }

  /// Lane `l` gives the address of row `l % 8` of matrix `l / 8`.
  Vector buildVector(ArrayRef<Position> words) {
    FoldingBuilder &builder = unroller.builder;
    auto field = [&](int64_t weight, int64_t count) {
      return builder.floorMod(builder.floorDiv(unroller.thread, weight), count);
    };
    Value holder = builder.add(builder.mul(builder.floorDiv(unroller.thread, 32), 32),
                               transpose ? field(2, 4) : builder.mul(field(1, 8), 4));
    SmallVector<LinearForm> origin = unroller.getOrigin(layout, getShape(tile), holder);
    if (transpose)
      origin[getAxis()].add(builder.form(field(1, 2)));
    for (size_t word = 1; word < words.size(); word *= 2)
      for (auto [place, from, to] : llvm::zip(origin, words[0], words[word]))
        place.add(builder.form(field(8 * int64_t(word), 2)), to - from);
    Vector vector{
        swizzle(builder, shared,
                splitAddress(builder, getSharedOffset(builder, shared, origin, words[0])))};
    for (Position reg : words)
      for (int64_t element = 0; element < packing; ++element, ++reg[getAxis()])
        vector.lanes.push_back({reg});
    return vector;
  }

  Unroller &unroller;
  SharedType shared;
  Value tile;
  ThreadLayoutAttr layout;
  int64_t packing;
};

/// Whether `tile` is computed from elements in memory, so that its own have nothing in common.
bool comesFromData(Value tile) {
  llvm::SmallSetVector<Value, 16> slice;
  slice.insert(tile);
  for (size_t next = 0; next < slice.size(); ++next)
    if (Operation *op = slice[next].getDefiningOp(); op && !getShape(slice[next]).empty()) {
      if (isa<GetOp, ReadOp>(op))
        return true;
      slice.insert_range(op->getOperands());
    }
  return false;
}

/// Copies what cp.async can, and returns the registers that it can't.
SmallVector<Position> copyAsynchronously(Unroller &unroller, const SharedAccess &put, Value base,
                                         Value guard) {
  Access access = *Access::of(put.tile.getDefiningOp());
  FoldingBuilder &builder = unroller.builder;
  SmallVector<Position> left;
  SmallVector<std::pair<Vector, Address>, 0> copies;
  for (const Vector &source : formGlobalVectors(unroller, access)) {
    SmallVector<Position> registers;
    for (ArrayRef<Position> lane : source.lanes)
      llvm::append_range(registers, lane);
    SmallVector<Vector, 0> targets = formSharedVectors(unroller, put, registers);
    // It can leave out the end of a vector, but not its start.
    bool isPrefix = llvm::all_of(
        llvm::zip(source.masks, llvm::drop_begin(source.masks, !source.masks.empty())),
        [&](auto pair) {
          return implies(builder.analysis, getConjuncts(std::get<1>(pair)), std::get<0>(pair));
        });
    if (source.lanes.size() * access.getElementBytes() >= 4 && isPrefix && targets.size() == 1 &&
        targets[0].lanes == source.lanes && targets[0].masks.empty()) {
      copies.emplace_back(source, targets[0].address);
    } else {
      loadVector(unroller, access, source);
      left.append(registers);
    }
  }
  // The L1 cache hands on gathered rows as whole lines. A sector at a time, they would hold up
  // wgmma.
  bool isGathered = llvm::any_of(access.subscripts, comesFromData);
  unroller.when(copies.empty() ? Value() : guard, [&] {
    for (auto &[source, target] : copies)
      CopyOp::create(builder, access.buffer.getMemory(), source.address.offset,
                     source.address.constant, base, target.offset, target.constant,
                     source.lanes.size() * access.getElementBytes(), source.masks, isGathered);
  });
  return left;
}

bool isCopiedAsynchronously(Value tile) {
  auto put = tile.hasOneUse() ? dyn_cast<PutOp>(*tile.user_begin()) : nullptr;
  return put && put.getAsync() && tile.getDefiningOp<ReadOp>();
}

} // namespace

LinearForm getSharedOffset(FoldingBuilder &builder, SharedType shared, ArrayRef<LinearForm> origin,
                           const Position &reg) {
  LinearForm offset;
  for (auto [start, step, stride] : llvm::zip(origin, reg, shared.getStrides())) {
    LinearForm place = LinearForm{{}, step}.add(start);
    if (int64_t width = shared.getPanelWidth(); stride == 1 && width) {
      Value along = builder.materialize(place);
      offset.add(builder.form(builder.floorDiv(along, width)), shared.getPanelStride());
      place = builder.form(builder.floorMod(along, width));
    }
    offset.add(place, stride);
  }
  return offset;
}

void unrollRead(Unroller &unroller, ReadOp read) {
  if (isCopiedAsynchronously(read))
    return;
  if (isShifted(unroller, read))
    return unroller.deferredReads.push_back(read);
  Access access = *Access::of(read);
  if (succeeded(loadAroundElement(unroller, access)))
    return;
  for (const Vector &vector : formGlobalVectors(unroller, access))
    loadVector(unroller, access, vector);
}

void unrollWrite(Unroller &unroller, WriteOp write) {
  Access access = *Access::of(write);
  SmallVector<Vector, 0> vectors =
      formGlobalVectors(unroller, access, unroller.isWriter(access.value));
  llvm::erase_if(vectors, isNever);
  auto sources = llvm::filter_to_vector(unroller.deferredReads, [&](ReadOp read) {
    return Dependences(read.getResult()).get(access.value) != 0;
  });
  // Each block of a split passes over the others' shares by one branch, and not one for each store.
  Value share = findShare(access.mask);
  llvm::MapVector<Value, SmallVector<Vector, 0>> shares;
  for (Vector &vector : vectors)
    shares[unroller.get(share, vector.lanes.front().front())].push_back(std::move(vector));
  for (auto &[isOwn, own] : shares)
    unroller.when(isOwn, [&] {
      for (auto [number, vector] : llvm::enumerate(own)) {
        for (const Vector &soon : ArrayRef(own).drop_front(number).take_front(2))
          for (ReadOp read : sources)
            unroller.get(read, soon.lanes.front().front());
        StoreOp::create(unroller.builder, getLanes(unroller, access.value, vector),
                        access.buffer.getMemory(), vector.address.offset, vector.address.constant,
                        vector.masks);
      }
    });
}

void unrollPut(Unroller &unroller, PutOp put) {
  Value tile = put.getValue(), base = unroller.get(put.getShared()),
        guard = unroller.isWriter(tile);
  SharedAccess access{put.getShared().getType(), tile, put.getOffsets(), put.getMask()};
  SmallVector<Position> registers = isCopiedAsynchronously(tile)
                                        ? copyAsynchronously(unroller, access, base, guard)
                                        : unroller.getRegisters(tile);
  MatrixAccess matrix(unroller, access.shared, tile);
  SmallVector<Vector, 0> vectors;
  if (!guard && !access.offsets && !access.mask && unroller.hasStoreMatrix &&
      registers.size() == unroller.getRegisters(tile).size())
    vectors = matrix.formVectors(registers);
  for (const Vector &vector : vectors)
    StoreMatrixOp::create(unroller.builder, getLanes(unroller, tile, vector), base,
                          vector.address.offset, vector.address.constant, matrix.transpose);
  if (vectors.empty())
    for (const Vector &vector : formSharedVectors(unroller, access, registers, guard))
      StoreOp::create(unroller.builder, getLanes(unroller, tile, vector), base,
                      vector.address.offset, vector.address.constant, vector.masks);
}

void unrollGet(Unroller &unroller, GetOp get, const Position &reg) {
  if (get.getOffsets() && comesFromData(get.getOffsets()) &&
      succeeded(unrollLookup(unroller, get, reg)))
    return;
  Value tile = get.getResult(), base = unroller.get(get.getShared());
  SharedType shared = get.getShared().getType();
  // Loading no more than the neighbours that could share an access keeps few values live.
  auto getNeighbours = [&](int64_t along, int64_t across) {
    return llvm::filter_to_vector(unroller.getRegisters(tile), [&](const Position &other) {
      return llvm::all_of(llvm::seq(reg.size()), [&](size_t axis) {
        int64_t span = shared.getStrides()[axis] == 1 ? along : across;
        return other[axis] / span == reg[axis] / span;
      });
    });
  };
  int64_t perPiece = 16 / shared.getElementBytes();
  MatrixAccess matrix(unroller, shared, tile);
  SmallVector<Vector, 0> vectors;
  if (!get.getOffsets())
    vectors = matrix.formVectors(getNeighbours(2 * perPiece, 16));
  for (const Vector &vector : vectors)
    setLanes(unroller, tile, vector,
             LoadMatrixOp::create(unroller.builder, getLaneTypes(tile, vector), base,
                                  vector.address.offset, vector.address.constant, matrix.transpose)
                 .getValues());
  auto getLoaded = [&]() -> SmallVector<Position> {
    if (!get.getOffsets())
      return getNeighbours(perPiece, 1);
    return comesFromData(get.getOffsets()) ? SmallVector<Position>(1, reg)
                                           : unroller.getRegisters(tile);
  };
  if (vectors.empty())
    for (const Vector &vector :
         formSharedVectors(unroller, {shared, tile, get.getOffsets()}, getLoaded()))
      setLanes(unroller, tile, vector,
               LoadOp::create(unroller.builder, getLaneTypes(tile, vector), base,
                              vector.address.offset, vector.address.constant, vector.masks)
                   .getValues());
}

} // namespace mlir::isaac
