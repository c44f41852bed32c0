"""A pipe whose writer waits for each answer before it sends the next row."""

import csv
import json
import os
import pty
import select
import time

import pytest

from tests.cli.conftest import QUERY, start

RUN = ["run", "net.bif", "-", *QUERY]


def exchange(process, output, text, lines):
    """Send a text in two parts, and wait for so many lines."""
    for part in (text[:3], text[3:]):
        process.stdin.write(part.encode())
        process.stdin.flush()
        time.sleep(0.03)
    found = b""
    while found.count(b"\n") < lines:
        assert select.select([output], [], [], 60)[0], "no answer came"
        more = os.read(output, 2**16)
        assert more, process.stderr.read()
        found += more
    return found.decode().splitlines()


def test_each_row_of_csv_is_answered_as_it_comes():
    with start(*RUN) as process:
        out = process.stdout.fileno()
        exchange(process, out, "Readings of S1\n", 0)
        time.sleep(1.5)
        exchange(process, out, "id,S1,S2\n", 0)
        header, first = exchange(process, out, "a,pos,pos\n", 2)
        assert header.startswith("row,id,probability") and first.startswith("1,a,0.88")
        assert exchange(process, out, ",,\n", 1)[0].startswith("2,,0.5")
        assert exchange(process, out, '"two\nlines",pos,neg\n', 2)[1].startswith('lines",0.63')
        assert process.communicate()[0] == b""
    assert process.returncode == 0


def test_json_lines_may_change_their_keys_and_types():
    rows = [
        {"n": 1, "S1": "pos"},
        {"n": 1.5, "S2": "neg", "S1": "pos"},
        {"n": "x", "note": "late"},
        {"S1": "neg"},
    ]
    with start(*RUN, "--format", "jsonl") as process:
        found = [
            json.loads(exchange(process, process.stdout.fileno(), json.dumps(row) + "\n", 1)[0])
            for row in rows
        ]
        assert b"warning" not in process.communicate()[1]
    assert found[2]["note"] == "late"
    assert [(row["n"], row["n_observed"]) for row in found] == [(1, 1), (1.5, 2), ("x", 0), (None, 1)]
    assert found[1]["sdp"] == pytest.approx(0.601229, abs=1e-6)


def test_a_late_key_gets_a_place_in_csv():
    rows = [{"n": 1, "S1": "pos"}, {"n": 2, "S2": "neg", "note": "late", "dose": [1.5]}]
    with start(*RUN) as process:
        out = process.stdout.fileno()
        lines = exchange(process, out, json.dumps(rows[0]) + "\n", 2)
        lines += exchange(process, out, json.dumps(rows[1]) + "\n", 1)
        process.communicate()
    first, second = csv.DictReader(lines)
    assert (first["other_keys"], second["n"], process.returncode) == ("", "2", 0)
    assert json.loads(second["other_keys"]) == {"note": "late", "dose": [1.5]}


def test_a_terminal_shows_rows_as_they_come():
    ours, theirs = pty.openpty()
    with start(*RUN, stdout=theirs) as process:
        header, _, first = exchange(process, ours, "S1,S2\npos,pos\n", 3)
        (second,) = exchange(process, ours, "pos,neg\n", 1)
    end = header.index("sdp") + len("sdp")
    assert first[:end].endswith("0.975") and second[:end].endswith("0.60123")
    os.close(ours), os.close(theirs)
