"""Bands, utilities and influence diagrams in the command."""

import csv
import io

import pytest

from tests.cli.conftest import call

HIDDEN = ["--hidden", "S1,X2", "--reading", "S2=pos"]
BANDS = ["--decision", "D=pos", "--bands", "discharge=0,test=0.2,treat=0.8"]
UTILITIES = "D,treat,test,discharge\npos,10,4,-20\nneg,-8,0,2\n"


def first_row(*arguments):
    return next(csv.DictReader(io.StringIO(call("run", *arguments).stdout)))


def test_bands():
    row = first_row("net.bif", *BANDS, *HIDDEN)
    assert (row["action"], float(row["sdp"])) == ("test", pytest.approx(0.18))
    assert (
        "test, since Pr(D=pos | s) = 0.756 lies in its band" in call("why", "net.bif", *BANDS, *HIDDEN).stdout
    )


@pytest.mark.parametrize(
    "text",
    [
        UTILITIES,
        "\ufeff" + UTILITIES.replace("\n", "\r\n") + ",,,\r\n",
        "treat;test;discharge; d \n-8;0;2;NEG\n10;4;-20;pos\n",
    ],
)
def test_a_file_of_utilities(folder, text):
    (folder / "u.csv").write_bytes(text.encode())
    row = first_row("net.bif", "--utilities", "u.csv", *HIDDEN)
    found = [float(row[name]) for name in ("expected_utility", "sdp", "regret")]
    assert row["action"] == "treat" and found == pytest.approx([5.608, 0.738, 0.71])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("neg,-8,0,2\n", "", "no row for 'D=neg'"),
        ("-8,0", "-8,", "line 3"),
        ("-8", "inf", "line 3"),
        ("neg", "nope", "line 3: 'nope' is not a state of 'D'"),
        ("neg", "pos", "other utilities above"),
        ("test", "treat", "repeated"),
    ],
)
def test_a_faulty_file_of_utilities(folder, old, new, message):
    (folder / "u.csv").write_text(UTILITIES.replace(old, new))
    assert message in call("run", "net.bif", "--utilities", "u.csv", *HIDDEN, status=1).stderr


def test_every_command_takes_utilities(folder):
    (folder / "u.csv").write_text(UTILITIES)
    query = ["net.bif", "--utilities", "u.csv"]
    assert "Regret: 0.71," in call("why", *query, *HIDDEN).stdout
    assert "0.692" in call("next", *query, *HIDDEN).stdout
    call("plot", *query, *HIDDEN, "-o", "one.svg")
    call("plot", *query, "in.csv", "--sensors", "S*", "-o", "all.svg")
    assert "same decision (SDP): 0.738" in (folder / "one.svg").read_text()
    assert "expected utility" in (folder / "all.svg").read_text()
    replayed = call("replay", *query, "in.csv", "--hidden", "S*", "--min-sdp", "0.99")
    assert "treat" in replayed.stdout


def test_an_influence_diagram(data):
    oil = str(data / "networks/wild/net/hugin_oil.net")
    row = first_row(oil, "--best-action", "Drill", "--hidden", "S*", "--reading", "Test=Test")
    assert (row["action"], float(row["regret"])) == ("Drill", pytest.approx(12.5))
    assert (
        "to No Drill if di"
        in call("why", oil, "--best-action", "Drill", "--hidden", "*", "--reading", "Test=Test").stdout
    )
    shown = call("info", oil).stdout
    assert "decisions: Drill, Test" in shown and "Drillpay" in shown
    wrong = call("run", oil, "--most-probable", "O", "--hidden", "", "--reading", "Test=Test", status=1)
    assert "Choose one with --best-action" in wrong.stderr
