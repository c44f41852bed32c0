"""`tensorsdp next`."""

import functools
from collections import Counter
from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import typer

from tensorsdp.cli.batches import Advance, map_batches
from tensorsdp.cli.costs import Costs, Measure, cost_files, read_costs
from tensorsdp.cli.flags import QueryFlags, ReadingPairs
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
from tensorsdp.cli.selected_row import SelectedRow, cells_of, select_row, unless_too_large
from tensorsdp.cli.shown_rows import TERMINAL_ROWS, first_rows, show_rows
from tensorsdp.cli.terminal import counted, say, show, show_table
from tensorsdp.errors import TensorSDPWarning, printable, warn
from tensorsdp.methods.sampling.fallback import allows_estimates
from tensorsdp.query import Query, spec_of
from tensorsdp.tasks.observing.offer import TIE, check_budget, check_offer
from tensorsdp.tasks.observing.ranking import Ranking, columns_of, gains_of
from tensorsdp.tasks.observing.selection import Selection
from tensorsdp.tasks.result import Result

if TYPE_CHECKING:
    from tensorsdp.io.readings.sources import Batch

_REMEMBERED_ROWS = 2**14
_LAST_COLUMNS = 3  # Those after the candidates' own.


def next(
    flags: QueryFlags,
    readings: ReadingsPath = None,
    reading: ReadingPairs = None,
    row: RowNumber = None,
    costs: Costs = None,
    by: Annotated[Measure, typer.Option(help="The gain to rank by.")] = Measure.expected_sdp,
    per_cost: Annotated[bool, typer.Option("--per-cost", help="Rank by the gain for the cost.")] = False,
    budget: Annotated[
        float | None, typer.Option(metavar="COST", help="Find the best set that costs at most this.")
    ] = None,
    output: OutputPath = None,
    format: OutputFormat = None,
    errors: OnErrors = Errors.raise_,
) -> None:
    """Show what to observe next: what each unread variable of H would bring.

    One reading gets a ranking. READINGS, -o or --format gives a row of output for each reading.
    """
    source = Input(flags, readings, reading, errors, row=row)
    to_table = output is not None or format is not None
    if row is not None and to_table:
        raise typer.BadParameter("--row prints a ranking; leave out -o and --format, or --row")
    chosen_format = choose_format(output, format)
    refuse_overwriting(output, *flags.files, readings, *cost_files(costs))
    query = flags.compile()
    spec = spec_of(query)
    prices = dict.fromkeys(spec.all_hidden, 1.0) if costs is None else read_costs(spec, costs, flags.notation)
    check_offer(spec, None, prices, by.value)
    check_budget(budget or 0)
    if len(set(prices.values())) > 1 and not per_cost and budget is None:
        warn(TensorSDPWarning, "the costs play no part in this ranking; pass --per-cost or --budget")
    chooser = _Chooser(query, prices, by.value, per_cost, budget)
    if row is not None or not (readings is not None or to_table):
        _report(chooser, select_row(query, source), priced=costs is not None)
        return
    statuses: Counter[str] = Counter()
    evidence: dict[str, None] = {}

    def tabulate(batch: "Batch", advance: Advance) -> Any:
        evidence.update(dict.fromkeys(spec.as_given(batch.readings.observed)))
        return _table(chooser, batch, errors, statuses, advance)

    bar = allows_bar(output, chosen_format)
    with map_batches(query, source, tabulate, bar=bar, candidates=8 * len(prices)) as tables:
        if chosen_format is None:
            found = first_rows((_without_candidates(each, len(prices)) for each in tables), TERMINAL_ROWS)
            tables.close()  # This clears the progress bar. The other rows are not computed, since nobody sees them.
            show_rows(*found)
            return
        write(tables, output, chosen_format)
    invalid = f", {statuses['invalid']:,} invalid" * bool(statuses["invalid"])
    say(f"{counted(statuses.total(), 'row')}, {statuses['impossible']:,} impossible{invalid}")
    say(printable(f"evidence: {', '.join(evidence) or 'none'}"))


class _Chooser:
    """The candidates, and the two ways to choose among them: one at a time, or a set within a budget."""

    def __init__(
        self, query: Query, costs: dict[str, float], by: str, per_cost: bool, budget: float | None
    ) -> None:
        self.query, self.costs, self.by, self.budget, spec = query, costs, by, budget, spec_of(query)
        self.ranked_costs = costs if per_cost else dict.fromkeys(costs, 1.0)
        # As a ranking does, the search for a set goes on to estimates where exact does not fit.
        self._searcher = Query(spec.with_options(method="sampled")) if allows_estimates(spec) else query
        self.select_by_codes = functools.lru_cache(_REMEMBERED_ROWS)(
            lambda observed, codes: self.select(cells_of(query, observed, codes))
        )

    def rank(self, readings: Any, **options: Any) -> Ranking:
        return self.query.rank_observations(readings, costs=self.ranked_costs, by=self.by, **options)

    def select(self, cells: dict[str, str | None]) -> Selection:
        stop_if_signalled()
        return self._searcher.select_observations(cells, self.costs, self.budget or 0)


