#include <cuda_fp16.h>
#include <isaac/Isaac.h>

void call(const isaac::Kernel &kernel, __half *x, size_t rows, int columns, cudaStream_t stream) {
  kernel({isaac::TensorView(x, {rows, columns}), isaac::named("by", 2)}, {}, {.stream = stream});
}
