"""A fork at any moment of another thread's call."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")

PROGRAM = """
import os, signal, sys, threading, time
import tensorsdp as ts

def job():
    query = ts.compile(ts.examples.figure1(), decision=("D", "pos"), threshold=0.6, sensors=["S1", "S2"])
    return [round(query.evaluate({"S1": "pos", "S2": "pos"}).sdp[0], 3) for _ in range(int(sys.argv[2]))][-1]

busy = threading.Event()

def pause(frame, event, _):
    '''Hold the first thread at the moment in question, for long enough to fork.'''
    if sys.argv[1] in f"{frame.f_globals.get('__name__')}:{frame.f_code.co_name}" and not busy.is_set():
        busy.set()
        time.sleep(0.3)

threading.settrace(pause)
threading.Thread(target=job).start()
assert busy.wait(200)
if (child := os.fork()) == 0:
    signal.alarm(200)
    os._exit(0 if job() == 0.975 else 1)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


@pytest.mark.parametrize(
    ("moment", "calls"),
    [
        ("tensorsdp.query:<module>", 1),
        ("tensorsdp.model.spec:readable", 1),
        ("tensorsdp.backends.numba.kernel_cache:load", 40),
    ],
    ids=["an import", "a cached property", "the compiler"],
)
def test_a_child_answers_although_it_was_forked_during(moment, calls):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", PROGRAM, moment, str(calls)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
