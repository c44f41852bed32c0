"""Bands and utilities: the right numbers by every method, and clear refusals."""

import pickle

import numpy as np
import pytest

import tensorsdp as ts
from tensorsdp import plot
from tensorsdp.integrations.sklearn import SDPTransformer
from tests.actions.cases import BANDS, UTILITIES, check, figure1, solved
from tests.oracle import add, assert_agrees
from tests.routes import ROUTES, forced, with_effort
from tests.seeds import SEEDS, seeds
from tests.sweep import load

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning", "ignore::tensorsdp.IntervalWarning")

READING = {"S2": "pos"}


def test_the_worked_example_of_bands():
    result = figure1(ts.bands(("D", "pos"), BANDS)).evaluate(READING)
    assert result.action.tolist() == ["test"] and result.sdp == pytest.approx([0.18])
    assert result.probability == pytest.approx([0.756]) and "decision" not in result.to_dict()
    assert np.isnan([result.variance, result.chebyshev_bound]).all() and not hasattr(result, "regret")


def test_the_worked_example_of_utilities():
    query = figure1(ts.best_action("D", UTILITIES))
    result = pickle.loads(pickle.dumps(query)).evaluate(READING)
    assert result.action.tolist() == ["treat"] and np.isnan([result.probability, result.variance]).all()
    assert [*result.expected_utility, *result.sdp, *result.regret] == pytest.approx([5.608, 0.738, 0.71])
    ranking = query.rank_observations(READING)
    assert ranking.value[0] == pytest.approx([0.692, 0.548]) and ranking.best[0] == "S1"
    assert result.to_arrow().column_names[0] == "action"


@pytest.mark.parametrize("method", ["auto", "exact", "dense", "enumerate"])
def test_every_exact_method_agrees_with_fractions(method):
    for seed in SEEDS:
        check(seed, method=method)


def test_each_row_alone_agrees_with_fractions():
    for seed in SEEDS:
        case, answers = solved(seed)
        for row, expected in enumerate(answers):
            assert_agrees(case.compile().evaluate(case.readings[row], **case.soft([row])), 0, expected)


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_agrees_with_fractions(route):
    with forced(route):
        for seed in seeds(10 if "thorough" in route else 25, route):
            check(seed, method="exact")


@pytest.mark.parametrize(
    "options", [{"method": "sampled", "tolerance": 0.03}, {"min_sdp": 0.9}], ids=["sampled", "verdict"]
)
def test_intervals_hold_the_sdp(options, monkeypatch):
    with_effort(monkeypatch, route="drawn")
    for seed in SEEDS:
        result, answers = check(seed, ("sdp", "regret"), confidence=1 - 1e-9, **options)
        for row in np.flatnonzero(result.ok):
            assert result.sdp_lower[row] - 1e-12 <= answers[row]["sdp"] <= result.sdp_upper[row] + 1e-12
            if "regret" in answers[row]:
                close = 1e-10 if result.guarantee[row] == "exact" else 0.1 if "method" in options else 0.6
                assert result.regret[row] == pytest.approx(float(answers[row]["regret"]), abs=close), seed


def test_the_value_of_each_observation_agrees_with_fractions():
    checked = 0
    for seed in SEEDS[::2]:
        case, answers = solved(seed)
        ranking = case.compile().rank_observations(case.readings, case.hidden, **case.soft())
        for row, at in np.argwhere(~np.isnan(ranking.value)):
            (variables, scenarios), name = case.scenarios(row), case.hidden[at]
            outcomes = {}
            for h, masses in scenarios.items():
                outcomes.setdefault(h[variables.index(name)], []).append(masses)
            knowing = sum(max(case.scores(add(each))) for each in outcomes.values())
            value = knowing / sum(add(scenarios.values())) - answers[row]["expected_utility"]
            assert ranking.value[row, at] == pytest.approx(float(value), abs=1e-10)
            assert ranking.expected_sdp[row, at] == pytest.approx(float(case.expected_sdp(row, [name])))
            checked += value > 0
    assert checked > 5


