"""The progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tensorsdp.text import counted


class Bar:
    """The rows that are done, and their share of the input where its size is known."""

    def __init__(self, display: Any) -> None:
        self._display = display
        self._task = display.add_task(counted(0, "row"), total=None)
        self._rows = 0
        self._share = 0.0

    def expect(self, rows: int, share: float | None) -> Callable[[float], None]:
        """The `progress` for a batch of so many rows, which ends at this share of the input."""
        before = self._rows
        start = self._share
        done = 0.0
        self._rows = before + rows
        self._share = share or 0.0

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
