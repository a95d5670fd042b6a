// Solves Poisson's equation on a square by conjugate gradients, with the matrix in CSR form. Each
// iteration is one call, and its scalars stay on the device.
#include <isaac/Isaac.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

constexpr std::string_view source = R"(
kernel step<T>(start: i32[N + 1], column: i32[Z], value: T[Z],
               inout x: T[N], inout r: T[N], inout p: T[N]) -> (residual: T[]) {
  let q[i < N] = sum(value[z] * pad(p[column[z]], 0) for z if start[i] <= z < start[i + 1])
  let before = dot(r, r)
  let alpha = before / sum(p[i] * q[i] for i)
  x[i] += alpha * p[i]
  r[i] += -alpha * q[i]
  residual = dot(r, r)
  p[i] = r[i] + residual / before * p[i]
})";

struct Matrix {
  std::vector<int32_t> start = {0}, column;
  std::vector<double> value;
};

/// The five-point Laplacian of a grid that is zero outside.
static Matrix laplacian(int side) {
  Matrix a;
  for (int row = 0; row < side * side; ++row) {
    for (auto [down, across] : {std::pair{-1, 0}, {0, -1}, {0, 0}, {0, 1}, {1, 0}}) {
      int i = (row / side) + down, j = (row % side) + across;
      if (i < 0 || i >= side || j < 0 || j >= side)
        continue;
      a.column.push_back((i * side) + j);
      a.value.push_back(down == 0 && across == 0 ? 4 : -1);
    }
    a.start.push_back(static_cast<int32_t>(a.column.size()));
  }
  return a;
}

template <typename T>
static isaac::Buffer<T> upload(const std::vector<T> &values, isaac::MemoryKind memory) {
  isaac::Buffer<T> buffer(values.size(), memory);
  buffer.copyFrom(values);
  return buffer;
}

int main() try {
  bool hasGpu = isaac::gpuCount() > 0;
  auto memory = hasGpu ? isaac::MemoryKind::Device : isaac::MemoryKind::Host;
  int side = hasGpu ? 512 : 64, n = side * side;
  Matrix a = laplacian(side);
  std::vector<double> b(n, 1), solution(n), squared(1, n);

  auto start = upload(a.start, memory), column = upload(a.column, memory);
  auto value = upload(a.value, memory), x = upload(solution, memory);
  auto r = upload(b, memory), p = upload(b, memory), residual = upload(squared, memory);
  size_t entries = a.value.size();
  isaac::Arguments arguments = {start.view({n + 1}),   column.view({entries}),
                                value.view({entries}), x.view({n}),
                                r.view({n}),           p.view({n})};

  isaac::Kernel step =
      isaac::compile(source, {.device = hasGpu ? isaac::Device::Cuda : isaac::Device::Cpu});
  int iterations = 0;
  // Reading the residual waits for the device, so it is done only now and then.
  while (squared[0] > 1e-16 && iterations < n) {
    for (int i = 0; i < 20; ++i, ++iterations)
      step(arguments, {residual.view({})});
    residual.copyTo(squared);
  }

  x.copyTo(solution);
  double worst = 0;
  for (int row = 0; row < n; ++row) {
    double left = -b[row];
    for (int z = a.start[row]; z < a.start[row + 1]; ++z)
      left += a.value[z] * solution[a.column[z]];
    worst = std::max(std::abs(left), worst);
  }
  bool solved = worst < 1e-6;
  std::printf("%s: %d unknowns after %d iterations, largest residual %.1e\n",
              solved ? "right" : "WRONG", n, iterations, worst);
  return solved ? 0 : 1;
} catch (const isaac::Error &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
