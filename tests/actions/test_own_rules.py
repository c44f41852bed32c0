"""Scores and predictors, against brute force."""

import csv
import io
import itertools
import math
import pickle
import random
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import tensorsdp as ts
from tests.cli.conftest import call
from tests.learning import tables
from tests.memory import peak_bytes
from tests.oracle import random_case
from tests.seeds import seeds

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning", "ignore::tensorsdp.IntervalWarning")

POINTS = {name: {"pos": 1, "neg": 0} for name in ("S1", "S2", "X1")}
LOW_OR_HIGH = ts.score(POINTS, {"low": 0, "high": 2})


def worlds(network, reading):
    """Every joint state that agrees with a reading, with its probability."""
    choices = [[reading[name]] if name in reading else network.states(name) for name in network.variables]
    for states in itertools.product(*choices):
        world = dict(zip(network.variables, states, strict=True))
        at = {name: network.states(name).index(state) for name, state in world.items()}
        yield (
            world,
            math.prod(
                network.table(name)[tuple(at[each] for each in (*network.parents(name), name))]
                for name in world
            ),
        )


def random_rule(seed, kind):
    """A network with zeros, some rows, the rule, and the same as a plain function."""
    network, draw = random_case(seed, most_variables=6).network(), random.Random(seed)
    inputs = draw.sample(network.variables, draw.randint(1, len(network.variables)))
    step = math.pi / 3 if kind == "odd points" else draw.choice([1, 0.5, 0.1, 7])
    whole = {name: {state: draw.randint(-3, 3) for state in network.states(name)} for name in inputs}
    lowest, highest = (sum(end(each.values()) for each in whole.values()) for end in (min, max))
    high = draw.randint(min(lowest + 1, highest), highest)
    bounds = {"middle": high - draw.randint(1, 3), "low": -math.inf, "high": high}
    totals = set(map(sum, itertools.product(*(each.values() for each in whole.values()))))
    if not totals.intersection(range(bounds["middle"], high)):
        del bounds["middle"]  # No total could reach it.

    def action(world):
        total = sum(whole[name][world[name]] for name in inputs)
        return max((each for each in bounds if bounds[each] <= total), key=bounds.get)

    def model(table):
        return [action(row) for row in table.to_dict("records")]

    model.classes_ = list(bounds)
    rule = ts.score(
        {name: {state: step * points for state, points in each.items()} for name, each in whole.items()},
        {name: step * bound for name, bound in bounds.items()},
    )
    if kind == "predictor":
        rule = ts.predictor(model, pd.DataFrame({name: network.states(name)[:1] for name in inputs}))
    rows = [
        {name: draw.choice(network.states(name)) for name in network.variables if draw.random() < share}
        for share in (0, 0.3, 0.6, 1)
    ]
    return network, rows, rule, action, list(bounds)


@pytest.mark.parametrize("kind", ["whole points", "odd points", "predictor"])
def test_every_field_agrees_with_brute_force(kind):
    for seed in seeds(15, kind):
        network, rows, rule, action, actions = random_rule(seed, kind)
        query = ts.compile(network, decision=rule)
        result, ranking = query.evaluate(rows), query.rank_observations(rows)
        for at, row in enumerate(rows):
            table = pd.DataFrame(
                [world | {"action": action(world), "p": p} for world, p in worlds(network, row)]
            )
            assert result.ok[at] == (table.p.sum() > 0)
            if not result.ok[at]:
                continue
            shares = table.groupby("action").p.sum().reindex(actions, fill_value=0) / table.p.sum()
            best = shares.round(11).idxmax()
            assert (result.action[at], result.guarantee[at]) == (best, "exact"), seed
            assert result.sdp[at] == result.probability[at] == pytest.approx(shares[best], abs=1e-12)
            assert result.sdp[at] == 1 or (shares > 0).sum() > 1
            assert result.log_evidence[at] == pytest.approx(math.log(table.p.sum()))
            for place, name in enumerate(ranking.candidates):
                if name not in row:
                    joint = (
                        table.pivot_table("p", name, "action", "sum", fill_value=0).to_numpy() / table.p.sum()
                    )
                    apart = np.outer(joint.sum(axis=1), joint.sum(axis=0))
                    information = (joint[joint > 0] * np.log2(joint[joint > 0] / apart[joint > 0])).sum()
                    found = ranking.information[at, place], ranking.expected_sdp[at, place]
                    assert found == pytest.approx((information, joint.max(axis=1).sum()), abs=1e-10), seed


