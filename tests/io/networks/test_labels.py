"""The bins and the titles that vendors' files give."""

import numpy as np
import pyagrum
import pytest

import tensorsdp as ts

XDSL = """<smile><nodes>
<cpt id="Flu"><state id="yes"/><state id="no"/><probabilities>0.1 0.9</probabilities></cpt>
<cpt id="Cough"><state id="yes"/><state id="no"/><parents>Flu</parents>
<probabilities>0.8 0.2 0.3 0.7</probabilities></cpt>
<cpt id="Node1"><state id="yes" label="Over 39"/><state id="no" label="yes"/><parents>Flu</parents>
<probabilities>0.9 0.1 0.05 0.95</probabilities></cpt>
</nodes><extensions><genie><submodel id="s"><name>Signs</name><node id="Node1"><name>High fever</name></node></submodel>
<node id="Cough"><name>%s</name><font size="8"/></node></genie></extensions></smile>"""


def read(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    return ts.read_network(tmp_path / name)


def flu(tmp_path, cough="Coughing", **options):
    return ts.compile(
        read(tmp_path, "a.xdsl", XDSL % cough), decision=("Flu", "yes"), threshold=0.5, hidden=[], **options
    )


def shown(network, name):
    return " ".join(map(str, network.bins(name).values()))


@pytest.mark.parametrize("column", ["high FEVER", "High fever (°C)"])
def test_a_title_is_evidence_unless_titles_are_off(tmp_path, column):
    reading = {"Cough": "yes", column: "yes"}
    assert flu(tmp_path).evaluate(reading).probability[0] == pytest.approx(0.842, abs=1e-3)
    assert flu(tmp_path, titles=False).evaluate(reading).probability[0] == pytest.approx(0.229, abs=1e-3)
    assert flu(tmp_path, observed=["Node1"]).evaluate({column: ["yes"]}).probability == pytest.approx([2 / 3])


def test_an_id_wins_and_a_title_of_two_variables_is_an_error(tmp_path):
    assert flu(tmp_path, "Node1", titles=True).evaluate({"Node1": "yes"}).observed == ("Node1",)
    with pytest.raises(ts.ReadingError, match="could be any of 'Cough', 'Node1'"):
        flu(tmp_path, "High fever", titles=True).evaluate({"High fever": "yes"})


def test_a_cell_may_hold_the_title_of_a_state(tmp_path):
    assert flu(tmp_path).evaluate({"Node1": ["over 39", "yes"]}).probability == pytest.approx([2 / 3] * 2)
    with pytest.raises(ts.ReadingError, match=r"is the title of the state 'yes'.*titles are off"):
        flu(tmp_path, titles=False).evaluate({"Node1": "Over 39"})


def test_netica_levels_rise_or_fall_or_give_each_state_a_value(tmp_path):
    network = read(
        tmp_path,
        "a.dne",
        """bnet n {
        node A { discrete = FALSE; title = "Age"; levels = (INFINITY, 65, 65, 0); probs = (0.2, 0.1, 0.7); };
        node B { states = (Up, Down); statetitles = ("Going up", ); levels = (1, -1); probs = (0.5, 0.5); };
        node D { states = (y, n); parents = (B); probs = (0.9, 0.1, 0.2, 0.8); }; };""",
    )
    assert (shown(network, "A"), shown(network, "B")) == ("(65, inf] [65, 65] [0, 65)", "[1, 1] [-1, -1]")
    query = ts.compile(network, decision=("D", "y"), threshold=0.5, hidden=[], titles=True)
    assert query.evaluate({"Age": [3, 70], "B": ["Going up", -1]}).probability == pytest.approx([0.9, 0.2])


def test_numbers_that_cannot_be_bins_leave_the_network_readable(tmp_path):
    text = """node A { label = "a"; states = ("1" "2"); subtype = interval; state_values = (0 5 9); }
    potential (A) { data = (0.5 0.5); }"""
    with pytest.warns(
        ts.NetworkWarning, match="its numbers are left out: the state '2' is a number in the bin of '1'"
    ):
        assert read(tmp_path, "a.net", text).bins("A") is None


def test_from_pyagrum_agrees_with_pyagrum_on_every_edge():
    bn, ticks = pyagrum.BayesNet(), [0.1, 1 / 3, 7]
    for name, empirical in {"A": False, "E": True}.items():
        variable = pyagrum.DiscretizedVariable(name, name, ticks)
        variable.setEmpirical(empirical)
        bn.add(variable)
    bn.generateCPTs()
    network = ts.from_pyagrum(bn)
    for name, numbers in {"A": ticks, "E": [-5, *ticks, 99]}.items():
        for number in numbers:
            found = network.posterior(name, {name: number})
            assert np.argmax(list(found.values())) == bn.variable(name).index(repr(number))


@pytest.mark.parametrize(
    ("path", "name", "bins"),
    [
        ("faults/hugin-interval.net", "Level", "[0, 50) [50, 150) [150, 400]"),
        (
            "networks/wild/dne/pynetica_curvnet.dne",
            "phi",
            "[0, 18) [18, 36) [36, 54) [54, 72) [72, 90) [90, 180]",
        ),
        ("networks/made/pyagrum_intervals.bifxml", "Temp", "[0, 36.5) [36.5, 38) [38, 45]"),
    ],
)
def test_the_bins_of_real_files(data, path, name, bins):
    assert shown(ts.read_network(data / path), name) == bins


def test_numbers_on_real_networks(data):
    assert ts.read_network(data / "faults/hugin-interval.net").posterior("Growth", {"Level": 75.5})[
        "good"
    ] == pytest.approx(0.7)
    drone = ts.read_network(data / "networks/wild/xdsl/drone_net_dynamic.xdsl")
    assert drone.posterior("turbulence", {"turbulence": 0.3})["State3"] == 1
    plant = ts.read_network(data / "networks/wild/net/hugin_powerplant.net")
    (name,) = (name for name in plant.variables if "(-INF-2.42]" in plant.states(name))
    assert plant.posterior(name, {name: 2.42})["(-INF-2.42]"] == 1
