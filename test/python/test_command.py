"""The `isaac` command."""

import csv
import io
import json

import isaac
import numpy as np
import pytest
from reference import TYPES, assert_matches, exact, gelu, sample

COPY = "kernel copy<T>(x: T[A, B]) -> (y: T[A, B]) { y[a, b] = x[a, b] }"
SIZES = ["M=20", "N=24", "K=32", "T=bf16"]


@pytest.fixture
def layer(root):
    return root / "examples/linear_gelu.isaac"


@pytest.fixture
def copy(command, tmp_path):
    """Runs x.npy through a kernel that copies it."""
    (tmp_path / "copy.isaac").write_text(COPY)
    return lambda *words, **status: command("run", "copy.isaac", "x=x.npy", "--device=cpu", "--out=.", *words, **status)


class TestRun:
    def test_files_in_and_out(self, command, layer, device, tmp_path):
        x, w, b = sample("f32", 9, 20), sample("f32", 12, 20), sample("f32", 12)
        for name, values in {"x": x, "w": w, "b": b}.items():
            np.save(tmp_path / name, values)
        words = ["x=x.npy", "w=w.npy", "b=b.npy", "w.order=F", "y.strides=-1,16", "--out", "a/b"]
        output = command("run", layer, *words, *["--check"] * (device != "cpu"), "--device", device).stdout
        assert_matches(np.load(tmp_path / "a/b/y.npy"), gelu(exact(x) @ exact(w).T + b), "f32")
        assert ("check passed" in output) == (device != "cpu")
        assert ("TFLOP/s" in output) == (device != "sim")

    def test_scalars_and_inout(self, command, device, tmp_path):
        np.save(tmp_path / "z", np.array([1, 1j]))
        command("run", "axpy", "x=z.npy", "y=z.npy", "alpha=2-1e1j", "--out=.", "--device", device)
        assert_matches(np.load(tmp_path / "y.npy"), [3 - 10j, 10 + 3j])

    def test_random_inputs_repeat(self, command, tmp_path):
        for folder in "ab":
            command("run", "dot", "N=1000", "T=f64", "--out", folder)
        assert np.load(tmp_path / "a/result.npy") == np.load(tmp_path / "b/result.npy") != 0

    def test_tune_explain_and_run_time_extent(self, command, layer, ptx_device):
        words = ["--dynamic", "M=1:100", "--tune", "--explain", "--check", "--device"]
        assert "check passed" in command("run", layer, *SIZES, *words, ptx_device).stdout
        assert "M=1..100" in command("cache", "list").stdout


class TestNpy:
    @pytest.mark.parametrize("element", TYPES)
    def test_every_type(self, copy, tmp_path, element):
        x = sample(element, 3, 5)
        np.save(tmp_path / "x", x)
        copy(f"T={element}")
        y = np.load(tmp_path / "y.npy")
        assert y.dtype == x.dtype or y.dtype.kind == "V"
        assert (y.shape, y.tobytes()) == (x.shape, x.tobytes())

    @pytest.mark.parametrize("version", [1, 2, 3])
    @pytest.mark.parametrize("dtype, order", [("<f4", "F"), (">f2", "C"), (">c16", "F")])
    def test_versions_and_orders(self, copy, tmp_path, version, dtype, order):
        x = sample("c128" if "c" in dtype else "f16", 3, 5).astype(dtype, order=order)
        with open(tmp_path / "x.npy", "wb") as file:
            np.lib.format.write_array(file, x, (version, 0))
        copy()
        np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), x)

    @pytest.mark.parametrize(
        "damage, message",
        [
            (lambda file: file[:-1], "23 bytes of data, but its shape needs 24"),
            (lambda file: file[:40], "ends inside its header"),
            (lambda file: b"", "not a .npy file"),
            (lambda file: b"PK" + file, ".npz"),
            (lambda file: file.replace(b"<f4", b"<U1"), "'<U1'"),
            (lambda file: file.replace(b"'<f4'", b"[(  ]"), "descr"),
            (lambda file: file.replace(b"(2, 3)", b"(-2,3)"), "malformed"),
            (lambda file: file.replace(b"Y\x01", b"Y\x09"), "version 9"),
        ],
    )
    def test_damage_is_named(self, copy, tmp_path, damage, message):
        np.save(tmp_path / "x", sample("f32", 2, 3))
        (tmp_path / "x.npy").write_bytes(damage((tmp_path / "x.npy").read_bytes()))
        error = copy(status=1).stderr
        assert "x.npy" in error and message in error


