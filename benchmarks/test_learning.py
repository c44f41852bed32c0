"""`learn` and `calibrate` on real tables, beside gradient boosting, StepMix and a tuned cut-off."""

import tracemalloc

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

import tensorsdp as ts
from tensorsdp.learning import mixture
from tensorsdp.learning.learn import Lesson
from tests.learning import tables
from tests.learning.test_calibrate import THREE, naive, near_copies, share_broken


@pytest.mark.parametrize("name", tables.LABELLED)
def test_held_out(timed, data, name):
    figures = tables.held_out_figures(tables.load(data, name))
    shown = {model: f"{accuracy:.3f}, {loss:.3f};" for model, (accuracy, loss) in figures.items()}
    timed("held-out accuracy and log loss", name, lambda: None, rounds=1, **shown)
    assert figures["learn"][0] > figures["boosting"][0] - 0.04


@pytest.mark.parametrize("who", ["boosting", "learn", "learn, ten times the rows"])
@pytest.mark.parametrize("name", ["mushroom", "sick"])
def test_fitting(timed, data, name, who):
    table, notes = tables.load(data, name), {}
    if who == "boosting":
        features = tables.for_boosting(table)
        model = timed(
            f"fitting {name}",
            who,
            lambda: HistGradientBoostingClassifier().fit(features, table.label),
            rounds=2,
        )
        assert model.n_iter_ > 0
        return
    if who != "learn":
        table = table.sample(frac=10, replace=True, random_state=0)
    tracemalloc.start()
    ts.learn(table, "label")
    notes["MiB"] = tracemalloc.get_traced_memory()[1] >> 20
    tracemalloc.stop()
    assert "label" in timed(
        f"fitting {name}", who, lambda: ts.learn(table, "label"), rounds=1, warm=False, **notes
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("who", ["tensorsdp", "StepMix"])
def test_expectation_maximisation(timed, data, who):
    _, rows = Lesson.of(tables.load(data, "mushroom"), None, None, None, None).encoded()
    group = "8 groups and 30 iterations on mushroom"
    if who == "tensorsdp":
        assert timed(
            group, who, lambda: mixture.fit(rows, 8, 1, np.random.default_rng(0), iterations=30), rounds=3
        )
        return
    codes = tables.load(data, "mushroom").apply(lambda column: column.astype("category").cat.codes)
    codes = codes.where(codes >= 0).loc[:, codes.max() > 0].to_numpy()
    settings = {
        "measurement": "categorical_nan",
        "max_iter": 30,
        "abs_tol": 0,
        "rel_tol": 0,
        "progress_bar": 0,
    }
    peer = pytest.importorskip("stepmix.stepmix").StepMix(8, random_state=0, **settings)
    assert timed(group, who, lambda: peer.fit(codes), rounds=2, warm=False).n_iter_ == 30


@pytest.mark.parametrize("who", ["replay", "calibrate"])
def test_calibrating(timed, data, who):
    table = tables.load(data, "mushroom").sample(frac=1, random_state=0)
    network, cases = ts.learn(table[:2000], "label"), table[2000:3000]
    query = ts.compile(network, decision=ts.most_probable("label"), hidden=["*"], min_sdp=0.95, threads=1)
    calls = {
        "replay": lambda: query.replay(cases, errors="mark"),
        "calibrate": lambda: query.calibrate(cases, errors="mark").replay,
    }
    assert len(timed("1,000 cases of mushroom", who, calls[who], rounds=1)) == 1000


@pytest.mark.parametrize(
    ("name", "keywords", "gaps", "samples"),
    [
        ("exact", {}, 0, 300),
        ("three actions, gaps", {"decision": THREE}, 0.15, 200),
        ("sampled, gaps", {"method": "sampled", "tolerance": 0.03}, 0.15, 100),
    ],
)
def test_the_promise_with_a_wrong_network(timed, name, keywords, gaps, samples):
    broken, tests = share_broken(
        naive(**keywords), near_copies(3000, gaps=gaps), 700, range(samples), 0.1, 0.9
    )
    notes = {"samples": samples, "broken": f"{broken:.1%}", "tests taken": f"{tests:.0%}"}
    timed("miss=0.1 at confidence 0.9, on near copies", name, lambda: None, rounds=1, **notes)
    assert broken <= 0.1 + 2 * (0.09 / samples) ** 0.5
