"""Sums of products, in every type and layout, with work fused before and after them."""

import isaac
import numpy as np
import pytest
from reference import TYPES, array, assert_matches, exact, gelu, sample, softmax

PRODUCT = "kernel mm<T, U>(a: T[I, L], b: T[L, J]) -> (c: U[I, J]) { c[i, j] = sum(a[i, l] * b[l, j] for l) }"
BATCHED = """kernel bmm<T>(a: T[G, I, L], b: T[G, L, J]) -> (c: T[G, I, J]) {
  c[g, i, j] = sum(a[g, i, l] * b[g, l, j] for l)
}"""


@pytest.mark.parametrize("element", ["f16", "bf16", "f32", "f64", "c64", "c128"])
@pytest.mark.parametrize("i, j, l", [(1, 1, 1), (128, 128, 64), (67, 137, 75), (2, 3, 2051)])
def test_sizes(run, element, i, j, l):
    a, b = sample(element, i, l), sample(element, l, j, salt="b")
    assert_matches(run(PRODUCT, a, b, U=element), exact(a) @ exact(b), element)


@pytest.mark.parametrize("element, result", [("i8", "i32"), ("u8", "i32"), ("f8e4m3", "f32"), ("f8e5m2", "f32")])
def test_bytes(run, element, result):
    a, b = sample(element, 48, 288), sample(element, 40, 288).T
    assert_matches(run(PRODUCT, a, b, U=result), exact(a) @ exact(b), result)


VIEWS = {
    "rows": lambda store, n, m: store[:n, :m],
    "columns": lambda store, n, m: store[:m, :n].T,
    "unaligned": lambda store, n, m: store[1 : n + 1, 3 : m + 3],
    "stepped": lambda store, n, m: store[: 2 * n : 2, : 2 * m : 2],
    "reversed": lambda store, n, m: store[:n, :m][::-1, ::-1],
    "broadcast": lambda store, n, m: np.broadcast_to(store[0, :m], (n, m)),
}


@pytest.mark.parametrize("right", ["rows", "columns"])
def test_one_kernel_serves_every_view(device, right):
    product = isaac.compile(PRODUCT, device=device)
    b = VIEWS[right](sample("f16", 96, 96), 80, 56)
    for view in VIEWS.values():
        a = view(sample("f16", 160, 160), 72, 80)
        assert_matches(product(a, b, U="f32"), exact(a) @ exact(b))


@pytest.mark.parametrize("view", ["rows", "columns", "unaligned", "stepped", "reversed"])
def test_output_view_leaves_its_surroundings(run, view):
    a, b = sample("bf16", 35, 64), sample("bf16", 64, 52)
    store, expected = np.full((112, 112), -5, TYPES["bf16"]), np.full((112, 112), -5.0)
    run(PRODUCT, a, b, out=VIEWS[view](store, 35, 52))
    VIEWS[view](expected, 35, 52)[:] = exact(a) @ exact(b)
    assert_matches(store, expected)


@pytest.mark.parametrize("dynamic", [[], ["I"]])
def test_last_tiles_may_overlap_but_never_in_place(ptx_device, dynamic):
    source = """kernel mm<T>(a: T[I, L], b: T[J, L], r: T[I, J]) -> (c: T[I, J]) {
      c[i, j] = r[i, j] + sum(a[i, l] * b[j, l] for l)
    }"""
    product = isaac.compile(source, device=ptx_device, dynamic=dynamic)
    a, b, r = sample("f16", 131, 64), sample("f16", 72, 64, salt="b"), sample("f16", 131, 72, salt="r")
    expected = exact(r) + exact(a) @ exact(b).T
    assert_matches(product(a, b, r), expected, "f16")
    assert_matches(product(a, b, r, out=r), expected, "f16")


@pytest.mark.parametrize("l", [7, 16, 127, 129, 520])
def test_each_term_counts_once(run, l):
    a, b = array("bf16", np.ones((9, l))), array("bf16", np.ones((l, 24)))
    assert (run(PRODUCT, a, b, U="f32") == l).all()


@pytest.mark.parametrize("i, j, l", [(0, 4, 8), (4, 0, 8), (4, 8, 0)])
def test_empty(run, i, j, l):
    assert_matches(run(PRODUCT, sample("f16", i, l), sample("f16", l, j), U="f16"), np.zeros((i, j)))


def test_batches_that_share_an_operand(run):
    a, b = sample("bf16", 3, 40, 48), sample("bf16", 48, 24)
    assert_matches(run(BATCHED, a, np.broadcast_to(b, (3, 48, 24))), exact(a) @ exact(b))


