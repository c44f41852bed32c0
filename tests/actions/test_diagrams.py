"""Influence diagrams: public files against pyAgrum and against brute force, and what is refused."""

import itertools

import numpy as np
import pyagrum as gum
import pytest

import tensorsdp as ts

FILES = {  # The decision, the hidden variables, and a reading that gives the other decisions.
    "wild/net/hugin_oil.net": ("Drill", ["Seismic"], {"Test": "Test"}),
    "wild/net/hugin_mildew1.net": ("A", ["OQ", "OM"], {}),
    "wild/net/hugin_car_buyer.net": ("D3", ["C5", "C6"], {"D1": "transmission", "D2": "differential"}),
    "wild/net/hugin_decision_OilWildcatter.net": ("Drill", ["Seismic"], {"Test": "yes"}),
    "wild/xdsl/smile_tutorial4.xdsl": ("Invest", ["Forecast"], {}),
    "wild/xdsl/makebelieve_Bunces_Farm.xdsl": ("Spray", ["Drought_2", "Drought"], {"Irrigate": "No"}),
    "wild/dne/rnetica_CostOfTesting.dne": ("Instruction", ["Screening"], {"Test": "Yes"}),
    "wild/xmlbif/agrum_OilWildcatter.xml": ("Drilling", ["TestResult"], {"Testing": "Yes"}),
    "made/pyagrum_decision.bifxml": ("Take", ["F"], {}),
}

GENIE = """<smile version="1.0" id="n"><nodes>
<cpt id="W"><state id="sun"/><state id="rain"/><probabilities>0.7 0.3</probabilities></cpt>
<decision id="Take"><state id="yes"/><state id="no"/></decision>
<utility id="Dry"><parents>W Take</parents><utilities>0 0 0 -10</utilities></utility>
<utility id="Burden"><parents>Take</parents><utilities>-1 0</utilities></utility>
<mau id="Total"><parents>Dry Burden</parents><weights>0.5 2</weights></mau>
</nodes></smile>"""


@pytest.fixture
def oil(data):
    return ts.read_model(data / "networks/wild/net/hugin_oil.net")


def ask(model, **options):
    return ts.compile(model.network, decision=model.best_action("Drill"), **{"hidden": ["Seismic"]} | options)


def utility_by_pyagrum(model, chosen):
    """The expected utility of some decisions and readings, from an influence diagram that is built in code."""
    network, diagram, utilities = model.network, gum.InfluenceDiagram(), model.utilities
    for name in network.variables:
        variable = gum.LabelizedVariable(name, name, list(network.states(name)))
        (diagram.addDecisionNode if name in model.decisions else diagram.addChanceNode)(variable)
    for name, (parents, table) in utilities.items():
        diagram.addUtilityNode(gum.LabelizedVariable(name, name, 1))
        for parent in reversed(parents):
            diagram.addArc(parent, name)
        diagram.utility(name).fillWith(table.ravel().tolist())
    for name in set(network.variables) - set(model.decisions):
        for parent in reversed(network.parents(name)):
            diagram.addArc(parent, name)
        diagram.cpt(name).fillWith(network.table(name).ravel().tolist())
    for earlier, later in itertools.pairwise(model.decisions):
        diagram.addArc(earlier, later)
    engine = gum.ShaferShenoyLIMIDInference(diagram)
    engine.setEvidence(chosen)
    engine.makeInference()
    return engine.MEU()["mean"]


@pytest.mark.parametrize("path", FILES)
def test_public_diagrams_agree_with_pyagrum_and_brute_force(data, path):
    model, (name, hidden, reading) = ts.read_model(data / "networks" / path), FILES[path]
    network, actions = model.network, model.network.states(name)

    def utilities(known):
        return np.array([utility_by_pyagrum(model, known | {name: action}) for action in actions])

    result = ts.compile(network, decision=model.best_action(name), hidden=hidden).evaluate(reading)
    now, sdp, knowing = utilities(reading), 0, 0
    assert result.action[0] == actions[now.argmax()] and result.expected_utility[0] == pytest.approx(
        now.max()
    )
    for states in itertools.product(*map(network.states, hidden)):
        known, mass = dict(reading), 1
        for variable, state in zip(hidden, states, strict=True):
            mass, known[variable] = mass and mass * network.posterior(variable, known)[state], state
        if mass:
            then = utilities(known)
            sdp, knowing = sdp + mass * (then.round(9).argmax() == now.argmax()), knowing + mass * then.max()
    assert [result.sdp[0], result.regret[0]] == pytest.approx([sdp, knowing - now.max()], abs=1e-9)


