"""The user's model gets what the user gave."""

import zlib

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import tensorsdp as ts
from tensorsdp.integrations.sklearn import SDPClassifier
from tests.seeds import seeds

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.ReadingWarning")


def random_table(random, rows, is_new):
    """Every kind of column. New rows also have cells that the old ones lack."""

    def pick(old, new=()):
        return random.choice(np.array([*old, *(new if is_new else ())], object), rows).tolist()

    which = random.integers(3 + is_new, size=rows)
    return pd.DataFrame(
        {
            "measured": random.normal(size=rows) * (1 + 9 * is_new),
            "single": random.normal(size=rows).astype("float32"),
            "count": pick([0, 1, 3], [2, 9, 40, -9, 999]),
            "amount": random.integers(1000, 1100 + 5000 * is_new, rows),
            "huge": 2**60 + random.integers(3, size=rows) * 1024 + random.integers(2, size=rows),
            "genotype": pick(["AA", "Aa", "aa", "B", "B."], ["b", " AA", "C"]),
            "town": pick([*(f"t{n}" for n in range(11) for _ in range(9)), *"abcdefgh"], ["new", "newer"]),
            "lab": pick(["<0.5", "0.8", "2.10", "7.5", "30"], ["<0.2", "3.3"]),
            "flag": random.random(rows) < 0.5,
            "grade": pd.Categorical(pick(["NA", "x"], ["y"])),
            "constant": pick([1], [2]),
            **{f"k_{n}": (which == n).astype(int) for n in range(3)},
        }
    )


def records(table):
    return table.to_dicts() if isinstance(table, pl.DataFrame) else pa.table(table).to_pylist()


def by_checksum(table):
    """A model whose answer turns on any change to any cell, or to its type."""
    return [zlib.crc32(repr(row).encode()) % 5 for row in records(table)]


@pytest.mark.parametrize("form", [lambda table: table, pl.from_pandas, pa.table])
def test_on_a_complete_row_the_action_is_the_model_s_own(form):
    for seed in seeds(6):
        random = np.random.default_rng(seed)
        old, new = random_table(random, 200, False), random_table(random, 60, True)
        names = [name for name in old if name == "measured" or random.random() < 0.7]
        network = ts.learn(old[names])
        query = ts.compile(network, decision=ts.predictor(by_checksum, form(old[names])), min_sdp=0.99)
        for rows in (form(old[names]), form(new[names])):
            result, own = query.evaluate(rows), list(map(str, by_checksum(rows)))
            assert (
                result.action.tolist() == own
                and (result.sdp == 1).all()
                and (result.guarantee == "exact").all()
            ), seed
        assert query.evaluate(records(rows)[0]).action.tolist() == own[:1], seed


def test_a_strange_test_reaches_the_model_once_it_is_taken():
    table = pd.DataFrame({"a": ["x", "y"] * 50, "b": [0, 0, 1, 1] * 25})
    rule = ts.predictor(lambda rows: (rows.a == "new") | ((rows.a == "y") & (rows.b == 1)), table)
    query = ts.compile(ts.learn(table), decision=rule, min_sdp=0.99)
    replay = query.replay({"a": ["new", "x"], "b": [1, 1]}, {"a": 5})
    assert replay.action.tolist() == replay.full_decision.tolist() == [
        "True",
        "False",
    ] and replay.cost.tolist() == [5, 5]
    assert query.rank_observations({"a": "new"}).stable.tolist() == [True]
    assert query.reasons({"a": "new", "b": 0}).action.tolist() == ["True"]


def test_gaps_are_filled_only_with_rows_that_can_exist():
    table, sums = pd.get_dummies(np.random.default_rng(0).permutation(600) % 15, prefix="k", dtype=int), set()

    def model(rows):
        sums.update(rows.sum(axis=1))
        return rows.iloc[:, :10].sum(axis=1) > 0

    result = ts.compile(ts.learn(table), decision=ts.predictor(model, table)).evaluate(
        [{"k_14": 1, "k_0": 0, "k_1": 0}, dict.fromkeys(table.columns[:5], 0)]
    )
    assert sums == {1} and result.sdp == pytest.approx([1, 0.5], abs=0.05)


def test_the_model_gets_the_background_s_type():
    X, seen = np.random.default_rng(0).normal(size=(200, 2)).astype("float32"), set()

    def model(rows):
        seen.add(rows.dtype.name)
        return rows.sum(axis=1) > 0

    ts.compile(ts.learn({"x0": X[:, 0], "x1": X[:, 1]}), decision=ts.predictor(model, X)).evaluate(
        {"x0": 0.3}
    )
    assert seen == {"float32"}


def test_an_array_is_never_matched_by_position():
    X = np.random.default_rng(0).normal(size=(200, 2))
    network, model = ts.learn({"b": X[:, 1], "a": X[:, 0]}), LogisticRegression().fit(X, X[:, 0] > 0)
    with pytest.raises(ts.QueryError, match="columns="):
        ts.compile(network, decision=ts.predictor(model, X))
    query = ts.compile(network, decision=ts.predictor(model, X, columns=["a", "b"]))
    assert (query.evaluate({"a": X[:, 0], "b": X[:, 1]}).action == model.predict(X).astype(str)).all()


