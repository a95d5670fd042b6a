#include "Compiler/Workspace.h"

#include "Execution/Plan.h"

#include <algorithm>

namespace isaac {
namespace {

Expr roundUp(Expr bytes) {
  Expr unit = Expr::constant(Plan::workspaceAlignment);
  return Expr::binary(Expr::Kind::FloorDiv, std::move(bytes) + unit - Expr::constant(1), unit) *
         unit;
}

/// A piece of constant size.
struct Block {
  size_t number = 0;
  int64_t bytes = 0;
  /// The blocks whose lives overlap its own.
  std::vector<const Block *> rivals;
  std::optional<int64_t> offset;
};

/// The largest choose first, and each takes the lowest place that its rivals leave. Gives the
/// total.
int64_t placeBlocks(std::vector<Block> &blocks, std::span<const WorkspacePiece> pieces) {
  std::vector<Block *> live, bySize;
  for (Block &block : blocks) {
    std::erase_if(live, [&](Block *other) {
      return pieces[other->number].lastStep < pieces[block.number].firstStep;
    });
    for (Block *other : live) {
      other->rivals.push_back(&block);
      block.rivals.push_back(other);
    }
    live.push_back(&block);
    bySize.push_back(&block);
  }
  std::ranges::sort(bySize, {},
                    [](Block *block) { return std::pair(-block->bytes, block->number); });
  int64_t total = 0;
  for (Block *block : bySize) {
    std::erase_if(block->rivals, [](const Block *rival) { return !rival->offset; });
    std::ranges::sort(block->rivals, {}, &Block::offset);
    int64_t offset = 0;
    for (const Block *rival : block->rivals)
      if (*rival->offset - offset < block->bytes)
        offset = std::max(offset, *rival->offset + rival->bytes);
    block->offset = offset;
    // Throws where the sum overflows.
    total = std::max(total, addOffsets(Expr::constant(offset), Expr::constant(block->bytes)).value);
  }
  return total;
}

/// Pieces of one size that is known only at launch.
struct Shelf {
  size_t place(const WorkspacePiece &piece) {
    auto free =
        std::ranges::find_if(lastSteps, [&](size_t last) { return last < piece.firstStep; });
    auto slot = size_t(free - lastSteps.begin());
    lastSteps.resize(std::max(lastSteps.size(), slot + 1));
    lastSteps[slot] = piece.lastStep;
    return slot;
  }

  Expr bytes;
  /// For each slot.
  std::vector<size_t> lastSteps;
  /// The number of each piece, and its slot.
  std::vector<std::pair<size_t, size_t>> places;
};

} // namespace

Expr addOffsets(const Expr &lhs, const Expr &rhs) {
  Expr sum = lhs + rhs;
  return lhs.isConstant() && rhs.isConstant() ? Expr::constant(sum.evaluate({})) : sum;
}

WorkspaceLayout::WorkspaceLayout(std::span<const WorkspacePiece> pieces) : offsets(pieces.size()) {
  std::vector<Block> blocks;
  std::vector<Shelf> shelves;
  for (size_t number = 0; number < pieces.size(); ++number) {
    const WorkspacePiece &piece = pieces[number];
    if (piece.bytes.isConstant()) {
      blocks.push_back({number, roundUp(piece.bytes).evaluate({})});
      continue;
    }
    auto shelf = std::ranges::find(shelves, piece.bytes, &Shelf::bytes);
    if (shelf == shelves.end())
      shelf = shelves.insert(shelf, {piece.bytes});
    shelf->places.emplace_back(number, shelf->place(piece));
  }
  bytes = Expr::constant(placeBlocks(blocks, pieces));
  for (const Block &block : blocks)
    offsets[block.number] = Expr::constant(*block.offset);
  for (const Shelf &shelf : shelves) {
    auto getEnd = [&](size_t slots) {
      return bytes + roundUp(shelf.bytes) * Expr::constant(int64_t(slots));
    };
    for (auto [number, slot] : shelf.places)
      offsets[number] = slot > 0 ? getEnd(slot) : bytes;
    bytes = getEnd(shelf.lastSteps.size());
  }
}

} // namespace isaac
