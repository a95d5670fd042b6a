// How the tuning results of earlier releases stay in use.
#ifndef ISAAC_TUNER_MIGRATION_H
#define ISAAC_TUNER_MIGRATION_H

#include "Compiler/Compiler.h"

namespace isaac {

/// The fingerprint that the program had in 0.1, if it is a stock kernel that has since come to
/// take more types.
std::optional<std::string> formerFingerprint(const Program &program);

/// The same problem as 0.1 wrote it, where all the tensors had the one type `T`.
std::optional<Problem> formerProblem(const Signature &signature, Problem problem);

/// A stored schedule, without the options that the passes no longer have.
std::string respell(std::string schedule);

/// Legal schedules to take the place of one that the passes refuse, the most like it first.
std::vector<std::string> proposeSuccessors(const Program &program, const Problem &problem,
                                           const Gpu &gpu, const std::string &schedule);

} // namespace isaac

#endif // ISAAC_TUNER_MIGRATION_H
