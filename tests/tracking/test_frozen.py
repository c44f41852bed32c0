"""Frozen numbers, silent sensors and episodes. `test_tracker.py` holds their results to a plain filter."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import tensorsdp as ts
from tests.routes import with_effort
from tests.tracking import logs
from tests.tracking.unrolled import PlainFilter


def plant(sensors=2, **options):
    names, random = [f"S{n}" for n in range(sensors)], np.random.default_rng(0)
    tables = {name: (list("abcd"), ["D"], random.dirichlet([8] * 4, 2)) for name in names}
    network = ts.Network.from_tables({"D": (["yes", "no"], [], [0.5, 0.5])} | tables)
    network = network.with_bins(dict.fromkeys(names, (-np.inf, -1, 0, 1, np.inf)))
    return ts.compile(
        network, decision=("D", "yes"), threshold=0.5, sensors=names, health=ts.stuck(0.01), **options
    )


def watch(query, duration=720, **keywords):
    return query.over_time(dict.fromkeys(query.hidden, duration), **keywords)


def noise(rows, sensors=2, seed=0):
    return {
        f"S{n}": column for n, column in enumerate(np.random.default_rng(seed).normal(size=(sensors, rows)))
    }


def test_a_noisy_sensor_is_named_in_a_few_rows_and_trusted_once_it_moves():
    log = noise(3000)
    log["S1"][2500:2600] = 0.3
    result = watch(plant()).update(log)
    accused = np.flatnonzero(result.health.truthful[:, 1] < 0.5)
    assert 2500 < accused[0] <= 2506 and accused.tolist() == list(range(accused[0], 2600))
    alone, is_moving = plant().sensor_health(log).truthful, np.r_[:2501, 2600:3000]
    assert result.health.truthful[is_moving] == pytest.approx(alone[is_moving], abs=1e-12)
    (line,) = result.episodes().to_pandas().query("kind == 'stuck'").to_dict("records")
    assert line == {"unit": None, "kind": "stuck", "name": "S1", "start": 2500, "end": 2599, "rows": 100}


def test_a_rest_every_night_is_learned_for_that_bin_and_that_unit():
    log, night = noise(1440 * 6), np.arange(1440 * 6) % 1440 >= 720
    log["S0"][night] = -5
    tracker = watch(plant(), unit="room")
    assert (tracker.update(log | {"room": ["lit"] * len(night)}).health.truthful[1440 * 2 :, 0] > 0.5).all()
    for room, number, accused in [("lit", -5, False), ("lit", 0.5, True), ("other", -5, True)]:
        tracker.update(noise(3000) | {"room": [room] * 3000})
        result = tracker.copy().update({"S0": [number] * 200, "room": [room] * 200, "S1": [None] * 200})
        assert (result.health.truthful[-1, 0] < 0.5) == accused


def test_the_doubt_only_grows_while_the_number_repeats():
    numbers = [0.5 if n % 3 else None for n in range(3000)]
    truthful = (
        watch(plant(1), 48).update({"S0": numbers}).health.truthful[[n is not None for n in numbers], 0]
    )
    assert (np.diff(truthful) <= 1e-15).all() and truthful[-1] < 0.01


def test_a_cell_that_names_a_state_is_evidence_but_no_run():
    query = plant(1)
    result = watch(query).update({"S0": ["c"] * 500})
    assert result.probability == pytest.approx(query.evaluate({"S0": "c"}).probability[0])
    assert result.health.truthful == pytest.approx(query.sensor_health({"S0": "c"}).truthful[0, 0])


@pytest.mark.parametrize(
    "form",
    [
        list,
        np.float32,
        pd.Series,
        pa.array,
        lambda v: [f" {x} " for x in v],
        lambda v: pa.array([f"{x}" for x in v]),
        lambda v: pd.Series(v, dtype="category"),
        lambda v: pa.array([f"{x} " for x in v]).dictionary_encode(),
    ],
)
def test_numbers_as_people_have_them(form):
    numbers = [0.5, 0.25, 0.25, 0.25, 2.0, 2.0]
    found, expected = (watch(plant(1), 5).update({"S0": each}) for each in (form(numbers), np.array(numbers)))
    assert found.health.truthful.tolist() == expected.health.truthful.tolist()
    is_suspected = found.health.truthful < plant(1).sensor_health({"S0": numbers}).truthful - 1e-9
    assert is_suspected[:, 0].tolist() == [False, False, True, True, False, False]


@pytest.mark.parametrize("listing", [True, False])
def test_among_many_sensors_a_row_is_that_of_a_query_with_its_chances(monkeypatch, listing):
    with_effort(monkeypatch, route="listed" if listing else None)
    query, log = plant(24), pd.DataFrame(noise(12, 24)).round(0).clip(-2, 1) + 0.5
    log.iloc[0] = np.nan
    log.iloc[1, :12] = log.iloc[2, 12:] = np.nan  # So that few sensors give their first number at once.
    result = watch(query, 3).update(log)
    filters = {name: PlainFilter(0.01, 3) for name in log}
    for row, cells in enumerate(log.to_dict("records")):
        cells = {name: cell for name, cell in cells.items() if cell == cell}
        rates = {
            name: each.take(1 if row else None, cells.get(name), cells.get(name))
            for name, each in filters.items()
        }
        alone = ts.compile(
            query.network, decision=("D", "yes"), threshold=0.5, sensors=list(log), health=ts.stuck(rates)
        )
        expected = alone.evaluate(cells)
        for field in ("probability", "sdp", "log_evidence"):
            assert getattr(result, field)[row] == pytest.approx(getattr(expected, field)[0], abs=1e-10), (
                row,
                field,
            )


def test_a_row_with_too_many_doubts_gets_an_interval_under_auto_only():
    rows = {f"S{n}": [0.5] for n in range(80)}
    with pytest.warns(ts.IntervalWarning):
        found, expected = watch(plant(80)).update(rows), plant(80).evaluate(rows)
    assert found.guarantee[0] == "certified" and found.sdp == pytest.approx(expected.sdp, abs=2e-3)
    with pytest.raises(ts.TooLargeError):
        watch(plant(80, method="exact", max_work=1e8)).update(rows)


def test_silence_goes_by_what_is_usual_for_the_sensor():
    log, rows = noise(2000, 4), np.arange(2000)
    log["S0"][1000:1100] = log["S0"][1500:1600] = np.nan  # One outage does not hide the next.
    log["S1"][rows % 50 > 0] = np.nan
    log["S2"][np.random.default_rng(0).random(2000) < 0.6] = np.nan
    log["S3"][:] = np.nan
    result = watch(plant(4)).update(log)
    assert np.flatnonzero(result.health.silent.any(axis=0)).tolist() == [0]
    assert np.flatnonzero(result.health.silent[:, 0]).tolist() == [*range(1008, 1100), *range(1508, 1600)]
    episodes = result.episodes().to_pandas().query("kind == 'silent'")
    assert episodes[["name", "start", "end"]].values.tolist() == [["S0", 1000, 1099], ["S0", 1500, 1599]]


def test_an_episode_starts_at_the_first_frozen_row_even_in_an_earlier_call(tmp_path):
    times = pd.date_range("2026-03-01", periods=3000, freq="min", tz="UTC")
    log = pd.DataFrame(noise(3000) | {"at": times, "bed": 7})
    log.loc[2500:, "S0"] = 0.3
    timing = {"time": "at", "unit": "bed"}
    (first := watch(plant(), "12h", **timing)).update(log[:2502])
    first.save(tmp_path / "state")
    result = watch(plant(), "12h", **timing).load(tmp_path / "state").update(log[2502:])
    episodes = result.episodes().to_pandas()
    assert episodes.iloc[0].tolist() == [7, "stuck", "S0", times[2500], times[-1], 500]
    assert episodes.query("kind == 'decision'").rows.sum() == result.decision.sum()
    table = result.to_pandas()
    assert [*table.columns[:2], *table.columns[-4:]] == [
        "bed",
        "at",
        "S0_truthful",
        "S1_truthful",
        "S0_silent",
        "S1_silent",
    ]
    assert table["at"].tolist() == list(times[2502:]) and result.to_arrow()["at"].type.tz == "UTC"


def test_episodes_of_several_actions_and_units_and_of_a_sensor_with_no_bins():
    rule = ts.bands(("D", "pos"), {"wait": 0, "act": 0.5})
    query = ts.compile(ts.examples.figure1(), decision=rule, sensors=["S1"], health=ts.stuck(0.01))
    log = {
        "bed": list("ababab"),
        "S1": ["pos", "neg", "pos", "neg", "neg", "neg"],
        "S1_health": [None, "stuck"] * 3,
    }
    found = query.over_time({"S1_health": 9}, unit="bed").update(log).episodes().to_pandas().values.tolist()
    assert found == [
        ["a", "decision", "act", 0, 2, 2],
        ["a", "decision", "wait", 4, 4, 1],
        ["b", "decision", "act", 1, 5, 3],
        ["b", "stuck", "S1", 1, 5, 3],
    ]
    assert len(query.over_time({"S1_health": 9}).update([]).episodes().to_arrow()) == 0


@pytest.mark.parametrize(
    ("study", "clean", "named", "delay"), [(logs.occupancy, 0.012, 20, 75), (logs.pump, 0.005, 24, 3)]
)
def test_real_logs(data, study, clean, named, delay):
    study = study(data)
    delays, (alone, *tracked) = study.delays(study.accused), study.accuracies()
    assert study.accused(study.test).any(axis=1).mean() <= clean and min(tracked) >= alone - 0.01
    assert len(delays) >= named and np.median(delays) <= delay


def test_a_real_freeze_with_no_training(data):
    frozen, healthy = logs.river(data)
    assert frozen >= 0.9 and healthy <= 0.005