@pytest.mark.parametrize("options", [{"tolerance": 0.03}, {"min_sdp": 0.8}])
def test_draws_hold_the_probability_of_the_action_that_they_chose(options):
    for seed in seeds(12, str(options)):
        network, rows, rule, action, _ = random_rule(seed, "whole points")
        query = ts.compile(network, decision=rule, method="sampled", confidence=1 - 1e-6, **options)
        result, exact = query.evaluate(rows), ts.compile(network, decision=rule).rank_observations(rows)
        for at in np.flatnonzero(result.ok):
            found = [(action(world), p) for world, p in worlds(network, rows[at])]
            share = sum(p for each, p in found if each == result.action[at]) / sum(p for _, p in found)
            assert (
                result.sdp_lower[at] - 1e-12 <= share <= result.sdp_upper[at] + 1e-12
                and share > exact.sdp[at] - 0.1
            )
        ranking = query.rank_observations(rows)
        assert not (ranking.expected_sdp_lower > exact.expected_sdp + 1e-12).any()
        assert not (ranking.expected_sdp_upper < exact.expected_sdp - 1e-12).any()


def test_the_worked_example_in_every_call(tmp_path, monkeypatch):
    query, row = ts.compile(ts.examples.figure1(), decision=LOW_OR_HIGH, min_sdp=0.9), {"S2": "pos"}
    result = pickle.loads(pickle.dumps(query)).evaluate(row)
    assert (result.action[0], round(result.sdp[0], 3), result.stable[0]) == ("high", 0.838, False)
    assert "high" in str(query.why(row)) and query.explain().method == "exact" and "a score" in repr(query)
    assert query.influence(row).decision.shape == (1, 1) and query.posteriors(row)["D"][
        0, 0
    ] == pytest.approx(0.756)
    assert query.evaluate({}, likelihoods={"S2": [1, 0]}).sdp == pytest.approx(result.sdp)
    assert query.calibrate(query.network.sample(400), miss=0.1).replay.summary().mean_tests < 2.5
    for name, arguments in {"joint": (), "mechanisms": (), "sdp_curve": ([0.5],), "sensitivity": ()}.items():
        with pytest.raises(ts.QueryError, match=f"{name}.* a score"):
            getattr(query, name)(row, *arguments)
    monkeypatch.chdir(tmp_path)
    ts.write_network(query.network, "net.bif")
    Path("points.csv").write_text(
        "variable,state,points\nS1,pos,1\n,neg,0\nS2,pos,1\nS2,neg,0\nX1,pos,1\nX1,neg,0\n"
    )
    said = call(
        "run", "net.bif", "--reading", "S2=pos", "--score", "points.csv", "--bands", "low=-inf,high=2"
    ).stdout
    assert float(next(csv.DictReader(io.StringIO(said)))["sdp"]) == pytest.approx(result.sdp[0])


def items(count, levels=6):
    random = np.random.default_rng(0)
    nodes = {
        f"Q{n}": (list(map(str, range(levels))), ["D"], random.dirichlet([2] * levels, 2))
        for n in range(count)
    }
    return ts.Network.from_tables({"D": (["a", "b"], [], [0.3, 0.7])} | nodes)


def test_a_long_score_is_exact_within_the_memory_limit():
    network = items(200)
    rule = ts.score(dict.fromkeys(network.variables[1:], 1), {"low": 0, "high": 500})
    rows = [{f"Q{n}": (n + row) % 6 for n in range(row)} for row in range(0, 200, 5)]
    result, peak = peak_bytes(lambda: ts.compile(network, decision=rule, memory_limit="64MiB").evaluate(rows))
    totals = [[1.0], [1.0]]
    for name in network.variables[1:]:
        totals = list(map(np.convolve, totals, network.table(name)))
    high = [0.3, 0.7] @ np.array(totals)[:, 500:].sum(axis=1)
    assert result.sdp[0] == pytest.approx(max(high, 1 - high), abs=1e-12) and peak < 64 * 2**20


