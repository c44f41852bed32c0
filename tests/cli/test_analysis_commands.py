import csv
import errno
import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import tensorsdp as ts
from tensorsdp.cli import next as next_module
from tests.cli.conftest import QUERY, call

DISAGREE = ["--reading", "S1=pos,S2=neg"]
TESTS = ["F1", "F2", "F3", "F4"]
EXAM = ["exam.bif", "--decision", "D=pos", "--threshold", "0.5", "--hidden", "F*"]
SHEETS = [{"F1": "pos"}, {"F2": "neg", "F3": "pos"}, dict.fromkeys(TESTS, "pos"), {}, {"F1": "pos"}]
STRICT = ["strict.bif", "--decision", "D=pos", "--threshold", "0.5", "--hidden", "X1"]


@pytest.fixture
def exam():
    network = ts.examples.naive_bayes(4)
    ts.write_network(network, "exam.bif")
    lines = [
        ",".join([f"s{at}", *(sheet.get(name, "") for name in TESTS)]) for at, sheet in enumerate(SHEETS)
    ]
    Path("exam.csv").write_text("\n".join(["id," + ",".join(TESTS), *lines]))
    return ts.compile(network, decision=("D", "pos"), threshold=0.5, hidden=TESTS)


@pytest.fixture
def strict():
    """A network in which Z=off is impossible, as is the first of two rows."""
    tables = ts.examples.figure1().to_tables() | {"Z": (["on", "off"], [], [1, 0])}
    ts.write_network(ts.Network.from_tables(tables), "strict.bif")
    Path("strict.csv").write_text("Z,S1\noff,pos\non,pos\n")


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr("tensorsdp.files.batches.BATCH_ROWS", 2)


@pytest.fixture
def figures(monkeypatch):
    """The figures that get saved."""
    saved, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda self, *a, **k: (saved.append(self), save(self, *a, **k)))
    return saved


def table(text, title):
    """The cells of the first table after a title."""
    body = re.search(rf"{title}.*?\n--[- ]+\n(.*?)(?:\n\n|\Z)", text, re.DOTALL)[1]
    return [line.split() for line in body.splitlines()]


def test_why_gives_table_2_of_the_paper():
    text = call("why", "net.bif", *DISAGREE, *QUERY, "--top", "2").stdout
    assert (
        "Decision: yes, since Pr(D=pos | s) = 0.631148 reaches the threshold 0.6\nBecause: S1=pos\n" in text
    )
    assert "\nSDP: 0.60123\n" in text
    assert "any in (0.5, 0.631148]" in text
    assert table(text, "Sensor health")[0] == ["S1", "pos", "0.597541", "stuck", "0.368852"]
    assert table(text, "likeliest scenarios") == [
        ["truthful", "stuck", "0.298770", "0.900000", "same"],
        ["stuck", "truthful", "0.298770", "0.180000", "changes"],
    ]
    assert [row[:3] for row in table(text, "that change")] == [
        ["stuck", "truthful", "0.298770"],
        ["stuck", "stuck", "0.066393"],
    ]


def test_why_takes_the_most_fragile_row_or_the_one_asked_for(small_batches):
    Path("in.csv").write_text("id,S1,S2\na,pos,pos\nb,,\nc,neg,neg\nd,pos,neg\ne,pos,neg\n")
    lines = call("why", "net.bif", "in.csv", *QUERY).stdout.splitlines()
    assert lines[0].startswith("Of 5 rows")
    assert lines[1] == "Row 4 (id=d): S1=pos, S2=neg"
    assert lines[2:] == call("why", "net.bif", *DISAGREE, *QUERY).stdout.splitlines()[1:]
    assert call("why", "net.bif", "in.csv", "--row", "3", *QUERY).stdout.startswith(
        "Row 3 (id=c): S1=neg, S2=neg\nDecision: no,"
    )
    assert "Nothing is left hidden" in call("why", "net.bif", "in.csv", "--row", "2", *QUERY).stdout


