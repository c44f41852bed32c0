"""The picture of some replays: what more testing buys."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tensorsdp.errors import QueryError
from tensorsdp.plot.canvas import FRAGILE, INK, STABLE, axes_or_new, check_axes, frame, label
from tensorsdp.tasks.observing.replay import Replay
from tensorsdp.tasks.observing.summary import ReplaySummary
from tensorsdp.text import percent, quote

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def cost_curve(replays: Mapping[Any, Replay | ReplaySummary], *, ax: Axes | None = None) -> Axes:
    """Agreement and misses against mean cost, with a point for each of `{label: replay or summary}`.

    Each point has its 95% confidence interval, and a line shows the share that any of them was promised.

    The misses are the share of the full decision's "yes" cases that stopped at "no". With no threshold, they
    are the cases of whichever full decision was missed most often.
    """
    check_axes(ax)
    if not (
        isinstance(replays, Mapping)
        and replays
        and all(isinstance(r, Replay | ReplaySummary) for r in replays.values())
    ):
        raise QueryError(
            f"cost_curve takes {{label: replay}}, with one or more replays, not {quote(replays)}"
        )
    points = [(name, each.summary() if isinstance(each, Replay) else each) for name, each in replays.items()]
    for name, summary in points:
        if not summary.cases:
            raise QueryError(f"the replay {quote(name)} has no case that is ok")
    points.sort(key=lambda point: point[1].mean_cost)
    costs = [summary.mean_cost for _, summary in points]
    rule = points[0][1]._rule
    ax = axes_or_new(ax)
    shares = [list(summary.missed.values()) for _, summary in points]
    counts = [sum(each[at].count for each in shares) for at in range(len(rule.actions))]
    missed = 0 if rule.thresholds else counts.index(max(counts))
    misses = [each[missed] if each[missed].total else 0 for each in shares]
    ax.plot(costs, [summary.agreement for _, summary in points], "o-", color=STABLE, label="agreement")
    ax.plot(
        costs,
        misses,
        "s-",
        color=FRAGILE,
        label=f"missed, of those whose full decision is {label(rule.actions[missed], 20)}",
    )
    for colour, line in (
        (STABLE, [each.agreement for _, each in points]),
        (FRAGILE, [each[missed] for each in shares]),
    ):
        ax.vlines(
            costs, [each.lower for each in line], [each.upper for each in line], color=colour, linewidth=1
        )
    promised = [list(each.promise.miss.values())[missed] for _, each in points if each.promise is not None]
    if promised and promised[0] < 1:
        ax.axhline(
            promised[0],
            color=FRAGILE,
            linestyle=":",
            label=f"promised: at most {percent(promised[0])} missed",
        )
    plain: dict[str, Any] = {"parse_math": False, "usetex": False}  # A user's names are not mathtext or TeX.
    for (name, _), cost, share in zip(points, costs, misses, strict=True):
        ax.annotate(
            label(str(name), 30),
            (cost, share),
            (2, 6),
            textcoords="offset points",
            rotation=45,
            color=INK,
            **plain,
        )
    ax.set(xlim=(0, 1.2 * costs[-1] or 1), ylim=(-0.02, 1.03))
    frame(ax, "mean cost of a case", "share of cases")
    return ax
