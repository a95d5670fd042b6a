#ifndef ISAAC_COMMANDS_TUNE_H
#define ISAAC_COMMANDS_TUNE_H

#include "Commands/CallData.h"

namespace isaac::commands {

/// Tunes, and shows the progress if standard error is a terminal.
TuneResult tuneWithProgress(const Job &job, const CallData &data, TuneOptions options);

/// One line on how the search went.
std::string summarize(const TuneResult &result);

/// Does `action` for each job, and returns whether it held for all. A fault in one job's input is
/// reported, and doesn't stop the others.
bool forEachJob(const std::vector<Job> &jobs, const std::function<bool(const Job &)> &action);

} // namespace isaac::commands

#endif // ISAAC_COMMANDS_TUNE_H
