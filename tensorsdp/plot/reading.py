"""Pictures of one reading. They never list the scenarios h."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tensorsdp.contraction.arrays import Bools, Floats
from tensorsdp.errors import QueryError
from tensorsdp.methods.batches import answer
from tensorsdp.model.arguments import check_whole
from tensorsdp.model.rules.base import SLACK
from tensorsdp.plot.canvas import FRAGILE, INK, STABLE, axes_or_new, check_axes, frame, label, mark_threshold
from tensorsdp.query import Query, prepare, spec_of
from tensorsdp.tasks.observing.choices import Choices
from tensorsdp.tasks.reading import Likelihoods
from tensorsdp.tasks.sensitivity import sensitivity as sensitivity_of
from tensorsdp.tasks.thresholds import sdp_curve as curve_of
from tensorsdp.tasks.why import decide
from tensorsdp.text import quote

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CURVE_STEPS = 500  # About a pixel each.
_MOST_BINS = 10_000
_MOST_BARS = 12


def distribution(
    query: Query,
    reading: Any,
    *,
    bins: int = 50,
    ax: Axes | None = None,
    likelihoods: Likelihoods = None,
    log_likelihoods: Likelihoods = None,
) -> Axes:
    """The distribution of Q(H) = Pr(d | s, H), in bins 1/`bins` wide. T is an edge, so each bar is exact.

    The bars on the decision's side of T add up to the SDP.
    """
    check_axes(ax)
    if check_whole("bins", bins, 1) > _MOST_BINS:
        raise QueryError(f"bins is {bins:,}, but must be at most {_MOST_BINS:,}")
    row = _Row("distribution", query, reading, likelihoods, log_likelihoods)
    threshold = row.threshold
    width = 1 / bins
    grid = threshold + width * np.arange(-bins, bins + 1)
    starts = np.unique([0, threshold, *grid[(grid > 1e-9) & (grid < 1 - 1e-9)]])
    sdp = row.curve(starts)
    below = np.where(row.reaches(starts), 1 - sdp, sdp)
    masses = np.diff(below, append=1).clip(min=0)
    # A bin between T and a near end of the scale is drawn outwards, or its bar would be too thin to see.
    edges = np.append(starts, max(1, starts[-1] + width / 2))
    edges[0] = min(0, edges[1] - width / 2)
    same = (starts >= threshold) == row.reaches(threshold)

    ax = axes_or_new(ax)
    for chosen, colour, name in ((same, STABLE, "same decision (SDP)"), (~same, FRAGILE, "other decision")):
        if chosen.any():
            ax.bar(
                edges[:-1][chosen],
                masses[chosen],
                np.diff(edges)[chosen],
                align="edge",
                color=colour,
                linewidth=0,
                label=f"{name}: {masses[chosen].sum():.4g}",
            )
    mark_threshold(ax, threshold)
    row.mark_probability(ax)
    ax.set_xlim(edges[0] - 0.02, edges[-1] + 0.02)
    frame(ax, f"Q(h) = Pr({label(spec_of(query).rule.event)} | s, h)", "Pr(h | s), summed in each bin")
    return ax


def sdp_curve(
    query: Query,
    reading: Any,
    *,
    ax: Axes | None = None,
    likelihoods: Likelihoods = None,
    log_likelihoods: Likelihoods = None,
) -> Axes:
    """The SDP against the threshold. The line breaks at Pr(d | s), where the decision turns."""
    check_axes(ax)
    row = _Row("sdp_curve", query, reading, likelihoods, log_likelihoods)
    turn = np.minimum(1, [row.probability, row.probability * (1 + 1e-9)])
    thresholds = np.unique([*np.linspace(0, 1, _CURVE_STEPS + 1), *turn, row.threshold])
    sdp = row.curve(thresholds)
    reaches = row.reaches(thresholds)
    present = sdp[thresholds.searchsorted(row.threshold)]

    ax = axes_or_new(ax)
    for side in (reaches, ~reaches):
        ax.plot(thresholds[side], sdp[side], color=STABLE, linewidth=1.8)
    mark_threshold(ax, row.threshold)
    row.mark_probability(ax)
    ax.plot(row.threshold, present, "o", color=INK, label=f"SDP at T: {present:.4g}")
    ax.set(xlim=(-0.02, 1.02), ylim=(0, 1.03))
    frame(ax, f"threshold for {label(spec_of(query).rule.event)}", "SDP")
    return ax


def actions(
    query: Query,
    reading: Any,
    *,
    ax: Axes | None = None,
    likelihoods: Likelihoods = None,
    log_likelihoods: Likelihoods = None,
) -> Axes:
    """Under any rule, how likely each decision is to be made once H is known. The present one's bar is the SDP."""
    check_axes(ax)
    row = _Row("actions", query, reading, likelihoods, log_likelihoods)
    task = Choices("cheapest" if spec_of(query).options.allows_intervals else "exact")
    shares = answer(row.engine, task, row.reader)["sdp"][0]
    own = row.action
    shown = sorted(range(len(shares)), key=lambda at: (at != own, -shares[at]))[:_MOST_BARS]
    ax = axes_or_new(ax)
    ax.barh(0, shares[own], color=STABLE, label=f"same decision (SDP): {shares[own]:.4g}")
    if shown[1:]:
        ax.barh(
            range(1, len(shown)),
            shares[shown[1:]],
            color=FRAGILE,
            label=f"other decision: {1 - shares[own]:.4g}",
        )
    names = [label(spec_of(query).rule.actions[at], 30) for at in shown]
    ax.set_yticks(range(len(shown)), names, parse_math=False, usetex=False)
    ax.set(xlim=(0, 1), ylim=(len(shown) - 0.4, -0.6))
    frame(ax, "probability of being chosen once the hidden variables are known", "")
    return ax


