"""A promise through the command: `calibrate -o`, `next`, `check` and `report`."""

import io
import tomllib
from pathlib import Path

import pandas as pd
import pytest

import tensorsdp as ts
from tests.cli.conftest import call
from tests.observing import worlds
from tests.observing.worlds import COSTS, cases
from tests.test_pages import Page
from tests.test_question_files import STORED

ASK = ["--decision", "D=1", "--threshold", "0.5", "--hidden", "T*"]
PRICED = ["--costs", "T0+T1=3,T2=1,T3=2,T4=1.5,T5=8", "--miss", "0.1"]
RULE = ["--question", "rule.toml"]


@pytest.fixture(autouse=True)
def files(folder):
    ts.write_network(worlds.network(), "net.bif")
    cases(1500, 0, noise=0.15).to_csv("past.csv", index=False)
    cases(600, 1, noise=0.4).to_csv("new.csv", index=False)


def calibrate(*more):
    return call("calibrate", "net.bif", "past.csv", *ASK, *PRICED, "-o", "rule.toml", *more)


def table(*arguments):
    return pd.read_csv(io.StringIO(call(*arguments, "--format", "csv").stdout))


def keys():
    return tomllib.loads(Path("rule.toml").read_text())


@pytest.mark.parametrize("groups", [[], ["--groups", "site"]])
def test_python_and_the_command_share_one_file(groups):
    assert calibrate(*groups).stderr.startswith("The promise: ")
    rule = (
        worlds.query("threshold")
        .calibrate(pd.read_csv("past.csv"), COSTS, miss=0.1, groups=groups[-1] if groups else None)
        .query
    )
    assert ts.read_question("rule.toml").promise == rule.promise
    rule.save("rule.toml")
    new = pd.read_csv("new.csv")
    assert (table("replay", "net.bif", "new.csv", *RULE).cost == rule.replay(new).cost).all()
    new.drop(columns=["T3", "T5", "T0", "T1"]).to_parquet("some.parquet")
    advice = rule.next(pd.read_parquet("some.parquet")).to_arrow().to_pandas()
    found = table("next", "net.bif", "some.parquet", *RULE)
    assert list(found.next.fillna("")) == list(advice.test.fillna("")) and found.covered.equals(
        advice.covered
    )
    assert table("run", "net.bif", "some.parquet", *RULE).stable.equals(advice.stable)
    for command in (["reasons", "--reading", "T0=1"], ["why", "--reading", "T0=1"], ["explain"], ["info"]):
        call(command[0], "net.bif", *command[1:], *RULE)


@pytest.mark.parametrize(
    "more, cause",
    [
        (["--threshold", "0.1"], "--threshold changes it"),
        (["--hidden", "T0,T1,T2,T3,T4,T5,age"], "--hidden changes it"),
        (["--seed", "3"], "--seed changes it"),
        (["--costs", "T*=1"], "promise is for the costs"),
        (["--by", "flip_probability"], "promise is for choosing by"),
        (["--ignore", "age"], "know 'age' before any test"),
    ],
)
@pytest.mark.parametrize("command", ["next", "replay"])
def test_a_flag_that_would_void_the_promise_is_refused(command, more, cause):
    calibrate()
    assert cause in call(command, "net.bif", "new.csv", *RULE, *more, status=1).stderr
    assert "promise" not in call(command, "net.bif", "new.csv", *RULE, *more, "--min-sdp", "0.9").stderr


def test_the_costs_outlast_the_promise_and_serve_a_new_calibration():
    calibrate("--groups", "site", "--confidence", "0.8")
    assert table("replay", "net.bif", "new.csv", *RULE, "--min-sdp", "0.999").cost.max() == 15.5
    call("replay", "net.bif", "new.csv", *RULE, "--threshold", "0.5", "--threads", "1", "--missing", "-9")
    ts.write_network(worlds.network().resample(1, 100)[0], "net.bif")
    assert "another network" in call("run", "net.bif", "new.csv", *RULE, status=1).stderr
    call("calibrate", "net.bif", "new.csv", *RULE, "-o", "again.toml")
    promise = ts.read_question("again.toml").promise
    assert (promise.costs, promise.miss[True], promise.confidence, promise.groups) == (
        COSTS,
        0.1,
        0.8,
        "site",
    )


def test_the_two_confidences_have_a_key_each_and_the_certified_tolerance_is_kept():
    Path("ask.toml").write_text(
        'confidence = 0.999\npromise-confidence = 0.7\ntarget = "D"\noutput = "x.csv"'
    )
    calibrate("--question", "ask.toml", "--by", "expected_sdp")
    assert (keys()["confidence"], keys()["promise"]["confidence"], keys()["tolerance"]) == (0.999, 0.7, 0.01)
    assert keys()["target"] == "D" and "output" not in keys()


