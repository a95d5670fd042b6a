#include "Conversion/ToNVVM/BitFields.h"

#include "dialect/IndexAnalysis.h"

namespace mlir::isaac::nvvm {

static Bits traceBits(Value integer, unsigned budget) {
  auto width = int(integer.getType().getIntOrFloatBitWidth());
  Bits bits(width);
  Operation *op = budget > 0 ? integer.getDefiningOp() : nullptr;
  std::optional<int64_t> constant =
      op && op->getNumOperands() == 2 ? matchInteger(op->getOperand(1)) : std::nullopt;
  // A load gives its elements as the lanes of a word.
  auto lane = dyn_cast_or_null<LLVM::ExtractElementOp>(op);
  auto word = lane ? lane.getVector().getDefiningOp<LLVM::BitcastOp>() : nullptr;
  bool shifts = isa_and_nonnull<arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp>(op) &&
                constant >= 0 && constant < width;
  bool masks = isa_and_nonnull<arith::AndIOp>(op) && constant,
       picks = word && constant && word.getArg().getType().isInteger();
  if (!shifts && !masks && !picks &&
      !isa_and_nonnull<arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp>(op)) {
    for (auto [place, bit] : llvm::enumerate(bits))
      bit = {integer, int(place)};
    return bits;
  }
  // A loaded byte is a source of its own, since the rest of its register isn't known to be zero.
  Value operand = picks ? word.getArg() : op->getOperand(0);
  Bits from = traceBits(operand, budget - 1);
  if (isa<arith::TruncIOp>(op) && operand.getDefiningOp<LLVM::InlineAsmOp>())
    return traceBits(integer, 0);
  int64_t distance = picks                    ? *constant * width
                     : !shifts                ? 0
                     : isa<arith::ShLIOp>(op) ? -*constant
                                              : *constant;
  for (auto [place, bit] : llvm::enumerate(bits)) {
    int64_t old = int64_t(place) + distance;
    if (isa<arith::ExtSIOp, arith::ShRSIOp>(op))
      old = std::min(old, std::ssize(from) - 1);
    if (old >= 0 && old < std::ssize(from) && (!masks || (*constant >> place & 1)))
      bit = from[old];
  }
  return bits;
}

Bits traceBits(Value integer) { return traceBits(integer, /*budget=*/16); }

uint32_t getMask(ArrayRef<Bit> bits) {
  uint32_t mask = 0;
  for (auto [place, bit] : llvm::enumerate(bits))
    mask |= uint32_t(bool(bit.source)) << place;
  return mask;
}

/// The assembler would spend two instructions on a formula with two constants.
static Value buildLogic(PtxBuilder &builder, ValueRange operands, uint8_t table) {
  return LLVM::InlineAsmOp::create(
             builder, builder.getI32Type(), operands,
             "lop3.b32 $0, $1, $2, $3, " + std::to_string(table) + ";", "=r,r,r,r",
             /*has_side_effects=*/false, /*is_align_stack=*/false, LLVM::TailCallKind::None,
             /*asm_dialect=*/nullptr, /*operand_attrs=*/nullptr)
      .getRes();
}

// The truth tables of lop3's operands.
constexpr uint8_t first = 0xf0, second = 0xcc, third = 0xaa;

Value maskAndFlip(PtxBuilder &builder, Value word, uint32_t mask, uint32_t flipped) {
  if (mask == UINT32_MAX && !flipped)
    return word;
  return buildLogic(builder, {word, builder.i32(int32_t(mask)), builder.i32(int32_t(flipped))},
                    (first & second) ^ third);
}

namespace {

/// The bits of a word that come from one source.
struct Move {
  Value source;
  /// How far left it moves, for each of its copies. Several don't overlap.
  SmallVector<int, 2> distances;
  uint32_t mask = 0;
};

Value getWord(PtxBuilder &builder, Value source) {
  return source.getType().getIntOrFloatBitWidth() < 32
             ? arith::ExtUIOp::create(builder, builder.getI32Type(), source)
             : builder.resize(source, 32);
}

/// Null unless each byte is one of at most two sources'.
Value permuteBytes(PtxBuilder &builder, ArrayRef<Bit> bits) {
  SetVector<Value, SmallVector<Value, 2>> sources;
  std::array<std::optional<int>, 4> bytes;
  for (auto [place, bit] : llvm::enumerate(bits)) {
    if (!bit.source)
      continue;
    sources.insert(bit.source);
    int byte = 4 * int(bit.source != sources.front()) + bit.place / 8;
    if (sources.size() > 2 || bit.place % 8 != int(place % 8) ||
        bytes[place / 8].value_or(byte) != byte)
      return nullptr;
    bytes[place / 8] = byte;
  }
  int selector = 0;
  for (auto [place, byte] : llvm::enumerate(bytes))
    selector |= byte.value_or(0) << 4 * place;
  return LLVM::CallIntrinsicOp::create(
             builder, builder.getI32Type(), builder.getStringAttr("llvm.nvvm.prmt"),
             ValueRange{getWord(builder, sources.front()), getWord(builder, sources.back()),
                        builder.i32(selector)})
      .getResult(0);
}

} // namespace

Value gatherBits(PtxBuilder &builder, ArrayRef<Bit> bits) {
  if (!getMask(bits) || llvm::any_of(bits, [](const Bit &bit) { return bit.place >= 32; }))
    return nullptr;
  if (Value word = permuteBytes(builder, bits))
    return word;
  // One multiplication makes several copies of a narrow source.
  SmallVector<Move> moves;
  for (auto [place, bit] : llvm::enumerate(bits)) {
    if (!bit.source)
      continue;
    int distance = int(place) - bit.place,
        width = int(bit.source.getType().getIntOrFloatBitWidth());
    auto *move = llvm::find_if(moves, [&](const Move &known) {
      return known.source == bit.source && llvm::is_contained(known.distances, distance);
    });
    if (move == moves.end()) {
      move = llvm::find_if(moves, [&](const Move &known) {
        return known.source == bit.source && llvm::all_of(known.distances, [&](int other) {
                 return std::min(distance, other) >= 0 && std::abs(distance - other) >= width;
               });
      });
      if (move == moves.end())
        move = &moves.emplace_back(Move{bit.source});
      move->distances.push_back(distance);
    }
    move->mask |= 1U << place;
  }
  Value word;
  for (const Move &move : moves) {
    uint32_t factor = 0;
    for (int distance : move.distances)
      factor |= distance >= 0 ? 1U << distance : 0;
    Value moved = getWord(builder, move.source);
    moved = factor ? arith::MulIOp::create(builder, moved, builder.i32(int32_t(factor))).getResult()
                   : arith::ShRUIOp::create(builder, moved, builder.i32(-move.distances.front()));
    word = word ? buildLogic(builder, {moved, builder.i32(int32_t(move.mask)), word},
                             (first & second) | (~second & third))
                : moved;
  }
  return word;
}

} // namespace mlir::isaac::nvvm