def test_why_under_most_probable():
    text = call("why", "net.bif", "--reading", "S2=neg", "--most-probable", "D", "--sensors", "S*").stdout
    assert "Decision: D=neg, the likeliest state, at 0.756\n" in text and "\nSDP: 0.81\n" in text
    # A stuck sensor leaves a tie, which the first state wins.
    assert table(text, "that change") == [
        ["stuck", "0.180000", "0.500000", "to", "pos"],
        ["lying", "0.010000", "0.180000", "to", "pos"],
    ]
    assert len(table(text, "Sensor health")) == 1
    assert "thresholds" not in text


def test_why_shows_what_is_within_the_limits():
    ts.write_network(ts.examples.chain(30), "chain.bif")
    reading = ",".join(f"S{at}={'neg' if at == 7 else 'pos'}" for at in range(1, 31))
    flags = ["--reading", reading, *QUERY[:4], "--sensors", "S*", "--method", "dense"]
    text = call("why", "chain.bif", *flags).stdout
    assert re.findall(r"(.+): not shown, since .* past the", text) == ["SDP"] and "scenarios" not in text
    assert "Decision: yes" in text
    health = table(text, "Sensor health")
    assert (len(health), health[0][0]) == (30, "S7")


def test_why_gives_no_column_to_what_every_scenario_shares():
    network, hidden = ts.examples.naive_bayes(8), [f"F{at}" for at in range(1, 9)]
    ts.write_network(network, "exam.bif")
    lines = call("why", *EXAM, "--reading", "", "--top", "2").stdout.split("\n\n")[4].splitlines()
    common = dict(re.findall(r"(F\d)=(\w+)", lines[-1]))
    shown = [common | dict(zip(lines[0].split()[:-3], row.split(), strict=False)) for row in lines[2:4]]
    query = ts.compile(network, decision=("D", "pos"), threshold=0.5, hidden=hidden)
    assert common
    assert [[each[name] for name in hidden] for each in shown] == query.mechanisms(
        {}, top=2
    ).scenarios.tolist()


def test_users_text_is_not_obeyed(figures):
    Path("in.csv").write_text('id,S1,S2\n"\x1b[2J$\\oops{$\n",pos,\n')
    spelt = "Row 1 (id=\\x1b[2J$\\oops{$\\n): S1=pos"
    for command in ("why", "next"):
        assert call(command, "net.bif", "in.csv", "--row", "1", *QUERY).stdout.startswith(spelt)
    call("plot", "net.bif", "in.csv", "--row", "1", *QUERY, "-o", "out.svg")
    assert figures[0].get_suptitle() == spelt


def test_next_ranks_the_unread(exam):
    rows = table(call("next", *EXAM, "--reading", "F1=pos", "--by", "expected_sdp").stdout, "SDP now")
    expected = exam.expected_sdp(SHEETS[0], [row[0] for row in rows])[0]
    assert sorted(row[0] for row in rows) == TESTS[1:]
    assert [float(row[1]) for row in rows] == pytest.approx(sorted(expected, reverse=True), abs=1e-6)
    assert [float(row[2]) for row in rows] == pytest.approx(expected - exam.evaluate(SHEETS[0]).sdp, abs=1e-6)
    assert "No hidden variable is left" in call("next", *EXAM, "exam.csv", "--row", "3").stdout


def test_next_offers_the_health_of_read_sensors_only():
    flags = ["--reading", "S2=neg", "--most-probable", "D", "--sensors", "S*", "--hidden", "X1"]
    assert [row[0] for row in table(call("next", "net.bif", *flags).stdout, "SDP now")] == ["X1", "S2_health"]


def test_next_with_costs(exam):
    flags = ["--reading", "", "--costs", "F[1-3]=2,F2=0.5", "--budget", "2.5"]
    text = call("next", *EXAM, *flags).stdout
    best = exam.select_observations({}, {"F1": 2, "F2": 0.5, "F3": 2}, 2.5)
    assert best.variables
    assert f": {', '.join(best.variables)} (cost {best.cost:g}, expected SDP {best.expected_sdp:.6g})" in text
    assert {row[0]: row[3] for row in table(text, "SDP now")} == {"F1": "2", "F2": "0.5", "F3": "2"}
    assert "budget of 0: nothing" in call("next", *EXAM, "--reading", "", "--budget", "0").stdout


