"""Scans, keyed reductions, scatters, ranks and grouped products, in each of their algorithms on the GPU."""

import isaac
import ml_dtypes
import numpy as np
import pytest

each = pytest.mark.parametrize
f32, bf16 = np.float32, ml_dtypes.bfloat16


def whole(*shape, dtype=f32, low=-8, high=9):
    """Small integers, whose sums are exact in any order."""
    return np.random.default_rng([*shape, high]).integers(low, high, shape).astype(dtype)


def keys(count, *shape, dtype=np.int64):
    """Half of them are one key, and some are out of range."""
    drawn = whole(*shape, dtype=dtype, low=-1, high=count + 1)
    return np.where(whole(*shape, low=0, high=2) > 0, drawn, count // 2).astype(dtype)


def same(out, expected):
    np.testing.assert_array_equal(np.asarray(out, np.float64), np.asarray(expected, np.float64))


@pytest.fixture
def gpu(ptx_device):
    """Runs a kernel with these options of isaac-index, even where the search would do without."""

    def call(source, *args, options="", dynamic=(), **keywords):
        kernel = isaac.compile(source, device=ptx_device, dynamic=dynamic)
        wanted, schedule = f"isaac-index{options},", kernel.schedule(*args, **keywords)
        if wanted not in schedule:
            schedule = f"isaac-normalize,{wanted}isaac-fuse,isaac-tile,isaac-assign-layouts"
        return kernel(*args, schedule=schedule, **keywords)

    return call


class TestScans:
    ROWS = "kernel f<T>(x: T[M, N]) -> (y: T[M, N]) {{ y[m, n] = {} }}"

    @each("m, n", [(70, 12), (5, 201), (3, 3000), (2, 20_000), (1, 300_001), (3, 500_001)])
    def test_rows(self, gpu, m, n):
        x = whole(m, n)
        same(gpu(self.ROWS.format("sum(x[m, j] for j if j <= n)"), x), x.cumsum(1))

    def test_a_long_row_in_place(self, gpu):
        source = """kernel f(inout x: f32[N]) {
          let s[i < N] = sum(x[j] for j if j <= i)
          x[i] = s[i]
        }"""
        x = whole(70_000)
        y = x.copy()
        gpu(source, y)
        same(y, x.cumsum())

    @each("m, n", [(3, 130), (1, 17_003)])
    def test_backwards_without_the_own_term(self, gpu, m, n):
        x = whole(m, n, high=10_000)
        later = np.maximum.accumulate(x[:, ::-1], 1)[:, ::-1]
        same(gpu(self.ROWS.format("max(x[m, j] for j if j > n)"), x), np.c_[later[:, 1:], np.full(m, -np.inf)])

    @each("m, n", [(50, 33), (700, 16)])
    def test_columns(self, gpu, m, n):
        x = whole(m, n)
        same(gpu(self.ROWS.format("2 * sum(x[i, n] for i if i < m)"), x), 2 * (x.cumsum(0) - x))

    def test_terms_of_several_words(self, gpu):
        source = "kernel f(x: f64[N]) -> (at: i64[N]) { at[i] = argmax(x[j] for j if j <= i) }"
        x = whole(9000, dtype=np.float64, high=5000)
        best = np.maximum.accumulate(x)
        same(gpu(source, x), np.searchsorted(best, best))

    def test_logsumexp(self, gpu):
        x = 40 * whole(2, 700)
        x[0, :3] = -np.inf
        y = gpu(self.ROWS.format("logsumexp(x[m, j] for j if j <= n)"), x)
        np.testing.assert_allclose(y, np.logaddexp.accumulate(x.astype(np.float64), 1), rtol=1e-6)
        large = isaac.Spec((1, 1 << 20), "f32")
        source = self.ROWS.format("logsumexp(x[m, j] for j if j <= n)")
        assert isaac.compile(source, device="sim").plan(large).microseconds < 100

    def test_bounds_from_memory(self, gpu):
        source = """kernel f(x: f32[N, D], end: i64[M]) -> (y: f32[M]) {
          y[m] = sum(x[j, d] for j, d if j < end[m])
        }"""
        x, end = whole(300, 3), np.r_[whole(200, dtype=np.int64, high=310), 2**63 - 1, -(2**63)]
        same(gpu(source, x, end), np.r_[0, x.sum(1).cumsum()][end.clip(0, 300)])

    def test_extents_at_launch(self, gpu):
        for x in whole(2, 40), whole(3, 21_001):
            dynamic = {"M": range(1, 9), "N": range(1, 100_000)}
            same(
                gpu(self.ROWS.format("sum(x[m, j] for j if j >= n)"), x, dynamic=dynamic), x[:, ::-1].cumsum(1)[:, ::-1]
            )

    def test_the_order_of_blocks_changes_no_bit(self, monkeypatch):
        x, results = np.random.default_rng(0).standard_normal((1, 50_000), f32), []
        for seed in "01":
            monkeypatch.setenv("ISAAC_SIM_SEED", seed)
            results.append(isaac.compile(self.ROWS.format("sum(x[m, j] for j if j <= n)"), device="sim")(x))
        same(*results)


class TestKeyedReductions:
    ROWS = """kernel f<T>(x: T[N, D], key: i64[N], const V) -> (y: f32[V, D]) {{
      y[v, d] = {}(x[n, d] for n if key[n] == v)
    }}"""

    @each("dtype, n, v, d", [(f32, 100, 9, 5), (bf16, 1500, 300, 16), (f32, 9000, 1000, 1), (f32, 140_000, 6, 1)])
    def test_sums(self, gpu, dtype, n, v, d):
        x, key, expected = whole(n, d, dtype=dtype), keys(v, n), np.zeros((v + 1, d))
        np.add.at(expected, key, x.astype(f32))
        same(gpu(self.ROWS.format("sum"), x, key, V=v), expected[:v])

    @each("name", ["max", "mean"])
    def test_other_reductions(self, gpu, name):
        x, key = whole(600, 4), keys(10, 600)
        expected = [getattr(np, name)(x[key == v], 0) for v in range(10)]
        np.testing.assert_allclose(gpu(self.ROWS.format(name), x, key, V=10), expected, rtol=1e-6)

    def test_a_key_for_each_row_and_a_further_sum(self, gpu):
        source = """kernel f(x: f32[B, N, D], key: i32[B, N], scale: f32[V]) -> (y: f32[B, V]) {
          y[b, v] = sum(x[b, n, d] * scale[v] for n, d if key[b, n] == v and n != 3)
        }"""
        x, key, scale = whole(3, 90, 5), keys(20, 3, 90, dtype=np.int32), whole(20)
        picks = (key[..., None] == np.arange(20)) & (np.arange(90) != 3)[:, None]
        same(gpu(source, x, key, scale), np.einsum("bnd,bnv,v->bv", x, picks, scale))

    @each("n, v", [(999, 7), (20_000, 256), (3000, 10_000)])
    def test_counts(self, gpu, n, v):
        source = "kernel f(key: i32[N], const V) -> (y: i32[V]) { y[v] = sum(1 for n if key[n] == v) }"
        key = keys(v, n, dtype=np.int32)
        same(gpu(source, key, V=v), np.bincount(key + 1, minlength=v + 2)[1:-1])

    def test_extents_at_launch(self, gpu):
        source = """kernel f(x: f32[N], key: i64[N], z: f32[V]) -> (y: f32[V]) {
          y[v] = z[v] + sum(x[n] for n if key[n] == v)
        }"""
        for n, v in (3, 2), (5000, 700):
            x, key, expected = whole(n), keys(v, n), np.ones(v + 1)
            np.add.at(expected, key, x)
            same(gpu(source, x, key, np.ones(v, f32), dynamic={"N": range(1, 9000), "V": range(1, 2000)}), expected[:v])


class TestGroupedProducts:
    LINEAR = """kernel f(x: bf16[M, K], w: bf16[E, N, K], expert: i32[M], bias: f32[N]) -> (y: f32[M, N]) {
      y[m, n] = sum(x[m, k] * pad(w[expert[m], n, k], 0) for k) + bias[n]
    }"""

    @each("options", ["", "{gather=true}"])
    @each("m, e", [(40, 20), (500, 4)])
    def test_rows_in_any_order(self, gpu, options, m, e):
        x, w, expert, bias = (
            whole(m, 128, dtype=bf16),
            whole(e, 64, 128, dtype=bf16),
            keys(e, m, dtype=np.int32),
            whole(64),
        )
        padded = np.concatenate([w.astype(f32), np.zeros((1, 64, 128))])
        expected = np.einsum("mk,mnk->mn", x.astype(f32), padded[expert]) + bias
        same(gpu(self.LINEAR, x, w, expert, bias, options=options), expected)

    def test_the_gradient_of_the_weights(self, gpu):
        source = """kernel f(x: bf16[M, K], dy: bf16[M, N], expert: i32[M], const E) -> (dw: f32[E, N, K]) {
          dw[e, n, k] = sum(dy[m, n] * x[m, k] for m if expert[m] == e)
        }"""
        x, dy, expert = whole(400, 64, dtype=bf16), whole(400, 128, dtype=bf16), keys(6, 400, dtype=np.int32)
        same(
            gpu(source, x, dy, expert, E=6),
            [dy[expert == e].T.astype(f32) @ x[expert == e].astype(f32) for e in range(6)],
        )

    def test_a_layer_of_experts(self, gpu):
        source = """kernel f(x: bf16[M, K], up: bf16[E, 2 * I, K], down: bf16[E, K, I], logit: f32[M, E])
            -> (y: f32[M, K]) {
          let pick[m, r < 2] = argtop(r, logit[m, e] for e)
          let h[m, r, i] = sum(x[m, k] * up[pick[m, r], i, k] for k)
          let a[m, r, i < I] = bf16(relu(h[m, r, i]) * h[m, r, I + i])
          y[m, k] = sum(logit[m, pick[m, r]] * bf16(sum(a[m, r, i] * down[pick[m, r], k, i] for i)) for r)
        }"""
        x, up, down = (whole(*shape, dtype=bf16, low=-1, high=2) for shape in [(50, 64), (6, 128, 64), (6, 64, 64)])
        logit = whole(50, 6)
        pick = np.argsort(-logit, 1, kind="stable")[:, :2]
        h = np.einsum("mk,mrik->mri", x.astype(f32), up.astype(f32)[pick])
        a = (np.maximum(h[..., :64], 0) * h[..., 64:]).astype(bf16).astype(f32)
        rows = np.einsum("mri,mrki->mrk", a, down.astype(f32)[pick]).astype(bf16).astype(f32)
        same(gpu(source, x, up, down, logit), np.einsum("mr,mrk->mk", np.take_along_axis(logit, pick, 1), rows))


class TestScatters:
    @each("n, v, d", [(40, 5000, 8), (700, 3000, 1), (700, 9, 4)])
    def test_adding_in_place(self, gpu, n, v, d):
        table, x, key = whole(v + 1, d), whole(n, d, high=5), keys(v, n)
        expected = table.copy()
        np.add.at(expected, key, x)
        gpu("kernel f(inout t: f32[V, D], x: f32[N, D], at: i64[N]) { t[at[n], d] += x[n, d] }", table[:v], x, key)
        same(table[:v], expected[:v])

    def test_the_last_point_wins(self, gpu):
        table, x, key = whole(2, 51, 8), whole(2, 300, 8), keys(50, 300)
        expected = table.copy()
        for n, at in enumerate(key):
            expected[:, at] = x[:, n]
        source = "kernel f(inout t: f32[B, V, D], x: f32[B, N, D], at: i64[N]) { t[b, at[n], d] = x[b, n, d] }"
        gpu(source, table[:, :50], x, key)
        same(table[:, :50], expected[:, :50])

    def test_an_append_is_the_epilogue_of_its_product(self, ptx_device):
        source = """kernel f(inout cache: f32[B, S, D], x: bf16[B, K], w: bf16[D, K], at: i64[B]) {
          cache[b, at[b], d] = sum(x[b, k] * w[d, k] for k)
        }"""
        kernel, cache = isaac.compile(source, device=ptx_device), np.zeros((3, 9, 32), f32)
        args = cache, whole(3, 64, dtype=bf16), whole(32, 64, dtype=bf16), np.array([8, -1, 0])
        kernel(*args)
        same(cache[[0, 2], [8, 0]], (args[1].astype(f32) @ args[2].astype(f32).T)[[0, 2]])
        assert np.count_nonzero(cache.any(2)) == 2
        assert kernel.ptx(*args).count(".entry") == 1

    def test_reading_the_old_values_costs_no_copy(self, ptx_device):
        source = """kernel f(inout t: f32[V, D], x: f32[D], at: i64[]) -> (y: f32[D]) {
          let scale = max(x[d] for d)
          let first[d] = t[0, d]
          let total[d] = sum(t[v, d] * (x[d] - scale) for v < 9)
          t[at, d] = x[d]
          y[d] = t[0, d] - first[d] + total[d]
        }"""
        kernel, table, x, at = isaac.compile(source, device=ptx_device), whole(5000, 8), whole(8), np.array(0)
        assert kernel.workspace_bytes(table, x, at) < table.nbytes // 10
        expected = x - table[0] + table[:9].sum(0) * (x - x.max())
        same(kernel(table, x, at), expected)

    @each("subscript", ["2 * p + r - 1", "5 * p + r", "p // 3 + 0 * r", "p % 4 + 0 * r", "40 - p - r"])
    def test_known_subscripts_need_no_sort(self, ptx_device, subscript):
        source = f"kernel f(g: f32[P, R]) -> (y: f32[50]) {{ y[{subscript}] += g[p, r] }}"
        kernel, g, expected = isaac.compile(source, device=ptx_device), whole(20, 3), np.zeros(101)
        np.add.at(expected, eval(subscript, dict(zip("pr", np.indices(g.shape), strict=True))), g)
        same(kernel(g), expected[:50])
        assert "isaac-index" not in kernel.schedule(g)


class TestRanks:
    TOP = """kernel f<T>(x: T[M, N], const K) -> (value: T[M, K], at: i64[M, K]) {
      value[m, r] = top(r, x[m, n] for n)
      at[m, r] = argtop(r, x[m, n] for n)
    }"""

    @each(
        "dtype, m, n, k",
        [
            (f32, 20, 8, 2),
            (f32, 9, 256, 8),
            (np.float64, 3, 999, 20),
            (f32, 2, 20_001, 50),
            (f32, 1, 9000, 200),
            (bf16, 2, 1500, 1500),
            (np.int64, 1, 2500, 300),
            (f32, 2, 5000, 5000),
        ],
    )
    def test_largest_first_and_ties_by_index(self, gpu, dtype, m, n, k):
        x = whole(m, n, dtype=dtype, low=-n // 4, high=n // 4)
        order = np.argsort(-x.astype(np.float64), 1, kind="stable")[:, :k]
        value, at = gpu(self.TOP, x, K=k)
        same(at, order)
        same(value, np.take_along_axis(x, order, 1))

    @each("n", [6, 400])
    def test_special_values(self, gpu, n):
        x = np.resize(np.array([-np.inf, -0.0, np.nan, 0.0, np.inf, -np.nan], f32), (1, n))
        value, at = gpu(self.TOP, x, K=n)
        order = np.argsort(np.resize([3, 2, 0, 2, 1, 0], n), kind="stable")
        same(at[0], order)
        same(np.signbit(value[value == 0]), np.signbit(x[0, order][x[0, order] == 0]))

    @each("n, k", [(50, 9), (6000, 9), (600, 600)])
    def test_a_filter_leaves_too_few(self, gpu, n, k):
        source = """kernel f(x: i32[N], const K) -> (at: i64[K]) {
          at[r] = argtop(r, x[n] for n if n % (N // 5) == 7)
        }"""
        x = np.full(n, -(2**31), np.int32)
        x[7 + n // 5] = 2**31 - 1
        same(gpu(source, x, K=k), np.r_[7 + n // 5 * np.array([1, 0, 2, 3, 4]), np.full(k - 5, -1)])

    def test_extents_at_launch(self, gpu):
        for x in whole(2, 5), whole(1, 7000, high=3000):
            at = gpu(self.TOP, x, K=4, dynamic={"M": range(1, 9), "N": range(4, 30_000)})[1]
            same(at, np.argsort(-x, 1, kind="stable")[:, :4])

    def test_a_product_stores_no_scores(self, ptx_device):
        source = """kernel f(q: bf16[M, D], x: bf16[N, D]) -> (at: i64[M, 3]) {
          at[m, r] = argtop(r, sum(q[m, d] * x[n, d] for d) for n)
        }"""
        kernel, q, x = isaac.compile(source, device=ptx_device), whole(64, 32, dtype=bf16), whole(1000, 32, dtype=bf16)
        same(kernel(q, x), np.argsort(-q.astype(f32) @ x.astype(f32).T, 1, kind="stable")[:, :3])
        large = isaac.Spec((2048, 128), "bf16"), isaac.Spec((262_144, 128), "bf16")
        assert kernel.workspace_bytes(*large) < 2048 * 262_144 // 4


@each("running", ["sum(x[m, j] for j if j <= n)", "top(n, x[m, j] for j)", "sum(x[m, j] for j if key[j] == n)"])
def test_a_repair_is_not_their_epilogue(ptx_device, running):
    source = f"""kernel f(x: f32[M, N], key: i64[N], a: f32[M, K], b: f32[L, K], c: f32[L]) -> (y: f32[M, N]) {{
      let running[m, n < N] = {running}
      y[m, n] = running[m, n] * sum(a[m, k] * b[l, k] * c[l] for k, l)
    }}"""
    inputs = whole(16, 300), keys(300, 300), whole(16, 32), whole(40, 32), whole(40)
    inputs[2][1, 4] = np.inf
    schedule = "isaac-normalize{factor=true},isaac-index,isaac-fuse,isaac-tile,isaac-assign-layouts"
    y = isaac.compile(source, device=ptx_device)(*inputs, schedule=schedule)
    same(y, isaac.compile(source, device="cpu")(*inputs))
