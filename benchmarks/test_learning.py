"""`learn` and `calibrate` on real tables, beside gradient boosting, StepMix and a tuned cut-off."""

import tracemalloc
import warnings

import numpy as np
import pytest
from scipy.stats import binom
from sklearn.ensemble import HistGradientBoostingClassifier

import tensorsdp as ts
from tensorsdp.learning import mixture
from tensorsdp.learning.lesson import Lesson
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
    _, rows = Lesson.of(
        tables.load(data, "mushroom"), None, None, states=None, bins=None, missing=None, unanswered=None
    ).encoded()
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


@pytest.mark.filterwarnings("ignore:.*such a cell is a gap")  # A rare state is not among the learned rows.
@pytest.mark.parametrize("who", ["replay", "replay again", "calibrate"])
def test_calibrating(timed, data, who):
    table = tables.load(data, "mushroom").sample(frac=1, random_state=0)
    network, cases = ts.learn(table[:2000], "label"), table[2000:3000]

    def new():
        return ts.compile(network, decision=ts.most_probable("label"), hidden=["*"], min_sdp=0.95, threads=1)

    kept = new()
    calls = {
        "replay": lambda: new().replay(cases, errors="mark"),
        "replay again": lambda: kept.replay(cases, errors="mark"),
        "calibrate": lambda: new().calibrate(cases, gaps="unavailable", errors="mark").replay,
    }
    assert len(timed("1,000 cases of mushroom", who, calls[who], rounds=3)) == 1000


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


def test_the_promise_on_mushroom(timed, data):
    """Naive Bayes is wrong there. Ten of the columns are the tests, so that every SDP is exact."""
    table = tables.load(data, "mushroom").sample(frac=1, random_state=0)
    network = tables.naive_bayes_on(ts.learn(table, "label"), table[:2000])
    tests = list(network.variables[1:11])
    query = ts.compile(network, decision=ts.most_probable("label"), hidden=tests, observed=tests)
    broken, taken = share_broken(query, table[2000:], 500, range(200), 0.05, 0.9)
    notes = {"samples": 200, "broken": f"{broken:.1%}", "tests taken": f"{taken:.0%}"}
    timed("miss=0.05 at confidence 0.9", "mushroom", lambda: None, rounds=1, **notes)
    assert broken <= 0.1 + 2 * (0.09 / 200) ** 0.5


def along_all_tests(query, cases):
    """For each step and case: the first class's probability, and whether a test is left, as in a replay."""
    known, steps = cases.where(np.zeros(cases.shape, bool)).astype(object), []
    for _ in range(len(query.hidden) + 1):
        ranking = query.rank_observations(known, expected_sdp=False)
        gains = np.where(cases.notna(), np.nan_to_num(ranking.information, nan=-1), -1)
        steps.append((ranking.probability, gains.max(axis=1) >= 0))
        known = known.mask(np.equal.outer(gains.argmax(axis=1), range(cases.shape[1])), cases)
    return np.array(steps).transpose(1, 0, 2)


def with_cut_offs(query, past, new, miss):
    """The same calibration, but of the probability and not of the SDP: the mean tests, and the larger share missed."""
    probability, cuts = along_all_tests(query, past)[0], []
    for sign in (
        1,
        -1,
    ):  # A "no" case is missed if its probability ever rises too high, and a "yes" likewise.
        worst = np.sort((sign * probability)[:, sign * (probability[-1] - 0.5) < 0].max(axis=0))[::-1]
        allowed = np.count_nonzero(binom.cdf(range(len(worst)), len(worst), miss) <= 0.05) - 1
        cuts.append(sign * max(worst[allowed] + 1e-9, sign * 0.5))
    probability, has_tests = along_all_tests(query, new)
    stop = ((probability > cuts[0]) | (probability < cuts[1]) | (has_tests == 0)).argmax(axis=0)
    said, full = probability[stop, range(len(new))] >= 0.5, probability[-1] >= 0.5
    return stop.mean(), max(said[~full].mean(), 1 - said[full].mean())


@pytest.mark.parametrize(
    ("name", "miss"), [("heart", 0.15), ("vote", 0.1), ("sick", 0.15), ("mushroom", 0.02)]
)
def test_against_a_tuned_cut_off(timed, data, name, miss):
    """Every column is a test of cost 1. The figures are means over five divisions into thirds."""
    whole, figures = tables.load(data, name), []
    for seed in range(5):
        table = whole.sample(frac=1, random_state=seed)[:3000]
        network = ts.learn(table[0::3], "label")
        tests = [each for each in network.variables if each not in ("label", "_group")]
        decision = "label", network.states("label")[0]
        query = ts.compile(network, decision=decision, threshold=0.5, hidden=tests, observed=tests)
        with warnings.catch_warnings(action="ignore"):
            past, new = (
                part[query.encode(part, errors="mark").min(axis=1) > -2]
                for part in (table[1::3], table[2::3])
            )
        found = query.calibrate(past, miss=miss, gaps="unavailable").query.replay(new).summary()
        figures.append(
            [
                found.mean_tests,
                max(found.missed.values()),
                *with_cut_offs(query, past[tests], new[tests], miss),
            ]
        )
    means = np.mean(figures, axis=0)
    notes = {
        "SDP": "{:.2f} tests, {:.1%};".format(*means[:2]),
        "cut-off": "{:.2f} tests, {:.1%}".format(*means[2:]),
    }
    timed(
        "tests taken, and the larger share missed",
        f"{name}, of {len(tests)}",
        lambda: None,
        rounds=1,
        **notes,
    )
    assert means[1] <= miss
