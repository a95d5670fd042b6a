"""Programs that are cut into regions give the values of the `cpu` device, which doesn't cut them."""

import random

import isaac
import numpy as np
import pytest

MIB = 1 << 20


def values(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def assert_as_on_cpu(source, device, *args, tolerance=1e-4, **options):
    """Compares the outputs, and the arguments after the call."""
    found = []
    for each in (device, "cpu"):
        own = [np.copy(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        kernel = isaac.compile(source, device=each, **options)
        assert each == "cpu" or kernel.schedule(*own).startswith("isaac-partition")
        outputs = kernel(*own)
        found.append([*own, *(outputs if isinstance(outputs, tuple) else [outputs])])
    for ours, expected in zip(*found, strict=True):
        np.testing.assert_allclose(np.asarray(ours, float), np.asarray(expected, float), tolerance, tolerance)


def stack(layers, rows="16", width=16, element="f32"):
    body = "".join(
        f"let x{n + 1}[m, n] = {element}(x{n}[m, n] + tanh(sum(x{n}[m, k] * w[{n}, n, k] for k)))\n"
        for n in range(layers)
    )
    return f"""kernel stack(x0: {element}[{rows}, {width}], w: {element}[{layers}, {width}, {width}])
      -> (y: {element}[{rows}, {width}]) {{\n{body} y[m, n] = x{layers}[m, n]\n}}"""


def test_equal_layers_are_compiled_once(ptx_device):
    x, w = values(16, 16), values(8, 16, 16) / 4
    assert_as_on_cpu(stack(8), ptx_device, x, w)
    assert isaac.compile(stack(8), device=ptx_device).schedule(x, w).count("isaac-region") == 1


def test_rows_that_are_known_only_at_launch(ptx_device):
    assert_as_on_cpu(stack(8, "M"), ptx_device, values(21, 16), values(8, 16, 16) / 4, dynamic=["M"])


def test_workspace_does_not_grow_with_the_layers():
    specs = isaac.Spec((4096, 512), "bf16"), isaac.Spec((40, 512, 512), "bf16")
    plan = isaac.compile(stack(40, "4096", 512, "bf16"), device="sim").plan(*specs)
    assert plan.workspace_bytes == 2 * 4 * MIB
    assert [launch.statements[-1] for launch in plan.launches[:39]] == [f"x{n + 1}" for n in range(39)]


def test_a_schedule_may_take_the_program_whole(ptx_device):
    kernel, args = isaac.compile(stack(8), device=ptx_device), (values(16, 16), values(8, 16, 16) / 4)
    whole = "isaac-normalize,isaac-fuse,isaac-tile,isaac-assign-layouts"
    np.testing.assert_allclose(kernel(*args, schedule=whole), kernel(*args), 1e-4, 1e-4)
    with pytest.raises(isaac.CompileError, match="for each of 1 regions"):
        kernel(*args, schedule="isaac-partition," + whole)


def draw_program(rng):
    """Statements over 8 by 8 matrices, which read any that came before, the old values of `state` among them."""
    names, lines = ["x", "state"], []
    for number in range(30):
        a, b, c = (rng.choice(names[-4:] if rng.random() < 0.7 else names) for _ in range(3))
        name = f"t{number}"
        forms = [
            f"sum({a}[i, k] * {b}[j, k] for k) / 8",
            f"sum(tanh({a}[k, i]) * w[{rng.randrange(3)}, k, j] for k) / 4",
            f"tanh({a}[i, j] + gain * {b}[i, j])",
            f"{a}[i, j] - mean({a}[i, k] for k)",
            f"{a}[j, i]",
            f"{a}[(i * 8 + j) % 4 * 2 + j // 4, i]",
            f"pad({a}[i + 1, j - 1], 0)",
            f"where({name}_big[j], {b}[i, j], {c}[j, i])",
        ]
        form = rng.choice(forms)
        if "_big" in form:
            lines.append(f"let {name}_big[j] = sum(w[0, k, j] for k) > 0")
        lines.append(f"let {name}[i < 8, j < 8] = {form}")
        names.append(name)
    lines += [f"y[i, j] = {names[-1]}[i, j] + " + " + ".join(f"{name}[i, j]" for name in names[2::3])]
    lines += [f"flat[n] = {rng.choice(names[2:])}[n // 8, n % 8]", f"state[i, j] = {rng.choice(names[2:10])}[j, i]"]
    head = "kernel f(x: f32[8, 8], inout state: f32[8, 8], w: f32[3, 8, 8], gain: f32) -> (y: f32[8, 8], flat: f32[64])"
    return head + " {\n" + "\n".join(lines) + "\n}"


@pytest.mark.parametrize("seed", range(4))
def test_random_programs(ptx_device, seed):
    source = draw_program(random.Random(seed))
    assert_as_on_cpu(source, ptx_device, values(8, 8), values(8, 8, seed=1), values(3, 8, 8), 0.5, tolerance=1e-3)


def network(rows):
    """Two layers of a transformer and a gated MLP, in the statements that a framework would give."""
    layer = """
      let power{n}[m] = mean(x{n}[m, k] ** 2 for k)
      let h{n}[m, k] = f16(x{n}[m, k] * rsqrt(power{n}[m] + 0.01))
      let q{n}[m, c < 32] = f16(sum(h{n}[m, k] * w[{n}, c, k] for k < 32) / 4)
      let k{n}[m, c < 32] = f16(sum(h{n}[m, k] * w[{n}, c + 32, k] for k < 32))
      let s{n}[h < 2, i, j] = sum(q{n}[i, h * 16 + d] * k{n}[j, h * 16 + d] for d < 16)
      let top{n}[h, i] = max(s{n}[h, i, j] for j)
      let e{n}[h, i, j] = exp(s{n}[h, i, j] - top{n}[h, i])
      let a{n}[h, i, d < 16] = f16(sum(f16(e{n}[h, i, j]) * k{n}[j, h * 16 + d] for j) / sum(e{n}[h, i, j] for j))
      let up{n}[m, c < 64] = f16(sum(a{n}[k // 16, m, k % 16] * w[{n}, c, k] for k < 32))
      let x{next}[m, c < 32] = f16(x{n}[m, c] + silu(up{n}[m, c]) * up{n}[m, c + 32])"""
    body = "".join(layer.format(n=n, next=n + 1) for n in range(2))
    return f"kernel f(x0: f16[{rows}, 32], w: f16[2, 64, 32]) -> (y: f16[{rows}, 32]) {{{body}\n y[m, c] = x2[m, c]\n}}"


@pytest.mark.parametrize("rows", [1, 32])
def test_a_transformer(ptx_device, rows):
    x, w = values(rows, 32).astype(np.float16), (values(2, 64, 32) / 6).astype(np.float16)
    assert_as_on_cpu(network(rows), ptx_device, x, w, tolerance=2e-2)


def test_convolutions_pass_their_images_on_with_the_channels_last(ptx_device):
    window = "pad(x{n}[c, p + r - 1, q + s - 1], 0) * w[{n}, k, c, r, s] for c, r, s"
    layer = "let x{next}[k, p < 8, q < 8] = f16(relu(sum(" + window + ")))\n"
    body = "".join(layer.format(n=n, next=n + 1) for n in range(7))
    head = "kernel f(x0: f16[16, 8, 8], w: f16[7, 16, 16, 3, 3]) -> (y: f16[16, 8, 8])"
    source = head + f" {{\n{body} y[k, p, q] = x7[k, p, q]\n}}"
    x, w = values(16, 8, 8).astype(np.float16), (values(7, 16, 16, 3, 3) / 9).astype(np.float16)
    assert_as_on_cpu(source, ptx_device, x, w, tolerance=2e-2)


def test_copies_of_filters_are_not_all_held_at_once():
    window = "pad(x{n}[c, p + r - 1, q + s - 1], 0) * w{n}[k, c, r, s] for c, r, s"
    body = "".join(f"let x{n + 1}[k, p < 7, q < 7] = f16(relu(sum({window.format(n=n)})))\n" for n in range(8))
    filters = ", ".join(f"w{n}: f16[C, C, 3, 3]" for n in range(8))
    source = f"kernel f(x0: f16[C, 7, 7], {filters}) -> (y: f16[C, 7, 7]) {{\n{body} y[k, p, q] = x8[k, p, q]\n}}"
    specs = isaac.Spec((512, 7, 7), "f16"), *8 * [isaac.Spec((512, 512, 3, 3), "f16")]
    plan = isaac.compile(source, device="sim").plan(*specs)
    one_filter = 512 * 512 * 9 * 2
    assert one_filter <= plan.workspace_bytes < 2 * one_filter


def test_a_gate_and_its_value_are_one_launch_that_reads_both_chunks():
    layer = """let up{n}[c] = bf16(sum(x{n}[k] * w[{n}, c, k] for k))
      let gate{n}[c < 4096] = silu(up{n}[c])
      let x{next}[c < 4096] = bf16(gate{n}[c] * up{n}[c + 4096])\n"""
    body = "".join(layer.format(n=n, next=n + 1) for n in range(7))
    source = f"kernel f(x0: bf16[4096], w: bf16[7, 8192, 4096]) -> (y: bf16[4096]) {{\n{body} y[c] = x7[c]\n}}"
    plan = isaac.compile(source, device="sim").plan(isaac.Spec((4096,), "bf16"), isaac.Spec((7, 8192, 4096), "bf16"))
    assert [round(launch.bytes / MIB) for launch in plan.launches] == [64] * 7


def joining(choice, rows=32):
    layer = f"""let a{{n}}[m, n < 16] = tanh(sum(x{{n}}[m, k] * w[{{n}}, n, k] for k))
      let b{{n}}[m, n < 32] = tanh(sum(x{{n}}[m, k] * w[{{n}}, n + 16, k] for k))
      let x{{next}}[m < {rows}, n < 48] = {choice}
      y{{n}}[m] = sum(x{{next}}[m, k] * x0[m, k] for k)\n"""
    outputs = ", ".join(f"y{n}: f32[{rows}]" for n in range(4))
    body = "".join(layer.format(n=n, next=n + 1) for n in range(4))
    return f"kernel f(x0: f32[{rows}, 48], w: f32[4, 48, 48]) -> ({outputs}) {{\n{body}}}"


JOINED = "where(n < 16, pad(a{n}[m, n], 0), pad(b{n}[m, n - 16], 0))"


@pytest.mark.parametrize("choice", [JOINED, JOINED.replace("n < 16", "n < 15"), JOINED + " * 2"])
def test_concatenations_and_what_only_looks_like_one(ptx_device, choice):
    assert_as_on_cpu(joining(choice), ptx_device, values(32, 48), values(4, 48, 48) / 7)


def test_pieces_are_stored_where_their_concatenation_has_them():
    specs = isaac.Spec((1 << 16, 48), "f32"), isaac.Spec((4, 48, 48), "f32")
    plan = isaac.compile(joining(JOINED, 1 << 16), device="sim").plan(*specs)
    assert not any("x1" in launch.statements for launch in plan.launches)


def normed(rows):
    layer = """let z{n}[m, n] = f16(sum(x{n}[m, k] * w[{n}, n, k] for k))
      let centre{n}[n] = mean(z{n}[m, n] for m)
      let variance{n}[n] = mean((z{n}[m, n] - centre{n}[n]) ** 2 for m)
      let x{next}[m, n] = f16(relu((z{n}[m, n] - centre{n}[n]) * rsqrt(variance{n}[n])))\n"""
    body = "".join(layer.format(n=n, next=n + 1) for n in range(3))
    return f"kernel f(x0: f16[{rows}, 64], w: f16[3, 64, 64]) -> (y: f16[{rows}, 64]) {{\n{body} y[m, n] = x3[m, n]\n}}"


def test_statistics_ride_with_their_product(ptx_device):
    x, w = values(1000, 64).astype(np.float16), (values(3, 64, 64) / 8).astype(np.float16)
    assert_as_on_cpu(normed(1000), ptx_device, x, w, tolerance=2e-2)
    specs = isaac.Spec((1 << 18, 64), "f16"), isaac.Spec((3, 64, 64), "f16")
    plan = isaac.compile(normed(1 << 18), device="sim").plan(*specs)
    assert sum(launch.bytes for launch in plan.launches) < 3 * 4.2 * 32 * MIB
