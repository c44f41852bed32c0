"""What a spreadsheet shows is not always what its file holds."""

import zipfile
from contextlib import contextmanager
from pathlib import Path

import pytest
import xlsxwriter

import tensorsdp as ts
from tests.io.ward import NETWORK, probabilities, refusal, run

BOOK = Path("in.xlsx")


@contextmanager
def sheet_of(*rows):
    with xlsxwriter.Workbook(BOOK) as book:
        sheet = book.add_worksheet("today")
        for at, row in enumerate(rows):
            sheet.write_row(at, 0, row)
        yield book, sheet


def replace_in_workbook(old, new):
    with zipfile.ZipFile(BOOK) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert old in parts["xl/workbook.xml"]
    parts["xl/workbook.xml"] = parts["xl/workbook.xml"].replace(old, new)
    with zipfile.ZipFile(BOOK, "w") as archive:
        for name, contents in parts.items():
            archive.writestr(name, contents)


def test_a_formula_s_0_counts_only_once_it_was_calculated():
    with sheet_of(["F", "Temp"], [97.9, "=(A2-32)*5/9"], [101.1, "=(A3-32)*5/9"]):
        pass
    assert "row 1, column 'Temp': '=(A2-32)*5/9' is a formula that was never calculated" in refusal(BOOK)
    replace_in_workbook(b'fullCalcOnLoad="1"', b"")
    assert probabilities(BOOK) == [0.4286, 0.4286]


def test_a_formula_with_a_value_from_its_writer():
    with sheet_of(["Temp"]) as (_, sheet):
        sheet.write_formula(1, 0, "=38+1", value=39)
        sheet.write_formula(2, 0, "=1-1", value=0)
    assert probabilities(BOOK) == [0.75, 0.4286]


def test_percent_cells():
    with sheet_of(["share", "Oxygen"]) as (book, sheet):
        for row, share in enumerate([0.88, 0.97], 1):
            sheet.write_row(row, 0, [share, share], book.add_format({"num_format": "0%"}))
    assert "row 2, column 'Oxygen': '97%' could be 97 or 0.97" in refusal(BOOK)
    in_shares = NETWORK.with_bins({"Oxygen": [0, 0.92, 1]})
    table = ts.read_readings(BOOK, in_shares)
    assert table["share"].to_pylist() == [0.88, 0.97]
    query = ts.compile(in_shares, decision=("Ill", "yes"), threshold=0.3, hidden=[])
    assert query.evaluate(table).probability.round(4).tolist() == [0.6667, 0.1364]


def test_a_percent_sign_that_is_only_shown():
    with sheet_of(["Oxygen"]) as (book, sheet):
        sheet.write(1, 0, 97, book.add_format({"num_format": '0"%"'}))
    assert probabilities(BOOK) == [0.1364]


def test_a_hidden_sheet_is_read_only_by_its_name():
    with sheet_of(["Temp"], [38.5]) as (book, _):
        lists = book.add_worksheet("lists")
        lists.write_column(0, 0, ["Temp", "low", "normal"])
        lists.hide()
    assert probabilities(BOOK) == [0.75]
    assert "sheet: today" in run(BOOK).stderr
    assert probabilities(BOOK, "--sheet", "lists") == [0.4286, 0.0649]


def test_a_merged_cell_counts_in_every_row():
    with sheet_of([], [], [None, "Pulse"], [None, 72], [None, 118], [38.5, 72]) as (_, sheet):
        sheet.merge_range("A1:C1", "Ward 3")
        sheet.merge_range("A2:A3", "Temp")
        sheet.merge_range("A4:A5", 37)
    assert probabilities(BOOK) == [0.0254, 0.2941, 0.5294]


@pytest.mark.parametrize("formula", ["=SUM(A2:A3)", "=ROUND(AVERAGE(A$2:A$3),1)", "=SUBTOTAL(101,A2:A3)"])
def test_a_formula_that_sums_up_its_column_is_no_reading(formula):
    with sheet_of(["Temp"], [36.6], [38.4]) as (_, sheet):
        sheet.write_formula("A4", formula, value=37.5)
    assert "row 3 sums up other rows, by its formula" in refusal(BOOK)


def test_a_formula_over_other_columns_is_a_reading():
    with sheet_of(["left", "right", "Temp"], [38, 39]) as (_, sheet):
        sheet.write_formula("C2", "=AVERAGE(A2:B2)", value=38.5)
    assert probabilities(BOOK) == [0.75]


def test_strict_open_xml_is_refused_by_name():
    with sheet_of(["Temp"], [38.5]):
        pass
    replace_in_workbook(
        b"schemas.openxmlformats.org/spreadsheetml/2006/main", b"purl.oclc.org/ooxml/spreadsheetml/main"
    )
    assert "Strict Open XML" in refusal(BOOK)