def _report(chooser: _Chooser, selected: SelectedRow, priced: bool) -> None:
    best = None
    if chooser.budget is not None:
        best = chooser.select(selected.cells)
        if np.isnan(best.expected_sdp):
            raise selected.impossible()
        show(f"{selected}\n{_advice(best, chooser.budget)}")
    with nullcontext() if best is None else unless_too_large("The ranking"):
        ranking = chooser.rank(selected.cells)
        found = columns_of(ranking)
        if found["action"][0] < 0:
            raise selected.impossible()
        if best is None:
            show(str(selected))
        width = f" ±{found['half_width'][0]:.2g} (sampled)" if ranking.guarantee[0] == "sampled" else ""
        show(f"SDP now: {found['sdp'][0]:.6g}{width}\n")
        if not found["open"].any():
            show("Nothing is left to observe in H. To weigh reading a variable, list it in --hidden.")
            return
        _show_ranking(chooser, ranking, priced)
        if best is None and np.nanmax(gains_of(found, chooser.by)) < TIE < 1 - found["sdp"][0]:
            show(
                "\nNone gains anything by itself, so the most informative come first. --budget N tries them in sets."
            )


def _show_ranking(chooser: _Chooser, ranking: Ranking, priced: bool) -> None:
    found, costs = columns_of(ranking), np.array(list(chooser.ranked_costs.values()))
    with np.errstate(divide="ignore", invalid="ignore"):
        rates = [
            np.where(abs(each[0]) >= TIE, each[0] / costs, 0)
            for each in (found["information"], gains_of(found, chooser.by))
        ]
    order = [at for at in np.lexsort([costs, *-np.round(rates, 11)]) if found["open"][0, at]]
    shown = {
        "expected SDP": ("{:.6f}", ranking.expected_sdp[0]),
        "gain": ("{:+.6f}", gains_of(found, "expected_sdp")[0].round(12) + 0.0),  # Adding 0 turns -0 into 0.
        "cost": ("{:g}", np.array(list(chooser.costs.values())) if priced else None),
        "Pr(flip)": ("{:.6f}", ranking.flip_probability[0]),
        "information": ("{:.6f}", ranking.information[0]),
        "value": ("{:.6g}", ranking.value[0]),
    }
    columns = {
        title: [form.format(values[at]) for at in order]
        for title, (form, values) in shown.items()
        if values is not None and not np.isnan(values).all()
    }
    names = [ranking.candidates[at] for at in order]
    show_table(
        ["observe", *columns], zip(names, *columns.values(), strict=True), right=range(1, len(columns) + 1)
    )


def _advice(best: Selection, budget: float) -> str:
    if not best.variables:
        return f"Best within a budget of {budget:g}: nothing, since no such set raises the expected SDP"
    return printable(
        f"Best within a budget of {budget:g}: {', '.join(best.variables)} "
        f"(cost {best.cost:g}, expected SDP {best.expected_sdp:.6g})"
    )


def _table(
    chooser: _Chooser, batch: "Batch", errors: Errors, statuses: Counter[str], advance: Advance
) -> Any:
    """A batch's output, whose rows are counted in `statuses`."""
    import pyarrow as pa

    from tensorsdp.io.results.output import output_table

    spec, rows, in_sets = spec_of(chooser.query), np.arange(batch.readings.rows), chooser.budget is not None
    ranking = chooser.rank(
        batch.readings, errors=errors.value, progress=(lambda _: None) if in_sets else advance
    )
    found, names = columns_of(ranking), pa.array(["", *ranking.candidates])
    now, columns = Result(spec.rule, (), found), {"sdp": found["sdp"]}
    if in_sets:
        columns |= _best_sets(chooser, batch, now.ok, advance)
    else:  # Observing nothing comes first, and wins unless the best candidate gains something.
        gains = np.column_stack([np.zeros(len(rows)), gains_of(found, chooser.by)])
        best = np.where(gains[rows, found["best"]] >= TIE, found["best"], 0)
        columns["next"] = names.take(best)
        columns["expected_sdp"] = np.column_stack([found["sdp"], ranking.expected_sdp])[rows, best]
    columns["status"] = now.status
    columns |= {
        f"expected_sdp_{name}": ranking.expected_sdp[:, at] for at, name in enumerate(ranking.candidates)
    }
    information, offer = ranking.information, check_offer(spec, None, chooser.ranked_costs, None)
    columns["current_probability"] = now.probability
    columns["current_decision"] = pa.array(getattr(now, spec.rule.field or "decision"), mask=~now.ok)
    columns["most_informative"] = names.take(1 + offer.best(information, information, ~np.isnan(information)))
    statuses.update(now.status.tolist())
    return output_table(batch.kept, pa.table(columns), batch.offset)


def _best_sets(chooser: _Chooser, batch: "Batch", ok: Any, advance: Advance) -> dict[str, Any]:
    best = []
    for codes, is_ok in zip(batch.readings.codes(0, len(ok)).T.tolist(), ok, strict=True):
        nothing = Selection((), 0.0, np.nan)
        best.append(chooser.select_by_codes(batch.readings.observed, tuple(codes)) if is_ok else nothing)
        advance(1)
    return {
        "next": np.array([",".join(each.variables) for each in best], str),
        "expected_sdp": np.array([each.expected_sdp for each in best], float),
        "cost": np.array([each.cost for each in best], float),
    }


def _without_candidates(table: Any, candidates: int) -> Any:
    last = table.num_columns - _LAST_COLUMNS
    return table.select([*range(last - candidates), *range(last, table.num_columns)])
