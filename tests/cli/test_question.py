"""Question files, and the commands `reasons` and `report`."""

import csv
import tomllib
from pathlib import Path

import pytest

import tensorsdp as ts
from tensorsdp import files
from tensorsdp.questions import spelling
from tests.cli.conftest import QUERY, call

QUESTION = 'decision = "D=pos"\nthreshold = 0.6\nsensors = ["S1", "S2"]\n'
RUN = ["run", "net.bif", "in.csv"]


def asked(text, path="q.toml"):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(text, "utf-8")
    return ["--question", path]


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("", []),
        ("min-sdp = {yes = 0.9, no = 0.99}", ["--min-sdp", "yes=0.9,no=0.99"]),
        ("variance = false\nkeep-readings = true", ["--no-variance", "--keep-readings"]),
        ("no-variance = true\nhidden = []", ["--no-variance"]),
        ('hidden = "X*"\nformat = "jsonl"', ["--hidden", "X1,X2", "--format", "jsonl"]),
        ('top = 3\ncosts = "none.csv"\ntarget = "D"\nbins = {age = [1, 2]}', []),
    ],
)
def test_a_file_says_what_flags_do(text, flags):
    assert (
        call(*RUN, *asked("\N{BYTE ORDER MARK}" + QUESTION + text)).stdout
        == call(*RUN, *QUERY, *flags).stdout
    )


@pytest.mark.parametrize(
    ("typed", "whole"),
    [
        (["--threshold", "0.9"], ["--decision", "D=pos", "--threshold", "0.9", "--sensors", "S1,S2"]),
        (["--sensors", "S1"], ["--decision", "D=pos", "--threshold", "0.6", "--sensors", "S1"]),
        (["--most-probable", "D"], ["--most-probable", "D", "--sensors", "S1,S2"]),
        (["--bands", "a=0,b=0.7"], ["--decision", "D=pos", "--bands", "a=0,b=0.7", "--sensors", "S1,S2"]),
    ],
)
def test_the_command_line_wins(typed, whole):
    assert (
        call(*RUN, *typed, *asked(QUESTION)).stdout == call(*RUN, *whole).stdout != call(*RUN, *QUERY).stdout
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "q.toml: it is empty"),
        ("min_sdp = 0.9", "q.toml: 'min_sdp' is not a flag of any command; did you mean 'min-sdp'?"),
        ("\n\ndecision = D=pos", "line 3"),
        ('threshold = "high"', "threshold in q.toml"),
        ("threshold = [1, 2]", "q.toml: threshold takes one value"),
        ('variance = "no"', "must be true or false"),
    ],
)
def test_a_wrong_file_is_named_with_the_cause(text, message):
    assert message in " ".join(call(*RUN, *asked(text), status=2).stderr.split())


def test_a_file_that_is_missing_or_would_be_replaced():
    assert "none.toml: No such file" in call(*RUN, "--question", "none.toml", status=2).stderr
    assert "also an input" in call(*RUN, *asked(QUESTION), "-o", "q.toml", "--format", "csv", status=1).stderr


def test_calibrate_writes_the_question_with_its_levels_and_its_paths_hold(folder):
    network = ts.examples.naive_bayes(5)
    ts.write_network(network, "tests.bif")
    files.write_results([network.sample(400).to_arrow()], "cases.csv")
    question = asked('decision = "D=pos"\nthreshold = 0.2\ncosts = "costs.csv"\ntop = 2', "asked/q.toml")
    (folder / "asked/costs.csv").write_text("variable,cost\nF1,5\nF2,1\nF3,1\nF4,2\nF5,1\n")
    (folder / "found").mkdir()
    typed, inputs = ["--threshold", "0.5", "--hidden", "F*"], ["tests.bif", "cases.csv"]
    found = call("calibrate", *inputs, *question, *typed, "--confidence", "0.8", "-o", "found/q.toml")
    written = tomllib.loads((folder / "found/q.toml").read_text())
    levels = written.pop("min-sdp")
    assert (written["threshold"], written["top"], written["network"]) == (0.5, 2, "../tests.bif")
    assert ts.read_question("found/q.toml").promise.costs == {"F1": 5, "F2": 1, "F3": 1, "F4": 2, "F5": 1}
    printed = spelling.levels(found.stdout.split()[1])
    assert all(0 <= printed[name] - level < 1e-6 for name, level in levels.items())
    assert found.stderr.startswith(call("replay", *inputs, "--question", "found/q.toml").stderr)
    assert ".toml" in call("calibrate", *inputs, *question, *typed, "-o", "cases.csv", status=1).stderr


def test_learn_takes_its_own_keys(folder):
    (folder / "table.csv").write_text(
        "id,age,sick\n" + "".join(f"{n},{n % 90},{n % 90 > 50}\n" for n in range(200))
    )
    call("learn", "table.csv", "-o", "out.bif", *asked(QUESTION + 'ignore = ["id"]\nbins = {age = [40, 60]}'))
    assert ts.read_network("out.bif").states("age") == ("[-inf, 40)", "[40, 60)", "[60, inf]")


def test_reasons_has_a_row_for_each_reading():
    def first(*arguments):
        return next(csv.DictReader(call("reasons", "net.bif", *arguments, *QUERY).stdout.splitlines()))

    expected = {
        "row": "1",
        "id": "007",
        "decision": "true",
        "findings": "S1",
        "reading": "S1=pos",
        "overturn": "S1=neg",
    }
    assert expected.items() <= first("in.csv").items()
    assert first("--reading", "S1=pos", "--level", "yes=0.4,no=0.9")["findings"] == ""


def test_why_shows_a_number_as_it_was_read(folder):
    (folder / "bins.csv").write_text("variable,state,low,high\nS1,pos,140,300\nS1,neg,0,140\n")
    (folder / "in.csv").write_text("S1;S2\n12;neg\n151,5;pos\n")
    shown = call(
        "why", "net.bif", "in.csv", "--row", "2", "--bins", "bins.csv", "--decimal", ",", *QUERY
    ).stdout
    assert shown.startswith("Row 2: S1=151.5 (pos), S2=pos\n") and "Because: S1=151.5 (pos)\n" in shown


def test_report_writes_a_page_or_says_why_not(folder):
    report = ["report", "net.bif", "in.csv", *asked(QUESTION), "-o", "out.html"]
    assert call(*report, "--ids", "id").stderr == "2 rows; the page is out.html\n"
    page = (folder / "out.html").read_text("utf-8")
    assert all(each in page for each in ("net.bif", "q.toml", "in.csv", "Of 2 decisions"))
    for contents, message in (("", "in.csv: it has no header"), ("id,S1,S2\n", "in.csv: there are no rows")):
        (folder / "in.csv").write_text(contents)
        assert message in call(*report, status=1).stderr
    assert (folder / "out.html").read_text("utf-8") == page


def test_a_report_on_a_log_can_start_from_a_state_that_it_leaves_alone(folder):
    tracked = ["net.bif", "in.csv", *QUERY, "--lasts", "*_health=100", "--time", "id", "--errors", "mark"]
    call("run", *tracked, "--state", "state.npz")
    state = (folder / "state.npz").read_bytes()
    (folder / "in.csv").write_text("id,S1,S2\n1,pos,pos\n9,pos,neg\n")
    assert "2 rows, 1 late" in call("report", *tracked, "--start-from", "state.npz", "-o", "out.html").stderr
    assert (folder / "state.npz").read_bytes() == state
