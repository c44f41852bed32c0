import csv
import io
import json
import os
import signal
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq
import pytest

import tensorsdp as ts
from tensorsdp.cli import shown_rows
from tensorsdp.io.readings import blocks
from tests.cli.conftest import QUERY, call

READINGS = [{"S1": "pos", "S2": "pos"}, {"S1": "pos", "S2": "neg"}]
TEXT_IDS = pyarrow.csv.ConvertOptions(column_types={"id": pa.string()})
READERS = {
    "csv": lambda path: pyarrow.csv.read_csv(path, convert_options=TEXT_IDS),
    "tsv": lambda path: pyarrow.csv.read_csv(path, None, pyarrow.csv.ParseOptions(delimiter="\t"), TEXT_IDS),
    "jsonl": pyarrow.json.read_json,
    "parquet": pq.read_table,
}


def run(*arguments, status=0):
    return call("run", "net.bif", *QUERY, *arguments, status=status)


def rows(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


@pytest.mark.parametrize("sink", READERS)
@pytest.mark.parametrize("source", READERS)
def test_each_format_to_each_gives_the_library_s_digits(source, sink):
    table = READERS["csv"]("in.csv")
    Path("in.tsv").write_text(Path("in.csv").read_text().replace(",", "\t"))
    Path("in.jsonl").write_text("\n".join(map(json.dumps, table.to_pylist())))
    pq.write_table(table, "in.parquet")
    assert run(f"in.{source}", "-o", f"out.{sink.upper()}").stdout == ""
    query = ts.compile(ts.read_network("net.bif"), decision=("D", "pos"), threshold=0.6, sensors=["S1", "S2"])
    expected = query.evaluate(READINGS).to_arrow()
    got = READERS[sink](f"out.{sink.upper()}")
    assert got.column_names == ["row", "id", *expected.column_names]
    assert got.to_pydict() == {"row": [1, 2], "id": ["007", "8"], **expected.to_pydict()}
    assert got["sdp"].to_pylist() == pytest.approx([0.975, 0.601229], abs=1e-6)


def test_the_summary():
    assert run("in.csv").stderr == "2 rows, 0 not ok\nevidence: S1, S2\npassed through: id\n"
    assert "guarantee: 2 certified; the widest interval is ±0.5" in run("in.csv", "--method", "bound").stderr


def test_the_summary_counts_rows_with_nothing_observed():
    Path("in.csv").write_text("id,S1,S2\n1,pos,\n2,wrong,\n3,,\n")
    assert "row 2), 1 with nothing observed\n" in run("in.csv", "--errors", "mark").stderr


def test_which_columns_are_kept():
    Path("in.csv").write_text("S1,D,sdp,X1,S2\npos,neg,old,neg,pos\n")
    assert list(rows(run("in.csv"))[0])[:3] == ["row", "D", "input_sdp"]
    for flags in (["--ignore", "X*"], ["--observed", "S?"]):
        (row,) = rows(run("in.csv", *flags))
        assert (row["X1"], float(row["sdp"])) == ("neg", pytest.approx(0.975))
    assert list(rows(run("in.csv", "--keep-readings"))[0])[:6] == ["row", "S1", "D", "input_sdp", "X1", "S2"]


def test_many_batches_keep_their_order_and_warn_once(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 64)
    cells = ["pos", "neg"] * 20 + ["wrong"] * 20
    Path("in.csv").write_text(
        "S11,S1,S2\n" + "".join(f"{at},pos,{cell}\n" for at, cell in enumerate(cells, 1)) + ",,\n"
    )
    result = run("in.csv", "--errors", "mark")
    got = rows(result)
    assert [row["row"] for row in got] == [row["S11"] for row in got] == [str(at + 1) for at in range(60)]
    assert [row["sdp"][:4] for row in got] == ["0.97", "0.60"] * 20 + ["NaN"] * 20
    assert result.stderr.count("warning") == 1 and "1 empty row" in result.stderr
    assert "60 rows, 20 not ok (20 invalid; the first is row 41)" in result.stderr


def test_json_has_null_for_nan():
    result = run("--reading", "S1=wrong", "--errors", "mark", "--format", "jsonl")
    row = json.loads(result.stdout, parse_constant=pytest.fail)
    assert (row["status"], row["sdp"], row["decision"]) == ("invalid", None, None)


@pytest.mark.parametrize("sink", READERS)
def test_no_rows(sink):
    Path("in.csv").write_text("id,S1,S2\n")
    assert run("in.csv", "-o", f"out.{sink}").stderr.startswith("0 rows")
    if sink == "jsonl":
        assert Path("out.jsonl").read_text() == ""
    else:
        assert READERS[sink](f"out.{sink}").select(["row", "id", "sdp"]).num_rows == 0


def test_one_reading():
    assert float(rows(run("--reading", "S1=pos, s2=NEG"))[0]["sdp"]) == pytest.approx(0.601229, abs=1e-6)
    assert [(row["probability"], row["n_observed"]) for row in rows(run("--reading", ""))] == [("0.5", "0")]


def test_most_probable():
    result = call("run", "net.bif", "--most-probable", "D", "--sensors", "S*", "--reading", "S1=neg")
    assert rows(result)[0]["state"] == "neg"


def test_an_encoding():
    Path("in.csv").write_text("id,S1,S2\nZoë,pos,\n", "cp1252")
    assert "--encoding" in run("in.csv", status=1).stderr
    assert rows(run("in.csv", "--encoding", "cp1252"))[0]["id"] == "Zoë"


@pytest.mark.parametrize("sink", READERS)
def test_a_bad_last_cell_leaves_the_older_output(sink, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 64)
    Path("in.csv").write_text("S1,S2\n" + "pos,pos\n" * 30 + "pos,poss\n")
    Path(f"out.{sink}").write_text("older")
    assert run("in.csv", "-o", f"out.{sink}", status=1).stderr == (
        "error: in.csv: row 31, column 'S2': 'poss' is not a state of 'S2'; did you mean 'pos'? "
        "Valid: 'pos', 'neg'\n"
    )
    assert Path(f"out.{sink}").read_text() == "older"
    assert sorted(os.listdir()) == ["in.csv", "net.bif", f"out.{sink}"]


def test_a_signal_that_a_library_swallows_still_stops_the_run(monkeypatch):
    evaluate = ts.Query.evaluate

    def swallowing(*arguments, **keywords):
        with suppress(BaseException):
            signal.raise_signal(signal.SIGTERM)
        return evaluate(*arguments, **keywords)

    monkeypatch.setattr(ts.Query, "evaluate", swallowing)
    assert run("in.csv", "-o", "out.csv", status=143).stderr == "interrupted\n"
    assert sorted(os.listdir()) == ["in.csv", "net.bif"]


@pytest.mark.parametrize("link", [None, os.link, os.symlink])
@pytest.mark.parametrize("target", ["in.csv", "net.bif"])
def test_an_output_that_is_an_input(target, link):
    before = Path(target).read_bytes()
    if link:
        link(target, "out.csv")
    result = run("in.csv", "-o", "out.csv" if link else f"./{target}", "--format", "csv", status=1)
    assert "is also an input" in result.stderr
    assert Path(target).read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["lost.csv"], "lost.csv: No such file"),
        (["."], "Is a directory"),
        (["in.csv", "-o", "lost/out.csv"], "lost/out.csv: No such file"),
        (["in.csv", "-o", "out.ods"], "its ending names no format"),
        (["in.csv", "-o", "."], "is a folder"),
        (["in.csv", "--hidden", "X11"], "did you mean 'X1'"),
        (["in.csv", "--hidden", "Y*"], "--hidden 'Y*' matches none"),
        (["in.csv", "--observed", "X1"], "in.csv: `observed` lists 'X1'"),
        (["in.csv", "--threshold", "1.5"], "in [0, 1]"),
        (["in.csv", "--decision", "D=yes"], "'yes' is not a state"),
        (["in.csv", "--memory-limit", "16", "--method", "dense"], "--memory-limit"),
        (["--reading", "S11=pos"], "did you mean 'S1'"),
        (["--reading", "S1=pos,s1=neg"], "'S1' twice"),
        (["--reading", "S1=\x1b[2J"], "'\\x1b[2J' is not a state"),
        (["\x1b[2J.csv"], "\\x1b[2J.csv: No such file"),
    ],
)
def test_bad_input_is_one_message(arguments, message):
    result = run(*arguments, status=1)
    assert result.stdout == ""
    assert message in result.stderr and result.stderr.count("\n") == 1