@pytest.mark.parametrize(("scale", "shift"), [(1, 1e9), (1, -1e15), (1e-200, 0), (1e200, 0)])
def test_a_change_of_units_changes_no_action(scale, shift):
    readings = [{}, READING, {"S2": "neg"}, {"S1": "neg", "S2": "pos"}, {"S1": "neg", "S2": "neg"}]
    moved = {action: {s: u * scale + shift for s, u in row.items()} for action, row in UTILITIES.items()}
    plain, other = (figure1(ts.best_action("D", each)).evaluate(readings) for each in (UTILITIES, moved))
    assert other.action.tolist() == plain.action.tolist() and len(set(plain.action)) > 1
    assert other.sdp == pytest.approx(plain.sdp) and other.regret / scale == pytest.approx(plain.regret)


def test_a_dreadful_action_hides_no_difference_above_the_tie_rule():
    result = figure1(ts.best_action("D", {"ruin": {"pos": -1e9, "neg": -1e9}} | UTILITIES)).evaluate(READING)
    assert result.action[0] == "treat"
    assert [*result.expected_utility, *result.sdp, *result.regret] == pytest.approx([5.608, 0.738, 0.71])


def test_the_first_of_tied_actions_is_chosen():
    even = {"wait": {"pos": 0.3, "neg": 0.3}, "bet": {"pos": 0.2 + 0.4, "neg": 0}}
    for order in (list(even), list(even)[::-1]):
        query = figure1(ts.best_action("D", {action: even[action] for action in order}))
        assert query.evaluate({}).action[0] == order[0]


def test_utilities_of_several_variables():
    table = np.array([[[3, -1], [0, -2]], [[1, 2], [1.5, 2]]])
    query = figure1(ts.best_action(["D", "X1"], {"go": table[0], "stay": table[1]}), hidden=["S1"])
    network = ts.examples.figure1()

    def utilities(reading):
        d = network.posterior("D", reading)
        joint = [[p * q for q in network.posterior("X1", reading | {"D": s}).values()] for s, p in d.items()]
        return (table * joint).sum(axis=(1, 2))

    result, chances = query.evaluate(READING), network.posterior("S1", READING)
    assert result.expected_utility[0] == pytest.approx(utilities(READING).max())
    knowing = sum(p * utilities(READING | {"S1": s}).max() for s, p in chances.items())
    assert result.regret[0] == pytest.approx(knowing - utilities(READING).max()) and result.regret[0] > 0


def test_the_analysis_calls_and_the_pictures():
    from matplotlib.figure import Figure

    query = figure1(ts.best_action("D", UTILITIES))
    table = query.mechanisms(READING)
    assert table.posterior[table.action == "treat"].sum() == pytest.approx(0.738)
    assert table.posterior @ table.expected_utility == pytest.approx(5.608)
    assert query.influence(READING).decision.tolist() == [["test"]]
    bars = plot.actions(query, READING, ax=Figure().subplots()).patches
    assert bars[0].get_width() == pytest.approx(0.738)
    assert sum(bar.get_width() for bar in bars) == pytest.approx(1)
    ax = plot.fragile_rows(query.evaluate(READING), ax=Figure().subplots())
    assert ax.collections[0].get_offsets()[0].tolist() == pytest.approx([5.608, 0.738])
    for call in (lambda: query.sdp_curve(READING, [0.5]), lambda: plot.distribution(query, READING)):
        with pytest.raises(ts.QueryError, match="needs a threshold"):
            call()


def test_the_transformer():
    fields = ["action", "regret"]
    step = SDPTransformer(
        ts.examples.figure1(), decision=ts.best_action("D", UTILITIES), hidden=["S1", "X2"], fields=fields
    )
    from sklearn.base import clone

    assert clone(step).fit_transform([READING]).tolist() == [["treat", pytest.approx(0.71)]]


