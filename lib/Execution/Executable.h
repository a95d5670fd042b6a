#ifndef ISAAC_EXECUTION_EXECUTABLE_H
#define ISAAC_EXECUTION_EXECUTABLE_H

#include "Execution/Binary.h"
#include "Execution/Matching.h"

struct CUmod_st;  // NOLINT(readability-identifier-naming)
struct CUfunc_st; // NOLINT(readability-identifier-naming)

#include <memory>

namespace isaac {

namespace driver {
class Queue;
} // namespace driver

/// Code for one problem, on any device.
class Runnable {
public:
  virtual ~Runnable() = default;

  /// `queue` is null on the cpu. Without a `workspace` of the caller's, the queue's arena is used.
  virtual void run(const Binding &binding, const Binding::Addresses &addresses,
                   const driver::Queue *queue, std::span<std::byte> workspace = {}) const = 0;

  /// Whether the call meets the conditions that the code leaves to run time.
  virtual bool accepts(const Binding & /*binding*/) const { return true; }

  virtual size_t workspaceBytes(const Binding & /*binding*/) const { return 0; }
};

/// A binary loaded into a context.
class Executable final : public Runnable {
public:
  Executable(const Signature &signature, const Binary &binary, const driver::Queue &queue);

  /// Allocates nothing, once the stream's arena is large enough.
  void run(const Binding &binding, const Binding::Addresses &addresses, const driver::Queue *queue,
           std::span<std::byte> workspace = {}) const override;
  bool accepts(const Binding &binding) const override;
  size_t workspaceBytes(const Binding &binding) const override;

  size_t countSteps() const { return plan.steps.size(); }
  /// As `run`, for the steps from `first` up to `end`.
  void runSteps(const Binding &binding, const Binding::Addresses &addresses,
                const driver::Queue *queue, std::span<std::byte> workspace, size_t first,
                size_t end) const;

private:
  Plan plan;
  SymbolTable symbolTable;
  /// Null for those that no step uses.
  std::vector<std::shared_ptr<CUmod_st>> modules;
  /// One for each step.
  std::vector<CUfunc_st *> functions;
  /// In any one step.
  size_t mostParameters = 0, mostTensorMaps = 0;
};

} // namespace isaac

#endif // ISAAC_EXECUTION_EXECUTABLE_H