@pytest.mark.parametrize(
    "arguments",
    [
        QUERY,
        [*QUERY, "in.csv", "--reading", "S1=pos"],
        [*QUERY, "--reading", "S1"],
        [*QUERY, "in.csv", "--method", "guess"],
        [*QUERY, "in.csv", "--encoding", "hex"],
        [*QUERY, "in.csv", "--most-probable", "D"],
        [*QUERY, "in.csv", "-o", "out.csv", "--format", "jsonl"],
        [*QUERY, "in.csv", "--decision", "D"],
        ["in.csv", "--decision", "D=pos", "--sensors", "S1"],
        ["in.csv", "--decision", "D=pos", "--threshold", "0.5"],
        ["in.csv", "--sensors", "S1"],
    ],
)
def test_a_wrong_call(arguments):
    assert "Usage" in call("run", "net.bif", *arguments, status=2).stderr


@pytest.mark.parametrize("width", [80, 200])
def test_a_terminal_s_table_fits_its_width(width, monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", str(width))
    query = ts.compile(ts.read_network("net.bif"), decision=("D", "pos"), threshold=0.6, sensors=["S1"])
    shown_rows.show_results(iter([query.evaluate({"S1": ["pos", "neg"]}).to_arrow()]), lambda: False)
    lines = capsys.readouterr().out.splitlines()
    assert (
        max(map(len, lines)) <= width and "sdp" in lines[0] and ("log_evidence" in lines[0]) == (width == 200)
    )


def test_min_sdp_adds_a_verdict_to_each_row_and_to_the_summary():
    done = call("run", "net.bif", "in.csv", *QUERY, "--min-sdp", "0.9")
    assert [line.split(",")[-2:] for line in done.stdout.splitlines()] == [
        ["stable", "draws"],
        ["true", "0"],
        ["false", "0"],
    ]
    assert "stable: 1 of 2 rows" in done.stderr
    assert "stable: 2 of 2" in call("run", "net.bif", "in.csv", *QUERY, "--min-sdp", "yes=0.6,no=0.99").stderr


@pytest.mark.parametrize(
    ("level", "status", "message"),
    [("yes=0.9", 1, "no level for"), ("95", 1, "between 0 and 1"), ("0,9", 2, "not a number")],
)
def test_a_wrong_min_sdp_is_refused(level, status, message):
    assert message in call("run", "net.bif", "in.csv", *QUERY, "--min-sdp", level, status=status).stderr
