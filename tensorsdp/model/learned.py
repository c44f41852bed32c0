"""What `learn` found out about a table. It stays with the network, so that new rows are read as the old ones were."""

import hashlib
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from tensorsdp.contraction.arrays import Ints
from tensorsdp.model.gaps import GapCodes
from tensorsdp.text import exactly, fold

OTHER = "(other)"
"""The state of all the rare categories of a column, and of new ones."""
UNANSWERED = "unanswered"
"""The state of a gap, in a column where a gap is an answer. It is the variable's last."""

_DIGEST_BASE = np.uint64(0x9E3779B97F4A7C15)  # Stored networks have digests, so this must never change.

Kind = Literal["categories", "whole numbers", "measurements"]
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True)
class LearnedColumn:
    """What `learn` made of one column. Print it."""

    kind: Kind
    """"categories", "whole numbers" (which have a state each), or "measurements" (which have bins)."""
    missing: GapCodes = None
    """Its gap codes. None if nobody named any, and empty if it was said to have none."""
    range: tuple[float, float] | None = None
    """The lowest and the highest number that it had."""
    declared: bool = False
    """Whether its states were declared."""
    has_other: bool = False
    """Whether its rare and new categories share the state "(other)"."""
    unanswered: bool = False
    """Whether a gap is an answer, which has the state "unanswered"."""
    percent: float | None = None
    """If its cells were percentages, the number that 100% stands for: 100, or 1 as in a workbook."""

    def __str__(self) -> str:
        kind = "declared states" if self.declared else self.kind
        parts = [kind if self.range is None else f"{kind} from {self.range[0]:.6g} to {self.range[1]:.6g}"]
        if self.has_other:
            parts.append(f"the rare ones are {OTHER}")
        if self.missing:
            codes = (code if isinstance(code, str) else exactly(code) for code in self.missing)
            parts.append(f"gap codes {', '.join(codes)}")
        if self.unanswered:
            parts.append(f"a gap is {UNANSWERED}")
        return "; ".join(parts)


@dataclass(frozen=True)
class LearnedTable:
    """What `learn` remembers of the table as a whole."""

    digest: str
    """SHA-256 of its rows as states, in any order and without the target. It tells this very table from others."""
    ignored: tuple[str, ...] = ()
    """The columns that it was told to ignore."""
    left_out: tuple[str, ...] = ()
    """Those that it left out, since they were constant or empty."""
    one_of: tuple[tuple[str, ...], ...] = ()
    """Each set of columns of 0 and 1 in which exactly one is 1."""


def row_hashes(codes: Sequence[Ints]) -> NDArray[np.uint64]:
    """A number for each row of some columns of codes."""
    rows = np.zeros(len(codes[0]) if len(codes) else 0, np.uint64)
    for column in codes:
        rows = rows * _DIGEST_BASE + (column + 2).astype(np.uint64)
    return rows


def digest_of(hashes: NDArray[np.uint64]) -> str:
    """SHA-256 of some rows, from a number for each. Their order plays no part."""
    return hashlib.sha256(np.sort(hashes).astype("<u8").tobytes()).hexdigest()


def spelling(text: str) -> str:
    """What is left of a category without its letters' case and width, its spare blanks and a final dot.

    >>> spelling(" Very  good."), spelling(">50K.")
    ('very good', '>50k')
    """
    return " ".join(fold(unicodedata.normalize("NFKC", text)).removesuffix(".").split())