@pytest.mark.parametrize(
    "line, status, message",
    [
        ("", 2, "--help"),
        ("walk", 2, "walk"),
        ("run", 2, "positional"),
        ("run dot --device tpu", 2, "tpu"),
        ("run dot --csv x", 2, "csv"),
        ("run dot N", 2, "NAME=VALUE"),
        ("run dot N=1 N=2", 2, "twice"),
        ("run dot N=1:4 T=f32", 2, "one problem"),
        ("run dot N=4 T=f32 --dynamic N=4", 2, "MIN:MAX"),
        ("tune dot N=4 T=f32 --budget 0", 2, "budget"),
        ("bench dot N=0:4:x2 T=f32 --device cpu", 2, "range"),
        ("cache purge", 2, "clear"),
        ("run absent.isaac", 1, "can't read absent.isaac"),
        ("run gem", 1, "'gem' is neither a file nor a stock kernel"),
        ("run dot T=f32", 1, "'N'"),
        ("run dot N=4", 1, "'T'"),
        ("run dot N=-4 T=f32", 1, "'N'"),
        ("run dot N=4k T=f32", 1, "'N' needs a number"),
        ("run dot N=4 T=float", 1, "'T' needs an element type"),
        ("run dot N=4 T=f32 Z=1", 1, "no 'Z' in dot<T>(x"),
        ("run dot N=4 T=f32 x.order=1", 1, "'x.order'"),
        ("run dot N=4 T=f32 x.strides=1,2", 1, "'x.strides'"),
        ("run dot N=100000000000000 T=f32", 1, "GB"),
        ("bench dot N=1:1000000000 T=f32 --device cpu", 1, "more than"),
        ("compile dot N=4 T=f32 --arch sm_1", 1, "sm_1"),
        ("compile dot N=4 T=f32 -o absent/x", 1, "can't write absent/x"),
        ("compile dot N=4 T=f32 -o /dev/full", 1, "can't write"),
        ("list gemm M=1 N=1 K=-1 T=f32", 1, "'K'"),
        ("list nothing", 1, "nothing"),
    ],
)
def test_refusals(command, line, status, message):
    assert message in command(*line.split(), status=status).stderr


def test_fault_in_the_source_has_its_place(command, tmp_path):
    (tmp_path / "k.isaac").write_text(COPY.replace("= x", "= z"))
    assert command("compile", "k.isaac", status=1).stderr.startswith("k.isaac:1:56: error: ")


def test_cuda_without_a_gpu(command):
    if isaac.gpu_count():
        pytest.skip("needs a machine with no GPU")
    assert "driver" in command("run", "dot", "N=4", "T=f32", "--device=cuda", status=1).stderr
    assert "no GPU" in command("run", "dot", "N=4", "T=f32").stderr


def test_compile_gives_what_python_gets(command, layer, tmp_path):
    kernel, specs = isaac.compile(layer), [isaac.Spec(shape, "bf16") for shape in [(20, 32), (24, 32), (24,)]]
    schedule = isaac.compile(layer, device="sim").schedules(*specs)[-1]
    words = "compile", layer, *SIZES, "--arch=sm_90a", "--schedule", schedule
    assert command(*words).stdout == kernel.ptx(*specs, schedule=schedule, arch="sm_90a")
    assert command(*words, "--emit=mlir").stdout == kernel.mlir(*specs, schedule=schedule, arch="sm_90a")
    command(*words, "--emit=cubin", "-o", "k.cubin")
    assert (tmp_path / "k.cubin").read_bytes().startswith(b"\x7fELF")
    command("compile", layer, "M=8,16", *SIZES[1:], "--emit=archive", "-o", "k.bin")
    assert b"linear_gelu" in (tmp_path / "k.bin").read_bytes()


def test_tuning_a_list_resumes(command, ptx_device, tmp_path):
    problems = tmp_path / "problems.txt"
    problems.write_bytes(b"\xef\xbb\xbf# Rows\r\n\r\nM=2\tN=64  # short\r\nkernel=log_softmax M=2 N=oops\r\n")
    words = "tune", "softmax", "T=f32", "--problems", problems, "--csv=trials.csv", "--device", ptx_device
    assert "log_softmax M=2 N=oops" in command(*words, status=1).stderr
    problems.write_bytes(problems.read_bytes().replace(b"oops", b"64"))
    first, second = command(*words).stdout.splitlines()[::2]
    assert "already tuned" in first and "tried" in second
    rows = csv.DictReader(io.StringIO((tmp_path / "trials.csv").read_text()))
    assert {row["kernel"] for row in rows} == {"softmax", "log_softmax"}

    command("cache", "export", "results.json")
    command("cache", "clear")
    assert "2 tuning results and 0 binaries" in command("cache", "list").stdout
    command("cache", "clear", "--all")
    assert "took 2" in command("cache", "merge", "results.json").stdout
    assert "problems.txt" in command("cache", "merge", problems, status=1).stderr


