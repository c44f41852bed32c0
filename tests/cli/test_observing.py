"""`next`, `replay` and `why` with costs, bad cells, and more scenarios than can be listed."""

import csv
import io
from pathlib import Path

import pytest

import tensorsdp as ts
from tests.cli.conftest import QUERY, call
from tests.cli.test_analysis_commands import table

FIGURE_1 = ["net.bif", "--decision", "D=pos", "--threshold", "0.6", "--hidden", "S1,X2"]
EXAM = ["exam.bif", "--decision", "D=pos", "--threshold", "0.5", "--hidden", "F*"]


def rows_of(done):
    return list(csv.DictReader(io.StringIO(done.stdout)))


def first(*flags):
    return table(call("next", *FIGURE_1, "--reading", "S2=pos", *flags).stdout, "SDP now")[0][0]


@pytest.mark.parametrize("by", [None, "information", "flip_probability", "expected_sdp"])
@pytest.mark.parametrize("costs", [{"S1": 1000, "X2": 1}, {"S1": 1, "X2": 1}, {"S1": 1, "X2": 0}])
def test_next_chooses_what_a_ranking_and_a_replay_choose(costs, by):
    keywords = {"decision": ("D", "pos"), "threshold": 0.6, "hidden": ["S1", "X2"]}
    query = ts.compile(ts.examples.figure1(), **keywords, min_sdp=0.999)
    flags = [
        "--costs",
        ",".join(f"{name}={cost}" for name, cost in costs.items()),
        *(["--by", by] if by else []),
    ]
    best = query.rank_observations({"S2": "pos"}, costs=costs, by=by).best[0]
    assert query.replay({"S2": "pos", "S1": "pos", "X2": "pos"}, costs, by=by).taken[0][0] == best
    assert first(*flags) == best == ("S1" if costs["S1"] == costs["X2"] else "X2")
    assert (
        rows_of(call("next", *FIGURE_1, "--reading", "S2=pos", *flags, "--format", "csv"))[0]["next"] == best
    )


def test_next_says_stop_once_a_row_is_stable():
    Path("in.csv").write_text("S1,S2\n,pos\npos,pos\n")
    level = ["--min-sdp", "0.9"]
    for more in ([], ["--budget", "1"]):
        rows = rows_of(call("next", *FIGURE_1, "in.csv", *level, *more))
        assert [(row["next"], row["stable"]) for row in rows] == [("S1", "false"), ("", "true")]
        assert (
            "Stop: the decision is stable"
            in call("next", *FIGURE_1, "in.csv", "--row", "2", *level, *more).stdout
        )
    assert "Next: S1" in call("next", *FIGURE_1, "in.csv", "--row", "1", *level).stdout


def test_next_adds_the_present_decision_and_the_most_informative():
    Path("in.csv").write_text("S1,S2\n,pos\nneg,neg\noops,\n")
    done = call("next", *FIGURE_1, "in.csv", "--errors", "mark")
    rows = rows_of(done)
    assert list(rows[0])[-4:] == [
        "expected_sdp_X2",
        "current_probability",
        "current_decision",
        "most_informative",
    ]
    assert float(rows[0]["current_probability"]) == pytest.approx(0.756)
    assert [
        (row["next"], row["most_informative"], row["current_decision"], row["status"]) for row in rows
    ] == [
        ("S1", "S1", "true", "ok"),
        ("X2", "X2", "false", "ok"),
        ("", "", "", "invalid"),
    ]
    assert "3 rows, 0 impossible, 1 invalid" in done.stderr
    assert rows_of(call("next", *FIGURE_1, "in.csv", "--errors", "mark", "--budget", "1"))[2]["cost"] == "0.0"


