"""Which columns of the readings are evidence, and for which variables."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, fields
from operator import itemgetter
from typing import Any

from tensorsdp.errors import QueryError, ReadingError, Remedy
from tensorsdp.forking import cached_property
from tensorsdp.io.readings.states import StateCodes
from tensorsdp.model.cells import CellMeanings
from tensorsdp.model.gaps import Missing
from tensorsdp.model.names import lookalikes, without_unit
from tensorsdp.model.network import Network, labels_of, spare_columns
from tensorsdp.model.notation import PLAIN, Notation
from tensorsdp.text import fold, listing, nearest, quote, unknown

# Dict readings with ever new sets of keys must not fill the memory.
_REMEMBERED_HEADERS = 1024

MAX_COLUMNS = 100_000
_DOUBT = re.compile(r"(.+)[_ .-]doubts?", re.I | re.S)


def check_width(count: int, what: str = "columns") -> None:
    """Refuse readings with more than `MAX_COLUMNS` columns or keys."""
    if count > MAX_COLUMNS:
        raise ReadingError(
            f"the readings have at least {count:,} {what}, past the limit of {MAX_COLUMNS:,}; "
            "give each reading a row of its own, and leave out what you do not need"
        )


@dataclass
class Header:
    """What the column names of a table, or the keys of dicts, mean under a schema."""

    names: tuple[Hashable, ...]
    observed: tuple[str, ...]
    columns: tuple[Hashable, ...]
    """For each observed variable its column, or `ABSENT`."""
    codes: tuple[StateCodes, ...]
    has_evidence: bool
    names_a_variable: bool
    """Whether any column names a variable other than the decision's, even one that is not evidence."""
    strangers: tuple[Hashable, ...]
    """The columns that nothing accounts for."""
    lacking: tuple[str, ...]
    """The variables that may be evidence, but have no column."""
    stamps: tuple[Hashable, ...]
    """For each of the schema's stamps its column, or `ABSENT`."""
    labels: tuple[Hashable, StateCodes] | None
    """The column of the decision's variable, if it has one; and the codes of its cells."""
    doubts: dict[str, Hashable]
    """For each sensor that has one, its column `<sensor>_doubt`."""
    names_checked: bool = False
    """Whether the guards have passed these names already."""

    @cached_property
    def has_lost_states(self) -> bool:
        """Whether pandas could have turned a state of some column into NaN."""
        return any(codes.lost_by_pandas for codes in self.codes)

    @cached_property
    def is_learned(self) -> bool:
        """Whether the network remembers what `learn` made of some column."""
        return any(codes.meanings.labels.column is not None for codes in self.codes)

    @cached_property
    def cells(self) -> Callable[[dict[Any, Any]], Iterable[Any]]:
        """A function from a dict with these keys to its cell for each observed variable."""
        if len(self.columns) > 1 and ABSENT not in self.columns:
            return itemgetter(*self.columns)
        return lambda reading: map(reading.get, self.columns)


ABSENT: Hashable = object()


