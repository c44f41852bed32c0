"""Tracking against the unrolled network, and what it does with rows that are not ok."""

import functools
import math
import pickle
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tensorsdp as ts
from tensorsdp import plot, tuning
from tests.routes import forced
from tests.seeds import SEEDS, seeds
from tests.tracking.unrolled import Story, assert_tracks, random_story

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning")

QUESTION = {"decision": ("D", "pos"), "threshold": 0.6, "sensors": ["S1", "S2"], "health": ts.stuck(0.05)}
LASTS = {"D": 100, "S1_health": 1000, "S2_health": 1000}
LOG = {"t": [0, 10, 20, 50, 60], "S1": ["pos"] * 4 + ["neg"], "S2": ["neg", "neg", None, "neg", "neg"]}
PROBABILITY = [0.613027960, 0.634750372, 0.679938360, 0.561841858, 0.638611034]


def example(lasts=LASTS, time="t", unit=None, transitions=None, **options):
    query = ts.compile(ts.examples.figure1(), **QUESTION | options)
    return query.over_time(lasts, transitions=transitions, time=time, unit=unit)


def rows_of(log):
    return [dict(zip(log, cells, strict=True)) for cells in zip(*log.values(), strict=True)]


@functools.cache
def solved(seed):
    story = random_story(seed)
    return story, list(story.answers())


def test_the_worked_example():
    result = example().update(LOG)
    assert result.probability == pytest.approx(PROBABILITY, abs=1e-9)
    assert result.sdp == pytest.approx(
        [0.907049375, 0.738783119, 0.660122630, 0.472969514, 0.779764181], abs=1e-9
    )
    logs = [-2.006339790, -1.491550428, -0.272272453, -0.771036812, -2.132627567]
    assert result.log_evidence == pytest.approx(logs, abs=1e-9)
    assert result.n_hidden.tolist() == [2, 2, 1, 2, 2] and set(result.guarantee) == {"exact"}
    health = result.health.posterior("S2")
    assert health["truthful"] + health["stuck"] == pytest.approx(np.ones(5))


@pytest.mark.parametrize("route", ["numpy", "lanes, tuned"])
def test_each_row_agrees_with_the_unrolled_network(route):
    with forced(route):
        for seed in seeds(60, route):
            story, answers = solved(seed)
            try:
                assert_tracks(story.tracker().update(story.rows), answers)
            except AssertionError as error:
                error.add_note(f"seed {seed}")
                raise


@pytest.mark.filterwarnings("ignore:nothing is observed")
def test_a_log_may_be_split_at_any_row_with_a_save_and_load_between(tmp_path):
    for seed in SEEDS[::3]:
        story, answers = solved(seed)
        cut = seed % (len(story.rows) + 1)
        (first := story.tracker()).update(story.rows[:cut])
        first.save(tmp_path / "state")
        second = story.tracker().load(tmp_path / "state")
        assert second.units == first.units
        for row, expected in zip(story.rows[cut:], answers[cut:], strict=True):
            assert_tracks(second.update(row), [expected])


def test_chunks_and_threads_change_nothing(monkeypatch):
    for name, value in {"CHUNK_ROWS": 5, "SCAN_BYTES": 1000, "THREAD_ENTRIES": 1}.items():
        monkeypatch.setattr(tuning, name, value)
    for seed in SEEDS[::4]:
        story, answers = solved(seed)
        assert_tracks(story.tracker(threads=2).update(story.rows), answers)


def test_it_agrees_with_a_network_that_is_unrolled_by_hand():
    network, keep = ts.examples.figure1(), math.exp(-1 / 3)
    tables = {
        f"{name}{t}": (states, [f"{parent}{t}" for parent in parents], table)
        for t in "abc"
        for name, (states, parents, table) in network.to_tables().items()
    }
    for before, t in ("ab", "bc"):
        tables[f"D{t}"] = (
            network.states("D"),
            [f"D{before}"],
            keep * np.eye(2) + (1 - keep) * network.table("D"),
        )
    for health in ("independent", "no-lying"):
        query = ts.compile(
            ts.Network.from_tables(tables),
            decision=("Dc", "pos"),
            threshold=0.6,
            sensors=["S1c", "S2c"],
            health=health,
        )
        reading = {"S1a": "pos", "S2b": "pos", "S1c": "pos", "S2c": "neg"}
        result = example({"D": 3}, None, health=health).update(
            [{"S1": "pos"}, {"S2": "pos"}, {"S1": "pos", "S2": "neg"}]
        )
        assert result.sdp[2] == pytest.approx(query.evaluate(reading).sdp[0], abs=1e-12)
        for label, share in query.sensor_health(reading).posterior("S2c").items():
            assert result.health.posterior("S2")[label][2] == pytest.approx(share[0], abs=1e-12)
        assert np.isnan(result.health.truthful[0, 1])


