isaac_tablegen(Dialect.td Dialect.h.inc -gen-dialect-decls -dialect=isaac)
isaac_tablegen(Dialect.td Dialect.cpp.inc -gen-dialect-defs -dialect=isaac)
isaac_tablegen(Ops.td Enums.h.inc -gen-enum-decls)
isaac_tablegen(Ops.td Enums.cpp.inc -gen-enum-defs)
isaac_tablegen(GenericOps.td GenericEnums.h.inc -gen-enum-decls)
isaac_tablegen(GenericOps.td GenericEnums.cpp.inc -gen-enum-defs)
isaac_tablegen(Bases.td Interfaces.h.inc -gen-op-interface-decls)
isaac_tablegen(Bases.td Interfaces.cpp.inc -gen-op-interface-defs)
foreach(group CallOps GenericOps IndexedOps LaneOps Ops PartialOps SharedOps ThreadOps TileOps)
  isaac_tablegen(${group}.td ${group}.h.inc -gen-op-decls)
  isaac_tablegen(${group}.td ${group}.cpp.inc -gen-op-defs)
endforeach()
isaac_tablegen(Types.td Types.h.inc -gen-typedef-decls -typedefs-dialect=isaac)
isaac_tablegen(AllTypes.td Types.cpp.inc -gen-typedef-defs -typedefs-dialect=isaac)
isaac_tablegen(Layouts.td LayoutAttrs.h.inc -gen-attrdef-decls -attrdefs-dialect=isaac)
isaac_tablegen(Layouts.td LayoutAttrs.cpp.inc -gen-attrdef-defs -attrdefs-dialect=isaac)
isaac_tablegen(Layouts.td LayoutTypes.h.inc -gen-typedef-decls -typedefs-dialect=isaac)

isaac_add_library(dialect MLIR
  CallOps.cpp
  Combiner.cpp
  Dialect.cpp
  GenericOps.cpp
  IndexAnalysis.cpp
  IndexedOps.cpp
  LaneOps.cpp
  Layouts.cpp
  Moments.cpp
  Ops.cpp
  PartialOps.cpp
  SharedOps.cpp
  Syntax.cpp
  ThreadOps.cpp
  TileOps.cpp)
