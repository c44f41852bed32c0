"""What a run says on standard error: its progress, and a summary at the end."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tensorsdp.cli.terminal import counted, say
from tensorsdp.errors import printable


@dataclass
class Summary:
    """A tally of the batches of a run."""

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

    def report(self) -> None:
        say(str(self))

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
        if self.stable is not None:
            lines.append(f"stable: {self.stable:,} of {counted(self.rows, 'row')}")
        if self.guarantees.keys() - {"exact", "none"}:
            lines.append(
                f"guarantee: {_tally(self.guarantees, 'none')}; the widest interval is ±{self.widest / 2:.2g}"
            )
        return "\n".join(map(printable, lines))


def _tally(counts: Counter[str], but: str) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in sorted(counts.items()) if name != but)


class Bar:
    """The rows that are done, and their share of the input where its size is known."""

    def __init__(self, display: Any) -> None:
        self._display, self._task = display, display.add_task(counted(0, "row"), total=None)
        self._rows, self._share = 0, 0.0

    def expect(self, rows: int, share: float | None) -> Callable[[float], None]:
        """The `progress` for a batch of so many rows, which ends at this share of the input."""
        before, start, done = self._rows, self._share, 0.0
        self._rows, self._share = before + rows, share or 0.0

        def advance(amount: float) -> None:
            nonlocal done
            done = min(done + amount, rows)
            self._display.update(self._task, description=counted(before + round(done), "row"))
            if share is not None and rows:
                # Just short of the total, or rich would stop its clock after a file's first batch.
                self._display.update(self._task, total=1.001, completed=start + (share - start) * done / rows)

        return advance


@contextmanager
def progress_bar(wanted: bool = True) -> Iterator[Bar | None]:
    """A bar on standard error, if that is a terminal."""
    if not (wanted and sys.stderr.isatty()):
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = [
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.description}"),
        progress.TimeElapsedColumn(),
        progress.TextColumn("left:"),
        progress.TimeRemainingColumn(),
    ]
    console = Console(file=sys.stderr, markup=False, emoji=False, highlight=False)
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as display:
        yield Bar(display)
