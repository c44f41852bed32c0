"""A feed loses no row and counts none twice, whatever is sent again, comes late, or is cut off."""

import csv
import io
import json
import os
import random
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import tensorsdp as ts
from tests.cli.conftest import QUERY, call, start
from tests.cli.test_process import full_after
from tests.cli.test_tracking import FLAGS, HEADER, LINES, STATE, last_time, probabilities, run
from tests.io import ward
from tests.seeds import seeds
from tests.tracking.test_tracker import PROBABILITY

FEED = ["run", "net.bif", "-", *FLAGS, *STATE]


def piped(parts, *flags, status=0):
    """Run the command in this process, on a named pipe that gets these texts with a pause after each."""

    def send():
        with suppress(BrokenPipeError), open("pipe", "wb", buffering=0) as pipe:
            for part in parts:
                pipe.write(part.encode(errors="surrogateescape"))
                time.sleep(0.15 * (len(parts) > 1))

    os.mkfifo("pipe")
    (writer := threading.Thread(target=send)).start()
    done = call("run", "net.bif", "pipe", *flags, status=status)
    writer.join()
    os.remove("pipe")
    return list(csv.DictReader(io.StringIO(done.stdout))), done.stderr


def as_json(line):
    return (
        json.dumps({key: cell for key, cell in next(csv.DictReader([HEADER, line])).items() if cell}) + "\n"
    )


def send(process, text):
    process.stdin.write(text.encode())
    process.stdin.flush()


def wait_for(condition):
    deadline = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(
    "bad", ["30,a,oops,\n", "30,a\n", "30,a,pos,neg,1,2\n", '30,a,"po\n', '{"ts": 30, "be\n', "3x,a,,\n"]
)
def test_a_bad_line_costs_no_other_row(bad):
    header, lines = ("", list(map(as_json, LINES))) if bad.startswith("{") else (HEADER, LINES)
    text = "".join([header, *lines[:3], bad, *lines[3:]])
    rows, said = piped([text], *FLAGS, *STATE, status=1)
    assert probabilities(rows) == PROBABILITY[:3] and last_time() == 20 and (" 4" in said)
    rows, _ = piped([text], *FLAGS, "--errors", "mark")
    assert rows.pop(3)["status"] == "invalid" and probabilities(rows) == PROBABILITY


def test_bytes_that_are_no_text_and_a_last_line_with_no_end():
    run(LINES)  # So that the command is waiting when the later parts come.
    parts = [HEADER + LINES[0], "5,a,pos,n\udcc3\n" + LINES[1], LINES[2], "50,a,pos,"]
    rows, _ = piped(parts, *FLAGS, *STATE, "--errors", "mark")
    assert [row["status"] for row in rows] == ["ok", "invalid", "ok", "ok", "invalid"] and last_time() == 20
    assert probabilities(piped([HEADER + "".join(LINES).strip()], *FLAGS)[0]) == PROBABILITY


def test_a_late_row_is_no_error_on_a_feed():
    rows, said = piped([HEADER + "".join(LINES[n] for n in (0, 1, 0, 1, 2))], *FLAGS)
    assert [row["status"] for row in rows] == ["ok", "ok", "late", "repeated", "ok"]
    assert "1 late, 1 repeated" in said and "tracked: 1 unit" in said


