"""The command over time: its flags, its state, and how it ends."""

import csv
import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.conftest import QUERY, call, start
from tests.cli.test_live import exchange
from tests.cli.test_process import full_after
from tests.tracking.test_tracker import PROBABILITY, example

FLAGS = [*QUERY, "--health", "stuck=0.05", "--lasts", "D=100s,*_health=1000", "--time", "ts", "--unit", "bed"]
STATE = ["--state", "state.npz"]
HEADER, LINES = (
    "ts,bed,S1,S2\n",
    ["0,a,pos,neg\n", "10,a,pos,neg\n", "20,a,pos,\n", "50,a,pos,neg\n", "60,a,neg,neg\n"],
)


def run(lines, *more, name="log.csv", header=HEADER):
    Path(name).write_text(header + "".join(lines))
    return list(csv.DictReader(io.StringIO(call("run", "net.bif", name, *FLAGS, *more).stdout)))


def probabilities(rows):
    return pytest.approx([float(row["probability"]) for row in rows], abs=1e-9)


def last_time():
    import numpy as np

    example(unit="bed").load("state.npz")
    return np.load("state.npz")["times"][0, 0]


def test_the_worked_example():
    rows = run(LINES)
    assert probabilities(rows) == PROBABILITY and (rows[4]["ts"], rows[4]["bed"]) == ("60", "a")
    assert list(rows[0])[-4:] == ["S1_truthful", "S2_truthful", "S1_silent", "S2_silent"]
    assert float(rows[0]["S1_truthful"]) == pytest.approx(0.907049375)


def test_other_files_and_one_reading_at_a_time():
    objects = [
        json.dumps({k: v for k, v in row.items() if v}) + "\n" for row in csv.DictReader([HEADER, *LINES])
    ]
    assert probabilities(run(objects, name="log.jsonl", header="")) == PROBABILITY
    commas = [line.replace(",", ";").replace(";", ",25;", 1) for line in LINES]
    assert probabilities(run(commas, "--decimal", ",", header=" TS;Bed;S1;S2\n")) == PROBABILITY
    run(LINES[:4], *STATE)
    last = call("run", "net.bif", "--reading", "ts=60,bed=a,S1=neg,S2=neg", *FLAGS, *STATE).stdout
    assert probabilities(csv.DictReader(io.StringIO(last))) == PROBABILITY[4:]


def test_a_run_goes_on_from_the_state_and_a_failed_one_leaves_it():
    first = run(LINES[:2], *STATE)
    Path("bad.csv").write_text(HEADER + LINES[3] + LINES[2])
    said = call("run", "net.bif", "bad.csv", *FLAGS, *STATE, status=1).stderr
    assert "bad.csv: row 2, column 'ts': '20' is before" in said and last_time() == 10
    assert probabilities(first + run(LINES[2:], *STATE)) == PROBABILITY


def test_a_foreign_state_is_left_as_it_was():
    Path("state.npz").write_text("my notes")
    Path("log.csv").write_text(HEADER + LINES[0])
    assert "not a tracker's saved state" in call("run", "net.bif", "log.csv", *FLAGS, *STATE, status=1).stderr
    assert Path("state.npz").read_text() == "my notes"


@pytest.mark.parametrize("how", [signal.SIGTERM, "a bad row"])
def test_a_live_feed_that_is_stopped(how):
    with start("run", "net.bif", "-", *FLAGS, *STATE) as process:
        out = process.stdout.fileno()
        exchange(process, out, HEADER + LINES[0], 2)
        for line in LINES[1:3]:
            exchange(process, out, line, 1)
        if how == "a bad row":
            process.stdin.write(b"30,a,oops,\n")
            process.stdin.flush()
        else:
            process.send_signal(how)
        assert process.wait(60) == (1 if how == "a bad row" else 128 + how)
    assert probabilities(run(LINES[3:], *STATE)) == PROBABILITY[3:]