@dataclass(frozen=True)
class Schema:
    """What a query takes as evidence. With `observed=None`, that is every column that names a variable."""

    network: Network
    decided: tuple[str, ...] = ()
    """The variables that the decision is about, which are never evidence."""
    observed: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()
    titles: bool = True
    notation: Notation = PLAIN
    unknowable: tuple[tuple[str, str], ...] = ()
    """The variables that no column may read, each with the reason."""
    aliases: tuple[tuple[str, str], ...] = ()
    """Pairs of a name that users know, and the variable that a column of that name reads."""
    stamps: tuple[str, ...] = ()
    """The columns that give each row's time or unit."""
    missing: Missing = Missing()  # noqa: RUF009
    sensors: tuple[str, ...] = ()
    takes_any: bool = False
    """Whether the table is to be learned from, so that no variable tells which row is its header."""
    watched: tuple[str, ...] | None = None
    """For a tracker, the sensors that take a column `<sensor>_doubt`."""
    header_rows: int = 1
    """How many rows the header of a file has. The first names the columns."""
    contested: tuple[str, ...] = ()
    """Those of `decided` that could be read too, so that a column for one is in doubt."""
    groups: str | None = None
    """The column of a promise's groups. A row that has taken no test may have no other."""

    def header(self, names: tuple[Hashable, ...]) -> Header:
        """Match column names to variables. Unless `observed` is given, they come in the network's order."""
        header = self._headers.get(names)
        if header is None:
            if len(self._headers) >= _REMEMBERED_HEADERS:
                self._headers.clear()
            header = self._headers[names] = self._match(names)
        return header

    def passed_through(self, names: Sequence[str], keep_readings: bool = False) -> list[str]:
        """The columns of an input that its output keeps."""
        header = self.header(tuple(names))
        evidence = set(() if keep_readings else header.columns).difference(header.stamps)
        return [name for name in names if name not in evidence]

    def ignores(self, column: Hashable) -> bool:
        """Whether a column is known to be no evidence: it is under `ignore`, or `learn` had no use for it."""
        return column in self._ignored

    def variable(self, column: Hashable) -> str | None:
        """The one variable that a column names."""
        found = self.variables(column)
        if len(found) > 1 and any(map(self._may_be_evidence, found)):
            raise ReadingError(
                f"the column {quote(column)} could be any of {listing(found)}; spell one variable exactly, "
                "or list the column under ignore"
            )
        return found[0] if found else None

    def variables(self, column: Hashable) -> list[str]:
        """The variables that a column may name: by their name, or else by their title; or else so, with a unit."""
        for name in (str(column), without_unit(str(column))):
            if found := self._by_name(name) or self._titled(name):
                return found
        return []

    def _by_name(self, name: str) -> list[str]:
        """Exactly, or else but for letter case and spaces around it."""
        for exact in (name, name.strip()):
            if exact in self.network:
                return [exact]
            if exact in self._aliases:
                return [self._aliases[exact]]
        return self._folded.get(fold(name), [])

    def _titled(self, name: str) -> list[str]:
        found = self._by_title.get(fold(name), [])
        return [each for each in found if labels_of(self.network, each).title == name] or found

    def codes(self, variable: str) -> StateCodes:
        """The look-up from a variable's cells to their codes."""
        if variable not in self._codes:
            self._codes[variable] = StateCodes(
                CellMeanings(
                    self.network.states(variable),
                    labels_of(self.network, variable),
                    self.titles,
                    self.notation,
                    self.missing.of(variable),
                )
            )
        return self._codes[variable]

    def code_columns(self) -> tuple[str, ...]:
        """The variables along the columns of an array of codes."""
        if self.observed is None:
            raise QueryError("codes have no column names; give compile(..., observed=[...]) their order")
        return self.observed

    def require_observed(self, header: Header) -> None:
        """Refuse a table that lacks a column of `observed`: its readings would pass for blank."""
        for name, column in zip(self.stamps, header.stamps, strict=True):
            if column is ABSENT:
                raise ReadingError(
                    f"the time or the unit: {unknown(name, 'a column', map(str, header.names))}"
                )
        missing = [v for v, column in zip(header.observed, header.columns, strict=True) if column is ABSENT]
        if missing:
            used = set(header.columns)
            spare = [str(name) for name in header.names if name not in used]
            close = nearest(missing[0], spare)
            hint = "." if close is None else f"; is it {quote(close)}?"
            raise ReadingError(
                f"`observed` lists {listing(missing)}, for which there is no column{hint} "
                f"The columns are {listing(header.names)}"
            )

    def no_evidence(self, names: tuple[Hashable, ...]) -> str:
        """The message for columns of which none names a variable."""
        wanted = self.observed or [name for name in self.network.variables if name not in self.decided]
        other = (
            " other than the decision's"
            if any(set(self.variables(name)) & set(self.decided) for name in names)
            else ""
        )
        hint = next(
            (f"; is {quote(name)} meant as {quote(v)}?" for name, v in lookalikes(names, wanted)), "."
        )
        return (
            f"no column names a variable of the network{other}{hint} The columns are {listing(names)}; "
            f"the variables are {listing(wanted)}"
        )

    def _may_be_evidence(self, variable: str) -> bool:
        return variable in self._evidence

    def _doubted_by(self, column: Hashable) -> str | None:
        """The sensor whose prior a tracker takes from this column. Any other such column would be lost in silence."""
        found = _DOUBT.fullmatch(str(column).strip())
        if self.watched is None or found is None:
            return None
        for sensor in self.variables(found[1]):
            if sensor in self.watched:
                return sensor
        raise ReadingError(
            f"the column {quote(column)} gives a doubt, but {unknown(found[1], 'a watched sensor', self.watched)}. "
            "A sensor is watched if it has bins, is under `stuck`, and its health lasts",
            Remedy("rename the column"),
            Remedy("list it under {}", "ignore"),
        )

    def _match(self, names: tuple[Hashable, ...]) -> Header:
        check_width(len(names))
        found: dict[str, Hashable] = {}
        doubts: dict[str, Hashable] = {}
        strangers = []
        left_out = []
        counts = Counter(names)
        ignored = self._ignored
        stamps = tuple(_column_named(each, names) for each in self.stamps)
        # A variable's own name wins, so `Temp (raw)` beside `Temp` is just another column.
        spelt = {each for name in names if name not in ignored for each in self._by_name(str(name))}
        for name in names:
            is_spelt = bool(self._by_name(str(name)))
            meant = self.variables(name)
            if name in ignored:
                left_out += meant
            elif not is_spelt and (name in stamps or (meant and spelt.issuperset(meant))):
                continue
            elif not meant and (sensor := self._doubted_by(name)) is not None:
                if doubts.setdefault(sensor, name) is not name or counts[name] > 1:
                    raise ReadingError(f"two columns give the doubt about {quote(sensor)}; keep one")
            elif (variable := self.variable(name)) is None:
                strangers.append(name)
            elif variable in self.contested and self.observed is None and variable not in self.ignore:
                raise ReadingError(
                    f"the column {quote(name)} names {quote(variable)}, on which the utilities depend. It may hold "
                    "findings, or the truth as it turned out later",
                    Remedy("list it under {}, with the other evidence, if it holds findings", "observed"),
                    Remedy("under {} if it does not", "ignore"),
                )
            elif not self._may_be_evidence(variable):
                left_out.append(variable)
            elif why := dict(self.unknowable).get(variable):
                raise ReadingError(f"the column {quote(name)}: {why}; list it under ignore")
            elif counts[name] > 1:
                raise ReadingError(f"the column {quote(name)} is repeated; keep one")
            elif found.setdefault(variable, name) is not name:
                raise ReadingError(
                    f"the columns {quote(found[variable])} and {quote(name)} both name the variable "
                    f"{quote(variable)}; keep one"
                )
        wanted = self.observed
        if wanted is None:
            wanted = tuple(filter(self._may_be_evidence, self.network.variables))
        observed = tuple(each for each in wanted if each in found or self.observed is not None)
        for variable in found:
            self.codes(variable).meanings.check_gap_codes(variable)
        has_groups = self.groups is not None and fold(self.groups) in (fold(str(name)) for name in names)
        only_stamps = set() < set(names) <= {*stamps, *doubts.values()}
        return Header(
            names,
            observed,
            columns=tuple(found.get(each, ABSENT) for each in observed),
            codes=tuple(map(self.codes, observed)),
            has_evidence=bool(found),
            names_a_variable=bool(found or set(left_out).difference(self.decided))
            or only_stamps
            or has_groups,
            strangers=tuple(strangers),
            lacking=tuple(each for each in wanted if each not in found and not each.startswith("_")),
            stamps=stamps,
            doubts=doubts,
            labels=next(
                (
                    (name, self.codes(*self.decided))
                    for name in names
                    if counts[name] == 1 and self.variables(name) == list(self.decided)
                ),
                None,
            )
            if len(self.decided) == 1
            else None,
        )

    @cached_property
    def _ignored(self) -> frozenset[str]:
        return spare_columns(self.network).union(self.ignore).difference(self.observed or ())

    @cached_property
    def _evidence(self) -> frozenset[str]:
        if self.observed is not None:
            return frozenset(self.observed)
        return frozenset(self.network.variables) - {*self.decided, *self.ignore}

    @cached_property
    def _folded(self) -> dict[str, list[str]]:
        folded: dict[str, list[str]] = {}
        for name, variable in (*((each, each) for each in self.network.variables), *self.aliases):
            folded.setdefault(fold(name), []).append(variable)
        return folded

    @cached_property
    def _aliases(self) -> dict[str, str]:
        return dict(self.aliases)

    @cached_property
    def _by_title(self) -> dict[str, list[str]]:
        titled: dict[str, list[str]] = {}
        for name in self.network.variables if self.titles else ():
            if title := fold(labels_of(self.network, name).title):
                titled.setdefault(title, []).append(name)
        return titled

    @cached_property
    def _headers(self) -> dict[tuple[Hashable, ...], Header]:
        return {}

    @cached_property
    def _codes(self) -> dict[str, StateCodes]:
        return {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema, tuple(getattr(self, field.name) for field in fields(self))


def _column_named(name: str, columns: tuple[Hashable, ...]) -> Hashable:
    """The column with this name, exactly or else but for case and spaces; or `ABSENT`."""
    found: list[Hashable] = [each for each in columns if each == name]
    found = found or [each for each in columns if fold(str(each)) == fold(name)]
    if len(found) > 1:
        raise ReadingError(f"the columns {listing(found)} could each be {quote(name)}; keep one")
    return found[0] if found else ABSENT
