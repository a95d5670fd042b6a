#include "Tuner/Migration.h"

#include "Library/StockFiles.h"

#include "llvm/ADT/StringExtras.h"

#include <algorithm>
#include <set>

using namespace isaac;

std::optional<std::string> isaac::formerFingerprint(const Program &program) {
  static const std::map<std::string, std::string> fingerprints = {
      {"axpy", "27f4ae4f6d9a8ee58b38a1a737043d5e325520ddae83a6599760f351bb10a4be"},
      {"batch_norm", "aeb37fca3eaf17eb4491c3d1ef6a825bb7c19a814c61f1f243580927be87eeac"},
      {"gemm_update", "676debae23c1bc19843e720e87954e577a2479a1bd48235c9473071fd34b2cdf"},
      {"layer_norm", "2e0eaef8291f23a09f9d2db48a39fb84afb4fa4b9199c095a717ee4b8ce1dd89"},
      {"rms_norm", "185d2f37414a2ecf7ee719ded22d06b32962380ac1c476b01f2244752f9427ca"},
  };
  auto found = fingerprints.find(program.signature.name);
  if (found == fingerprints.end() ||
      std::ranges::count(stockFiles(), *program.source, &StockFile::text) == 0)
    return std::nullopt;
  return found->second;
}

std::optional<Problem> isaac::formerProblem(const Signature &signature, Problem problem) {
  std::set<ElementType> types;
  for (const Signature::Parameter &parameter : signature.parameters)
    if (parameter.isTensor())
      types.insert(parameter.typeVariable
                       ? problem.types.at(signature.typeVariables[*parameter.typeVariable])
                       : parameter.type);
  if (types.size() != 1)
    return std::nullopt;
  problem.types = {{"T", *types.begin()}};
  return problem;
}

std::string isaac::respell(std::string schedule) {
  constexpr std::string_view former = "isaac-fuse{chain=true running=true}";
  if (size_t place = schedule.find(former); place != std::string::npos)
    schedule.replace(place, former.size(), "isaac-fuse{chain=true}");
  return schedule;
}

/// Its passes and options, but not which launch has which.
static std::multiset<llvm::StringRef> wordsOf(llvm::StringRef schedule) {
  llvm::SmallVector<llvm::StringRef> words;
  llvm::SplitString(schedule, words, "{} ");
  llvm::erase_if(words, [](llvm::StringRef word) { return word.starts_with("launch="); });
  return {words.begin(), words.end()};
}

std::vector<std::string> isaac::proposeSuccessors(const Program &program, const Problem &problem,
                                                  const Gpu &gpu, const std::string &schedule) {
  Schedules schedules(program, problem, gpu);
  std::vector<Candidate> candidates = schedules.neighbours(schedule);
  // It has none where the program now falls into other launches.
  if (candidates.empty())
    candidates = schedules.ranked();
  std::multiset<llvm::StringRef> wanted = wordsOf(schedule);
  std::multimap<size_t, std::string> byDistance;
  for (const Candidate &candidate : candidates) {
    std::vector<llvm::StringRef> differences;
    std::ranges::set_symmetric_difference(wanted, wordsOf(candidate.schedule),
                                          std::back_inserter(differences));
    byDistance.emplace(differences.size(), candidate.schedule);
  }
  auto successors = llvm::make_second_range(byDistance);
  return {successors.begin(), successors.end()};
}
