"""From a table to a network."""

import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tensorsdp as ts
from tensorsdp.learning.mixture import TrainingRows, fit
from tests.cli.conftest import call
from tests.learning import tables


def clinic(rows=400, seed=0):
    random = np.random.default_rng(seed)
    ill = random.random(rows) < 0.4
    table = pd.DataFrame(
        {
            "ill": np.where(ill, "yes", "no"),
            "fever": (37 + 2 * ill + random.normal(0, 0.5, rows)).round(1),
            "cough": random.random(rows) < 0.2 + 0.6 * ill,
            "pain": random.binomial(3, 0.2 + 0.5 * ill).astype(float),
            "ward": random.choice(["north", "south", "None"], rows),
        }
    )
    return table.assign(
        **{name: table[name].mask(random.random(rows) < 0.1) for name in ("ill", "fever", "pain")}
    )


def test_each_kind_of_column():
    table = clinic().assign(same="x", nothing=np.nan)
    with pytest.warns(ts.ReadingWarning, match="left out, as constant or empty: same, nothing"):
        network = ts.learn(table, "ill")
    assert (
        network.variables == ("ill", "_group", "fever", "cough", "pain", "ward")
        and network.parents("ill") == ()
    )
    assert [network.states(name) for name in ("ill", "cough", "pain")] == [
        ("no", "yes"),
        ("False", "True"),
        ("0", "1", "2", "3"),
    ]
    edges = [each.low for each in network.bins("fever").values()]
    assert (
        edges[0] == -np.inf
        and all(len(f"{edge:g}") <= 4 for edge in edges)
        and any(37.5 < edge < 38.5 for edge in edges)
    )
    assert all(network.table(name).all() for name in network.variables)
    result = ts.compile(network, decision=("ill", "yes"), threshold=0.5, hidden=[]).evaluate(table)
    assert result.ok.all() and (result.decision == (table.ill == "yes"))[table.ill.notna()].mean() > 0.93


@pytest.mark.parametrize(
    "form",
    [
        pa.Table.from_pandas,
        pl.from_pandas,
        lambda table: table.to_dict("list"),
        lambda table: table.to_dict("records"),
        lambda table: table.astype(object).fillna("?").astype(str),
        lambda table: table.astype({"ward": "category", "pain": "Int64"}),
        lambda table: table.assign(
            ward=[each.upper() + " " if at % 9 == 0 else each for at, each in enumerate(table.ward)]
        ),
    ],
)
def test_every_form_of_a_table_gives_the_same_network(form):
    assert ts.learn(form(clinic()), "ill") == ts.learn(clinic(), "ill")


def test_the_seed_the_options_and_the_progress():
    table, advances = clinic().assign(id=range(400)).fillna({"fever": -999}), []
    options = {"ignore": ["id"], "missing": -999, "bins": {"fever": [38], "pain": [0, 2, 3]}}
    network = ts.learn(table, **options, progress=advances.append)
    assert network.states("fever") == ("[-inf, 38)", "[38, inf]") and network.states("pain") == (
        "[0, 2)",
        "[2, 3]",
    )
    assert network.parents("ill") == ("_group",) and sum(advances) == pytest.approx(400)
    assert network == ts.learn(table, **options) != ts.learn(table, **options, seed=1)


def test_em_agrees_with_a_plain_loop_and_uses_rows_with_no_label():
    random, sizes = np.random.default_rng(0), np.array([2, 3, 2])
    codes, labels = random.integers(-1, sizes, (60, 3)), random.integers(-1, 2, 60)
    rows, starts = TrainingRows.of(codes, sizes, labels, 2), np.cumsum(sizes) - sizes
    before, after = (fit(rows, 2, 1, np.random.default_rng(1), iterations=count) for count in (3, 4))
    counts, masses = np.zeros((2, 7, 2)), np.full((2, 2), 0.25)
    for cells, label in zip(codes, labels, strict=True):
        read = (starts + cells)[cells >= 0]
        shares = (
            before.weights
            * before.tables[:, read].prod(axis=1)
            * (np.eye(2)[label][:, None] if label >= 0 else 1)
        )
        counts[:, read] += (shares / shares.sum())[:, None]
        masses += shares / shares.sum()
    assert after.weights == pytest.approx(masses / masses.sum(), rel=1e-4)
    for start, size, column in zip(starts, sizes, codes.T, strict=True):
        overall = np.bincount(column[column >= 0]) + 1
        own = counts[:, start : start + size] + 0.5 * (overall / overall.sum())[:, None]
        assert after.tables[:, start : start + size] == pytest.approx(
            own / own.sum(axis=1, keepdims=True), rel=1e-4
        )


