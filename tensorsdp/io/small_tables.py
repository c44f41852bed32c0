"""The small CSV files that people type beside their readings, such as a list of costs."""

import csv
import io
import math
import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from tensorsdp.errors import QueryError
from tensorsdp.io.files import naming
from tensorsdp.model.notation import EITHER_WAY, PLAIN, Notation
from tensorsdp.text import fold, listing, quote

MAX_BYTES = 2**24
_MAX_CELLS = 2**22
_DELIMITERS = ",;\t|"
_TITLE_ROWS = 100


class TableLine(NamedTuple):
    """A row that is not empty. `place` names its file and line, for messages."""

    place: str
    cells: list[str]
    notation: Notation

    def number(self, at: int, what: str, empty: float | None = None) -> float:
        """The number in a cell. An empty cell is an error, unless `empty` says what it stands for."""
        text = self.cells[at]
        found = empty if not text else self.notation.number(text)
        if found is None or math.isnan(found):
            has_marks = re.fullmatch(r"[-+]?\d[\d.,' ]*", text)
            hint = "; say how numbers are written, with --decimal or --thousands" if has_marks else ""
            raise QueryError(
                f"{self.place}: {what} is {quote(text) if text else 'missing'}, not a number{hint}"
            )
        return found


@dataclass(frozen=True)
class SmallTable:
    names: list[str]
    lines: list[TableLine]


def read_columns(path: str | os.PathLike[str], names: Sequence[str], notation: Notation) -> list[TableLine]:
    """These columns, in this order. The file may have others too, or just these with no header."""
    table = read_small_table(path, names, notation, headless=names)
    found = list(map(fold, table.names))
    for name in names:
        if found.count(name) != 1:
            raise QueryError(f"{path}: it needs one column {quote(name)}, but has {listing(table.names)}")
    return [line._replace(cells=[line.cells[found.index(name)] for name in names]) for line in table.lines]


def read_small_table(
    path: str | os.PathLike[str], expected: Collection[str], notation: Notation, headless: Sequence[str] = ()
) -> SmallTable:
    """The header is the row near the top with the most `expected` names. With none, the columns are `headless`."""
    with naming(path), open(path, "rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise QueryError(f"{path}: it is larger than the limit of {MAX_BYTES >> 20} MiB")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise QueryError(f"{path}, line {line}: it is not UTF-8 text; save it as CSV in UTF-8") from None
    wanted = set(map(fold, expected))

    def merit(line: TableLine) -> tuple[int, bool]:
        return len(wanted.intersection(map(fold, line.cells))), len(line.cells) == len(headless)

    # Among equals the last delimiter wins, since a comma may be a decimal one.
    tops = [list(islice(_lines(path, text, each, strict=False), _TITLE_ROWS)) for each in _DELIMITERS]
    _, at = max((max(map(merit, top), default=(0, False)), at) for at, top in enumerate(tops))
    lines = list(_lines(path, text, _DELIMITERS[at], strict=True))
    names = list(headless)
    header = max(lines[:_TITLE_ROWS], key=merit, default=None)
    if header is not None and merit(header)[0]:
        lines = lines[lines.index(header) + 1 :]
        names = header.cells
    elif not headless:
        raise QueryError(f"{path}: it has no header that names {listing(expected)}")
    if not lines:
        raise QueryError(f"{path}: it has no rows")
    kept = [at for at, name in enumerate(names) if name]
    if _is_index(names[0], [line.cells[0] for line in lines]) and fold(names[0]) not in wanted:
        names[0] = names[0] or "index"
        kept = [at for at in kept if at]
    if len(kept) * len(lines) > _MAX_CELLS:
        raise QueryError(f"{path}: it is past the limit of {_MAX_CELLS:,} cells, empty ones included")
    for place, cells, _ in lines:
        if any(cells[len(names) :]) or any(
            cell and not name for name, cell in zip(names, cells, strict=False)
        ):
            raise QueryError(
                f"{place}: {quote(cells)} has more cells than the columns {listing(filter(None, names))}"
            )
    notation = _notation_of(lines, _DELIMITERS[at], notation)
    return SmallTable(
        [names[at] for at in kept],
        [
            TableLine(place, [cells[at] if at < len(cells) else "" for at in kept], notation)
            for place, cells, _ in lines
        ],
    )


def _is_index(name: str, cells: list[str]) -> bool:
    """Whether a first column only numbers the rows, as pandas and R add one."""
    counts = any(cells == list(map(str, range(start, start + len(cells)))) for start in (0, 1))
    return bool(re.fullmatch(r"|Unnamed: \d+", name)) or (
        counts and fold(name) in ("index", "id", "row", "x", "#")
    )


def _notation_of(lines: list[TableLine], delimiter: str, given: Notation) -> Notation:
    """The options are for the readings, and a small file beside them is often written otherwise."""
    numbers = [(line, cell) for line in lines for cell in line.cells if re.fullmatch(r"-?\d[\d.,]*", cell)]
    if delimiter == ",":  # Between commas, and with none inside a number, a point can only be a decimal one.
        return given if given.decimal == "." or any("," in cell for _, cell in numbers) else PLAIN
    long = [(line, cell) for line, cell in numbers if not re.fullmatch(r"-?\d{1,3}", cell)]
    if given.decimal is None and long and all(EITHER_WAY.fullmatch(cell) for _, cell in long):
        raise QueryError(
            f"{long[0][0].place}: the point of {quote(long[0][1])} may be a decimal one, or may group its digits; "
            "pass --decimal . or --thousands ."
        )
    return given


def _lines(path: str | os.PathLike[str], text: str, delimiter: str, strict: bool) -> Iterator[TableLine]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if any(cells) and any(cells := [cell.strip() for cell in cells]):
                yield TableLine(f"{path}, line {reader.line_num}", cells, PLAIN)
    except csv.Error as error:
        if strict:
            raise QueryError(f"{path}, line {reader.line_num}: {error}") from None