@pytest.mark.parametrize("budget", [None, 2])
def test_next_writes_a_row_for_each_reading(exam, small_batches, budget):
    done = call("next", *EXAM, "exam.csv", *(["--budget", str(budget)] if budget else []))
    rows = list(csv.DictReader(io.StringIO(done.stdout)))
    assert done.stderr == "5 rows, 0 impossible\nevidence: F1, F2, F3, F4\n"
    for at, (row, sheet) in enumerate(zip(rows, SHEETS, strict=True)):
        best = exam.select_observations(sheet, dict.fromkeys(TESTS, 1), budget or 1)
        if budget is None and (name := exam.rank_observations(sheet).best[0]):
            best = ts.Selection((name,), 1, exam.expected_sdp(sheet, [name])[0, 0])
        assert (row["row"], row["id"], row["next"]) == (str(at + 1), f"s{at}", ",".join(best.variables))
        assert row.get("cost") == (str(best.cost) if budget else None)
        each = np.where([name in sheet for name in TESTS], np.nan, exam.expected_sdp(sheet, TESTS)[0])
        numbers = [
            float(row[name]) for name in ["sdp", "expected_sdp", *(f"expected_sdp_{n}" for n in TESTS)]
        ]
        assert numbers == pytest.approx([exam.evaluate(sheet).sdp[0], best.expected_sdp, *each], nan_ok=True)


def test_next_in_a_terminal(exam, small_batches, monkeypatch):
    monkeypatch.setattr(next_module, "choose_format", lambda output, format: None)
    monkeypatch.setattr(next_module, "TERMINAL_ROWS", 3)
    lines = call("next", *EXAM, "exam.csv").stdout.splitlines()
    assert lines[0].split() == [
        *("row", "id", "sdp", "next", "expected_sdp", "status"),
        *("current_probability", "current_decision", "most_informative"),
    ]
    assert lines[4].split()[:5] == ["3", "s2", "1", "1", "ok"]
    assert lines[5].startswith("... and more rows")


@pytest.mark.parametrize("budget", [[], ["--budget", "1"]])
def test_next_marks_an_impossible_row(strict, budget):
    done = call("next", *STRICT, "strict.csv", *budget, "-o", "out.csv")
    rows = csv.DictReader(Path("out.csv").read_text().splitlines())
    assert [(row["status"], row["next"]) for row in rows] == [("impossible", ""), ("ok", "X1")]
    assert done.stderr == "2 rows, 1 impossible\nevidence: S1, Z\n"


def test_an_impossible_reading(strict):
    assert "Row 2: S1=pos, Z=on" in call("why", *STRICT, "strict.csv").stdout
    for command in (["why"], ["next"], ["next", "--budget", "1"], ["plot", "-o", "out.png"]):
        done = call(*command, *STRICT, "strict.csv", "--row", "1", status=1)
        assert (done.stdout, done.stderr.split(" under")[0]) == (
            "",
            "error: Row 1: S1=pos, Z=off: this is impossible",
        )


def test_a_file_with_no_rows():
    Path("in.csv").write_text("S1,S2\n")
    assert "in.csv: it has no rows" in call("why", "net.bif", "in.csv", *QUERY, status=1).stderr
    assert call("next", "net.bif", "in.csv", *QUERY).stdout.count("\n") == 1


@pytest.mark.parametrize(("ending", "start"), [("png", b"\x89PNG"), ("SVG", b"<?xml"), ("pdf", b"%PDF")])
def test_plot_of_one_reading(figures, ending, start):
    call("plot", "net.bif", "in.csv", "--row", "2", *QUERY, "-o", f"out.{ending}")
    assert Path(f"out.{ending}").read_bytes().startswith(start)
    left, right = figures[0].axes
    assert sum(bar.get_height() for bar in left.containers[0]) == pytest.approx(0.601230, abs=1e-6)
    assert right.lines[-1].get_xydata()[0] == pytest.approx([0.6, 0.601230], abs=1e-6)


