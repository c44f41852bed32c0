"""Planning depends on the question, the rows and the limits alone; and the limits hold for a whole row."""

import numpy as np
import pytest

import tensorsdp as ts
from tensorsdp.contraction.planning import search
from tensorsdp.methods.cache import PlanCache
from tests.memory import peak_bytes
from tests.test_large import D, naive
from tests.test_query import batch

POS_NEG = ["pos", "neg"]


@pytest.fixture(scope="module")
def wide_parents():
    """Inference fits in 32 MiB in plain arithmetic, but not in extended. Z is never "off"."""
    states, random = list(map(str, range(400))), np.random.default_rng(0)
    return ts.Network.from_tables(
        {
            "A": (states, [], random.dirichlet(np.ones(400))),
            "B": (states, ["A"], random.dirichlet(np.ones(400), 400)),
            "D": (POS_NEG, ["A", "B"], random.dirichlet([1, 1], (400, 400))),
            "Z": (["on", "off"], [], [1, 0]),
        }
    )


@pytest.mark.parametrize("copies", [23, 24, 5000])
def test_readings_that_nobody_asked_for_are_not_solved(wide_parents, copies):
    result = ts.compile(wide_parents, **D, hidden=[], memory_limit="32MiB").evaluate([{"Z": "on"}] * copies)
    assert result.probability == pytest.approx([wide_parents.posterior("D")["pos"]] * copies, abs=1e-12)


@pytest.mark.parametrize("tiny", [0, 1e-300], ids=["nothing can underflow", "something can"])
@pytest.mark.parametrize("method", ["auto", "exact", "dense", "sampled"])
def test_an_impossible_row_does_not_need_extended_arithmetic(wide_parents, method, tiny):
    tables = wide_parents.to_tables() | {"Y": (["on", "off"], [], [1, tiny])}
    query = ts.compile(ts.Network.from_tables(tables), **D, hidden=[], memory_limit="32MiB", method=method)
    with pytest.warns(ts.RowWarning, match="1 impossible"):
        result = query.evaluate([{"Z": "on", "Y": "on"}, {"Z": "off", "Y": "on"}])
    assert result.status.tolist() == ["ok", "impossible"]


def test_an_impossible_row_is_not_refused_for_its_size():
    tables = ts.examples.naive_bayes(80).to_tables() | {"Z": (["on", "off"], [], [1, 0])}
    tests = [f"F{n + 1}" for n in range(80)]
    query = ts.compile(ts.Network.from_tables(tables), **D, hidden=tests, method="exact")
    with pytest.warns(ts.RowWarning):
        assert query.evaluate([dict.fromkeys(tests, "pos"), {"Z": "off"}]).ok.tolist() == [True, False]
    with pytest.raises(ts.TooLargeError):
        query.evaluate({"Z": "on"})


def test_explain_does_not_depend_on_earlier_calls():
    query, codes = batch(60_000)
    first = query.explain()
    assert all(query.explain() == first for _ in range(25))
    for some in (codes, *[codes[:1]] * 25):
        query.evaluate_codes(some)
    assert query.explain() == first


def test_rows_in_one_call_are_searched_for_no_harder_than_one_by_one(monkeypatch):
    random, names = np.random.default_rng(0), [f"F{n}" for n in range(30)]
    tables = {name: (list("abcd"), ["D"], random.dirichlet([8] * 4, 2)) for name in names}
    network = ts.Network.from_tables({"D": (POS_NEG, [], [0.5, 0.5]), **tables})
    codes = random.integers(0, 4, (10, 30))
    for row in codes:
        row[random.permutation(30)[:15]] = -1
    efforts, search_graph = [], search.search_graph
    monkeypatch.setattr(search, "search_graph", lambda *a: (efforts.append(a[2]), search_graph(*a))[1])
    query = ts.compile(network, **D, hidden=names, observed=names, variance=False)
    assert (query.evaluate_codes(codes).guarantee == "exact").all()
    assert efforts and search.THOROUGH not in efforts and efforts.count(search.TUNED) <= 2


def test_the_cache_is_bounded_by_bytes_and_keeps_what_is_in_use():
    cache, made = PlanCache(1e6), []
    for n in range(100):
        cache.get("in use", lambda: made.append("once"))
        cache.get(n, lambda: np.zeros(10_000))
        assert cache.nbytes <= 1e6
    assert made == ["once"] and cache.get(99, lambda: None) is not None and cache.get(0, lambda: None) is None


def test_kept_plans_stay_within_the_memory_limit():
    """Each set of columns has its own copy of a 4 MB table."""
    random, states = np.random.default_rng(0), list(map(str, range(500)))
    tables = {
        "A": (states, [], np.full(500, 1 / 500)),
        "S": (states, ["A"], random.dirichlet(np.ones(500), 500)),
        "D": (POS_NEG, ["A"], random.dirichlet([1, 1], 500)),
    } | {f"Z{n}": (POS_NEG, [], [0.5, 0.5]) for n in range(60)}
    query = ts.compile(ts.Network.from_tables(tables), **D, hidden=["A"], memory_limit="64MiB")
    rows = [[{"S": "1", f"Z{n}": "pos"}, {}] for n in range(60)]
    results, peak = peak_bytes(lambda: [query.evaluate(each).sdp[0] for each in rows])
    assert np.ptp(results) < 1e-12 and peak < 64 * 2**20


