"""The package as users get it: built, installed elsewhere, and run outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BATCH = """
import numpy as np, sys, tensorsdp as ts
names = [f"F{n + 1}" for n in range(14)]
query = ts.compile(ts.examples.naive_bayes(14), decision=("D", "pos"), threshold=0.5, hidden=names[:8], observed=names)
assert query.evaluate_codes(np.random.default_rng(0).integers(-1, 2, (200_000, 14))).ok.all()
print(sys.modules["tensorsdp.backends.numba.lane_kernels"].run_rows.stats.cache_path)
"""


def run(*command, **keywords):
    return subprocess.run(
        list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **keywords
    ).stdout


def install(source, target):
    """Only the package: its dependencies are this environment's."""
    run(sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", target, source)
    return {"cwd": target.parent, "env": os.environ | {"PYTHONPATH": str(target)}}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_runs_the_demo(source, wheel, tmp_path):
    if source == "git" and not ((ROOT / ".git").exists() and shutil.which("git")):
        pytest.skip("this is not a git checkout")
    site = tmp_path / "site"
    outside = install(wheel if source == "wheel" else f"git+{ROOT.as_uri()}", site)
    assert run(sys.executable, "-c", "import tensorsdp; print(tensorsdp.__file__)", **outside).startswith(
        str(site)
    )
    assert "0.975" in run(site / "bin" / "tensorsdp", "demo", **outside)
    assert (site / "tensorsdp" / "py.typed").exists() and (site / "tensorsdp/backends/cuda/rows.cu").exists()


def test_kernels_run_where_no_cache_can_be_written(wheel, tmp_path):
    """Files stand where the cache's folders would go, which stops the superuser too."""
    site, blocked = tmp_path / "site", tmp_path / "a file"
    outside = install(wheel, site)
    blocked.touch()
    for cache in list(site.rglob("__pycache__")):
        shutil.rmtree(cache)
        cache.touch()
    outside["env"] |= {"HOME": str(blocked), "XDG_CACHE_HOME": str(blocked), "NUMBA_CACHE_DIR": ""}
    assert run(sys.executable, "-c", BATCH, **outside) == "None\n"


def test_small_jobs_load_no_heavy_library():
    code = """
import sys, tensorsdp as ts
ts.compile(ts.examples.figure1(), decision=("D", "pos"), threshold=0.6, sensors=["S1"]).evaluate({"S1": "pos"})
print(*{name.split(".")[0] for name in sys.modules})
"""
    heavy = {
        "numba",
        "scipy",
        "pyarrow",
        "pandas",
        "sklearn",
        "dask",
        "matplotlib",
        "cupy",
        "rich",
    }
    assert not heavy & set(run(sys.executable, "-c", code).split())
