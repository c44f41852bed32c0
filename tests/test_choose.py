"""`choose` takes the cheapest route, and every route gives the same answers. `benchmarks/routes.py` times them."""

import math

import numpy as np
import pytest

import tensorsdp as ts
from benchmarks.cohorts import DECISIONS, leaves
from benchmarks.workloads import draw
from tensorsdp.errors import TooLargeError
from tensorsdp.methods import choose, engine
from tensorsdp.methods.combined import Refusal
from tensorsdp.methods.protocols import Choice
from tensorsdp.methods.routes.quotes import Quote, cheapest
from tests.oracle import assert_agrees, random_case
from tests.routes import with_effort
from tests.seeds import seeds
from tests.test_reach import classifier

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning", "ignore::tensorsdp.IntervalWarning")

NAN = math.nan


@pytest.fixture
def used(monkeypatch):
    """How many rows each route has served."""
    counts = {}

    def counting(*given):
        for choice in choose.choose(*given):
            counts[choice.route] = counts.get(choice.route, 0) + len(choice.rows)
            yield choice

    monkeypatch.setattr(engine, "choose", counting)
    return counts


def winners(refusing="", **quotes):
    def plans(name):
        return lambda rows: [Choice(rows, Refusal(None, TooLargeError(name)) if name in refusing else name)]

    found = [None] * 3
    offered = {name: Quote(making, np.array(each), plans(name)) for name, (making, each) in quotes.items()}
    for rows, plan, *_ in cheapest(offered, 3, np.arange(3)):
        for row in rows:
            found[row] = f"refused by {plan.error}" if isinstance(plan, Refusal) else plan
    return found


def test_each_row_takes_its_lowest_price():
    assert winners(a=(0, [1, 5, NAN]), b=(0, [2, 4, NAN])) == ["a", "b", None]
    assert winners(a=(0, [1, NAN, math.inf]), b=(0, [1, math.inf, 9])) == ["a", "b", "b"]


def test_a_route_must_save_what_its_plan_costs_to_make():
    assert winners(a=(3, [1, 1, 9]), b=(0, [3, 3, 3])) == ["a", "a", "b"]
    assert winners(a=(5, [1, 1, 9]), b=(0, [3, 3, 3])) == ["b", "b", "b"]
    assert winners(a=(5, [1, 1, 1]), b=(0, [3, 3, NAN])) == ["a", "a", "a"]
    assert winners(a=(10, [1, 1, 1]), b=(20, [2, 2, 2])) == ["a", "a", "a"]


def test_refused_rows_go_to_their_next_route():
    assert winners("a", a=(0, [1, 1, 1]), b=(0, [2, math.inf, NAN])) == ["b", "b", "refused by a"]


@pytest.mark.parametrize("route", ["listed", "together", "sliced", "by_blanks", "alone"])
def test_each_exact_route_agrees_with_fractions(monkeypatch, used, route):
    with_effort(monkeypatch, route=route)
    for seed in seeds(25, route):
        case = random_case(
            seed, rows=1 if route == "alone" else 5, soft=seed % 3 == 0, most_probable=seed % 4 == 0
        )
        result = case.compile().evaluate(case.readings, **case.soft())
        for row in range(len(result)):
            assert_agrees(result, row, case.answer(row))
    assert used[route] > 0.8 * sum(used.values())


@pytest.mark.parametrize(
    ("hidden", "blank_share", "rows", "route"),
    [(15, 0.75, 400, "together"), (41, 0.1, 400, "listed"), (41, 0.9, 20, "drawn")],
)
def test_on_hepar2(data, used, hidden, blank_share, rows, route):
    network = ts.read_network(data / "networks/bnlearn/hepar2.bif.gz")
    tests = leaves(network)
    query = ts.compile(network, **DECISIONS["hepar2"], hidden=tests[:hidden], observed=tests)
    query.evaluate_codes(draw(network, tests, rows, blank_share, np.random.default_rng(0)))
    assert used[route] > 0.8 * rows