def test_a_fault_that_lasts_under_no_lying_is_that_of_a_network_with_the_fault_in_it():
    tables = ts.examples.figure1().to_tables()
    outputs = np.array([np.eye(2), [[1, 0], [1, 0]], [[0, 1], [0, 1]]])
    tables |= {
        "F": (["works", "pos", "neg"], [], [0.8, 0.1, 0.1]),
        "S1": (["pos", "neg"], ["F", "X1"], outputs),
    }
    by_hand = ts.compile(ts.Network.from_tables(tables), decision=("D", "pos"), threshold=0.6, hidden=["F"])
    expected = by_hand.over_time({"D": 100, "F": 1000}, time="t").update(LOG)
    result = example({"D": 100, "S1_health": 1000}, sensors=["S1"], health="no-lying").update(LOG)
    assert result.sdp == pytest.approx(expected.sdp) and result.variance == pytest.approx(expected.variance)


@pytest.mark.parametrize("calls", [1, 7])
def test_what_was_made_very_unlikely_can_become_likely_again(calls, tmp_path):
    network = ts.Network.from_tables(
        {"X": (["a", "b"], [], [0.5, 0.5]), "S": (["a", "b"], ["X"], [[0.9, 0.1], [0.1, 0.9]])}
    )
    query, parts = ts.compile(network, decision=("X", "a"), threshold=0.5, hidden=[]), []
    query.over_time({"X": math.inf}).save(tmp_path / "state")
    for some in np.array_split(np.array(["a"] * 3000 + ["b"] * 3001), calls):
        tracker = query.over_time({"X": math.inf}).load(tmp_path / "state")
        parts.append(tracker.update({"S": some}))
        tracker.save(tmp_path / "state")
    assert parts[-1].probability[-3:] == pytest.approx([0.9, 0.5, 0.1], abs=1e-12) and parts[-1].decision[-2]
    assert sum(part.log_evidence.sum() for part in parts) == pytest.approx(
        3000 * math.log(0.09) + math.log(0.5)
    )


def test_wide_numbers_agree_with_the_unrolled_network(monkeypatch):
    from tensorsdp.tasks.tracking import scanner

    def all_unsafe(moves, transitions, axes, rows, todo, tables, beliefs, bases, out, unsafe, work):
        if tables.dtype.kind == "f":
            unsafe[:] = True
        else:
            scan(moves, transitions, axes, rows, todo, tables, beliefs, bases, out, unsafe, work)

    scan = scanner.scan
    monkeypatch.setattr(scanner, "scan", all_unsafe)
    monkeypatch.setattr("tensorsdp.tasks.tracking.row_tables.SAFE", 10.0)
    for seed in SEEDS[::2]:
        assert_tracks(solved(seed)[0].tracker().update(solved(seed)[0].rows), solved(seed)[1])


def test_one_row_whose_table_underflows():
    sensor = (["a", "b"], ["X"], [[0.99, 0.01], [0.01, 0.99]])
    network = ts.Network.from_tables(
        {"X": (["a", "b"], [], [0.5, 0.5])} | {f"S{n}": sensor for n in range(400)}
    )
    rows = [dict.fromkeys(network.variables[1:], state) for state in "ab"]
    result = (
        ts.compile(network, decision=("X", "a"), threshold=0.5, hidden=[])
        .over_time({"X": math.inf})
        .update(rows)
    )
    assert result.probability == pytest.approx([1, 0.5]) and result.log_evidence.sum() == pytest.approx(
        400 * math.log(0.0099)
    )


