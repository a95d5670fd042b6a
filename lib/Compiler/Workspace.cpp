#include "Compiler/Workspace.h"

#include "Launch/Plan.h"

#include <algorithm>
#include <map>

namespace isaac {
namespace {

Expr roundUp(Expr bytes) {
  Expr unit = Expr::constant(Plan::workspaceAlignment);
  return Expr::binary(Expr::Kind::FloorDiv, std::move(bytes) + unit - Expr::constant(1), unit) *
         unit;
}

/// For pieces of constant size. Each takes the smallest gap that it fits.
class Heap {
public:
  int64_t place(int64_t bytes, const WorkspacePiece &piece) {
    std::erase_if(live, [&](const auto &entry) { return entry.second.lastStep < piece.firstStep; });
    int64_t end = 0, best = -1, bestGap = INT64_MAX;
    for (const auto &[start, block] : live) {
      if (int64_t gap = start - end; bytes <= gap && gap < bestGap)
        best = end, bestGap = gap;
      end = block.end;
    }
    int64_t offset = best < 0 ? end : best;
    // Throws where the sum overflows.
    end = (Expr::constant(offset) + Expr::constant(bytes)).evaluate({});
    if (bytes > 0)
      live[offset] = {end, piece.lastStep};
    size = std::max(size, end);
    return offset;
  }

  int64_t size = 0;

private:
  struct Block {
    int64_t end;
    size_t lastStep;
  };

  /// By their offsets.
  std::map<int64_t, Block> live;
};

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
  Heap heap;
  std::vector<Shelf> shelves;
  for (size_t number = 0; number < pieces.size(); ++number) {
    const WorkspacePiece &piece = pieces[number];
    if (piece.bytes.isConstant()) {
      offsets[number] = Expr::constant(heap.place(roundUp(piece.bytes).evaluate({}), piece));
      continue;
    }
    auto shelf = std::ranges::find(shelves, piece.bytes, &Shelf::bytes);
    if (shelf == shelves.end())
      shelf = shelves.insert(shelf, {piece.bytes});
    shelf->places.emplace_back(number, shelf->place(piece));
  }
  bytes = Expr::constant(heap.size);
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
