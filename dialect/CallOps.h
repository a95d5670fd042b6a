// The op by which a kernel runs one of its regions.

#ifndef ISAAC_DIALECT_CALLOPS_H
#define ISAAC_DIALECT_CALLOPS_H

#include "dialect/Ops.h"

#define GET_OP_CLASSES
#include "dialect/CallOps.h.inc"

#endif // ISAAC_DIALECT_CALLOPS_H
