"""Gathering a report's rows, and putting its page together."""

from __future__ import annotations

import base64
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tensorsdp.backends.workers import Progress
from tensorsdp.errors import QueryError, ReadingError
from tensorsdp.files import Batch, as_texts, read_batches, read_whole
from tensorsdp.io.files import naming, replacing
from tensorsdp.io.readings import open_readings
from tensorsdp.io.readings.columns import cell_at
from tensorsdp.io.readings.named_columns import named_columns
from tensorsdp.model.arguments import check_names
from tensorsdp.model.spec import checksum_of
from tensorsdp.pages import Grid, Part, render, shown
from tensorsdp.plot.canvas import as_png, label, matplotlib
from tensorsdp.plot.costs import cost_curve
from tensorsdp.query import Errors, Query, prepare, schema_of, spec_of
from tensorsdp.reporting import promises, sections
from tensorsdp.reporting.rows import KeptReadings
from tensorsdp.reporting.tally import Ids, Tally, checksum_of_readings
from tensorsdp.tasks.evaluate import sdps_of
from tensorsdp.tasks.observing.candidates import check_candidates
from tensorsdp.tasks.observing.summary import ReplaySummary
from tensorsdp.tasks.question import in_words, options_of
from tensorsdp.tasks.reasons.reasons import Reasons
from tensorsdp.tasks.stability import USUAL_CUT
from tensorsdp.text import counted, in_a_sentence, percent, quote, unknown

if TYPE_CHECKING:
    from tensorsdp.tasks.tracking.tracker import Tracker

PathLike = str | os.PathLike[str]

_OTHER_LEVELS = (0.8, 0.9, 0.95, 0.99)
# In inches. A small figure keeps its text legible on a phone.
_SIZE = (5.2, 3.8)
_WIDE = (6.4, 4.4)


class _Picture(NamedTuple):
    png: str
    caption: str


def report(
    query: Query | Tracker,
    readings: Any = None,
    path: PathLike | None = None,
    *,
    cases: Any = None,
    costs: Mapping[Any, float] | None = None,
    by: str | None = None,
    ids: Iterable[str] | None = None,
    errors: Errors = "raise",
    progress: Progress = False,
) -> None:
    """Write one page of HTML: the question, the decisions, the most fragile rows, and the commonest reasons.

    Args:
        query: or a `Tracker`, for a log. A copy of it takes the rows, so it stays as it is.
        readings: a table, or the path of a file of any size. With None, the page is of the cases alone.
        cases: past cases to replay, as a table or a path. They need a query with `min_sdp`. Under a promise they are
            as for `check`, and the page leads with the verdict.
        costs: as for `replay`, and so is `by`. They also choose each fragile row's next test.
        ids: the columns that identify a row. By default the page has only row numbers, and a log's units and times.
    """
    files = [each for each in (readings, cases) if isinstance(each, str | os.PathLike)]
    page = Report(query, path, costs=costs, by=by, ids=ids, errors=errors, files=files)
    if cases is not None:
        is_file = isinstance(cases, str | os.PathLike)
        page.add_cases(
            read_whole(cases, page._query, errors=errors) if is_file else cases, bar=progress is True
        )
    if isinstance(readings, str | os.PathLike):
        for batch in read_batches(readings, query, errors=errors):
            page.add(batch, progress)
    elif readings is not None:
        page.add(readings, progress)
    page.write(bar=progress is True)