def test_a_year_of_rows_does_not_drift():
    minutes = np.arange(525_600)
    log = {
        "t": 60 * minutes,
        "S1": np.array(["pos", "neg", "neg"])[minutes % 3],
        "S2": np.array(["pos", "neg"])[minutes % 2],
    }
    result = example().update(log)
    for name in ("probability", "sdp", "log_evidence"):
        assert getattr(result, name)[-6:] == pytest.approx(getattr(result, name)[6000:6006], abs=1e-13)


START = datetime(2026, 3, 29, 0, 59, 30, 250_000)
MOMENTS = [START + timedelta(seconds=each) for each in LOG["t"]]


@pytest.mark.parametrize(
    "times",
    [
        [f" {each}.5" for each in LOG["t"]],
        np.array(LOG["t"]) + 1.7e9,
        MOMENTS,
        [each.isoformat() for each in MOMENTS],
        [f"{each}Z" for each in MOMENTS[:3]] + [f"{each + timedelta(hours=1)}+01:00" for each in MOMENTS[3:]],
        np.array(MOMENTS, "datetime64[ms]"),
        list(np.array(MOMENTS, "datetime64[ns]")),
        pd.Series(MOMENTS).dt.tz_localize(UTC).dt.tz_convert("Europe/London"),
        pd.Series(pd.to_timedelta(LOG["t"], "s")),
        pd.Series(LOG["t"], dtype="Int64"),
        pl.Series(MOMENTS),
        pa.array(MOMENTS, pa.timestamp("ns", "UTC")),
        pa.chunked_array([[str(each) for each in MOMENTS]]).dictionary_encode(),
    ],
)
def test_times_as_people_have_them(times):
    assert example().update(LOG | {"t": times}).probability == pytest.approx(PROBABILITY, abs=1e-9)


def test_durations_as_people_have_them():
    lasts = {"D": timedelta(seconds=100), "S1_health": "1000 s", "S2_health": np.timedelta64(1_000_000, "ms")}
    assert example(lasts).update(LOG).probability == pytest.approx(PROBABILITY, abs=1e-9)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"t": None, "bed": 1}, "row 3, column 't': the time is missing"),
        ({"t": 15, "bed": " "}, "row 3, column 'bed': the unit is missing"),
        ({"t": 15, "bed": math.nan}, "the unit is missing"),
        ({"t": 9.5, "bed": 1}, "'9.5' is before the time of an earlier row of the unit 1"),
        ({"t": "03/04/2026", "bed": 1}, "is not a time, or could mean more than one"),
        ({"t": math.inf, "bed": 1}, "is not a time"),
        ({"t": "2026-03-04", "bed": 1}, "is a date with no time zone, but each earlier time was a number"),
    ],
)
def test_a_row_with_no_place_in_time_moves_nothing(row, message):
    rows = [each | {"bed": 1} for each in rows_of(LOG)]
    rows.insert(2, row | {"S1": "neg"})
    tracker = example(unit="bed")
    with pytest.raises(ts.ReadingError, match=message):
        tracker.update(rows)
    assert tracker.units == ()
    result = tracker.update(rows, errors="mark")
    assert result.status[2] == ("late" if "before" in message else "invalid")
    assert np.isnan(result.health.truthful[2]).all()
    assert result.probability[result.ok] == pytest.approx(PROBABILITY, abs=1e-9)


def test_a_row_with_a_bad_cell_counts_as_one_with_nothing_read():
    lasts, rows = {"D": 3, "S1_health": 9}, [{"S1": "pos"}, {"S1": "oops", "S2": "neg"}, {"S1": "pos"}]
    marked, blank = (
        example(lasts, None).update(rows, errors="mark"),
        example(lasts, None).update([rows[0], {}, rows[2]]),
    )
    assert marked.status[1] == "invalid" and marked.sdp[2] == blank.sdp[2]
    assert marked.sdp[2] != example(lasts, None).update(rows[::2]).sdp[1]


