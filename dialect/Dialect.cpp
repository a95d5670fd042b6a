#include "dialect/Layouts.h"

#include "dialect/Definitions.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::isaac;

/// `d1: 4 by 2`
template <>
struct mlir::FieldParser<Mode> {
  static FailureOr<Mode> parse(AsmParser &parser) {
    Mode mode;
    StringRef name;
    SMLoc start = parser.getCurrentLocation();
    if (parser.parseKeyword(&name) || parser.parseColon() || parser.parseInteger(mode.extent) ||
        parser.parseKeyword("by") || parser.parseInteger(mode.stride))
      return failure();
    if (!name.consume_front("d") || name.getAsInteger(10, mode.axis))
      return parser.emitError(start, "expected an axis, such as 'd0'");
    return mode;
  }
};

namespace mlir::isaac {
static AsmPrinter &operator<<(AsmPrinter &printer, const Mode &mode) {
  return printer << 'd' << mode.axis << ": " << mode.extent << " by " << mode.stride;
}
} // namespace mlir::isaac

#define GET_ATTRDEF_CLASSES
#include "dialect/LayoutAttrs.cpp.inc"

#include "dialect/Dialect.cpp.inc"
#include "dialect/Enums.cpp.inc"
#include "dialect/Interfaces.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialect/Types.cpp.inc"

void IsaacDialect::initialize() {
  addTypes<
#define GET_TYPEDEF_LIST
#include "dialect/Types.cpp.inc"
      >();
  registerGenericOps();
  addAttributes<ThreadLayoutAttr>();
  registerProgramOps();
  registerCallOps(*this);
  registerPartialOps(*this);
  registerIndexedOps(*this);
  registerTileOps();
  registerSharedOps();
  registerThreadOps();
  registerLaneOps(*this);
}

Operation *IsaacDialect::materializeConstant(OpBuilder &builder, Attribute value, Type type,
                                             Location loc) {
  return arith::ConstantOp::materialize(builder, value, type, loc);
}
