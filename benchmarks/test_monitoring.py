"""Frozen sensors in real logs, beside a few lines of rolling code; and the cost of many sensors, steps and dates."""

import itertools

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import tensorsdp as ts
from benchmarks import cohorts
from tests.tracking import logs
from tests.tracking.test_frozen import noise, plant, watch

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.IntervalWarning")


@pytest.mark.parametrize("study", [logs.occupancy, logs.pump])
@pytest.mark.parametrize("who", ["accused", "accused_by_rolling_code"])
def test_real_logs(timed, benchmark, data, study, who):
    name, study = study.__name__, study(data)
    accused = getattr(study, who)
    clean = timed(f"frozen sensors: {name}", who, lambda: accused(study.test), len(study.test), 2)
    delays = study.delays(accused)
    benchmark.extra_info.update(
        clean=f"{clean.any(axis=1).mean():.2%}", named=len(delays), median=np.median(delays)
    )
    if who == "accused":
        benchmark.extra_info["accuracies"] = np.round(study.accuracies(), 4).tolist()
        for label, frozen in {"promises_frozen": True, "promises_clean": False}.items():
            benchmark.extra_info[label] = study.promises(frozen).values.tolist()
    assert len(delays) > 12


def test_the_river(timed, benchmark, data):
    frozen, healthy = timed(
        "frozen sensors: river", "with its loading", lambda: logs.river(data), 1, 1, False
    )
    benchmark.extra_info.update(frozen=f"{frozen:.1%}", healthy=f"{healthy:.3%}")
    assert frozen > healthy


def many_sensors(name, data):
    """A query and its log: noise with so many decimals, or the 52 sensors of a chemical plant."""
    if name != "plant":
        sensors, digits = name
        return plant(sensors, threads=1), pd.DataFrame(noise(2_000_000 // sensors, sensors)).round(digits)
    log = pd.read_csv(data / "data/tables/plant.csv.gz")
    sensors = list(log.columns[:-1])
    network = logs.query_for(log, sensors, log.fault != "f0").network
    question = {"decision": ("class", "1"), "threshold": 0.5, "sensors": sensors, "health": ts.stuck(0.01)}
    return ts.compile(network, **question, threads=1), log[sensors]


@pytest.mark.parametrize("name", [*itertools.product([10, 100], [15, 2, 1]), "plant"], ids=str)
@pytest.mark.parametrize("who", ["evaluate", "tracked"])
def test_many_sensors(timed, data, name, who):
    query, log = many_sensors(name, data)
    tracker, unit = watch(query), cohorts.ward(data).inference_seconds()
    call = (lambda: query.evaluate(log)) if who == "evaluate" else (lambda: tracker.copy().update(log))
    assert timed(f"sensors and decimals: {name}", who, call, len(log), 3, unit=unit).ok.all()


@pytest.mark.parametrize("bins", [3, 4, 5])
def test_four_sensors_with_transitions(timed, bins):
    random, states, names = np.random.default_rng(0), list("abcde"[:bins]), [f"S{n}" for n in range(4)]
    tables, transitions = {"D": (["yes", "no"], [], [0.3, 0.7])}, {}
    for name in names:
        tables[f"X{name}"] = states, ["D"], random.dirichlet([1] * bins, 2)
        tables[name] = states, [f"X{name}"], 0.9 * np.eye(bins) + 0.1 / bins
        transitions[f"X{name}"] = ["D", ts.previous(f"X{name}")], random.dirichlet([1] * bins, (2, bins))
    question = {
        "decision": ("D", "yes"),
        "threshold": 0.5,
        "sensors": names,
        "health": ts.stuck(0.01),
        "threads": 1,
    }
    query = ts.compile(ts.Network.from_tables(tables), **question)
    tracker = query.over_time(dict.fromkeys(["D", *query.hidden], 720), transitions=transitions)
    log = {name: random.choice(states, 2000) for name in names}
    assert timed(
        "four sensors with transitions", f"{bins} bins", lambda: tracker.copy().update(log), 2000, 2
    ).ok.all()


@pytest.mark.parametrize("form", ["seconds", "ISO text"])
def test_times(timed, form):
    rows, random = 10**6, np.random.default_rng(0)
    seconds = 1_700_000_000 + np.arange(rows)
    times = (
        pa.array(seconds).cast(pa.string())
        if form == "seconds"
        else pa.array(seconds.astype("M8[s]").astype(str))
    )
    log = pa.table(
        {"t": times}
        | {name: pa.array(["pos", "neg"]).take(random.integers(0, 2, rows)) for name in ("S1", "S2")}
    )
    question = {
        "decision": ("D", "pos"),
        "threshold": 0.6,
        "sensors": ["S1", "S2"],
        "health": ts.stuck(0.05),
        "threads": 1,
    }
    tracker = ts.compile(ts.examples.figure1(), **question).over_time(
        {"D": "100s", "S1_health": "1h"}, time="t"
    )
    assert timed("a million times as text", form, lambda: tracker.copy().update(log), rows, 3).ok.all()
