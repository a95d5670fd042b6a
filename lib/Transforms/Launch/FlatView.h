// A buffer as one run of memory, from the memory's start to the buffer's last element.

#ifndef ISAAC_TRANSFORMS_LAUNCH_FLATVIEW_H
#define ISAAC_TRANSFORMS_LAUNCH_FLATVIEW_H

#include "Transforms/Launch/TileBuilder.h"

namespace mlir::isaac {

/// Its subscript can say what those of the buffer can't: that a vector is aligned, though it holds
/// the ends of two rows. Addresses are in elements.
class FlatView {
public:
  /// Nothing if the buffer may be empty, runs backwards, or has unaligned elements.
  static std::optional<FlatView> of(TileBuilder &builder, const Access &access);

  LinearForm getAddress(ValueRange subscripts) const;
  LinearForm getMisalignment() const { return builder.misalignment(access); }
  /// How far `address` is past an aligned vector of `width` elements, and where that vector is.
  std::pair<Value, LinearForm> alignDown(const LinearForm &address, int64_t width) const;
  Value getEnd() const { return end; }
  Value buildBuffer() const;

private:
  FlatView(TileBuilder &builder, const Access &access) : builder(builder), access(access) {}

  TileBuilder &builder;
  Access access;
  Value end;
};

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_LAUNCH_FLATVIEW_H
