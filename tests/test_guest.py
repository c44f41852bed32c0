"""The library leaves its host's process as it found it, and holds nothing up."""

import os
import subprocess
import sys
import threading
import warnings

import openpyxl
import pytest

import tensorsdp as ts

SHORT_CALLS = """
import os, sys, time, psutil, tensorsdp as ts
from tensorsdp.backends import rehearsal
query = ts.compile(ts.examples.figure1(), decision=("D", "pos"), threshold=0.6, sensors=["S1", "S2"])
def call():
    assert abs(query.evaluate({"S1": "pos", "S2": "neg"}).sdp[0] - 0.60123) < 1e-5
def compiler():
    while not (children := psutil.Process().children()):
        time.sleep(0.01)
    return children[0]
sys.setswitchinterval = None
for _ in range(25):
    call()
"""


def run(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
def test_neither_a_fork_nor_the_exit_waits_for_the_compiler(tmp_path):
    import psutil

    code = """
frozen = compiler()
frozen.suspend()  # Whatever waited for it would wait for ever.
if not (child := os.fork()):
    call()
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0
call()
print(frozen.pid)
"""
    pid = int(
        run(SHORT_CALLS + code, NUMBA_CACHE_DIR=str(tmp_path), PYTHONWARNINGS="ignore::DeprecationWarning")
    )
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_short_calls_get_their_kernels_without_compiling_here(tmp_path):
    code = """
rehearsal.wait()
call()
from tensorsdp.backends.numba.lane_kernels import run_rows
print(len(run_rows.signatures), sum(run_rows.stats.cache_hits.values()))
"""
    assert run(SHORT_CALLS + code, NUMBA_CACHE_DIR=str(tmp_path)) == "1 1\n"


def test_with_no_python_to_start_short_calls_stay_in_numpy(tmp_path):
    code = """
rehearsal.wait()
for _ in range(25):
    call()
from tensorsdp.backends.numba.lane_kernels import run_rows
print(run_rows.signatures, rehearsal.is_going_on_elsewhere())
"""
    embedded = "import sys; sys.executable = '/bin/true'"
    assert run(embedded + SHORT_CALLS + code, NUMBA_CACHE_DIR=str(tmp_path)) == "[] False\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
def test_a_fork_while_another_thread_is_inside_a_model():
    code = """
import os, signal, threading, numpy as np, tensorsdp as ts
inside, go_on = threading.Event(), threading.Event()
def model(table):
    if threading.current_thread().name == "other":
        inside.set()
        go_on.wait()
    return np.asarray(table["S1"]) == "pos"
query = ts.compile(ts.examples.figure1(), decision=ts.predictor(model, {"S1": ["pos", "neg"]}), threads=1)
threading.Thread(target=query.evaluate, args=({"S2": "pos"},), name="other").start()
inside.wait()
if not (child := os.fork()):
    signal.alarm(30)
    os._exit(int(not query.evaluate({"S2": "neg"}).ok[0]))
go_on.set()
print(os.waitpid(child, 0)[1])
"""
    assert run(code, PYTHONWARNINGS="ignore::DeprecationWarning") == "0\n"


def test_all_works_with_numba_switched_off():
    code = """
import os, numpy as np, tensorsdp as ts
from tensorsdp.methods import effort
effort.USUAL = effort.USUAL._replace(compiled=None if os.environ["NUMBA_DISABLE_JIT"] == "0" else True)
network = ts.examples.figure1().with_bins({"S1": {"pos": (0.5, np.inf), "neg": (-np.inf, 0.5)}})
query = ts.compile(network, decision=("D", "pos"), threshold=0.6, sensors=["S1", "S2"], health=ts.stuck(0.05))
log = {"S1": [0.9, 0.9, 0.9, 0.1], "S2": ["neg", None, "pos", "pos"]}
tests = [f"F{n}" for n in range(1, 61)]
many = ts.compile(ts.examples.naive_bayes(60), decision=("D", "pos"), threshold=0.5, hidden=tests, min_sdp=0.9)
tracked = query.over_time({"D": 9, "*_health": 20}).update(log)
for result in (query.evaluate(log), tracked, many.evaluate({"F1": "pos"})):
    print(result.sdp.round(10))
"""
    assert run(code, NUMBA_DISABLE_JIT="1") == run(code, NUMBA_DISABLE_JIT="0")


def test_workbooks_are_read_without_touching_the_warning_filters(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active.append(["S1", "when"])
    book.active.append(["pos", 1e12])
    book.active["B2"].number_format = "yyyy-mm-dd"  # openpyxl warns that this is no date.
    book.save(path := tmp_path / "rows.xlsx")
    with pytest.warns(UserWarning, match="date"):
        openpyxl.load_workbook(path)
    found = []
    with warnings.catch_warnings(action="error"), monkeypatch.context() as patch:
        patch.setattr(warnings, "filterwarnings", None)
        reader = threading.Thread(target=lambda: found.append(ts.read_readings(path, ts.examples.figure1())))
        reader.start()
        reader.join()
    assert found[0]["S1"].to_pylist() == ["pos"]
    with pytest.warns(UserWarning, match="date"):
        openpyxl.load_workbook(path)