class Report:
    """What `report` does, in steps, for readings that come in batches. The page gives the checksums of `files`."""

    def __init__(
        self,
        query: Query | Tracker,
        path: PathLike | None,
        *,
        costs: Mapping[Any, float] | None = None,
        by: str | None = None,
        ids: Iterable[str] | None = None,
        errors: Errors = "raise",
        files: Sequence[PathLike] = (),
    ) -> None:
        if not isinstance(query, Query) and not hasattr(query, "update"):
            raise QueryError(f"report takes a Query or a Tracker, not {quote(query)}")
        if not isinstance(path, str | os.PathLike) or Path(path).suffix.lower() not in (".html", ".htm"):
            raise QueryError(
                f"a report is a page of HTML, so its name must end with .html, not {quote(path)}"
            )
        # What would stop the page at the end is said before the work.
        if not Path(path).parent.is_dir():
            raise QueryError(f"{path}: there is no folder {quote(str(Path(path).parent))} to write it in")
        matplotlib("figure")
        self._spec = spec_of(query)
        self._schema = schema_of(query)
        self._path = path
        self._query = query if isinstance(query, Query) else Query(self._spec)
        self._tally = Tally(self._spec)
        self._costs = costs
        self._errors = errors
        self._bar = False
        self._ids = None if ids is None else check_names("ids", ids)
        self._by = check_candidates(self._spec, None, costs, by).by
        if self._spec.promise is not None:
            self._costs = costs = self._spec.promise.costs
        self._summaries: dict[str, ReplaySummary] = {}
        self._tracker = None
        self._options = options_of(self._spec)
        self._checksums = [("The network’s tables", checksum_of(self._spec.given))]
        self._checksums += [
            (Path(each).name, _checksum_of_file(each)) for each in files if os.path.isfile(each)
        ]
        if costs is not None:
            self._options["costs"] = ", ".join(f"{shown((test,))}={cost:g}" for test, cost in costs.items())
        if not isinstance(query, Query):
            from tensorsdp.reporting.log import Log, options_of_tracker  # These load Numba.

            self._tracker = query.copy()
            self._log = Log()
            self._options |= options_of_tracker(query)

    @property
    def rows(self) -> int:
        return self._tally.rows

    @property
    def not_ok(self) -> Mapping[str, int]:
        """The rows with no decision, by their status."""
        return self._tally.not_ok

    @property
    def verdict(self) -> str | None:
        """That of the cases on a promise."""
        return self._summaries["as used"].verdict if self._summaries else None

    def add(self, readings: Any, progress: Progress = False) -> None:
        """Take the next rows: a `Batch` of a file, or a table."""
        if isinstance(readings, Batch):
            table = readings.readings
            kept = readings.kept
            ids: Ids = partial(_texts_at, kept.select(self._id_columns(kept.column_names)))
        else:
            readings = list(readings) if isinstance(readings, Iterator) else readings
            table = open_readings(readings, self._schema, self._errors)
            ids = self._ids_in(readings, table.index)
            self._checksums.append(("The readings’ evidence", checksum_of_readings(self._spec, table)))
        if self._tracker is None:
            self._tally.add(table, self._query.evaluate(table, errors=self._errors, progress=progress), ids)
        else:
            result = self._tracker.update(table, errors=self._errors, progress=progress)
            self._tally.add(table, result, ids)
            self._log.add(result)

    def add_cases(self, cases: Any, bar: bool = False) -> None:
        """Replay a table of past cases: under the query's `min_sdp`, and under some other levels for the curve."""
        spec = self._spec
        table = open_readings(cases, schema_of(self._query), self._errors)
        if not table.rows:
            raise ReadingError("there are no cases to replay")
        if spec.promise is None:
            as_used = self._query.replay(
                table, self._costs, by=self._by, errors=self._errors, progress=bar
            ).summary()
        else:
            as_used = self._query.check(table, errors=self._errors, progress=bar)
        self._summaries = {"as used": as_used}
        for level in _OTHER_LEVELS:
            if set(spec.levels or ()) != {level}:
                other = Query(spec.with_levels((level,) * len(spec.rule.actions)))
                found = other.replay(
                    table, self._costs, by=self._by, errors=self._errors, progress=bar
                ).summary()
                costs = [each.mean_cost for each in self._summaries.values()]
                # Points that lay closer than this would hide each other's labels.
                if all(abs(found.mean_cost - cost) > 0.08 * max(costs) for cost in costs):
                    self._summaries[f"SDP {percent(level)}"] = found
        self._checksums.append(("The cases’ evidence", checksum_of_readings(spec, table)))

    def write(self, bar: bool = False) -> None:
        """The file appears whole or not at all. `bar` shows the progress of the search for reasons."""
        self._bar = bar
        if not self._tally.rows and not self._summaries:
            raise ReadingError("there are no rows to report on")
        title = (
            "How stable are these decisions?" if self._spec.promise is None else "A rule for stopping early"
        )
        parts = [(heading, list(each)) for heading, each in self._sections()]
        page = render("report.html", title=title, sections=parts)
        with naming(self._path), replacing(self._path) as temporary:
            temporary.write_text(page, "utf-8")

    def _sections(self) -> Iterator[tuple[str, Iterable[Part | _Picture | promises.Callout]]]:
        spec = self._spec
        tally = self._tally
        decided = int(self._tally.decided.sum())
        as_used = self._summaries.get("as used")
        if spec.promise is not None:
            yield "The promise", promises.lead(spec, spec.promise, as_used)
            if as_used is not None:
                yield "Stopping early", self._stopping(as_used)
        question = in_words(spec)
        if spec.levels is None:
            question[-1] += f" Here a decision is called stable if its SDP is at least {percent(USUAL_CUT)}."
        question[-1] += " Otherwise it is fragile. A stable decision may still be a wrong one."
        yield "The question", question
        picture = [self._decisions()] if decided else []
        if tally.rows:
            yield "The decisions", [*sections.decisions(spec, tally), *picture]
        if self._tracker is not None and decided:
            yield "Over time", self._timelines()
            yield "Episodes", self._log.parts()
        if tally.fragile.rows:
            yield "The most fragile rows", self._fragile()
        if self._tracker is None and tally.sample.rows:
            reasons = self._reasons(KeptReadings(tally.sample.rows))
            yield (
                "The commonest reasons",
                sections.commonest_reasons(spec, tally.sample.rows, reasons, decided - tally.unread),
            )
        if as_used is not None and spec.promise is None:
            yield "Stopping early", self._stopping(as_used)
        read = f", and took these as evidence: {in_a_sentence(list(tally.evidence)) or 'none'}"
        made = (
            f"read {counted(tally.rows, 'row')}{read}" if tally.rows else "made it from the past cases alone"
        )
        yield (
            "How this page was made",
            [
                f"tensorsdp {version('tensorsdp')} {made}.",
                Grid(["Option", "Value"], list(self._options.items())),
                Grid(["Input", "SHA-256"], self._checksums),
            ],
        )

    def _decisions(self) -> _Picture:
        rule = self._spec.rule
        draw = self._tally.cloud.draw
        if rule.inputs:
            return _picture(
                draw, "The rows by their SDP. The further left, the likelier the decision is to change."
            )
        return _picture(
            lambda ax: draw(ax).set_xlabel(label(rule.quantity_in_words), parse_math=False, usetex=False),
            "Each dot is one row or more. The lower it lies, the likelier its decision is to change.",
        )

    def _timelines(self) -> Iterator[Part | _Picture]:
        log = self._log
        if len(log.units) > len(log.histories):
            yield f"These are the first {len(log.histories)} of {len(log.units):,} units."
        caption = "The decision’s probability and its SDP. A sensor’s strip darkens where it is doubted."
        for unit, history in log.histories.items():
            if history.has_rows:
                yield _picture(
                    history.draw, f"Unit {unit}. {caption}" if len(log.units) > 1 else caption, _WIDE
                )

    def _fragile(self) -> Iterator[Part]:
        rows = self._tally.fragile.rows
        fragile = int((self._tally.decided - self._tally.stable).sum())
        which = (
            "These are all the fragile rows"
            if len(rows) == fragile
            else f"These are {len(rows)} of {fragile:,}"
        )
        if self._tracker is not None:
            yield f"{which}, with the lowest SDP first. Each decision rests on the earlier rows as well as its own."
            yield sections.fragile_rows(self._spec, rows, None, ())
            return
        if (
            self._spec.levels is not None
        ):  # A verdict stops once it is clear, when its estimate may still be loose.
            sdps = sdps_of(
                *prepare(Query(self._spec.with_levels(None)), KeptReadings(rows), None, None)
            ).tolist()
            rows = [row._replace(sdp=sdp) for row, sdp in zip(rows, sdps, strict=True)]
            rows.sort(key=lambda row: round(row.sdp, 12))
        readings = KeptReadings(rows)
        tests = (
            Query(self._spec.with_levels(self._spec.levels))
            .rank_observations(
                readings, costs=self._costs, by=self._by, expected_sdp=self._by == "expected_sdp"
            )
            .best
        )
        yield (
            f"{which}, with the lowest SDP first. “Because” gives findings that are nearly always enough for the "
            "decision, though the row’s others may point the other way. “Overturned by” gives a few changes that would "
            "lead to another decision. The next test is the one that would tell most for its cost."
        )
        yield sections.fragile_rows(self._spec, rows, self._reasons(readings), list(tests))

    def _reasons(self, readings: KeptReadings) -> Reasons:
        return self._query.reasons(
            readings, level=sections.levels_for_reasons(self._spec), progress=self._bar
        )

    def _stopping(self, summary: ReplaySummary) -> Iterator[Part | _Picture]:
        yield from promises.replay(self._spec, summary)
        if summary.cases:
            yield _picture(
                lambda ax: cost_curve(self._summaries, ax=ax),
                "What more testing buys. “As used” is this rule. The other points stop once any decision has the same "
                "chance of standing. The bars are 95% confidence intervals.",
            )

    def _id_columns(self, names: Sequence[str]) -> list[str]:
        """A page is handed to others, so it shows no column that the user has not named."""
        for name in self._ids or ():
            if name not in names:
                raise QueryError(f"ids: {unknown(name, 'a column that is passed through', names)}")
        if self._ids is not None:
            return list(self._ids)
        return [name for name in self._schema.stamps if name in names]

    def _ids_in(self, table: Any, index: Any) -> Ids:
        try:
            columns = named_columns(table, set(self._schema.ignore).difference(self._ids or ()))[0]
        except ReadingError:  # One reading, or an array.
            columns = {}
        if index is not None and index.name is not None:
            columns = {str(index.name): index.to_numpy()} | columns
        names = self._id_columns(list(columns))
        return lambda at: {name: _as_id(cell_at(columns[name], at)) for name in names}


def _texts_at(table: Any, at: int) -> dict[str, str]:
    return {
        name: text for name, (text,) in zip(table.column_names, as_texts(table[at : at + 1]), strict=True)
    }


def _as_id(cell: Any) -> str:
    return "" if cell is None else f"{cell:.15g}".replace("nan", "") if isinstance(cell, float) else str(cell)


def _picture(draw: Callable[[Any], object], caption: str, size: tuple[float, float] = _SIZE) -> _Picture:
    return _Picture(base64.b64encode(as_png(draw, size)).decode(), caption)


def _checksum_of_file(path: PathLike) -> str:
    with naming(path), open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
