"""The batch workloads against the same computation in JAX, tuned by hand.

That peer lives with the data. It sets process-wide options, and checks its values against ours, so it runs apart.
"""

import importlib.util
import re
import subprocess
import sys

import pytest

from benchmarks import workloads


@pytest.mark.parametrize("name", workloads.NAMES)
def test_against_tuned_jax(timed, data, name):
    for package in ("jax", "cotengra"):
        if importlib.util.find_spec(package) is None:
            pytest.skip("needs the extra `peers`")
    printed = subprocess.check_output([sys.executable, data / "peers/batched.py", name, "--quick"], text=True)
    micros = dict(re.findall(r"^  (tensorsdp|jax-tuned) +([\d.]+)", printed, re.MULTILINE))
    ratio = float(micros["jax-tuned"]) / float(micros["tensorsdp"])
    timed("times as fast as tuned JAX", name, lambda: None, rounds=1, ratio=f"{ratio:.1f}", **micros)
