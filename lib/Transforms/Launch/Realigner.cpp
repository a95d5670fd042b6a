#include "Transforms/Launch/Realigner.h"

#include "Transforms/Analysis/Dependences.h"

namespace mlir::isaac {

std::optional<Realigner> Realigner::plan(TileBuilder &builder, LaunchOp launch,
                                         const LaunchAxes &axes) {
  std::optional<UnalignedRows> rows = UnalignedRows::find(launch, axes, builder.analysis);
  std::optional<FlatView> guide = rows ? FlatView::of(builder, rows->guide) : std::nullopt;
  return guide ? std::optional(Realigner(builder, axes, *rows, *guide)) : std::nullopt;
}

Value Realigner::shift(Value index, Value places, function_ref<Value(int64_t)> getTile) {
  auto subscripts = llvm::map_to_vector(rows.guide.subscripts, [&](Value subscript) {
    LinearForm old = builder.form(subscript), start{{}, old.constant};
    for (auto [atom, factor] : old.terms)
      if (atom != rows.index)
        start.add(builder.form(isHostValue(atom) ? atom : getTile(axes.axisOf.lookup(atom))),
                  factor);
    return builder.sum(start);
  });
  Shift &shift = shifts[index] = {places, builder.index(0), guide.getAddress(subscripts)};
  shift.aligned = shift.row;
  if (rows.mostSkew == 0)
    return places;
  std::tie(shift.skew, shift.aligned) = guide.alignDown(shift.row, rows.width);
  return builder.apply<arith::SubIOp>({places, shift.skew});
}

std::optional<Realigner::Flat> Realigner::flatten(const Access &access, ValueRange subscripts) {
  IndexAnalysis &analysis = builder.analysis;
  Value index = getRowIndex(analysis, access);
  std::optional<FlatView> view =
      shifts.contains(index) ? FlatView::of(builder, access) : std::nullopt;
  if (!view)
    return std::nullopt;
  const Shift &shift = shifts.at(index);
  int64_t width = 16 / access.getElementBytes();

  // Where the rows lie as the guide's do, the sum is restated so that its alignment shows.
  LinearForm address = view->getAddress(subscripts);
  LinearForm apart = LinearForm(address).add(builder.form(shift.skew)).add(shift.row, -1);
  LinearForm drift = LinearForm(apart).add(builder.form(shift.places), -1);
  drift.add(view->getMisalignment()).add(guide.getMisalignment(), -1).constant = 0;
  if (analysis.getDivisor(drift) % width == 0)
    address = apart.add(shift.aligned);

  Flat flat{view->buildBuffer(), builder.sum(address), nullptr, index};
  if (access.isWrite())
    return flat;
  // A vector is cut only at the buffer's ends. At a row's it is whole or left out.
  Value end =
      builder.apply<arith::AddIOp>({shift.skew, builder.add(getIndexExtent(index), width - 1)});
  Value vectors = builder.apply<FloorDivOp>({end, builder.index(width)});
  flat.mask = builder.both(
      builder.isBelow(shift.places, builder.apply<arith::MulIOp>({vectors, builder.index(width)})),
      builder.isInside(flat.subscript, view->getEnd()));
  return flat;
}

} // namespace mlir::isaac
