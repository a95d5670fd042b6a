#ifndef ISAAC_COMMANDS_CALLDATA_H
#define ISAAC_COMMANDS_CALLDATA_H

#include "Commands/Npy.h"
#include "Commands/Request.h"

#include <map>

namespace isaac::commands {

/// The arguments of a job's call. Its tensors have no data until `allocate`.
class CallData {
public:
  struct Tensor {
    const ParameterInfo *parameter = nullptr;
    TensorView view;

    bool isWritten() const { return parameter->kind != ParameterInfo::Kind::Input; }
    /// As in `y: bf16[128, 64]`.
    std::string declaration() const;
  };

  /// Borrows the job, and reads the files that it names.
  explicit CallData(const Job &job);

  /// Puts every tensor in the kernel's device's memory. Inputs without a file are random.
  void allocate();

  std::vector<Argument> arguments() const;
  std::vector<TensorView> outputs() const;
  const std::vector<Tensor> &tensors() const { return all; }

  bool readsFiles() const { return !files.empty(); }
  /// The names of those that have elements and no file.
  std::vector<std::string> randomInputs() const;

  /// The bytes that a call must read and write at least once, if it needs all of each tensor.
  double bytesMoved() const;

  /// A view of the tensor's present values in host memory.
  TensorView download(const Tensor &tensor);

private:
  void bindValue(const Binding &binding);
  void applyLayout(const Binding &binding);
  TensorView allocateLike(const TensorView &view, Location location);

  const Job &job;
  /// Extents, consts, scalars and types.
  std::vector<Argument> values;
  std::map<std::string, NpyArray> files;
  std::vector<Tensor> all;
  std::vector<std::shared_ptr<void>> memory;
};

} // namespace isaac::commands

#endif // ISAAC_COMMANDS_CALLDATA_H
