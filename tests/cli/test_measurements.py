"""Raw numbers through the command: the bins file, decimal commas, case files and workbooks."""

import csv
import datetime
import io
import zipfile
from pathlib import Path

import openpyxl
import pytest

import tensorsdp as ts
from tests.cli.conftest import QUERY, call

BINS = "variable,state,low,high\nS1,neg,,7.4\nS1,pos,7.4,\n"
RUN = ["run", "net.bif", *QUERY, "--bins", "bins.csv"]
SDPS = [0.975, 0.601229]
NETWORK = ts.examples.figure1().with_bins({"S1": {"neg": (0, 7.4), "pos": (7.4, 99)}})


@pytest.fixture(autouse=True)
def bins(folder):
    Path("bins.csv").write_text(BINS)


def column(done, name="sdp"):
    cells = [row[name] for row in csv.DictReader(io.StringIO(done.stdout))]
    return pytest.approx(list(map(float, cells)), abs=1e-6) if name == "sdp" else cells


def save(name="in.xlsx", **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(name)


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("S1,S2\n7.4,pos\n>9,neg\n", []),
        ("S1;S2\n7,4;pos\n>9,5;neg\n", ["--decimal", ","]),
        ('S1,S2\n"7,4",pos\n8,neg\n', ["--decimal", ","]),
        ('{"S1": 7.4, "S2": "pos"}\n{"S1": "8", "S2": "neg"}\n', []),
        ("S1 S2\n7.4 pos\n8 neg\n", []),
        (
            "// ~->[CASE-1]->~\n// S1 S2 X1\n\nIDnum   S1    S2\tX1\n  1   7.4   pos  *\n// more\n\n2 8 neg * //\n",
            [],
        ),
        ("IDnum\t\tS1\tS2\n1\t\t7.4\tpos\n12345678\t8\tneg\n", []),
        ('id S1 S2\r\n"bed 1" 7.4 "pos"\r\n"bed 2" 8 "neg"\r\n', []),
        ("Readings of S1 and S2 and X1\nS1,S2\n7.4,pos\n8,neg\n", []),
        ("path,S1,S2\n//a/b,7.4,pos\n//a/c,8,neg\n", []),
        ("// A note\nS1\tX1\tS2\n7.4\t\tpos\n8\t\tneg\n", []),
    ],
)
def test_files_of_numbers(text, flags):
    Path("in.txt").write_bytes(text.encode())
    assert column(call(*RUN, "in.txt", *flags)) == SDPS
    table = ts.read_readings("in.txt", NETWORK, decimal=flags[-1] if flags else ".")
    query = ts.compile(NETWORK, decision=("D", "pos"), threshold=0.6, sensors=["S1", "S2"])
    assert query.evaluate(table).sdp == pytest.approx(SDPS, abs=1e-6)


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (
            "S1;S2\n7,4;pos\n",
            [],
            "row 1, column 'S1': '7,4' is 7.4 (with --decimal ,)",
        ),
        ("S1\n7,4\n", [], "--decimal ,"),
        (
            "S1;S2\n1.234;pos\n",
            ["--decimal", ","],
            "'1.234' is 1.234 (with --decimal .) or 1234 (with --thousands .)",
        ),
        ("S1 S2\n7.4\n", [], "* where nothing was read"),
        ("S1,S2\n1,pos\n", ["--sheet", "a"], "it is no workbook"),
    ],
)
def test_a_doubtful_number_is_refused(text, flags, message):
    Path("in.txt").write_text(text)
    assert message in call(*RUN, "in.txt", *flags, status=1).stderr


def test_a_decimal_comma_alone_in_a_file_or_in_a_flag():
    Path("in.txt").write_text("S1\n7,3\n7,4\n")
    assert column(call(*RUN, "in.txt", "--decimal", ",", "--ignore", "S2"), "decision") == ["false", "true"]
    assert column(call(*RUN, "--reading", "S1=7,4,S2=pos", "--decimal", ",")) == SDPS[:1]
    assert "--decimal ," in call(*RUN, "--reading", "S1=7,4", status=1).stderr


def test_read_readings_keeps_text_and_names_the_file():
    Path("in.csv").write_text("id;S1;S2\n007;1.234;None\n")
    assert ts.read_readings(Path("in.csv"), NETWORK).to_pylist() == [
        {"id": "007", "S1": "1.234", "S2": "None"}
    ]
    with pytest.raises(
        ts.ReadingError, match=r"in.csv: row 1, column 'S1': '1.234' is 1.234 .with --decimal"
    ):
        ts.read_readings("in.csv", NETWORK, decimal=",")
    with pytest.raises(ts.ReadingError, match=r"gone.csv: cannot be read"):
        ts.read_readings("gone.csv", NETWORK)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Variable;State;Low;High\ns1;NEG;;7,4\n;pos;7,4;\n", None),
        ("S1,neg,-inf,7.4\nS1,pos,7.4,Infinity\n", None),
        (BINS.replace("S1,pos", "S9,pos"), "bins.csv, line 3: 'S9' is not a variable"),
        (BINS.replace("pos", "up"), "line 3: 'up' is not a state of 'S1'"),
        (BINS.replace("pos,7.4", "pos,7"), "bins.csv: variable 'S1': the bins of 'neg' and 'pos' overlap"),
        (BINS.replace("pos,7.4", "pos,x"), "line 3: low is 'x', not a number"),
        (BINS + "S1,pos,8,\n", "line 4: the state 'pos' of 'S1' has another bin"),
        (BINS.replace("S1,pos,7.4,\n", ""), "no bin for 'pos'"),
    ],
)
def test_the_file_of_bins(text, message):
    Path("bins.csv").write_text(text)
    done = call("info", "net.bif", "--bins", "bins.csv", "--decimal", ",", status=int(bool(message)))
    assert message in done.stderr if message else "[7.4, inf] [-inf, 7.4)" in done.stdout


