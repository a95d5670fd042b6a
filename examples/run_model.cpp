// Runs a model that isaac.torch.export wrote, with one input and one output. It links only the
// small runtime library. export_resnet50.py makes its files and checks its result.
//
//   run_model resnet50.bin image.raw scores.raw
#include <isaac/Isaac.h>

#include <cstdio>
#include <fstream>

namespace {

/// A tensor's memory on the device that runs the model.
struct Tensor {
  Tensor(isaac::TensorView layout, isaac::Location location)
      : view(layout), bytes(static_cast<size_t>(view.size()) * isaac::bytesOf(view.type)),
        memory(isaac::allocate(bytes, location)) {
    view.data = memory.get();
    view.location = location;
  }

  void read(std::istream &file) const {
    std::vector<char> host(bytes);
    file.read(host.data(), static_cast<std::streamsize>(bytes));
    isaac::copyBytes(view.data, view.location, host.data(), {isaac::MemoryKind::Host}, bytes);
  }

  void write(std::ostream &file) const {
    std::vector<char> host(bytes);
    isaac::copyBytes(host.data(), {isaac::MemoryKind::Host}, view.data, view.location, bytes);
    file.write(host.data(), static_cast<std::streamsize>(bytes)).flush();
  }

  isaac::TensorView view;
  size_t bytes;
  std::shared_ptr<void> memory;
};

template <typename Stream>
Stream open(const std::filesystem::path &path) {
  Stream file(path, std::ios::binary);
  if (!file)
    throw isaac::Error("can't open " + path.string());
  file.exceptions(std::ios::failbit | std::ios::badbit);
  return file;
}

} // namespace

int main(int argc, char **argv) try {
  if (argc != 4) {
    std::fputs("usage: run_model ARCHIVE INPUT OUTPUT\n", stderr);
    return 2;
  }
  bool hasGpu = isaac::gpuCount() > 0;
  isaac::Kernel model =
      isaac::load(argv[1], {.device = hasGpu ? isaac::Device::Cuda : isaac::Device::Sim});
  isaac::Location location{hasGpu ? isaac::MemoryKind::Device : isaac::MemoryKind::Host};

  // The input, the weights and the output.
  std::vector<Tensor> tensors;
  for (const isaac::TensorView &layout : model.tensorsFor({}))
    tensors.emplace_back(layout, location);

  // After their header, whose length comes first, the weights lie in the order of the parameters.
  auto input = open<std::ifstream>(argv[2]);
  auto weights =
      open<std::ifstream>(std::filesystem::path(argv[1]).replace_extension(".safetensors"));
  int64_t headerBytes = 0;
  weights.read(reinterpret_cast<char *>(&headerBytes), sizeof(headerBytes));
  weights.seekg(headerBytes, std::ios::cur);
  isaac::Arguments arguments;
  for (size_t i = 0; i < model.info().parameters.size(); ++i) {
    tensors[i].read(i == 0 ? input : weights);
    arguments.emplace_back(tensors[i].view);
  }

  model(arguments, {tensors.back().view});

  auto output = open<std::ofstream>(argv[3]);
  tensors.back().write(output);
  return 0;
} catch (const std::exception &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
