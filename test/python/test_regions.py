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
        f"let x{n + 1}[m, n] = {element}(x{n}[m, n] + tanh(sum(x{n}[m, k] * w[{n}, n, k] for k)))\n" for n in range(layers)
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
