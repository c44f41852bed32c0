"""A chart does what its JSON says, and is a stopping rule like any other."""

import pickle

import numpy as np
import pandas as pd
import pytest

import tensorsdp as ts
from tensorsdp.charts import building
from tensorsdp.text import name_of
from tests.charts import forms
from tests.memory import peak_bytes
from tests.observing import worlds
from tests.observing.worlds import COSTS, TESTS, cases, live_loop, with_gaps

PAST = cases(1500, 0)
NEW = cases(300, 1)


@pytest.fixture(scope="module")
def query():
    return worlds.query("threshold")


@pytest.fixture(scope="module")
def chart(query):
    return query.chart(PAST, COSTS, miss=0.1)


def assert_walks_as_it_replays(chart, table, folder):
    whole, replay = forms.as_json(chart, folder), chart.replay(table)
    costs = chart.promise.costs
    members = {test: (test,) if isinstance(test, str) else test for test in costs}
    for at, row in enumerate(table.to_dict("records")):
        asked, decision = forms.walk(whole, row)
        paid = [
            test
            for test, names in members.items()
            if (decision is None or set(names) & set(asked)) and not all(pd.isna(row[name]) for name in names)
        ]
        assert len(asked) == len(set(asked))
        assert name_of(replay.outcome[at].item()) == (decision or name_of(replay.full_decision[at].item()))
        assert set(replay.taken[at]) == set(paid)
        assert replay.cost[at] == pytest.approx(sum(map(costs.get, paid)))
    assert replay.summary().mean_cost < 0.9 * replay.summary().full_cost


@pytest.mark.parametrize("kind", worlds.KINDS)
@pytest.mark.parametrize("gaps", [None, "unavailable"])
def test_the_json_the_replay_and_the_live_loop_agree(kind, gaps, tmp_path):
    query = worlds.query(kind)
    chart = query.chart(with_gaps(PAST, 0.2 if gaps else 0), COSTS, miss=0.15, gaps=gaps)
    new = with_gaps(NEW, 0.15, seed=1)
    assert_walks_as_it_replays(chart, new, tmp_path)
    replay = chart.replay(new)
    assert (replay.full_decision == query.evaluate(new.drop(columns="D")).outcome).all()
    for each in (chart, ts.read_chart(tmp_path / "chart.json", query), pickle.loads(pickle.dumps(chart))):
        taken, last = live_loop(each, new)
        assert taken == list(replay.taken) == list(each.replay(new).taken) and each.promise == chart.promise
        assert ((last.outcome == replay.full_decision) == replay.agrees).all() and last.stable.all()
    if gaps is None:
        assert all(step["blank"] == {"rest": True} for step in forms.as_json(chart, tmp_path)["steps"])


def test_numbers_at_the_edges_of_bins_and_strange_cells_walk_as_they_replay(tmp_path):
    query, chart = forms.triage()
    new = forms.patients(400, 2)
    for name in ("heat", "excess"):
        edges = [each.high for each in query.network.bins(name).values()][:-1]
        near = [*edges, *np.nextafter(edges, 100), *np.nextafter(edges, -100)]
        new.loc[: 10 * len(near) - 1, name] = near * 10
    assert_walks_as_it_replays(chart, new, tmp_path)


@pytest.mark.parametrize("unanswered", [[], ["heat"]])
def test_gap_codes_and_rare_categories_walk_as_they_replay(unanswered, tmp_path):
    def table(count, seed):
        found, random = forms.patients(count, seed), np.random.default_rng(seed + 10)
        is_ill = found.ill != "well"
        town = np.where(is_ill, random.integers(0, 6, count), random.integers(5, 12, count))
        town = np.where(random.random(count) < 0.1, random.integers(12, 500, count), town)
        heat = found.heat.mask(is_ill & (random.random(count) < 0.5)).fillna(-999)
        return found.assign(heat=heat, town=[f"town {each}" for each in town])

    network = ts.learn(table(2000, 0), "ill", missing={"heat": [-999]}, unanswered=unanswered)
    query = ts.compile(network, decision=ts.most_probable("ill"), hidden=["*"])
    chart = query.chart(table(1500, 1), {"heat": 1, "town": 2, "pain": 3}, gaps="unavailable")
    whole, new = forms.as_json(chart, tmp_path), table(500, 2)
    replay = chart.replay(new)
    for row, outcome, full in zip(new.to_dict("records"), replay.outcome, replay.full_decision, strict=True):
        assert outcome == (forms.walk(whole, row)[1] or full)
    assert {"heat", "town"} <= {step["ask"] for step in whole["steps"]}
    for step in whole["steps"]:
        for answer in step["answers"]:
            assert answer["state"] not in ("(other)", "unanswered") or step["blank"].items() <= answer.items()
        assert step["ask"] != "pain" or step["blank"] == {"rest": True}


@pytest.mark.filterwarnings("ignore::tensorsdp.ReadingWarning")
def test_a_key_does_not_finish_a_score_with_a_number_that_it_has_no_points_for(tmp_path):
    _, chart = forms.questionnaire()
    chart.save(tmp_path / "chart.json")
    first = chart.next({}).test[0]
    row = {f"Q{n}": 0 for n in range(1, 8)} | {first: 6 / (0.5 if first == "Q7" else 1)}
    assert chart.next(row).outcome[0] == "mid"
    assert ts.read_chart(tmp_path / "chart.json").next(row).outcome[0] is None


