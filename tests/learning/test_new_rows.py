"""New rows, held against what a learned network remembers; and that memory, through a file."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import tensorsdp as ts
from tensorsdp import files, tuning
from tensorsdp.model.network import learned_table

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning")

STORED = Path(__file__).with_name("stored")
DECLARED = {"ignore": ["id", "AST"], "missing": {"Q1": [7, "refused"]}, "unanswered": ["ratio"]}


def survey(rows=300, seed=0):
    random = np.random.default_rng(seed)
    ill = random.random(rows) < 0.4
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "ill": np.where(ill, "yes", "no"),
            "ward": random.choice(["north", "south"], rows),
            "Q1": random.binomial(3, 0.2 + 0.5 * ill),
            "visits": np.array([0, 1, 3, 5])[random.binomial(3, 0.3 + 0.3 * ill)],
            "Temp (C)": (37 + 2 * ill + random.normal(0, 0.5, rows)).round(1),
            "ratio": np.where(random.random(rows) < 0.1 + 0.6 * ill, np.nan, random.random(rows).round(2)),
            "ALT": random.normal(30, 5, rows).round(1),
            "AST": random.normal(30, 5, rows).round(1),
        }
    )


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    """It has passed through a file, so every test here also shows what a file keeps."""
    path = tmp_path_factory.mktemp("learned") / "survey.bif"
    ts.write_network(ts.learn(survey(), "ill", **DECLARED), path)
    return ts.read_network(path)


def ask(network, **keywords):
    return ts.compile(network, decision=("ill", "yes"), threshold=0.5, **{"hidden": []} | keywords)


def with_cells(column, cells, rows=200):
    """Rows that the network has seen, but for the first cells of one column."""
    table = survey()[:rows].astype({column: object})
    table.loc[: len(cells) - 1, column] = cells
    return table


def test_what_is_remembered_survives_every_way_to_a_new_network(network):
    learned = ts.learn(survey(), "ill", **DECLARED)
    assert str(network.column("Q1")) == "whole numbers from 0 to 3; gap codes 7, refused"
    assert network.column("_group") is None and list(network.bins("ratio")) == list(
        network.states("ratio")[:-1]
    )
    others = (
        pickle.loads(pickle.dumps(learned)),
        ts.Network.from_tables(learned.to_tables()),
        learned.resample(1, 50)[0],
    )
    for other in (network, *others):
        assert list(map(other.column, learned.variables)) == list(map(learned.column, learned.variables))
        assert learned_table(other) == learned_table(learned)


def test_the_digest_tells_the_table_whatever_the_order_of_its_rows():
    def digest(table):
        return learned_table(ts.learn(table, "ill", **DECLARED)).digest

    assert digest(survey()) == digest(survey()[::-1]) != digest(survey()[1:])


def test_stored_networks_open():
    old = ts.read_network(STORED / "learned-by-0.3.0.bif")
    assert old.posterior("ill", {"fever": 38.2, "pain": 2, "cough": True})["yes"] == pytest.approx(
        0.99800048366
    )
    with pytest.raises(ts.ReadingError, match="not a state"):
        old.posterior("ill", {"pain": 4})
    new = ts.read_network(STORED / "format-1.bif")
    assert [str(new.column(name)) for name in ("Q1", "Temp\n(C)", "town", "k_1")] == [
        "declared states; gap codes 9, n/a; a gap is unanswered",
        "measurements from 36.1 to 39.8",
        "categories; the rare ones are (other)",
        "whole numbers from 0 to 1",
    ]
    table = learned_table(new)
    assert (table.ignored, table.left_out, table.one_of) == (('id; "x"',), ("site",), (("k_0", "k_1"),))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('format = "1"', 'format = "2"', "format version '2'.*upgrade"),
        ("kind=measurements", "kind=other", "line .*damaged"),
        ("range=36.1", "range=99", "damaged"),
        ("digest=", "sum=", "damaged"),
        ("one_of=column%3Dk_0", "one_of=name%3Dk_0", "damaged"),
        ("kind=categories&has_other=yes", "kind=categories&unanswered=yes", "damaged"),
    ],
)
def test_a_later_or_damaged_file_is_refused(old, new, message, tmp_path):
    (tmp_path / "changed.bif").write_text((STORED / "format-1.bif").read_text().replace(old, new))
    with pytest.raises(ts.NetworkError, match=message):
        ts.read_network(tmp_path / "changed.bif")


def test_other_programs_read_the_file(tmp_path):
    import pyagrum
    from pgmpy.readwrite import BIFReader

    table = survey()[["ill", "ward", "Q1"]].assign(**{'a "note"; {x}': 1})
    learned = ts.learn(table, "ill", missing=[7, "no; never"], ignore='a "note"; {x}')
    ts.write_network(learned, path := str(tmp_path / "plain.bif"))
    for other in (ts.from_pyagrum(pyagrum.loadBN(path)), ts.from_pgmpy(BIFReader(path).get_model())):
        assert other.posterior("ill", {"Q1": "3"}) == pytest.approx(
            learned.posterior("ill", {"Q1": 3}), abs=1e-6
        )


def test_gap_codes_need_not_be_said_twice(network):
    assert ask(network).evaluate({"Q1": [7, "7.0", " Refused", 1]}).n_observed.tolist() == [0, 0, 0, 1]
    assert ask(network, missing=-1).evaluate({"Q1": [7, -1]}).n_observed.tolist() == [0, 0]


@pytest.mark.parametrize(("number", "nearest"), [(2, 1), (4, 3), (6, 5), (-1, 0), ("2.0", 1)])
def test_another_whole_number_is_taken_for_the_nearest_state(network, number, nearest):
    with pytest.warns(ts.ReadingWarning, match=r"row 1, column 'visits'.*nearest state"):
        found = ask(network).evaluate({"visits": number}).probability
    with pytest.warns(ts.ReadingWarning):
        assert network.posterior("ill", {"visits": number})["yes"] == pytest.approx(found[0])
    assert found == ask(network).evaluate({"visits": nearest}).probability


@pytest.mark.parametrize("errors", ["raise", "mark"])
def test_a_scale_that_comes_back_shifted_is_refused(network, errors):
    with pytest.raises(ts.ReadingError, match=r"'Q1' had numbers from 0 to 3.*5 of 20 now lie outside"):
        ask(network).evaluate({"Q1": [4] * 5 + [1] * 15 + [None] * 30}, errors=errors)
    for cells in ([4] * 4 + [1] * 16, [4] * 19):
        with pytest.warns(ts.ReadingWarning, match="nearest state"):
            assert ask(network).evaluate({"Q1": cells}, errors=errors).ok.all()


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("ward", ["east"]),
        ("Q1", [9]),
        ("Q1", [-9]),
        ("Q1", [1.5]),
        ("visits", [99]),
        ("Temp (C)", [999.9]),
        ("Temp (C)", [-99]),
        ("ALT", [-200, -200]),
    ],
)
@pytest.mark.parametrize(
    "form", [lambda table: table, lambda table: pa.table(table.astype(str).to_dict("list"))]
)
def test_a_strange_cell_costs_only_its_row(network, column, cells, form):
    table = with_cells(column, cells).astype(object).fillna("")
    with pytest.warns(ts.ReadingWarning, match=r"row 1, column .* A row with such a cell is invalid"):
        result = ask(network).evaluate(form(table))
    assert np.flatnonzero(result.status == "invalid").tolist() == list(range(len(cells)))
    assert (result.probability == ask(network).evaluate(survey()[:200]).probability)[len(cells) :].all()


@pytest.mark.parametrize("chunk", [7, tuning.CHUNK_ROWS])
def test_many_strange_cells_are_an_error(network, chunk, monkeypatch):
    monkeypatch.setattr(tuning, "CHUNK_ROWS", chunk)
    monkeypatch.setattr(tuning, "INSTANT", 0)
    for strange, rows in ((1, 1), (3, 3), (6, 100)):
        table = with_cells("ward", ["east"] * strange, rows)
        with pytest.raises(ts.ReadingError, match="row 1, column 'ward': 'east' is not a state"):
            ask(network).evaluate(table)
        with pytest.warns(ts.ReadingWarning):
            assert ask(network).evaluate(table, errors="mark").ok.sum() == rows - strange
    for strange, rows in ((5, 100), (50, 99)):
        with pytest.warns(ts.ReadingWarning):
            assert (
                ask(network).evaluate(with_cells("ward", ["east"] * strange, rows)).ok.sum() == rows - strange
            )
    with pytest.raises(ts.ReadingError, match="'east' is not a state"):
        ask(network).why({"ward": "east"})


def test_the_batches_of_a_file_are_judged_together(network, tmp_path, monkeypatch):
    monkeypatch.setattr(files.batches, "BATCH_ROWS", 10)
    query, path = ask(network), tmp_path / "rows.csv"
    with_cells("ward", ["east"] * 10).to_csv(path, index=False)
    with pytest.warns(ts.ReadingWarning) as told:
        assert sum(query.evaluate(each.readings).ok.sum() for each in files.read_batches(path, query)) == 190
    assert len([each for each in told if each.category is ts.ReadingWarning]) == 1
    with_cells("ward", ["east"] * 11).to_csv(path, index=False)
    with pytest.raises(ts.ReadingError, match="In 11 of"), pytest.warns(ts.ReadingWarning):
        for each in files.read_batches(path, query):
            query.evaluate(each.readings)


def test_a_measurement_is_never_strange_for_its_size(network):
    assert ask(network).evaluate({"Temp (C)": [45.0, 5000.0, -40.0, 37.0]}).ok.all()
    assert ask(network).evaluate({"Temp (C)": [98.2] * 19}).ok.all()
    with pytest.warns(ts.ReadingWarning, match=r"'Temp \(C\)' had numbers from .* 11 of 20 now lie outside"):
        assert ask(network).evaluate({"Temp (C)": [98.2] * 11 + [37] * 9}).ok.all()
    with pytest.raises(ts.ReadingError, match="another unit"):
        ask(network).evaluate({"Q1": 1, "Temp (F)": 98.2})
    with pytest.raises(ts.ReadingError, match="'warm' is not a state"):
        ask(network).evaluate({"Temp (C)": [37, "warm"]})


def test_a_column_that_was_ignored_is_no_near_miss():
    table = survey().rename(columns={"AST": "ALT ordered", "id": "wards"})
    query = ask(ts.learn(table, "ill", ignore=["ALT ordered", "wards"]), ignore=["wards"])
    assert query.evaluate(table.drop(columns="ALT")).ok.all() and query.evaluate({"ward": "north"}).ok.all()


@pytest.mark.parametrize(
    ("variable", "spare"), [("ALT", "AST"), ("re74", "re75"), ("lwt", "bwt"), ("game", "name")]
)
def test_nor_is_a_name_that_is_another_thing(variable, spare):
    network = ts.examples.figure1().with_sensor(variable, "X1", confusion=np.eye(2))
    assert (
        ts.compile(network, decision=("D", "pos"), threshold=0.5, hidden=[])
        .evaluate({"S1": "pos", spare: 1})
        .ok
    )


def test_a_gap_that_is_an_answer(network):
    query = ask(network, hidden=["ratio"], min_sdp=0.999)
    result = query.evaluate({"ratio": [None, "unanswered", 0.5]})
    assert (
        result.n_observed.tolist() == [0, 1, 1] and result.probability[1] > 0.7 > 0.3 > result.probability[2]
    )
    replay = query.replay({"ratio": [None, 0.5]}, {"ratio": 20})
    assert replay.cost.tolist() == [20, 20] and replay.full_decision.tolist() == [True, False]


def test_a_strange_test_is_a_gap_and_its_case_is_kept(network):
    tests = {"Q1": 1, "visits": 1}
    query = ask(
        network, hidden=list(tests), min_sdp={True: 0.999, False: 0.9999}, observed=["Q1", "visits", "ward"]
    )
    cases = with_cells("Q1", [9] * 100)
    with pytest.warns(ts.ReadingWarning, match="such a cell is a gap"):
        replay, ranking = query.replay(cases, tests), query.rank_observations({"Q1": 9}, costs=tests)
        assert query.calibrate(cases, tests, miss=0.2).replay.summary().cases == 200
    with_gaps = query.replay(with_cells("Q1", [None] * 100), tests)
    assert (replay.status == "ok").all() and (replay.full_decision == with_gaps.full_decision).all()
    assert ranking.best.tolist() == ["visits"]
    with pytest.warns(ts.ReadingWarning):
        assert query.replay(with_cells("ward", ["east"]), tests).status[0] == "invalid"


@pytest.mark.parametrize("method", ["auto", "sampled"])
@pytest.mark.filterwarnings("ignore::tensorsdp.ReadingWarning")
def test_a_score_gets_a_number_as_it_was_read(network, method):
    for points in (2, {0: 0, 1: 2, 3: 6, 4: 8, 5: 10}):
        query = ts.compile(
            network, decision=ts.score({"Q1": 1, "visits": points}, {"low": 0, "high": 9}), method=method
        )
        result = query.evaluate([{"visits": 4, "Q1": 1}, {"visits": 3, "Q1": 1}, {"visits": 4}])
        assert result.action[:2].tolist() == ["high", "low"] and result.sdp[:2].tolist() == [1, 1]
        expected = 1 - network.posterior("Q1", {"visits": 3})["0"]
        assert result.action[2] == "high" and result.sdp[2] == pytest.approx(
            expected, abs=1e-9 if method == "auto" else 0.03
        )
    rows = {"visits": [4] + [3] * 9999, "Q1": [1] * 10_000}  # So many are looked up by their codes.
    assert query.evaluate(rows).action[:2].tolist() == ["high", "low"]


@pytest.mark.parametrize("bands", [{"low": 0, "high": 9}, {"none": -2, "low": -1, "high": 2}])
def test_a_band_that_no_total_can_reach(network, bands):
    with pytest.raises(ts.QueryError, match=r"no total can reach the band.*from 0 to 8"):
        ts.compile(network, decision=ts.score({"Q1": 1, "visits": 1}, bands))