@pytest.mark.parametrize(
    "text",
    [
        "variable,cost\nS1,1000\nX2,1\n",
        "S1,1000\nX2,1",
        "\ufeffPrice list;;\r\n\r\nCost;Note;Variable\r\n1e3;slow, and far;s1 \r\n1;;X2\r\n;;\r\n",
        "S1\t1000\nX2\t1.0\n",
    ],
)
def test_costs_from_a_file(text):
    Path("costs.csv").write_bytes(text.encode())
    rows = table(call("next", *FIGURE_1, "--reading", "", "--costs", "costs.csv").stdout, "SDP now")
    assert {row[0]: row[3] for row in rows} == {"S1": "1000", "X2": "1"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"variable,cost\nS1,-1\n", "line 2: costs['S1'] is -1.0"),
        (b"variable,cost\nS9,1\n", "line 2: costs: 'S9' is not a hidden variable"),
        (b"variable,cost\nS1,1,5\n", "line 2: ['S1', '1', '5'] has more cells"),
        (b"variable;cost\nS1;1,5\n", "is '1,5', not a number"),
        (b"variable,cost\nS1,\n", "the cost of 'S1' is missing"),
        (b"variable,cost\nS1,1\nS1,2\n", "line 3: 'S1' has another cost"),
        (b"variable,price\nS1,1\n", "it needs one column 'cost'"),
        (b"variable,cost\n", "no rows"),
        (b"variable,cost\n\xe9,1\n", "line 2: it is not UTF-8"),
    ],
)
def test_a_bad_file_of_costs(text, message):
    Path("costs.csv").write_bytes(text)
    assert message in call("next", *FIGURE_1, "--reading", "", "--costs", "costs.csv", status=1).stderr


def test_replay_writes_a_row_for_each_case_and_a_summary(monkeypatch, capsys):
    monkeypatch.setattr("tensorsdp.files.batches.BATCH_ROWS", 7)
    network = ts.examples.naive_bayes(6)
    ts.write_network(network, "exam.bif")
    (cases := network.sample(40).to_pandas()).to_csv("cases.csv", index=False)
    costs = {f"F{n}": n for n in range(1, 7)}
    flags = [
        "--min-sdp",
        "0.9",
        "--costs",
        ",".join(f"{name}={n}" for name, n in costs.items()),
        "--budget",
        "12",
    ]
    done = call("replay", *EXAM, "cases.csv", *flags)
    query = ts.compile(network, decision=("D", "pos"), threshold=0.5, hidden=list(costs), min_sdp=0.9)
    expected = query.replay(cases, costs, budget=12)
    assert [row["taken"] for row in rows_of(done)] == list(map(",".join, expected.taken))
    assert [row["D"] for row in rows_of(done)] == cases["D"].tolist()
    assert done.stderr == f"{expected.summary()}\n"
    assert "needs --min-sdp" in call("replay", *EXAM, "cases.csv", status=2).stderr


def test_why_and_next_work_with_two_hundred_tests_hidden():
    ts.write_network(network := ts.examples.naive_bayes(200), "exam.bif")
    flags = [*EXAM, "--reading", "F1=neg,F2=pos", "--tolerance", "0.03"]
    text = call("why", *flags).stdout
    assert "not shown" not in text and len(table(text, "drive the decision")) == 2
    name, flip, _, *how = table(text, "could overturn it")[0]
    other = network.posterior(name, {"F1": "neg", "F2": "pos"})[how[-1]]
    assert float(flip) == pytest.approx(other, abs=1e-6) and how[:3] == ["to", "no", "if"]
    text = call("next", *flags, "--costs", "F1?=1", "--budget", "1").stdout
    assert "(sampled)" in text and len(table(text, "SDP now")) == 10


def test_why_says_which_reading_holds_the_decision_up():
    text = call("why", "net.bif", "--reading", "S1=pos,S2=neg", *QUERY).stdout
    assert table(text, "drive the decision") == [
        ["S1", "pos", "0.244000", "+0.387148", "to", "no"],
        ["S2", "neg", "0.820000", "-0.188852", "same"],
    ]
    assert table(text, "could overturn")[0][:2] == ["S2_health", "0.597541"]


def test_why_passes_over_bad_rows_only_when_told():
    Path("in.csv").write_text("S1,S2\noops,neg\npos,pos\n")
    assert "row 1" in call("why", "net.bif", "in.csv", *QUERY, status=1).stderr
    done = call("why", "net.bif", "in.csv", *QUERY, "--errors", "mark")
    assert "Row 2" in done.stdout and "1 row with a bad cell" in done.stderr
    assert (
        "'oops'"
        in call("why", "net.bif", "in.csv", *QUERY, "--errors", "mark", "--row", "1", status=1).stderr
    )


@pytest.mark.parametrize(("reading", "decision"), [("S2=pos", "yes"), ("S2=neg", "no")])
def test_next_says_what_the_decision_is(reading, decision):
    assert f"Decision now: {decision}\n" in call("next", *FIGURE_1, "--reading", reading).stdout
