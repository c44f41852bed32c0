"""What the results of all calls share: named columns, and their conversions."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp.contraction.arrays import Bools
from tensorsdp.pages import SHOWN_ROWS, Grid, as_html, shown
from tensorsdp.text import counted

_SHOWN_COLUMNS = 40


class Table(ABC):
    """Named columns of one length."""

    __slots__ = ()
    _index: Any = None
    _in_utc: tuple[str, ...] = ()
    """The columns of times that have a zone, which NumPy cannot say."""

    @abstractmethod
    def to_dict(self) -> dict[str, NDArray[Any]]:
        """The columns, as NumPy arrays."""

    @abstractmethod
    def __len__(self) -> int: ...

    def _undecided(self) -> dict[str, Bools]:
        """For each column of decisions, the rows that have none. A table leaves them empty: false would mean "no"."""
        return {}

    def to_pandas(self) -> Any:
        """A pandas DataFrame. It has the index of the readings, if they were a DataFrame."""
        import pandas

        columns = self.to_dict()
        for name, empty in self._undecided().items():
            columns[name] = pandas.arrays.BooleanArray(columns[name], empty, copy=True)
        for name in self._in_utc:
            columns[name] = pandas.DatetimeIndex(columns[name], tz="UTC").array
        return pandas.DataFrame(columns, index=self._index)

    def to_arrow(self) -> Any:
        """A pyarrow Table."""
        import pyarrow

        columns = self._for_arrow()
        for name, empty in self._undecided().items():
            columns[name] = pyarrow.array(columns[name], mask=empty)
        for name in self._in_utc:
            columns[name] = pyarrow.array(columns[name], pyarrow.timestamp("us", "UTC"))
        return pyarrow.table(columns)

    def to_records(self) -> list[dict[str, Any]]:
        """A dict for each line, which `json.dumps` takes. What is NaN, or undecided, is None. A time is in ISO 8601."""
        undecided = self._undecided()
        cells = {}
        for name, column in self.to_dict().items():
            if column.dtype.kind == "M":
                texts = np.datetime_as_string(column, timezone="UTC" if name in self._in_utc else "naive")
                column = np.where(np.isnat(column), None, texts)  # type: ignore[call-overload]
            elif name in undecided:
                column = np.where(undecided[name], None, column)  # type: ignore[call-overload]
            cells[name] = list(map(_plain, column.tolist()))
        return [dict(zip(cells, line, strict=True)) for line in zip(*cells.values(), strict=True)]

    def _for_arrow(self) -> dict[str, Any]:
        """The columns, with any that pyarrow would be slow to convert, or could not, as its own arrays."""
        return self.to_dict()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        with np.printoptions(threshold=6, edgeitems=3, precision=6, linewidth=200):
            lines = [f"    {name!r}: {column}," for name, column in self.to_dict().items()]
        return "\n".join([f"{type(self).__name__} of {len(self):,} rows {{", *lines, "}"])

    def _repr_html_(self) -> str:
        """The first lines, without the columns that are empty."""
        columns = self.to_dict()
        undecided = self._undecided()
        lines = max(map(len, columns.values()), default=0)
        texts = {}
        for name, column in list(columns.items())[:_SHOWN_COLUMNS]:
            cells = column[:SHOWN_ROWS].astype(object)
            cells[undecided.get(name, np.zeros(lines, bool))[:SHOWN_ROWS]] = None
            if any(shown_cells := list(map(shown, cells))) or not lines:
                texts[name] = shown_cells
        right = [at for at, name in enumerate(texts) if columns[name].dtype.kind in "fiu"]
        size = f"{type(self).__name__}: {counted(lines, 'line')} of {counted(len(columns), 'column')}"
        is_cut = lines > SHOWN_ROWS or len(columns) > _SHOWN_COLUMNS
        grid = Grid(list(texts), list(zip(*texts.values(), strict=True)), right)
        return as_html([grid, f"{size}. These are the first; to_pandas() gives all." if is_cut else size])


class LongTable(Table):
    """Arrays shaped `(rows, variables)`. As a table, it has a line for each entry that is `present`.

    Its column "row" is the position of the reading, from 0.
    """

    def __init__(self, present: Bools, index: Any) -> None:
        self._present = present
        self._row_index = index

    def __len__(self) -> int:
        return len(self._present)

    @property
    def _lines(self) -> tuple[NDArray[np.intp], ...]:
        return np.nonzero(self._present)

    @property
    def _index(self) -> Any:
        return None if self._row_index is None else self._row_index[self._lines[0]]


def _plain(cell: Any) -> Any:
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if isinstance(cell, float):
        return cell if math.isfinite(cell) else None
    if isinstance(cell, tuple | list):
        return list(map(_plain, cell))
    if isinstance(cell, dict):
        return {key: _plain(value) for key, value in cell.items()}
    return cell if cell is None or isinstance(cell, str | int) else str(cell)
