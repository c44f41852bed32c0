"""What a run came to, over all its batches."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tensorsdp.text import counted, printable


@dataclass
class Summary:
    """A tally of the batches of a run. Print it."""

    rows: int = 0
    evidence: dict[str, None] = field(default_factory=dict)
    kept: Sequence[str] = ()
    statuses: Counter[str] = field(default_factory=Counter)
    guarantees: Counter[str] = field(default_factory=Counter)
    first_not_ok: int | None = None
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
        self.rows += len(output)
        self.evidence |= dict.fromkeys(observed)
        self.kept = kept
        for name, counts in (("status", self.statuses), ("guarantee", self.guarantees)):
            counts.update(
                {each["values"]: each["counts"] for each in output[name].value_counts().to_pylist()}
            )
        self.unread += int(((output["n_observed"].to_numpy() == 0) & output["ok"].to_numpy()).sum())
        if "stable" in output.column_names[len(kept) + 1 :]:
            self.stable = (self.stable or 0) + int(output["stable"].to_numpy().sum())
        widths = output["sdp_upper"].to_numpy() - output["sdp_lower"].to_numpy()
        self.widest = float(np.fmax.reduce(widths, initial=self.widest))
        if self.first_not_ok is None and self.statuses["ok"] < self.rows:
            self.first_not_ok = output["row"][output["ok"].index(False).as_py()].as_py()

    def extend(self, later: "Summary") -> None:
        """Count the rows of another summary, which come after these."""
        self.rows += later.rows
        self.evidence |= later.evidence
        self.kept = later.kept
        self.statuses += later.statuses
        self.guarantees += later.guarantees
        self.first_not_ok = self.first_not_ok or later.first_not_ok
        self.unread += later.unread
        self.stable = None if later.stable is None else (self.stable or 0) + later.stable
        self.widest = max(self.widest, later.widest)

    def __str__(self) -> str:
        not_ok = f"{self.rows - self.statuses['ok']:,} not ok"
        if self.first_not_ok is not None:
            not_ok += f" ({_tally(self.statuses, 'ok')}; the first is row {self.first_not_ok})"
        unread = f", {self.unread:,} with nothing observed" if self.unread else ""
        lines = [
            f"{counted(self.rows, 'row')}, {not_ok}{unread}",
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
