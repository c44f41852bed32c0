"""What a run came to, over all its batches."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tensorsdp.text import counted, printable


@dataclass
class RowCounts:
    """The rows of a run by their status, and the columns that were its evidence. Print it."""

    rows: int = 0
    evidence: dict[str, None] = field(default_factory=dict)
    statuses: Counter[str] = field(default_factory=Counter)
    first_rows: dict[str, int] = field(default_factory=dict)
    """For each status but "ok", the number of its first row, from 1."""

    def count(self, observed: Sequence[str], statuses: Any, first_row: int | None = None) -> None:
        """Take in a batch, by an array of its rows' statuses. By default it follows the rows so far."""
        import pyarrow as pa

        statuses = pa.array(statuses, pa.string()) if isinstance(statuses, np.ndarray) else statuses
        for each in statuses.value_counts().to_pylist():
            status = each["values"]
            self.statuses[status] += each["counts"]
            if status != "ok" and status not in self.first_rows:
                self.first_rows[status] = (first_row or self.rows + 1) + statuses.index(status).as_py()
        self.rows += len(statuses)
        self.evidence |= dict.fromkeys(observed)

    @property
    def not_ok(self) -> Counter[str]:
        return Counter({status: self.statuses[status] for status in sorted(self.first_rows)})

    @property
    def first_not_ok(self) -> int | None:
        return min(self.first_rows.values(), default=None)

    def __str__(self) -> str:
        text = f"{counted(self.rows, 'row')}, {self.not_ok.total():,} not ok"
        if self.first_rows:
            text += f" ({_tally(self.statuses, 'ok')}; the first is row {self.first_not_ok})"
        return text


@dataclass
class Summary(RowCounts):
    """A tally of the batches of `run`. Print it."""

    kept: Sequence[str] = ()
    guarantees: Counter[str] = field(default_factory=Counter)
    unread: int = 0
    widest: float = 0.0
    stable: int | None = None
    sheet: str | None = None
    units: int | None = None
    """Those of a tracker, with any that it had before."""
    is_feed: bool = False
    """Whether the input is a pipe that has paused, or that a tracker reads. It cannot be run again."""
    live: bool = False
    """Whether the input paused after the last batch."""

    def add(self, observed: Sequence[str], kept: Sequence[str], output: Any) -> None:
        """Count an output table, with the evidence and the kept columns of its input."""
        self.count(observed, output["status"], output["row"][0].as_py() if len(output) else None)
        self.kept = kept
        for each in output["guarantee"].value_counts().to_pylist():
            self.guarantees[each["values"]] += each["counts"]
        self.unread += int(((output["n_observed"].to_numpy() == 0) & output["ok"].to_numpy()).sum())
        if "stable" in output.column_names[len(kept) + 1 :]:
            self.stable = (self.stable or 0) + int(output["stable"].to_numpy().sum())
        widths = output["sdp_upper"].to_numpy() - output["sdp_lower"].to_numpy()
        self.widest = float(np.fmax.reduce(widths, initial=self.widest))

    def extend(self, later: "Summary") -> None:
        """Count the rows of another summary, which come after these."""
        self.rows += later.rows
        self.evidence |= later.evidence
        self.kept = later.kept
        self.statuses += later.statuses
        self.guarantees += later.guarantees
        self.first_rows = later.first_rows | self.first_rows
        self.unread += later.unread
        self.stable = None if later.stable is None else (self.stable or 0) + later.stable
        self.widest = max(self.widest, later.widest)

    def __str__(self) -> str:
        unread = f", {self.unread:,} with nothing observed" if self.unread else ""
        lines = [
            super().__str__() + unread,
            f"evidence: {', '.join(self.evidence) or 'none'}",
            f"passed through: {', '.join(self.kept) or 'none'}",
        ]
        if self.sheet is not None:
            lines.insert(1, f"sheet: {self.sheet}")
        if self.units is not None:
            lines.append(f"tracked: {counted(self.units, 'unit')}")
        if self.stable is not None:
            lines.append(f"stable: {self.stable:,} of {counted(self.rows, 'row')}")
        if self.guarantees.keys() - {"exact", "none"}:
            lines.append(
                f"guarantee: {_tally(self.guarantees, 'none')}; the widest interval is ±{self.widest / 2:.2g}"
            )
        return "\n".join(map(printable, lines))


def _tally(counts: Counter[str], but: str) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in sorted(counts.items()) if name != but)
