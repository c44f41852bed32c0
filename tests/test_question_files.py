"""`save` and `read_question`."""

import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from sklearn.ensemble import RandomForestClassifier

import tensorsdp as ts
from tensorsdp.cli.app import app
from tensorsdp.cli.question import flags_of
from tensorsdp.questions import toml_file
from tests.observing import worlds
from tests.observing.worlds import COSTS, TESTS, cases, with_gaps

STORED = Path(__file__).parent / "stored_questions"
PAST = cases(1500, 0)
NEW = cases(200, 1)

IN_ANOTHER_PROCESS = """
import json, pathlib, sys
import tensorsdp as ts
from tests.observing import worlds
found = {}
for path in pathlib.Path(sys.argv[1]).glob("*.toml"):
    more = {"model": worlds.model, "background": worlds.background()} if path.stem == "predictor" else {}
    rule = ts.read_question(path, **more)
    taken, last = worlds.live_loop(rule, worlds.with_gaps(worlds.cases(200, 1), 0.2))
    found[path.stem] = [taken, last.sdp_lower.round(9).tolist(), bool(last.covered.all()), repr(rule.promise)]
print(json.dumps(found))
"""


@pytest.fixture
def saved(tmp_path):
    rule = worlds.query("threshold").calibrate(PAST, COSTS, miss=0.1).query
    rule.save(tmp_path / "rule.toml")
    return tmp_path / "rule.toml"


def same_results(one, other, readings):
    found = one.evaluate(readings).to_pandas(), other.evaluate(readings).to_pandas()
    pd.testing.assert_frame_equal(*found, check_exact=True)


def test_a_rule_takes_the_same_tests_in_another_process_under_every_decision(tmp_path):
    expected = {}
    for at, kind in enumerate(worlds.KINDS):
        keywords = {"miss": 0.2, "gaps": "unavailable", "groups": "site" if at % 2 else None}
        rule = worlds.query(kind).calibrate(with_gaps(PAST, 0.2), COSTS, **keywords).query
        rule.save(tmp_path / f"{kind}.toml")
        replay = rule.replay(with_gaps(NEW, 0.2))
        expected[kind] = [list(replay.taken), replay.sdp_lower.round(9).tolist(), True, repr(rule.promise)]
    command = [sys.executable, "-c", IN_ANOTHER_PROCESS, str(tmp_path)]
    found = subprocess.run(command, capture_output=True, check=True, cwd=Path(__file__).parents[1])
    assert json.loads(found.stdout) == json.loads(json.dumps(expected))


@pytest.mark.filterwarnings("ignore::tensorsdp.IntervalWarning")
@pytest.mark.parametrize(
    "keywords",
    [
        {"hidden": []},
        {"hidden": None, "sensors": ["T0", "T2"], "health": ts.stuck({"T0": 0.1, "T2": 0.3})},
        {"hidden": ["T1"], "sensors": ["T0"], "health": "no-lying", "variance": False, "min_sdp": 0.8},
        {
            "method": "sampled",
            "seed": 7,
            "tolerance": 0.05,
            "confidence": 0.5,
            "max_work": 1e9,
            "memory_limit": "1GB",
        },
        {
            "observed": ["T3", "T0"],
            "ignore": ["a,b*", "x=[y]\\"],
            "missing": [-999, "not, done"],
            "titles": False,
        },
        {"missing": {"T*": [7, "n.d."], "age": []}, "min_sdp": {True: 0.7, False: 0.99}},
        {"missing": [], "decision": ("D", ["0", "1"]), "threshold": 1 / 3},
    ],
)
def test_any_query_is_read_back_as_it_was(tmp_path, keywords):
    query = worlds.query("threshold").replace(**keywords)
    query.save(tmp_path / "q.toml")
    again = ts.read_question(tmp_path / "q.toml")
    assert again._spec.digest() == query._spec.digest() and again.promise is None
    same_results(query, again, NEW.drop(columns=["T1", "T4"]))