@pytest.mark.parametrize(
    "table",
    [
        b'\xef\xbb\xbfT,M,N,a.strides\r\n,2,8,"0,1"\r\n,,,\r\nf64,3,4:8:4,\r\n',
        b'"T";"M";"N";"a.strides";\n;2;8;0,1;\n"f64";3;"4:8:4";;',
        b'sep=,\r\n# Sizes\r\nT,M,N,a.strides\r\n,2.0,8.00,"0,1"\r\nf64,3.0,4:8:4,\r\n',
        b"T\tM \tN\ta.strides\r\t2\t8\t0,1\rf64\t3\t4:8:4\r",
    ],
)
def test_problems_from_a_spreadsheet(command, tmp_path, table):
    (tmp_path / "table").write_bytes(table)
    rows = json.loads(command("bench", "gemv", "T=f32", "--problems=table", "--device=cpu", "--format=json").stdout)
    assert [row["bindings"] for row in rows] == [
        {"T": "f32", "M": 2, "N": 8, "a.strides": "0,1"},
        {"T": "f64", "M": 3, "N": 4},
        {"T": "f64", "M": 3, "N": 8},
    ]


@pytest.mark.parametrize(
    "table, message",
    [
        ('M,N\n2,"4,096"', "table:2: '4,096' has a comma"),
        ("M,N\n2,4,096", "'096' has no name"),
        ('M,N\n2,"4', "isn't closed"),
        ("M=2,N=4", "part the bindings by spaces"),
        ("M N\n2 4", "a row of names"),
        ("M,N\n2,4\n#N/A,4", "table:3: '#N/A' is a spreadsheet's error"),
        ("M,N\n2,#DIV/0!", "'#DIV/0!' is a spreadsheet's error"),
        ("M,N\n2,4.5", "'N' must be an integer"),
        ("M,N\n", "no problem"),
    ],
)
def test_a_doubtful_table_is_refused(command, tmp_path, table, message):
    (tmp_path / "table").write_text(table)
    assert message in command("bench", "gemv", "T=f32", "--problems=table", "--device=cpu", status=1).stderr


class TestBench:
    def test_ranges_and_formats(self, command, device):
        words = "bench", "gemv", "M=1:9:x3", "N=8:16:8", "T=f32", "--device", device, "--format"
        expected = [(m, n, "skipped" if device == "cpu" else "passed") for m in (1, 3, 9) for n in (8, 16)]
        rows = json.loads(command(*words, "json").stdout)
        assert [(row["bindings"]["M"], row["bindings"]["N"], row["check"]) for row in rows] == expected
        assert (rows[0]["roofline_share"] is not None) == (device == "cuda")
        rows = csv.DictReader(io.StringIO(command(*words, "csv").stdout))
        assert [(int(row["M"]), int(row["N"]), row["check"]) for row in rows] == expected
        assert len(command(*words, "table").stdout.splitlines()) == 7

    @pytest.mark.parametrize(
        "problem, operations, size",
        [
            ("gemm M=8 N=16 K=32 T=bf16", 2 * 8 * 16 * 32, 2 * (8 * 32 + 32 * 16 + 8 * 16)),
            ("gemm M=8 N=16 K=32 T=c64 a.strides=0,1", 8 * 8 * 16 * 32, 8 * (32 + 32 * 16 + 8 * 16)),
            ("conv1d N=2 C=3 W=10 K=4 S=3 padding=1 T=f32", 2 * 2 * 4 * 10 * 3 * 3, 4 * (60 + 36 + 80)),
        ],
    )
    def test_counts(self, command, problem, operations, size):
        [row] = json.loads(command("bench", *problem.split(), "--device=cpu", "--format=json").stdout)
        assert row["tflops"] * row["microseconds"] * 1e6 == pytest.approx(operations)
        assert row["gbytes_per_second"] * row["microseconds"] * 1e3 == pytest.approx(size)


def test_list(command, layer):
    names = [line.split()[0] for line in command("list", layer).stdout.splitlines()]
    assert names == [*isaac.Library(), "linear_gelu"]
    output = command("list", "conv1d", "N=1", "C=2", "W=9", "K=4", "S=3", "stride=2", "T=f16").stdout
    assert "const stride = 1" in output and "y: f16[1, 4, 4]" in output and "bytes of workspace" in output