@pytest.mark.parametrize(
    "flags", [FLAGS, [*QUERY, "--lasts", "D=5", "--unit", "bed"]], ids=["times", "no times"]
)
def test_a_file_that_is_run_again_or_has_grown(flags, monkeypatch):
    monkeypatch.setattr("tensorsdp.files.batches.BATCH_ROWS", 2)

    def answers(lines, *more, name="log.csv"):
        Path(name).write_text(HEADER + "".join(lines))
        rows = csv.DictReader(io.StringIO(call("run", "net.bif", name, *flags, *more).stdout))
        return [float(row["probability"]) for row in rows if row["status"] == "ok"]

    first = answers(LINES[:3], *STATE)
    assert answers(LINES[:3], *STATE) == answers(LINES[:3], *STATE, name="copy.csv") == []
    assert first + answers(LINES, *STATE) == pytest.approx(answers(LINES))


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_quiet_feed_is_saved_and_held_and_its_output_survives_a_signal(name):
    with start(*FEED, "-o", name) as process:
        send(process, HEADER + "".join(LINES[:4]))
        wait_for(Path("state.npz").exists)
        assert last_time() == 50 and (name != "out.csv" or len(Path(name).read_text().splitlines()) == 5)
        assert (
            "in use by another process" in call("run", "net.bif", "in.csv", *FLAGS, *STATE, status=1).stderr
        )
        send(process, LINES[4])
        wait_for(lambda: last_time() == 60)
        process.terminate()
        assert process.wait(60) == 143
    rows = (
        pq.read_table(name).to_pylist()
        if "parquet" in name
        else list(csv.DictReader(Path(name).read_text().splitlines()))
    )
    assert probabilities(rows) == PROBABILITY
    assert sorted(os.listdir()) == [".state.npz.lock", "in.csv", "net.bif", name, "state.npz"]


@pytest.mark.parametrize("name", ["out.parquet", "out.xlsx"])
def test_a_kill_loses_no_answer_that_the_state_has_passed(name):
    with start(*FEED, "-o", name) as process:
        send(process, HEADER + "".join(LINES[:4]))
        wait_for(Path("state.npz").exists)
        process.kill()
    kept = Path("state.npz.answers.jsonl").read_text()
    assert last_time() == 50 and probabilities(map(json.loads, kept.splitlines())) == PROBABILITY[:4]
    said = call("run", "net.bif", "in.csv", *FLAGS, *STATE, "-o", name, status=1).stderr
    assert "state.npz.answers.jsonl holds the answers" in said
    assert Path("state.npz.answers.jsonl").read_text() == kept and last_time() == 50


def test_a_signal_stops_a_feed_whose_reader_has_stalled():
    with start(*FEED) as process:
        send(process, HEADER + "".join(f"{t},a,pos,neg\n" for t in range(3000)))
        assert os.read(process.stdout.fileno(), 10)
        process.terminate()
        assert process.wait(20) == 143


@pytest.mark.parametrize(("rows", "full"), [(1, "state.npz"), (200, "out.csv")])
def test_neither_the_output_nor_the_state_is_replaced_if_one_does_not_fit(rows, full):
    run(LINES[:2], *STATE, "-o", "out.csv")
    before, size = (
        [Path(name).read_bytes() for name in ("out.csv", "state.npz")],
        1000 if rows == 1 else 15_000,
    )
    Path("log.csv").write_text(HEADER + "".join(f"{t + 20},a,pos,neg\n" for t in range(rows)))
    process = start("run", "net.bif", "log.csv", *FLAGS, *STATE, "-o", "out.csv", **full_after(size))
    assert process.communicate()[1] == f"error: {full}: File too large\n".encode()
    assert [Path(name).read_bytes() for name in ("out.csv", "state.npz")] == before