def test_a_kill_while_saving_leaves_the_older_state():
    run(LINES[:2], *STATE)
    Path("log.csv").write_text(HEADER + LINES[2])
    code = "import os, numpy; from tensorsdp.cli import main; "
    code += (
        "numpy.savez = lambda file, **_: (file.write(b'PK'), file.flush(), os.kill(os.getpid(), 9)); main()"
    )
    killed = subprocess.run(
        [sys.executable, "-c", code, "run", "net.bif", "log.csv", *FLAGS, *STATE], capture_output=True
    )
    assert killed.returncode == -9 and last_time() == 10


def test_a_full_disk_while_saving_leaves_the_older_state():
    run(LINES[:2], *STATE)
    process = start("run", "net.bif", "-", *FLAGS, *STATE, **full_after(500))
    assert process.communicate((HEADER + LINES[2]).encode())[1] == b"error: state.npz: File too large\n"
    assert process.returncode == 1 and last_time() == 10
    assert sorted(os.listdir()) == [".state.npz.lock", "in.csv", "log.csv", "net.bif", "state.npz"]


def test_a_dynamic_network(data):
    Path("days.csv").write_text("Umbrella\ntrue\ntrue\n")
    arguments = [str(data / "networks/wild/xdsl/smile_tutorial6.xdsl"), "days.csv", "--hidden", "Location"]
    arguments += ["--most-probable", "Rain"]
    assert "--unit ''" in call("run", *arguments, status=1).stderr
    first, second = csv.DictReader(io.StringIO(call("run", *arguments, "--unit", "").stdout))
    assert float(second["probability"]) > float(first["probability"]) + 0.05
    assert "is a dynamic network" in call("why", *arguments, status=1).stderr


def test_the_picture():
    Path("log.csv").write_text(
        HEADER + "".join(f"2026-03-01 08:0{n},{bed},pos,neg\n" for n in range(5) for bed in "ab")
    )
    said = call("plot", "net.bif", "log.csv", *FLAGS, "--only", "b", "-o", "b.svg").stderr
    assert "drawn: b, of 2 units" in said and "Pr(the sensor is not truthful)" in Path("b.svg").read_text()
    assert (
        "'c' is not a unit"
        in call("plot", "net.bif", "log.csv", *FLAGS, "--only", "c", "-o", "c.svg", status=1).stderr
    )


@pytest.mark.parametrize(
    ("more", "status", "message"),
    [
        (
            ["--lasts", "D=5", "--workers", "2", "-o", "out"],
            1,
            "--workers and --scheduler cannot go with --lasts",
        ),
        (["--time", "id"], 2, "need --lasts"),
        (["--lasts", "D"], 2, "VARIABLE=DURATION"),
        (["--lasts", "D=5,D=6"], 2, "two durations"),
        (["--lasts", "D=5", "--time", "when"], 1, "'when' is not a column"),
        (["--lasts", "D=5", "--state", "in.csv"], 1, "is also an input"),
        (["--lasts", "D=5", "--state", "o.csv", "-o", "o.csv"], 1, "both the output and the state"),
        (["--lasts", "D=5", "--state", "no/such/state"], 1, "no state can be saved"),
        (["--lasts", "D=5", "--device", "cuda"], 1, "cannot go with --lasts"),
        (["--health", "stuck"], 2, "stuck=RATE"),
    ],
)
def test_refusals(more, status, message):
    assert message in call("run", "net.bif", "in.csv", *QUERY, *more, status=status).stderr


@pytest.mark.parametrize("observed", [[], ["--observed", "S1,S2,S1_health"]], ids=["found", "listed"])
@pytest.mark.parametrize(
    "command",
    ["run", "why", "next", "next --row 1", "next --budget 1", "explain", "replay --min-sdp yes=0.9,no=0.9"],
)
def test_every_command_calls_an_inspection_by_its_column(command, observed):
    Path("in.csv").write_text("S1,S2,S1_health\npos,neg,stuck\n")
    costs = ["--costs", "S1_health=1"] * command.startswith("replay")
    result = call(*command.split(), "net.bif", "in.csv", *QUERY, "--health", "stuck=0.05", *observed, *costs)
    assert "inspected" not in result.output
    assert "S1_health" in result.output or command.startswith("replay")
