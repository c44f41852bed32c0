"""A part of a file that cannot be read stops only the questions that need it."""

import pytest

import tensorsdp as ts

NODES = """
<cpt id="D" {0}><state id="yes"/><state id="no"/><probabilities>0.2 0.8</probabilities></cpt>
<cpt id="S" {0}><state id="hi"/><state id="lo"/><parents>D</parents><probabilities>0.9 0.1 0.3 0.7</probabilities></cpt>
<decision id="Act" {0}><state id="go"/><state id="stay"/></decision>
<utility id="U" {0}><parents>D Act</parents><utilities>1 4 2 3</utilities></utility>
"""
ROOT = "node D { states = (yes, no); probs = (0.2, 0.8); };"


def model(tmp_path, ending, text):
    path = tmp_path / f"model.{ending}"
    path.write_text(f"<smile><nodes>{text}</nodes></smile>" if ending == "xdsl" else f"bnet N {{ {text} }};")
    return ts.read_model(path)


@pytest.mark.parametrize(
    ("ending", "text", "why"),
    [
        (
            "xdsl",
            NODES.format("") + '<maux id="V"><parents>U</parents><expression>U*U</expression></maux>',
            "formula",
        ),
        (
            "xdsl",
            NODES.format('dynamic="plate"')
            + '<mau id="V" dynamic="terminal"><parents>U</parents><weights>1</weights></mau>',
            "last slice",
        ),
        (
            "dne",
            ROOT + "node S { states = (hi, lo); parents = (D); probs = (0.9, 0.1, 0.3, 0.7); };"
            "node Act { kind = DECISION; states = (go, stay); };"
            'node V { kind = UTILITY; parents = (D, Act); equation = "V (D, Act) = 3"; };',
            "no table",
        ),
    ],
)
def test_a_utility_that_cannot_be_read_stops_only_the_best_action(tmp_path, ending, text, why):
    found = model(tmp_path, ending, text)
    assert found.network.posterior("D", {"S": "hi"})["yes"] == pytest.approx(3 / 7)
    with pytest.raises(ts.QueryError, match=rf"line \d+: the utility 'V'.*{why}"):
        found.best_action("Act")


@pytest.mark.parametrize("ending", ["dne", "xdsl"])
def test_a_level_that_is_given_three_times(tmp_path, ending):
    table = "0.1 0.2 0.1 0.1 0.5 0.4 0.3 0.05 0.15 0.1"
    texts = {
        "dne": ROOT + "node Rate { discrete = FALSE; levels = (10, 16, 20, 20, 20, 30); parents = (D); "
        f"probs = ({table.replace(' ', ', ')}); }};",
        "xdsl": NODES.format("")
        + '<cpt id="Rate"><intervals>10 16 20 20 20 30</intervals><parents>D</parents>'
        f"<probabilities>{table}</probabilities></cpt>",
    }
    ts.write_network(network := model(tmp_path, ending, texts[ending]).network, tmp_path / "again.bif")
    for each in (network, ts.read_network(tmp_path / "again.bif")):
        found = [each.posterior("D", {"Rate": rate})["yes"] for rate in (19.9, 20, 25)]
        assert found == pytest.approx([1 / 7, 1 / 3, 5 / 9])


@pytest.mark.parametrize("cell", ["1", 1, 1.0, "1.0", "1.00"])
def test_states_that_are_floats(cell):
    tables = {"D": (["yes", "no"], [], [0.2, 0.8]), "S": (["1.0", "2.0"], ["D"], [[0.9, 0.1], [0.3, 0.7]])}
    assert ts.Network.from_tables(tables).posterior("D", {"S": cell})["yes"] == pytest.approx(3 / 7)


def test_a_node_with_no_table_stops_the_questions_that_rest_on_it(tmp_path):
    text = ROOT + "node Test { states = (pos, neg); parents = (D); };"
    text += "node Copy { states = (pos, neg); parents = (Test); probs = (1, 0, 0, 1); };"
    ts.write_network(model(tmp_path, "dne", text).network, tmp_path / "again.bif")
    network, question = ts.read_network(tmp_path / "again.bif"), {"decision": ("D", "yes"), "threshold": 0.3}
    query = ts.compile(network, **question, hidden=[])
    assert query.evaluate({}).probability[0] == pytest.approx(0.2)
    for call in (
        lambda: ts.compile(network, **question, hidden=["Test"]),
        lambda: ts.compile(network, **question, sensors=["Copy"]),
        lambda: ts.compile(network, decision=ts.most_probable("Copy"), hidden=[]),
        lambda: query.evaluate({"Test": "pos"}),
        lambda: query.evaluate({"Copy": ["pos"]}),
        lambda: query.evaluate({}, likelihoods={"Copy": [1, 2]}),
        lambda: query.posteriors({}),
    ):
        with pytest.raises(ts.TensorSDPError, match="'Test' has no table"):
            call()