def test_units():
    tracker = example(unit="bed")
    frame = pd.DataFrame(LOG | {"bed": [7.0] * 5}, index=list("vwxyz"))
    assert tracker.update(frame[:2]).to_pandas().index.tolist() == ["v", "w"]
    tracker.update([{"t": 0, "bed": "007"}, {"t": 0, "bed": 2**60 + 1}])
    later = pickle.loads(pickle.dumps(tracker)).update(frame[2:].assign(bed="7.0"))
    assert later.probability == pytest.approx(PROBABILITY[2:], abs=1e-9)
    assert tracker.units == (7, "007", 2**60 + 1)
    tracker.forget("7")
    assert tracker.update(frame).probability == pytest.approx(PROBABILITY, abs=1e-9)
    with pytest.raises(ts.QueryError, match="'8' is not a unit"):
        tracker.forget("8")
    with pytest.raises(ts.ReadingError, match="'bed' is not a column; did you mean 'beds'"):
        tracker.update(frame.rename(columns={"bed": "beds"}))


def test_too_many_units_are_refused_and_change_nothing():
    tracker = example(unit="bed", memory_limit="1MiB")
    tracker.update({"t": [0] * 100, "bed": range(100)})
    with pytest.raises(ts.TooLargeError, match=r"tracking [\d,]+ units needs .* forget some units"):
        tracker.update({"t": [0] * 5000, "bed": range(5000)})
    assert len(tracker.units) == 100


def test_numbers_bands_and_verdicts():
    network = ts.examples.figure1().with_bins({"S1": {"pos": (1, 2), "neg": (0, 1)}})
    rule = ts.bands(("D", "pos"), {"wait": 0, "look": 0.64, "act": 0.99})
    query = ts.compile(network, **QUESTION | {"decision": rule, "threshold": None}, min_sdp=0.7)
    tracker = query.over_time(lasts := {"D": 100, "S2_health": 1000}, time="t")
    result, expected = (
        tracker.update(LOG | {"S1": [1.5, 1.2, 1, 2, 0.3]}),
        example(lasts, threshold=0.64).update(LOG),
    )
    assert result.action.tolist() == np.where(expected.decision, "look", "wait").tolist()
    assert result.sdp == pytest.approx(expected.sdp) and len(set(result.action)) == 2
    assert result.stable.tolist() == (expected.sdp >= 0.7).tolist()


def test_an_influence_diagram(data):
    model = ts.read_model(data / "networks/wild/net/hugin_oil.net")
    query = ts.compile(model.network, decision=model.best_action("Drill"), hidden=["O"])
    result = query.over_time({"O": math.inf}).update([{"Test": "Test", "Seismic": "op"}] * 2)
    posterior = model.network.table("O") * model.network.table("Seismic")[:, 0, 1] ** 2
    assert result.expected_utility[1] == pytest.approx(posterior @ [-70, 50, 200] / posterior.sum() - 10)
    with pytest.raises(ts.QueryError, match="'Drill' depends on the action"):
        query.over_time({"Drill": 5})


@pytest.mark.parametrize(
    ("path", "variable", "hidden", "read"),
    [
        ("xdsl/smile_tutorial6.xdsl", "Rain", ["Location"], ["Umbrella"]),
        ("xdsl/makebelieve_RS_Latch_dynamic.xdsl", "NOR1", ["S"], ["R", "S"]),
        ("net/amidst_CajamarDBN.oobn", "T_DEFAULT", ["DEFAULT"], ["DEFAULT"]),
    ],
)
def test_public_dynamic_networks(data, path, variable, hidden, read):
    model = ts.read_model(data / "networks/wild" / path)
    tables = model.network.to_tables()
    linked = {name for each in tables for name in (each, *tables[each][1]) if tables[each][1]}
    few = ts.Network.from_tables({name: tables[name] for name in tables if name in linked})
    draws, decision = model.network.sample(12, seed=2), (variable, model.network.states(variable)[0])
    rows = [{name: draws[name][t] for name in read if t % 3} | {"unit": 1, "time": t} for t in range(12)]
    question = {
        "decision": decision,
        "threshold": 0.4,
        "hidden": hidden,
        "sensors": [],
        "health": "independent",
    }
    timing = {"transitions": model.transitions, "unit": "unit"}
    result = Story(model.network, question, timing, rows).tracker().update(rows)
    assert_tracks(result, Story(few, question, timing, rows).answers())
    assert len(set(result.probability.round(9))) > 2