def test_a_classifier_with_many_gaps_takes_pools(used):
    network, names = classifier(30, 4)
    query = ts.compile(network, decision=("D", "pos"), threshold=0.5, hidden=names, observed=names)
    query.evaluate_codes(draw(network, names, 300, 0.2, np.random.default_rng(0)))
    assert max(used, key=used.get) == "pools"


@pytest.mark.parametrize(("items", "route"), [(2, "completions"), (11, "totals")])
def test_a_score_is_listed_only_while_that_is_cheaper(used, items, route):
    network = ts.examples.naive_bayes(24)
    names = list(network.variables[1:])
    rule = ts.score({name: {"pos": 1, "neg": 0} for name in names[:items]}, {"low": 0, "high": 2})
    codes = draw(network, names[items:], 2000, 0.2, np.random.default_rng(0))
    ts.compile(network, decision=rule, observed=names[items:]).evaluate_codes(codes)
    assert list(used) == [route]


def test_explain_shows_the_quotes():
    network, names = classifier(26, 2)
    found = ts.compile(network, decision=("D", "pos"), threshold=0.5, hidden=names, observed=names).explain()
    assert found.route in found.quotes and len(found.quotes) > 1
    assert all(name in str(found).split() for name in found.quotes)


@pytest.mark.parametrize("items", [3, 30])
def test_explain_prints_the_refusal_of_a_score_with_irrational_points(items):
    points = {f"F{n + 1}": {"pos": (n + 2) ** 0.5, "neg": 0} for n in range(items)}
    query = ts.compile(
        ts.examples.naive_bayes(items), decision=ts.score(points, {"a": 0, "b": items}), max_work=10
    )
    assert "none fits" in str(query.explain())


def test_rows_that_read_only_hidden_tests_share_one_table(data, used):
    network = ts.read_network(data / "networks/bnlearn/andes.bif.gz")
    tests = leaves(network)
    query = ts.compile(network, decision=("GOAL_98", "false"), threshold=0.7, hidden=tests, observed=tests)
    codes = draw(network, tests, 150, 0.7, np.random.default_rng(0))
    result = query.evaluate_codes(codes)
    assert used == {"sliced": 150}
    alone = query.replace(method="exact").evaluate_codes(codes[:1])
    np.testing.assert_allclose(
        [result.sdp[0], result.variance[0]], [alone.sdp[0], alone.variance[0]], rtol=1e-10
    )


def test_a_slice_that_underflows_is_done_again(monkeypatch, used):
    tables = {"D": (["a", "b"], [], [0.5, 0.5]), "X": (["x", "y"], ["D"], [[0.9, 0.1], [0.2, 0.8]])}
    tables |= {name: (["x", "y"], ["D"], [[1e-200, 1], [3e-200, 1]]) for name in "YZ"}
    query = ts.compile(ts.Network.from_tables(tables), decision=("D", "a"), threshold=0.3, hidden=list("XYZ"))
    rows = [{"Y": "x", "Z": "x"}, {"Y": "y"}]
    expected = query.replace(method="enumerate").evaluate(rows).sdp
    with_effort(monkeypatch, route="sliced")
    np.testing.assert_allclose(query.evaluate(rows).sdp, expected, rtol=1e-12)
    assert used["sliced"] == 2 and expected[0] < 0.9


@pytest.mark.parametrize("classes", [8, 19, 32])
def test_staged_look_ups_agree_with_the_dense_method(monkeypatch, classes):
    random = np.random.default_rng(classes)
    tests = [f"T{at}" for at in range(14)]
    tables = {"D": (list(map(str, range(classes))), [], random.dirichlet(np.ones(classes)))}
    tables |= {name: (list("abcde"), ["D"], random.dirichlet(np.ones(5), classes)) for name in tests}
    query = ts.compile(
        ts.Network.from_tables(tables), decision=ts.most_probable("D"), hidden=tests[:1], observed=tests
    )
    codes = random.integers(-1, 5, (37, len(tests)))
    expected = query.replace(method="dense").evaluate_codes(codes)
    with_effort(monkeypatch, compiled=True)
    result = query.evaluate_codes(codes)
    np.testing.assert_allclose(
        [result.sdp, result.log_evidence], [expected.sdp, expected.log_evidence], rtol=1e-12
    )
