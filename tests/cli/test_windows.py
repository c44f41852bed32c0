"""The rules of Windows, as far as they can be kept to elsewhere."""

import os
import sys
import time
from pathlib import Path

import psutil
import pytest

import tensorsdp as ts
from tensorsdp.cli import keeping
from tests.cli.conftest import call
from tests.cli.test_feed import piped
from tests.cli.test_tracking import FLAGS, HEADER, LINES, STATE
from tests.tracking.test_tracker import PROBABILITY


@pytest.fixture
def refused(monkeypatch):
    """An open file can be neither renamed nor removed. Gives the list of those that somebody tried to."""
    tried = []

    def strict(function):
        def checked(*paths, **options):
            held = {each.path for each in psutil.Process().open_files()}
            for path in held.intersection(map(os.path.realpath, paths)):
                tried.append(path)
                raise PermissionError(13, "it is being used by another process", path)
            return function(*paths, **options)

        return checked

    for name in ("replace", "rename", "unlink"):
        monkeypatch.setattr(os, name, strict(getattr(os, name)))
    return tried


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_live_feed_keeps_its_answers_and_its_state(refused, monkeypatch, ending):
    monkeypatch.setattr(keeping, "_SAVE_SECONDS", 0.01)
    saves = []
    save = ts.Tracker.save
    monkeypatch.setattr(ts.Tracker, "save", lambda *arguments: saves.append(time.time()) or save(*arguments))
    piped([HEADER + LINES[0]], *FLAGS)  # The kernels are loaded, so that the next feed is live.
    piped([HEADER, *LINES], *FLAGS, *STATE, "-o", f"out.{ending}", "--episodes", "episodes.csv")
    assert refused == [] and len(saves) > 1 and Path(STATE[1]).exists()
    found = ts.read_readings(f"out.{ending}")["probability"].to_pylist()
    assert list(map(float, found)) == pytest.approx(PROBABILITY, abs=1e-6)


def test_a_file_is_answered_too(refused):
    Path("log.csv").write_text("".join([HEADER, *LINES]))
    for _ in range(2):
        call("run", "net.bif", "log.csv", *FLAGS, *STATE, "-o", "out.csv")
    assert refused == []


def test_the_lock_of_a_state_is_always_on_the_same_file():
    with keeping.locked("state.npz"):
        (lock,) = Path().glob(".*.lock")
        before = os.open(lock, os.O_RDONLY)
    with keeping.locked("state.npz"):
        assert os.path.samestat(os.fstat(before), lock.stat())
    os.close(before)


def test_a_star_is_not_expanded_into_file_names(monkeypatch):
    from tensorsdp.cli import app

    given = {}
    monkeypatch.setattr(app, "app", lambda *_, **options: given.update(options))
    app.start(["--help"])
    assert given["windows_expand_args"] is False


def test_a_pipe_that_says_it_is_seekable_is_still_a_feed(monkeypatch):
    from tensorsdp.cli.run import _is_a_feed

    reading, writing = os.pipe()
    with open(reading) as pipe, open(writing, "w"), open("net.bif") as file:
        pipe.seekable = lambda: True
        for stream in (pipe, file):
            monkeypatch.setattr(sys, "stdin", stream)
            assert _is_a_feed("-") == (stream is pipe)


def test_a_question_may_name_a_network_on_another_drive(monkeypatch):
    def on_another_drive(*_):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    query = ts.compile(ts.examples.figure1(), decision=("D", "pos"), threshold=0.6, hidden=["X1"])
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", on_another_drive)
        query.save("rule.toml")
    assert ts.read_question("rule.toml").evaluate({}).sdp == query.evaluate({}).sdp
