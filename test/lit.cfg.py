"""Every .mlir, .isaac and .test file under test/ is a lit test, except in folders named Inputs."""

# ruff: noqa: F821 (lit provides `config`)

import os
import shutil
from pathlib import Path

import lit.formats
from lit.TestingConfig import SubstituteCaptures

build = Path(config.isaac_build_dir)

config.name = "isaac"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".isaac", ".test"]
config.excludes = ["Inputs", "python"]
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = str(build / "test")
config.environment["PATH"] = os.pathsep.join([str(build / "bin"), config.llvm_tools_dir, os.environ["PATH"]])
config.environment["ISAAC_CACHE_DIR"] = str(build / "test" / "cache")
config.substitutions.append(("%build", str(build)))
# Imports each part of a source file on its own.
split = "--split-input-file='# -----' --output-split-marker='// -----'"
config.substitutions.append(("%import", f"isaac-translate --import-isaac {split}"))
# One kernel of the test's source: as specialised, and as launches with no schedule yet.
kernel = r"isaac-translate --import-isaac %s | isaac-opt --isaac-specialize=kernel=\1"
launches = f"{kernel} --isaac-normalize --isaac-recognize --isaac-fuse"
config.substitutions.append((r"%kernel\((\w+)\)", SubstituteCaptures(kernel)))
config.substitutions.append((r"%launches\((\w+)\)", SubstituteCaptures(launches)))
config.substitutions.append(("%onA100", """sed 's/^module /module attributes {isaac.gpu = "sm_80"} /'"""))
config.substitutions.append(("%reports", "2>&1 | grep -F"))
if shutil.which("nvcc"):
    config.available_features.add("nvcc")
if "CUDA_HOME" in os.environ:
    config.environment["CUDA_HOME"] = os.environ["CUDA_HOME"]