def test_a_range_past_the_limit_is_drawn_or_refused():
    rule = ts.score({f"Q{n}": 1001 + n for n in range(8)}, {"low": 0, "high": 20_000})
    assert ts.compile(items(8), decision=rule).evaluate({}).guarantee[0] == "sampled"
    with pytest.raises(ts.TooLargeError, match="range of up to 10,000"):
        ts.compile(items(8), decision=rule, method="exact").evaluate({})


def test_a_row_whose_probability_underflows():
    network = items(500)
    query, row = (
        ts.compile(network, decision=ts.score({"Q0": 1}, {"low": 0, "high": 3})),
        {f"Q{n}": n % 6 for n in range(1, 500)},
    )
    high = sum(list(network.posterior("Q0", {name: str(each) for name, each in row.items()}).values())[3:])
    assert (
        query.evaluate(row).sdp[0] == pytest.approx(max(high, 1 - high))
        and query.evaluate(row).log_evidence < -800
    )


@pytest.mark.parametrize(
    ("make", "keywords", "message"),
    [
        (lambda: ts.score({"S1": {"pos": 1}}, {"a": 0}), {}, "leave out 'neg'; every state needs points"),
        (lambda: ts.score({"S1": {"pos": math.inf, "neg": 0}}, {"a": 0}), {}, "must be finite"),
        (lambda: ts.score({"S1": 2}, {"a": 0}), {}, "are not all numbers"),
        (lambda: ts.score({"S9": 2}, {"a": 0}), {}, "'S9' is not a variable"),
        (lambda: ts.score(POINTS, {"a": 1}), {}, "as low as 0, which no band covers"),
        (lambda: LOW_OR_HIGH, {"hidden": ["S1"]}, "takes no hidden"),
        (lambda: LOW_OR_HIGH, {"threshold": 0.5}, "takes no threshold"),
        (lambda: LOW_OR_HIGH, {"method": "dense"}, "'dense' cannot serve a score"),
        (lambda: LOW_OR_HIGH, {"device": "cuda"}, "a score of 3 items runs only on the CPU"),
        (lambda: ts.predictor(len, {"S1": ["pos"], "age": [3]}), {}, "'age' is not a variable"),
        (lambda: ts.predictor(LogisticRegression(), {"S1": ["pos"]}), {}, "LogisticRegression is not fitted"),
        (lambda: ts.predictor(lambda table: [1, 2], {"S1": ["pos"]}), {}, "a label for each"),
        (
            lambda: ts.predictor(lambda table: 0.3 * (table["S1"] == "pos"), {"S1": ["pos"]}),
            {},
            "0.3, which is no label",
        ),
        (lambda: ts.predictor("model.pkl", {}), {}, "a fitted model"),
    ],
)
def test_refusals(make, keywords, message):
    with pytest.raises(ts.TensorSDPError, match=message):
        ts.compile(ts.examples.figure1(), decision=make(), **keywords)


def test_a_number_reaches_the_model_as_read_and_a_gap_comes_from_the_background():
    nodes = {
        "G": (["a", "b"], [], [0.5, 0.5]),
        "X": (["low", "mid", "top"], ["G"], [[0.5, 0.3, 0.2], [0.1, 0.1, 0.8]]),
    }
    network, seen = ts.Network.from_tables(nodes).with_bins({"X": [0, 10, 20, 30]}), set()

    def model(table):
        seen.update(table["X"].tolist())
        return table["X"] > 3.25

    query = ts.compile(
        network,
        decision=ts.predictor(model, pd.DataFrame({"X": [1, 2, 4, 9, 12, None]}, dtype="Int64"), fill=True),
    )
    assert seen == {1, 2, 4, 9, 12, 25}
    result = query.evaluate([{"X": 3.2}, {"X": "3.3"}, {"X": "low"}, {"G": "a"}])
    assert (
        result.action[[0, 1, 3]].tolist() == ["False", "True", "True"]
        and result.guarantee.tolist() == ["exact"] * 2 + ["sampled"] * 2
    )
    assert result.sdp == pytest.approx([1, 1, 0.5, 0.75], abs=0.012)