def test_it_finds_what_naive_bayes_cannot_and_no_more_groups_than_it_needs():
    a, b, c = np.random.default_rng(0).integers(0, 2, (3, 1000))
    found = ts.held_out({"a": a, "b": b, "odd": a ^ b}, "odd")
    assert found.accuracy > 0.99 and found.naive_accuracy < 0.6 and found.log_loss < found.naive_log_loss
    assert len(ts.learn({"a": a, "b": b, "c": c}, "c").states("_group")) == 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"id": range(400)}, "'id' looks like an id. List it under ignore"),
        ({"id": range(400), "day": "2024-01-01"}, r"'id' looks like an id \(also refused: 'day'\)"),
        ({"patient_id": np.arange(400) // 4 * 17}, "looks like an id"),
        ({"note": [f"seen by {n}" for n in range(400)]}, "id or free text.*ignore"),
        ({"day": pd.date_range("2024-01-01", periods=400)}, "looks like dates.*ignore"),
        ({"day": ["03/04/2024", "05/04/2024"] * 200}, "looks like dates"),
        ({"day": [20240301 + n % 20 for n in range(400)]}, "looks like dates"),
        ({"day": [datetime.date(2024, 1, 1 + n % 3) for n in range(400)]}, "looks like dates"),
        ({"dose": [1, 2, "high", 1] * 100}, "'dose' is of mixed types.*'high' in row 3"),
        ({"dose": ["1.5", "2", "n.d.", "1"] * 100}, "mixed types.*missing"),
        ({"dose": ["1,5", "2", "2,5", "1"] * 100}, "--decimal ,"),
        ({"dose": [1.5, -999, 2, 1] * 100}, "row 2, column 'dose'.*gap code"),
        (
            {"town": [f"t{n % 150}" for n in range(400)]},
            "id or free text: it has 150 different values in 400 rows",
        ),
        ({"ill": "yes"}, "the target 'ill' has only the value 'yes'"),
        ({"ill": np.nan}, "the target 'ill' has no two"),
        ({"_group": [0, 1] * 200}, "may not be called '_group'"),
    ],
)
def test_a_column_that_cannot_be_learned_from(changes, message):
    with pytest.raises(ts.ReadingError, match=message):
        ts.learn(clinic().assign(**changes), "ill")


@pytest.mark.parametrize(
    ("table", "keywords", "message"),
    [
        (clinic()[:0], {}, "the table is empty"),
        ([], {}, "the table is empty"),
        (clinic(), {"target": "Ill"}, "target: 'Ill' is not a column.*did you mean 'ill'"),
        (clinic(), {"ignore": ["wrad"]}, "did you mean 'ward'"),
        (clinic(), {"bins": {"fever": [39, 38]}}, "rising edges"),
        (clinic()[["ill"]], {"target": "ill"}, "no other column"),
        (np.zeros((3, 3)), {}, "named columns"),
        ({f"c{n}": [0, 1] for n in range(1001)}, {}, "past the limit of 1,000"),
    ],
)
def test_refusals(table, keywords, message):
    with pytest.raises(ts.TensorSDPError, match=message):
        ts.learn(table, **keywords)


@pytest.mark.filterwarnings("ignore:left out")
@pytest.mark.parametrize("name", ["heart", "vote", "sick", "soybean"])
def test_a_real_table_is_learned_written_and_read_back(data, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table, path = tables.load(data, name), str(data / f"data/tables/{name}.csv.gz")
    said = call("learn", path, "--target", "label", "-o", "model.bif").stderr
    assert "held-out rows" in said and ("constant or empty: TBG measured, TBG" in said) == (name == "sick")
    first, second = (
        ts.compile(each, decision=ts.most_probable("label"), hidden=[]).evaluate(table)
        for each in (ts.learn(table, "label"), ts.read_network("model.bif"))
    )
    assert (
        first.probability == pytest.approx(second.probability, abs=1e-12)
        and (first.state == table.label).mean() > 0.85
    )
    assert (
        "_group"
        not in call(
            "next", "model.bif", path, "--most-probable", "label", "--hidden", "*", "--row", "1"
        ).stdout
    )


@pytest.mark.parametrize(
    ("options", "title", "flags"),
    [
        ({"index": False}, "Study of 2024, ward 3\n\n", []),
        ({"index": False, "sep": ";", "decimal": ","}, "", ["--decimal", ","]),
        ({"index": False, "sep": "\t", "na_rep": "-9"}, "", ["--missing=-9"]),
        ({"index": True}, "", ["--ignore", "column_1"]),
    ],
)
def test_a_file_as_people_save_it(options, title, flags, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("clinic.csv").write_text(title + clinic(60).to_csv(**options))
    call("learn", "clinic.csv", "--target", "ill", "-o", "model.bif", "--bins", "fever=37.5:38.5", *flags)
    assert ts.read_network("model.bif") == ts.learn(clinic(60), "ill", bins={"fever": [37.5, 38.5]})
