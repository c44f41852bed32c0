"""What `next` prints for one reading."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tensorsdp import Ranking, Selection, TooLargeError
from tensorsdp.cli.costs import spelt
from tensorsdp.cli.selected_row import SelectedRow
from tensorsdp.cli.terminal import show, show_table
from tensorsdp.text import name_of, printable

_DIGITS = 11  # Gains that agree this far are shown as ties.


def advise(
    selected: SelectedRow,
    rank: Callable[[Any], Ranking],
    best_set: tuple[Selection, float] | None,
    priced: bool,
) -> None:
    """`best_set` is the best set within a budget, and that budget. It is shown even if the ranking is too large."""
    if best_set is not None and np.isnan(best_set[0].expected_sdp):
        raise selected.impossible()
    try:
        ranking = rank(selected.readings)
    except TooLargeError as error:
        if best_set is None:
            raise
        show(
            f"{selected}\n{_within_budget(*best_set)}\n\nThe ranking: not shown, since {error.text(as_flags=True)}"
        )
        return
    if ranking.status[0] != "ok":
        raise selected.impossible()
    show(str(selected))
    show(printable(f"Decision now: {name_of(ranking.outcome.tolist()[0])}"))
    if hasattr(ranking, "stable") and ranking.stable[0]:
        show("Stop: the decision is stable, so no test is needed.")
    elif best_set is not None:
        show(_within_budget(*best_set))
    elif ranking.best[0] is not None and are_worthless(ranking)[0]:
        show("No test is worth taking: none could change the best action by itself.")
    elif ranking.best[0] is not None:
        show(printable(f"Next: {spelt(ranking.best[0])}, which has the most {ranking.by} for its cost"))
    show(f"SDP now: {ranking.sdp[0]:.6g}{' (sampled)' if ranking.guarantee[0] == 'sampled' else ''}\n")
    if ranking.best[0] is None:
        show("No hidden variable is left to observe. To weigh reading a variable, list it in --hidden.")
        return
    _show_ranking(ranking, priced)
    if best_set is None and round(np.nanmax(ranking.gain()), _DIGITS) <= 0 < round(
        1 - ranking.sdp[0], _DIGITS
    ):
        show(
            "\nNone gains anything by itself, so the most informative come first. --budget N tries them in sets."
        )


def are_worthless(ranking: Ranking) -> Any:
    """The rows in which no test has any value. With --min-sdp, testing goes on until a row is stable all the same."""
    counts = ranking.by == "value" and not hasattr(ranking, "stable")
    return counts & ~(ranking.value > 0).any(axis=1)


def _within_budget(best: Selection, budget: float) -> str:
    if not best.variables:
        return f"Best within a budget of {budget:g}: nothing, since no such set raises the expected SDP"
    return printable(
        f"Best within a budget of {budget:g}: {', '.join(best.variables)} "
        f"(cost {best.cost:g}, expected SDP {best.expected_sdp:.6g})"
    )


def _show_ranking(ranking: Ranking, priced: bool) -> None:
    """The best first; then by gain for the cost, by information for the cost, and by cost."""
    costs = np.array(ranking.costs)
    names = np.array(list(map(spelt, ranking.candidates)), object)
    with np.errstate(divide="ignore", invalid="ignore"):
        gains = [each[0].round(_DIGITS) for each in (ranking.information, ranking.gain())]
        by_information, by_gain = (np.where(gain == 0, 0, gain / costs) for gain in gains)
    order = np.lexsort([costs, -by_information, -by_gain, names != spelt(ranking.best[0])])
    order = order[~np.isnan(ranking.flip_probability[0, order])]
    shown = {
        "expected SDP": ("{:.6f}", ranking.expected_sdp[0]),
        "gain": (
            "{:+.6f}",
            ranking.gain("expected_sdp")[0].round(_DIGITS) + 0.0,
        ),  # Adding 0 turns -0 into 0.
        "cost": ("{:g}", costs if priced else None),
        "Pr(flip)": ("{:.6f}", ranking.flip_probability[0]),
        "information": ("{:.6f}", ranking.information[0]),
        "value": ("{:.6g}", ranking.value[0]),
    }
    columns = {
        title: [form.format(values[at]) for at in order]
        for title, (form, values) in shown.items()
        if values is not None and not np.isnan(values).all()
    }
    rows = zip(names[order], *columns.values(), strict=True)
    show_table(["observe", *columns], rows, right=range(1, len(columns) + 1))
