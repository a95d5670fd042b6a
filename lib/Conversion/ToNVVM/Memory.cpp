// Loads, stores, shuffles and asynchronous copies.

#include "Conversion/ToNVVM/Emitter.h"

#include "llvm/Support/FormatVariadic.h"

namespace mlir::isaac::nvvm {

static unsigned countBits(TypeRange elements) {
  return elements.size() * elements.front().getIntOrFloatBitWidth();
}

/// The words that `Emitter::pack` gives.
static SmallVector<Type> getWordTypes(TypeRange elements) {
  unsigned total = countBits(elements);
  unsigned bits =
      std::clamp(elements.front().getIntOrFloatBitWidth(), std::clamp(total, 16U, 32U), 64U);
  return SmallVector<Type>(std::max(total / bits, 1U),
                           IntegerType::get(elements.front().getContext(), bits));
}

/// Such as `.v4.b32`.
static std::string getWidthSuffix(TypeRange elements) {
  size_t words = getWordTypes(elements).size();
  return llvm::formatv("{0}.b{1}", words > 1 ? ".v" + std::to_string(words) : "",
                       countBits(elements) / words);
}

static StringRef getSpace(Value base) {
  return isa<MemoryType>(base.getType()) ? "global" : "shared";
}

static std::string listWords(size_t first, size_t count) {
  std::string list = Emitter::listOperands(first, count);
  return count > 1 ? "{" + list + "}" : list;
}

void Emitter::lower(AllocOp op) {
  Value ownOffset = arith::MulIOp::create(*this, team.number, i32(team.sharedBytes));
  pointers[op] =
      advance(sharedBase, team.isWholeBlock ? nullptr : ownOffset, int64_t(*op.getOffset()));
}

/// Whether all the masks hold, and whether only some do. Each is null where that is known.
static std::pair<Value, Value> combineMasks(Emitter &emitter, ValueRange masks) {
  if (masks.size() <= 1)
    return {masks.empty() ? Value() : masks.front(), nullptr};
  Value all = masks.front(), any = all;
  for (Value mask : masks.drop_front()) {
    all = emitter.createOrFold<arith::AndIOp>(all, mask);
    any = emitter.createOrFold<arith::OrIOp>(any, mask);
  }
  return {all, arith::XOrIOp::create(emitter, all, any)};
}

static SmallVector<Value> loadWords(Emitter &emitter, StringRef space, Value address,
                                    TypeRange elements, Value mask) {
  SmallVector<Type> types = getWordTypes(elements);
  SmallVector<Value> inputs{address}, zeros;
  if (mask) {
    inputs.push_back(mask);
    zeros.assign(types.size(), arith::ConstantIntOp::create(emitter, types.front(), 0));
  }
  std::string guard = mask ? llvm::formatv("@${0} ", types.size() + 1).str() : "";
  return emitter.ptx(llvm::formatv("{0}ld.{1}{2} {3}, [${4}];", guard, space,
                                   getWidthSuffix(elements), listWords(0, types.size()),
                                   types.size()),
                     inputs, types, zeros);
}

void Emitter::lower(LoadOp op) {
  StringRef space = getSpace(op.getBase());
  Value address = getAddress(op);
  auto [all, some] = combineMasks(*this, op.getMasks());
  SmallVector<Value> words;
  if (op.getType(0).isInteger(128) && space == "shared") {
    // The halves of a complex number feed different matrix instructions, which need their operands
    // in neighbouring registers. One load would put them side by side, and cost many moves.
    for (int64_t half : {0, 8})
      words.append(
          loadWords(*this, "volatile.shared", advance(address, {}, half), getI64Type(), all));
  } else {
    words = loadWords(*this, space, address, op.getResultTypes(), all);
  }
  if (some) {
    // The branch passes whole words on, so that nothing waits for the wide load here.
    auto branch = scf::IfOp::create(*this, ValueRange(words).getTypes(), some, true);
    InsertionGuard restore(*this);
    setInsertionPointToEnd(branch.elseBlock());
    scf::YieldOp::create(*this, words);
    setInsertionPointToEnd(branch.thenBlock());
    Type type = op.getType(0);
    SmallVector<Value> elements;
    for (auto [place, mask] : llvm::enumerate(op.getMasks())) {
      Value element = advance(address, {}, int64_t(place * countBits(type) / 8));
      elements.append(unpack(loadWords(*this, space, element, type, mask), type));
    }
    scf::YieldOp::create(*this, pack(elements));
    words = branch.getResults();
  }
  replace(op, unpack(words, op.getResultTypes()));
}

static void storeElements(Emitter &emitter, StringRef space, Value address, ValueRange elements,
                          Value mask) {
  SmallVector<Value> inputs = emitter.pack(elements);
  size_t words = inputs.size();
  inputs.push_back(address);
  if (mask)
    inputs.push_back(mask);
  std::string guard = mask ? llvm::formatv("@${0} ", words + 1).str() : "";
  emitter.ptx(llvm::formatv("{0}st.{1}{2} [${3}], {4};", guard, space,
                            getWidthSuffix(elements.getTypes()), words, listWords(0, words)),
              inputs);
}

void Emitter::lower(StoreOp op) {
  StringRef space = op.getStreamed() ? "global.cs" : getSpace(op.getBase());
  Value address = getAddress(op);
  auto [all, some] = combineMasks(*this, op.getMasks());
  storeElements(*this, space, address, op.getValues(), all);
  if (some)
    when(some, [&] {
      for (auto [place, value, mask] : llvm::enumerate(op.getValues(), op.getMasks()))
        storeElements(*this, space,
                      advance(address, {}, int64_t(place * countBits(value.getType()) / 8)), value,
                      mask);
    });
}

void Emitter::lower(SendOp op) {
  SmallVector<Value> inputs = pack(op.getValues());
  size_t words = inputs.size();
  for (Value local : {getAddress(op), getBarrier(op.getBase().getDefiningOp<InboxOp>())})
    inputs.append(ptx("mapa.shared::cluster.u32 $0, $1, $2;", {local, resize(op.getRank(), 32)},
                      getI32Type()));
  ptx(llvm::formatv("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes{0} [${1}], {2}, "
                    "[${3}];",
                    getWidthSuffix(op.getValues().getTypes()), words, listWords(0, words),
                    words + 1),
      inputs);
}

void Emitter::lower(MisalignmentOp op) {
  auto number = [&](uint64_t value) {
    return arith::ConstantIntOp::create(*this, int64_t(value), 64);
  };
  Value address = LLVM::PtrToIntOp::create(*this, getI64Type(), pointers.at(op.getMemory()));
  replace(op, arith::DivUIOp::create(*this, arith::RemUIOp::create(*this, address, number(16)),
                                     number(op.getBytes()))
                  .getResult());
}

void Emitter::lower(CopyOp op) {
  Value bytes = i32(op.getMasks().empty() ? int64_t(op.getBytes()) : 0);
  for (auto [place, mask] : llvm::enumerate(op.getMasks()))
    bytes = arith::SelectOp::create(
        *this, mask, i32(int64_t(op.getBytes() * (place + 1) / op.getMasks().size())), bytes);
  ptx(llvm::formatv("cp.async.{0}.shared.global.L2::128B [$0], [$1], {1}, $2;",
                    op.getBytes() == 16 && !op.getCached() ? "cg" : "ca", op.getBytes()),
      {getAddress(op),
       advance(pointers.at(op.getSource()), op.getSourceOffset(),
               int64_t(op.getSourceDisplacement())),
       bytes});
}

void Emitter::lower(PrefetchOp op) {
  if (op.getMask())
    ptx("@$1 prefetch.global.L2 [$0];", {getAddress(op), op.getMask()});
  else
    ptx("prefetch.global.L2 [$0];", getAddress(op));
}

/// Whole words move by one choice for each bit of the distance, and the rest by a funnel shift.
void Emitter::lower(ShiftOp op) {
  auto bits = int64_t(op.getType(0).getIntOrFloatBitWidth()), step = int64_t(op.getStep()) * bits;
  Value distance = arith::MulIOp::create(*this, resize(op.getPlaces(), 32), i32(bits));
  SmallVector<Value> words = pack(op.getValues());
  for (int64_t jump = int64_t(op.getWidth()) * bits / 2; jump >= std::max<int64_t>(step, 32);
       jump /= 2) {
    Value stays = isEqual(arith::AndIOp::create(*this, distance, i32(jump)), i32(0));
    for (auto [word, next] : llvm::zip(words, llvm::drop_begin(words, jump / 32)))
      word = arith::SelectOp::create(*this, stays, word, next);
  }
  if (step < 32)
    for (auto [word, next] : llvm::zip(words, llvm::drop_begin(words)))
      word = LLVM::FshrOp::create(*this, next, word, distance);
  replace(op, ArrayRef(unpack(words, op.getValues().getTypes())).take_front(op.getNumResults()));
}

void Emitter::lower(ShuffleOp op) {
  Type type = op.getType();
  unsigned bits = type.getIntOrFloatBitWidth();
  Value whole = resize(bitcast(op.getValue(), getIntegerType(bits)), std::max(bits, 32U));
  SmallVector<Value> words = unpack(whole, SmallVector<Type>(bits > 32 ? 2 : 1, getI32Type()));
  Value result =
      LLVM::PoisonOp::create(*this, VectorType::get(int64_t(words.size()), getI32Type()));
  for (auto [place, word] : llvm::enumerate(words)) {
    Value theirs =
        NVVM::ShflOp::create(*this, getI32Type(), i32(-1), word, i32(int64_t(op.getLanes())),
                             i32(31), NVVM::ShflKind::bfly, nullptr);
    result = LLVM::InsertElementOp::create(*this, result, theirs, i32(int64_t(place)));
  }
  replace(op, bitcast(resize(bitcast(result, whole.getType()), bits), type));
}

//===------------------------------------------------------------------------------------------===//
// TMA
//===------------------------------------------------------------------------------------------===//

/// Adds the map and the coordinates to `inputs`, and gives their operand, such as `[$2, {$3, $4}]`.
template <typename Op>
static std::string appendBox(Emitter &emitter, Op op, SmallVector<Value> &inputs) {
  std::string box = llvm::formatv("[${0}, {{{1}}]", inputs.size(),
                                  Emitter::listOperands(inputs.size() + 1, op.getOrigin().size()));
  inputs.push_back(emitter.pointers.at(op.getMap()));
  for (Value coordinate : op.getOrigin())
    inputs.push_back(emitter.resize(coordinate, 32));
  // TMA sees an element of 16 bytes as two.
  if (op.getMap()
          .template getDefiningOp<TensorMapOp>()
          .getBuffer()
          .getType()
          .getElementType()
          .isInteger(128)) {
    Value &first = inputs[inputs.size() - op.getOrigin().size()];
    first = arith::AddIOp::create(emitter, first, first);
  }
  return box;
}

void Emitter::lower(TmaLoadOp op) {
  auto queue = op.getQueue().getDefiningOp<QueueOp>();
  Value barrier = LLVM::LoadOp::create(*this, sharedBase.getType(), getCursor(queue).filling);
  SmallVector<Value> inputs{advance(pointers.at(op.getShared()), op.getOffset()), barrier};
  std::string box = appendBox(*this, op, inputs);
  // On sm_120, a load that might reach another block is a call into the driver. Older GPUs keep the
  // spelling that their oldest drivers know.
  StringRef space = op.getMulticast() || capability < 100 ? "cluster" : "cta";
  std::string text = llvm::formatv("cp.async.bulk.tensor.{0}d.shared::{1}.global.mbarrier::"
                                   "complete_tx::bytes{2} [$0], {3}, [$1]",
                                   op.getOrigin().size(), space,
                                   op.getMulticast() ? ".multicast::cluster" : "", box);
  if (op.getMulticast()) {
    text += llvm::formatv(", ${0}", inputs.size());
    inputs.push_back(resize(i32((1 << queue.getPeers()) - 1), 16));
  }
  when(isLeader(), [&] { ptx(text + ";", inputs); });
}

void Emitter::lower(TmaStoreOp op) {
  SmallVector<Value> inputs{advance(pointers.at(op.getShared()), {}, int64_t(op.getOffset()))};
  std::string box = appendBox(*this, op, inputs);
  when(isLeader(), [&] {
    ptx(llvm::formatv("cp.async.bulk.tensor.{0}d.global.shared::cta.bulk_group {1}, [$0];",
                      op.getOrigin().size(), box),
        inputs);
    NVVM::CpAsyncBulkCommitGroupOp::create(*this);
  });
  keepAhead(op);
}

void Emitter::lower(TmaPrefetchOp op) {
  SmallVector<Value> inputs;
  std::string box = appendBox(*this, op, inputs);
  when(isLeader(), [&] {
    ptx(llvm::formatv("cp.async.bulk.prefetch.tensor.{0}d.L2.global {1};", op.getOrigin().size(),
                      box),
        inputs);
  });
}

} // namespace mlir::isaac::nvvm