def test_a_belief_that_is_too_large_is_refused_beforehand(data):
    model = ts.read_model(data / "networks/wild/xdsl/ship_two_ships.xdsl")
    query = ts.compile(model.network, decision=ts.most_probable("intention_colregs_compliant"), hidden=[])
    with pytest.raises(ts.TooLargeError, match=r"a belief over .* make fewer last"):
        query.over_time(transitions=model.transitions)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"lasts": {}}, "needs lasts or transitions"),
        ({"lasts": {"X1": 5}}, "'X1' has parents"),
        ({"lasts": {"S1": 5}}, "what lasts is 'S1_health'"),
        ({"lasts": {"S1_helth": 5}}, "did you mean 'S1_health'"),
        *(
            ({"lasts": {"D": each}}, "must be a positive number")
            for each in (0, -1, math.nan, "5m", True, None)
        ),
        ({"lasts": {"D": "6h"}, "time": None}, "with no time column a duration counts rows"),
        ({"unit": "t"}, "need a column each"),
        ({"transitions": {"D": ([ts.previous("D")], np.eye(2))}}, "both lasts and transitions"),
        ({"transitions": {"X1": ([ts.previous(ts.previous("D"))], np.eye(2))}}, "delay of more than one row"),
        ({"transitions": {"X1": ([ts.previous("Q")], np.eye(2))}}, "'Q' is not a variable"),
        (
            {"transitions": {"X1": ([ts.previous("D")], np.eye(3))}},
            "transitions: variable 'X1': its table has shape",
        ),
        ({"transitions": {"X1": (["X2"], np.eye(2))}}, "lies on a cycle"),
        ({"method": "sampled"}, "always exact"),
    ],
)
def test_refusals(keywords, message):
    with pytest.raises(ts.TensorSDPError, match=message):
        example(**keywords)


def test_the_picture():
    from matplotlib.figure import Figure

    rows = [row | {"bed": bed} for row in rows_of(LOG) for bed in ("x", "$y$")]
    result = example(unit="bed").update(rows)
    ax = plot.timeline(result, "$y$", ax=Figure().subplots())
    assert ax.lines[1].get_xdata().tolist() == LOG["t"] and ax.lines[1].get_ydata() == pytest.approx(
        PROBABILITY
    )
    assert ax.collections[0].get_array().tolist() == (1 - result.health.truthful[1::2].T).tolist()
    with pytest.raises(ts.QueryError, match="'z' is not a unit"):
        plot.timeline(result, "z", ax=Figure().subplots())


@pytest.mark.parametrize("coupled", [False, True])
def test_transitions_that_are_applied_singly_agree_with_one_table_of_them_all(monkeypatch, coupled):
    random, states, names = np.random.default_rng(0), ["a", "b", "c"], ["X0", "X1", "X2"]
    tables = {"D": (["pos", "neg"], [], [0.3, 0.7])} | {
        x: (states, ["D"], random.dirichlet([1] * 3, 2)) for x in names
    }
    tables |= {f"S{x}": (states, [x], random.dirichlet([1] * 3, 3)) for x in names}
    transitions = {
        x: (
            ["D", ts.previous(x), *[ts.previous(names[at - 1])] * coupled],
            random.dirichlet([1] * 3, (2, *[3] * (1 + coupled))),
        )
        for at, x in enumerate(names)
    }
    network = ts.Network.from_tables(tables).with_bins({"SX0": [0, 1, 2, 3]})
    query = ts.compile(network, **QUESTION | {"sensors": ["SX0", "SX1"], "hidden": ["X2"]})
    log = {
        "SX0": random.integers(0, 3, 30) + 0.5,
        "SX1": random.choice([*states, ""], 30),
        "SX2": random.choice(states, 30),
    }
    timing = {
        "lasts": {"SX0_health": 5, "SX1_health": 9} | ({} if coupled else {"D": 4}),
        "transitions": transitions,
    }
    singly = query.over_time(**timing)
    monkeypatch.setattr("tensorsdp.model.beliefs._with_fewest_entries", lambda whole: whole)
    assert len(singly._layout.later.transitions) == 3
    pd.testing.assert_frame_equal(
        singly.update(log).to_pandas(), query.over_time(**timing).update(log).to_pandas(), atol=1e-12
    )