def test_plot_of_a_file(exam, figures, small_batches):
    Path("exam.csv").write_text(Path("exam.csv").read_text() + "\nbad,oops,,,\n")
    flags = [
        "exam.bif",
        "exam.csv",
        "--most-probable",
        "D",
        "--hidden",
        "F*",
        "--below",
        "0.999",
        "-o",
        "a.png",
    ]
    assert re.match(r"error: exam.csv: row 6", call("plot", *flags, status=1).stderr)
    assert "6 rows, 1 not ok" in call("plot", *flags, "--errors", "mark").stderr
    result = exam.evaluate(SHEETS)
    points = np.column_stack([np.maximum(result.probability, 1 - result.probability), result.sdp])
    fragile = figures[0].axes[0].collections[-1]
    expected = np.unique(points[result.sdp < 0.999].round(12), axis=0)
    assert np.asarray(fragile.get_offsets()) == pytest.approx(expected)
    assert fragile.get_label().endswith(f"{(result.sdp < 0.999).sum()} of 5")


def test_a_failed_picture_leaves_the_older_one(folder, monkeypatch):
    def fail(self, file, **_):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Figure, "savefig", fail)
    Path("out.png").write_text("older")
    done = call("plot", "net.bif", *DISAGREE, *QUERY, "-o", "out.png", status=1)
    assert done.stderr == "error: out.png: No space left on device\n"
    assert Path("out.png").read_text() == "older"
    assert {each.name for each in folder.iterdir()} == {"net.bif", "in.csv", "out.png"}


@pytest.mark.parametrize(("missing", "status"), [("matplotlib.pyplot", 0), ("matplotlib", 1)])
def test_plot_needs_matplotlib_but_not_pyplot(missing, status):
    code = f"import sys; sys.modules[{missing!r}] = None; from tensorsdp.cli import main; main()"
    flags = ["plot", "net.bif", *DISAGREE, *QUERY, "-o", "out.png"]
    done = subprocess.run([sys.executable, "-c", code, *flags], capture_output=True, text=True)
    assert (done.returncode, Path("out.png").exists()) == (status, not status)
    assert bool(re.fullmatch(r"error: plots need matplotlib: pip install .*\n", done.stderr)) == status


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("why in.csv --row 3", 1, "in.csv: it has 2 rows, so there is no --row 3"),
        ("why --reading S1=pos --row 1", 2, "--row chooses a row of READINGS"),
        ("why --reading S1=poss", 1, "did you mean 'pos'"),
        ("why in.csv --max-work 1 --method exact", 1, "give --row N"),
        ("why", 2, "give a file of READINGS"),
        ("next in.csv --costs X1=1", 1, "'X1' is not a hidden variable"),
        ("next in.csv --costs S1_health=-1", 1, "0 or more"),
        ("next in.csv --costs S1_health=1,S2_health", 2, "'S2_health' is not of the form"),
        ("next in.csv --costs S1_health=dear", 2, "'dear' is not a number"),
        ("next in.csv --budget nan", 1, "budget is nan"),
        ("next in.csv --row 1 -o out.csv", 2, "--row prints a ranking"),
        ("next in.csv -o in.csv", 1, "also an input"),
        ("plot in.csv -o link.png", 1, "also an input"),
        ("plot in.csv -o out.bmp", 1, "use .png, .svg or .pdf"),
        ("plot in.csv -o .", 1, "is a folder"),
        ("plot in.csv -o nowhere/out.png", 1, "nowhere/out.png: No such file"),
        ("plot in.csv -o out.png --below 2", 1, "below is 2"),
    ],
)
def test_refusals(folder, arguments, status, message):
    Path("link.png").symlink_to("in.csv")
    before = {each: each.read_bytes() for each in folder.iterdir()}
    command, *rest = arguments.split()
    assert message in call(command, "net.bif", *rest, *QUERY, status=status).stderr
    assert {each: each.read_bytes() for each in folder.iterdir()} == before
