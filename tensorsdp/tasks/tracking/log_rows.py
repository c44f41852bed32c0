"""What some rows of a log have read."""

import zlib
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.contraction.drawing import mixed
from tensorsdp.contraction.evidence import Evidence


class LogRows(NamedTuple):
    evidence: Evidence
    numbers: Mapping[str, Floats]
    """For the variables with bins, where those are needed."""
    doubts: Mapping[str, Floats]
    """For the sensors that have a column of them. NaN is none."""

    def take(self, rows: Ints | slice) -> "LogRows":
        numbers = {name: each[rows] for name, each in self.numbers.items()}
        doubts = {name: each[rows] for name, each in self.doubts.items()}
        return LogRows(self.evidence.take(rows), numbers, doubts)

    def digests(self) -> NDArray[np.uint64]:
        """A hash of what each row read. Saved states have these, so they must never change.

        It is a sum, so neither the order of the columns nor their blanks play a part.
        """
        total = np.zeros(self.evidence.rows, np.uint64)
        for name, codes in zip(self.evidence.observed, self.evidence.codes, strict=True):
            values = codes.astype(np.uint64)
            if name in self.numbers:
                numbers = self.numbers[name] + 0.0  # So that -0 is 0.
                values = np.where(np.isnan(numbers), values, mixed(numbers.view(np.uint64)))
            total += mixed(values + mixed(zlib.crc32(name.encode(errors="replace")))) * (codes >= 0)
        return total
