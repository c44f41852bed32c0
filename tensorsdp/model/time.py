"""What ties a row to the one before it."""

import math
import re
from collections.abc import Container, Mapping
from dataclasses import dataclass
from datetime import timedelta
from fnmatch import fnmatchcase
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from tensorsdp.errors import QueryError, Remedy
from tensorsdp.model.arguments import is_number
from tensorsdp.model.network import Network, check_tables, located_network
from tensorsdp.model.nodes import Node
from tensorsdp.model.spec import QuerySpec
from tensorsdp.text import listing, quote, unknown

_SECONDS = {"ms": 1e-3, "s": 1, "min": 60, "h": 3600, "d": 86_400}
TIME_UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "min": 60, "h": 3600, "days": 86_400}
"""What times that are numbers may count, in seconds."""
_DURATION = re.compile(rf"((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?) *({'|'.join(_SECONDS)})?")


@dataclass(frozen=True)
class Previous:
    """The parent that `previous` returns."""

    variable: str

    def __repr__(self) -> str:
        return f"previous({self.variable!r})"


def previous(variable: str) -> Previous:
    """A parent in `transitions`: the state that this variable had one row earlier."""
    return Previous(variable)


@dataclass(frozen=True, eq=False)
class Timing:
    """The arguments of `over_time`, once they are checked."""

    lasts: dict[str, float]
    later: Network
    """The network of a unit's later rows. It has a root for each of `earlier`."""
    changed: tuple[str, ...]
    """The variables that have a transition."""
    earlier: dict[str, str]
    """For each variable that is a `previous` parent, the name of the root that stands for its earlier state."""
    fixed: tuple[str, ...]
    """The variables whose transition only keeps their state. They are uniform roots in `later`."""
    time_columns: tuple[str, ...]
    """None at all; one; or a date's and a time of day's."""
    unit: str | None
    step: float | None = None
    """The length of one step of `transitions`."""
    time_format: str | None = None
    time_zone: str | None = None
    has_units: bool = False
    """Whether some duration says its unit, so that times that are numbers need one too."""

    @property
    def time(self) -> str | None:
        """The name of the time, in messages and results."""
        return " ".join(self.time_columns) or None

    @property
    def stamps(self) -> tuple[str, ...]:
        """The columns that say when and where a row was read."""
        return self.time_columns if self.unit is None else (*self.time_columns, self.unit)


def check_timing(
    spec: QuerySpec,
    lasts: Any,
    transitions: Any,
    time: Any,
    unit: Any,
    step: Any,
    time_format: Any,
    time_zone: Any,
) -> Timing:
    for keyword, given in {"step": step, "time_format": time_format, "time_zone": time_zone}.items():
        if given is not None and time is None:
            raise QueryError(
                f"{keyword} says how to take the times", Remedy("name their column with {}", "time")
            )
    if step is not None and not transitions:
        raise QueryError("step is the length of one transition, but there are none; leave it out")
    _check_time_format(time_format, time_zone)
    times = () if time is None else tuple(time) if isinstance(time, tuple | list) else (time,)
    if time is not None and not (
        0 < len(times) == len(set(map(str, times))) <= 2 and all(map(_is_name, times))
    ):
        raise QueryError(
            f"time is {quote(time)}, but must be the name of a column, or those of a date and a time"
        )
    if unit is not None and not _is_name(unit):
        raise QueryError(f"unit is {quote(unit)}, but must be the name of a column")
    if unit in times:
        raise QueryError(f"time and unit are both {quote(unit)}, but need a column each")
    lasts = _mapping("lasts", lasts, "duration")
    transitions = _mapping("transitions", transitions, "(parents, table)")
    if not lasts and not transitions:
        raise QueryError("over_time needs lasts or transitions: with neither, nothing ties a row to the next")
    network = spec.given
    sensors = {sensor.name for sensor in spec.sensors}
    roots = [name for name in network.variables if not network.parents(name) and name not in sensors]
    may_last = [*roots, *(sensor.health for sensor in spec.sensors)]
    lasts = _without_globs(lasts, may_last, network)
    for name in lasts:
        if name in sensors:
            raise QueryError(f"lasts: {quote(name)} is a sensor; what lasts is {quote(name + '_health')}")
        if name in network and name not in roots:
            raise QueryError(
                f"lasts: {quote(name)} has parents, so it has no one table to be drawn afresh from. "
                "Make its causes last, or give it a table in transitions"
            )
        if name not in may_last:
            raise QueryError(
                f"lasts: {unknown(name, 'a root of the network, or the health of a sensor', may_last)}"
            )
        if name in transitions:
            raise QueryError(f"{quote(name)} is in both lasts and transitions; leave it out of one")
    durations = {
        name: _seconds(f"lasts[{quote(name)}]", each, time is not None) for name, each in lasts.items()
    }
    if (length := None if step is None else _seconds("step", step, True)) == math.inf:
        raise QueryError("step must be finite")
    later, earlier, fixed = _later_network(spec, transitions)
    parents = [parent for name in transitions for parent in later.parents(name)]
    for name in (*lasts, *transitions, *earlier, *parents):
        if name in spec.rule.unknowable:
            raise QueryError(
                f"{quote(name)} depends on the action, which is not known, so it cannot be carried"
            )
    check_tables(network, [*lasts, *transitions, *earlier], QueryError)
    has_units = any(_amount(each)[1] for each in (*lasts.values(), step))
    return Timing(
        durations,
        later,
        tuple(transitions),
        earlier,
        fixed,
        times,
        unit,
        length,
        time_format,
        time_zone,
        has_units,
    )


