"""What users have stored opens whole, is used, and outlasts locks, damage and failed writes."""

import json
import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys

import isaac
import numpy as np
import pytest
from reference import assert_matches, exact, gelu, sample
from stored.problems import FOLDER, PROBLEMS

each = pytest.mark.parametrize
EXPORT = (FOLDER / "results.json").read_text()


def python(code, **environment):
    return subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)


class TestFromTheFirstRelease:
    """The files in stored/ were written by 8442e33, and must never be written again."""

    @pytest.fixture
    def store(self, cache_dir):
        cache_dir.mkdir()
        shutil.copy(FOLDER / "tuning.sqlite", cache_dir)

    def test_the_store_opens_whole(self, store):
        assert json.loads(isaac.Cache().export()) == json.loads(EXPORT)

    def test_the_export_merges_whole(self):
        assert isaac.Cache().merge(EXPORT) == 2 * len(PROBLEMS)
        assert json.loads(isaac.Cache().export()) == json.loads(EXPORT)

    @each("number", range(len(PROBLEMS)), ids=[problem.name for problem in PROBLEMS])
    def test_a_call_takes_the_stored_schedule(self, store, number):
        problem, microseconds = PROBLEMS[number], 2.5 + number
        [stored] = {row["schedule"] for row in json.loads(EXPORT)["results"] if row["microseconds"] == microseconds}
        kernel, arguments, expected = problem.kernel("sim"), problem.arguments(), problem.arguments()

        taken = kernel.schedule(*arguments, **problem.keywords)
        assert taken[taken.index("isaac-tile") :] == stored[stored.index("isaac-tile") :]
        assert all(mark in taken for mark in problem.marks)
        result = kernel.tune(*arguments, **problem.keywords)
        assert (result.trials, result.microseconds) == ([], microseconds)

        def results(kernel, arguments):
            returned = kernel(*arguments, **problem.keywords)
            return arguments if returned is None else returned if isinstance(returned, tuple) else [returned]

        for actual, wanted in zip(results(kernel, arguments), results(problem.kernel("cpu"), expected), strict=True):
            assert_matches(actual, exact(wanted))

    @each("old, new", [("wgmma=true", "wgmma=true occupancy=64 warps=3,3"), ("launch=0", "launch=1")])
    def test_a_schedule_that_is_refused_gives_way_to_one_like_it(self, old, new):
        problem, export = PROBLEMS[0], json.loads(EXPORT)
        for row in export["results"]:
            row["schedule"] = row["schedule"].replace(old, new).replace(" warps=4,1 occupancy=4", "")
        guess = problem.kernel("sim").schedule(*problem.arguments())
        isaac.Cache().merge(json.dumps(export))
        kernel, arguments = problem.kernel("sim"), problem.arguments()
        assert kernel.schedule(*arguments) != guess and "sizes=64,32,64" in kernel.schedule(*arguments)
        assert_matches(kernel(*arguments), exact(problem.kernel("cpu")(*arguments)))
        assert kernel.tune(*arguments, budget=0).trials

    @pytest.fixture
    def run_archive(self, command, ptx_device, tmp_path):
        def run(file, *words, **tensors):
            for name, values in tensors.items():
                np.save(tmp_path / name, values)
            files = [f"{name}={name}.npy" for name in tensors]
            command("run", FOLDER / file, *words, *files, "--out=.", "--device", ptx_device)
            return np.load(tmp_path / "y.npy")

        return run

    @each("rows", [16, 208])
    def test_an_archive_with_a_run_time_extent(self, run_archive, rows):
        x, w, b = sample("f16", rows, 64), sample("f16", 64, 64), sample("f16", 64)
        assert_matches(run_archive("layer.bin", x=x, w=w, b=b), gelu(exact(x) @ exact(w).T + b))

    def test_an_archive_of_two_kernels_with_workspace(self, run_archive):
        x, up, down = sample("f16", 64, 64), sample("f16", 128, 64), sample("f16", 64, 128)
        hidden = exact(np.maximum(exact(x) @ exact(up).T, 0).astype(np.float16))
        y = run_archive("two_kernels.bin", "--kernel=mlp", "scale=0.5", x=x, up=up, down=down)
        assert_matches(y, hidden @ exact(down).T / 2)
        x = sample("f32", 2, 100_000)
        assert_matches(run_archive("two_kernels.bin", "--kernel=energy", x=x), (exact(x) ** 2).sum(1))

    def test_an_archive_lists_its_variants(self, command):
        lines = command("list", FOLDER / "layer.bin").stdout.splitlines()
        assert lines[0].startswith("layer<T>(x: T[M, K]")
        assert [line.split()[0] for line in lines[1:]] == ["T=f16", "T=bf16"]
        assert "M=16..256/16" in lines[1] and "sm_90" in lines[1]