def test_how_the_cases_were_read_is_no_part_of_the_rule():
    Path("key.csv").write_text("variable;points\n" + "".join(f"T{n};0,5\n" for n in range(6)))
    pd.read_csv("past.csv").to_excel("book.xlsx", sheet_name="past", index=False)
    reading = ["--sheet", "past", "--errors", "mark", "--decimal", ",", "--encoding", "cp1252"]
    call(
        "calibrate",
        "net.bif",
        "book.xlsx",
        "--score",
        "key.csv",
        "--bands",
        "a=0,b=1.5",
        *reading,
        "-o",
        "rule.toml",
    )
    Path("key.csv").unlink()
    assert keys().keys().isdisjoint(["sheet", "errors", "decimal", "encoding"])
    call("replay", "net.bif", "new.csv", *RULE)


def test_a_rule_keeps_what_makes_its_network_from_any_folder():
    Path("bins.csv").write_text("variable,state,low,high\nage,0,-1,0.5\nage,1,0.5,2\n")
    Path("rules").mkdir()
    calibrate("--bins", "bins.csv", "--doubt-tables", "50", "--models", "3", "-o", "rules/rule.toml")
    call("replay", "net.bif", "new.csv", "--question", "rules/rule.toml")
    assert "model" in ts.read_question("rules/rule.toml").hidden


def test_check_gives_its_verdict_as_the_exit_status():
    calibrate()
    assert "The verdict: broken." in call("check", "net.bif", "new.csv", *RULE, status=3).stdout
    cases(3000, 2, noise=0.02).to_csv("calm.csv", index=False)
    kept = call("check", "net.bif", "calm.csv", *RULE, "--groups", "site").stdout
    assert "The verdict: kept." in kept and "\nsouth " in kept
    assert (
        "past.csv: these are the very cases" in call("check", "net.bif", "past.csv", *RULE, status=1).stderr
    )
    assert "has none" in call("check", "net.bif", "new.csv", *RULE, "--min-sdp", "0.9", status=1).stderr


def test_a_report_of_cases_alone_leads_with_the_promise_and_its_verdict():
    calibrate("--groups", "site")
    said = call("report", "net.bif", *RULE, "--cases", "new.csv", "-o", "page.html").stderr
    page = Page(Path("page.html").read_text("utf-8"))
    places = [
        page.text.index(each)
        for each in ("The promise:", "The verdict: broken.", "Stopping early", "The question")
    ]
    assert places == sorted(places) and "broken" in said
    assert [row["Promised"] for row in page.table("Promised")] == ["at most 10%"] * 2
    assert [row["site"] for row in page.table("site")] == ["north", "south"] and page.table("With no test")
    call("report", "net.bif", "new.csv", *RULE, "-o", "page.html")
    assert "has not been checked" in Path("page.html").read_text("utf-8")


def test_next_says_what_the_promise_does_not_cover():
    calibrate()
    assert "not covered" in call("next", "net.bif", *RULE, "--reading", "age=1,T5=0").stderr
    found = call("next", "net.bif", *RULE, "--reading", "age=")
    assert not found.stderr and "Next: T2" in found.stdout
    assert "Next: T2" not in call("next", "net.bif", *RULE, "--reading", "age=,T2=unavailable").stdout


def test_gaps_and_known_are_flags():
    gappy = worlds.with_gaps(pd.read_csv("past.csv"), 0.3, ["T2"])
    gappy.assign(age=gappy.T2.isna() * 1).to_csv("past.csv", index=False)
    assert "--gaps drop" in call("calibrate", "net.bif", "past.csv", *ASK, status=1).stderr
    assert (
        "--known" in call("calibrate", "net.bif", "past.csv", *ASK, "--gaps", "unavailable", status=1).stderr
    )
    calibrate("--gaps", "unavailable", "--known", "age")


def test_a_file_of_0_3_0_serves_as_it_did():
    found = table("replay", "net.bif", "new.csv", "--question", str(STORED / "written-by-0.3.0.toml"))
    assert found.cost.max() <= 15.5 and found.taken.str.contains(r"T0\+T1").any()


def test_learn_does_not_write_over_the_results_that_a_question_names():
    Path("ask.toml").write_text('target = "D"\noutput = "new.csv"')
    before = Path("new.csv").read_bytes()
    assert ".bif" in call("learn", "past.csv", "--question", "ask.toml", status=1).stderr
    assert Path("new.csv").read_bytes() == before


def test_next_recommends_no_test_that_is_worth_nothing():
    Path("u.csv").write_text("D,wait,treat\n0,5,0\n1,-4,3\n")
    ask = ["next", "net.bif", "--utilities", "u.csv", "--hidden", "T4", "--reading", "T0=1,T1=1,T5=1"]
    assert "No test is worth taking" in call(*ask).stdout and table(*ask).next.isna().all()


def test_info_fits_a_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    ts.write_network(ts.learn(cases(500, 0).assign(weight=[each / 7 for each in range(500)])), "net.bif")
    lines = call("info", "net.bif").stdout.splitlines()
    assert max(map(len, lines)) <= 80 and "weight" in lines
