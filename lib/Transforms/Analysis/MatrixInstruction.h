// What mma.sync and wgmma ask of their operands.
//
// Both give a warp 16 rows of the accumulator, and spread each 8 columns of them alike. Both take 8
// steps of depth of one 32-bit register each, or of one f64.

#ifndef ISAAC_TRANSFORMS_ANALYSIS_MATRIXINSTRUCTION_H
#define ISAAC_TRANSFORMS_ANALYSIS_MATRIXINSTRUCTION_H

#include "dialect/TileOps.h"

namespace mlir::isaac {

/// The elements of an operand in one register.
int64_t getPacking(Type operandType);
inline int64_t getInstructionDepth(Type operandType) { return 8 * getPacking(operandType); }

/// Of a grid's `gemms`, whether this one runs inside the loop of the last, to give its operand.
bool isFeeder(GemmOp gemm, ArrayRef<GemmOp> gemms);

/// The depth between a lane's two registers of an operand.
int64_t getHalfDepth(GemmOp gemm);

struct MatrixLayouts {
  ThreadLayoutAttr lhs, rhs, accumulator;
};

/// Warps take turns along the rows, 16 at a time, and each has one stretch of the columns. Fails if
/// the tiles don't divide so.
FailureOr<MatrixLayouts> getMatrixLayouts(GemmOp gemm, int64_t rowWarps, int64_t columnWarps);

/// The warps along the rows and the columns of a `gemm` that has its layouts.
FailureOr<std::pair<int64_t, int64_t>> getWarps(GemmOp gemm);

/// The fields of a wgmma descriptor, in bytes.
struct SharedOperand {
  bool isTransposed = false;
  int64_t leading = 16, stride = 16;
};

struct WgmmaShape {
  /// The columns of one instruction.
  int64_t width = 0;
  /// Absent if it is in registers.
  std::optional<SharedOperand> lhs;
  SharedOperand rhs;
};

/// The widest instruction that can read the operands where they are.
FailureOr<WgmmaShape> getWgmmaShape(GemmOp gemm);

} // namespace mlir::isaac

#endif // ISAAC_TRANSFORMS_ANALYSIS_MATRIXINSTRUCTION_H
