// Starts each row's tiles on the aligned address before the row.
//
// Row 1 of `x: bf16[M, 1001]` starts 1 element past a multiple of 16 bytes. So its tiles start at
// the columns -1, 255 and so on, and each thread's run of 8 is an aligned vector. So is its run of
// any tensor whose rows lie alike.

#ifndef ISAAC_TRANSFORMS_LAUNCH_REALIGNER_H
#define ISAAC_TRANSFORMS_LAUNCH_REALIGNER_H

#include "Transforms/Analysis/UnalignedRows.h"
#include "Transforms/Launch/FlatView.h"

namespace mlir::isaac {

class Realigner {
public:
  /// An access's flat buffer, its subscript there, and for a read where it is safe and needed.
  struct Flat {
    Value buffer, subscript, mask;
    /// The shifted index that walks it.
    Value index;
  };

  static std::optional<Realigner> plan(TileBuilder &builder, LaunchOp launch,
                                       const LaunchAxes &axes);

  int64_t getAxis() const { return rows.axis; }
  /// The most that tiles move back along `axis`.
  int64_t getMostSkew(int64_t axis) const { return axis == rows.axis ? rows.mostSkew : 0; }

  /// Moves the tile `places` of `index` back. `getTile` gives the tile that is bound to an axis.
  Value shift(Value index, Value places, function_ref<Value(int64_t axis)> getTile);
  /// Nothing unless a shifted index walks along the rows of `access`, whose subscripts are now
  /// these.
  std::optional<Flat> flatten(const Access &access, ValueRange subscripts);

private:
  struct Shift {
    /// The tile before it moved, and by how much it did.
    Value places, skew;
    /// The guide's address at the row's start, and at the tile's place 0.
    LinearForm row, aligned;
  };

  Realigner(TileBuilder &builder, const LaunchAxes &axes, const UnalignedRows &rows,
            const FlatView &guide)
      : builder(builder), axes(axes), rows(rows), guide(guide) {}

  TileBuilder &builder;
  const LaunchAxes &axes;
  UnalignedRows rows;
  FlatView guide;
  DenseMap<Value, Shift> shifts;
};

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_LAUNCH_REALIGNER_H
