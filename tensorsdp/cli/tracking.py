"""The flags that tie each row to the one before, and the saving of `--state`."""

import os
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tensorsdp import Query, QueryError
from tensorsdp.cli import parsing
from tensorsdp.cli.flags import QueryFlags
from tensorsdp.cli.outcome import holding_signals, stop_if_signalled
from tensorsdp.files import Summary

if TYPE_CHECKING:
    from tensorsdp import Tracker  # Importing it loads Numba.

_SAVE_SECONDS = 1  # A live feed's state is saved at most this often,
_SAVE_SHARE = 0.05  # and for at most this share of the time.

Lasts = Annotated[
    list[str] | None,
    typer.Option(
        "--lasts", metavar="A=6h,*_health=12h", help="How long roots and sensors' faults keep their state."
    ),
]
TimeColumn = Annotated[
    str | None,
    typer.Option("--time", metavar="COLUMN", help="Each row's time. Without it, --lasts counts rows."),
]
UnitColumn = Annotated[
    str | None, typer.Option("--unit", metavar="COLUMN", help="The bed or machine that each row is from.")
]
StatePath = Annotated[
    str | None,
    typer.Option("--state", metavar="FILE", help="Go on from the beliefs in this file, and save them."),
]


@dataclass(frozen=True)
class Tracking:
    lasts: list[str] | None
    time: str | None
    unit: str | None
    state: str | None = None

    @property
    def asked(self) -> bool:
        return any(each is not None for each in (self.lasts, self.time, self.unit, self.state))

    def compile(self, flags: QueryFlags) -> tuple[Query, "Tracker | None"]:
        """The query; and its tracker, if the flags or the network call for one."""
        model = flags.model()
        if self.asked and not self.lasts and not model.transitions:
            raise typer.BadParameter("--time, --unit and --state need --lasts, or a dynamic network")
        if flags.device == "cuda" and (self.asked or model.transitions):
            raise QueryError(
                "--device cuda cannot go with --lasts or a dynamic network: each row waits for the one before"
            )
        if flags.doubt_tables is not None and (self.asked or model.transitions):
            raise QueryError("--doubt-tables cannot go with --lasts or a dynamic network; leave one out")
        query = flags.compile_for(model)
        if not self.asked and not model.transitions:
            return query, None

        network = model.network
        health = [name for name in query.hidden if name not in network]
        roots = [
            name for name in network.variables if not network.parents(name) and f"{name}_health" not in health
        ]
        lasts = parsing.durations(self.lasts or (), [*roots, *health])
        tracker = query.over_time(lasts, transitions=model.transitions, time=self.time, unit=self.unit)
        if self.state is not None and os.path.exists(self.state):
            tracker.load(self.state)
        if self.state is not None and not os.access(os.path.dirname(os.path.realpath(self.state)), os.W_OK):
            raise QueryError(
                f"{self.state}: its folder does not exist or cannot be written, so no state can be saved"
            )
        return query, tracker


class StateKeeper:
    """Saves a tracker's state, but never one that is ahead of the rows that have been written."""

    def __init__(self, tracker: "Tracker", path: str, summary: Summary) -> None:
        self._tracker, self._path, self._summary = tracker, path, summary
        self._unsaved: Tracker | None = None
        self._is_live, self._due = False, 0.0

    def passing(self, tables: Iterator[Any]) -> Generator[Any, None, None]:
        """The same tables, for a writer that flushes each one before it asks for the next."""

        for table in tables:
            self._is_live |= self._summary.live
            if not self._is_live:
                yield table
                continue
            with holding_signals():  # Or rows that were written could be missing from the state.
                yield table
                self._unsaved = self._tracker.copy()
            if time.monotonic() >= self._due:
                self._save()
            stop_if_signalled()

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Save once the output is whole. A live feed cannot be run again, so it is saved however it ends."""
        try:
            yield
            self._unsaved = None
            with holding_signals():
                self._tracker.save(self._path)
        finally:
            self._save()

    def _save(self) -> None:

        if self._unsaved is not None:
            with holding_signals():
                start, written, self._unsaved = time.monotonic(), self._unsaved, None
                written.save(self._path)
            self._due = start + max(_SAVE_SECONDS, (time.monotonic() - start) / _SAVE_SHARE)
