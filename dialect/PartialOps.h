// The ops by which a launch does part of a reduction for each of its tiles.

#ifndef ISAAC_DIALECT_PARTIALOPS_H
#define ISAAC_DIALECT_PARTIALOPS_H

#include "dialect/Ops.h"

#define GET_OP_CLASSES
#include "dialect/PartialOps.h.inc"

#endif // ISAAC_DIALECT_PARTIALOPS_H
