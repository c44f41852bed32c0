"""Charts are stored data, and damaged ones are refused."""

import json
from pathlib import Path

import pandas as pd
import pytest

import tensorsdp as ts
from tests.charts import forms
from tests.observing import worlds

STORED = Path(__file__).parent / "version-1.json"


def by_hand():
    def step(name, lead):
        answers = [{"state": "0", "decide": "no"}, {"state": "1", **lead}]
        return {"ask": name, "answers": answers, "blank": {"rest": True}}

    promise = {"miss": {"no": 0.01, "yes": 0.05}, "confidence": 0.9}
    steps = [step("T2", {"go": 1}), step("T4", {"rest": True})]
    return {"format": "tensorsdp chart", "version": 1, "promise": promise, "steps": steps}


def read(whole, folder, query=None):
    (folder / "chart.json").write_text(json.dumps(whole))
    return ts.read_chart(folder / "chart.json", query)


def test_the_least_json_is_a_chart(tmp_path):
    advice = read(by_hand(), tmp_path).next([{}, {"T2": 1}, {"T2": 0}])
    assert advice.test.tolist() == ["T2", "T4", None] and advice.outcome.tolist() == [None, None, False]
    new = worlds.cases(100, 1)[worlds.TESTS]
    replay = read(by_hand(), tmp_path, worlds.query("threshold")).replay(new)
    assert replay.cost.tolist() == (1 + new.T2 + 4 * new.T2 * new.T4).tolist()
    read(by_hand(), tmp_path).save(tmp_path / "chart.html")


def test_a_stored_chart_of_version_1_opens_whole(tmp_path):
    chart = ts.read_chart(STORED, worlds.query("score"))
    assert chart.promise.costs == worlds.COSTS and chart.promise.known == ("age",)
    assert forms.as_json(chart, tmp_path) == json.loads(STORED.read_text())
    with pytest.raises(ts.ReadingError, match="very cases"):
        chart.check(pd.read_csv(STORED.parents[1] / "stored_questions/past.csv"))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda whole: whole.pop("format"), "it is no chart"),
        (lambda whole: whole.update(version=2), "upgrade tensorsdp"),
        (lambda whole: whole.update(steps=[]), "1 to 5,000"),
        (lambda whole: whole.update(steps=whole["steps"] * 3000), "1 to 5,000"),
        (lambda whole: whole.update(note="x" * 2**24), "past the limit"),
        (lambda whole: whole["promise"].update(confidence="high"), "must be numbers"),
        (lambda whole: whole["steps"][0].pop("blank"), "'blank' is missing"),
        (lambda whole: whole["steps"][1].update(blank={"go": 0}), "in a cycle"),
        (lambda whole: whole["steps"][1].update(blank={"go": 1}), "in a cycle"),
        (lambda whole: whole["steps"][1].update(blank={"go": 2}), "step 1: .* from 0 to 1"),
        (lambda whole: whole["steps"][1].update(blank={"go": -1}), "step 1: .* from 0 to 1"),
        (lambda whole: whole["steps"][1].update(blank={"decide": "maybe"}), "one of 'yes', 'no'"),
        (lambda whole: whole["steps"][1].update(blank={"rest": True, "decide": "no"}), "must have one of"),
        (lambda whole: whole["steps"][1].update(answers=7), "wrong kind"),
        (lambda whole: [each.update(low=0, high=2) for each in whole["steps"][1]["answers"]], "overlap"),
    ],
)
def test_damage_is_named(damage, cause, tmp_path):
    whole = by_hand()
    damage(whole)
    with pytest.raises(ts.QueryError, match=f"chart.json: .*{cause}"):
        read(whole, tmp_path)


def test_a_file_that_was_cut_short_or_edited_is_refused(tmp_path):
    text = STORED.read_text()
    for end in range(0, len(text) - 2, 97):
        (tmp_path / "cut.json").write_text(text[:end])
        with pytest.raises(ts.QueryError, match="cut short"):
            ts.read_chart(tmp_path / "cut.json")
    whole = json.loads(text)
    whole["steps"][0]["title"] = "Titles may change."
    assert len(read(whole, tmp_path)) == len(whole["steps"])
    for edit in (
        lambda whole: whole["steps"][0].update(blank={"go": 1}),
        lambda whole: whole["score"]["bands"].update(mid=3),
    ):
        edit(whole := json.loads(text))
        with pytest.raises(ts.QueryError, match="have been edited"):
            read(whole, tmp_path)


def test_it_is_read_only_with_its_own_full_rule():
    other = ts.score(dict.fromkeys(worlds.TESTS, 1), {"low": 0, "mid": 3, "high": 5})
    with pytest.raises(ts.QueryError, match="made for another score"):
        ts.read_chart(STORED, worlds.query("score").replace(decision=other))


def test_another_ending_writes_nothing(tmp_path):
    with pytest.raises(ts.QueryError, match=r"must end with .json or .html"):
        ts.read_chart(STORED).save(tmp_path / "chart.pdf")
    assert not list(tmp_path.iterdir())