def sensitivity(
    query: Query,
    reading: Any,
    *,
    top: int = 10,
    ax: Axes | None = None,
    likelihoods: Likelihoods = None,
    log_likelihoods: Likelihoods = None,
) -> Axes:
    """The first lines of `Query.sensitivity`: each entry's value, and the value that would overturn the decision."""
    check_axes(ax)
    row = _Row("sensitivity", query, reading, likelihoods, log_likelihoods)
    table = sensitivity_of(row.engine, row.reader, check_whole("top", top, 1))
    ax = axes_or_new(ax)
    lines = np.arange(len(table))
    ax.hlines(lines, table.value, table.flips_at, color=INK, linewidth=1)
    ax.plot(table.value, lines, "o", color=STABLE, label="its value")
    ax.plot(table.flips_at, lines, "X", color=FRAGILE, label="where the decision turns")
    ax.set_yticks(
        lines, [label(each, 48) for each in table.entry], size="small", parse_math=False, usetex=False
    )
    ax.set(xlim=(-0.02, 1.02), ylim=(max(len(table), 1) - 0.4, -0.6))
    frame(ax, "table entry", "")
    return ax


class _Row:
    """One possible reading, and the decision on it."""

    def __init__(
        self, call: str, query: Query, reading: Any, likelihoods: Likelihoods, log_likelihoods: Likelihoods
    ) -> None:
        if not isinstance(query, Query):
            raise QueryError(f"{call} takes a Query, such as compile returns, not {quote(query)}")
        self.engine, self.reader = prepare(query, reading, likelihoods, log_likelihoods)
        self._call = call
        (self.action, self.probability) = decide(self.engine, self.reader, call)

    @property
    def threshold(self) -> float:
        return self.engine.spec.rule.require_threshold(f"plot.{self._call}, unlike plot.actions,")

    def curve(self, thresholds: Floats) -> Floats:
        return curve_of(self.engine, self.reader, thresholds)[0]

    def reaches(self, thresholds: Floats | float) -> Bools:
        return self.probability >= np.asarray(thresholds) * SLACK

    def mark_probability(self, ax: Axes) -> None:
        name = f"Pr(d | s) = {self.probability:.4g}"
        ax.axvline(self.probability, color=INK, linestyle=":", linewidth=1, label=name)
