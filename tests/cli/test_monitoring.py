"""The command as an operator runs it: episodes, doubts, appended answers, and clocks that go back."""

import csv
import io
import json
import subprocess
from pathlib import Path

import pandas as pd
import pytest

import tensorsdp as ts
from tests.cli.conftest import QUERY, call, start
from tests.cli.test_feed import FEED, piped, send, wait_for
from tests.cli.test_process import full_after
from tests.cli.test_tracking import FLAGS, HEADER, LINES, probabilities
from tests.tracking.test_doubts import fire, quiet
from tests.tracking.test_tracker import PROBABILITY

FIRE = ["--decision", "Fire=yes", "--threshold", "0.5", "--sensors", "A,B,C", "--health", "stuck=0.01"]
FIRE += ["--lasts", "*_health=720"]


def lines_of(path):
    return list(csv.DictReader(io.StringIO(Path(path).read_text())))


@pytest.fixture
def log():
    ts.write_network(fire().network, "fire.bif")
    log = quiet(600).assign(B_doubt=None)
    log.loc[500:519, "A"], log.loc[540:544, list("ABC")], log.loc[560, "B_doubt"] = 20.5, None, 0.99
    log.loc[590:, list("ABC")] += 700
    log.to_csv("log.csv", index=False)
    return log


def test_the_episodes_of_a_file(log):
    call("run", "fire.bif", "log.csv", *FIRE, "--episodes", "episodes.csv")
    found = pd.read_csv("episodes.csv", keep_default_na=False)[["kind", "name", "start", "end", "ongoing"]]
    assert found.values.tolist() == [
        ["stuck", "A", 501, 520, False],
        ["blind", "", 541, 545, False],
        ["doubted", "B", 561, 561, False],
        ["decision", "yes", 591, 600, True],
    ]
    call("run", "fire.bif", "log.csv", *FIRE, "--episodes", "episodes.csv", "--min-rows", "6")
    assert [each["kind"] for each in lines_of("episodes.csv")] == ["stuck", "decision"]


@pytest.mark.parametrize("path", ["log.csv", "fire.bif", "out.csv", "episodes.parquet"])
def test_episodes_overwrite_no_other_file_of_the_command(log, path):
    before = Path("log.csv").read_bytes(), Path("fire.bif").read_bytes()
    call("run", "fire.bif", "log.csv", *FIRE, "-o", "out.csv", "--episodes", path, status=1)
    assert before == (Path("log.csv").read_bytes(), Path("fire.bif").read_bytes())


@pytest.mark.parametrize("flags", [["--episodes", "episodes.csv"], ["--posteriors", "D"]])
def test_these_flags_need_a_tracker(flags):
    assert "--lasts" in call("run", "net.bif", "in.csv", *QUERY, *flags, status=2).stderr


def test_a_feed_writes_each_episode_as_it_ends(log):
    lines = Path("log.csv").read_text().splitlines(keepends=True)
    process = start("run", "fire.bif", "-", *FIRE, "--episodes", "e.jsonl", stdout=subprocess.DEVNULL)
    send(process, "".join(lines[:522]))
    wait_for(lambda: Path("e.jsonl").exists() and Path("e.jsonl").read_text())
    assert json.loads(Path("e.jsonl").read_text())["kind"] == "stuck"
    process.communicate("".join(lines[522:]).encode())
    assert [json.loads(line)["ongoing"] for line in Path("e.jsonl").read_text().splitlines()] == [
        *[False] * 3,
        True,
    ]


def test_posteriors_and_a_time_in_two_columns():
    times = (
        f"2024-03-04,08:{int(line.split(',')[0]) // 60:02}:{int(line.split(',')[0]) % 60:02}"
        for line in LINES
    )
    body = [f"{time},{line.partition(',')[2]}" for time, line in zip(times, LINES, strict=True)]
    Path("log.csv").write_text("Date,Time,bed,S1,S2\n" + "".join(body))
    flags = [each.replace("ts", "Date,Time") if each == "ts" else each for each in FLAGS]
    call("run", "net.bif", "log.csv", *flags, "--posteriors", "D", "-o", "out.csv")
    rows = lines_of("out.csv")
    assert probabilities(rows) == PROBABILITY == pytest.approx([float(row["D_pos"]) for row in rows])


@pytest.mark.parametrize("cut", ["", "20,a,0.67"])
def test_a_restarted_feed_appends_no_header_and_starts_on_a_new_line(cut):
    for lines in (LINES[:2], LINES[2:]):
        with open("out.csv", "ab") as file:
            start(*FEED, stdout=file).communicate((HEADER + "".join(lines)).encode())
            file.write(cut.encode())
    rows = [row for row in lines_of("out.csv") if row["status"]]
    assert probabilities(rows) == PROBABILITY


def test_a_full_disk_leaves_no_half_line():
    with open("out.csv", "ab") as file:
        process = start("run", "net.bif", "-", *FLAGS, stdout=file, **full_after(3000))
        process.communicate((HEADER + "".join(f"{t},a,pos,neg\n" for t in range(100))).encode())
    assert process.returncode and Path("out.csv").read_text().endswith("\n")


def test_a_feed_stops_where_the_clocks_go_back():
    def feed(*times, status=0, flags=()):
        lines = "".join(f"2024-10-27 {each},a,pos,neg\n" for each in times)
        return piped([HEADER + lines], *FLAGS, "--errors", "raise", *flags, status=status)

    assert "--time-zone" in feed("02:40", "02:50", "02:00", status=1)[1]
    rows, _ = feed("02:40", "02:50", "02:00", flags=["--time-zone", "Europe/Oslo"])
    assert [row["status"] for row in rows] == ["ok"] * 3
    for times in (["14:40", "14:50", "14:00"], ["02:40", "02:50", "02:45"]):
        assert [row["status"] for row in feed(*times)[0]] == ["ok", "ok", "late"]
