"""Programs whose indices the compiler splits, reverses or unrolls. Small integers make every result exact."""

import isaac
import numpy as np
import pytest

GROUP_SUMS = "require C % 3 == 0; let a[n, g < C // 3] = sum(x[n, 3 * g + i, p] for i < 3, p)"
PROGRAMS = {
    "subtracted-tap": (
        """(x: f16[N, C], w: f16[K, 5, C]) -> (y: f16[N, K]) {
          y[p, k] = sum(pad(x[p + 1 - 2 * r, c], 0) * w[k, r, c] for r, c)""",
        [(70, 32), (40, 5, 32)],
    ),
    "group-with-many-readers": (
        f"""(x: f16[N, C, P]) -> (y: f32[N, C, P], top: f32[N, P], shifted: bool[C, N, P]) {{ {GROUP_SUMS}
          y[n, c, p] = x[n, c, p] - a[n, c // 3]
          top[n, p] = max(y[n, c, p] for c)
          shifted[c, n, p] = pad(y[n, c - 1, p], 1) > 0""",
        [(4, 12, 50)],
    ),
    "group-in-place": (
        f"(inout x: f16[N, C, P]) {{ {GROUP_SUMS}; x[n, c, p] = x[n, c, p] - a[n, c // 3]",
        [(4, 12, 50)],
    ),
    "grouped-convolution": (
        """(x: f16[N, C, L], w: f16[C, 16, 3]) -> (y: f16[N, C, L], best: i64[N, L]) {
          y[n, k, p] = relu(sum(pad(x[n, k // 16 * 16 + c, p + r - 1], 0) * w[k, c, r] for c, r))
          best[n, p] = argmax(y[n, k, p] for k)""",
        [(3, 48, 21), (48, 16, 3)],
    ),
    "patches": (
        """(x: f16[N, C, L], w: f16[K, C, 16]) -> (y: f16[N, K, 5]) {
          y[n, k, p] = sum(pad(x[n, c, 16 * p + r - 3], 0) * w[k, c, r] for c, r)""",
        [(9, 3, 71), (24, 3, 16)],
    ),
    "flattened-beside-rows": (
        f"""(x: f16[N, 4]) -> (s: f32[N, 4], flat: f32[4 * N - 1], last: f32[4]) {{
          s[a, b] = x[a, b] - sum(x[a, j] for j)
          let long[a, b] = x[a, b]{" + x[a, b]" * 300}
          let sums[a, b] = sum(x[a, j] * x[j, b] for j < 4)
          flat[i] = long[i // 4, i % 4]
          last[b] = sums[2, b]""",
        [(6, 4)],
    ),
    "short-sum": (
        """(x: f16[N, 3]) -> (d: f32[N, N], y: f32[N, 3]) {
          d[i, j] = sum(x[i, c] * x[j, c] for c)
          y[i, e] = sum(x[j, e] * d[i, j] for j)""",
        [(50, 3)],
    ),
}


@pytest.mark.parametrize("dynamic", [[], ["N"]], ids=["fixed", "dynamic"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_agrees_with_plain_loops(ptx_device, name, dynamic):
    text, shapes = PROGRAMS[name]
    inputs = [np.random.default_rng(shape).integers(-3, 4, shape).astype(np.float16) for shape in shapes]

    def run(kernel, **options):
        copies = [x.copy() for x in inputs]
        return kernel(*copies, **options), copies

    source = f"kernel changed{text} }}"
    expected = run(isaac.compile(source, device="cpu"))
    kernel = isaac.compile(source, device=ptx_device, dynamic=dynamic)
    schedules = kernel.schedules(*inputs)
    for schedule in schedules[::24] + [schedule for schedule in schedules if "repack" in schedule][:2]:
        np.testing.assert_equal(run(kernel, schedule=schedule), expected)