def test_groups_of_indices(run):
    source = """kernel f(a: bf16[P, U, Q, V], b: bf16[V, R, U]) -> (c: f32[Q, R, P]) {
      c[q, r, p] = sum(a[p, u, q, v] * b[v, r, u] for u, v)
    }"""
    a, b = sample("bf16", 5, 3, 14, 16), sample("bf16", 16, 18, 3)
    assert_matches(run(source, a, b), np.einsum("puqv,vru->qrp", *exact(a, b)))


class TestAccuracy:
    def test_f32_keeps_every_bit(self, run):
        a = array("f32", 1 + np.arange(64 * 64).reshape(64, 64) * 2.0**-22)
        assert (run(PRODUCT, np.eye(64, dtype=np.float32), a, U="f32") == a).all()

    @pytest.mark.parametrize("magnitude", [2.0**-100, 2.0**100])
    def test_f32_sums_have_no_drift_at_any_magnitude(self, run, magnitude):
        a, b = abs(sample("f32", 32, 3000)) * np.float32(magnitude), abs(sample("f32", 3000, 32))
        np.testing.assert_allclose(run(PRODUCT, a, b, U="f32"), exact(a) @ exact(b), rtol=3e-6)

    @pytest.mark.parametrize("element", ["f32", "c64"])
    def test_sums_of_one_sign_have_no_bias(self, run, element):
        """Tensor cores truncate, so all their errors would add up."""
        a, b = (array(element, abs(sample("f32", *shape))) for shape in ((256, 1024), (1024, 256)))
        expected = exact(a) @ exact(b)
        assert np.linalg.norm(run(PRODUCT, a, b, U=element) - expected) < 1.2e-6 * np.linalg.norm(expected)

    def test_infinities_and_nans_stay_in_their_rows(self, run):
        a, b = np.ones((72, 64), np.float32), np.ones((64, 72), np.float32)
        a[1, 2], a[70, 63], a[9, 0] = np.inf, -np.inf, np.nan
        assert_matches(run(PRODUCT, a, b, U="f32"), np.repeat(exact(a).sum(1, keepdims=True), 72, 1))

    @pytest.mark.parametrize("element", ["bf16", "f8e4m3"])
    def test_a_small_remainder_survives_a_long_sum(self, run, element):
        terms = np.concatenate([[16, 0.5], np.full(2047, 4.0), np.full(2047, -4.0)])
        a, b = array(element, np.ones((16, 4096))), array(element, np.tile(terms, (16, 1))).T
        assert (run(PRODUCT, a, b, U="f32") == 16.5).all()

    def test_tf32_rounds_only_the_operands(self, run):
        source = PRODUCT.replace("a[i, l] * b[l, j]", "tf32(a[i, l]) * tf32(b[l, j])")
        a, b = array("f32", sample("f16", 40, 72)), array("f32", sample("f16", 72, 48))
        assert_matches(run(source, a * np.float32(1 + 2**-14), b, U="f32"), exact(a) @ exact(b))


