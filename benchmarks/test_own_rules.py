"""A score and a predictor as the decision, beside what a user would do without them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import tensorsdp as ts
from benchmarks.workloads import draw
from tests.learning import tables

ITEMS, CUT = [f"Q{n}" for n in range(25)], 63
MODELS = {
    "a tree": lambda: DecisionTreeClassifier(max_depth=5, random_state=0),
    "logistic regression": LogisticRegression,
    "boosting": HistGradientBoostingClassifier,
}


def questionnaire():
    """25 items of six levels, which depend on a trait of four."""
    random, levels = np.random.default_rng(0), list(map(str, range(6)))
    nodes = {"trait": (list("abcd"), [], [0.25] * 4)}
    for name in ITEMS:
        shares = np.exp(-((np.arange(6) - np.linspace(1, 4, 4)[:, None]) ** 2) / 4) * random.uniform(
            0.7, 1, 6
        )
        nodes[name] = levels, ["trait"], shares / shares.sum(axis=1, keepdims=True)
    return ts.Network.from_tables(nodes)


def with_running_totals(network):
    nodes, last = network.to_tables(), ITEMS[0]
    for at, name in enumerate(ITEMS[1:], 2):
        sums = np.add.outer(range(5 * at - 4), range(6))
        nodes[f"sum{at}"] = list(map(str, range(5 * at + 1))), [last, name], np.eye(5 * at + 1)[sums]
        last = f"sum{at}"
    nodes["high"] = ["no", "yes"], [last], np.eye(2)[(np.arange(126) >= CUT).astype(int)]
    return ts.Network.from_tables(nodes)


def scored(network, **options):
    rule = ts.score(dict.fromkeys(ITEMS, 1), {"low": 0, "high": CUT})
    return ts.compile(network, decision=rule, observed=ITEMS, threads=1, **options)


@pytest.mark.parametrize("who", ["score", "a chain of nodes"])
def test_a_score(timed, who):
    network = questionnaire()
    codes, query = draw(network, ITEMS, 500, 0.5, np.random.default_rng(0)), scored(network)
    expected = query.evaluate_codes(codes).sdp
    if who != "score":
        question = {
            "decision": ts.most_probable("high"),
            "hidden": ITEMS,
            "observed": ITEMS,
            "method": "exact",
        }
        codes, query = (
            codes[:5],
            ts.compile(with_running_totals(network), **question, variance=False, threads=1),
        )
    found = timed("25 items, half read", who, lambda: query.evaluate_codes(codes), len(codes), rounds=1)
    np.testing.assert_allclose(found.sdp, expected[: len(codes)], atol=1e-9)


@pytest.mark.parametrize("who", ["most_probable", "score"])
def test_the_replay_of_a_score(timed, who):
    network = questionnaire()
    cases, query = network.sample(200).to_arrow().select(ITEMS), scored(network, min_sdp=0.95)
    if who != "score":
        query = ts.compile(network, decision=ts.most_probable("trait"), hidden=ITEMS, min_sdp=0.95, threads=1)
    assert timed("replay of 25 items", who, lambda: query.replay(cases), len(cases), rounds=1).stable.all()


def test_the_phq9(timed, data):
    answers = tables.load(data, "phq9").filter(regex=r"^Q\d$")
    answers = answers[answers.isin(range(4)).all(axis=1)].sample(frac=1, random_state=0)
    learning, calibrating, testing = (answers[at::3] for at in range(3))
    rule = ts.score(dict.fromkeys(answers, 1), {"negative": 0, "positive": 10})
    query = ts.compile(ts.learn(learning), decision=rule)
    found = (
        query.calibrate(calibrating, miss={"positive": 0.05, "negative": 0.01})
        .query.replay(testing)
        .summary()
    )
    goes_on, positive = testing.Q1 + testing.Q2 >= 2, testing.sum(axis=1) >= 10
    screen = f"{2 + 7 * goes_on.mean():.2f} items, missing {(~goes_on[positive]).mean():.1%}"
    notes = {name: f"{float(share):.2%}" for name, share in found.missed.items()}
    timed("PHQ-9", f"{found.mean_tests:.2f} items", lambda: None, rounds=1, screen=screen, **notes)
    assert found.mean_tests < 2 + 7 * goes_on.mean()


def heart(data):
    table = tables.load(data, "heart").dropna()
    return table.drop(columns="label"), table.label


def fitted(name, inputs, labels):
    text = make_column_selector(dtype_exclude="number")
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer((encoder, text), remainder=StandardScaler())
    return make_pipeline(columns, MODELS[name]()).fit(inputs, labels)


def half_masked(inputs, seed):
    return inputs.mask(np.random.default_rng(seed).random(inputs.shape) < 0.5)


@pytest.mark.parametrize("name", MODELS)
def test_stable_rows_that_are_overturned(timed, data, name):
    (inputs, labels), stable, overturned = heart(data), 0, 0
    for seed, (known, new) in enumerate(RepeatedKFold(n_splits=5, n_repeats=3, random_state=0).split(inputs)):
        known, answers, new = inputs.iloc[known], labels.iloc[known], inputs.iloc[new]
        model = fitted(name, known, answers)
        query = ts.compile(ts.learn(known), decision=ts.predictor(model, known), min_sdp=0.95)
        found = query.evaluate(half_masked(new, seed), errors="mark")
        stable += found.stable.sum()
        overturned += (found.stable & (found.action != model.predict(new).astype(str))).sum()
    timed("heart, half masked", name, lambda: None, rounds=1, stable=stable, overturned=overturned)
    assert overturned <= 0.05 * stable


@pytest.mark.parametrize("who", ["predictor", "a loop of sample and predict"])
@pytest.mark.parametrize("name", ["logistic regression", "boosting"])
def test_a_predictor(timed, data, name, who):
    inputs, labels = heart(data)
    model, network = fitted(name, inputs, labels), ts.learn(inputs)
    rows = half_masked(inputs.sample(2000, replace=True, random_state=0), 0)
    query = ts.compile(
        network, decision=ts.predictor(model, inputs), observed=list(inputs), min_sdp=0.95, threads=1
    )
    plain = ts.compile(network, decision=ts.most_probable("_group"), hidden=[], observed=list(inputs))
    codes = dict(zip(inputs, plain.encode(inputs).T, strict=True))
    typical = {  # The loop needs a value for each state.
        column: inputs[column].groupby(np.array(network.states(column))[codes[column]]).first()
        for column in inputs
    }

    def loop():
        for row in rows[:50].to_dict("records"):
            reading = {column: cell for column, cell in row.items() if not pd.isna(cell)}
            drawn = network.sample(1000, reading).to_pandas()
            filled = {
                column: typical[column].reindex(drawn[column]).to_numpy()
                for column in inputs
                if column not in reading
            }
            yield (
                np.unique(
                    model.predict(pd.DataFrame(filled | reading, index=drawn.index)[inputs.columns]),
                    return_counts=True,
                )[1].max()
                >= 950
            )

    call, count = (
        (lambda: query.evaluate(rows).stable, 2000) if who == "predictor" else (lambda: list(loop()), 50)
    )
    assert 0 < sum(timed(f"verdicts of {name} on heart", who, call, count, rounds=1)) < count