@pytest.mark.parametrize("seed", seeds(2))
def test_a_troubled_feed_ends_in_the_belief_of_the_clean_log(seed):
    draw, number = random.Random(seed), 0.5
    ts.write_network(ts.examples.figure1().with_bins({"S1": {"pos": (1, 2), "neg": (0, 1)}}), "net.bif")
    lines = []
    for t in range(150):
        number = draw.choice([number, number, round(draw.uniform(0, 2), 2)])
        lines.append(
            f"{1_700_000_000 + t // 2 * 10},{'ab'[t % 2]},{number},{draw.choice(['pos', 'neg', ''])}\n"
        )
    run(lines, "--state", "clean.npz")
    for last, stop in [(60, signal.SIGKILL), (110, signal.SIGTERM), (150, None)]:
        # A sender keeps its rows until they are in the state, and then starts somewhat before those.
        saved = np.load("state.npz")["times"][:, 0].min() if Path("state.npz").exists() else 1_700_000_000
        at = max(0, int(saved - 1_700_000_000) // 5 - draw.randrange(8))
        with start(*FEED, "--errors", "mark", stdout=open(os.devnull, "wb")) as process:
            send(process, HEADER + lines[at])
            wait_for(Path(".state.npz.lock").exists)
            while at < last:
                trouble = draw.random()
                if trouble < 0.1:
                    send(process, lines[at][: draw.randrange(1, lines[at].rindex(","))] + "\n")
                elif trouble < 0.15 and at < 140:  # Only a later row of its unit can refute it.
                    send(process, "2551000000,a,1.5,pos\n")
                send(process, lines[at] * draw.choice([1, 1, 1, 3]))
                at = max(0, at - draw.randrange(6)) if trouble > 0.9 else at + 1
                time.sleep(draw.choice([0, 0, 0, 0.01]))
                if at == 40 and stop == signal.SIGKILL:
                    wait_for(Path("state.npz").exists)
            process.send_signal(stop) if stop else process.stdin.close()
            assert process.wait(60) in {signal.SIGKILL: [-9], signal.SIGTERM: [143, -15], None: [0]}[stop]
    found, clean = np.load("state.npz"), np.load("clean.npz")
    for name in ("times", "beliefs", "bases", "runs", "lengths", "unread", "waits"):
        assert found[name] == pytest.approx(clean[name], abs=1e-12), name


@pytest.mark.parametrize(
    ("times", "flags", "refusal"),
    [
        (["2024/03/04 08:00", "2024/03/04 10:00", "2024/03/04 13:00"], [], None),
        ([1709539200000, 1709546400000, 1709557200000], ["--time-format", "ms"], "milliseconds since 1970"),
        ([20240304, 20240306, 20240309], ["--time-format", "%Y%m%d"], "--time-format %Y%m%d"),
        ([45355, 45357, 45360], ["--time-format", "days"], "--time-format days"),
        (["2024-03-31 00:30", "2024-03-31 03:30", "2024-03-31 06:30"], ["--time-zone", "Europe/Oslo"], None),
    ],
)
def test_times_in_files(times, flags, refusal):
    text = "t,bed,Temp\n" + "".join(map("{},{},{}\n".format, times, [7, 7.0, 7], [38.5, 38.5, 37]))
    timing = [
        "--lasts",
        "Ill=4d" if {"days", "%Y%m%d"} & set(flags) else "Ill=4h",
        "--time",
        "t",
        "--unit",
        "bed",
    ]
    assert ward.probabilities(text, *timing, *flags) == [0.75, 0.9321, 0.2503]
    assert refusal is None or refusal in ward.refusal(text, *timing)


def test_a_workbooks_durations(data):
    flags = ["--lasts", "Ill=4h", "--time", "t"]
    assert ward.probabilities(data / "faults/ward/elapsed.xlsx", *flags) == [0.75, 0.9321, 0.2503]


@pytest.mark.parametrize("name", ["long.csv", "long.jsonl"])
def test_a_file_in_long_form(name):
    rows = [{"ts": "0", "sensor": each, "value": "pos"} for each in ("S1", "S2")]
    text = "ts,sensor,value\n0,S1,pos\n0,S2,pos\n" if name == "long.csv" else "\n".join(map(json.dumps, rows))
    Path(name).write_text(text)
    assert (
        "pivot(index=['ts'], columns='sensor', values='value')"
        in call("run", "net.bif", name, *QUERY, status=1).stderr
    )


def test_a_feed_that_starts_again_does_not_replace_its_earlier_answers(folder):
    run(LINES[:2], *STATE, "-o", "out.csv")
    before = (folder / "out.csv").read_bytes(), (folder / "state.npz").read_bytes()
    with start(*FEED, *STATE, "-o", "out.csv") as process:
        said = process.communicate((HEADER + LINES[2]).encode())[1].decode()
    assert process.returncode == 1 and "out.csv may hold this feed's earlier answers" in said
    assert before == ((folder / "out.csv").read_bytes(), (folder / "state.npz").read_bytes())