def test_the_file_of_bins_is_never_overwritten():
    assert "also an input" in call(*RUN, "in.csv", "-o", "bins.csv", status=1).stderr


def test_vendors_case_files(data):
    folder = data / "networks" / "wild"
    network = ts.read_network(folder / "dne" / "pynetica_curvnet.dne")
    table = ts.read_readings(folder / "cases" / "pynetica_wavedir.cas", network)
    lines = (folder / "cases" / "pynetica_wavedir.cas").read_text().split("wavedir")[1].split()
    query = ts.compile(network, decision=ts.most_probable("phi"), hidden=[], observed=["wavedir"])
    assert query.encode(table)[:, 0].tolist() == [min(int(each) // 18, 19) for each in lines]
    holmes = ts.Network.from_tables(
        {n: (["Yes", "No"], [], [0.5, 0.5]) for n in ("Alarm", "Burglary", "Earthquake")}
    )
    names, *rows = map(str.split, (folder / "cases" / "bm_Holmes_data.txt").read_text().splitlines())
    found = ts.read_readings(folder / "cases" / "bm_Holmes_data.txt", holmes)
    assert found.to_pylist() == [dict(zip(names, row, strict=True)) for row in rows if row]


def test_from_a_workbook_to_a_workbook():
    day, notes = datetime.datetime(2026, 1, 2, 3, 4), ["=1+1", "<r><t>x</t></r>"]
    rows = [
        ["Ward 3"],
        [],
        [None, "id", "n", "day", "note", "S1", "S2"],
        [None, "007", 1, day, "x", 7.4, "pos"],
    ]
    save(Notes=[["S1 is the pH"]], Beds=[*rows, [None, "8", 2, day, notes[1], ">9", "neg"], [None], [""]])
    book = openpyxl.load_workbook("in.xlsx")
    book["Beds"]["E4"].value, book["Beds"]["E4"].data_type = notes[0], "s"
    book.save("in.xlsx")
    call(*RUN, "in.xlsx", "-o", "out.xlsx")
    names, *rows = openpyxl.load_workbook("out.xlsx").active.iter_rows()
    found = {name.value: cells for name, *cells in zip(names, *rows, strict=True)}
    assert [cell.value for cell in found["sdp"]] == pytest.approx(SDPS, abs=1e-6)
    assert [found[name][0].value for name in ("id", "n", "day", "decision")] == ["007", 1, day, True]
    assert [(cell.value, cell.data_type) for cell in found["note"]] == [(note, "s") for note in notes]


def test_a_sheet_is_chosen_by_name_where_several_have_readings():
    save(Monday=[["S1", "S2"], [8, "pos"]], Tuesday=[["S1", "S2"], [7.5, "neg"]])
    assert "choose one of 'Monday', 'Tuesday' with --sheet" in call(*RUN, "in.xlsx", status=1).stderr
    assert column(call(*RUN, "in.xlsx", "--sheet", "tuesday", "--decimal", ",")) == SDPS[1:]
    assert "did you mean 'Monday'" in call(*RUN, "in.xlsx", "--sheet", "Mondy", status=1).stderr
    assert ts.read_readings("in.xlsx", NETWORK, sheet="Monday").to_pylist() == [{"S1": 8, "S2": "pos"}]


@pytest.mark.parametrize("cell", ["#DIV/0!", "=4+4", datetime.datetime(2026, 7, 4)])
def test_an_error_a_formula_without_a_value_and_a_date_are_bad_cells(cell):
    save(Beds=[["S1", "S2"], [8, "pos"], [cell, "pos"]])
    assert "in.xlsx: row 2, column 'S1'" in call(*RUN, "in.xlsx", status=1).stderr


def test_a_formula_gives_its_saved_value():
    import xlsxwriter

    with xlsxwriter.Workbook("in.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["S1", "S2"])
        sheet.write_formula(1, 0, "=4+4", value=8)
        sheet.write(1, 1, "pos")
    assert column(call(*RUN, "in.xlsx")) == SDPS[:1]


def test_the_limits_of_workbooks(monkeypatch):
    save(Beds=[["S1", "note", "S2"], *[[8, "x" * 100]] * 50])
    with zipfile.ZipFile("other.zip", "w") as archive:
        archive.writestr("a.csv", "S1\n")
    assert "no .xlsx workbook" in call(*RUN, "other.zip", status=1).stderr
    for module, name, value, message in [
        ("readings", "MAX_BYTES", 1000, "once unpacked"),
        ("readings", "MAX_CELLS", 90, "90 cells"),
        ("results", "_MOST_ROWS", 50, "holds 49 rows"),
        ("results", "_LONGEST_TEXT", 99, "row 1, column 'note'"),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(f"tensorsdp.io.{module}.workbook.{name}", value)
            assert message in call(*RUN, "in.xlsx", "-o", "out.xlsx", status=1).stderr
        assert not Path("out.xlsx").exists()
