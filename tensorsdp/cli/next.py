"""`tensorsdp next`."""

import functools
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import typer

from tensorsdp import QueryError, Ranking, Selection, files
from tensorsdp.cli.advice import advise, are_worthless
from tensorsdp.cli.batches import Advance, map_batches
from tensorsdp.cli.costs import By, Costs, cost_files, read_costs, spelt
from tensorsdp.cli.flags import QueryFlags, ReadingPairs, without_flags
from tensorsdp.cli.inputs import Errors, Input, OnErrors, ReadingsPath, RowNumber
from tensorsdp.cli.outcome import stop_if_signalled
from tensorsdp.cli.outputs import (
    OutputFormat,
    OutputPath,
    allows_bar,
    choose_format,
    refuse_overwriting,
    write,
)
from tensorsdp.cli.selected_row import select_row
from tensorsdp.cli.shown_rows import TERMINAL_ROWS, show_rows
from tensorsdp.cli.terminal import say
from tensorsdp.files import Batch
from tensorsdp.text import counted, printable

_REMEMBERED_ROWS = 2**14
_NOT_COVERED = (
    "it is only for tests in the rule's order, with no evidence, gap or group that the calibration lacked"
)

Select = Callable[[tuple[tuple[str, str | None], ...]], Selection]
"""From the items of a reading to its best set within the budget."""


@without_flags("variance", "device")
def next(
    flags: QueryFlags,
    readings: ReadingsPath = None,
    reading: ReadingPairs = None,
    row: RowNumber = None,
    costs: Costs = None,
    by: By = None,
    budget: Annotated[
        float | None, typer.Option(metavar="COST", help="Find the best set that costs at most this.")
    ] = None,
    output: OutputPath = None,
    format: OutputFormat = None,
    errors: OnErrors = Errors.raise_,
) -> None:
    """Show what to observe next: the hidden variable that brings the most for its cost.

    One reading gets a ranking. READINGS, -o or --format gives a row of output for each reading.
    With --min-sdp, a reading that is stable is told to stop.
    """
    source = Input(flags, readings, reading, errors, row=row)
    to_table = output is not None or format is not None
    if row is not None and to_table:
        raise typer.BadParameter("--row prints a ranking; leave out -o and --format, or --row")
    chosen_format = choose_format(output, format)
    refuse_overwriting(output, *flags.files, readings, *cost_files(costs))
    query = flags.compile()
    prices = read_costs(query, costs, flags)
    rank = functools.partial(query.rank_observations, costs=prices, by=by and by.value)
    if budget is not None and not budget >= 0:
        raise QueryError(f"budget is {budget}, but must be a number, 0 or more")
    if budget is not None and query.promise is not None:
        say("warning: --budget chooses other tests than the rule would, so its promise is not for these rows")
    is_promised = query.promise is not None and budget is None
    checked = rank([])  # Wrong costs, or a wrong measure, are refused before any row is read.

    @functools.lru_cache(_REMEMBERED_ROWS)
    def select(cells: tuple[tuple[str, str | None], ...]) -> Selection:
        stop_if_signalled()
        return query.select_observations(dict(cells), prices or dict.fromkeys(query.hidden, 1), budget or 0)

    if row is not None or not (readings is not None or to_table):
        selected = select_row(query, source)
        best_set = None if budget is None else (select(tuple(selected.cells.items())), budget)
        if is_promised and not query.next(selected.readings).covered[0]:
            say(f"warning: this reading is not covered by the promise: {_NOT_COVERED}")
        advise(selected, rank, best_set, priced=prices is not None)
        return
    counts = files.RowCounts()
    uncovered = 0

    def tabulate(batch: Batch, advance: Advance) -> Any:
        nonlocal uncovered
        covered = query.next(batch.readings, errors=errors.value).covered if is_promised else None
        ranking = rank(batch.readings, errors=errors.value, progress=advance if budget is None else False)
        counts.count(batch.observed, ranking.status)
        goes_on = (ranking.status == "ok") & ~getattr(ranking, "stable", np.False_)
        choice = (
            _best_one(ranking, goes_on)
            if budget is None
            else _best_sets(ranking, goes_on, batch, select, advance)
        )
        table = _table(ranking, choice, with_candidates=chosen_format is not None)
        if covered is not None:
            table = table.append_column("covered", pa.array(covered))
            uncovered += int(np.count_nonzero(~covered & (ranking.status == "ok")))
        return batch.output(table)

    bar = allows_bar(output, chosen_format)
    added = 8 * len(checked.candidates)
    with map_batches(query, source, tabulate, bar=bar, added_columns=added) as tables:
        if chosen_format is None:
            found = files.first_rows(tables, TERMINAL_ROWS)
            tables.close()  # This clears the progress bar. The other rows are not computed, since nobody sees them.
            show_rows(*found)
            return
        write(tables, output, chosen_format)
    invalid = f", {counts.statuses['invalid']:,} invalid" if counts.statuses["invalid"] else ""
    say(f"{counted(counts.rows, 'row')}, {counts.statuses['impossible']:,} impossible{invalid}")
    say(printable(f"evidence: {', '.join(counts.evidence) or 'none'}"))
    if uncovered:
        say(f"warning: the promise does not cover {counted(uncovered, 'row')}: {_NOT_COVERED}")


def _best_one(ranking: Ranking, goes_on: Any) -> dict[str, Any]:
    goes_on = goes_on & ~are_worthless(ranking)
    best = np.where(goes_on, np.array(list(map(spelt, ranking.best)), object), np.array(None))
    expected = ranking.sdp.copy()
    for name, column in zip(map(spelt, ranking.candidates), ranking.expected_sdp.T, strict=True):
        np.copyto(expected, column, where=best == name)
    return {"next": _names(best), "expected_sdp": expected}


def _best_sets(
    ranking: Ranking, goes_on: Any, batch: Batch, select: Select, advance: Advance
) -> dict[str, Any]:
    best = []
    for cells, is_wanted, sdp in zip(batch.states(), goes_on, ranking.sdp, strict=True):
        best.append(select(tuple(cells.items())) if is_wanted else Selection((), 0.0, sdp))
        advance(1)
    return {
        "next": _names([",".join(each.variables) for each in best]),
        "expected_sdp": np.array([each.expected_sdp for each in best], float),
        "cost": np.array([each.cost for each in best], float),
    }


def _table(ranking: Ranking, choice: dict[str, Any], with_candidates: bool) -> Any:
    columns = {"sdp": ranking.sdp, **choice, "status": ranking.status}
    if with_candidates:
        for name, column in zip(ranking.candidates, ranking.expected_sdp.T, strict=True):
            columns[f"expected_sdp_{spelt(name)}"] = column
    columns["current_probability"] = ranking.probability
    columns["current_decision"] = pa.array(ranking.outcome, mask=ranking.status != "ok")
    columns["most_informative"] = _names(
        ranking.best_by("information" if np.isfinite(ranking.information).any() else ranking.by)
    )
    if hasattr(ranking, "stable"):
        columns["stable"] = ranking.stable
    return pa.table(columns)


def _names(names: Any) -> Any:
    return pa.array(list(map(spelt, names)), pa.string()).fill_null("")