def test_the_model_is_called_by_one_thread_at_a_time_and_its_exception_comes_through():
    busy, network = threading.Lock(), items(8)

    def model(table):
        assert busy.acquire(blocking=False)
        time.sleep(0.002)
        busy.release()
        return table.sum(axis=1) > 20 if len(table) > 1 else {}["mine"]

    rule = ts.predictor(model, np.zeros((1, 8), int), columns=[f"Q{n}" for n in range(8)])
    query = ts.compile(network, decision=rule, min_sdp=0.9, threads=4)
    assert query.evaluate({"Q0": np.arange(36) % 6, "Q1": np.arange(36) // 6}).ok.all()
    with pytest.raises(KeyError, match="mine"):
        query.evaluate(dict.fromkeys(network.variables[1:], 0))


def test_the_model_is_asked_once_about_a_completion_that_a_batch_repeats():
    tables = []

    def model(table):
        tables.append(table)
        return table.sum(axis=1) > 20

    query = ts.compile(
        items(8),
        decision=ts.predictor(model, np.zeros((1, 8), int), columns=[f"Q{n}" for n in range(8)]),
        method="sampled",
    )
    tables.clear()
    assert query.evaluate(dict.fromkeys(["Q0", "Q1", "Q2", "Q3", "Q4", "Q5"], 3)).draws[0] > 1000
    assert max(map(len, tables)) <= 6 * 6


def test_next_spares_the_model_a_row_that_will_not_stop_and_still_stops_the_others():
    known = [f"K{n}" for n in range(8)]  # They only make the rows, and so their draws, differ.
    nodes = dict.fromkeys(["X", *known], (["low", "high"], [], [0.5, 0.5]))
    network = ts.Network.from_tables(nodes).with_bins({"X": [0, 500, 1000]})
    background = pd.DataFrame({"X": range(1000)} | dict.fromkeys(known, "low"))
    rows = pd.DataFrame(itertools.product(["low", "high"], repeat=8), columns=known)

    def asked_and_stable(call, sdp):
        asked = []

        def model(table):
            asked.append(len(table))
            return table["X"] < 1000 * sdp

        found = call(ts.compile(network, decision=ts.predictor(model, background), min_sdp=0.95), rows)
        return sum(asked), found.stable.mean()

    asked, stopped = asked_and_stable(ts.Query.next, 0.93)
    assert stopped == 0 and asked < 0.75 * asked_and_stable(ts.Query.evaluate, 0.93)[0]
    assert asked_and_stable(ts.Query.next, 0.97)[1] > 0.97


@pytest.mark.parametrize("form", ["pandas", "categories", "polars", "arrow", "array"])
def test_a_deployed_model_on_a_real_table(data, form):
    table = tables.load(data, "heart").dropna()
    features, texts = (
        table.drop(columns="label"),
        list(table.drop(columns="label").select_dtypes(exclude="number")),
    )
    columns = make_column_transformer((OneHotEncoder(), texts), remainder=StandardScaler())
    model = make_pipeline(columns, LogisticRegression())
    if form == "array":
        features, model = features.drop(columns=texts), DecisionTreeClassifier(random_state=0)
    background = {
        "categories": lambda: features.astype(dict.fromkeys(texts, "category")),
        "polars": lambda: pl.from_pandas(features),
        "arrow": lambda: pa.Table.from_pandas(features, preserve_index=False),
        "array": features.to_numpy,
    }.get(form, lambda: features)()
    model.fit(features if form == "arrow" else background, table.label)
    rule = ts.predictor(
        (lambda rows: model.predict(rows.to_pandas())) if form == "arrow" else model,
        background,
        columns=list(features) if form == "array" else None,
    )
    query, own = (
        ts.compile(ts.learn(features), decision=rule, min_sdp=0.95),
        model.predict(features if form == "arrow" else background),
    )
    assert (query.evaluate(features).action == own).all()
    result = query.evaluate(features.mask(np.random.default_rng(0).random(features.shape) < 0.4))
    assert result.stable.sum() > 10 and (result.action != own)[result.stable].mean() <= 0.05


def test_a_regression_is_no_rule(data):
    table = tables.load(data, "heart")[["age", "chol"]]
    with pytest.raises(ts.QueryError, match="no label"):
        ts.compile(
            ts.learn(table), decision=ts.predictor(LinearRegression().fit(table, table.age / 7), table)
        )
