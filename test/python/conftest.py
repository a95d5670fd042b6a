"""Fixtures of the Python tests: devices, frameworks, and a cache that is not the user's."""

import importlib
import importlib.util
import os
import subprocess
from pathlib import Path

import isaac
import pytest
from isaac._commands import path_of

DEVICES = ["cpu", "sim", pytest.param("cuda", marks=pytest.mark.gpu)]


def pytest_addoption(parser):
    parser.addoption("--frameworks", action="store_true", help="also test with JAX, TensorFlow and Ray")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs an NVIDIA GPU")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not isaac.gpu_count():
        pytest.skip("needs a GPU")


@pytest.fixture(autouse=True)
def cache_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("ISAAC_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(params=DEVICES)
def device(request):
    return request.param


@pytest.fixture(params=DEVICES[1:])
def ptx_device(request):
    """The devices that run the compiler's GPU code."""
    return request.param


@pytest.fixture
def run(device):
    """Compiles a kernel for the device and calls it once."""
    return lambda source, /, *args, **keywords: isaac.compile(source, device=device)(*args, **keywords)


@pytest.fixture(scope="session")
def framework(request):
    """Imports a heavy package. PyTorch, and any that a host with a GPU has, are tested without --frameworks."""

    def load(name):
        if name != "torch" and not (request.config.getoption("--frameworks") or isaac.gpu_count()):
            pytest.skip(f"needs --frameworks, for {name}")
        if importlib.util.find_spec(name) is None:
            pytest.skip(f"{name} is not installed")
        return importlib.import_module(name)

    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return load


@pytest.fixture(scope="session")
def torch(framework):
    return framework("torch")


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[2]


@pytest.fixture(scope="session")
def tools():
    """The folder of the commands that were built with the package."""
    return path_of("isaac").parent


@pytest.fixture
def command(tools, tmp_path):
    """Runs `isaac` in a scratch folder and checks its exit status."""

    def call(*words, status=0):
        result = subprocess.run([tools / "isaac", *map(str, words)], cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return call
