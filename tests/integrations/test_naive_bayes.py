import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OrdinalEncoder

import tensorsdp as ts
from tensorsdp.integrations.naive_bayes import from_sklearn

RANDOM = np.random.default_rng(0)
CLASS = RANDOM.integers(0, 3, 300)
COUNTS = RANDOM.binomial(3, (1 + (CLASS[:, None] + np.arange(4)) % 3) / 5)
BITS = (COUNTS > 0).astype(int)


def probabilities(network, readings, target="class"):
    features = [name for name in network.variables if name != target]
    columns = [
        ts.compile(network, decision=(target, state), threshold=0.5, hidden=[], observed=features)
        .evaluate(readings)
        .probability
        for state in network.states(target)
    ]
    return np.stack(columns, axis=1)


@pytest.mark.parametrize(
    ("model", "readings"),
    [
        (BernoulliNB(), BITS),
        (BernoulliNB(binarize=None, alpha=0.01), BITS),
        (BernoulliNB(binarize=0.5, fit_prior=False), BITS.astype(float)),
        (BernoulliNB(class_prior=[1, 2, 5]), BITS),
        (CategoricalNB(), COUNTS),
        (CategoricalNB(min_categories=6, alpha=2), COUNTS),
    ],
    ids=lambda value: type(value).__name__,
)
def test_probability_is_predict_proba(model, readings):
    model.fit(readings, CLASS, sample_weight=1 + np.arange(300) % 4)
    found = probabilities(from_sklearn(model), readings)
    np.testing.assert_allclose(found, model.predict_proba(readings), rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("labels", "states"),
    [
        ([7, -1, 10], ("-1", "7", "10")),
        ([False, True, True], ("False", "True")),
        ([1.0, 2.0, 3.0], ("1.0", "2.0", "3.0")),
        (["ill", "", "Ill"], ("''", "Ill", "ill")),
        (["one"] * 3, ("one",)),
    ],
)
def test_any_class_labels(labels, states):
    model = CategoricalNB().fit(COUNTS, np.array(labels)[CLASS])
    network = from_sklearn(model)
    assert network.states("class") == states
    np.testing.assert_allclose(probabilities(network, COUNTS), model.predict_proba(COUNTS), atol=1e-12)


def test_raw_values_are_refused_where_binarize_gives_them_another_meaning():
    model = BernoulliNB(binarize=1).fit(COUNTS, CLASS)
    network = from_sklearn(model)
    with pytest.raises(ts.ReadingError, match="'<=1', '>1'"):
        probabilities(network, BITS)
    found = probabilities(network, np.where(COUNTS > 1, ">1", "<=1"))
    np.testing.assert_allclose(found, model.predict_proba(COUNTS), atol=1e-12)


def test_names_of_features_target_and_states():
    frame = pd.DataFrame(np.array(["none", "mild", "bad", "dire"])[COUNTS], columns=list("abcd"))
    pipeline = make_pipeline(OrdinalEncoder().set_output(transform="pandas"), CategoricalNB())
    pipeline.fit(frame, CLASS)
    network = from_sklearn(pipeline[-1], target="ward", states=pipeline[0].categories_)
    assert network.variables == ("ward", "a", "b", "c", "d")
    np.testing.assert_allclose(
        probabilities(network, frame, "ward"), pipeline.predict_proba(frame), atol=1e-12
    )
    assert from_sklearn(pipeline[-1], features=list("wxyz")).variables == ("class", *"wxyz")


def test_the_sdp_is_the_chance_that_the_missing_features_leave_the_prediction():
    model = BernoulliNB().fit(BITS, CLASS)
    query = ts.compile(from_sklearn(model), decision=ts.most_probable("class"), hidden=["x2", "x3"])
    completed = np.array([[1, 0, *rest] for rest in itertools.product([0, 1], repeat=2)])
    joint = np.exp(model.predict_joint_log_proba(completed))
    same = model.predict(completed) == joint.sum(axis=0).argmax()
    assert 0 < same.sum() < 4
    assert query.evaluate({"x0": 1, "x1": 0}).sdp[0] == pytest.approx(joint[same].sum() / joint.sum())


@pytest.mark.parametrize(
    ("model", "keywords", "message"),
    [
        (BernoulliNB(), {}, "not fitted"),
        (BernoulliNB, {}, "not the class BernoulliNB"),
        (GaussianNB().fit(BITS, CLASS), {}, "not a GaussianNB"),
        (make_pipeline(BernoulliNB()).fit(BITS, CLASS), {}, r"pipeline\[-1\]"),
        (BernoulliNB(binarize=None).fit(COUNTS, CLASS), {}, "'x0' has a probability above 1"),
        (BernoulliNB().fit(BITS, CLASS), {"features": ["a"]}, "1 names, but the classifier has 4"),
        (BernoulliNB().fit(BITS, CLASS), {"features": list("abca")}, "'a' is repeated"),
        (BernoulliNB().fit(BITS, CLASS), {"target": "x1"}, "no feature has"),
        (BernoulliNB().fit(BITS, CLASS), {"states": [["n", "y"]]}, "each of the 4 features"),
        (BernoulliNB().fit(BITS, CLASS), {"states": ["ny"] * 4}, "'x0' needs a list of 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(model, keywords, message):
    with pytest.raises(ts.NetworkError, match=message):
        from_sklearn(model, **keywords)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(("strategy", "categories"), [("quantile", None), ("uniform", None), ("quantile", 7)])
def test_a_pipeline_reads_raw_numbers(strategy, categories, dtype):
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    X = X.iloc[:, :8].assign(constant=1.0, tied=(y * X.iloc[:, 9]).round(2)).astype(dtype)
    bins = KBinsDiscretizer(5, encode="ordinal", strategy=strategy)
    pipeline = make_pipeline(bins, CategoricalNB(min_categories=categories)).fit(X[::2], y[::2])
    network = ts.from_sklearn(pipeline)
    result = ts.compile(network, decision=("class", "1"), threshold=0.5, hidden=[]).evaluate(X)
    np.testing.assert_allclose(result.probability, pipeline.predict_proba(X)[:, 1], atol=1e-12)
    first, *_, last = network.states("mean radius")
    assert first.startswith("(-inf, ") and last.endswith(", inf)")


def test_a_float32_on_an_edge_goes_where_the_pipeline_puts_it(tmp_path):
    numbers = np.array([[0], [0.1], [0.6], [0.8], [1.3], [1.4]])
    steps = KBinsDiscretizer(2, encode="ordinal", strategy="uniform"), CategoricalNB()
    pipeline = make_pipeline(*steps).fit(numbers, [0, 0, 0, 1, 1, 1])
    ts.write_network(ts.from_sklearn(pipeline), tmp_path / "again.bif")
    for network in (ts.from_sklearn(pipeline), ts.read_network(tmp_path / "again.bif")):
        query = ts.compile(network, decision=("class", "1"), threshold=0.5, hidden=[], observed=["x0"])
        for edge in (np.float64([[0.7]]), np.float32([[0.7]]), np.float32([[0.7]]).astype(float)):
            assert query.evaluate(edge).probability == pytest.approx(pipeline.predict_proba(edge)[:, 1])