@pytest.mark.parametrize("form", [lambda table: table, pl.from_pandas])
def test_a_model_that_takes_a_gap_as_a_value(form):
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "a": random.normal(size=400),
            "ratio": np.where(random.random(400) < 0.3, np.nan, random.normal(size=400)),
        }
    )
    model = HistGradientBoostingClassifier(max_iter=10, learning_rate=1).fit(form(X), X.ratio.isna())
    with pytest.raises(ts.QueryError, match=r"answers for the gaps.*unanswered=\['ratio'\].*fill=True"):
        ts.compile(ts.learn(X), decision=ts.predictor(model, form(X)))
    network, levels = ts.learn(X, unanswered="ratio"), {"True": 0.99, "False": 0.99}
    query = ts.compile(network, decision=ts.predictor(model, form(X)), min_sdp=levels)
    assert (query.replay(form(X[:50]), {"ratio": 1}).full_decision == X.ratio[:50].isna().astype(str)).all()
    result = query.evaluate({"a": [0, 0], "ratio": ["unanswered", None]})
    assert result.action.tolist() == ["True", "False"] and result.sdp[0] == 1 and 0.55 < result.sdp[1] < 0.85
    filled = ts.compile(network, decision=ts.predictor(model, form(X), fill=True))
    assert filled.evaluate({"a": 0, "ratio": "unanswered"}).action.tolist() == ["False"]
    refusing = LogisticRegression().fit(X.fillna(0), X.a > 0)
    assert ts.compile(ts.learn(X), decision=ts.predictor(refusing, X)).evaluate({"a": 3}).action.tolist() == [
        "True"
    ]


def test_a_threshold_labels_that_are_equal_and_several_outputs():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])
    network, model = ts.learn(X), LogisticRegression(C=0.05).fit(X, np.where(X.a > 0, "ill", "fit"))
    reaches = model.predict_proba(X)[:, 1] >= 0.2
    assert (
        ts.compile(network, decision=ts.predictor(model, X, threshold=0.2)).evaluate(X).action == "ill"
    ).tolist() == reaches.tolist()
    rule = ts.predictor(lambda rows: model.predict_proba(rows)[:, 1], X, threshold=0.2)
    assert (ts.compile(network, decision=rule).evaluate(X).action == reaches.astype(str)).all()
    changing = ts.predictor(lambda rows: (rows.a > 0).astype(float if len(rows) > 100 else int), X)
    assert (
        ts.compile(network, decision=changing, min_sdp={0: 0.9, 1: 0.9}).evaluate({"a": 1, "b": 0}).action
        == "1.0"
    )
    tree = DecisionTreeClassifier().fit(X, np.column_stack([X.a > 0, X.b.round().clip(-1, 1)]))
    for each in (tree, tree.predict):
        with pytest.raises(ts.QueryError, match="2 outputs"):
            ts.compile(network, decision=ts.predictor(each, X))
    with pytest.raises(ts.QueryError, match="two classes"):
        ts.compile(network, decision=ts.predictor(LogisticRegression().fit(X, X.a.round()), X, threshold=0.2))


def test_the_classifier_answers_as_its_estimator_on_complete_rows():
    random = np.random.default_rng(0)
    old, new = (random_table(random, 300, is_new).drop(columns="huge") for is_new in (False, True))
    texts = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["genotype", "town", "lab", "grade"]),
        remainder="passthrough",
    )
    fitted = SDPClassifier(make_pipeline(texts, LogisticRegression(solver="liblinear"))).fit(
        old, old.genotype == "aa"
    )
    assert fitted.predict_proba(new) == pytest.approx(fitted.estimator_.predict_proba(new), abs=1e-12)
    assert (fitted.predict(new) == fitted.estimator_.predict(new)).all() and (fitted.sdp(new) == 1).all()
    assert np.isfinite(fitted.predict_proba(new.mask(random.random(new.shape) < 0.3)[:10])).all()


@pytest.mark.parametrize("b", [[0, 1, 1, 1], np.linspace(0, 1, 20)])
def test_predict_proba_is_the_mean_of_the_estimator_s(b):
    X = pd.DataFrame([(a, each) for a in (0, 1) for each in b] * 20, columns=["a", "b"])
    labels = np.random.default_rng(0).random(len(X)) < 0.1 + 0.3 * X.a + 0.5 * X.b
    fitted = SDPClassifier(LogisticRegression()).fit(X, labels)
    expected = fitted.estimator_.predict_proba(X[X.a == 1]).mean(axis=0)
    assert fitted.predict_proba(pd.DataFrame({"a": [1], "b": [np.nan]}))[0] == pytest.approx(
        expected, abs=0.03
    )