def test_max_work_holds_for_all_candidates_of_a_row_together(monkeypatch):
    monkeypatch.setattr("tensorsdp.methods.exact_row.plan.ExactRowPlan.answer", lambda *_: 1 / 0)
    costs, exact = {f"F{n + 1}": 1 for n in range(20)}, naive(40, method="exact", max_work=1e10)
    with pytest.raises(
        ts.TooLargeError, match=r"the 211 affordable sets needs \d.\de1\d operations.*the budget"
    ):
        exact.select_observations({}, costs, 2)
    with pytest.raises(ts.TooLargeError, match=r"these candidates needs \d.\de1\d operations"):
        exact.expected_sdp({}, costs)
    monkeypatch.undo()
    assert 0.5 < exact.expected_sdp({}, ["F1"])[0, 0] < 1  # One alone is within the limit.


def sensor_network(configurations, readings):
    random, states = np.random.default_rng(0), list(map(str, range(configurations)))
    tables = {
        "D": (POS_NEG, [], [0.4, 0.6]),
        "X": (states, ["D"], random.dirichlet(np.ones(configurations), 2)),
    }
    confusion = random.dirichlet(np.ones(readings), configurations)
    names = list(map(str, range(readings)))
    return ts.Network.from_tables(tables).with_sensor("S", "X", confusion=confusion, states=names)


def test_the_health_of_a_sensor_with_many_mechanisms_takes_little_memory():
    query = ts.compile(sensor_network(16, 2), **D, sensors=["S"], health="independent", memory_limit="256MiB")
    health, peak = peak_bytes(lambda: query.sensor_health({"S": ["0", "1"] * 5000}))
    table = query.mechanisms({"S": "1"}, top=2**16)
    assert health.truthful[-1, 0] == pytest.approx(table.posterior[table.scenarios[:, 0] == "truthful"][0])
    assert peak < 30e6 and len(query.sensor_health({"S": "0"}).posterior("S")) > 65_000
    with pytest.raises(ts.TooLargeError, match="65,535 mechanisms of 'S' in 10,000 rows"):
        health.posterior("S")


def test_a_sensor_with_many_states_costs_nothing_to_compile():
    query, peak = peak_bytes(
        lambda: ts.compile(sensor_network(16, 400), **D, sensors=["S"], health="independent")
    )
    assert peak < 2e6 and 0 <= query.sensor_health({"S": "7"}).truthful[0, 0] <= 1
    with pytest.raises(ts.TooLargeError, match="memory_limit"):
        query.evaluate({"S": "7"})


@pytest.mark.parametrize("rare", [1e-130, 1e-190])
@pytest.mark.parametrize("irrelevant", [1, 1e-60, 1e-200, 1e-290])
def test_an_irrelevant_reading_changes_no_small_probability(rare, irrelevant):
    network = ts.Network.from_tables(
        {
            "H": (["usual", "rare"], [], [1, rare]),
            "D": (POS_NEG, ["H"], [[0, 1], [1, 0]]),
            "S": (POS_NEG, ["H"], [[0.5, 0.5], [0.9, 0.1]]),
            "Z": (["seen", "other"], [], [irrelevant, 1 - irrelevant]),
        }
    )
    query, close = ts.compile(network, **D, hidden=["H"]), {"rel": 1e-12, "abs": 0}
    table = query.mechanisms({"Z": "seen"})
    assert table.posterior == pytest.approx([1, rare], **close) and table.probability.tolist() == [0, 1]
    assert query.mechanisms({"Z": "seen"}, flipping=True).posterior == pytest.approx([rare], **close)
    for method in ("auto", "dense", "enumerate"):
        result = ts.compile(network, **D, hidden=["H"], method=method).evaluate({"Z": "seen"})
        assert result.probability == pytest.approx([rare], **close)
    health = ts.compile(network, **D, sensors=["S"], health="independent").sensor_health(
        {"S": "pos", "Z": "seen"}
    )
    assert health.truthful[0] == pytest.approx([0.9 * rare], **close)


@pytest.mark.parametrize(
    "name", ["class", "row", "state", "action", "probability", "log_evidence", "graph", "sdp", "posterior"]
)
def test_a_variable_may_have_any_name_that_the_engine_uses(name):
    def answers(x):
        tables = {
            x if key == "X2" else key: (states, [x if each == "X2" else each for each in parents], table)
            for key, (states, parents, table) in ts.examples.figure1().to_tables().items()
        }
        query, reading = (
            ts.compile(ts.Network.from_tables(tables), **D, hidden=[x], sensors=["S2"], health="independent"),
            {"S2": "pos"},
        )
        table = query.mechanisms(reading)
        assert query.explain().cells == 6
        assert len(table.to_dict()) == 5 and table.to_dict()["probability"] is table.probability
        return [
            *query.joint(reading).total.ravel(),
            *table.posterior,
            *query.evaluate([reading, {x: "pos"}]).sdp,
            *query.expected_sdp(reading, [x])[0],
            query.select_observations(reading, {x: 1}, 1).expected_sdp,
            *query.sensor_health({x: "neg", **reading}).truthful[0],
        ]

    assert answers(name) == pytest.approx(answers("X2"), abs=1e-14)
