"""What all the calls of a query have in common."""

import inspect

import numpy as np
import pyarrow.parquet as pq
import pytest

import tensorsdp as ts
from tensorsdp import files

QUESTION = {"decision": ("D", "pos"), "threshold": 0.6, "hidden": ["X1"], "sensors": ["S1", "S2"]}
ROWS = [{"S1": "pos", "S2": "neg", "X1": "pos"}, {"S1": "maybe"}, {"S1": "neg"}]

# For each call on many rows: its other arguments, and something that it gives for each row.
MANY = {
    "evaluate": ((), lambda found: found.sdp),
    "encode": ((), lambda found: np.where(found == -2, np.nan, found)[:, 0]),
    "sensor_health": ((), lambda found: found.truthful[:, 0]),
    "posteriors": ((), lambda found: found["D"][:, 0]),
    "sdp_curve": (([0.5],), lambda found: found[:, 0]),
    "stable_thresholds": ((), lambda found: found[:, 1]),
    "expected_sdp": ((["X1"],), lambda found: found[:, 0]),
    "rank_observations": ((), lambda found: found.sdp),
    "replay": ((), lambda found: found.sdp_lower),
    "next": ((), lambda found: found.sdp_lower),
    "reasons": ((), lambda found: found.sdp_lower),
    "influence": ((), lambda found: found.probability[:, 0]),
}


def figure1(**keywords):
    return ts.compile(ts.examples.figure1(), **QUESTION | keywords)


def test_every_call_on_many_rows_is_listed_here():
    calls = {
        name: list(inspect.signature(call).parameters)
        for name, call in inspect.getmembers(ts.Query, inspect.isfunction)
    }
    many = {
        name
        for name, each in calls.items()
        if each[1:2] in (["readings"], ["cases"], ["codes"]) and name[0] != "_"
    }
    many.remove("einsum")  # It computes nothing, so it has no progress.
    assert many == {*MANY, "calibrate", "chart", "check", "evaluate_codes", "evaluate_on_device"}
    assert all({"errors", "progress"} <= set(calls[name]) for name in many)


@pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning")
@pytest.mark.parametrize("name", MANY)
def test_a_bad_cell_is_an_error_or_marks_its_row_and_progress_adds_up(name):
    query = figure1(observed=["S1", "S2", "X1"], min_sdp={True: 0.9, False: 0.95})
    (arguments, numbers), call, advances = MANY[name], getattr(query, name), []
    with pytest.raises(ts.ReadingError, match="row 2, column 'S1'"):
        call(ROWS, *arguments)
    marked = numbers(call(ROWS, *arguments, errors="mark", progress=advances.append))
    assert np.isnan(marked[1]) and sum(advances) == pytest.approx(3)
    assert marked[::2] == pytest.approx(numbers(call(ROWS[::2], *arguments)))


def test_marked_codes_stay_marked():
    query = figure1(observed=["S1", "S2", "X1"])
    with pytest.warns(ts.RowWarning):
        result = query.evaluate_codes(query.encode(ROWS, errors="mark"), errors="mark")
    assert result.status.tolist() == ["ok", "invalid", "ok"]


def test_the_type_of_every_result_is_public():
    query, row = figure1(min_sdp={True: 0.9, False: 0.95}), ROWS[0]
    names = (
        "evaluate",
        "why",
        "joint",
        "mechanisms",
        "sensor_health",
        "rank_observations",
        "influence",
        "sensitivity",
    )
    found = [getattr(query, name)(row) for name in (*names, "replay")]
    found += [query.explain(), query.select_observations(row, {}, 0), query.over_time({"D": 1}).update(row)]
    assert all(getattr(ts, type(each).__name__) is type(each) for each in found)


@pytest.mark.parametrize(
    "rule", [ts.most_probable("D"), ts.bands(("D", "pos"), {"discharge": 0, "treat": 0.9})]
)
def test_there_is_no_yes_or_no_among_several_actions(rule):
    result = figure1(decision=rule, threshold=None).evaluate({"S1": "neg"})
    assert not hasattr(result, "decision") and "decision" not in result.to_dict()
    assert result.outcome[0] in ("neg", "discharge")


def test_a_ranking_covers_all_of_h_and_says_when_to_stop():
    query, rows = figure1(min_sdp=0.9), [{"S1": "pos", "S2": "neg"}, {"S1": "pos", "S2": "pos"}]
    ranking = query.rank_observations(rows)
    assert ranking.candidates == ("X1", "S1_health", "S2_health")
    assert ranking.stable.tolist() == query.evaluate(rows).stable.tolist() == [False, True]


def test_why_has_the_parts_that_the_other_calls_give():
    query, row = figure1(hidden=[]), {"S1": "pos", "S2": "neg"}
    why = query.why(row)
    assert why.result.sdp == query.evaluate(row).sdp and "0.60123" in str(why)
    assert why.flipping.scenarios.tolist() == query.mechanisms(row, flipping=True, top=5).scenarios.tolist()


def test_a_verdict_on_up_to_512_scenarios_is_exact():
    tests = [f"F{n}" for n in range(1, 61)]
    question = {"decision": ("D", "pos"), "threshold": 0.5, "hidden": tests}
    rows = [dict.fromkeys(tests[9:], "pos"), dict(zip(tests[9:], ["pos", "neg"] * 30, strict=False))]
    result = ts.compile(ts.examples.naive_bayes(60), **question, min_sdp=0.9).evaluate(rows)
    assert set(result.guarantee) == {"exact"}
    assert result.sdp == pytest.approx(ts.compile(ts.examples.naive_bayes(60), **question).evaluate(rows).sdp)


def test_advice_does_not_name_the_model_that_is_in_use():
    network, names = ts.examples.chain(60), [f"S{n}" for n in range(1, 61)]
    for health, advised in ((ts.stuck(0.01), False), ("no-lying", True)):
        query = ts.compile(network, decision=("D", "pos"), threshold=0.5, sensors=names, health=health)
        with pytest.raises(ts.TooLargeError) as refusal:
            query.over_time({f"{name}_health": 10 for name in names})
        assert ("stuck" in str(refusal.value)) == advised


def test_a_file_in_batches_gives_what_the_whole_table_does(tmp_path, monkeypatch):
    monkeypatch.setattr("tensorsdp.files.batches.BATCH_ROWS", 2)
    (source := tmp_path / "in.csv").write_text("id,S1,S2\n" + "007,pos,neg\n8,neg,\n" * 3)
    query, target = figure1(), tmp_path / "out.parquet"
    batches = files.read_batches(source, query)
    files.write_results((each.output(query.evaluate(each.readings).to_arrow()) for each in batches), target)
    written = pq.read_table(target).to_pydict()
    assert written["row"] == [1, 2, 3, 4, 5, 6] and written["id"] == ["007", "8"] * 3
    assert written["sdp"] == pytest.approx(query.evaluate(ts.read_readings(source, query.network)).sdp)