@pytest.mark.parametrize("m, n, k", [(3, 72, 128), (133, 45, 52)])
class TestFusion:
    def layer(self, run, body, m, n, k, result="y: f16[M, N]"):
        """Runs `body` on x[M, K], two weights u and v[N, K], and a bias b[N]."""
        source = f"kernel f(x: f16[M, K], u: f16[N, K], v: f16[N, K], b: f16[N]) -> ({result}) {{ {body} }}"
        inputs = sample("f16", m, k), sample("f16", n, k), sample("f16", n, k, salt="v"), sample("f16", n)
        return run(source, *inputs), *exact(*inputs)

    def test_epilogue(self, run, m, n, k):
        y, x, u, _, b = self.layer(run, "y[m, n] = gelu(b[n] + sum(x[m, k] * u[n, k] for k)) - m % 3", m, n, k)
        assert_matches(y, gelu(x @ u.T + b) - np.arange(m)[:, None] % 3)

    def test_two_products_of_one_input(self, run, m, n, k):
        body = "y[m, n] = sigmoid(sum(x[m, k] * u[n, k] for k)) * sum(v[n, k] * x[m, k] for k)"
        y, x, u, v, _ = self.layer(run, body, m, n, k)
        assert_matches(y, x @ v.T / (1 + np.exp(-x @ u.T)))

    def test_prologue_is_not_applied_to_padding(self, run, m, n, k):
        y, x, u, _, _ = self.layer(run, "y[m, n] = sum(f16(abs(x[m, k]) + 1) * f16(u[n, k] + 2) for k)", m, n, k)
        assert_matches(y, exact(array("f16", abs(x) + 1)) @ exact(array("f16", u + 2)).T)

    def test_reduction_beside_the_product(self, run, m, n, k):
        body = "y[m, n] = sum(x[m, k] * u[n, k] for k) / sqrt(sum(x[m, k] ** 2 for k))"
        y, x, u, _, _ = self.layer(run, body, m, n, k)
        assert_matches(y, x @ u.T / np.linalg.norm(x, axis=1, keepdims=True))

    def test_reductions_after_the_product(self, run, m, n, k):
        body = """let z[m, n] = sum(x[m, k] * u[n, k] for k)
          best[m] = argmax(z[m, n] for n)
          let peak[m] = max(z[m, n] for n)
          total[m] = log(sum(exp(z[m, n] - peak[m]) for n)) + peak[m]"""
        (best, total), x, u, _, _ = self.layer(run, body, m, n, k, "best: i64[M], total: f32[M]")
        assert_matches(best, (x @ u.T).argmax(1))
        assert_matches(total, np.logaddexp.reduce(x @ u.T, axis=1))

    def test_causal_attention(self, run, m, n, k):
        body = """let z[m, n] = where(n <= m, sum(x[m, k] * u[n, k] for k) / sqrt(K), -inf)
          let e[m, n] = exp(z[m, n] - max(z[m, j] for j))
          y[m, k] = sum(f16(e[m, n]) * v[n, k] for n) / sum(e[m, n] for n)"""
        y, x, u, v, _ = self.layer(run, body, m, n, k, "y: f16[M, K]")
        assert_matches(y, softmax(np.where(np.tri(m, n) > 0, x @ u.T / k**0.5, -np.inf)) @ v)

    def test_packed_weights(self, run, m, n, k):
        source = """kernel f(x: bf16[M, K], w: u8[N, K // 4]) -> (y: f32[M, N]) {
          y[m, n] = sum(x[m, k] * bf16(w[n, k // 4] >> k % 4 * 2 & 3) for k)
        }"""
        x, w = sample("bf16", m, k), sample("u8", n, k // 4)
        fields = (w[:, :, None] >> np.arange(0, 8, 2) & 3).reshape(n, k)
        assert_matches(run(source, x, w), exact(x) @ fields.T)


def test_hermitian_product(run):
    a, b = sample("c128", 21, 34), sample("c128", 34, 19)
    assert_matches(run(PRODUCT.replace("b[l, j] for", "conj(b[l, j]) for"), a, b, U="c128"), a @ b.conj())


def test_another_semiring(run):
    a, b = sample("f32", 41, 27), sample("f32", 27, 50)
    source = PRODUCT.replace("sum(a[i, l] * b[l, j]", "max(min(a[i, l], b[l, j])")
    assert_matches(run(source, a, b, U="f32"), np.minimum(a[:, :, None], b).max(1))


def test_update_in_place(device):
    source = """kernel f(a: bf16[M, K], inout c: f32[M, M], keep: f32 = 0.5) {
      c[i, j] = keep * c[i, j] + sum(a[i, k] * a[j, k] for k)
    }"""
    update, a, c = isaac.compile(source, device=device), sample("bf16", 48, 80), sample("f32", 48, 48)
    before, gram = exact(c), exact(a) @ exact(a).T
    update.tune(a, c)
    assert (c == before).all()
    assert update(a, c) is None
    update(a, c, keep=-3)
    assert_matches(c, -3 * (before / 2 + gram) + gram)


@pytest.mark.parametrize("second", ["bf16", "f16"])
def test_products_that_are_only_added_share_their_sums(ptx_device, second):
    source = f"""kernel f(x: bf16[M, K], a: bf16[N, K], z: {second}[M, K], b: {second}[K, N]) -> (y: f32[M, N]) {{
      y[m, n] = sum(x[m, k] * a[n, k] for k) + sum(z[m, k] * b[k, n] for k)
    }}"""
    arguments = sample("bf16", 70, 48), sample("bf16", 40, 48), sample(second, 70, 48, salt="z"), sample(second, 48, 40)
    x, a, z, b = exact(*arguments)
    schedule = (
        "isaac-normalize,isaac-recognize,isaac-combine,isaac-fuse,isaac-tile{sizes=64,32,16},"
        "isaac-assign-layouts{wgmma=true warps=4,1},isaac-promote-shared"
    )
    assert_matches(isaac.compile(source, device=ptx_device)(*arguments, schedule=schedule), x @ a.T + z @ b)