@pytest.mark.parametrize("name", [" a b ", "x=y", "A+B", "a,b", "T*", "[x]", "back\\slash", 'q"\n', "é✓"])
def test_odd_names_survive(tmp_path, name):
    states = [name, f"{name},2", "other "]
    given = [[0.7, 0.2, 0.1], [0.2, 0.6, 0.2], [0.1, 0.3, 0.6]]
    tests = [f"{name}1", f"1{name}", "A", "B"]
    network = ts.Network.from_tables(
        {name: (states, [], [0.3, 0.3, 0.4])} | dict.fromkeys(tests, (states, [name], given))
    )
    past = network.sample(900).to_pandas().assign(site=[name.strip(), "b", "c"] * 300)
    for decision in (
        {"decision": (name, states[::2]), "threshold": 0.5},
        {"decision": ts.most_probable(name)},
    ):
        query = ts.compile(network, **decision, hidden=tests)
        rule = query.calibrate(
            past, {tests[0]: 1, tuple(tests[1:3]): 2, "B": 1}, miss=0.2, groups="site"
        ).query
        rule.save(tmp_path / "q.toml")
        assert ts.read_question(tmp_path / "q.toml").promise == rule.promise


def test_titles_bins_and_mixtures_survive(tmp_path):
    text = """<smile version="1.0" id="n"><nodes>
    <cpt id="D"><state id="y"/><state id="n"/><probabilities>0.5 0.5</probabilities></cpt>
    <cpt id="T"><state id="a"/><state id="b"/><parents>D</parents><probabilities>0.9 0.1 0.3 0.7</probabilities></cpt>
    </nodes><extensions><genie version="1.0" name="n"><node id="T"><name>Body "heat"; high</name></node></genie>
    </extensions></smile>"""
    (tmp_path / "n.xdsl").write_text(text)
    network = ts.read_network(tmp_path / "n.xdsl").with_bins({"T": [30, 38, 45]})
    mixture = ts.Network.mixture(network.resample(3, 20), name="model")
    for each, hidden in ((network, []), (mixture, ["model"])):
        query = ts.compile(each, decision=("D", "y"), threshold=0.5, hidden=hidden)
        query.save(tmp_path / "q.toml")
        again = ts.read_question(tmp_path / "q.toml")
        assert again._spec.digest() == query._spec.digest()
        same_results(query, again, {'Body "heat"; high': [37.0, 39.5]})


def test_saving_never_replaces_another_network(tmp_path):
    ts.write_network(ts.examples.figure1(), tmp_path / "rule.bif")
    worlds.query("threshold").save(tmp_path / "rule.toml")
    assert ts.read_network(tmp_path / "rule.bif") == ts.examples.figure1()
    moved = shutil.move(tmp_path, tmp_path.with_name(f"{tmp_path.name}-moved"))
    assert ts.read_question(Path(moved) / "rule.toml").network == worlds.network()
    with pytest.raises(ts.QueryError, match=r"must end with \.toml"):
        worlds.query("threshold").save(Path(moved) / "rule.bif")


def test_another_network_is_refused(saved):
    network = worlds.network()
    assert (
        ts.read_question(saved, network).promise == ts.read_question(saved, saved.with_suffix(".bif")).promise
    )
    others = [network.resample(1, 1e9)[0], network.with_bins({"age": [-1, 0.5, 2]})]
    for other in others:
        with pytest.raises(ts.QueryError, match="made for another network"):
            ts.read_question(saved, other)
    ts.write_network(others[0], saved.with_suffix(".bif"))
    with pytest.raises(ts.QueryError, match="made for another network"):
        ts.read_question(saved)
    saved.with_suffix(".bif").unlink()
    with pytest.raises(ts.NetworkError, match=r"rule\.toml names the network .*rule\.bif: cannot be read"):
        ts.read_question(saved)


@pytest.mark.parametrize(
    "old, new",
    [("threshold = 0.5", "threshold = 0.4"), ("cost = 8.0", "cost = 1.0"), ("yes = 0.1", "yes = 0.01"),
     ("seed = 0", "seed = 1"), ('    "age",\n', ""), ("cases = 1500", "cases = 15000"), ('by = "inf', 'by = "x')],
)  # fmt: skip
def test_an_edited_promise_is_refused(saved, old, new):
    assert old in saved.read_text()
    saved.write_text(saved.read_text().replace(old, new))
    with pytest.raises(ts.QueryError, match="has been edited"):
        ts.read_question(saved)


