// What the rest of the runtime takes for granted of data that it has read from a file.
#ifndef ISAAC_EXECUTION_CONSISTENCY_H
#define ISAAC_EXECUTION_CONSISTENCY_H

#include "Execution/ArchiveContents.h"

namespace isaac {

/// Whether the operator is known and has its number of operands. Those aren't looked into.
bool isConsistent(const Expr &expr);
bool isConsistent(const Binary &binary);

/// Whether every number that names a type, a symbol or a parameter names one, and the problems fit
/// the signature.
bool isConsistent(const detail::ArchiveContents::Entry &entry);

} // namespace isaac

#endif // ISAAC_EXECUTION_CONSISTENCY_H