def test_a_replay_by_value_on_hepar2_keeps_its_promise(data):
    network = load(data, "hepar2")
    parents = {parent for name in network.variables for parent in network.parents(name)}
    tests = [name for name in network.variables if name not in parents]
    utilities = {
        action: dict(zip(network.states("PBC"), row.values(), strict=True))
        for action, row in UTILITIES.items()
    }
    query = ts.compile(
        network, decision=ts.best_action("PBC", utilities), hidden=tests, observed=tests, min_sdp=0.9
    )
    replay = query.replay(network.sample(150))
    assert replay.stable.all() and replay.agrees.mean() > 0.87 and replay.cost.mean() < len(tests) / 2


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ts.bands(("D", "pos"), {"a": 0, "b": 0.2, "c": 0.2}), "'b' and 'c' both start at 0.2"),
        (lambda: ts.bands(("D", "pos"), {"a": 0.1, "b": 0.2}), "lowest bound is 0.1, but must be 0"),
        (lambda: ts.bands(("D", "pos"), {"a": 0, "b": 1.5}), "bound of 'b' is 1.5"),
        (lambda: ts.bands(("D", "pos"), {"a": 0, "b": np.nan}), "bound of 'b' is nan"),
        (lambda: ts.bands(("D", "yes"), BANDS), "'yes' is not a state of 'D'"),
        (lambda: ts.bands("D", BANDS), "must be .variable, state."),
        (lambda: ts.bands(("D", "pos"), {}), "at least one action"),
        (lambda: ts.best_action("D", {"a": {"pos": 1}}), "'a' have none for 'neg'"),
        (lambda: ts.best_action("D", {"a": {"pos": 1, "neg": 0, "odd": 2}}), "'odd' is not a state"),
        (lambda: ts.best_action("D", {"a": {"pos": np.inf, "neg": 0}}), "'pos' is inf, but must be a finite"),
        (lambda: ts.best_action("D", {"a": {"pos": 1, "neg": None}}), "'neg' is None, but must be a finite"),
        (lambda: ts.best_action("D", {"a": {"pos": 1e308, "neg": -1e308}}), "too far apart"),
        (lambda: ts.best_action(["D", "X1"], {"a": [1, 2]}), r"an array of shape \(2, 2\)"),
        (lambda: ts.best_action("D", {1: [1, 2]}), "the action 1 must be a name"),
        (lambda: ts.best_action("S1", UTILITIES), "'S1' is the decision variable"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(ts.QueryError, match=message):
        figure1(make())


def test_a_rule_takes_no_threshold():
    with pytest.raises(ts.QueryError, match="takes no threshold"):
        figure1(ts.bands(("D", "pos"), BANDS), threshold=0.5)


@pytest.mark.parametrize("method", ["exact", "dense", "enumerate"])
def test_a_finding_on_a_variable_of_the_utilities(method):
    lit = [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]
    network = ts.Network.from_tables(
        {
            "Fuse": (["ok", "bad"], [], [0.6, 0.4]),
            "Bulb": (["ok", "bad"], [], [0.8, 0.2]),
            "Light": (["on", "off"], ["Fuse", "Bulb"], lit),
        }
    )
    rule = ts.best_action(["Fuse", "Bulb"], {"fuse": [[0, 0], [1, 1]], "bulb": [[0, 1], [0, 1]]})

    def ask(reading, **keywords):
        return ts.compile(network, decision=rule, method=method, **{"hidden": []} | keywords).evaluate(
            reading
        )

    reading = {"Light": "off", "Fuse": "ok"}
    with pytest.raises(ts.ReadingError, match=r"'Fuse', on which the utilities depend.*observed.*ignore"):
        ask(reading)
    assert (
        ask(reading, ignore=["Fuse"]).action == "fuse"
        and ask(reading, observed=list(reading)).action == "bulb"
    )
    result = ask([reading, {"Light": "off"}], observed=list(reading), hidden=["Fuse"])
    assert result.action.tolist() == ["bulb", "fuse"] and result.sdp == pytest.approx([1, 0.4 / 0.52])