def _is_name(given: Any) -> bool:
    return isinstance(given, str) and bool(given)


def _without_globs(lasts: Mapping[str, Any], may_last: list[str], network: Network) -> dict[str, Any]:
    """A name that is spelt out overrides a glob. A glob skips the names that start with `_`, unless it does too."""
    globbed: dict[str, Any] = {}
    spelt = dict(lasts)
    for key, duration in lasts.items():
        if not isinstance(key, str) or key in network or key in may_last:
            continue
        for name in (
            each for each in may_last if fnmatchcase(each, key) and (each[0] != "_" or key[0] == "_")
        ):
            spelt.pop(key, None)
            if name not in lasts and globbed.setdefault(name, duration) != duration:
                raise QueryError(
                    f"lasts: two globs give {quote(name)} different durations; spell its name out"
                )
    return globbed | spelt


def _check_time_format(time_format: Any, time_zone: Any) -> None:
    is_pattern = isinstance(time_format, str) and "%" in time_format
    if not (time_format is None or is_pattern or time_format in list(TIME_UNITS)):
        raise QueryError(
            f"the time format is {quote(time_format)}, but must be one of {listing(TIME_UNITS)}, "
            "or a strptime pattern such as '%d/%m/%Y %H:%M'"
        )
    try:
        if time_zone is not None:
            ZoneInfo(time_zone)
    except (LookupError, OSError, TypeError, ValueError):
        raise QueryError(
            f"the time zone is {quote(time_zone)}, but must be a name such as 'Europe/Oslo' or 'UTC'"
        ) from None


def unused_name(name: str, *taken: Container[str]) -> str:
    """A name for one of the engine's own variables."""
    while any(name in each for each in taken):
        name += "'"
    return name


def uniform_root(states: tuple[str, ...]) -> Node:
    return Node(states, (), np.full(len(states), 1 / len(states)))


def _mapping(keyword: str, given: Any, what: str) -> Mapping[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise QueryError(f"{keyword} is {quote(given)}, but must be {{variable: {what}}}")
    return {} if given is None else given


def _amount(duration: Any) -> tuple[Any, str | None]:
    """A duration as a number, which is of seconds if it has a unit; and that unit."""
    if isinstance(duration, timedelta | np.timedelta64):
        second: Any = timedelta(seconds=1) if isinstance(duration, timedelta) else np.timedelta64(1, "s")
        return duration / second, "s"
    if isinstance(duration, str) and (found := _DURATION.fullmatch(duration.strip().lower())):
        return float(found[1]) * _SECONDS[found[2] or "s"], found[2]
    return duration, None


def _seconds(name: str, duration: Any, timed: bool) -> float:
    """
    >>> [_seconds("X", each, True) for each in ("90s", "1.5 h", timedelta(days=2), "inf")]
    [90.0, 5400.0, 172800.0, inf]
    """
    where = f"{name} is {quote(duration)}"
    amount, unit = _amount(duration)
    if not is_number(amount) or not amount > 0:
        raise QueryError(
            f"{where}, but must be a positive number, a timedelta, text such as '90s', '15min', '6h' or '2d', "
            "or infinity"
        )
    if unit and not timed:
        raise QueryError(
            f"{where}, but with no time column a duration counts rows; give time, or a plain number"
        )
    return math.inf if amount > 1e300 else float(amount)


def _later_network(
    spec: QuerySpec, transitions: Mapping[str, Any]
) -> tuple[Network, dict[str, str], tuple[str, ...]]:
    network = spec.given
    earlier = {}
    fixed = []
    tables: dict[str, Any] = network.to_tables() if transitions else {}
    for name, entry in transitions.items():
        if name not in network:
            raise QueryError(f"transitions: {unknown(name, 'a variable of the network', network.variables)}")
        where = f"transitions[{quote(name)}]"
        states = network.states(name)
        if not (isinstance(entry, tuple | list) and len(entry) == 2 and isinstance(entry[0], tuple | list)):
            raise QueryError(f"{where} is {quote(entry)}, but must be ([parents], table)")
        for parent in entry[0]:
            variable = parent.variable if isinstance(parent, Previous) else parent
            if isinstance(variable, Previous):
                raise QueryError(
                    f"{where}: {parent!r} is a delay of more than one row, which cannot be tracked"
                )
            if variable not in network:
                raise QueryError(
                    f"{where}: {unknown(variable, 'a variable of the network', network.variables)}"
                )
        is_sensor = any(sensor.name == name for sensor in spec.sensors)
        if list(entry[0]) == [Previous(name)] and not is_sensor and _is_identity(entry[1], len(states)):
            fixed.append(name)
            tables[name] = uniform_root(states)
            continue
        for parent in entry[0]:
            if isinstance(parent, Previous) and parent.variable not in earlier:
                earlier[parent.variable] = unused_name(repr(parent), spec.network)
                tables[earlier[parent.variable]] = uniform_root(network.states(parent.variable))
        parents = [earlier[each.variable] if isinstance(each, Previous) else each for each in entry[0]]
        tables[name] = states, parents, entry[1]
    later = located_network(tables, dict.fromkeys(transitions, "transitions")) if transitions else network
    return later, earlier, tuple(fixed)


def _is_identity(table: Any, states: int) -> bool:
    return bool(np.array_equal(table, np.eye(states)))