def test_bins_that_hold_their_upper_end_are_written_with_the_next_float(query, tmp_path):
    tables = worlds.network().to_tables()
    tables["T2"] = (["(0, 1]", "(1, 2]"], *tables["T2"][1:])
    binned = query.replace(network=ts.Network.from_tables(tables))
    chart = binned.chart(PAST.assign(T2=PAST.T2 + 1.0), COSTS, miss=0.1)
    assert "T2" in [step["ask"] for step in forms.as_json(chart, tmp_path)["steps"]]
    assert_walks_as_it_replays(chart, NEW.assign(T2=NEW.T2 + 1.0), tmp_path)


def test_next_needs_no_query_but_replay_does(chart, tmp_path):
    chart.save(tmp_path / "chart.json")
    alone = ts.read_chart(tmp_path / "chart.json")
    taken, last = live_loop(alone, NEW)
    replay = chart.replay(NEW)
    assert taken == list(replay.taken) and last.covered.all() and not hasattr(last, "sdp_lower")
    assert (last.outcome == replay.decision)[last.stable].all() and last.stable.mean() > 0.5
    assert last.to_pandas().outcome.isna().tolist() == (~last.stable).tolist()
    assert repr(alone) == repr(chart) and len(alone) == len(chart)
    for call in (alone.replay, alone.check):
        with pytest.raises(ts.QueryError, match=r"read_chart\(path, query\)"):
            call(NEW)


def test_a_score_is_finished_without_its_query(tmp_path):
    _, chart = forms.questionnaire()
    chart.save(tmp_path / "chart.json")
    new = forms.answers(300, 2)
    new["Q2"] = new.Q2.mask(new.index % 3 == 0)
    _, last = live_loop(ts.read_chart(tmp_path / "chart.json"), new, known=())
    assert (last.outcome == chart.replay(new).action)[last.stable].all()
    assert last.stable[new.Q2.notna()].all() and last.stable[new.Q2.isna()].any()


def test_a_row_off_the_charts_path_is_not_covered(chart):
    first = chart.next({"age": 1}).test[0]
    other = next(name for name in ("T5", "T4") if name != first)
    assert chart.next([{"age": 1}, {"age": 1, other: 0}]).covered.tolist() == [True, False]
    with pytest.raises(ts.ReadingError, match="know 'age' before any test"):
        chart.next({other: 0})


def test_it_asks_of_its_cases_what_calibrate_does(query, chart):
    with pytest.raises(ts.ReadingError, match="Say what such a gap means"):
        query.chart(with_gaps(PAST, 0.5))
    with pytest.raises(ts.QueryError, match="too few cases"):
        query.chart(PAST[:60])
    with pytest.raises(ts.ReadingError, match="learned from"):
        query.replace(network=ts.learn(PAST, "D")).chart(PAST)
    with pytest.raises(ts.QueryError, match="by group"):
        query.calibrate(PAST, miss=0.1, groups="site").query.chart(NEW)
    with pytest.raises(ts.ReadingError, match="very cases"):
        chart.check(PAST)
    assert chart.check(cases(3000, 3, noise=0.02)).verdict == "kept"
    assert chart.check(cases(3000, 3, noise=0.5)).verdict == "broken"
    summary = chart.replay(NEW, groups="site").summary()
    assert str(summary).startswith("The promise") and "expected" not in str(summary)
    assert set(summary.groups) == {"north", "south"}


@pytest.mark.parametrize("steps", [3, 5, 8])
def test_it_keeps_to_its_steps(query, steps):
    assert len(query.chart(PAST, miss=0.1, steps=steps)) <= steps


def test_with_no_saving_there_is_no_chart(query):
    with pytest.raises(ts.QueryError, match=r"no chart of up to 1 step .* saves any cost"):
        query.chart(cases(4000, 0, noise=0.5), miss=0.01, steps=1)
    with pytest.raises(ts.QueryError, match="past the limit"):
        query.chart(PAST, steps=10**6)


def test_building_keeps_to_the_memory_limit_and_shows_progress(monkeypatch):
    monkeypatch.setattr(building, "_DRAWS", 100_000)
    tests = {f"T{n}": (["0", "1"], ["D"], [[0.7, 0.3], [0.3, 0.7]]) for n in range(60)}
    network = ts.Network.from_tables({"D": (["0", "1"], [], [0.5, 0.5])} | tests)
    query = ts.compile(network, decision=("D", "1"), threshold=0.5, hidden=list(tests), memory_limit="16MiB")
    past, advances = network.sample(1000), []
    query.chart(past)
    chart, peak = peak_bytes(lambda: query.chart(past, progress=advances.append))
    assert peak < 16 << 20 and chart.replay(past).summary().mean_tests < 30
    assert sum(advances) == pytest.approx(1000) and max(advances) <= 250
    assert set(TESTS) <= set(chart.promise.costs)
