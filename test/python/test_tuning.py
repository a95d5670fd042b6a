"""Tuning at a first call."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import isaac
import numpy as np
import pytest
from reference import assert_matches, exact, sample

ADD = "kernel add(x: f32[N], inout y: f32[N]) { y[i] = y[i] + x[i] }"


def tuned():
    return [record.problem for record in isaac.Cache().results()]


def test_each_problem_in_the_scope_is_tuned_once(ptx_device):
    add = isaac.compile(ADD, device=ptx_device)
    x, y = np.ones(64, np.float32), np.zeros(64, np.float32)
    add(x, y)
    assert tuned() == []
    with isaac.tuning(), ThreadPoolExecutor() as threads:
        with isaac.tuning():
            add(x[:8], y[:8], schedule=add.schedules(x[:8], y[:8])[0])
        threads.submit(add, x, y).result()
        [record] = isaac.Cache().results()
        add(x, y)
    add(x[:8], y[:8])
    assert (y[:8] == 5).all() and (y[8:] == 3).all()
    assert [(each.problem, each.microseconds) for each in isaac.Cache().results()] == [("N=64", record.microseconds)]
    assert add.schedule(x, y) == record.schedule


def test_an_exception_ends_the_scope():
    with pytest.raises(KeyError), isaac.tuning():
        raise KeyError
    isaac.compile(ADD, device="sim")(np.ones(4, np.float32), np.ones(4, np.float32))
    assert tuned() == []


def test_an_extent_that_keeps_changing_is_tuned_for_its_range():
    total = isaac.compile("kernel total(x: f32[M, 8]) -> (y: f32[M]) { y[m] = sum(x[m, n] for n) }", device="sim")
    for rows in 1, 2, 3:
        total(sample("f32", rows, 8))
    with isaac.tuning():
        for rows in range(4, 12):
            x = sample("f32", rows, 8)
            assert_matches(total(x), exact(x).sum(1))
    assert tuned() == ["M=1..16"]


@pytest.mark.parametrize("value, expected", [("1", ["N=4"]), ("0", [])])
def test_the_variable(value, expected):
    code = f"import isaac, numpy; isaac.compile({ADD!r}, device='sim')(numpy.ones(4, 'f'), numpy.ones(4, 'f'))"
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"ISAAC_TUNE": value}, check=True)
    assert tuned() == expected


def test_a_check_that_would_compare_nothing_is_refused(command):
    x = np.ones(4, np.float32)
    with pytest.raises(isaac.ArgumentError, match="cpu device is the reference"):
        isaac.compile(ADD).check(x, x + 1)
    with pytest.raises(isaac.ArgumentError, match="no elements"):
        isaac.compile(ADD, device="sim").check(x[:0], x[:0])
    assert "passed" not in command("run", "dot", "N=4", "T=f32", "--device=cpu", "--check", status=1).stdout
    rows = command("bench", "axpy", "N=0,4", "T=f32", "--device=sim").stdout.splitlines()[1:]
    assert [row.split()[-1] for row in rows] == ["skipped", "passed"]
