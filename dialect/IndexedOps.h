// The ops of scatters, ranks and checked subscripts.

#ifndef ISAAC_DIALECT_INDEXEDOPS_H
#define ISAAC_DIALECT_INDEXEDOPS_H

#include "dialect/Ops.h"

#define GET_OP_CLASSES
#include "dialect/IndexedOps.h.inc"

#endif // ISAAC_DIALECT_INDEXEDOPS_H
