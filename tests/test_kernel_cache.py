"""Kernels on disk: never stale, and never the reason for a failure."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tensorsdp

# A kernel that is quick to compile. Like the real ones, it takes in a part and a constant from other files.
KERNEL = """
from tensorsdp.backends.numba.jit import kernel
from tensorsdp.backends.numba.small_part import scaled
from tensorsdp.contraction.extended import SAFE

@kernel
def answer(x):
    return scaled(x) + (SAFE > 1e-200)
"""
PART = "from tensorsdp.backends.numba.jit import part\n\n@part\ndef scaled(x):\n    return 2 * x\n"
RUN = "from tensorsdp.backends.numba.small import answer; print(answer(10), len(answer.stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    """An installed copy."""
    copy = tmp_path / "tensorsdp"
    shutil.copytree(Path(tensorsdp.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "backends/numba/small.py").write_text(KERNEL)
    (copy / "backends/numba/small_part.py").write_text(PART)
    return copy


def run(package, first=""):
    """The kernel's answer in a new process, and whether the kernel came from the cache."""
    environment = os.environ | {"PYTHONPATH": str(package.parent), "NUMBA_CACHE_DIR": ""}
    command = [sys.executable, "-B", "-c", first + RUN]
    done = subprocess.run(command, cwd=package.parent, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return tuple(map(int, done.stdout.split()))


def test_an_upgrade_of_anything_that_a_kernel_takes_in_compiles_it_again(package):
    def upgrade(name, old, new):
        text = (package / name).read_text(encoding="utf-8")
        assert old in text
        (package / name).write_text(text.replace(old, new), encoding="utf-8")

    assert [run(package), run(package)] == [(20, 0), (20, 1)]
    upgrade("backends/numba/small_part.py", "2 * x", "3 * x")
    assert run(package) == (30, 0)
    upgrade("contraction/extended.py", "SAFE = 1e-250", "SAFE = 1e-150")
    assert [run(package), run(package)] == [(31, 0), (31, 1)]
    assert len(list(package.rglob("*.kernel"))) == 1


def test_a_damaged_file_is_compiled_again(package):
    run(package)
    (file,) = package.rglob("*.kernel")
    whole = file.read_bytes()
    middle = len(whole) // 2
    for damaged in (b"", whole[:middle], whole[:middle] + bytes(64 * [255]) + whole[middle + 64 :]):
        file.write_bytes(damaged)
        assert run(package) == (20, 0)
    assert run(package) == (20, 1)


@pytest.mark.skipif(os.name != "posix", reason="it needs a limit on the size of files")
def test_a_full_disk_costs_only_the_cache(package):
    assert run(package, "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); ") == (20, 0)
    assert [run(package), run(package)] == [(20, 0), (20, 1)]
