"""A source at each of the language's limits compiles, and one past it is refused, within a cap on memory and time."""

import os
import resource
import subprocess

import pytest

CPU_SECONDS, ADDRESS_SPACE = 120, 8 << 30


def kernel(*statements, inputs="x: f32[64]", outputs="y: f32[64]", name="f"):
    return "\n".join([f"kernel {name}({inputs}) -> ({outputs}) {{", *statements, "}\n"])


def statements(count):
    steps = (f"let t{i + 1}[n] = t{i}[n] * 0.5 + x[n]" for i in range(count - 2))
    return kernel("let t0[n] = x[n]", *steps, f"y[n] = t{count - 2}[n]")


def parameters(count):
    steps = (f"let t{i}[n] = {f't{i - 1}[n]' if i else 0} + x{i}[n]" for i in range(count - 1))
    return kernel(*steps, f"y[n] = t{count - 2}[n]", inputs=", ".join(f"x{i}: f32[64]" for i in range(count - 1)))


def outputs(count):
    steps = (f"y{i}[n] = x[n] + {i}" for i in range(count - 1))
    return kernel(*steps, outputs=", ".join(f"y{i}: f32[64]" for i in range(count - 1)))


def nested_calls(depth, body="y = {0}(x)"):
    callers = (kernel(body.format(f"f{i}"), name=f"f{i + 1}" if i + 1 < depth else "f") for i in range(depth))
    return kernel("y[n] = -x[n]", name="f0") + "".join(callers)


def rank(count):
    shape, indices = f"f32[{', '.join('2' * count)}]", [f"i{axis}" for axis in range(count)]
    return kernel(
        f"y[{', '.join(indices)}] = x[{', '.join(indices[::-1])}]", inputs=f"x: {shape}", outputs=f"y: {shape}"
    )


def indices(count):
    summed = [f"k{i}" for i in range(count - 1)]
    return kernel(f"y[n] = sum(x[(n + {' + '.join(summed)}) % 64] for {', '.join(f'{k} < 2' for k in summed)})")


@pytest.fixture
def compile_capped(tools, tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
        resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])  # Each thread reserves a large stack.

    def call(source):
        (tmp_path / "f.isaac").write_text(source)
        words = [tools / "isaac", "compile", "f.isaac", "--kernel=f", "--arch=sm_90a", "-o", "f.ptx"]
        return subprocess.run(words, cwd=tmp_path, preexec_fn=cap, capture_output=True, text=True)

    return call


LIMITS = {statements: 65536, parameters: 4096, outputs: 4096, nested_calls: 64, rank: 16, indices: 32}


@pytest.mark.parametrize("make", LIMITS)
def test_at_the_limit(compile_capped, make, tmp_path):
    result = compile_capped(make(LIMITS[make]))
    assert result.returncode == 0, result.stderr[:1000]
    assert ".entry" in (tmp_path / "f.ptx").read_text()


@pytest.mark.parametrize("make", LIMITS)
def test_past_the_limit(compile_capped, make):
    result = compile_capped(make(LIMITS[make] + 1))
    assert result.returncode == 1 and f" {LIMITS[make]} " in result.stderr, result.stderr[:1000]


def test_calls_that_double_at_each_level(compile_capped):
    result = compile_capped(nested_calls(60, "let t = {0}(x)\ny = {0}(t)"))
    assert result.returncode == 1 and "limit" in result.stderr, result.stderr[:1000]