def results(numbers):
    record = {"kernel": "k", "program": "p", "gpu": "g", "microseconds": 1}
    rows = [record | {"problem": f"N={n}", "schedule": "s" * (9000 if n % 100 == 0 else 300)} for n in numbers]
    return json.dumps({"format": "isaac-tuning-results", "version": 1, "results": rows})


def stored_numbers():
    return {int(record.problem[2:]) for record in isaac.Cache().results()}


def damage(file, page):
    with open(file, "r+b") as stream:
        stream.seek(page * 4096)
        stream.write(b"\xa5" * 4096)


class TestDamage:
    def test_a_bad_page_loses_only_its_own_rows(self, cache_dir):
        isaac.Cache().merge(results(range(1, 201)))
        file = cache_dir / "tuning.sqlite"
        whole = file.read_bytes()
        for page in range(len(whole) // 4096):
            file.write_bytes(whole)
            damage(file, page)
            contents = whole[page * 4096 : (page + 1) * 4096]
            # A page that holds no row is the header, part of a tree, or the rest of one long row.
            most = int.from_bytes(contents[3:5], "big") if contents[0] == 13 else b"s" * 400 in contents
            listed = stored_numbers()
            assert len(listed) >= 200 - most, page
            isaac.Cache().merge(results([999]))
            assert stored_numbers() == listed | {999}, page

    def test_a_file_that_is_cut_short(self, cache_dir):
        isaac.Cache().merge(results(range(1, 100)))
        os.truncate(cache_dir / "tuning.sqlite", 6 * 4096 + 100)
        assert stored_numbers() >= set(range(1, 30))

    def test_every_damaged_file_is_kept(self, cache_dir):
        isaac.Cache().merge(results([0]))
        damaged = []
        for number in 1, 2, 3:
            damage(cache_dir / "tuning.sqlite", 0)
            damaged.append((cache_dir / "tuning.sqlite").read_bytes())
            isaac.Cache().merge(results([number]))
        assert [file.read_bytes() for file in sorted(cache_dir.glob("*.damaged*"))] == damaged
        assert stored_numbers() == {0, 1, 2, 3}

    def test_cleared_results_stay_cleared(self, cache_dir):
        isaac.Cache().merge(results(range(200)))
        isaac.Cache().clear_results()
        damage(cache_dir / "tuning.sqlite", 0)
        assert stored_numbers() == set()

    def test_racing_recoveries_lose_no_write(self, cache_dir):
        isaac.Cache().merge(results(range(10, 300)))
        damage(cache_dir / "tuning.sqlite", 0)
        code = f"""import isaac, os
for text in {[results([n]) for n in range(1, 10)]}:
    if os.fork() == 0:
        os._exit(isaac.Cache().merge(text) - 1)
assert all(os.wait()[1] == 0 for _ in range(9))"""
        assert python(code).returncode == 0
        assert stored_numbers() == set(range(1, 300))
        assert len(list(cache_dir.glob("*.damaged*"))) == 1


class TestLocks:
    @each("lock", ["EXCLUSIVE", "IMMEDIATE"])
    def test_a_locked_cache_is_waited_for_once(self, cache_dir, lock):
        dot = isaac.Library("sim")["dot"]
        dot(np.ones(1), np.ones(1))
        holder = sqlite3.connect(cache_dir / "binaries.sqlite", isolation_level=None)
        code = """import isaac, numpy as np, time
dot = isaac.Library('sim')['dot']
for n in 2, 3, 4:
    start = time.time() - time.process_time()
    assert dot(np.ones(n), np.ones(n)) == n
    print(time.time() - time.process_time() - start)"""
        holder.execute(f"BEGIN {lock}")
        child = python(code)
        waits = sorted(map(float, child.stdout.split()))
        assert len(waits) == 3 and 0.9 < waits[2] < 5 and waits[0] < 0.9
        assert child.stderr.count("binaries.sqlite is locked") == 1

    def test_a_child_that_is_forked_during_a_write_can_write(self):
        code = f"""import isaac, os, threading
def write():
    while not done: isaac.Cache().merge({results(range(100, 110))!r})
done, writer = False, threading.Thread(target=write)
writer.start()
for text in {[results([n]) for n in range(5)]}:
    if os.fork() == 0:
        os._exit(isaac.Cache().merge(text) - 1)
done = True
assert all(os.wait()[1] == 0 for _ in range(5))"""
        assert python(code).returncode == 0
        assert stored_numbers() >= set(range(5))


class TestCommandsLoseNothing:
    def test_a_failed_export_keeps_the_earlier_file(self, tools, tmp_path):
        def limit_files():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

        isaac.Cache().merge(EXPORT)
        (tmp_path / "out.json").write_text("earlier")
        words = [tools / "isaac", "cache", "export", tmp_path / "out.json"]
        assert b"can't write" in subprocess.run(words, preexec_fn=limit_files, capture_output=True).stderr
        assert (tmp_path / "out.json").read_text() == "earlier"
        assert {file.name for file in tmp_path.iterdir()} == {"cache", "out.json"}

    def test_an_export_follows_links_and_keeps_permissions(self, command, tmp_path):
        (tmp_path / "real").touch(0o600)
        (tmp_path / "link").symlink_to("real")
        command("cache", "export", "link")
        assert (tmp_path / "link").is_symlink() and (tmp_path / "real").stat().st_mode & 0o777 == 0o600
        assert command("cache", "export", "/dev/stdout").stdout == (tmp_path / "real").read_text() != ""

    @each(
        "line, status",
        [
            ("compile k.isaac N=4 -o k.isaac", 2),
            ("compile k.isaac N=4 --emit=archive -o ./link", 2),
            ("compile k.isaac --problems=problems -o problems", 2),
            ("compile k.isaac x=x.npy -o x.npy", 2),
            ("tune k.isaac N=4 --device=sim --csv=k.isaac", 1),
            ("cache export cache/tuning.sqlite", 2),
        ],
    )
    def test_no_input_is_overwritten(self, command, tmp_path, line, status):
        (tmp_path / "k.isaac").write_text("kernel k(x: f64[N]) -> (y: f64[N]) { y[i] = x[i] }")
        (tmp_path / "link").symlink_to("k.isaac")
        (tmp_path / "problems").write_text("N=4")
        np.save(tmp_path / "x", np.ones(4))
        isaac.Cache().merge(EXPORT)
        before = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
        command(*line.split(), status=status)
        assert {file: file.read_bytes() for file in before} == before

    def test_trials_are_added_to_the_earlier_ones(self, command, tmp_path):
        words = "tune", "dot", "N=64", "T=f32", "--device=sim", "--budget=0.01", "--csv=trials.csv"
        command(*words)
        first = (tmp_path / "trials.csv").read_text()
        command(*words)
        assert (tmp_path / "trials.csv").read_text() == first
        command(*words, "--force")
        both = (tmp_path / "trials.csv").read_text()
        assert both.startswith(first) and both != first and both.count("kernel,problem") == 1

    def test_a_forgotten_tensor_saves_nothing(self, command, tmp_path):
        np.save(tmp_path / "x", np.ones(4))
        words = "run", "axpy", "x=x.npy", "--device=cpu", "--out=out"
        assert "'y' has no file" in command(*words, status=1).stderr
        assert not (tmp_path / "out").exists()
        assert "random: y" in command(*words, "y=random").stdout


class TestAssembler:
    """Trouble with ptxas that has nothing to do with the code leaves nothing in the cache."""

    PTXAS = os.environ.get("CUDA_HOME", "/usr/local/cuda") + "/bin/ptxas"
    CODE = """import isaac
dot, x = isaac.Library('cuda')['dot'], isaac.Spec((4096,), 'f32')
assert dot.schedule(x, x) == dot.schedules(x, x)[0]
print(dot.variants_compiled, len(dot.cubin(x, x)))"""

    @pytest.fixture(autouse=True)
    def needs_ptxas(self):
        if not os.path.exists(self.PTXAS):
            pytest.skip("needs the ptxas under CUDA_HOME")

    @each("trouble", ["kill -TERM $$", "kill -KILL $$", '"$REAL" "$@"; truncate -s 500 "$5"; exit'])
    def test_ptxas_is_disturbed(self, tmp_path, trouble):
        ptxas = tmp_path / "bin/ptxas"
        ptxas.parent.mkdir()
        ptxas.write_text('#!/bin/sh\n[ "$1" = --version ] || eval "$TROUBLE"\nexec "$REAL" "$@"\n')
        ptxas.chmod(0o755)
        places = {"CUDA_HOME": str(tmp_path), "REAL": self.PTXAS}
        assert "a cubin needs" in python(self.CODE, TROUBLE=trouble, **places).stderr
        assert python(self.CODE, **places).stdout.startswith("1 ")

    def test_an_unusable_folder_for_temporary_files(self, tmp_path):
        assert "TMPDIR" in python(self.CODE, TMPDIR=str(tmp_path / "absent")).stderr
        assert python(self.CODE).stdout.startswith("1 ")
