"""The columns `<sensor>_doubt`, by which a user's own detector speaks to a tracker."""

import numpy as np

from tensorsdp.contraction.arrays import Bools, Floats
from tensorsdp.errors import ReadingError
from tensorsdp.io.readings.base import Readings
from tensorsdp.io.readings.columns import cell_at, encode, numbers_in
from tensorsdp.io.readings.states import StateCodes
from tensorsdp.model.bins import check_bins
from tensorsdp.model.cells import CellMeanings, Labels
from tensorsdp.model.notation import Notation
from tensorsdp.model.states import BLANK
from tensorsdp.text import quote

_STATES = ("[0, 1]",)


def read_doubts(readings: Readings, rows: slice, strict: bool) -> tuple[dict[str, Floats], Bools]:
    """For each sensor that has such a column, these rows' numbers, or NaN; and the rows with a bad cell."""
    found = {}
    is_bad = np.zeros(rows.stop - rows.start, bool)
    for sensor, (name, column) in readings.doubts.items():
        labels = Labels(check_bins([0, 1], _STATES, ""))
        meanings = StateCodes(CellMeanings(_STATES, labels, notation=Notation(readings.decimal)))
        cells = column[rows]
        codes = np.empty(len(is_bad), np.int32)
        encode(cells, meanings, codes)
        found[sensor] = np.where(codes >= 0, numbers_in(cells, meanings), np.nan)
        misfits = (codes != BLANK) & ~(found[sensor] <= 1)
        if strict and misfits.any():
            row = int(misfits.argmax())
            raise ReadingError(
                f"row {readings.offset + rows.start + row + 1}, column {quote(name)}: {quote(cell_at(cells, row))} "
                "is no probability; give a number from 0 to 1, or a blank"
            )
        found[sensor][misfits] = np.nan
        is_bad |= misfits
    return found, is_bad