def test_a_file_that_is_cut_short_or_lacks_a_line_is_never_taken_for_another_rule(saved):
    lines = saved.read_text().splitlines(keepends=True)
    whole = ts.read_question(saved)._spec.digest()
    for at in range(len(lines)):
        for kept in (lines[:at], lines[:at] + lines[at + 1 :]):
            saved.write_text("".join(kept))
            try:
                assert ts.read_question(saved)._spec.digest() == whole
            except ts.TensorSDPError as error:
                assert "rule.toml" in str(error)


@pytest.mark.parametrize(
    "text, cause",
    [
        (b"version = 2\nnovel = 1", "format version 2.*upgrade"),
        (b"\xff\xfe", "codec"),
        (b"treshold = 0.5", "'threshold'"),
        (b"a = " + b"[" * 5000, "recursion|Invalid|nested"),
        (b"#" * (toml_file.LARGEST + 1), "too long"),
        (b'decision = "D=1"\nthreshold = "high"\nhidden = "*"', "must be a number"),
        (b'hidden = "*"\n[utilities]\nactions = 1', "damaged"),
        (b'promise = 3\nnetwork-checksum = ""\nquestion-checksum = ""', "damaged"),
    ],
    ids=range(8),
)
def test_a_damaged_file_gets_a_clear_error(tmp_path, text, cause):
    (tmp_path / "q.toml").write_bytes(text)
    with pytest.raises(ts.QuestionError, match=rf"q\.toml: .*({cause})"):
        ts.read_question(tmp_path / "q.toml", worlds.network())


def test_a_file_as_an_editor_saves_it_is_the_same(saved):
    promise = ts.read_question(saved).promise
    saved.write_bytes(b"\xef\xbb\xbf# Approved.\r\n" + saved.read_bytes().replace(b"\n", b"\r\n"))
    assert ts.read_question(saved).promise == promise


def test_a_predictor_needs_its_own_model_and_background(tmp_path):
    random = np.random.default_rng(0)
    background = pd.DataFrame(random.normal(size=(200, 3)), columns=list("xyz"))
    labels = background.x + random.normal(size=200) > 0
    forests = [
        RandomForestClassifier(5, bootstrap=False, random_state=seed).fit(background, labels)
        for seed in (0, 1)
    ]
    assert (forests[0].predict(background) == forests[1].predict(background)).all()
    query = ts.compile(
        ts.learn(background), decision=ts.predictor(forests[0], background, threshold=0.3), min_sdp=0.9
    )
    query.save(path := tmp_path / "q.toml")
    same_results(
        query, ts.read_question(path, model=forests[0], background=background.copy()), background[:9][["x"]]
    )
    for model, rows in ((forests[1], background), (forests[0], background[1:])):
        with pytest.raises(ts.QueryError, match="another model, or another background"):
            ts.read_question(path, model=model, background=rows)
    with pytest.raises(ts.QueryError, match="model and background are not stored"):
        ts.read_question(path)


def test_the_keys_are_the_flags_of_the_commands():
    flags = {key for command in typer.main.get_command(app).commands.values() for key in flags_of(command)}
    assert flags == {*toml_file.OF_THE_QUERY, *toml_file.OF_COMMANDS} - {"predictor"}


def test_a_file_of_version_1_opens_with_its_promise():
    rule = ts.read_question(STORED / "version-1.toml")
    assert (rule.promise.costs, rule.promise.groups, rule.promise.unavailable) == (
        COSTS,
        "site",
        ("T0", "T2"),
    )
    assert rule.next({"age": 1, "site": "north"}).covered[0]
    past = pd.read_csv(STORED / "past.csv")
    with pytest.raises(ts.ReadingError, match="very cases"):
        rule.check(past)
    predictor = ts.read_question(
        STORED / "version-1-predictor.toml", model=worlds.model, background=past[TESTS].dropna()
    )
    assert predictor.hidden == tuple(TESTS)


def test_a_file_that_0_3_0_wrote_opens_with_no_promise():
    path = STORED / "written-by-0.3.0.toml"
    with pytest.warns(ts.TensorSDPWarning, match="only a promise keeps its costs"):
        query = ts.read_question(path, STORED / "version-1.bif")
    same = worlds.query("threshold").replace(min_sdp=tomllib.loads(path.read_text())["min-sdp"])
    assert query.promise is None and query._spec.digest() == same._spec.digest()
    with pytest.raises(ts.QueryError, match="names no network"):
        ts.read_question(path)