@pytest.mark.parametrize("method", ["exact", "dense", "enumerate"])
def test_the_oil_wildcatter(oil, method):
    result = ask(oil, method=method).evaluate([{"Test": "Test"}, {"Test": "No test"}])
    assert oil.decisions == ("Drill", "Test") and result.action.tolist() == ["Drill", "Drill"]
    assert result.expected_utility == pytest.approx([10, 20])
    assert result.sdp == pytest.approx([0.59, 1]) and result.regret == pytest.approx([12.5, 0])


def test_the_value_of_a_test_and_the_posteriors(oil):
    query = ask(oil, hidden=["Seismic", "O"])
    assert query.rank_observations({"Test": "Test"}).value[0] == pytest.approx([12.5, 35])
    assert query.posteriors({"Test": "Test"})["O"][0] == pytest.approx([0.5, 0.3, 0.2])


def test_every_other_decision_must_be_read(oil):
    with pytest.raises(ts.ReadingError, match="row 2 does not give the decision 'Test'"):
        ask(oil).evaluate([{"Test": "Test"}, {"Seismic": "cl"}])
    with pytest.warns(ts.RowWarning):
        marked = ask(oil).evaluate([{"Test": "Test"}, {"Seismic": "cl"}], errors="mark")
    assert marked.status.tolist() == ["ok", "invalid"]
    with pytest.raises(ts.QueryError, match="'Test' is another decision"):
        ask(oil, hidden=["Test"])


def test_a_decision_that_a_later_one_depends_on_is_refused(oil):
    with pytest.raises(ts.QueryError, match="'Test' depends on how the later 'Drill' is made"):
        oil.best_action("Test")
    with pytest.raises(ts.QueryError, match="did you mean 'Drill'"):
        oil.best_action("drill")


def test_what_the_action_changes_is_neither_read_nor_hidden(data):
    model = ts.read_model(data / "networks/wild/net/hugin_mildew1.net")
    rule, why = model.best_action("A"), "'H' depends on the action 'A'"
    for keywords in ({"hidden": ["H"]}, {"sensors": ["H"]}, {"hidden": [], "observed": ["H"]}):
        with pytest.raises(ts.QueryError, match=why):
            ts.compile(model.network, decision=rule, **keywords)
    query = ts.compile(model.network, decision=rule, hidden=[])
    for call in (lambda: query.evaluate({"H": "r"}), lambda: query.evaluate({}, likelihoods={"H": [1] * 7})):
        with pytest.raises(ts.ReadingError, match=why):
            call()


def test_read_network_points_to_read_model(data):
    for path in FILES:
        with pytest.raises(ts.NetworkError, match="read_model"):
            ts.read_network(data / "networks" / path)


def test_genie_weights_its_utilities(tmp_path):
    (path := tmp_path / "umbrella.xdsl").write_text(GENIE)
    model = ts.read_model(path)
    result = ts.compile(model.network, decision=model.best_action("Take"), hidden=["W"]).evaluate({})
    assert result.action[0] == "no"
    assert [*result.expected_utility, *result.sdp, *result.regret] == pytest.approx([-1.5, 0.7, 0.9])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0 0 0 -10", "0 0 0", "line 4"),
        ("0 0 0 -10", "0 0 0 1e999", "line 4"),
        ("0.5 2", "0.5", "one weight for each"),
        ("Dry Burden", "Dry W", "'W', which is no utility"),
        ("Dry Burden", "Dry Total", "sum of itself"),
        ("<weights>0.5 2</weights>", "<expression>Dry*Burden</expression>", "line 6"),
    ],
)
def test_a_faulty_diagram_is_refused(tmp_path, old, new, message):
    (path := tmp_path / "umbrella.xdsl").write_text(GENIE.replace(old, new))
    with pytest.raises(ts.NetworkError, match=message):
        ts.read_model(path)
