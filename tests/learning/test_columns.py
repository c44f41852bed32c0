"""What `learn` makes of each kind of column, whether it is declared or worked out."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tensorsdp as ts

ROWS = 120
LABELS = ["no", "no", "yes", "no", "yes", "yes", "no"] * 40


def table_of(cells, rows=ROWS):
    return {"x": (list(cells) * rows)[:rows], "y": LABELS[:rows]}


def learned(cells, rows=ROWS, **keywords):
    """It also checks that the network reads every row that it was learned from."""
    table = table_of(cells, rows)
    network = ts.learn(table, "y", **keywords)
    assert ts.compile(network, decision=ts.most_probable("y"), hidden=[]).evaluate(table).ok.all()
    return network


def state_of(network, cell):
    query = ts.compile(network, decision=ts.most_probable("y"), hidden=[], observed=["x"])
    code = query.encode({"x": [cell]})[0, 0]
    return None if code == -1 else network.states("x")[code]


@pytest.mark.parametrize(
    ("cells", "states"),
    [
        (range(11), tuple(map(str, range(11)))),
        ([0.1 * 3 * 10, 1, 2.0000000001], ("1", "2", "3")),
        (["25%", "50 %", "100%"], ("25", "50", "100")),
        (["1", "2", ">2"], ("1", "2", ">2")),
        (["01", "02", "10"], ("01", "02", "10")),
        (["1:40", "1:80", "1:160"], ("1:160", "1:40", "1:80")),
        (["+", "-", "++"], ("+", "++", "-")),
        ([">50K.", ">50k", "<=50K.", "<=50K.", "<=50K"], ("<=50K", ">50k")),
        (
            ["very  good", "Very good ", "very\N{NO-BREAK SPACE}good", "Very good", "bad"],
            ("Very good", "bad"),
        ),
        ([1, 8], ("1", "8")),
        ([0, 1, 2, 3, 4, 5, 8], ("0", "1", "2", "3", "4", "5", "8")),
        ([-1, 0, 1], ("-1", "0", "1")),
    ],
)
def test_states_that_are_worked_out(cells, states):
    assert learned(cells).states("x") == states


@pytest.mark.parametrize(
    "cells",
    [
        range(1, 12),
        np.linspace(1e-9, 1e-7, 30),
        144126 + np.cumsum(np.random.default_rng(0).integers(1000, 3000, ROWS)),
        [f"{86 + n}%" for n in range(14)],
        [*range(18, 90), 99],
        [-8, -3.5, -8, 4, 12.5],
    ],
)
def test_measurements(cells):
    assert learned(cells).column("x").kind == "measurements"


def test_no_edge_divides_a_limit_of_detection():
    numbers = np.linspace(0.1, 9, 40).round(2).tolist()
    network = learned(["<0.5", "<2", "<=2.5", ">7", *map(str, numbers)])
    edges = [each.low for each in network.bins("x").values()][1:]
    assert edges and all(2.5 < edge <= 7 for edge in edges)
    assert state_of(learned(["<0.5", "0.8", "7.5"], bins={"x": [0.5, 5]}), "<0.5") == "[-inf, 0.5)"
    with pytest.raises(ts.ReadingError, match=r"row 1, column 'x': '<2' reaches into"):
        learned(["<2", "0.8", "7.5"], bins={"x": [0.5, 5]})


@pytest.mark.parametrize(
    ("others", "codes"),
    [
        ([0, 1, 2, 3], [7, 9]),
        ([1, 2, 3, 4, 5], [9]),
        ([1, 2, 3, 4, 5], [97, 98, 99]),
        ([0, 1, 2], [-9, 8, 99]),
        (range(20, 90), [777, 999]),
        ([36.6, 38.2, 41], [999.9]),
        (range(800, 830), [-200]),
        ([-3.5, 12], [-9999]),
        ([0.5, 12], [-3.4028235e38, 9.969209968386869e36]),
    ],
)
def test_a_code_is_refused_until_it_is_named_or_denied(others, codes):
    cells = [*others, *codes]
    with pytest.raises(
        ts.ReadingError, match=rf"row {len(others) + 1}, column 'x'.* gap code.*missing="
    ) as refusal:
        learned(cells, rows=200)
    assert all(f"{code:g}"[:5] in str(refusal.value) for code in codes)
    for missing in (codes, {"x": codes}):
        network = learned(cells, rows=200, missing=missing)
        assert network.column("x").range == (min(others), max(others)) and state_of(network, codes[0]) is None
    for missing in ([], {"x": []}):
        assert state_of(learned(cells, rows=200, missing=missing), codes[0]) is not None


def test_a_code_that_occurs_once_is_refused_but_a_negative_one_must_be_repeated():
    with pytest.raises(ts.ReadingError, match="9 looks like a gap code"):
        learned([9, *[0, 1, 2, 3] * 40])
    assert learned([-20, *range(30)] + [5] * ROWS).column("x").range == (-20, 29)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        *(
            ([mark, "0", "1", "2"], rf"row 1, column 'x': '{mark}' stands in place of a value.*missing")
            for mark in (".", "-", "#NULL!", "#DIV/0!")
        ),
        (["#REF!", "a", "b"], "'#REF!' stands in place"),
        ([f"{n}g" for n in range(14)], "'0g' is a number with the unit 'g'"),
        ([f"{n} °C" for n in range(14)], "'0 °C' is a number with the unit '°C'"),
        ([f"${n}.50" for n in range(14)], r"the unit '\$'"),
        (["1 827", "950", "2 100"], r"1827 \(with --thousands ' '\)"),
        (["AA", "Aa", "aa"], "differ in no more than letter case.*states"),
        ([f"Name {n}" for n in range(40)], "an id or free text"),
        (np.random.default_rng(0).permutation(3 * ROWS)[:ROWS], "looks like an id"),
        (["08:30", "09:15"], "dates or times"),
    ],
)
def test_refusals(cells, message):
    with pytest.raises(ts.ReadingError, match=message):
        learned(cells)


def test_a_mark_that_is_named_is_a_gap_in_new_rows_too():
    network = learned([".", "0", "1", "2"], missing=".")
    assert network.states("x") == ("0", "1", "2") and state_of(network, ".") is None


def test_rare_categories_share_a_state_and_are_stored_nowhere(tmp_path):
    network = learned([f"town {n}" for n in range(11)] * 10 + [f"hamlet {n}" for n in range(10)])
    assert network.states("x") == (*sorted(f"town {n}" for n in range(11)), "(other)")
    assert [state_of(network, cell) for cell in ("hamlet 3", "new", "TOWN 3.")] == [
        "(other)",
        "(other)",
        "town 3",
    ]
    ts.write_network(network, tmp_path / "towns.bif")
    assert "hamlet" not in (tmp_path / "towns.bif").read_text()
    many = ts.learn({"x": [f"t{n % 150}" for n in range(900)], "y": [0, 1] * 450})
    assert len(many.states("x")) == 101


@pytest.mark.parametrize(
    "states", [["NA", "?", "EU"], ["aa", "Aa", "AA"], [10007, 99, 3], ["1:20", "1:40"], [0, 0.5, 1]]
)
def test_declared_states_are_kept_exactly_and_in_order(states):
    names, seen = tuple(map(str, states)), states[:-1]
    assert learned(seen, states={"x*": states}).states("x") == names
    columns = [
        pd.Categorical(table_of(seen)["x"], states),
        pl.Series(list(map(str, table_of(seen)["x"])), dtype=pl.Enum(names)),
    ]
    for column in columns:
        network = ts.learn({"x": column, "y": LABELS[:ROWS]}, "y")
        assert network.states("x") == names and [state_of(network, each) for each in names] == list(names)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"states": {"x": [0, 1]}}, "row 3, column 'x': 2 is not one of its states"),
        ({"states": {"x": [0, 1, 2, 9]}, "missing": 9}, "'9' as a gap code, but that is a state of 'x'"),
        ({"states": {"z*": [0, 1]}}, "'z\\*' is not a column"),
        ({"states": {"x": "012"}}, "must be a list"),
        ({"states": {"x": [0, 1, 1.0]}}, "'1' twice"),
        ({"states": {"x": [0, 1, 2]}, "bins": {"x": [1]}}, "both states and bins"),
        ({"missing": {"X": 9}}, "did you mean 'x'"),
        ({"unanswered": ["y"]}, "is the target"),
    ],
)
def test_declarations_that_do_not_fit(keywords, message):
    with pytest.raises(ts.TensorSDPError, match=message):
        learned([0, 1, 2], **keywords)


def test_a_categorical_loses_the_categories_that_are_named_as_gaps_and_hides_no_names():
    answers = pd.Categorical(["yes", "no", "Refused"] * 40)
    assert ts.learn({"x": answers, "y": LABELS[:ROWS]}, missing="refused").states("x") == ("no", "yes")
    with pytest.raises(ts.ReadingError, match="an id"):
        ts.learn({"name": pd.Categorical([f"Name {n}" for n in range(ROWS)]), "y": LABELS[:ROWS]})


def test_a_code_of_one_column_is_suspected_in_the_others():
    table = {"CO": [-200, 1.5, 2.5] * 20, "T": [-200, -1.9, 20.5, 30] * 15}
    with pytest.raises(ts.ReadingError, match="'T': -200 looks like a gap code"):
        ts.learn(table, missing={"CO": -200})


def test_gap_codes_by_column():
    table = {"Q1": [0, 1, 2, 3, 9] * 20, "age": [6, 7, 8, 9] * 25}
    network = ts.learn(table, missing={"Q*": [7, 9]})
    assert network.states("Q1") == ("0", "1", "2", "3") and network.states("age") == ("6", "7", "8", "9")


@pytest.mark.parametrize(
    "copy", [lambda y: y == "yes", lambda y: np.where(y == "yes", 0.5, 7.25), np.char.upper]
)
def test_a_copy_of_the_target_is_refused(copy):
    table = table_of([0, 1, 2]) | {"copy": copy(np.array(LABELS[:ROWS]))}
    with pytest.raises(ts.ReadingError, match=r"'copy' matches the target 'y' one to one.*ignore"):
        ts.learn(table, "y")


def test_copies_of_other_targets():
    amounts, other = np.random.default_rng(0).normal(size=(2, ROWS))
    assert "other" in ts.learn({"y": amounts, "other": other}, "y")
    with pytest.raises(ts.ReadingError, match="'twice' matches the target"):
        ts.learn({"y": amounts, "other": other, "twice": 2 * amounts}, "y")
    classes = pd.Series(["a", "b", "c"] * 40, name="y")
    with pytest.raises(ts.ReadingError, match=r"'a' matches the target.*also refused: 'b', 'c'"):
        ts.learn(pd.get_dummies(classes).assign(y=classes, other=other), "y")


def test_a_target_of_many_whole_numbers_must_be_explained():
    table = {"y": np.arange(240) % 12 + 1, "x": np.arange(240) % 12 // 2}
    with pytest.raises(ts.ReadingError, match=r"'y' has 12 different whole numbers.*states.*bins"):
        ts.learn(table, "y")
    assert len(ts.learn(table, "y", states={"y": range(1, 13)}).states("y")) == 12
    assert len(ts.learn(table, "y", bins={"y": [6]}).states("y")) == 2


@pytest.mark.parametrize("kind", [int, bool])
def test_one_hot_columns_are_one_variable(kind):
    random = np.random.default_rng(0)
    table = pd.get_dummies(random.integers(5, size=300), prefix="k", dtype=kind).assign(
        coin=random.integers(2, size=300)
    )
    names = list(table)[:5]
    network = ts.learn(table.astype(object).mask(random.random(table.shape) < 0.1))
    drawn = network.sample(2000).to_pandas()[names].isin(["1", "True"])
    assert (drawn.sum(axis=1) == 1).all() and drawn.mean().to_numpy() == pytest.approx(
        table[names].mean(), abs=0.06
    )
    rows = table[:3].copy()
    rows.loc[1, names], rows.loc[2, names] = kind(0), kind(1)
    with (
        pytest.warns(ts.RowWarning),
        pytest.warns(ts.ReadingWarning, match="row 2 has a 1 in 0 of the columns"),
    ):
        result = ts.compile(network, decision=ts.most_probable("coin"), hidden=[]).evaluate(rows)
    assert result.status.tolist() == ["ok", "invalid", "invalid"]


def test_rows_of_a_header_that_another_library_took_for_data():
    rows = pd.DataFrame(table_of(["0", "1", "2"]))
    questions = pd.DataFrame({"x": ["How often?"], "y": ["Ill?"]})
    with pytest.raises(ts.ReadingError, match=r"row 1 holds more of the header.*header_rows=2"):
        ts.learn(pd.concat([questions, rows]))
    with pytest.raises(ts.ReadingError, match="row 121 repeats the header"):
        ts.learn(pd.concat([rows, pd.DataFrame({"x": ["x"], "y": ["y"]}), rows]))


def test_an_ignored_column_may_be_repeated():
    table = (
        pd.DataFrame(table_of([0, 1, 2]))
        .assign(a="note", b="note")
        .set_axis(["x", "y", "Other", "Other"], axis=1)
    )
    network = ts.learn(table, "y", ignore="Other")
    assert ts.compile(network, decision=ts.most_probable("y"), hidden=[]).evaluate(table).ok.all()
    with pytest.raises(ts.ReadingError, match="'Other' is repeated"):
        ts.learn(table, "y")


def test_numbers_with_a_letter_that_is_no_unit_are_categories():
    classes = [f"{n}b" for n in range(14)]
    assert sorted(ts.learn({"class": classes * 6}).states("class")) == sorted(classes)
