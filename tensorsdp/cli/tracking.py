"""The flags that tie each row to the one before."""

import os
from dataclasses import astuple, dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from tensorsdp import Query, QueryError
from tensorsdp.cli.flags import QueryFlags
from tensorsdp.questions import spelling

if TYPE_CHECKING:
    from tensorsdp import Tracker  # Importing it loads Numba.

Lasts = Annotated[
    list[str] | None,
    typer.Option(
        "--lasts", metavar="A=6h,*_health=12h", help="How long roots and sensors' faults keep their state."
    ),
]
TimeColumn = Annotated[
    list[str] | None,
    typer.Option(
        "--time", metavar="COLUMN", help="Each row's time, or DATE,TIME. Without it, --lasts counts rows."
    ),
]
UnitColumn = Annotated[
    str | None,
    typer.Option("--unit", metavar="COLUMN", help="The bed or machine that each row is from; '' for one."),
]
Step = Annotated[
    str | None, typer.Option("--step", metavar="DURATION", help="The length of a dynamic network's step.")
]
TimeFormat = Annotated[
    str | None,
    typer.Option(
        "--time-format", metavar="FORM", help="s, ms, min, h or days; or a pattern such as %d/%m/%Y."
    ),
]
TimeZone = Annotated[
    str | None,
    typer.Option("--time-zone", metavar="ZONE", help="That of times with none, such as Europe/Oslo."),
]
Posteriors = Annotated[
    list[str] | None,
    typer.Option(
        "--posteriors", metavar="A,B", help="Variables that last, whose beliefs are added to the output."
    ),
]
StatePath = Annotated[
    str | None,
    typer.Option("--state", metavar="FILE", help="Go on from the beliefs in this file, and save them."),
]


@dataclass(frozen=True)
class Tracking:
    lasts: list[str] | None
    time: list[str] | None
    unit: str | None
    step: str | None
    time_format: str | None
    time_zone: str | None
    state: str | None = None

    @property
    def asked(self) -> bool:
        return any(each is not None for each in astuple(self))

    def compile(self, flags: QueryFlags) -> tuple[Query, "Tracker | None"]:
        """The query; and its tracker, if the flags or the network call for one."""
        model = flags.model()
        if self.asked and not self.lasts and not model.transitions:
            raise typer.BadParameter("--time, --unit and --state need --lasts, or a dynamic network")
        if model.transitions and self.time is None and self.unit is None:
            raise QueryError(
                f"{flags.network} is a dynamic network, so say how the rows are tied: --time COLUMN; --unit COLUMN, "
                "if they are of several patients or machines; or --unit '', if they are one series"
            )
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
        lasts = spelling.durations(self.lasts or (), [*roots, *health])
        tracker = query.over_time(
            lasts,
            transitions=model.transitions,
            time=None if self.time is None else spelling.plain_names(self.time),
            unit=self.unit or None,
            step=self.step,
            time_format=self.time_format,
            time_zone=self.time_zone,
        )
        if self.state is not None and os.path.exists(self.state):
            tracker.load(self.state)
        return query, tracker
